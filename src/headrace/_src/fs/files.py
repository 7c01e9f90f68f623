"""Reading and writing whole files, on any filesystem. A failure is an OpError that names one."""

import threading
from collections.abc import Callable, Iterable

from headrace._src.base import errors
from headrace._src.fs import paths
from headrace._src.fs.filesystem import ABSENT
from headrace._src.fs.handles import CHUNK_BYTES, Reader
from headrace._src.fs.registry import filesystem_of


def read_bytes(path: str) -> bytes:
    """The whole file."""
    return filesystem_of(path).read_file(path)


def _fill(reader: Reader, offset: int, buffer: memoryview) -> None:
    try:
        reader.fill(offset, buffer)
    except errors.OutOfRangeError as error:
        raise errors.data_loss(error.message) from None


def read_into(path: str, offset: int, buffer: memoryview) -> None:
    """Fill `buffer` with the file's bytes from `offset` on."""
    with filesystem_of(path).open_to_read(path) as reader:
        _fill(reader, offset, buffer)


class Source:
    """A file that many threads read in parts. A local one is opened for each part.

    Elsewhere a request is slow, so small parts are cut from larger blocks, and the last is kept.
    """

    def __init__(self, path: str) -> None:
        self.path, self._is_local = path, paths.is_local(path)
        self._lock = threading.Lock()
        self._reader: Reader | None = None
        self._size: int | None = None
        self._start, self._block = 0, memoryview(b"")

    def size(self) -> int:
        if self._size is None or self._is_local:
            self._size = size(self.path)
        return self._size

    def read_into(self, offset: int, buffer: memoryview) -> None:
        """Fill `buffer` with the file's bytes from `offset` on."""
        if self._is_local:
            read_into(self.path, offset, buffer)
            return
        with self._lock:
            self._reader = self._reader or filesystem_of(self.path).open_to_read(self.path)
            end = offset + len(buffer)
            if not self._start <= offset <= end <= self._start + len(self._block):
                if len(buffer) > CHUNK_BYTES // 8 or end > self.size():
                    _fill(self._reader, offset, buffer)
                    return
                start = offset - offset % CHUNK_BYTES
                block = memoryview(
                    bytearray(max(end, min(start + CHUNK_BYTES, self.size())) - start)
                )
                _fill(self._reader, start, block)
                self._start, self._block = start, block
            buffer[:] = self._block[offset - self._start : end - self._start]

    def __del__(self) -> None:
        if self._reader is not None:
            self._reader.close()


def write_chunks(path: str, chunks: Iterable[bytes | memoryview]) -> None:
    """Create or replace the file."""
    with filesystem_of(path).open_to_put(path) as writer:
        for chunk in chunks:
            writer.append(chunk)


def write_bytes(path: str, data: bytes | memoryview) -> None:
    """Create or replace the file."""
    write_chunks(path, [data])


def make_directories(path: str) -> None:
    """Create the folder and those above it, unless they exist."""
    filesystem_of(path).recursively_create_dir(path)


def make_room(folder: str) -> None:
    """See that files can be written in the folder. An object store needs nothing for that."""
    if folder and not filesystem_of(folder).has("open_to_put"):
        make_directories(folder)


def _passes(check: Callable[[str], None], path: str) -> bool:
    paths.refuse_null(path)
    try:
        check(path)
    except errors.OpError as error:
        # A store that cannot be reached must not pass for one that is empty.
        if isinstance(error, ABSENT) or paths.is_local(path):
            return False
        raise
    return True


def exists(path: str) -> bool:
    """Whether there is a file or a folder at the path."""
    return _passes(filesystem_of(path).path_exists, path)


def is_directory(path: str) -> bool:
    """Whether there is a folder at the path."""
    return _passes(filesystem_of(path).is_directory, path)


def list_directory(path: str) -> list[str]:
    """The names in a folder, sorted."""
    return sorted(filesystem_of(path).get_children(path))


def size(path: str) -> int:
    """The file's length in bytes."""
    return filesystem_of(path).stat(path).length


def glob(pattern: str) -> list[str]:
    """The paths that match, sorted. As in TensorFlow, a wildcard matches a leading dot."""
    pattern = paths.local_path(pattern) if paths.is_local(pattern) else pattern
    return sorted(filesystem_of(pattern).get_matching_paths(pattern))
