"""A model's call as one op, which a tape or a trace can see. That op has no gradient."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.core.context import Resources
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.eager import active_handler
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor
from headrace._src.engine.presenting import inlined
from headrace._src.graph.ir import Builder, Function, Node, has_dead_values
from headrace._src.graph.tracing import refine
from headrace._src.model.casting import as_feed
from headrace._src.model.feeding import Feed, Feeder


class _Call:
    """Calls the model on arrays. For a device other than the host, it gives the graph instead."""

    def __init__(
        self,
        feeder: Feeder,
        feeds: Sequence[Feed],
        function: Function,
        run: Callable[[list[Array]], list[Array]],
        owner: Resources | None,
    ) -> None:
        self._feeder, self._function, self._run, self._owner = feeder, function, run, owner
        self._targets = [(feed.name, feed.parameter) for feed in feeds]  # No values of a trace.
        # Calls with these two in common have the same graph.
        self.key, self.variant = function, tuple(self._targets)
        is_fed_twice = len({feed.parameter for feed in feeds}) < len(feeds)
        self.has_graph = owner is not None and not is_fed_twice

    def __call__(self, arrays: list[Array]) -> list[Array]:
        pairs = zip(self._targets, arrays, strict=True)
        return self._run(self._feeder.assembled([Feed(*target, x) for target, x in pairs]))

    def graph_for(self, kinds: Sequence[DType]) -> tuple[Function, Resources | None]:
        """A function of feeds of these dtypes, and the resources that its nodes use."""
        builder, fed = Builder(), {}
        for (name, parameter), dtype in zip(self._targets, kinds, strict=True):
            wanted = parameter.spec.dtype
            value = builder.parameter(Spec(dtype, None))
            with handled_by(builder):
                if dtype is not wanted:  # The cast has checks that no op makes.
                    cast = functools.partial(_cast, name, wanted)
                    (value,) = raw._Callback([value], call=cast, Tout=[wanted])
                if parameter.spec.shape is not None:
                    value = raw.EnsureShape(value, shape=parameter.spec.shape)
            fed[parameter.position] = value
        defaults = self._feeder.assembled([])
        arguments = [
            fed[position] if position in fed else builder.constant(defaults[position], value.dtype)
            for position, value in enumerate(self._function.parameters)
        ]
        if has_dead_values(self._function):
            outputs = [value.dtype for value in self._function.results]
            with handled_by(builder):
                results = raw.StatefulPartitionedCall(arguments, f=self._function, Tout=outputs)
        else:
            results = inlined(self._function, arguments, builder.nodes)
        return builder.finish(self._function.name, results), self._owner


def _cast(name: str, dtype: DType, arrays: list[Array]) -> list[Array]:
    return [as_feed(name, arrays[0], dtype)]


def call_as_op(
    feeder: Feeder,
    feeds: Sequence[Feed],
    function: Function,
    run: Callable[[list[Array]], list[Array]],
    owner: Resources | None,
) -> list[Tensor]:
    """`run` computes the function's results. With no `owner`, no other device may do that."""
    tensors = list(map(_as_tensor, feeds))
    call = _Call(feeder, feeds, function, run, owner)
    results = raw._Callback(tensors, call=call, Tout=[value.dtype for value in function.results])
    if current_trace() is None:
        return results
    shapes = {feed.parameter.position: x._dims for feed, x in zip(feeds, tensors, strict=True)}
    for tensor, spec in zip(results, _result_specs(function, shapes), strict=True):
        refine(tensor, spec.shape)
    return results


def fed_tensors(feeds: Sequence[Feed]) -> dict[int, Tensor]:
    """By the position of the parameter. Two values for one are checked to be equal."""
    found: dict[int, Tensor] = {}
    for feed in feeds:
        tensor = _as_tensor(feed)
        if (first := found.setdefault(feed.parameter.position, tensor)) is not tensor:
            message = f"{feed.name!r} and another input are one tensor, but got two values"
            raw.Assert(raw.All(raw.Reshape(raw.Equal(first, tensor), [-1]), 0), [message])
    return found


def _as_tensor(feed: Feed) -> Tensor:
    """A tensor whose dtype and shape may suit the input. It is cast when the call runs."""
    name, parameter, value = feed
    if dtype_within(value) is None:
        array, dtype = parameter.checked(name, value).copy(), parameter.spec.dtype
        return Tensor(array, dtype) if current_trace() else active_handler().constant(array, dtype)
    tensor = convert(value)
    sample = np.full((), b"" if tensor.dtype is dtypes.string else 0, numpy_dtype(tensor.dtype))
    as_feed(name, sample, parameter.spec.dtype)
    parameter.check_shape(name, tensor._dims)
    return tensor


def _result_specs(function: Function, shapes: dict[int, Any]) -> list[Spec]:
    """What is known of the results, given the shapes of the parameters at some positions."""
    known: dict[Any, Any] = {}
    for position, value in enumerate(function.parameters):
        shape = shapes.get(position)
        if shape is not None and value.shape is not None:
            shape = tuple(b if a is None else a for a, b in zip(shape, value.shape, strict=True))
        known[value] = Spec(value.dtype, value.shape if shape is None else shape)
    for node in function.nodes:
        sized = Node(node.op, [known[value] for value in node.inputs], node.attrs, node.name)
        known.update(zip(node.outputs, sized.outputs, strict=True))
    return [known[value] for value in function.results]
