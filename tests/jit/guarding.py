"""Puts everything that native code touches between pages that end the process when touched.

Each buffer of an arena, weight, offset table, padded input and leased result gets pages of its own.
It touches the guard on one side: with its first byte, or with the last of its spare bytes. All
around it is filled with NaNs, which must stay as they are, and which would spoil a result.
"""

import contextlib
import ctypes
import math
import mmap
import sys
from unittest import mock

import numpy as np

from headrace._src.core import padded
from headrace._src.core.padded import ALIGNMENT, SPARE_BYTES
from headrace._src.jit import leases, lowering, memory, plan, table, threads
from headrace._src.jit.memory import address_of

SIDES = ("before", "after")
_FILLING, _NO_ACCESS = 0xFF, 0
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _rounded_up(size, unit):
    return -(-size // unit) * unit


class _Layout(int):
    """An arena's size, with the `places` of its buffers."""


class Guards:
    def __init__(self, side):
        self._side = side
        self.margins = []

    def _places(self, sizes, spare=SPARE_BYTES, alignment=ALIGNMENT):
        """The bytes needed, and for each size where its pages start, it starts, and both end."""
        places, first = [], mmap.PAGESIZE
        for size in sizes:
            last = first + _rounded_up(size + spare, mmap.PAGESIZE)
            start = first if self._side == "before" else last - _rounded_up(size + spare, alignment)
            places.append((first, start, start + size, last))
            first = last + mmap.PAGESIZE
        return first, places

    def _mapped(self, size, places):
        block = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
        for guard in [0, *(last for *_, last in places)]:
            assert _protect(address_of(block) + guard, mmap.PAGESIZE, _NO_ACCESS) == 0
        for first, start, end, last in places:
            for margin in (block[first:start], block[end:last]):
                margin[:] = _FILLING
                self.margins.append(margin)
        return block

    def zeros(self, count, dtype, *room):
        if isinstance(count, _Layout):
            return self._mapped(count, count.places)
        size, [place] = self._places([count * dtype.itemsize], *room)
        return self._mapped(size, [place])[place[1] : place[2]].view(dtype)

    def empty(self, shape, dtype):
        return self.zeros(math.prod(shape), dtype).reshape(shape)

    def bare_copy(self, array):
        """With no spare bytes."""
        copy = self.zeros(array.size, array.dtype, 0, 1).reshape(array.shape)
        copy[...] = array
        return copy

    def table_address(self, array):
        # The failure flag is the one table that is written. The margins keep a copy alive.
        is_flag = array.dtype == np.int64 and array.shape == (1,)
        return address_of(array if is_flag else self.bare_copy(array))

    def lay_out(self, uses):
        buffers = list(dict.fromkeys(buffer for each in uses for buffer in each))
        size, places = self._places([memory.copy_bytes(each) * each.copies for each in buffers])
        layout = _Layout(size)
        layout.places = places
        return {buffer: place[1] for buffer, place in zip(buffers, places, strict=True)}, layout

    def check(self):
        assert all((margin == _FILLING).all() for margin in self.margins), "a write out of bounds"


@contextlib.contextmanager
def guarded(side):
    """Plans made inside are guarded, and lease or borrow whatever they can, however small."""
    threads.pool()
    guards = Guards(side)
    users = [each for name, each in sys.modules.items() if name.startswith("headrace._src.jit.")]
    with contextlib.ExitStack() as stack:
        for module, name, value in [
            *(
                (each, "aligned_zeros", guards.zeros)
                for each in users
                if "aligned_zeros" in dir(each)
            ),
            *((each, "padded_empty", guards.empty) for each in (padded, leases)),
            *((each, "LEAST_BYTES", 1) for each in (padded, leases)),
            (lowering, "_contiguous", guards.bare_copy),
            (table, "address_of", guards.table_address),
            (plan, "lay_out", guards.lay_out),
        ]:
            stack.enter_context(mock.patch.object(module, name, value))
        yield guards
    guards.check()
