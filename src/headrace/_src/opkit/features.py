"""Tensors from the features of Example messages.

A feature travels as the sequence of its values, or None where an example lacks it.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import invalid
from headrace._src.core.signature import Types
from headrace._src.core.spec import Dimension, Dimensions, Shape, Spec, describe
from headrace._src.opkit.shapes import merge, merge_shapes
from headrace._src.opkit.sparse import filled, longest, nested_indices, splits_of
from headrace._src.opkit.strings import elements, lengths_of

Rows: TypeAlias = list[Sequence[Any] | None]

_KINDS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}
FEATURE_TYPES = Types(*_KINDS).listed()


def key_names(keys: Iterable[Array]) -> list[str]:
    return [key.decode() for array in keys for key in elements(array)]


def values_of(features: Iterable[Any], key: str, dtype: DType) -> Rows:
    """The values of each Feature message. One that has no list counts as missing."""
    kind = _KINDS[dtype]
    rows: Rows = []
    for feature in features:
        # A slice is made in C, while iterating over the field costs a call for each value.
        row = None if feature is None else getattr(feature, kind).value[:]
        if not row:
            found = None if feature is None else feature.WhichOneof("kind")
            if found is not None and found != kind:
                raise invalid(f"the feature {key!r} must be a {kind}, got a {found}")
            row = found and []
        rows.append(row)
    return rows


def column(maps: list[Any], key: str, dtype: DType) -> Rows:
    """The values under `key` in each map of features."""
    return values_of([each.get(key) for each in maps], key, dtype)


def flattened(rows: Rows, dtype: DType) -> tuple[Array, Array]:
    """All the values in one vector, and the length of each row."""
    present = [row or () for row in rows]
    return np.fromiter(chain.from_iterable(present), numpy_dtype(dtype)), lengths_of(present)


def as_sparse(values: Array, *levels: Array, is_batch: bool) -> tuple[Array, Array, Array]:
    indices, shape = nested_indices(*levels)
    return (indices, values, shape) if is_batch else (indices[:, 1:], values, shape[1:])


def padded(values: Array, counts: Array, inner: tuple[int, ...], fill: Array) -> Array:
    """Rows of `counts` blocks with the shape `inner`, filled up to the longest."""
    width = longest(counts)
    dense = filled((len(counts), width, *inner), fill)
    dense[np.arange(width) < counts[:, None]] = values.reshape(int(counts.sum()), *inner)
    return dense


def as_dense(rows: Rows, key: str, shape: Any, default: Array, dtype: DType) -> Array:
    """One entry of `shape` for each row. Its first dimension may be None, for any length."""
    if shape and shape[0] is None:
        values, lengths = flattened(rows, dtype)
        block = math.prod(shape[1:])
        counts = lengths // max(block, 1)
        if (uneven := counts * block != lengths).any():
            got = lengths[uneven.argmax()]
            raise invalid(f"the feature {key!r} must have a multiple of {block} values, got {got}")
        return padded(values, counts, shape[1:], default.reshape(()))
    if None in rows:
        if not default.size:
            raise invalid(
                f"the feature {key!r} is required, got none in example {rows.index(None)}"
            )
        fallback = elements(default)
        rows = [fallback if row is None else row for row in rows]
    size = math.prod(shape)
    complete: list[Any] = rows
    if wrong := set(map(len, complete)) - {size}:
        raise invalid(f"the feature {key!r} must have {size} values, got {min(wrong)}")
    flat = np.fromiter(chain.from_iterable(complete), numpy_dtype(dtype), size * len(rows))
    return flat.reshape(len(rows), *shape)


def extract(
    maps: list[Any],
    is_batch: bool,
    sparse: Iterable[tuple[str, DType]],
    dense: Iterable[tuple[str, DType, Shape, Array]],
    ragged: Iterable[tuple[str, DType]] = (),
) -> tuple[list[Array], ...]:
    """Sparse indices, values and shapes, dense values, and ragged values and splits."""
    parts = []
    layouts: dict[bytes, tuple[Array, Array, Array]] = {}  # Most features have the same lengths.
    for key, dtype in sparse:
        values, lengths = flattened(column(maps, key, dtype), dtype)
        if (layout := lengths.tobytes()) not in layouts:
            layouts[layout] = as_sparse(values, lengths, is_batch=is_batch)
        parts.append((layouts[layout][0], values, layouts[layout][2]))
    tensors = [
        as_dense(column(maps, key, dtype), key, shape, default, dtype)
        for key, dtype, shape, default in dense
    ]
    rows = [flattened(column(maps, key, dtype), dtype) for key, dtype in ragged]
    return (
        *transposed(parts, 3),
        tensors if is_batch else [tensor[0, ...] for tensor in tensors],
        [values for values, _ in rows],
        [splits_of(lengths) for _, lengths in rows],
    )


def transposed(entries: Sequence[Sequence[Any]], width: int) -> list[list[Any]]:
    return [[entry[at] for entry in entries] for at in range(width)]


def batch_shape(serialized: Spec, names: Spec | None = None) -> Shape:
    if serialized.rank not in (None, 0, 1):
        raise invalid(f"serialized must be a scalar or a vector, got {describe(serialized.shape)}")
    if names is not None and names.size:
        merge(serialized.size, names.size, "the numbers of examples and of names")
    return serialized.shape


def check_count(what: str, *counts: Dimension) -> None:
    if len(set(counts) - {None}) > 1:
        raise invalid(f"there must be equally many {what}, got {describe(counts)}")


def sparse_shapes(count: int, batch: Shape, own_rank: int = 1) -> list[list[Shape]]:
    rank = None if batch is None else len(batch) + own_rank
    return [[(None, rank)] * count, [(None,)] * count, [(rank,)] * count]


def check_block(shape: Shape, may_vary: bool) -> Dimensions:
    if shape is None or None in shape[may_vary:]:
        known = "known after the first dimension" if may_vary else "known"
        raise invalid(f"the shape of a dense feature must be {known}, got {describe(shape)}")
    return shape


def dense_output_shapes(
    batch: Shape, defaults: list[Spec], shapes: tuple[Shape, ...], may_vary: bool = True
) -> list[Shape]:
    check_count("dense defaults and shapes", len(defaults), len(shapes))
    results: list[Shape] = []
    for default, given in zip(defaults, shapes, strict=True):
        shape = check_block(given, may_vary)
        if None in shape and default.size not in (None, 1):
            raise invalid(f"a feature of any length needs one value to pad with, got {default}")
        if None not in shape and default.size and may_vary:
            merge_shapes(default.shape, shape, what="the shapes of a default and of its feature")
        results.append(None if batch is None else (*batch, *shape))
    return results


def splits_shape(batch: Shape) -> Shape:
    return (batch[0] + 1 if batch and batch[0] is not None else None,)
