"""Checkpoints of either format, behind one interface."""

import os
import re

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import exhausted, invalid, not_found, unimplemented
from headrace._src.formats.bundle import read_bundle
from headrace._src.formats.pieces import Contents, Entry, Shape, assemble, requested_box, whole
from headrace._src.formats.slice_tables import read_slice_tables
from headrace._src.formats.state_file import recorded_prefix
from headrace._src.formats.table import is_table
from headrace._src.fs import files, paths
from headrace._src.fs.policy import FilePolicy

__all__ = [
    "Checkpoint",
    "Entry",
    "check_files",
    "first_format_files",
    "is_checkpoint",
    "latest_checkpoint",
    "open_checkpoint",
    "parse_shape_and_slice",
]

_NUMBER = r"\d{1,18}"
_EXTENT = rf"(?:-|{_NUMBER},{_NUMBER})"
_SHAPE_AND_SLICE = rf"((?:{_NUMBER} )+)({_EXTENT}(?::{_EXTENT})*)"


class Checkpoint:
    """Named tensors in files. It keeps no file open, and many threads may read at once."""

    def __init__(self, prefix: str, contents: Contents) -> None:
        self.prefix = prefix
        self.entries: dict[str, Entry] = {name: entry for name, (entry, _) in contents.items()}
        self._contents = contents

    def read(self, name: str, slices: tuple[slice, ...] | None = None) -> Array:
        """A tensor, or a block of it, in a new array that belongs to the caller."""
        if name not in self._contents:
            raise not_found(f"{name!r} was not found in the checkpoint {self.prefix}")
        (dtype, shape), pieces = self._contents[name]
        if dtype in (dtypes.variant, dtypes.resource):
            raise unimplemented(f"{name!r} has dtype {dtype.name}, which cannot be restored")
        wanted = whole(shape) if slices is None else requested_box(slices, shape)
        try:
            return assemble(name, dtype, pieces, wanted)
        except MemoryError:
            raise exhausted(f"there is no memory for {name!r}, of shape {list(shape)}") from None


def check_files(prefix: str, policy: FilePolicy) -> None:
    """Refuse a checkpoint that a link or a wildcard leads to files that the policy forbids."""
    if not files.exists(index := f"{prefix}.index"):
        found = first_format_files(prefix)
    elif paths.is_local(prefix):
        found = [index, *files.glob(paths.escaped(prefix) + ".data-*")]
    else:
        found = [index]
    for path in found:
        policy.readable(path)


def open_checkpoint(prefix: str, policy: FilePolicy | None = None) -> Checkpoint:
    """The checkpoint with this prefix. One of the first format is a file, or a pattern for several.

    Pass `policy` when the prefix comes from a model.
    """
    if policy:
        check_files(prefix, policy)
    if files.exists(f"{prefix}.index"):
        return Checkpoint(prefix, read_bundle(prefix))
    if not (found := first_format_files(prefix)):
        raise not_found(
            f"there is no checkpoint at {prefix}: neither it nor {prefix}.index is a file"
        )
    return Checkpoint(prefix, read_slice_tables(found))


def first_format_files(prefix: str) -> list[str]:
    if files.exists(prefix):
        return [] if files.is_directory(prefix) else [prefix]
    if paths.is_web(prefix):  # Its folder cannot be listed.
        return []
    return files.glob(prefix) or files.glob(paths.escaped(prefix) + "-?????-of-?????")


def is_checkpoint(prefix: str) -> bool:
    """Whether there seems to be a checkpoint with this prefix."""
    if files.exists(f"{prefix}.index"):
        return True
    found = first_format_files(prefix)
    return bool(found) and all(not path.endswith(".index") and is_table(path) for path in found)


def latest_checkpoint(folder: str, latest_filename: str | None = None) -> str | None:
    """The prefix in the folder's state file, if its files exist."""
    prefix = recorded_prefix(folder, latest_filename)
    if prefix is None or paths.scheme(prefix) != paths.scheme(folder):
        return None
    return prefix if files.exists(f"{prefix}.index") or first_format_files(prefix) else None


def parse_shape_and_slice(spec: str | bytes) -> tuple[Shape, tuple[slice, ...]] | None:
    """The whole shape and the slices in a text such as `4 5 0,2:-`; None for an empty one.

    Each extent is `start,length`, or `-` for all. The slices always have a start and a stop.
    """
    if not spec:
        return None
    if not (found := re.fullmatch(_SHAPE_AND_SLICE, os.fsdecode(spec))):
        raise invalid(f"a shape and slice must look like '4 5 0,2:-', got {spec!r}")
    shape = tuple(map(int, found[1].split()))
    slices = []
    for extent in found[2].split(":"):
        start, _, length = extent.partition(",")
        slices.append(slice(int(start), int(start) + int(length)) if length else slice(None))
    return shape, tuple(slice(*bounds) for bounds in requested_box(tuple(slices), shape))
