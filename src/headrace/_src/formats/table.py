"""Sorted tables of keys and values, in LevelDB's layout. Both checkpoint formats use them."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from headrace._src.base import limits
from headrace._src.base.errors import data_loss, exhausted
from headrace._src.formats import snappy
from headrace._src.formats.wire import TABLE_ENDING, checksum, read_varints
from headrace._src.fs import files

_FOOTER_BYTES = 48
_TRAILER_BYTES = 5  # After each block: how it is compressed, then a checksum.
_PLAIN, _SNAPPY = 0, 1


def _read(file: files.Source, offset: int, size: int) -> memoryview:
    buffer = np.empty(size, np.uint8).data  # Unlike a bytearray, this is not cleared first.
    file.read_into(offset, buffer)
    return buffer


def _footer(file: files.Source) -> memoryview | None:
    if files.is_directory(file.path) or (size := file.size()) < _FOOTER_BYTES:
        return None
    footer = _read(file, size - _FOOTER_BYTES, _FOOTER_BYTES)
    return footer if bytes(footer).endswith(TABLE_ENDING) else None


def is_table(path: str) -> bool:
    """Whether the file ends as a table does."""
    return _footer(files.Source(path)) is not None


class Table:
    """A table in a file. Blocks are read when needed, and each is checked every time."""

    def __init__(self, path: str) -> None:
        self._file = files.Source(path)
        self._size = self._file.size()
        if (footer := _footer(self._file)) is None:
            raise data_loss("it is cut short, or is no checkpoint")
        (_, _, offset, size), _ = read_varints(footer, 0, 4)
        self._last_keys: list[bytes] = []
        self._blocks: list[list[int]] = []
        end = 0
        for key, handle in self._block(offset, size):
            place, _ = read_varints(handle, 0, 2)
            if place[0] < end:
                raise data_loss("its blocks overlap")
            end = sum(place) + _TRAILER_BYTES
            self._last_keys.append(key)
            self._blocks.append(place)

    def items(self) -> Iterator[tuple[bytes, memoryview]]:
        """Every key and value, in order."""
        for place in self._blocks:
            yield from self._block(*place)

    def get(self, key: bytes) -> memoryview | None:
        """The value for a key, if there is one."""
        index = bisect_left(self._last_keys, key)
        if index == len(self._blocks):
            return None
        return next((value for at, value in self._block(*self._blocks[index]) if at == key), None)

    def _block(self, offset: int, size: int) -> Iterator[tuple[bytes, memoryview]]:
        if offset + size + _TRAILER_BYTES > self._size:
            raise data_loss("a block lies past the end of the file")
        stored = _read(self._file, offset, size + _TRAILER_BYTES)
        if checksum(stored[:-4]) != int.from_bytes(stored[-4:], "little"):
            raise data_loss(f"the block at byte {offset:,} does not match its checksum")
        if stored[size] == _SNAPPY:
            return _entries(memoryview(snappy.decompress(stored[:size])))
        if stored[size] != _PLAIN:
            raise data_loss(f"a block has the unknown compression {stored[size]}")
        return _entries(stored[:size])


def _entries(block: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    # The block ends with a list of offsets for searching, and their count.
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    key, position, key_bytes = b"", 0, 0
    while position < end:
        (shared, fresh, value_size), start = read_varints(block, position, 3)
        position = start + fresh + value_size
        if shared > len(key) or position > end:
            break
        if (key_bytes := key_bytes + shared) > limits.DECOMPRESSED_BYTES:
            raise exhausted(f"a block's keys pass the limit of {limits.DECOMPRESSED_BYTES:,} bytes")
        key = key[:shared] + bytes(block[start : start + fresh])
        yield key, block[start + fresh : position]
    if position != end:
        raise data_loss("a block's entries do not fit it")
