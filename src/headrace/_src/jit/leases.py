"""Large results that kernels write in place, and that a later call reads without a copy.

Such an array's memory goes back to its plan once nobody holds the array or a view of it. So the
weights of a training step go back and forth between two blocks, unless someone keeps an old value.
"""

import collections
import weakref
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.core.padded import LEAST_BYTES, Padded, padded_empty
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
    spare: weakref.ref[collections.deque[Any]]  # A result may outlive its plan.

    def __del__(self) -> None:
        if (spare := self.spare()) is not None:
            spare.append((self.memory, self.__array_interface__))


class Lender:
    """The blocks for one result of a plan."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._spare: collections.deque[Any] = collections.deque(maxlen=SPARE_BLOCKS)
        self._reference = weakref.ref(self._spare)

    def array(self) -> Array:
        try:
            block = self._spare.pop()
        except IndexError:
            memory = padded_empty(self._view.shape, numpy_dtype(self._view.buffer.dtype))
            block = memory, memory.__array_interface__
        lease = _Lease(*block)
        lease.spare = self._reference
        return np.asarray(lease)
