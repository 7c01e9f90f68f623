"""Which files a model may touch.

This is for paths that come from inside a model. The files that a loader opens by fixed names are
the caller's choice, and may be links to anywhere, as they are in download caches.
"""

import os
import re
from pathlib import PurePath

from headrace._src.base.errors import permission_denied
from headrace._src.fs import paths

_CHECKPOINT_FILE = r"(\.index|(\.data)?-[\d?]{5}-of-[\d?]{5})?"
_REMEDY = 'If you trust the model, pass allow=["files"] (--allow files on the command line).'


class FilePolicy:
    """Reading inside `folder` and no writing; or, with no folder, anything."""

    def __init__(self, folder: str | None = None, checkpoint: str | None = None) -> None:
        """`checkpoint` is the prefix that the loader chose, and hands to the model's saver."""
        self._checkpoint = checkpoint and re.compile(re.escape(checkpoint) + _CHECKPOINT_FILE)
        self.folder = None if folder is None else paths.real(folder)

    def readable(self, path: str | bytes) -> str:
        """The path to open for reading, if that is allowed."""
        given = os.fsdecode(path)
        if self.folder is None or (self._checkpoint and self._checkpoint.fullmatch(given)):
            return given
        what = repr(given)
        if not paths.is_local(self.folder):
            if _is_below(given, self.folder):
                return paths.absolute(given)
        elif paths.is_local(given):
            local = paths.local_path(given)
            real = os.path.realpath(local)
            # At a loop of links, `realpath` leaves the rest of the path unresolved.
            if PurePath(real).is_relative_to(self.folder) and real == os.path.realpath(real):
                return real
            if real != os.path.abspath(local):
                what += f", which leads to {real!r}"
        raise permission_denied(
            f"the model may read only inside its folder {self.folder!r}, not {what}. {_REMEDY}"
        )

    def writable(self, path: str | bytes) -> str:
        """The path to open for writing, if that is allowed."""
        given = os.fsdecode(path)
        if self.folder is None:
            return given
        raise permission_denied(f"the model may not write files, got {given!r}. {_REMEDY}")


def _is_below(path: str, folder: str) -> bool:
    """Whether a URI is inside a folder that is not local, however its server may read it."""
    from urllib.parse import unquote

    if paths.is_local(path):
        return False
    plain, start = paths.absolute(path), folder if folder.endswith("/") else f"{folder}/"
    if not f"{plain}/".startswith(start):
        return False
    return ".." not in re.split(r"[/\\;?#]", unquote(plain[len(start) :]))
