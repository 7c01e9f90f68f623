"""Builds branches and loops from traced bodies. Everything here is a flat list of tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.core.conversion import convert
from headrace._src.core.eager import active_handler
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor
from headrace._src.graph.tracing import Trace, refine


class Body(NamedTuple):
    trace: Trace
    results: list[Tensor]


def traced(
    name: str,
    function: Callable[..., Sequence[Tensor]],
    initial: Sequence[Tensor] = (),
    shapes: Sequence[Shape] = (),
) -> Body:
    """Trace a body that takes tensors with the dtypes of `initial` and these shapes."""
    trace = Trace(name, active_handler())
    pairs = zip(initial, shapes, strict=True)
    parameters = [trace.parameter(tensor.dtype, shape) for tensor, shape in pairs]
    with trace.active():
        return Body(trace, list(function(*parameters)))


def _captures(bodies: Sequence[Body]) -> list[Tensor]:
    found = (tensor for body in bodies for tensor in body.trace.captures(body.results))
    return list({tensor._identity: tensor for tensor in found}.values())


def branch(selector: Tensor, bodies: Sequence[Body], is_case: bool = False) -> list[Tensor]:
    """The results of the first body if `selector` is true, else the second; or by number."""
    captures = _captures(bodies)
    functions = [body.trace.finish(body.results, captures) for body in bodies]
    kinds = [tensor.dtype for tensor in bodies[0].results]
    if is_case:
        return raw.Case(selector, captures, branches=functions, Tout=kinds)
    return raw.If(
        selector, captures, then_branch=functions[0], else_branch=functions[1], Tout=kinds
    )


def loop(condition: Body, body: Body, initial: Sequence[Tensor]) -> list[Tensor]:
    """The state once the condition is false. Captured tensors pass through as more of the state."""
    captures = _captures([condition, body])
    test, step = (each.trace.finish(each.results, captures) for each in (condition, body))
    step.results += step.parameters[len(initial) :]
    final: Any = raw.While([*initial, *captures], cond=test, body=step)[: len(initial)]
    for tensor, parameter in zip(final, step.parameters, strict=False):
        refine(tensor, parameter.shape)
    return final


def counted_loop(
    name: str,
    count: Tensor,
    step: Callable[..., Sequence[Tensor]],
    initial: Sequence[Tensor],
    shapes: Sequence[Shape],
) -> list[Tensor]:
    """The state after `step(index, *state)` for each index below `count`."""
    state = [convert(0, count.dtype), *initial]
    shapes = [(), *shapes]
    condition = traced(f"{name}_condition", lambda index, *rest: [index < count], state, shapes)
    body = traced(name, lambda index, *rest: [index + 1, *step(index, *rest)], state, shapes)
    return loop(condition, body, state)[1:]
