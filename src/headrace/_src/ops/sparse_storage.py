"""Sparse tensors packed as three strings or three variants each, and unpacked again."""

from itertools import pairwise
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.formats import tensors
from headrace._src.opkit import Array, DType, Shape, Spec, Types, dtypes, invalid, numpy_dtype, op
from headrace._src.opkit.parsing import parse_tensor
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.sparse import check_bounds, check_order, sparse_result, sparse_sizes
from headrace._src.opkit.strings import objects
from headrace._src.opkit.types import ANY

_PACKED = Types(dtypes.string, dtypes.variant).default(dtypes.string)
_SERIALIZE = (
    "sparse_indices: int64, sparse_values: T, sparse_shape: int64 -> serialized_sparse: out_type"
)
_DESERIALIZED = "sparse_indices: int64, sparse_values: dtype, sparse_shape: int64"


def _packed(arrays: Any, dtype: DType) -> Array:
    if dtype is dtypes.variant:
        return objects(arrays)
    return objects(tensors.from_array(array).SerializeToString() for array in arrays)


def _unpacked(element: Any, dtype: DType) -> Array:
    if isinstance(element, bytes):
        return parse_tensor(element, dtype)
    if not isinstance(element, np.ndarray) or element.dtype != numpy_dtype(dtype):
        found = getattr(element, "dtype", type(element).__name__)
        raise invalid(f"this part of a sparse tensor must be {dtype.name}, got {found}")
    return element


@op(_SERIALIZE, T=ANY, out_type=_PACKED)
def SerializeSparse(*parts: Array, out_type: DType) -> Array:
    """The indices, values and shape, each as one element."""
    return _packed(parts, out_type)


@SerializeSparse.shape
def _serialized_shape(*parts: Spec) -> Shape:
    sparse_sizes(*parts)
    return (3,)


@op(_SERIALIZE, T=ANY, out_type=_PACKED)
def SerializeManySparse(indices: Array, values: Array, shape: Array, *, out_type: DType) -> Array:
    """SerializeSparse of each slice along the first axis."""
    check_bounds(indices, shape)
    check_order(indices)
    limits.check_tensor_size((int(shape[0]), 3), 64)
    splits = indices[:, 0].searchsorted(np.arange(shape[0] + 1)).tolist()
    rows = ((indices[a:b, 1:], values[a:b], shape[1:]) for a, b in pairwise(splits))
    return _packed((part for row in rows for part in row), out_type).reshape(-1, 3)


@SerializeManySparse.shape
def _many_shape(*parts: Spec) -> Shape:
    if (rank := sparse_sizes(*parts)[1]) is not None and rank < 2:
        raise invalid(f"the sparse tensor must have rank 2 or more, got {rank}")
    return None, 3


@op(f"serialized_sparse: Tserialized -> {_DESERIALIZED}", Tserialized=_PACKED, dtype=ANY)
def DeserializeSparse(serialized: Array, *, dtype: DType) -> tuple[Array, Array, Array]:
    """The sparse tensors stacked along the input's other axes, in the largest of their shapes."""
    if not serialized.size:
        raise invalid("there must be at least one sparse tensor, got none")
    all_indices, all_values, shapes = [], [], []
    kinds = (dtypes.int64, dtype, dtypes.int64)
    for place in np.ndindex(serialized.shape[:-1]):
        indices, values, shape = parts = list(map(_unpacked, serialized[place], kinds))
        sparse_sizes(*(Spec(kind, part.shape) for kind, part in zip(kinds, parts, strict=True)))
        shapes.append(shape)
        merge(len(shapes[0]), len(shape), "the sparse tensors' ranks")
        all_indices.append(
            np.hstack((np.full((len(indices), len(place)), place, np.int64), indices))
        )
        all_values.append(values)
    shape = np.array([*serialized.shape[:-1], *np.max(shapes, axis=0)], np.int64)
    return np.concatenate(all_indices), np.concatenate(all_values), shape


DeserializeManySparse = op(
    f"serialized_sparse: string -> {_DESERIALIZED}", name="DeserializeManySparse", dtype=ANY
)(DeserializeSparse.kernel)


@DeserializeSparse.shape
@DeserializeManySparse.shape
def _deserialized_shape(serialized: Spec) -> tuple[Shape, ...]:
    merge((serialized.at_least(1) or (None,))[-1], 3, "the last dimension and 3")
    return sparse_result(None)
