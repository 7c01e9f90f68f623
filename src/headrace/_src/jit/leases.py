"""Large results that kernels write in place, and that a later call reads without a copy.

Such an array's memory goes back to its plan once nobody holds the array or a view of it. So the
weights of a training step go back and forth between two blocks, unless someone keeps an old value.
"""

import collections
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.core.padded import LEAST_BYTES, Padded
from headrace._src.jit.memory import aligned_zeros
from headrace._src.jit.views import View, dense_strides

SPARE_BLOCKS = 2


def is_leasable(view: View) -> bool:
    """Whether the view is large, and is all of an ordinary buffer in order."""
    buffer = view.buffer
    is_whole = view.is_same(View(buffer, 0, view.shape, dense_strides(view.shape)))
    is_plain = buffer.weight is None and buffer.border is None and buffer.copies == 1
    is_large = buffer.size * buffer.dtype.size >= LEAST_BYTES
    return is_whole and is_plain and is_large and buffer.size == np.prod(view.shape)


class _Lease(Padded):
    __slots__ = ("spare",)
    spare: collections.deque[Any]

    def __del__(self) -> None:
        self.spare.append((self.memory, self.__array_interface__))


class Lender:
    """The blocks for one result of a plan."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._spare: collections.deque[Any] = collections.deque(maxlen=SPARE_BLOCKS)

    def array(self) -> Array:
        try:
            block = self._spare.pop()
        except IndexError:
            buffer = self._view.buffer
            memory = aligned_zeros(buffer.size, numpy_dtype(buffer.dtype)).reshape(self._view.shape)
            block = memory, memory.__array_interface__
        lease = _Lease(*block)
        lease.spare = self._spare
        return np.asarray(lease)
