"""Paths and URIs as text. Only `real` looks at a disk."""

import os
import posixpath
import re

from headrace._src.base import errors

SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*"
_URI = re.compile(rf"({SCHEME})://")


def scheme(path: str) -> str:
    """The scheme of a URI, in lower case. A plain path has the scheme `file`."""
    found = _URI.match(path)
    return found[1].lower() if found else "file"


def is_local(path: str) -> bool:
    return scheme(path) == "file"


def is_web(path: str) -> bool:
    return scheme(path) in ("http", "https")


def split(path: str) -> tuple[str, str]:
    """`scheme://`, or nothing for a plain path; and the rest."""
    end = found.end() if (found := _URI.match(path)) else 0
    return path[:end], path[end:]


def refuse_null(path: str) -> None:
    if "\0" in path:
        raise errors.invalid(f"a path may not hold a null character, got {path!r}")


def local_path(path: str) -> str:
    """The path as the operating system knows it."""
    refuse_null(path)
    if not is_local(path):
        raise errors.unimplemented(f"{path} must be local, not of the scheme {scheme(path)}://")
    start, rest = split(path)
    return "".join(rest.partition("/")[1:]) if start else path


def translated(path: str) -> str:
    """The path with no scheme, `.`, `..` or doubled slash. That of a URI starts with a slash.

    A URI's host is its first folder, so that `s://one/f` and `s://two/f` are two files.
    """
    start, rest = split(path)
    if start or rest.startswith("/"):
        rest = "/" + rest.lstrip("/")
    return rest and posixpath.normpath(rest)


def absolute(path: str) -> str:
    """A plain spelling that does not depend on the working folder."""
    if is_local(path):
        return os.path.abspath(local_path(path))
    name = translated(path)
    has_no_host = split(path)[1].startswith("/") and name != "/"
    return f"{scheme(path)}://{name if has_no_host else name[1:]}"


def real(path: str) -> str:
    """One spelling for each file, with local links followed."""
    return os.path.realpath(local_path(path)) if is_local(path) else absolute(path)


def relative(path: str, folder: str) -> str:
    """The path as seen from the folder; unchanged if that is on another filesystem."""
    if scheme(path) != scheme(folder):
        return path
    if is_local(path):
        return os.path.relpath(local_path(path), local_path(folder) or ".")
    return posixpath.relpath(translated(path), translated(folder))


def join(path: str, *names: str) -> str:
    """Parts of a URI are joined with `/` on every system. A URI among the parts starts anew."""
    for name in names:
        joiner = posixpath if _URI.match(path) else os.path
        path = name if _URI.match(name) else joiner.join(path, name)
    return path


def parent(path: str) -> str:
    """As `os.path.dirname`, but a URI keeps its scheme."""
    start, rest = split(path)
    return start + posixpath.dirname(rest) if start else os.path.dirname(path)


def without_query(path: str) -> str:
    """Only on the web do `?` and `#` end a name."""
    return re.split(r"[?#]", path)[0] if is_web(path) else path


def escaped(path: str) -> str:
    """A pattern that matches only this path."""
    return re.sub(r"[*?[]", r"[\g<0>]", path)
