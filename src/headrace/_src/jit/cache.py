"""Object code kept on disk between runs. Any trouble with the cache only means compiling again."""

import contextlib
import hashlib
import os
import threading

from headrace._src.base import settings

_DIGEST_BYTES = 32


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def read(key: str) -> bytes | None:
    try:
        stored = (settings.cache_folder() / key).read_bytes()
    except OSError:
        return None
    content = stored[_DIGEST_BYTES:]
    return content if stored[:_DIGEST_BYTES] == _digest(key, content) else None


def write(key: str, content: bytes) -> None:
    folder = settings.cache_folder()
    scratch = folder / f"{key}.{os.getpid()}.{threading.get_ident()}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch.write_bytes(_digest(key, content) + content)
        scratch.replace(folder / key)
    except OSError:
        with contextlib.suppress(OSError):
            scratch.unlink()
