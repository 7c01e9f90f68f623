"""Lays a plan's buffers out in one arena, where those that are never alive together overlap."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.core.padded import ALIGNMENT, SPARE_BYTES
from headrace._src.jit.views import Buffer

_LEAST_IN_CHUNK, _HUGE_PAGE, _CHUNK_BYTES = 32 << 10, 2 << 20, 8 << 20
_chunk_remains: collections.deque[Array] = collections.deque(maxlen=1)


def address_of(array: Array) -> int:
    return array.__array_interface__["data"][0]


def _zero_bytes(size: int) -> Array:
    """Middling arrays are cut from chunks, for which NumPy asks the system for huge pages."""
    if not _LEAST_IN_CHUNK <= size < _CHUNK_BYTES // 2:
        return np.zeros(size, np.uint8)
    try:
        chunk = _chunk_remains.pop()
    except IndexError:
        chunk = np.zeros(0, np.uint8)
    if chunk.size < size:
        chunk = np.zeros(_CHUNK_BYTES + _HUGE_PAGE, np.uint8)
        chunk = chunk[-address_of(chunk) % _HUGE_PAGE :][:_CHUNK_BYTES]
    _chunk_remains.append(chunk[size:])
    return chunk[:size]


def aligned_zeros(count: int, dtype: np.dtype[Any]) -> Array:
    size = count * dtype.itemsize
    block = _zero_bytes(size + ALIGNMENT + SPARE_BYTES)
    start = -address_of(block) % ALIGNMENT
    return block[start : start + size].view(dtype)


def aligned_copy(array: Array) -> Array:
    copy = aligned_zeros(array.size, array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def copy_bytes(buffer: Buffer) -> int:
    """From one thread's copy of a buffer to the next."""
    return -(-buffer.size * buffer.dtype.size // ALIGNMENT) * ALIGNMENT


def _bytes(buffer: Buffer) -> int:
    return copy_bytes(buffer) * buffer.copies


def lay_out(uses: Sequence[Iterable[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's byte offset, and the arena's size, given the buffers that each step touches."""
    last = {buffer: time for time, buffers in enumerate(uses) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    alive: dict[Buffer, tuple[int, int]] = {}
    free_borders: dict[Any, list[int]] = collections.defaultdict(list)
    size = border_size = 0
    for time, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer in offsets:
                continue
            if buffer.border is None:
                offsets[buffer] = start = _first_gap(alive.values(), _bytes(buffer))
                alive[buffer] = start, start + _bytes(buffer)
                size = max(size, start + _bytes(buffer))
            elif free_borders[buffer.border, buffer.copies]:
                offsets[buffer] = free_borders[buffer.border, buffer.copies].pop()
            else:
                offsets[buffer] = border_size
                border_size += _bytes(buffer)
        for buffer in dict.fromkeys(buffers):
            if last[buffer] == time and alive.pop(buffer, None) is None:
                free_borders[buffer.border, buffer.copies].append(offsets[buffer])
    placed = {b: start + (size if b.border else 0) for b, start in offsets.items()}
    return placed, size + border_size


def _first_gap(taken: Iterable[tuple[int, int]], size: int) -> int:
    start = 0
    for begin, end in sorted(taken):
        if begin - start >= size:
            break
        start = end
    return start
