"""Large results that kernels write in place, and that a later call reads without a copy.

Such an array's memory goes back to its plan once nobody holds the array or a view of it. So the
weights of a training step go back and forth between two blocks, unless someone keeps an old value.
"""

import collections
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.jit.memory import aligned_zeros
from headrace._src.jit.views import View, dense_strides

_LEAST_BYTES = 32 * 1024  # Below this, a copy costs less than the bookkeeping.
SPARE_BLOCKS = 2


def is_leasable(view: View) -> bool:
    """Whether the view is large, and is all of an ordinary buffer in order."""
    buffer = view.buffer
    is_whole = view.is_same(View(buffer, 0, view.shape, dense_strides(view.shape)))
    is_plain = buffer.weight is None and buffer.border is None and buffer.copies == 1
    is_large = buffer.size * buffer.dtype.size >= _LEAST_BYTES
    return is_whole and is_plain and is_large and buffer.size == np.prod(view.shape)


class Lease:
    """The base of one array. Its memory is aligned, and has the spare bytes that kernels load."""

    __slots__ = ("__array_interface__", "_block", "_spare", "address")

    def __init__(self, block: tuple[Array, dict[str, Any]], spare: collections.deque[Any]) -> None:
        self._block, self._spare = block, spare
        self.__array_interface__ = block[1]
        self.address = block[1]["data"][0]

    def __del__(self) -> None:
        self._spare.append(self._block)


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
        return np.asarray(Lease(block, self._spare))
