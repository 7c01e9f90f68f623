"""Ops that write checkpoints. The file policy sees every path."""

import contextlib

from headrace._src.base.errors import OpError
from headrace._src.fs import files, managing, paths
from headrace._src.opkit import Array, Context, DType, Spec, describe, invalid, op
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import ANY


@op(
    "prefix: string, tensor_names: string, shape_and_slices: string, tensors: dtypes ->",
    dtypes=ANY.listed(),
    stateful=True,
)
def SaveV2(
    prefix: Array,
    names: Array,
    slices: Array,
    tensors: list[Array],
    *,
    dtypes: tuple[DType, ...],
    context: Context,
) -> None:
    from headrace._src.formats.bundle_writer import Item, write_bundle  # It brings in protobuf.

    write_bundle(context.files.writable(prefix.item()), map(Item, names, dtypes, tensors, slices))


@SaveV2.shape
def _save_shape(prefix: Spec, names: Spec, slices: Spec, tensors: list[Spec]) -> None:
    if prefix.size not in (None, 1):
        raise invalid(f"there must be one prefix, got shape {describe(prefix.shape)}")
    for vector in (names, slices):
        (count,) = vector.dims(1, "the names and the slices")
        merge(count, len(tensors), "the numbers of names, slices and tensors")


@op("checkpoint_prefixes: string, destination_prefix: string ->", stateful=True)
def MergeV2Checkpoints(
    prefixes: Array,
    destination: Array,
    *,
    delete_old_dirs: bool = True,
    allow_missing_files: bool = False,
    context: Context,
) -> None:
    from headrace._src.formats.bundle_writer import merge_bundles

    sources = list(map(context.files.writable, prefixes))
    merge_bundles(sources, context.files.writable(destination.item()), allow_missing_files)
    for folder in map(paths.parent, sources if delete_old_dirs else ()):
        with contextlib.suppress(OpError):
            if not files.list_directory(folder):
                managing.remove_tree(folder)


@MergeV2Checkpoints.shape
def _merge_shape(prefixes: Spec, destination: Spec) -> None:
    prefixes.dims(1, "the prefixes")
    destination.dims(0, "the destination")
