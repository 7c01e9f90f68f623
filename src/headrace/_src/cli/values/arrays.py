"""NumPy's .npy and .npz files."""

import io
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from headrace._src.base import limits
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import data_loss, invalid
from headrace._src.fs import files

SUFFIXES = (".npy", ".npz")

_BAD_HEADER = (ValueError, TypeError, SyntaxError, tokenize.TokenError)
_DAMAGE = (*_BAD_HEADER, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    data = io.BytesIO(files.read_bytes(path))
    try:
        yield data
    except _DAMAGE as fault:
        raise data_loss(f"{path} is not a readable {path[-4:]} file: {fault!s:.200}") from None


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    return {name[:-4]: name for name in archive.namelist() if name.endswith(".npy")}


def names_in(path: str) -> list[str]:
    """The names of the arrays in an .npz."""
    with _opened(os.path.expanduser(path)) as data:
        return list(_members(zipfile.ZipFile(data)))


def read(path: str, name: str) -> Array:
    """The file's only array, or the one with the input's name."""
    with _opened(path) as data:
        if path.lower().endswith(".npy"):
            return _array(path, data)
        members = _members(archive := zipfile.ZipFile(data))
        for key in members if len(members) == 1 else (name, name.removesuffix(":0")):
            if key in members:
                return _array(path, archive.open(members[key]))
    raise invalid(f"{path} holds no array named {name!r}; it holds: {', '.join(members) or 'none'}")


def _array(path: str, data: IO[bytes]) -> Array:
    npy = np.lib.format
    is_first_version = npy.read_magic(data) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(data)
    if dtype.hasobject:
        raise invalid(
            f"{path} holds pickled objects, which could run code; "
            "save it with a plain dtype, such as array.astype(bytes) for strings"
        )
    limits.check_tensor_size(shape, max(dtype.itemsize, 1))
    data.seek(0)
    array = npy.read_array(data, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), order="C", copy=False)
