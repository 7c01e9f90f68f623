"""Ops that read and write files, checkpoints among them. The file policy sees every path."""

import os
from typing import Any

import numpy as np

from headrace._src.fs import files, managing, paths
from headrace._src.opkit import Array, Context, DType, Shape, Spec, describe, invalid, op
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import ANY
from headrace._src.opkit.variables import sealed

_READS: dict[str, Any] = {"stateful": True, "removable": True}


def _scalars(*inputs: Spec) -> Shape:
    for each in inputs:
        each.dims(0, "each input")
    return ()


@op("filename: string -> contents: string", **_READS)
def ReadFile(filename: Array, *, context: Context) -> bytes:
    return files.read_bytes(context.files.readable(filename.item()))


@op("filename: string, contents: string ->", stateful=True)
def WriteFile(filename: Array, contents: Array, *, context: Context) -> None:
    path = context.files.writable(filename.item())
    if not files.exists(folder := paths.parent(path)):
        files.make_room(folder)
    files.write_bytes(path, contents.item())


@op("pattern: string -> filenames: string", **_READS)
def MatchingFiles(patterns: Array, *, context: Context) -> Array:
    found = []
    for pattern in patterns.flat:
        context.files.readable(pattern)
        for path in files.glob(os.fsdecode(pattern)):
            context.files.readable(path)
            found.append(os.fsencode(path))
    return np.array(sorted(found), object)


@MatchingFiles.shape
def _matching_files_shape(patterns: Spec) -> Shape:
    if (patterns.rank or 0) > 1:
        raise invalid(f"the pattern must be a scalar or a vector, got {describe(patterns.shape)}")
    return (None,)


@op("basename: string, shard: int32, num_shards: int32 -> filename: string")
def ShardedFilename(basename: Array, shard: Array, count: Array) -> Any:
    return b"%s-%05d-of-%05d" % (basename.item(), shard.item(), count.item())


@op("basename: string, num_shards: int32 -> filename: string")
def ShardedFilespec(basename: Array, count: Array) -> Any:
    return b"%s-?????-of-%05d" % (basename.item(), count.item())


for _op in (ReadFile, WriteFile, ShardedFilename, ShardedFilespec):
    _op.shape(_scalars)


def _checkpoint(given: Array, context: Context) -> Any:
    """The checkpoint as it is now. A TF1 saver has one op for each variable, so it is kept open."""
    from headrace._src.formats import checkpoint  # It brings in protobuf.

    prefix = context.files.readable(given.item())
    if files.exists(index := f"{prefix}.index"):
        # The index has a checksum of each tensor, so it changes with any of them.
        stamp: Any = files.read_bytes(context.files.readable(index))
    else:
        found = map(context.files.readable, checkpoint.first_format_files(prefix))
        stamp = [
            (managing.status(x), paths.is_local(x) and os.stat(paths.local_path(x)).st_ino)
            for x in found
        ]
    last: list[Any] = context.resources.get(("checkpoint", prefix), lambda: [None, None])
    seen, opened = last
    if seen != stamp:
        opened = checkpoint.open_checkpoint(prefix, context.files)
        last[:] = stamp, opened
    return opened


def _restored(source: Any, name: bytes, shape_and_slice: bytes, dtype: DType) -> Array:
    from headrace._src.formats.checkpoint import parse_shape_and_slice

    key = name.decode(errors="surrogateescape")
    shape, slices = parse_shape_and_slice(shape_and_slice) or (None, None)
    if (entry := source.entries.get(key)) is not None:
        if entry.dtype is not dtype:
            raise invalid(f"{key!r} must be {dtype.name}, got {entry.dtype.name} in the checkpoint")
        if shape not in (None, entry.shape):
            found = f"{describe(entry.shape)} in the checkpoint"
            raise invalid(f"{key!r} must have the shape {describe(shape)}, got {found}")
    return sealed(source.read(key, slices))


@op(
    "prefix: string, tensor_names: string, shape_and_slices: string -> tensors: dtypes",
    dtypes=ANY.listed(),
    **_READS,
)
def RestoreV2(
    prefix: Array, names: Array, slices: Array, *, dtypes: tuple[DType, ...], context: Context
) -> list[Array]:
    source = _checkpoint(prefix, context)
    return [_restored(source, *wanted) for wanted in zip(names, slices, dtypes, strict=True)]


def _check_single(*inputs: Spec) -> None:
    for each in inputs:
        if each.size not in (None, 1):
            raise invalid(f"there must be one string, got shape {describe(each.shape)}")


@RestoreV2.shape
def _restore_shape(prefix: Spec, names: Spec, slices: Spec, *, dtypes: Any) -> list[Shape]:
    _check_single(prefix)
    for vector in (names, slices):
        (count,) = vector.dims(1, "the names and the slices")
        merge(count, len(dtypes), "the numbers of names, slices and dtypes")
    return [None] * len(dtypes)


def _restore_one(pattern: Array, name: Array, *part: Array, dt: DType, context: Context) -> Array:
    source = _checkpoint(pattern, context)
    return _restored(source, name.item(), part[0].item() if part else b"", dt)


for _name, _more in (("Restore", ""), ("RestoreSlice", ", shape_and_slice: string")):
    _text = f"file_pattern: string, tensor_name: string{_more} -> tensor: dt"
    _define = op(_text, name=_name, dt=ANY, hints={"preferred_shard": -1}, **_READS)
    _define(_restore_one).shape(_check_single)
