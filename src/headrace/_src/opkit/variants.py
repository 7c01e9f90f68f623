"""The values that variant tensors hold. None of them ever changes."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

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
