"""TFRecord files. A record is its length, that number's checksum, its bytes and their checksum."""

import struct
import zlib
from typing import Any, Self

from headrace._src.base import limits
from headrace._src.base.errors import OpError, data_loss, exhausted
from headrace._src.formats.wire import Bytes, checksum
from headrace._src.fs import paths
from headrace._src.fs.registry import filesystem_of

WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
_FLUSHED = b"\x00\x00\xff\xff"  # Ends a compressed stream that its writer means to go on with.
_CHUNK_BYTES = 1 << 18


def framed(record: Bytes) -> bytes:
    """The record as it is stored."""
    length = len(record).to_bytes(8, "little")
    return b"".join(
        [length, _FOOTER.pack(checksum(length)), record, _FOOTER.pack(checksum(record))]
    )


class RecordIterator:
    """The records of a file, each checked. After the last, it gives any that were added since."""

    _reader: Any = None

    def __init__(self, path: str, compression: str = "") -> None:
        self._path, self._compression = path, compression
        self._buffer = memoryview(bytearray(_CHUNK_BYTES * (1 if paths.is_local(path) else 16)))
        self._offset = 0  # Of the next byte to take from the file.
        self._held, self._start = b"", 0  # Plain bytes, and where the next record starts in them.
        self._count = 0
        self._inflater: Any = None
        self._ending = b""
        self.reopen()

    def reopen(self) -> None:
        """Open the file again, and go on from the same place."""
        self.close()
        self._reader = filesystem_of(self._path).open_to_read(self._path)

    def close(self) -> None:
        """Release the file."""
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()

    __del__ = close

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if self._reader is None:
            raise StopIteration
        if not self._holds(_HEADER.size):
            is_open_ended = self._inflater and not self._inflater.eof and self._ending != _FLUSHED
            if self._start < len(self._held) or is_open_ended:
                raise self._damaged("is cut short")
            raise StopIteration
        length, expected = _HEADER.unpack_from(self._held, self._start)
        if checksum(self._held[self._start : self._start + 8]) != expected:
            hint = "; it may be no TFRecord file, or need another compression_type"
            raise self._damaged(f"has a damaged length{'' if self._count else hint}")
        if self._compression and length > limits.DECOMPRESSED_BYTES:
            raise exhausted(
                f"{self._path}: record {self._count + 1:,} has {length:,} bytes; "
                f"the limit in a compressed file is {limits.DECOMPRESSED_BYTES:,}"
            )
        if not self._holds(_HEADER.size + length + _FOOTER.size):
            raise self._damaged("is cut short")
        end = self._start + _HEADER.size + length
        record = self._held[end - length : end]
        if (checksum(record),) != _FOOTER.unpack_from(self._held, end):
            raise self._damaged("does not match its checksum")
        self._start, self._count = end + _FOOTER.size, self._count + 1
        return record

    def _damaged(self, problem: str) -> OpError:
        return data_loss(f"{self._path}: record {self._count + 1:,} {problem}")

    def _holds(self, wanted: int) -> bool:
        """Read on until this many bytes wait, if the file has them."""
        if (waiting := len(self._held) - self._start) >= wanted:
            return True
        parts = [self._held[self._start :]]
        try:
            while waiting < wanted and (part := self._plain_bytes(wanted - waiting)):
                parts.append(part)
                waiting += len(part)
        finally:
            self._held, self._start = b"".join(parts), 0
        return waiting >= wanted

    def _stored_bytes(self) -> bytes:
        count = self._reader.read_into(self._offset, self._buffer)
        self._offset += count
        data = bytes(self._buffer[:count])
        self._ending = (self._ending + data[-4:])[-4:]
        return data

    def _plain_bytes(self, wanted: int) -> bytes:
        """Some more, or none at the end."""
        if not self._compression:
            return self._stored_bytes()
        while True:
            if self._inflater is None or self._inflater.eof:  # Files may have been joined.
                rest = self._inflater.unused_data if self._inflater else b""
                if not (data := rest or self._stored_bytes()):
                    return b""
                self._inflater = zlib.decompressobj(WINDOW_BITS[self._compression])
            else:
                data = self._inflater.unconsumed_tail or self._stored_bytes()
            try:
                plain = self._inflater.decompress(data, min(max(wanted, _CHUNK_BYTES), 1 << 26))
            except zlib.error as error:
                raise self._damaged(f"is not valid {self._compression} data: {error}") from None
            if plain or not data:
                return plain
