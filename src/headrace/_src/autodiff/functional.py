"""How a tape records a call, a branch or a loop.

It runs a variant of the op that also returns what the gradient needs. Tapes further out see that
variant and treat it in the same way, which gives higher orders.
"""

from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff.recording import Backward, NoGradientError, dense, refusing
from headrace._src.autodiff.splitting import Split, call, set_apart, split
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import DIFFERENTIATED_FUNCTIONS, raw
from headrace._src.core.static import Like, filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.graph import control
from headrace._src.graph.ir import Function
from headrace._src.graph.replay import replay
from headrace._src.graph.tracing import is_differentiable

# The op's outputs, which of them flow, the saved tensors, and the way back from those that flow.
Recorded = tuple[list[Tensor], list[int], list[Tensor], Backward]

_SAME_TAPE = (
    "one tape cannot differentiate its own gradient of a branch or a loop; "
    "put a second GradientTape around it"
)


def apply(tape: Any, op: Any, inputs: Sequence[Tensor], attrs: Any, watched: list[bool]) -> Any:
    is_call = op.name.endswith("PartitionedCall")
    if is_call and tape.is_persistent:  # Op by op, it can differentiate its own gradients.
        with handled_by(tape):
            return set_apart(replay(attrs["f"], inputs))
    record = _call if is_call else _loop if "cond" in attrs else _branch
    try:
        if op.name not in DIFFERENTIATED_FUNCTIONS:
            raise NoGradientError(None, None, f"no gradient is defined for the op {op.name}")
        with handled_by(tape.parent):
            outputs, flowing, saved, backward = record(list(inputs), attrs, watched, type(tape))
    except NoGradientError as error:  # No error unless the gradient is asked for.
        if is_call:  # Op by op, the results that do have a gradient keep it.
            with handled_by(tape):
                return replay(attrs["f"], inputs)
        outputs = tape.parent.apply(op, inputs, attrs)
        tape.record(inputs, outputs, refusing(error.message))
        return outputs
    tape.record(inputs, [outputs[index] for index in flowing], backward)
    if tape.is_persistent and saved:
        tape.record(inputs, saved, refusing(_SAME_TAPE))
    return outputs


def _seeds(gradients: Sequence[Any], likes: Sequence[Like]) -> list[Tensor]:
    pairs = zip(gradients, likes, strict=True)
    return [filled_like(like, 0) if x is None else dense(x) for x, like in pairs]


def _no_gradient(tensor: Tensor, dtype: dtypes.DType) -> Tensor:
    """Zeros. A variable's handle has the gradient of the variable's value."""
    is_handle = tensor.dtype is dtypes.resource
    return raw.ZerosLike(raw.ReadVariableOp(tensor, dtype=dtype) if is_handle else tensor)


def _call(inputs: list[Tensor], attrs: Any, watched: list[bool], new_tape: Any) -> Recorded:
    parts, count = split(attrs["f"], watched, new_tape), len(attrs["f"].results)
    results = call(parts.forward, inputs)
    outputs, saved = results[:count], results[count:]
    likes = [Like(outputs[index]) for index in parts.flowing]
    kept = {index: inputs[index] for index in parts.needed_inputs}

    def backward(gradients: list[Any], needed: list[bool]) -> list[Any]:
        found = parts.gradients(_seeds(gradients, likes), kept, saved)
        return [found.get(index) for index in range(len(needed))]

    return outputs, parts.flowing, saved, backward


def _branch(inputs: list[Tensor], attrs: Any, watched: list[bool], new_tape: Any) -> Recorded:
    selector, *arguments = inputs
    is_case = "branches" in attrs
    functions = attrs["branches"] if is_case else (attrs["then_branch"], attrs["else_branch"])
    splits = [split(function, watched[1:], new_tape) for function in functions]
    count = len(attrs["Tout"])

    def forward(taken: Split) -> control.Body:
        def run() -> list[Tensor]:
            results = call(taken.forward, arguments)
            outputs = results[:count]
            for each in splits:
                blanks = (raw.FakeParam(dtype=dtype, shape=()) for dtype in each.saved_dtypes)
                outputs += results[count:] if each is taken else blanks
            return outputs

        return control.traced("branch", run)

    results = control.branch(selector, list(map(forward, splits)), is_case)
    rest = iter(results[count:])
    saved = [[next(rest) for _ in each.saved_dtypes] for each in splits]
    flowing = sorted({index for each in splits for index in each.flowing})
    likes = [Like(results[index]) for index in flowing]
    kinds = {index: dtype for each in splits for index, dtype in each.dtypes.items()}

    def backward(gradients: list[Any], needed: list[bool]) -> list[Any]:
        seeds = dict(zip(flowing, _seeds(gradients, likes), strict=True))

        def body(taken: Split, held: list[Tensor]) -> control.Body:
            def run() -> list[Tensor]:
                found = taken.gradients([seeds[index] for index in taken.flowing], arguments, held)
                return [
                    found[index] if index in found else _no_gradient(arguments[index], dtype)
                    for index, dtype in kinds.items()
                ]

            return control.traced("branch_gradient", run)

        chosen = control.branch(selector, list(map(body, splits, saved)), is_case)
        return _placed(dict(zip(kinds, chosen, strict=True)), arguments, [None])

    return results[:count], flowing, results[count:], backward


