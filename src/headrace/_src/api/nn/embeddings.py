"""Rows of a table, by their ids."""

from typing import Any

from headrace._src.api.idioms import cast, joined, size_at
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of, shape_of
from headrace._src.core.tensor import Tensor
from headrace._src.state.variable import Variable


def _shards(params: Any) -> list[Any]:
    if params is None or (isinstance(params, list | tuple) and not params):
        raise ValueError("params must hold at least one tensor")
    shards = params if isinstance(params, list) else [params]
    return shards if any(isinstance(x, Variable) for x in shards) else convert_alike(*shards)


def _rows(shard: Any, ids: Tensor) -> Tensor:
    return shard.sparse_read(ids) if isinstance(shard, Variable) else raw.GatherV2(shard, ids, 0)


def _sharded_rows(shards: list[Any], ids: Tensor) -> Tensor:
    """Ids are dealt out in runs, and the first shards take one more if some are left over."""
    flat, count = raw.Reshape(ids, [-1]), len(shards)
    total = cast(sum(size_at(convert(shard), 0) for shard in shards), ids.dtype)
    each, spare = total // count, total % count
    homes = raw.Maximum(flat // (each + 1), (flat - spare) // raw.Maximum(each, 1))
    local = flat - homes * each - raw.Minimum(homes, spare)
    places, parts = (
        raw.DynamicPartition(x, cast(homes, dtypes.int32), num_partitions=count)
        for x in (raw.Range(0, raw.Size(flat), 1), local)
    )
    rows = raw.DynamicStitch(places, list(map(_rows, shards, parts)))
    return raw.Reshape(rows, joined(shape_of(ids), shape_of(rows)[1:]))


def _shortened(rows: Tensor, ids: Tensor, max_norm: Any) -> Tensor:
    squares = raw.Sum(rows * rows, raw.Range(rank_of(ids), rank_of(rows), 1), keep_dims=True)
    # The root never sees a zero, where its slope is infinite.
    is_some = squares > 0
    norms = raw.SelectV2(is_some, raw.Sqrt(raw.SelectV2(is_some, squares, 1)), squares)
    return rows * max_norm / raw.Maximum(norms, max_norm)


def embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: str | None = None) -> Any:
    """The row for each id, no longer than `max_norm`. A list of tables is one table in shards."""
    if hasattr(ids, "with_flat_values"):
        return ids.with_flat_values(embedding_lookup(params, ids.flat_values, max_norm))
    shards, ids = _shards(params), convert(ids)
    rows = _rows(shards[0], ids) if len(shards) == 1 else _sharded_rows(shards, ids)
    return rows if max_norm is None else _shortened(rows, ids, max_norm)


def _row_ids(ids: Any) -> Tensor:
    if hasattr(ids, "value_rowids"):
        return ids.value_rowids()
    if not hasattr(ids, "dense_shape"):
        raise TypeError(f"the ids must be a sparse or a ragged tensor, got {type(ids).__name__}")
    return ids.indices[:, 0]


def _combined(rows: Tensor, owners: Tensor, weights: Any, combiner: str | None, count: Any) -> Any:
    if combiner not in (None, "mean", "sqrtn", "sum"):
        raise ValueError(f"combiner must be 'mean', 'sqrtn' or 'sum', got {combiner!r}")
    if weights is None:
        weights = raw.OnesLike(owners)
    column = joined([-1], raw.Fill([rank_of(rows) - 1], 1))
    weights = raw.Reshape(cast(weights, rows.dtype), column)

    def total(x: Tensor) -> Tensor:
        if count is None:
            return raw.SegmentSum(x, owners)
        return raw.UnsortedSegmentSum(x, owners, count)

    sums = total(rows * weights)
    if combiner == "sum":
        return sums
    divisors = raw.Sqrt(total(weights * weights)) if combiner == "sqrtn" else total(weights)
    return raw.DivNoNan(sums, divisors)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """The weighted "sum", "mean" or "sqrtn" of the embeddings for each row of ids."""
    owners, weights = _row_ids(sp_ids), None if sp_weights is None else sp_weights.values
    if weights is not None and not weights.shape.is_compatible_with(sp_ids.values.shape):
        raise ValueError(f"there must be one weight for each id, got {weights.shape}")
    rows = embedding_lookup(params, sp_ids.values, max_norm)
    return _combined(rows, owners, weights, combiner, None)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = "mean",
    default_id: Any = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """The same, less negative ids. An empty row gives zeros, or the embedding of `default_id`."""
    ids, owners = sparse_ids.values, _row_ids(sparse_ids)
    if hasattr(sparse_ids, "dense_shape"):
        outer = sparse_ids.dense_shape[:-1]
        steps = raw.Cumprod(outer, 0, exclusive=True, reverse=True)
        owners = raw.Sum(sparse_ids.indices[:, :-1] * steps, 1)
    else:
        outer = raw.Pack([sparse_ids.nrows()])
    weights = raw.OnesLike(ids) if sparse_weights is None else sparse_weights.values
    is_kept = ids >= 0 if combiner == "sum" else (ids >= 0) & (weights > 0)
    kept, count = raw.Where(is_kept)[:, 0], raw.Prod(outer, 0)
    ids, owners, weights = (raw.GatherV2(x, kept, 0) for x in (ids, owners, weights))
    rows = embedding_lookup(embedding_weights, ids, max_norm)
    result = _combined(rows, owners, weights, combiner, count)
    if default_id is not None:
        is_empty = raw.Equal(raw.UnsortedSegmentSum(raw.OnesLike(owners), owners, count), 0)
        column = joined([-1], raw.Fill([rank_of(result) - 1], 1))
        fallback = embedding_lookup(embedding_weights, default_id, max_norm)
        result = raw.SelectV2(raw.Reshape(is_empty, column), fallback, result)
    return raw.Reshape(result, joined(outer, shape_of(result)[1:]))
