"""Open files, and moving, copying and deleting. Every failure is an OpError that names the path."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from headrace._src.base import errors
from headrace._src.fs import files, local, paths
from headrace._src.fs.handles import Reader, Writer
from headrace._src.fs.plugins import Status
from headrace._src.fs.registry import filesystem_of


class _Raw(io.RawIOBase):
    """A reader in the form that Python's buffering takes."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._position = reader, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        end = files.size(self._reader.path) if whence == io.SEEK_END else 0
        self._position = (0, self._position, end)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._reader.read_into(self._position, memoryview(buffer))
        self._position += count
        return count

    def readall(self) -> bytes:
        data = b"".join(self._reader.chunks(self._position))
        self._position += len(data)
        return data

    def close(self) -> None:
        super().close()
        self._reader.close()


def open_to_read(path: str) -> io.BufferedReader:
    """The file, as Python's `open` would give it with the mode "rb"."""
    raw = _Raw(filesystem_of(path).open_to_read(path))
    return io.BufferedReader(raw, 1 << 16 if paths.is_local(path) else 1 << 22)


def open_to_write(path: str, appends: bool = False) -> Writer:
    """The file, emptied unless it is to be added to. On an object store it needs no folder."""
    filesystem = filesystem_of(path)
    if appends and (not filesystem.has("open_to_put") or files.exists(path)):
        return filesystem.open_to_append(path)
    return filesystem.open_to_put(path)


def chunks_of(path: str) -> Iterator[bytes]:
    """A file of any size, in parts."""
    with filesystem_of(path).open_to_read(path) as reader:
        yield from reader.chunks()


def status(path: str) -> Status:
    """What the filesystem knows about a file or a folder."""
    return filesystem_of(path).stat(path)


def files_below(folder: str) -> list[str]:
    """The files at any depth, each named as seen from the folder."""
    found = []
    for name in files.list_directory(folder):
        if files.is_directory(path := paths.join(folder, name)):
            found += [f"{name}/{each}" for each in files_below(path)]
        else:
            found.append(name)
    return found


def make_directory(path: str) -> None:
    """Create a folder in one that exists."""
    filesystem_of(path).create_dir(path)


def remove_file(path: str) -> None:
    """Delete a file or a link."""
    filesystem_of(path).delete_file(path)


def remove_tree(path: str) -> None:
    """Delete a folder and all in it, or a file. A link is deleted, and never followed."""
    if (error := filesystem_of(path).delete_recursively(path)[2]) is not None:
        raise error


def move(source: str, target: str) -> None:
    """Give a file or a folder another path, replacing what is there. Locally, that is one step."""
    if paths.scheme(source) != paths.scheme(target):
        raise errors.unimplemented(f"{source} cannot be renamed to {target}, on another filesystem")
    if paths.is_local(source):
        local.move(source, target)
    elif files.is_directory(source):
        _move_folder(source, target)
    else:
        if (filesystem := filesystem_of(source)).has("open_to_put"):
            with contextlib.suppress(errors.FailedPreconditionError):  # Renaming says it better.
                files.make_directories(paths.parent(target))
        filesystem.rename_file(source, target)


def _move_folder(source: str, target: str) -> None:
    if (way := paths.relative(target, source)) == ".":
        return
    if way.partition("/")[0] != "..":
        raise errors.invalid(f"the folder {source} cannot be moved into itself, to {target}")
    if files.exists(target) and files.list_directory(target):
        raise errors.failed_precondition(f"the folder {target} is not empty")
    files.make_directories(target)
    for name in files.list_directory(source):
        move(paths.join(source, name), paths.join(target, name))
    with contextlib.suppress(errors.NotFoundError):  # A folder may go with its last object.
        filesystem_of(source).delete_dir(source)


def copy_file(source: str, target: str) -> None:
    """Create or replace `target`, with the bytes of `source`, and locally its permissions."""
    if files.is_directory(source):
        raise errors.invalid(f"only a file can be copied, but {source} is a folder")
    if paths.scheme(source) == paths.scheme(target):
        filesystem_of(source).copy_object(source, target)
        return
    with filesystem_of(source).open_to_read(source) as reader:
        files.write_chunks(target, reader.chunks())