def _placed(found: dict[int, Tensor], inputs: Sequence[Tensor], before: list[Any]) -> list[Any]:
    for index, gradient in found.items():
        if inputs[index].dtype is not dtypes.resource:
            gradient.set_shape(inputs[index].shape)
    return before + [found.get(index) for index in range(len(inputs))]


def _spread(body: Function, watched: list[bool]) -> list[bool]:
    """The loop variables that a watched one reaches, in any number of steps."""
    while True:
        reached = {value for value, flag in zip(body.parameters, watched, strict=True) if flag}
        for node in body.nodes:
            if node.op.gradient_rules != [] and not reached.isdisjoint(node.inputs):
                reached.update(x for x in node.outputs if is_differentiable(x.dtype))
        wider = [flag or x in reached for flag, x in zip(watched, body.results, strict=True)]
        if wider == watched:
            return watched
        watched = wider


def _loop(inputs: list[Tensor], attrs: Any, watched: list[bool], new_tape: Any) -> Recorded:
    """Each step pushes what its gradient needs on lists, and a second loop pops them."""
    body, count = attrs["body"], len(inputs)
    fixed = [index for index in range(count) if body.results[index] is body.parameters[index]]
    carried = [index for index in range(count) if index not in fixed]
    watched = _spread(body, watched)
    parts = split(body, watched, new_tape, fixed)
    flowing = [index for index in carried if watched[index]]
    summed = [index for index in fixed if index in parts.dtypes]
    # A variable that a step ignores gets zeros, and those need the shape that it had then.
    ignored = [index for index in flowing if index not in parts.dtypes]
    pushed = [index for index in carried if index in parts.needed_inputs or index in ignored]
    kinds = [inputs[index].dtype for index in pushed] + parts.saved_dtypes
    shapes = [body.parameters[index].shape for index in carried]

    def arguments(state: Sequence[Tensor]) -> list[Tensor]:
        now = dict(zip(carried, state[1:], strict=False))
        return [now.get(index, tensor) for index, tensor in enumerate(inputs)]

    def step(*state: Tensor) -> list[Tensor]:
        before = arguments(state)
        after = call(parts.forward, before)
        items = [before[index] for index in pushed] + after[count:]
        lists = map(raw.TensorListPushBack, state[1 + len(carried) :], items)
        return [state[0] + 1, *(after[index] for index in carried), *lists]

    empty = [raw.EmptyTensorList(-1, -1, element_dtype=dtype) for dtype in kinds]
    start = [convert(0), *(inputs[index] for index in carried), *empty]
    start_shapes = [(), *shapes, *[()] * len(empty)]
    final = control.loop(
        control.traced(
            "condition", lambda *state: call(attrs["cond"], arguments(state)), start, start_shapes
        ),
        control.traced("step", step, start, start_shapes),
        start,
    )
    outputs, lists = arguments(final), final[1 + len(carried) :]
    likes = [Like(outputs[index]) for index in flowing]

    def step_back(_: Tensor, *state: Tensor) -> list[Tensor]:
        seeds = dict(zip(flowing, state, strict=False))
        sums, rest = state[len(flowing) :][: len(summed)], state[len(flowing) + len(summed) :]
        popped = [
            raw.TensorListPopBack(each, -1, element_dtype=dtype)
            for each, dtype in zip(rest, kinds, strict=True)
        ]
        items = [item for _, item in popped]
        before = dict(enumerate(inputs)) | dict(zip(pushed, items, strict=False))
        found = parts.gradients([seeds[i] for i in parts.flowing], before, items[len(pushed) :])
        found |= {index: raw.ZerosLike(before[index]) for index in ignored}
        sums = tuple(raw.AddN([x, found[i]]) for x, i in zip(sums, summed, strict=True))
        return [*(found[index] for index in flowing), *sums, *(each for each, _ in popped)]

    def backward(gradients: list[Any], needed: list[bool]) -> list[Any]:
        sums = [_no_gradient(inputs[index], parts.dtypes[index]) for index in summed]
        state = [*_seeds(gradients, likes), *sums, *lists]
        known = [body.parameters[index].shape for index in flowing]
        known += [tensor._dims for tensor in (*sums, *lists)]
        end = control.counted_loop("step_gradient", final[0], step_back, state, known)
        return _placed(dict(zip([*flowing, *summed], end, strict=False)), inputs, [])

    return outputs, flowing, lists, backward
