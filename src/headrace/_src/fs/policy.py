"""Which files a model may touch.

The graph's file is the caller's choice, and may be a link to anywhere. In a download cache all of
a model's files are links into one store, so the others may then lead to its neighbours there.
"""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath

from headrace._src.base.errors import invalid, permission_denied
from headrace._src.fs import paths

_REMEDY = 'If you trust the model, pass allow=["files"] (--allow files on the command line).'


def allows_files(allow: str | Iterable[str]) -> bool:
    """What a loader's argument `allow` says."""
    allowed = set(allow) if isinstance(allow, Iterable) and not isinstance(allow, str) else {allow}
    if allowed - {"files"}:
        raise invalid(f"allow must be a list that holds only 'files', got {allow!r}")
    return bool(allowed)


def is_special(path: str) -> bool:
    """Whether a local path leads to something that may never end, or never answer."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


class FilePolicy:
    """Reading inside `folder` and no writing; or, with no folder, anything."""

    def __init__(self, folder: str | None = None, graph_file: str | None = None) -> None:
        self._store = graph_file and paths.parent(paths.real(graph_file))
        self.folder = None if folder is None else paths.real(folder)

    def readable(self, path: str | bytes) -> str:
        """The path to open for reading, if that is allowed."""
        given = os.fsdecode(path)
        if self.folder is None:
            return given
        what = repr(given)
        if not paths.is_local(self.folder):
            if _is_below(given, self.folder):
                return paths.absolute(given)
        elif paths.is_local(given):
            local = paths.local_path(given)
            real = os.path.realpath(local)
            # At a loop of links, `realpath` leaves the rest of the path unresolved.
            if is_special(real):
                what += ", a device or a pipe"
            elif real == os.path.realpath(real):
                if PurePath(real).is_relative_to(self.folder):
                    return real
                parent = PurePath(os.path.realpath(os.path.dirname(local)))
                is_stored = os.path.dirname(real) == self._store and os.path.isfile(real)
                if is_stored and parent.is_relative_to(self.folder):
                    return str(parent / os.path.basename(local))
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
