"""Ragged tensors: flat values, and row partitions from the outermost inwards."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.opkit import (
    Array,
    DType,
    Shape,
    Spec,
    box,
    describe,
    dtypes,
    invalid,
    numpy_dtype,
    op,
    raw,
)
from headrace._src.opkit.adjoints import positions_in
from headrace._src.opkit.gradients import (
    IndexedSlices,
    aligned,
    reshaped_like,
    shape_of,
    unbroadcast,
)
from headrace._src.opkit.shapes import merge, merge_shapes
from headrace._src.opkit.sparse import (
    check_bounds,
    filled,
    longest,
    nested_indices,
    positions,
    row_ids,
    row_lengths,
    run_lengths,
    run_starts,
    sparse_result,
    splits_of,
)
from headrace._src.opkit.strings import elements, objects
from headrace._src.opkit.types import ANY, INDEX_64, INDICES, WIDE_FLOATS
from headrace._src.opkit.variants import Ragged


def _levels(nested_splits: list[Array], count: int) -> list[Array]:
    """The row lengths at each level, checked against the level below."""
    counts = [*(len(splits) - 1 for splits in nested_splits[1:]), count]
    return [row_lengths(*pair) for pair in zip(nested_splits, counts, strict=False)]


def _inner_shape(nested_splits: list[Spec], values: Spec) -> Shape:
    for splits in nested_splits:
        splits.dims(1, "row splits")
    shape = values.at_least(1, "the values")
    return shape and shape[1:]


def _narrowed(splits: Array, dtype: DType) -> Array:
    if dtype is dtypes.int32 and splits[-1] >> 31:
        raise invalid(f"int32 row splits can count up to 2**31 - 1 values, got {splits[-1]}")
    return splits


@op(
    "starts: T, limits: T, deltas: T -> rt_nested_splits: Tsplits, rt_dense_values: T",
    T=(WIDE_FLOATS | INDICES).default(dtypes.int32),
    Tsplits=INDEX_64,
)
def RaggedRange(
    starts: Array, ends: Array, deltas: Array, *, Tsplits: DType
) -> tuple[Array, Array]:
    """One range in each row. Scalars serve for all rows."""
    if not deltas.all() and starts.size and ends.size:
        raise invalid("deltas must not be zero, got zero")
    zeros = np.zeros(max((x.shape for x in (starts, ends, deltas)), key=len) or 1, starts.dtype)
    starts, deltas = starts + zeros, deltas + zeros
    if starts.dtype.kind == "f":
        sizes = np.maximum(np.ceil((ends - starts) / deltas), 0)
    else:  # Unsigned, because the distance between two int64 values may not fit one.
        low, high = (x.astype(np.uint64) for x in (starts, ends + zeros))
        distance = np.where(deltas > 0, high - low, low - high)
        sizes = (distance - 1) // np.abs(deltas.astype(np.int64)).astype(np.uint64) + 1
        sizes *= np.where(deltas > 0, ends > starts, ends < starts)
    if not (total := sizes.sum(dtype=np.float64)) < 2**63:
        raise invalid(f"the ranges must have fewer than 2**63 values, got {total}")
    lengths = sizes.astype(np.int64)
    splits = _narrowed(splits_of(lengths), Tsplits)
    limits.check_tensor_size((int(splits[-1]),), 8)
    values = deltas.repeat(lengths)
    if starts.dtype.kind != "f":
        return splits, starts.repeat(lengths) + positions(lengths) * values
    for first, (begin, end) in zip(starts, pairwise(splits.tolist()), strict=True):
        row = values[begin:end]  # TensorFlow adds the step again and again, rounding each time.
        row[:1] = first
        np.add.accumulate(row, out=row)
    return splits, values


@RaggedRange.shape
def _range_shape(*inputs: Spec) -> tuple[Shape, Shape]:
    rows = None
    for each in inputs:
        if each.shape != ():
            rows = merge(rows, each.dims(1, "starts, limits and deltas")[0], "the lengths")
    if all(each.shape == () for each in inputs):
        rows = 1
    return (None if rows is None else rows + 1,), (None,)


@op(
    "shape: Tshape, values: T, default_value: T, "
    "row_partition_tensors: num_row_partition_tensors * Tindex -> result: T",
    T=ANY,
    Tindex=INDICES,
    Tshape=INDICES,
    reads=["shape"],
)
def RaggedTensorToTensor(
    shape: Array,
    values: Array,
    default_value: Array,
    partitions: list[Array],
    *,
    row_partition_types: tuple[str, ...],
) -> Array:
    """A dense tensor, cut or padded to `shape`. A size of -1 there fits the longest row."""
    kinds = row_partition_types
    if kinds[0] == "FIRST_DIM_SIZE":
        rows, kinds, partitions = partitions[0].item(), kinds[1:], partitions[1:]
    else:
        rows = len(partitions[0]) - 1
    wanted = shape.tolist() if shape.ndim else [-1] * (len(kinds) + 1)
    sizes = [rows if wanted[0] < 0 else wanted[0]]
    limits.check_tensor_size((rows,), 8)
    # Where each entry of the current level goes in the result, and whether it is cut off.
    offsets = np.arange(rows)
    is_kept = offsets < sizes[0]
    for kind, partition, size in zip(kinds, partitions, wanted[1:], strict=False):
        if kind == "ROW_SPLITS":
            lengths = row_lengths(partition, partition[-1] if len(partition) else 0)
            merge(len(lengths), len(offsets), "the numbers of rows in nested partitions")
            limits.check_tensor_size((int(partition[-1]),), 8)
            ids = row_ids(lengths)
        else:
            check_bounds(partition[:, None], np.array([len(offsets)]))
            ids, lengths = partition, run_lengths(run_starts(partition), len(partition))
        places = positions(lengths)
        sizes.append(longest(lengths) if size < 0 else size)
        offsets = offsets[ids] * sizes[-1] + places
        is_kept = is_kept[ids] & (places < sizes[-1])
    merge(len(offsets), len(values), "the numbers of values and of partitioned entries")
    dense = filled((*sizes, *values.shape[1:]), default_value)
    if not is_kept.all():
        offsets, values = offsets[is_kept], values[is_kept]
    dense.reshape(math.prod(sizes), *values.shape[1:])[offsets] = values
    return dense


@RaggedTensorToTensor.check
def _check_partitions(
    *, row_partition_types: tuple[str, ...], num_row_partition_tensors: int
) -> None:
    kinds = list(row_partition_types)
    merge(len(kinds), num_row_partition_tensors, "the numbers of partitions and of their types")
    inner = kinds[1:] if kinds[:1] == ["FIRST_DIM_SIZE"] else kinds
    if not inner or kinds[0] == "VALUE_ROWIDS" or set(inner) - {"ROW_SPLITS", "VALUE_ROWIDS"}:
        raise invalid(
            "partitions must be ROW_SPLITS or VALUE_ROWIDS, with FIRST_DIM_SIZE before a leading "
            f"VALUE_ROWIDS, got {kinds}"
        )


@RaggedTensorToTensor.shape
def _dense_shape(
    shape: Spec,
    values: Spec,
    default_value: Spec,
    partitions: list[Spec],
    *,
    row_partition_types: tuple[str, ...],
) -> Shape:
    if row_partition_types[0] == "FIRST_DIM_SIZE":
        merge(partitions[0].size, 1, "the size of FIRST_DIM_SIZE and 1")
        partitions = partitions[1:]
    inner = _inner_shape(partitions, values)
    if inner is not None and default_value.shape is not None:
        pairs = zip(default_value.shape[::-1], inner[::-1], strict=False)
        if len(default_value.shape) > len(inner) or any(
            own not in (1, None) and size not in (own, None) for own, size in pairs
        ):
            raise invalid(f"the default must broadcast to {describe(inner)}, got {default_value}")
    sizes = shape.ints() if shape.shape is not None else None
    if shape.shape == () and sizes not in ((-1,), (None,)):
        raise invalid(f"a scalar shape must be -1, got {describe(sizes)}")
    if (shape.rank or 0) > 1 or any(size is not None and size < -1 for size in sizes or ()):
        raise invalid(f"the shape must be a vector of sizes or -1, got {describe(sizes)}")
    wanted = (
        tuple(None if x == -1 else x for x in sizes) if sizes is not None and shape.rank else None
    )
    natural = None if inner is None else (None,) * (len(partitions) + 1) + inner
    return merge_shapes(wanted, natural, what="the shape and that of the ragged tensor")


@op(
    "rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: T "
    "-> sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
    T=ANY,
    Tsplits=INDEX_64,
)
def RaggedTensorToSparse(nested_splits: list[Array], values: Array) -> tuple[Array, Array, Array]:
    """The same entries as a sparse tensor."""
    levels = _levels(nested_splits, len(values))
    for axis in range(1, values.ndim):
        levels.append(np.full(math.prod(values.shape[:axis]), values.shape[axis]))
    indices, shape = nested_indices(*levels)
    shape[len(nested_splits) + 1 :] = values.shape[1:]
    return indices, values.reshape(-1), shape


@RaggedTensorToSparse.shape
def _sparse_shape(nested_splits: list[Spec], values: Spec) -> tuple[Shape, ...]:
    inner = _inner_shape(nested_splits, values)
    rank = None if inner is None else len(nested_splits) + 1 + len(inner)
    return sparse_result(rank, values.size)


@op(
    "params_nested_splits: PARAMS_RAGGED_RANK * Tsplits, params_dense_values: Tvalues, "
    "indices: Tindices -> output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits, "
    "output_dense_values: Tvalues",
    Tvalues=ANY,
    Tindices=INDICES,
    Tsplits=INDEX_64,
)
def RaggedGather(
    nested_splits: list[Array], values: Array, indices: Array, *, Tsplits: DType
) -> tuple[list[Array], Array]:
    """The rows at `indices`. Each of its axes after the first becomes a ragged one."""
    levels = _levels(nested_splits, len(values))
    chosen = indices.reshape(-1)
    check_bounds(chosen[:, None], np.array([len(levels[0])]))
    results = [
        np.arange(math.prod(indices.shape[:axis]) + 1) * indices.shape[axis]
        for axis in range(1, indices.ndim)
    ]
    for splits, lengths in zip(nested_splits, levels, strict=True):
        own = lengths[chosen]
        results.append(_narrowed(splits_of(own), Tsplits))
        chosen = positions(own) + splits[chosen].repeat(own)
    limits.check_tensor_size((len(chosen), *values.shape[1:]), values.itemsize)
    return results, values.take(chosen, 0)


@RaggedGather.shape
def _gather_shape(
    nested_splits: list[Spec], values: Spec, indices: Spec, *, OUTPUT_RAGGED_RANK: int
) -> tuple[list[Shape], Shape]:
    inner = _inner_shape(nested_splits, values)
    indices.at_least(1, "indices")
    indices.dims(OUTPUT_RAGGED_RANK - len(nested_splits) + 1, "indices")
    return [(None,)] * OUTPUT_RAGGED_RANK, None if inner is None else (None, *inner)


def _row(nested_splits: list[Array], values: Array, number: int) -> Ragged:
    if not nested_splits:
        return Ragged([], values[number, ...])
    start, end = nested_splits[0][number : number + 2]
    own = []
    for splits in nested_splits[1:]:
        own.append(splits[start : end + 1] - splits[start])
        start, end = splits[start], splits[end]
    return Ragged(own, values[start:end])


@op(
    "rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: Tvalues -> encoded_ragged: variant",
    Tvalues=ANY,
    Tsplits=INDEX_64,
)
def RaggedTensorToVariant(
    nested_splits: list[Array], values: Array, *, batched_input: bool
) -> Array:
    """The ragged tensor as a scalar, or its rows as a vector."""
    if not batched_input:
        return box(Ragged(nested_splits, values))
    levels = _levels(nested_splits, len(values))
    return objects(
        _row(nested_splits, values, row) for row in range(len(levels[0] if levels else values))
    )


@RaggedTensorToVariant.shape
def _to_variant_shape(nested_splits: list[Spec], values: Spec, *, batched_input: bool) -> Shape:
    if nested_splits or batched_input:
        _inner_shape(nested_splits, values)
    return (None,) if batched_input else ()


@op(
    "encoded_ragged: variant "
    "-> output_nested_splits: output_ragged_rank * Tsplits, output_dense_values: Tvalues",
    Tvalues=ANY,
    Tsplits=INDEX_64,
)
def RaggedTensorFromVariant(
    encoded: Array, *, input_ragged_rank: int, output_ragged_rank: int, Tvalues: DType
) -> tuple[list[Array], Array]:
    """Stacks ragged tensors. Each axis of `encoded` adds a ragged one."""
    rank = max(output_ragged_rank - encoded.ndim, 0) if input_ragged_rank < 0 else input_ragged_rank
    parts: list[Any] = elements(encoded)
    for part in parts:
        if not isinstance(part, Ragged):
            raise invalid(f"each element must be a ragged tensor, got a {type(part).__name__}")
        merge(len(part.nested_splits), rank, "the ragged ranks of an element and of the input")
        if part.values.dtype != numpy_dtype(Tvalues):
            raise invalid(f"the values must be {Tvalues.name}, got {part.values.dtype}")
    if encoded.ndim == 0:
        return parts[0].nested_splits, parts[0].values
    if output_ragged_rank == 0:
        merge_shapes(*(part.values.shape for part in parts), what="the elements' shapes")
        stacked = [part.values[None] for part in parts]
        return [], np.concatenate(stacked) if parts else np.empty(0, numpy_dtype(Tvalues))
    results = [
        np.arange(math.prod(encoded.shape[:axis]) + 1) * encoded.shape[axis]
        for axis in range(1, encoded.ndim)
    ]
    if any(part.values.ndim == 0 for part in parts):
        raise invalid("the values of a ragged row must have rank 1 or more, got a scalar")
    merge_shapes(*(part.values.shape[1:] for part in parts), what="the values' inner shapes")
    levels = [_levels(part.nested_splits, len(part.values)) for part in parts]
    rows = [len(own[0] if own else part.values) for own, part in zip(levels, parts, strict=True)]
    results.append(splits_of(np.array(rows, np.int64)))
    nothing = np.empty(0, np.int64)
    results += [
        splits_of(np.concatenate([nothing, *(x[at] for x in levels)])) for at in range(rank)
    ]
    values = [part.values for part in parts] or [np.empty(0, numpy_dtype(Tvalues))]
    return results, np.concatenate(values)


@RaggedTensorFromVariant.shape
def _from_variant_shape(
    encoded: Spec, *, input_ragged_rank: int, output_ragged_rank: int
) -> tuple[list[Shape], Shape]:
    is_plain_stack = (
        output_ragged_rank == 0 and input_ragged_rank <= 0 and encoded.rank in (1, None)
    )
    if encoded.rank is not None and not is_plain_stack:
        inner = output_ragged_rank - encoded.rank
        if inner < 0 or input_ragged_rank not in (-1, inner):
            raise invalid(
                "output_ragged_rank must be input_ragged_rank plus the input's rank, "
                f"got {output_ragged_rank}, {input_ragged_rank} and {encoded.rank}"
            )
    return [(None,)] * output_ragged_rank, None


RaggedRange.no_gradient()


@RaggedTensorToTensor.gradient("values", "default_value")
def _dense_gradient(
    grad: Any,
    like_values: Any,
    like_default_value: Any,
    row_partition_tensors: list[Any],
    *,
    row_partition_types: tuple[str, ...],
) -> Any:
    outer = shape_of(grad)[
        : len(row_partition_types) + (row_partition_types[0] != "FIRST_DIM_SIZE")
    ]
    sources = RaggedTensorToTensor(
        outer,
        positions_in(like_values),
        -1,
        row_partition_tensors,
        row_partition_types=row_partition_types,
    )
    padding = raw.SelectV2(aligned(sources < 0, grad), grad, 0)
    kept = raw.Where(sources >= 0)
    rows = IndexedSlices(
        raw.GatherNd(grad, kept), raw.GatherNd(sources, kept), shape_of(like_values)
    )
    return rows, unbroadcast(padding, like_default_value)


@RaggedTensorToSparse.gradient("rt_dense_values", takes_none=True)
def _sparse_gradient(grad: Any, grad_sparse_values: Any, like_rt_dense_values: Any) -> Any:
    return reshaped_like(grad_sparse_values, like_rt_dense_values)


@RaggedGather.gradient("params_dense_values", takes_none=True)
def _gather_gradient(
    grad: Any,
    grad_output_dense_values: Any,
    params_nested_splits: list[Any],
    like_params_dense_values: Any,
    indices: Any,
    *,
    OUTPUT_RAGGED_RANK: int,
) -> Any:
    numbers = positions_in(like_params_dense_values)
    _, rows = RaggedGather(
        params_nested_splits, numbers, indices, OUTPUT_RAGGED_RANK=OUTPUT_RAGGED_RANK
    )
    return IndexedSlices(grad_output_dense_values, rows, shape_of(like_params_dense_values))


@RaggedTensorToVariant.gradient("rt_dense_values")
def _to_variant_gradient(grad: Any, like_rt_dense_values: Any, **attrs: Any) -> Any:
    """A variant's gradient is one with the same rows, which hold the values' gradients."""
    rank, dtypes_given = (
        attrs["RAGGED_RANK"],
        {name: attrs[name] for name in ("Tvalues", "Tsplits")},
    )
    _, values = RaggedTensorFromVariant(
        grad, input_ragged_rank=-1, output_ragged_rank=rank, **dtypes_given
    )
    return reshaped_like(values, like_rt_dense_values)


@RaggedTensorFromVariant.gradient("encoded_ragged", takes_none=True)
def _from_variant_gradient(
    grad: Any,
    grad_output_dense_values: Any,
    like_encoded_ragged: Any,
    output_nested_splits: list[Any],
    *,
    input_ragged_rank: int,
    output_ragged_rank: int,
) -> Any:
    if (rank := like_encoded_ragged.ndim) is None:
        if input_ragged_rank < 0 or not output_ragged_rank:
            raise ValueError(
                "the rank of the encoded tensor must be known; state it with set_shape"
            )
        rank = output_ragged_rank - input_ragged_rank
    splits = output_nested_splits[max(rank - 1, 0) :]
    encoded = RaggedTensorToVariant(splits, grad_output_dense_values, batched_input=rank > 0)
    return reshaped_like(encoded, like_encoded_ragged)
