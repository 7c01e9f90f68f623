"""Open files, and moving, copying and deleting. Every failure is an OpError that names the path."""

import errno
import os
import shutil
from typing import BinaryIO

from headrace._src.base import errors
from headrace._src.fs.files import _local


class Stream:
    """An open file of bytes. `mode` is "r", "w" or "a"."""

    def __init__(self, path: str, mode: str) -> None:
        self._path = path
        with _local(path) as local:
            self._file: BinaryIO = open(local, f"{mode}b")  # type: ignore[assignment]  # noqa: SIM115

    def read(self, count: int = -1) -> bytes:
        """At most `count` bytes, or with -1 all that are left."""
        with _local(self._path):
            return self._file.read(count)

    def read_line(self) -> bytes:
        """The bytes up to and including the next line feed."""
        try:  # Entering `_local` for every line would cost more than reading it.
            return self._file.readline()
        except OSError:
            with _local(self._path):
                raise

    def write(self, data: bytes | bytearray | memoryview) -> None:
        """Add the bytes, which may wait in a buffer."""
        with _local(self._path):
            self._file.write(data)

    def seek(self, position: int) -> None:
        """Move to a position counted from the start."""
        with _local(self._path):
            self._file.seek(position)

    def tell(self) -> int:
        """The position, counted from the start."""
        with _local(self._path):
            return self._file.tell()

    def flush(self) -> None:
        """Hand what waits in the buffer to the system."""
        with _local(self._path):
            self._file.flush()

    def close(self) -> None:
        """Flush and release the file."""
        with _local(self._path):
            self._file.close()


def status(path: str) -> os.stat_result:
    """What the system knows about a file or a folder."""
    with _local(path) as local:
        return os.stat(local)


def make_directory(path: str) -> None:
    """Create a folder in one that exists."""
    with _local(path) as local:
        os.mkdir(local)


def remove_file(path: str) -> None:
    """Delete a file or a link."""
    with _local(path) as local:
        if os.path.isdir(local) and not os.path.islink(local):  # Systems differ in their errors.
            raise errors.failed_precondition(f"{path} is a folder")
        os.remove(local)


def remove_tree(path: str) -> None:
    """Delete a folder and all in it, or a file. A link is deleted, and never followed."""
    with _local(path) as local:
        if os.path.isdir(local) and not os.path.islink(local):
            shutil.rmtree(local)
        else:
            os.remove(local)


def move(source: str, target: str) -> None:
    """Give a file or a folder another path, in one step, replacing what is there."""
    with _local(target) as new, _local(source) as old:
        try:
            os.replace(old, new)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                raise errors.failed_precondition(f"the folder {target} is not empty") from None
            with _local(target if os.path.lexists(old) else source):
                raise


def copy_file(source: str, target: str) -> None:
    """Create or replace `target`, with the bytes and permissions of `source`."""
    with _local(source) as old:
        if os.path.isdir(old):
            raise errors.invalid(f"only a file can be copied, but {source} is a folder")
        open(old, "rb").close()  # So that an error names the path that is at fault.
    with _local(target) as new:
        if not os.path.exists(new):
            shutil.copy(old, new)
        elif not os.path.samefile(old, new):
            shutil.copyfile(old, new)
