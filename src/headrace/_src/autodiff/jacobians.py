"""Jacobians, from one backward walk for each element of the target."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.recording import dense
from headrace._src.autodiff.tape import Tape
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like, shape_of
from headrace._src.core.tensor import Tensor
from headrace._src.graph import control
from headrace._src.graph.tracing import refine


def _stacked(
    count: Tensor, row: Callable[[Any], list[Any]], values: Sequence[Tensor]
) -> list[Tensor | None]:
    """`row` of each index, stacked for each source; None for one that `row` gives None for."""
    if current_trace() is None and int(count):
        columns = zip(*(row(index) for index in range(int(count))), strict=True)
        return [None if each[0] is None else raw.Pack(list(map(dense, each))) for each in columns]
    is_connected: list[bool] = []

    def step(index: Tensor, *lists: Tensor) -> list[Tensor]:
        found = row(index)
        is_connected[:] = [each is not None for each in found]
        return [
            each if gradient is None else raw.TensorListSetItem(each, index, dense(gradient))
            for each, gradient in zip(lists, found, strict=True)
        ]

    empty = [raw.TensorListReserve(-1, count, element_dtype=value.dtype) for value in values]
    lists = control.counted_loop("jacobian", count, step, empty, [()] * len(empty))
    return [
        raw.TensorListStack(each, shape_of(value), element_dtype=value.dtype) if flag else None
        for each, value, flag in zip(lists, values, is_connected, strict=True)
    ]


def _unit(index: Any, count: Tensor, like: Tensor) -> Tensor:
    return raw.OneHot(index, count, convert(1, like.dtype), convert(0, like.dtype))


def _joined(first: Any, second: Any) -> Any:
    return None if first is None or second is None else first + second


def jacobian(
    tape: Tape, target: Tensor, sources: Sequence[Any], watched: Sequence[Tensor], fills: bool
) -> list[Tensor | None]:
    values = list(map(convert, sources))
    shape, count = shape_of(target), raw.Size(target)

    def row(index: Any) -> list[Any]:
        return tape.gradients([target], [raw.Reshape(_unit(index, count, target), shape)], watched)

    results = []
    for value, rows in zip(values, _stacked(count, row, values), strict=True):
        whole = raw.ConcatV2([shape, shape_of(value)], 0)
        if rows is None and fills:
            rows = raw.Fill(whole, convert(0, value.dtype))
        if rows is not None:
            rows = raw.Reshape(rows, whole)
            refine(rows, _joined(target._dims, value._dims))
        results.append(rows)
    return results


def batch_jacobian(tape: Tape, target: Tensor, source: Any, watched: Tensor) -> Tensor:
    value, shape = convert(source), shape_of(target)
    inner, count = shape[1:], raw.Prod(shape[1:], 0)

    def row(index: Any) -> list[Any]:
        seed = raw.BroadcastTo(raw.Reshape(_unit(index, count, target), inner), shape)
        (found,) = tape.gradients([target], [seed], [watched])
        return [filled_like(value, 0) if found is None else found]

    (rows,) = _stacked(count, row, [value])
    rest = shape_of(value)[1:]
    flat = raw.Reshape(rows, [count, shape[0], raw.Prod(rest, 0)])
    result = raw.Reshape(raw.Transpose(flat, [1, 0, 2]), raw.ConcatV2([shape, rest], 0))
    refine(result, _joined(target._dims, value._dims and value._dims[1:]))
    return result
