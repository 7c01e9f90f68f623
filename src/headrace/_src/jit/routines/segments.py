"""Sums and counts over segments."""

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.graph.ir import Node
from headrace._src.jit.routines.calling import (
    FLOATS,
    INTS,
    Form,
    GaveUp,
    routine,
    sized,
)
from headrace._src.jit.routines.language import (
    Floats,
    Ints,
    inlined,
    square_root,
)

_SUM, _MEAN, _ROOT = range(3)
_COMBINERS = {"SparseSegmentSum": _SUM, "SparseSegmentMean": _MEAN, "SparseSegmentSqrtN": _ROOT}
_BLOCK = 64  # Rows. Long segments are summed in blocks, so that rounding errors stay small.


@inlined
def _row(matrix: Floats, number: int, width: int) -> Floats:
    assert 0 <= number < len(matrix)  # Lest the product wrap.
    return matrix[number * width : (number + 1) * width]


@inlined
def _add(total: Floats, row: Floats) -> None:
    assert len(total) == len(row)
    for at in range(len(row)):
        total[at] += row[at]


@routine
def _combine(
    table: Floats, rows: Ints, ids: Ints, combiner: int, block: Floats, sums: Floats
) -> None:
    start, width = 0, len(block)
    while start < len(ids):
        total, stop = _row(sums, ids[start], width), start
        while stop < len(ids) and ids[stop] == ids[start]:
            if (stop - start) % _BLOCK:
                _add(block, _row(table, rows[stop], width))
            else:
                if stop > start:
                    _add(total, block)
                block[:] = _row(table, rows[stop], width)
            stop += 1
        assert stop == len(ids) or ids[stop] > ids[start]
        if stop - start > _BLOCK:
            _add(block, total)
        count = float(stop - start)
        divisor = count if combiner == _MEAN else square_root(count) if combiner == _ROOT else 1.0
        for at in range(width):
            total[at] = block[at] / divisor
        start = stop


def sparse_segments(node: Node) -> Form | None:
    if node.attrs["T"] is not dtypes.float32:
        return None
    combiner = _COMBINERS[node.op.name.removesuffix("WithNumSegments")]

    def run(table: Array, rows: Array, ids: Array, *count: Array) -> list[Array]:
        if not (len(ids) and table.size and table.flags.c_contiguous):
            raise GaveUp
        segments, width = count[0].item() if count else ids.item(-1) + 1, table.size // len(table)
        sums = np.zeros(sized(segments * width), FLOATS)
        _combine(table, rows, ids, combiner, np.empty(width, FLOATS), sums)
        return [sums.reshape(segments, *table.shape[1:])]

    return run


@routine
def _keep_present(indices: Ints, ids: Ints, rows: Ints, kept: Ints) -> int:
    count, rank = 0, len(indices) // max(len(ids), 1)
    for at in range(len(ids)):
        if ids[at] >= 0:
            rows[count], kept[count] = indices[at * rank], ids[at]
            count += 1
    return count


def embedded_rows(node: Node) -> Form:
    combiner = _COMBINERS[f"SparseSegment{node.attrs['combiner']}"]

    def run(table: Array, indices: Array, ids: Array, shape: Array) -> list[Array]:
        if len(ids) != len(indices) or not (table.size and table.flags.c_contiguous):
            raise GaveUp
        rows, kept = np.empty(len(ids), INTS), np.empty(len(ids), INTS)
        count, width = _keep_present(indices, ids, rows, kept), table.shape[1]
        sums = np.zeros((sized(shape.item(0) * width) // width, width), FLOATS)
        _combine(table, kept, rows[:count], combiner, np.empty(width, FLOATS), sums)
        return [sums]

    return run


@routine
def _add_rows(data: Floats, ids: Ints, width: int, sums: Floats) -> None:
    for at in range(len(ids)):
        if ids[at] >= 0:
            _add(_row(sums, ids[at], width), _row(data, at, width))


def unsorted_sum(node: Node) -> Form | None:
    def run(data: Array, ids: Array, count: Array) -> list[Array]:
        if not data.size:
            raise GaveUp
        sums = np.zeros((count.item(), *data.shape[ids.ndim :]), FLOATS)
        _add_rows(data, ids, data.size // ids.size, sums)
        return [sums]

    return run if node.attrs["T"] is dtypes.float32 else None


@routine
def _count(values: Ints, is_binary: int, counts: Ints) -> None:
    for at in range(len(values)):
        if values[at] < len(counts):
            counts[values[at]] = 1 if is_binary else counts[values[at]] + 1


def bincount(node: Node) -> Form | None:
    held, is_binary = dtypes.numpy_dtype(node.attrs["T"]), node.attrs.get("binary_output", False)

    def run(values: Array, size: Array, weights: Array) -> list[Array]:
        if weights.size or values.ndim != 1:
            raise GaveUp
        counts = np.zeros(size.item(), INTS)
        _count(values.astype(INTS, copy=False), is_binary, counts)
        return [counts.astype(held, copy=False)]

    return run if node.attrs["T"].is_integer else None
