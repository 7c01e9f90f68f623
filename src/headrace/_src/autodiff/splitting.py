"""Splits a function in two: one that also returns what its gradient needs, and that gradient."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.recording import NoGradientError, dense
from headrace._src.base.errors import UnimplementedError
from headrace._src.core.eager import active_handler
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Function
from headrace._src.graph.replay import replay
from headrace._src.graph.tracing import SymbolicTensor, Trace, refine

# A text says why a function has no gradient.
_splits: "weakref.WeakKeyDictionary[Function, dict[Any, Split | str]]" = weakref.WeakKeyDictionary()


class Split:
    """`forward` returns the function's results and then the saved tensors.

    flowing: the results that depend on a watched input.
    dtypes: for each input that gets a gradient, the dtype of that.
    """

    def __init__(
        self, function: Function, watched: Sequence[bool], skipped: Sequence[int], tape: Any
    ) -> None:
        forward = Trace(function.name, active_handler())
        inputs = [forward.parameter(value.dtype, value.shape) for value in function.parameters]
        sources = {index: tensor for index, tensor in enumerate(inputs) if watched[index]}
        with forward.active():
            tape.attach()
            for tensor in sources.values():
                tape.watch(tensor)
            outputs = replay(function, inputs)
        self.flowing = [i for i, x in enumerate(outputs) if tape.knows(x) and i not in skipped]
        targets = [outputs[index] for index in self.flowing]
        backward = Trace(f"{function.name}_gradient", active_handler())
        seeds = [backward.parameter(tensor.dtype, tensor._dims) for tensor in targets]
        with backward.active():
            found = tape.gradients(targets, seeds, list(sources.values()))
            gradients = {i: dense(x) for i, x in zip(sources, found, strict=True) if x is not None}
        self.dtypes = {index: gradient.dtype for index, gradient in gradients.items()}
        captures = backward.captures(list(gradients.values()))
        self.backward = backward.finish(list(gradients.values()), captures)
        positions = {tensor._identity: index for index, tensor in enumerate(inputs)}
        saved: list[Tensor] = []
        self._origins: list[tuple[str, Any]] = []
        for held in captures:
            if held._identity in positions:
                self._origins.append(("input", positions[held._identity]))
            elif isinstance(held, SymbolicTensor) and held.trace is forward:
                self._origins.append(("saved", len(saved)))
                saved.append(held)
            else:
                self._origins.append(("outside", held))
        self.needed_inputs = [index for kind, index in self._origins if kind == "input"]
        self.saved_dtypes = [tensor.dtype for tensor in saved]
        self.forward = forward.finish([*outputs, *saved], ())
        forward.outer = backward.outer = None  # A cached split must not keep tapes alive.

    def gradients(self, seeds: Sequence[Tensor], inputs: Any, saved: Sequence[Tensor]) -> Any:
        """By input, from a seed for each flowing result. `inputs` has at least the needed ones."""
        found = {"input": inputs, "saved": saved}
        held = [at if kind == "outside" else found[kind][at] for kind, at in self._origins]
        return dict(zip(self.dtypes, call(self.backward, [*seeds, *held]), strict=True))


def split(
    function: Function,
    watched: Sequence[bool],
    new_tape: Callable[[], Any],
    skipped: Sequence[int] = (),
) -> Split:
    known, key = _splits.setdefault(function, {}), (tuple(watched), tuple(skipped))
    if key not in known:
        try:
            known[key] = Split(function, watched, skipped, new_tape())
        except (LookupError, NotImplementedError, UnimplementedError) as error:
            known[key] = getattr(error, "message", str(error))
    if isinstance(found := known[key], str):
        raise NoGradientError(None, None, found)
    return found


def call(function: Function, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Inline the function in a trace. Run it as one op otherwise, and in a Graph too."""
    if (trace := current_trace()) is None or trace.is_graph:
        kinds = [value.dtype for value in function.results]
        return raw.StatefulPartitionedCall(list(arguments), f=function, Tout=kinds)
    shaped = []
    for tensor, parameter in zip(arguments, function.parameters, strict=True):
        if tensor._dims is None and parameter.shape is not None:
            tensor = raw.Identity(tensor)
            refine(tensor, parameter.shape)
        shaped.append(tensor)
    return replay(function, shaped)


def set_apart(results: Sequence[Tensor]) -> list[Tensor]:
    """An inlined call's results as new tensors.

    One of them may be an input, or be used inside the function, and a gradient with respect to it
    must count only its uses after the call.
    """
    return [raw.Identity(x) if x.dtype.is_floating or x.dtype.is_complex else x for x in results]
