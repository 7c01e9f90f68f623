"""Sums over segments, counts, and moves between sparse, ragged and dense tensors."""

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.graph.ir import Node
from headrace._src.jit.routines.calling import (
    BYTES,
    FLAGS,
    FLOATS,
    INTS,
    TEXTS,
    Form,
    GaveUp,
    routine,
    sized,
)
from headrace._src.jit.routines.language import (
    Bytes,
    Flags,
    Floats,
    Ints,
    Texts,
    eight_bytes,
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
def _mark_empty(indices: Ints, rank: int, is_empty: Flags) -> int:
    """Of entries whose rows are in order. Gives the number of empty rows."""
    count, last = len(is_empty), -1
    for row in range(len(is_empty)):
        is_empty[row] = True
    for at in range(len(indices) // rank):
        row = indices[at * rank]
        assert row >= last
        count -= row > last
        is_empty[row], last = False, row
    return count


@routine
def _fill_rows(
    indices: Ints,
    values: Ints,
    default: Ints,
    rank: int,
    is_empty: Flags,
    new_indices: Ints,
    new_values: Ints,
    places: Ints,
) -> None:
    at, place = 0, 0
    for row in range(len(is_empty)):
        if is_empty[row]:
            new_indices[place * rank], new_values[place] = row, default[0]
            place += 1
        while at < len(values) and indices[at * rank] == row:
            for axis in range(rank):
                new_indices[place * rank + axis] = indices[at * rank + axis]
            new_values[place], places[at] = values[at], place
            at, place = at + 1, place + 1


def filled_rows(node: Node) -> Form | None:
    def run(indices: Array, values: Array, shape: Array, default: Array) -> list[Array]:
        is_empty, rank = np.empty(sized(shape.item(0)), FLAGS), len(shape)
        if not (added := _mark_empty(indices, rank, is_empty)):
            return [indices, values, is_empty, np.arange(len(values), dtype=INTS)]
        count, places = len(values) + added, np.empty(len(values), INTS)
        sized(count * rank)
        new_indices, new_values = np.zeros((count, rank), INTS), np.empty(count, INTS)
        _fill_rows(indices, values, default, rank, is_empty, new_indices, new_values, places)
        return [new_indices, new_values, is_empty, places]

    return run if node.attrs["T"] is dtypes.int64 else None


@routine
def _places_of(mask: Bytes, width: int, places: Ints) -> None:
    """The row and the column of each flag that is set."""
    at, count, row, row_start = 0, 0, 0, 0
    while at < len(mask):
        if at + 8 <= len(mask) and not eight_bytes(mask, at):
            at += 8
        else:
            if mask[at]:
                while at >= row_start + width:
                    row, row_start = row + 1, row_start + width
                places[2 * count], places[2 * count + 1] = row, at - row_start
                count += 1
            at += 1


def places(node: Node) -> Form:
    def run(mask: Array) -> list[Array]:
        found = np.empty((sized(np.count_nonzero(mask)), 2), INTS)
        _places_of(mask.view(BYTES), mask.shape[1], found)
        return [found]

    return run


@routine
def _gather_texts(matrix: Texts, rows: int, width: int, indices: Ints, texts: Texts) -> None:
    for at in range(len(texts)):
        row, column = indices[2 * at], indices[2 * at + 1]
        assert 0 <= row < rows and 0 <= column < width
        texts[at] = matrix[row * width + column]


def gathered_texts(node: Node) -> Form | None:
    def run(matrix: Array, indices: Array) -> list[Array]:
        if matrix.ndim != 2 or indices.shape[1:] != (2,):
            raise GaveUp
        _gather_texts(matrix, *matrix.shape, indices, texts := np.empty(len(indices), TEXTS))
        return [texts]

    return run if node.inputs[0].dtype is dtypes.string else None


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


@routine
def _offsets_by_row(ids: Ints, rows: int, width: int, offsets: Ints) -> int:
    """Each value's place in a matrix, or one past its end. Gives the longest row's length."""
    column, longest = 0, 0
    for at in range(len(ids)):
        assert 0 <= ids[at] < rows and (not at or ids[at] >= ids[at - 1])
        column = column + 1 if at and ids[at] == ids[at - 1] else 0
        longest = max(longest, column + 1)
        offsets[at] = ids[at] * width + column if column < width else rows * width
    return longest


def padded_rows(node: Node) -> Form | None:
    def run(shape: Array, values: Array, default: Array, count: Array, ids: Array) -> list[Array]:
        rows, (wanted, width) = sized(count.item()), shape.tolist() if shape.size == 2 else (-1, -1)
        if values.shape != ids.shape or wanted not in (-1, rows):
            raise GaveUp
        ids, offsets = np.ascontiguousarray(ids, INTS), np.empty(len(ids), INTS)
        if width < 0:
            width = _offsets_by_row(ids, rows, 0, offsets)
        dense = np.empty(sized(rows * width) + 1, values.dtype)
        _offsets_by_row(ids, rows, width, offsets)
        dense[...] = default
        dense[offsets] = values
        return [dense[:-1].reshape(rows, width)]

    return run if node.attrs["row_partition_types"] == ("FIRST_DIM_SIZE", "VALUE_ROWIDS") else None
