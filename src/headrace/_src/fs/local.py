"""The plugin for the files of this machine."""

import contextlib
import errno
import os
import stat as modes
from typing import Any

from headrace._src.base import errors
from headrace._src.fs import paths
from headrace._src.fs.failures import naming
from headrace._src.fs.plugins import Status


class _Reader:
    def __init__(self, path: str) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._position = 0

    def read_into(self, offset: int, buffer: memoryview) -> int:
        if offset != self._position:  # A pipe can be read, but cannot seek.
            self._file.seek(offset)
        count = self._file.readinto(buffer) or 0
        self._position = offset + count
        return count

    def close(self) -> None:
        self._file.close()


class _Writer:
    def __init__(self, path: str, mode: str) -> None:
        self._file = open(path, mode)  # noqa: SIM115

    def append(self, data: bytes) -> None:
        self._file.write(data)

    def tell(self) -> int:
        return self._file.tell()

    def flush(self) -> None:
        self._file.flush()

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


class _Region:
    def __init__(self, path: str) -> None:
        import mmap

        with open(path, "rb") as file:
            if not os.fstat(file.fileno()).st_size:
                raise errors.invalid(f"{path} is empty, so it cannot be mapped")
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def data(self) -> Any:
        return self._map

    def length(self) -> int:
        return len(self._map)

    def close(self) -> None:
        self._map.close()


def _is_real_folder(path: str) -> bool:
    return modes.S_ISDIR(os.lstat(path).st_mode)


class Local:
    """A link is followed when it is read or written, and never when it is deleted or renamed."""

    Reader, Writer, Region = _Reader, _Writer, _Region
    open_to_read, open_region = _Reader, _Region

    def translate_name(self, uri: str) -> str:
        path = paths.local_path(uri)
        if os.sep != "/":
            return path and os.path.normpath(path)
        name = paths.translated(path) if path or not uri else "/"
        # After a link, `..` is the folder above the link's target.
        is_moved = ".." in path and os.path.realpath(name) != os.path.realpath(path)
        return path if is_moved else name

    def open_to_write(self, path: str) -> _Writer:
        return _Writer(path, "wb")

    def open_to_append(self, path: str) -> _Writer:
        return _Writer(path, "ab")

    def read_file(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def stat(self, path: str) -> Status:
        found = os.stat(path)
        return Status(found.st_size, found.st_mtime_ns, modes.S_ISDIR(found.st_mode))

    def get_children(self, path: str) -> list[str]:
        return os.listdir(path)

    def get_matching_paths(self, pattern: str) -> list[str]:
        import glob

        local = paths.local_path(pattern)
        start = pattern.removesuffix(local)
        return [start + path for path in glob.glob(local, include_hidden=True)]

    def create_dir(self, path: str) -> None:
        os.mkdir(path)

    def recursively_create_dir(self, path: str) -> None:
        try:
            os.makedirs(path, exist_ok=True)
        except FileExistsError:
            raise errors.failed_precondition(f"{path} is not a folder") from None

    def delete_file(self, path: str) -> None:
        if _is_real_folder(path):  # Systems differ in their errors.
            raise errors.failed_precondition(f"{path} is a folder")
        os.remove(path)

    def delete_dir(self, path: str) -> None:
        os.rmdir(path)

    def delete_recursively(self, path: str) -> tuple[int, int, errors.OpError | None] | None:
        import shutil

        is_folder = _is_real_folder(path)
        try:
            with naming(path):
                (shutil.rmtree if is_folder else os.remove)(path)
        except errors.OpError as error:
            if not is_folder:
                return 1, 0, error
            shutil.rmtree(path, ignore_errors=True)
            left = [(len(names), len(folders)) for _, folders, names in os.walk(path)]
            return sum(each[0] for each in left), 1 + sum(each[1] for each in left), error
        return None

    def rename_file(self, source: str, target: str) -> None:
        with naming(source):
            if _is_real_folder(source):
                raise errors.failed_precondition(f"{source} is a folder")
        move(source, target)

    def copy_file(self, source: str, target: str) -> None:
        import shutil

        with naming(source):
            open(source, "rb").close()  # So that an error names the path that is at fault.
        with naming(target), contextlib.suppress(shutil.SameFileError):
            (shutil.copyfile if os.path.exists(target) else shutil.copy)(source, target)


def move(source: str, target: str) -> None:
    """Give a file or a folder another path, in one step, replacing what is there."""
    old, new = paths.local_path(source), paths.local_path(target)
    try:
        os.replace(old, new)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            raise errors.failed_precondition(f"the folder {target} is not empty") from None
        with naming(target if os.path.lexists(old) else source):
            raise
