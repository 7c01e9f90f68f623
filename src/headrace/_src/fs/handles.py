"""A plugin's open files, with their fallbacks."""

from collections.abc import Iterator
from typing import Any, Self

from headrace._src.base.errors import OpError, failed_precondition, out_of_range, unimplemented
from headrace._src.fs.failures import as_op_error
from headrace._src.fs.plugins import Operations

CHUNK_BYTES = 8 << 20


class _Handle:
    def __init__(self, path: str, operations: Operations, file: Any) -> None:
        self.path, self._operations, self._file = path, operations, file
        self._is_open = True

    def _call(self, name: str, *arguments: Any) -> Any:
        if not self._is_open:
            raise failed_precondition(f"{self.path} is closed")
        if name not in self._operations:
            raise unimplemented(f"{self.path}: the files of this filesystem have no {name}")
        try:
            return self._operations[name](self._file, *arguments)
        except OpError:
            raise
        except Exception as error:
            raise as_op_error(self.path, error) from error

    def close(self) -> None:
        """Release the file. A second call does nothing."""
        try:
            if self._is_open:
                self._call("close")
        finally:
            self._is_open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *_details: object) -> None:
        self.close()


class Reader(_Handle):
    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Put bytes from `offset` on in the buffer, and count them. Only the end gives none."""
        if "read_into" in self._operations:
            return self._call("read_into", offset, buffer)
        data = self._call("read", offset, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def fill(self, offset: int, buffer: memoryview) -> None:
        """Fill the buffer. If the file ends first, the buffer starts with what there was."""
        done = 0
        while done < len(buffer):
            if not (count := self.read_into(offset + done, buffer[done:])):
                raise out_of_range(f"{self.path} ends before byte {offset + len(buffer):,}")
            done += count

    def chunks(self, offset: int = 0) -> Iterator[bytes]:
        """All that follows `offset`."""
        buffer = memoryview(bytearray(1 << 16))
        while count := self.read_into(offset, buffer):
            offset += count
            yield bytes(buffer[:count])
            if count == len(buffer) < CHUNK_BYTES:
                buffer = memoryview(bytearray(min(16 * count, CHUNK_BYTES)))


class Writer(_Handle):
    """A `with` block that fails discards the file, if the filesystem can."""

    def append(self, data: bytes | bytearray | memoryview) -> None:
        self._call("append", data if isinstance(data, bytes) else bytes(memoryview(data)))

    def tell(self) -> int:
        return self._call("tell")

    def flush(self) -> None:
        if "flush" in self._operations:
            self._call("flush")

    def sync(self) -> None:
        if "sync" in self._operations:
            self._call("sync")
        else:
            self.flush()

    def __exit__(self, kind: Any, *_details: object) -> None:
        try:
            if kind is not None and self._is_open and "discard" in self._operations:
                self._call("discard")
        finally:
            self.close()


class Region(_Handle):
    def data(self) -> Any:
        """The file's bytes, as a buffer that lasts until the region is closed."""
        return self._call("data")

    def length(self) -> int:
        return self._call("length")
