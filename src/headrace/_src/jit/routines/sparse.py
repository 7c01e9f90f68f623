"""Moves between sparse, ragged and dense tensors."""

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.graph.ir import Node
from headrace._src.jit.routines.calling import (
    BYTES,
    FLAGS,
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
    Ints,
    Texts,
    eight_bytes,
)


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
        found = np.empty((sized(int(np.count_nonzero(mask))), 2), INTS)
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
