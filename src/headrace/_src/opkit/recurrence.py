"""What recurrent ops share: the functions in a cell, for arrays and for tracing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.registry import raw


class Functions(NamedTuple):
    """Lets one formula serve as both a kernel and its expansion."""

    sigmoid: Callable[[Any], Any]
    tanh: Callable[[Any], Any]
    clip: Callable[[Any, float], Any]
    project: Callable[[Any, Any, Any], Any]  # Two matrices side by side, times a third.
    split: Callable[[Any, int], Any]  # Equal groups of columns.


def sigmoid(x: Array) -> Array:
    return np.reciprocal(1 + np.exp(-x))


def split_columns(x: Array, count: int) -> Array:
    return x.reshape(len(x), count, x.shape[1] // count).swapaxes(0, 1)


def _traced_split(x: Any, count: int) -> list[Any]:
    rows, width = x.static[0], x.static[1] // count
    starts = range(0, x.static[1], width)
    return [raw.StridedSlice(x, [0, start], [rows, start + width], [1, 1]) for start in starts]


ON_ARRAYS = Functions(
    sigmoid,
    np.tanh,
    lambda x, bound: np.minimum(np.maximum(x, -bound), bound),
    lambda left, right, weights: np.concatenate((left, right), 1) @ weights,
    split_columns,
)
TRACED = Functions(
    lambda x: raw.Sigmoid(x),
    lambda x: raw.Tanh(x),
    lambda x, bound: raw.Minimum(raw.Maximum(x, -bound), bound),
    lambda left, right, weights: raw.MatMul(raw.ConcatV2([left, right], 1), weights),
    _traced_split,
)


def check_lengths(lengths: Array, steps: int, what: str) -> None:
    if (outside := (lengths < 0) | (lengths > steps)).any():
        raise invalid(f"{what} must be from 0 to {steps}, got {lengths[outside][0]}")
