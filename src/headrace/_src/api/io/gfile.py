"""`io.gfile`: paths and folders."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from headrace._src.base import errors
from headrace._src.fs import files, managing, registry
from headrace._src.fs.paths import is_local, local_path
from headrace._src.fs.paths import join as _joined

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_WILDCARD = re.compile(r"[*?\[\\]")
_PIECE = re.compile(r"\\(.)|\[\^|\[!?\]?[^\]]*\]", re.DOTALL)


class FileStatistics(NamedTuple):
    """What `stat` gives."""

    length: int
    mtime_nsec: int
    is_directory: bool


def exists(path: Path) -> bool:
    """Whether there is a file or a folder at the path."""
    return files.exists(os.fsdecode(path))


def isdir(path: Path) -> bool:
    """Whether there is a folder at the path."""
    return files.is_directory(os.fsdecode(path))


def stat(path: Path) -> FileStatistics:
    """The length, the time of the last change, and whether it is a folder."""
    return FileStatistics(*managing.status(os.fsdecode(path)))


def listdir(path: Path) -> list[str]:
    """The names in a folder."""
    if not isdir(path):
        raise errors.not_found(f"there is no folder {os.fsdecode(path)!r}")
    return files.list_directory(os.fsdecode(path))


def walk(
    top: Path, topdown: bool = True, onerror: Callable[[Exception], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """(folder, its folders, its files) for `top` and every folder below it."""
    folder = os.fsdecode(top)
    try:
        names = listdir(folder)
    except errors.NotFoundError as error:
        if onerror is not None:
            onerror(error)
        return
    folders: list[str] = []
    others: list[str] = []
    for name in names:
        (folders if isdir(join(folder, name)) else others).append(name)
    if topdown:
        yield folder, folders, others
    for name in folders:
        yield from walk(join(folder, name), topdown, onerror)
    if not topdown:
        yield folder, folders, others


def _python_piece(found: re.Match[str]) -> str:
    """Python's patterns have no backslash, and negate a set only with `!`."""
    if found[1] is not None:
        return f"[{found[1]}]" if found[1] in "*?[" else found[1]
    return "[!" if found[0] == "[^" else found[0]


def glob(pattern: str | Iterable[str | bytes]) -> list[str]:
    """The paths that match a pattern, or each of several."""
    if not isinstance(pattern, str):
        return [path for each in pattern for path in glob(os.fsdecode(each))]
    if not is_local(pattern):
        return files.glob(_PIECE.sub(_python_piece, pattern))
    local = local_path(pattern)
    if not _WILDCARD.search(local):
        return [pattern] if files.exists(pattern) else []
    before = pattern.removesuffix(local)
    if _WILDCARD.search(local.partition("/")[0]):
        local = f"./{local}"
    return [before + path for path in files.glob(_PIECE.sub(_python_piece, local.rstrip("/")))]


def join(path: Path, *paths: Path) -> str:
    """The parts as one path. Those of a URI are joined with `/` on every system."""
    return _joined(*map(os.fsdecode, (path, *paths)))


def mkdir(path: Path) -> None:
    """Create a folder in one that exists, unless the name is taken."""
    if (name := os.fsdecode(path)) and not files.exists(name):
        try:
            managing.make_directory(name)
        except errors.AlreadyExistsError:
            return


def makedirs(path: Path) -> None:
    """Create a folder and those above it, unless they exist."""
    if name := os.fsdecode(path):
        files.make_directories(name)


def remove(path: Path) -> None:
    """Delete a file."""
    managing.remove_file(os.fsdecode(path))


def rmtree(path: Path) -> None:
    """Delete a folder and all in it."""
    name = os.fsdecode(path)
    if not (os.path.lexists(local_path(name)) if is_local(name) else files.exists(name)):
        raise errors.not_found(f"there is no file or folder {name!r}")
    managing.remove_tree(name)


def _target(path: Path, overwrite: bool) -> str:
    if not overwrite and exists(path):
        raise errors.already_exists(
            f"{os.fsdecode(path)} exists; pass overwrite=True to replace it"
        )
    return os.fsdecode(path)


def copy(src: Path, dst: Path, overwrite: bool = False) -> None:
    """Copy a file to the path `dst`, which includes its new name."""
    managing.copy_file(os.fsdecode(src), _target(dst, overwrite))


def rename(src: Path, dst: Path, overwrite: bool = False) -> None:
    """Move a file or a folder to the path `dst`."""
    managing.move(os.fsdecode(src), _target(dst, overwrite))


def get_registered_schemes() -> list[str]:
    """The URI schemes that paths may have."""
    return registry.schemes()
