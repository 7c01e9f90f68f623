"""A model's call as one op, which a tape or a trace can see. That op has no gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Function, Node
from headrace._src.graph.tracing import refine
from headrace._src.model.casting import as_feed
from headrace._src.model.feeding import Feed, Feeder


def call_as_op(
    feeder: Feeder,
    feeds: Sequence[Feed],
    function: Function,
    run: Callable[[list[Array]], list[Array]],
) -> list[Tensor]:
    """`run` computes the function's results from its arguments."""
    tensors = list(map(_as_tensor, feeds))
    targets = [(feed.name, feed.parameter) for feed in feeds]  # The values may belong to a trace.

    def call(arrays: list[Array]) -> list[Array]:
        pairs = zip(targets, arrays, strict=True)
        return run(feeder.assembled([Feed(*target, array) for target, array in pairs]))

    results = raw._Callback(tensors, call=call, Tout=[value.dtype for value in function.results])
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
        return convert(Tensor(parameter.checked(name, value).copy(), parameter.spec.dtype))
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
