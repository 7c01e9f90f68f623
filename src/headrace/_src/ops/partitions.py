"""Finding elements, dealing them out to several tensors, and stitching them together again."""

import itertools
import math
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.opkit import Array, Shape, Spec, describe, dtypes, invalid, op, raw
from headrace._src.opkit.elements import zeros
from headrace._src.opkit.gradients import aligned, count_of, reshaped_like
from headrace._src.opkit.indexing import check_indices
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.types import ANY, INDEX_32, NUMBERS


@op("input: T -> index: int64", T=(NUMBERS | dtypes.bool_).default(dtypes.bool_))
def Where(x: Array) -> Array:
    """The coordinates of the elements that are not zero."""
    is_set = x if x.dtype.kind == "b" else x != 0
    if x.ndim == 1:
        return is_set.nonzero()[0][:, None]
    if x.ndim and x.size <= 256:  # Fewer calls, but more time for each element.
        return np.array(is_set.nonzero()).T.copy()
    flat = is_set.reshape(-1).nonzero()[0]
    limits.check_tensor_size((len(flat), x.ndim), 8)
    result = np.empty((len(flat), x.ndim), np.int64)
    for axis in reversed(range(x.ndim if len(flat) else 0)):
        flat, result[:, axis] = np.divmod(flat, x.shape[axis])
    return result


@Where.shape
def _where_shape(x: Spec) -> Shape:
    x.at_least(1)
    return None, x.rank


@op("indices: Tidx, dims: Tidx -> output: Tidx", Tidx=INDEX_32)
def UnravelIndex(indices: Array, dims: Array) -> Array:
    sizes = dims.tolist()
    count = math.prod(sizes)
    if min(sizes, default=1) < 1 or count > np.iinfo(dims.dtype).max:
        raise invalid(f"dims must be positive, with a product that fits {dims.dtype}, got {sizes}")
    check_indices(indices, count)
    return np.array(np.unravel_index(indices, sizes)).reshape(len(sizes), *indices.shape)


@UnravelIndex.shape
def _unravel_shape(indices: Spec, dims: Spec) -> Shape:
    (rank,) = dims.dims(1, "dims")
    if (indices.rank or 0) > 1 or indices.size == 0:
        wanted = "indices must be a scalar or a vector with elements"
        raise invalid(f"{wanted}, got shape {describe(indices.shape)}")
    return None if indices.shape is None else (rank, *indices.shape)


def _slice_shape(data: Spec, indices: Spec, what: str) -> Shape:
    """The shape of the part of `data` that belongs to each index."""
    if data.shape is None or indices.shape is None:
        return None
    rank = len(indices.shape)
    merge_shapes(data.shape[:rank], indices.shape, what=f"the leading shapes of data and {what}")
    return data.shape[rank:]


@op("data: T, partitions: int32 -> outputs: num_partitions * T", T=ANY)
def DynamicPartition(data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    check_indices(partitions, num_partitions, "partitions")
    labels = partitions.reshape(-1)
    rows = data.reshape(len(labels), *data.shape[partitions.ndim :])
    return [rows.compress(labels == label, 0) for label in range(num_partitions)]


@DynamicPartition.shape
def _partition_shape(data: Spec, partitions: Spec, *, num_partitions: int) -> list[Shape]:
    each = _slice_shape(data, partitions, "partitions")
    return [None if each is None else (None, *each)] * num_partitions


def _row_count(indices: list[Array]) -> int:
    return max((int(each.max()) + 1 for each in indices if each.size), default=0)


@op("indices: N * int32, data: N * T -> merged: T", T=ANY)
def DynamicStitch(indices: list[Array], data: list[Array]) -> Array:
    """The last of repeated indices wins. A row that no index names holds zeros."""
    shape = (max(_row_count(indices), 0), *data[0].shape[indices[0].ndim :])
    limits.check_tensor_size(shape, data[0].itemsize)
    result = zeros(shape, data[0].dtype)
    for rows, part in zip(indices, data, strict=True):
        check_indices(rows, len(result))
        result[rows.reshape(-1)] = part.reshape(rows.size, *shape[1:])
    return result


ParallelDynamicStitch = op(
    "indices: N * int32, data: N * T -> merged: T", name="ParallelDynamicStitch", T=ANY
)(DynamicStitch.kernel)


@DynamicStitch.shape
@ParallelDynamicStitch.shape
def _stitch_shape(indices: list[Spec], data: list[Spec]) -> Shape:
    if not data:
        raise invalid("there must be at least one input, got none")
    parts = (_slice_shape(*pair, "indices") for pair in zip(data, indices, strict=True))
    each = merge_shapes(*parts, what="the shapes of the slices")
    known = [rows.constant for rows in indices if rows.constant is not None]
    count = max(_row_count(known), 0) if len(known) == len(indices) else None
    return None if each is None else (count, *each)


@DynamicPartition.gradient("data")
def _partition_gradient(grads: list[Any], like_data: Any, partitions: Any) -> Any:
    places = reshaped_like(raw.Range(0, count_of(partitions), 1), partitions)
    origins = DynamicPartition(places, partitions, num_partitions=len(grads))
    return reshaped_like(DynamicStitch(origins, grads), like_data)


@DynamicStitch.gradient("data")
@ParallelDynamicStitch.gradient("data")
def _stitch_gradient(grad: Any, indices: list[Any]) -> list[Any]:
    """Of repeated indices only the last gets any, as only it shows in the result."""
    ends = itertools.accumulate(map(count_of, indices), initial=0)
    spans = zip(itertools.pairwise(ends), indices, strict=True)
    places = [reshaped_like(raw.Range(*span, 1), rows) for span, rows in spans]
    winners = DynamicStitch(indices, places)
    gradients = []
    for rows, own in zip(indices, places, strict=True):
        part = raw.GatherV2(grad, rows, 0)
        shows = raw.Equal(raw.GatherV2(winners, rows, 0), own)
        gradients.append(raw.SelectV2(aligned(shows, part), part, 0))
    return gradients
