"""The one place that touches files. Every failure is an OpError that names the path."""

import errno
import glob as patterns
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from headrace._src.base import errors

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_ERRORS = {
    errno.ENOENT: errors.not_found,
    errno.EEXIST: errors.already_exists,
    errno.EACCES: errors.permission_denied,
    errno.EPERM: errors.permission_denied,
    errno.EROFS: errors.permission_denied,
    errno.EINVAL: errors.invalid,
    errno.ENAMETOOLONG: errors.invalid,
    errno.EISDIR: errors.failed_precondition,
    errno.ENOTDIR: errors.failed_precondition,
    errno.ELOOP: errors.failed_precondition,
    errno.ENOSPC: errors.exhausted,
    errno.ENOMEM: errors.exhausted,
    errno.EMFILE: errors.exhausted,
    errno.EFBIG: errors.exhausted,
}


def scheme(path: str) -> str:
    """The scheme of a URI, in lower case. A plain path has the scheme `file`."""
    found = _SCHEME.match(path)
    return found[1].lower() if found else "file"


def local_path(path: str) -> str:
    """The path as the operating system knows it."""
    if "\0" in path:
        raise errors.invalid(f"a path may not hold a null character, got {path!r}")
    if (name := scheme(path)) != "file":
        raise errors.unimplemented(
            f"{path}: the scheme {name}:// is not supported; copy the files to a local folder"
        )
    if not _SCHEME.match(path):
        return path
    _host, slash, rest = path.partition("://")[2].partition("/")
    return slash + rest


@contextmanager
def _local(path: str) -> Iterator[str]:
    try:
        yield local_path(path)
    except OSError as error:
        message = f"{path}: {error.strerror or error}"
        make = _ERRORS.get(error.errno or 0)
        raise (make(message) if make else errors.UnknownError(None, None, message)) from None


def read_bytes(path: str) -> bytes:
    """The whole file."""
    with _local(path) as local, open(local, "rb") as file:
        return file.read()


def read_into(path: str, offset: int, buffer: memoryview) -> None:
    """Fill `buffer` with the file's bytes from `offset` on."""
    with _local(path) as local, open(local, "rb") as file:
        file.seek(offset)
        if file.readinto(buffer) != len(buffer):
            raise errors.data_loss(f"{path} ends before byte {offset + len(buffer):,}")


def write_bytes(path: str, data: bytes | memoryview) -> None:
    """Create or replace the file."""
    with _local(path) as local, open(local, "wb") as file:
        file.write(data)


def make_directories(path: str) -> None:
    """Create the folder and those above it, unless they exist."""
    with _local(path) as local:
        os.makedirs(local, exist_ok=True)


def exists(path: str) -> bool:
    """Whether there is a file or a folder at the path."""
    return os.path.exists(local_path(path))


def is_directory(path: str) -> bool:
    """Whether there is a folder at the path."""
    return os.path.isdir(local_path(path))


def list_directory(path: str) -> list[str]:
    """The names in a folder, sorted."""
    with _local(path) as local:
        return sorted(os.listdir(local))


def size(path: str) -> int:
    """The file's length in bytes."""
    with _local(path) as local:
        return os.path.getsize(local)


def glob(pattern: str) -> list[str]:
    """The paths that match, sorted. As in TensorFlow, a wildcard matches a leading dot."""
    return sorted(patterns.glob(local_path(pattern), include_hidden=True))
