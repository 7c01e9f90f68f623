"""A ragged tensor's values as NumPy arrays, lists and text."""

from itertools import pairwise
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.core.tensor import Tensor
from headrace._src.structures.nested_rows import Nested


def is_computed(x: Nested) -> bool:
    return all(type(part) is Tensor for part in (x.flat, *(each.splits for each in x.partitions)))


def _edges(x: Nested) -> list[list[tuple[int, int]]]:
    """The start and end of each row, from the innermost partition outwards."""
    if not is_computed(x):
        raise ValueError("a traced ragged tensor has no values until it runs")
    return [list(pairwise(each.splits.numpy().tolist())) for each in reversed(x.partitions)]


def as_lists(x: Nested) -> list[Any]:
    edges = _edges(x)
    values = x.flat.numpy().tolist()
    for level in edges:
        values = [values[start:end] for start, end in level]
    return values


def as_array(x: Nested) -> Array:
    """Rows of one length are stacked; others are the objects of a vector."""
    edges = _edges(x)
    values = x.flat.numpy()
    for level in edges:
        lengths = {end - start for start, end in level}
        if len(lengths) <= 1:
            values = values.reshape(len(level), max(lengths, default=0), *values.shape[1:])
            continue
        rows = np.empty(len(level), object)
        for number, (start, end) in enumerate(level):
            rows[number] = values[start:end]
        values = rows
    return values


def as_text(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return str(value)
    if not value.size:
        return str(value.tolist())
    return np.array2string(value, separator=", ", formatter={"all": as_text})
