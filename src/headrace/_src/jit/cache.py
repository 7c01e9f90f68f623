"""Object code kept on disk between runs. Any trouble with the cache only means compiling again."""

import contextlib
import functools
import hashlib
import itertools
import os
import re
import threading
from pathlib import Path

from headrace._src.base import settings
from headrace._src.jit import IMPORTED_AT

MOST_ENTRIES = 16384  # Of about 4 KB each, and two for a kernel.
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


def read(key: str) -> bytes | None:
    path = settings.cache_folder() / key
    try:
        stored = path.read_bytes()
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
        scratch.write_bytes(_digest(key, content) + content)
        scratch.replace(folder / key)
        if next(_writes) % _WRITES_BETWEEN_TRIMS == 0:
            trim(folder)
    except OSError:
        with contextlib.suppress(OSError):
            scratch.unlink()


def trim(folder: Path) -> None:
    """Once the folder is over its bound, drop the least recently used quarter."""
    entries = [path for path in folder.iterdir() if _ENTRY_NAME.fullmatch(path.name)]
    if len(entries) > MOST_ENTRIES:
        entries.sort(key=lambda path: path.stat().st_mtime)
        for path in entries[: len(entries) - MOST_ENTRIES * 3 // 4]:
            path.unlink(missing_ok=True)
