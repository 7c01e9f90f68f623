"""Arrays that native code can read where they lie: aligned, and with room to load past the end."""

import math
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array

ALIGNMENT = 64
SPARE_BYTES = 1024  # After every allocation: more than any kernel loads past a row's end.
LEAST_BYTES = 32 * 1024  # Below this, a copy into a plan costs less than the bookkeeping.


class Padded:
    """The base of such an array. A view of the array has the array for its base instead."""

    __slots__ = ("__array_interface__", "address", "memory")

    def __init__(self, memory: Array, interface: dict[str, Any]) -> None:
        self.memory, self.__array_interface__ = memory, interface
        self.address: int = interface["data"][0]


def padded_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """In an allocation of its own, so that whoever keeps it keeps nothing else."""
    size = math.prod(shape) * dtype.itemsize
    block = np.empty(size + ALIGNMENT + SPARE_BYTES, np.uint8)
    start = -block.__array_interface__["data"][0] % ALIGNMENT
    return block[start : start + size].view(dtype).reshape(shape)


def own_copy(array: Array) -> Array:
    """A row-major copy, which is padded if it is large and holds ordinary numbers."""
    if array.nbytes < LEAST_BYTES or array.dtype.char not in "?Bilqfd":
        return array.copy()
    memory = padded_empty(array.shape, array.dtype)
    memory[...] = array
    return np.asarray(Padded(memory, memory.__array_interface__))
