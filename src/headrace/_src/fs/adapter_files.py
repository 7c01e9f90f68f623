"""The open files of fsspec filesystems."""

import atexit
import contextlib
import functools
import os
import tempfile
import weakref
from typing import Any

from headrace._src.base import errors
from headrace._src.fs.handles import CHUNK_BYTES

_LARGEST_IN_MEMORY = 64 << 20
# Clients share no class for a lost connection, so these are looked for in their classes' names.
_LOST = ("Connect", "Timeout", "Payload", "IncompleteRead", "HTTPClientError", "ResponseStreaming")
_writers: "weakref.WeakSet[StoreWriter]" = weakref.WeakSet()


def call(method: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call a method of fsspec's, with its failures as the OSErrors that they amount to."""
    try:
        return method(*arguments, **keywords)
    except Exception as error:
        kinds = [each.__name__ for x in (error, error.__cause__) for each in type(x).__mro__]
        if any(word in name for name in kinds for word in _LOST):
            raise ConnectionError(f"the connection failed: {error}") from error
        if "NoCredentialsError" in kinds:
            raise PermissionError(str(error)) from error
        if isinstance(error, FileNotFoundError):  # Its text is often just the path.
            raise FileNotFoundError("No such file or directory") from error
        raise


class StoreReader:
    def __init__(self, store: Any, key: str, size: int) -> None:
        self.store, self.key, self._size = store, key, size

    def read(self, offset: int, count: int) -> bytes:
        if (end := min(offset + count, self._size)) <= offset:
            return b""
        data = call(self.store.cat_file, self.key, start=offset, end=end)
        if len(data) > end - offset:
            raise OSError("the filesystem gave more than the part that was asked for")
        if not data:
            raise errors.data_loss(f"{self.key} became shorter while it was being read")
        return data

    def close(self) -> None:
        pass


class StoreWriter:
    """Collects a file locally, and sends the whole of it when it is flushed or closed."""

    def __init__(self, store: Any, key: str) -> None:
        self.store, self.key = store, key
        self._folder = tempfile.TemporaryDirectory(prefix="headrace-")
        self._file = open(os.path.join(self._folder.name, "file"), "w+b")  # noqa: SIM115
        self._is_unsent = True
        _writers.add(self)
        _close_writers_at_exit()

    def append(self, data: bytes) -> None:
        self._file.write(data)
        self._is_unsent = True

    def start_with(self, reader: StoreReader) -> None:
        try:
            while data := reader.read(self.tell(), CHUNK_BYTES):
                self.append(data)
        except BaseException:
            self.discard()
            raise

    def tell(self) -> int:
        return self._file.tell()

    def flush(self) -> None:
        if not self._is_unsent:
            return
        self._file.flush()
        if self.tell() > _LARGEST_IN_MEMORY and self.store.async_impl:
            call(self.store.put_file, self._file.name, self.key)
        else:
            self._file.seek(0)
            call(self.store.pipe_file, self.key, self._file.read())
        self._is_unsent = False

    def discard(self) -> None:
        self._is_unsent = False

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self.discard()
            self._file.close()
            self._folder.cleanup()


@functools.cache
def _close_writers_at_exit() -> None:
    """Called once a temporary folder exists, so that the writers close before those are deleted."""
    atexit.register(_close_writers)


def _close_writers() -> None:
    """Later, the thread that talks to the store is gone, and closing would wait for ever."""
    with contextlib.ExitStack() as stack:
        for writer in _writers:
            stack.callback(writer.close)


class StoreRegion:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def data(self) -> bytes:
        return self._data

    def length(self) -> int:
        return len(self._data)

    def close(self) -> None:
        pass
