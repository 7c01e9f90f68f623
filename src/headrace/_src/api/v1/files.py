"""`io.gfile`, by TF1's names for the functions and their parameters."""

from typing import Any

from headrace._src.api.io import gfile


def Copy(oldpath: Any, newpath: Any, overwrite: bool = False) -> None:
    """Copy a file."""
    gfile.copy(oldpath, newpath, overwrite)


def Rename(oldname: Any, newname: Any, overwrite: bool = False) -> None:
    """Move a file or a folder."""
    gfile.rename(oldname, newname, overwrite)


def Walk(top: Any, in_order: bool = True) -> Any:
    """Each folder from `top` down, with its folders and files."""
    return gfile.walk(top, in_order)


def _on_file(target: Any) -> Any:
    def function(filename: Any) -> Any:
        return target(filename)

    function.__doc__ = target.__doc__
    return function


def _on_folder(target: Any) -> Any:
    def function(dirname: Any) -> Any:
        return target(dirname)

    function.__doc__ = target.__doc__
    return function


Exists, Glob, Remove, Stat = map(_on_file, [gfile.exists, gfile.glob, gfile.remove, gfile.stat])
DeleteRecursively, IsDirectory, ListDirectory, MakeDirs, MkDir = map(
    _on_folder, [gfile.rmtree, gfile.isdir, gfile.listdir, gfile.makedirs, gfile.mkdir]
)
