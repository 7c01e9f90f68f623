"""`io.gfile.GFile`."""

import io
import operator
import os
from typing import Any, Self

from headrace._src.api.io.gfile import Path
from headrace._src.base import errors
from headrace._src.fs import files, managing
from headrace._src.fs.handles import Writer

_MODES = ("r", "w", "a", "r+", "w+", "a+")


class GFile:
    """A file, opened when it is first used. Text is UTF-8; sizes and positions count bytes.

    Reading and writing have a position each, and unless the mode is "a" or "a+", the first write
    empties the file.
    """

    _reading: io.BufferedReader | None = None
    _writing: Writer | None = None

    def __init__(self, name: Path, mode: str = "r") -> None:
        self._name, self._mode, self._path = name, mode, os.fsdecode(name)
        self._access, self._binary = mode.replace("b", ""), "b" in mode
        self._closed = self._written = False
        if self._access not in _MODES:
            raise errors.invalid(
                f"the mode must be one of {_MODES}, with or without b, got {mode!r}"
            )

    @property
    def name(self) -> Path:
        """The path, as it was given."""
        return self._name

    @property
    def mode(self) -> str:
        """The mode, as it was given."""
        return self._mode

    @property
    def closed(self) -> bool:
        """Whether the file has been closed."""
        return self._closed

    def _reader(self) -> io.BufferedReader:
        if self._reading is None:
            if self._access in ("w", "a"):
                raise errors.permission_denied(f"{self._path} is not open for reading")
            self._reading = managing.open_to_read(self._path)
        return self._reading

    def _writer(self) -> Writer:
        if self._writing is None:
            if self._access == "r":
                raise errors.permission_denied(f"{self._path} is not open for writing")
            self._writing = managing.open_to_write(self._path, appends="a" in self._access)
            self._written = True
        return self._writing

    def _result(self, data: bytes) -> Any:
        return data if self._binary else data.decode()

    def size(self) -> int:
        """The file's length."""
        return files.size(self._path)

    def read(self, n: int = -1) -> Any:
        """At most `n` bytes, or with -1 all that are left."""
        if operator.index(n) < -1:
            raise errors.invalid(f"the number of bytes to read must be at least -1, got {n}")
        return self._result(self._reader().read(n))

    def readline(self) -> Any:
        """The next line, with its line feed and without any carriage return."""
        return self._result(self._reader().readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        """The lines that are left."""
        return list(self)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def next(self) -> Any:
        """The next line; StopIteration at the end."""
        return self.__next__()

    def write(self, file_content: str | bytes | bytearray | memoryview) -> None:
        """Add text or bytes, whatever the mode."""
        writer = self._writer()
        writer.append(file_content.encode() if isinstance(file_content, str) else file_content)

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:
        """Go on reading at `offset` from the start (0), from here (1) or from the end (2)."""
        reader = self._reader()
        distance = position if offset is None else offset
        if distance is None or None not in (offset, position):
            raise TypeError("seek takes exactly one of `offset` and `position`")
        if whence not in (0, 1, 2):
            raise errors.invalid(f"whence must be 0, 1 or 2, got {whence!r}")
        size = self.size()
        target = (0, reader.tell(), size)[whence] + distance
        if target < 0:
            raise errors.invalid(f"a position must not be negative, got {target}")
        reader.seek(min(target, size))
        if target > size:
            raise errors.out_of_range(f"{self._path} ends at byte {size}, before {target}")

    def seekable(self) -> bool:
        """Always true."""
        return True

    def tell(self) -> int:
        """The position of reading or, in a file that is only written, of writing."""
        return (self._writer() if self._access in ("w", "a") else self._reader()).tell()

    def fileno(self) -> int:
        """Refused, so that libraries that are given this object use its methods."""
        raise io.UnsupportedOperation("a GFile has no file descriptor")

    def flush(self) -> None:
        """Hand what has been written to the system."""
        if self._writing is not None:
            self._writing.flush()

    def close(self) -> None:
        """Flush and release the file. One that is only written is created even if it is empty."""
        if self._access in ("w", "a") and not self._written:
            self._writer()
        self._closed = True
        self._release()

    def _release(self) -> None:
        streams = self._reading, self._writing
        self._reading = self._writing = None
        for stream in streams:
            if stream is not None:
                stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._release()
