"""Object code kept on disk between runs. Any trouble with the cache only means compiling again."""

import contextlib
import functools
import hashlib
import itertools
import os
import re
import stat
import threading
from pathlib import Path

from headrace._src.base import settings
from headrace._src.jit import IMPORTED_AT

MOST_BYTES = 64 << 20  # A kernel takes about 12 KB, in two entries.
_LARGEST_ENTRY, _BLOCK_BYTES = 4 << 20, 4096
_WRITES_BETWEEN_TRIMS = 256
_DIGEST_BYTES = 32
# An entry, or one that a killed process left half written. Other files in the folder are not ours.
_ENTRY_NAME = re.compile(r"[0-9a-f]{40}(\.\d+\.\d+)?")
_writes = itertools.count()


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


@functools.cache
def generators_digest() -> str | None:
    """Of the source that writes kernels. None if that may not be the source that is running."""
    folder = Path(__file__).parent
    paths = [folder / "assembly.py", folder / "target.py", *sorted(folder.glob("kernels/*.py"))]
    try:
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
        return digest if max(path.stat().st_ctime for path in paths) < IMPORTED_AT else None
    except OSError:
        return None


def _opener(path: str, flags: int) -> int:
    """A pipe in an entry's place must not block, and only this user may write a new entry."""
    return os.open(path, flags | os.O_NONBLOCK, 0o644)


def _is_trusted(status: os.stat_result) -> bool:
    """An entry is run as code, so nobody but this user or root may have been able to write it."""
    is_private = status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022
    return is_private and stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_ENTRY


def read(key: str) -> bytes | None:
    path = settings.cache_folder() / key
    try:
        with open(path, "rb", opener=_opener) as file:
            if not _is_trusted(os.fstat(file.fileno())):
                return None
            stored = file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Trimming goes by the time of last use.
    content = stored[_DIGEST_BYTES:]
    return content if stored[:_DIGEST_BYTES] == _digest(key, content) else None


def write(key: str, content: bytes) -> None:
    folder = settings.cache_folder()
    scratch = folder / f"{key}.{os.getpid()}.{threading.get_ident()}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(scratch, "xb", opener=_opener) as file:
            file.write(_digest(key, content) + content)
        scratch.replace(folder / key)
        if next(_writes) % _WRITES_BETWEEN_TRIMS == 0:
            trim(folder)
    except OSError:
        with contextlib.suppress(OSError):
            scratch.unlink()


def trim(folder: Path) -> None:
    """Once the folder is over its bound, drop the least recently used quarter."""
    entries = []
    for found in os.scandir(folder):
        if _ENTRY_NAME.fullmatch(found.name):
            with contextlib.suppress(OSError):  # Another process may be trimming too.
                status = found.stat(follow_symlinks=False)
                size = max(-(-status.st_size // _BLOCK_BYTES), 1) * _BLOCK_BYTES
                entries.append((status.st_mtime, size, found.path))
    if (total := sum(size for _, size, _ in entries)) > MOST_BYTES:
        for _, size, path in sorted(entries):
            if total <= MOST_BYTES * 3 // 4:
                break
            with contextlib.suppress(OSError):
                os.unlink(path)
                total -= size
