"""How a vector of values is divided into rows, and the index arithmetic that goes with it."""

from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import invalid
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import dims_of, static_value


def require(condition: Any, message: str) -> None:
    """InvalidArgumentError unless all is true: now if that is known, else when it runs."""
    if (known := static_value(condition)) is None:
        raw.Assert(raw.All(raw.Reshape(condition, [-1]), 0), [message])
    elif not np.all(known):
        raise invalid(message)


def cast(x: Any, dtype: DType) -> Any:
    """A tensor of this dtype, from a tensor of any other or from Python's numbers."""
    x = convert(x, hint=dtype)
    return x if x.dtype is dtype else raw.Cast(x, DstT=dtype)


def zero_of(dtype: DType) -> Any:
    """What stands where a ragged or sparse tensor has no value."""
    return convert(b"" if dtype is dtypes.string else np.zeros((), dtypes.numpy_dtype(dtype)))


def size_along(x: Any, axis: int = 0, dtype: DType = dtypes.int64) -> Any:
    """One dimension of a dense tensor, as a scalar."""
    dims = dims_of(x)
    if dims is not None and dims[axis] is not None:
        return convert(dims[axis], dtype)
    return raw.Shape(x, out_type=dtype)[axis]


def count_up(count: Any) -> Any:
    return raw.Range(0, count, 1)


def pick(values: Any, indices: Any) -> Any:
    return raw.GatherV2(values, indices, 0)


def longest(lengths: Any) -> Any:
    return raw.Maximum(raw.Max(lengths, 0), 0)


def known_int(value: Any) -> int | None:
    known = static_value(value)
    return None if known is None else int(known)


def index_tensor(value: Any, what: str, rank: int, hint: DType = dtypes.int64) -> Any:
    tensor = convert(value, hint=None if hasattr(value, "dtype") else hint)
    if tensor.dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"{what} must be int32 or int64, got {tensor.dtype.name}")
    if tensor.ndim not in (None, rank):
        raise ValueError(f"{what} must have rank {rank}, got the shape {tensor.shape}")
    tensor.set_shape([None] * rank)
    return tensor


class Partition:
    """Row `i` runs from `splits[i]` to `splits[i + 1]`.

    `width` is the length of every row, if the dimension is not ragged: an int or a scalar.
    """

    __slots__ = ("splits", "width")

    def __init__(self, splits: Any, width: Any = None) -> None:
        self.splits: Any = splits
        known = None if width is None else width if type(width) is int else known_int(width)
        self.width: Any = width if known is None else known

    @classmethod
    def of_lengths(cls, lengths: Any, width: Any = None) -> "Partition":
        return cls(raw.ConcatV2([[0], raw.Cumsum(lengths, 0)], 0), width)

    @classmethod
    def of_row_ids(cls, ids: Any, rows: Any) -> "Partition":
        """The ids must be sorted."""
        edges = count_up(cast(rows, ids.dtype) + 1)
        return cls(raw.LowerBound(ids[None], edges[None], out_type=ids.dtype)[0])

    @classmethod
    def uniform(cls, rows: Any, width: Any, dtype: DType = dtypes.int64) -> "Partition":
        width = cast(width, dtype)
        return cls(count_up(cast(rows, dtype) + 1) * width, width)

    @property
    def dtype(self) -> DType:
        return self.splits.dtype

    @property
    def static_width(self) -> int | None:
        return self.width if type(self.width) is int else None

    def rows(self) -> Any:
        return size_along(self.splits, 0, self.dtype) - 1

    def total(self) -> Any:
        return self.splits[-1]

    def lengths(self) -> Any:
        return self.splits[1:] - self.splits[:-1]

    def row_ids(self) -> Any:
        """The row of each value."""
        places = count_up(self.total())
        return raw.UpperBound(self.splits[None, 1:], places[None], out_type=self.dtype)[0]

    def positions(self, ids: Any) -> Any:
        """Each value's place in its row, given `row_ids()`."""
        return count_up(self.total()) - pick(self.splits, ids)

    def spread(self, starts: Any, step: Any = 1) -> Any:
        """Each row filled with the indices that count on from its start."""
        ids = self.row_ids()
        return pick(starts, ids) + self.positions(ids) * step

    def in_dtype(self, dtype: DType) -> "Partition":
        if dtype is self.dtype:
            return self
        width = None if self.width is None else cast(self.width, dtype)
        return Partition(cast(self.splits, dtype), width)

    def is_surely(self, other: "Partition") -> bool:
        """Whether the rows are known to be the same without running anything."""
        if self.splits is other.splits:
            return True
        mine, theirs = static_value(self.splits), static_value(other.splits)
        return mine is not None and theirs is not None and np.array_equal(mine, theirs)

    def require_same(self, other: "Partition", message: str) -> None:
        if not self.is_surely(other):
            theirs = cast(other.splits, self.dtype)
            require(size_along(self.splits) == size_along(theirs), message)
            require(self.splits == theirs, message)
