"""The values that variant tensors hold. None of them ever changes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import exhausted, invalid
from headrace._src.base.limits import MOST_ITEMS
from headrace._src.core.spec import Shape

Item: TypeAlias = Array | None  # None: never set.

_CHUNK = 256
_UNSET: list[Item] = [None] * _CHUNK


def check_length(length: int) -> None:
    if length < 0:
        raise invalid(f"the number of elements must not be negative, got {length}")
    if length > MOST_ITEMS:
        raise exhausted(f"there may be at most {MOST_ITEMS:,} elements, got {length:,}")


class TensorList:
    """Items in chunks, so that a changed list shares all chunks but one with the original.

    Every chunk is full, and whatever lies past `length` is unset.
    """

    __slots__ = ("_chunks", "capacity", "dtype", "element_shape", "length")

    def __init__(
        self,
        dtype: DType,
        element_shape: Shape,
        capacity: int = -1,
        length: int = 0,
        chunks: Any = (),
    ) -> None:
        self.dtype = dtype
        self.element_shape = element_shape
        self.capacity = capacity  # -1: any number of items may be pushed.
        self.length = length
        self._chunks: Sequence[list[Item]] = chunks

    def _with(self, length: int, chunks: Sequence[list[Item]]) -> "TensorList":
        return TensorList(self.dtype, self.element_shape, self.capacity, length, chunks)

    def items(self) -> list[Item]:
        return list(itertools.islice(itertools.chain.from_iterable(self._chunks), self.length))

    def with_items(self, items: Sequence[Item]) -> "TensorList":
        padded = [*items, *_UNSET]
        starts = range(0, len(items), _CHUNK)
        return self._with(len(items), [padded[start : start + _CHUNK] for start in starts])

    def item(self, index: int) -> Item:
        if not 0 <= index < self.length:
            raise self._no_such(index)
        return self._chunks[index // _CHUNK][index % _CHUNK]

    def with_item(self, index: int, item: Item) -> "TensorList":
        if not 0 <= index < self.length:
            raise self._no_such(index)
        chunks = list(self._chunks)
        chunk = chunks[index // _CHUNK] = chunks[index // _CHUNK].copy()
        chunk[index % _CHUNK] = item
        return self._with(self.length, chunks)

    def _no_such(self, index: int) -> Exception:
        return invalid(f"the index must be in [0, {self.length}), got {index}")

    def resized(self, length: int) -> "TensorList":
        check_length(length)
        if length >= self.length:
            missing = -(-length // _CHUNK) - len(self._chunks)
            return self._with(
                length, [*self._chunks, *[_UNSET] * missing] if missing else self._chunks
            )
        whole, rest = divmod(length, _CHUNK)
        last = [self._chunks[whole][:rest] + _UNSET[rest:]] if rest else []
        return self._with(length, [*self._chunks[:whole], *last])


class Optional:
    """Tensors with their dtypes, or nothing."""

    __slots__ = ("components", "dtypes")

    def __init__(self, components: Sequence[Array] | None, dtypes: Sequence[DType] = ()) -> None:
        self.components = components
        self.dtypes = dtypes


@dataclass(frozen=True)
class Ragged:
    """A ragged tensor's row splits, from the outermost inwards, and its flat values."""

    nested_splits: list[Array]
    values: Array


def zeros_like(content: Any) -> Any:
    """A variant of the same make, with zeros in every tensor."""
    if isinstance(content, TensorList):
        return content.with_items([x if x is None else _zeros(x) for x in content.items()])
    if isinstance(content, Optional) and content.components is not None:
        return Optional(list(map(_zeros, content.components)), content.dtypes)
    if isinstance(content, Ragged):
        return Ragged(content.nested_splits, _zeros(content.values))
    return content


def _zeros(array: Array) -> Array:
    return each_variant(zeros_like, array) if array.dtype.hasobject else np.zeros_like(array)


def added(first: Any, second: Any) -> Any:
    """The sum of two gradients of one variant. What is unset counts as zeros."""
    if isinstance(first, TensorList) and isinstance(second, TensorList):
        if first.length != second.length:
            raise invalid(f"the lists must have one length, got {first.length} and {second.length}")
        chunks = [
            left if right is _UNSET else right if left is _UNSET else list(map(_sum, left, right))
            for left, right in zip(first._chunks, second._chunks, strict=True)
        ]
        return first._with(first.length, chunks)
    if isinstance(first, Optional) and first.components and second.components:
        return Optional(list(map(_sum, first.components, second.components)), first.dtypes)
    if isinstance(first, Ragged) and isinstance(second, Ragged):
        return Ragged(first.nested_splits, _sum(first.values, second.values))
    is_full = isinstance(first, TensorList | Ragged) or getattr(first, "components", None)
    return first if is_full else second


def _sum(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    return (
        each_variant(added, first, second) if first.dtype.hasobject else np.asarray(first + second)
    )


def each_variant(function: Any, *arrays: Array) -> Array:
    results = map(function, *(array.flat for array in arrays))
    return np.fromiter(results, object, arrays[0].size).reshape(arrays[0].shape)
