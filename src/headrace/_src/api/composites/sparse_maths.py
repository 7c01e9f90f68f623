"""Arithmetic on sparse tensors, and on chosen rows of dense ones."""

from collections.abc import Callable
from typing import Any

from headrace._src.api.composites.sparse_arrays import parts_of
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.structures.ragged import RaggedTensor, nested
from headrace._src.structures.row_partition import cast, count_up, require, size_along
from headrace._src.structures.sparse import SparseTensor

Name = str | None


def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    """The sum, which is sparse if both are. Sums of less than `threshold` are then dropped."""
    a, b = (a, b) if isinstance(a, SparseTensor) else (b, a)
    if not isinstance(b, SparseTensor):
        return raw.SparseTensorDenseAdd(*parts_of(a), b)
    if not a.shape.is_compatible_with(b.shape):
        raise ValueError(f"the shapes must be equal, got {a.shape} and {b.shape}")
    least = convert(threshold, a.dtype.real_dtype)
    return SparseTensor(*raw.SparseAdd(*parts_of(a), *parts_of(b), least))


def maximum(sp_a: Any, sp_b: Any, name: Name = None) -> SparseTensor:
    """The greater at each place where either has an entry."""
    indices, values = raw.SparseSparseMaximum(*parts_of(sp_a), *parts_of(sp_b))
    return SparseTensor(indices, values, sp_a.dense_shape)


def minimum(sp_a: Any, sp_b: Any, name: Name = None) -> SparseTensor:
    """The lesser at each place where either has an entry."""
    indices, values = raw.SparseSparseMinimum(*parts_of(sp_a), *parts_of(sp_b))
    return SparseTensor(indices, values, sp_a.dense_shape)


def _reduced(op_name: str, x: Any, axis: Any, keepdims: Any, is_sparse: bool) -> Any:
    parts = parts_of(x)
    axes = count_up(size_along(parts[2], 0, dtypes.int32)) if axis is None else axis
    op = getattr(raw, f"{op_name}Sparse" if is_sparse else op_name)
    result = op(*parts, cast(axes, dtypes.int32), keep_dims=bool(keepdims))
    return SparseTensor(*result) if is_sparse else result


def reduce_sum(
    sp_input: Any,
    axis: Any = None,
    keepdims: Any = None,
    output_is_sparse: bool = False,
    name: Name = None,
) -> Any:
    """The sum along the axes, or along all."""
    return _reduced("SparseReduceSum", sp_input, axis, keepdims, output_is_sparse)


def reduce_max(
    sp_input: Any,
    axis: Any = None,
    keepdims: Any = None,
    output_is_sparse: bool = False,
    name: Name = None,
) -> Any:
    """The greatest entry along the axes, or along all. The gaps take no part."""
    return _reduced("SparseReduceMax", sp_input, axis, keepdims, output_is_sparse)


def softmax(sp_input: Any, name: Name = None) -> SparseTensor:
    """Softmax over the entries along the last axis. The gaps take no part."""
    return sp_input.with_values(raw.SparseSoftmax(*parts_of(sp_input)))


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: Name = None
) -> Any:
    """The dense product of two matrices, exactly one of which is sparse."""
    if not isinstance(b, SparseTensor):
        return raw.SparseTensorDenseMatMul(
            *parts_of(sp_a), b, adjoint_a=adjoint_a, adjoint_b=adjoint_b
        )
    if b.dtype.is_complex:  # TensorFlow gives the product's conjugate.
        raise unimplemented("of two complex matrices, the sparse one must come first")
    options = {"adjoint_a": not adjoint_b, "adjoint_b": not adjoint_a}
    return raw.Transpose(raw.SparseTensorDenseMatMul(*parts_of(b), sp_a, **options), [1, 0])


def _of_segments(public_name: str, op_name: str, result: str) -> Callable[..., Any]:
    def function(
        data: Any,
        indices: Any,
        segment_ids: Any,
        num_segments: Any = None,
        name: Name = None,
        sparse_gradient: bool = False,
    ) -> Any:
        counts = [] if num_segments is None else [num_segments]
        op = getattr(raw, f"{op_name}WithNumSegments" if counts else op_name)
        return op(data, indices, segment_ids, *counts, sparse_gradient=sparse_gradient)

    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = f"For each sorted segment id, {result} of the rows at its indices."
    return function


segment_sum = _of_segments("segment_sum", "SparseSegmentSum", "the sum")
segment_mean = _of_segments("segment_mean", "SparseSegmentMean", "the mean")
segment_sqrt_n = _of_segments(
    "segment_sqrt_n", "SparseSegmentSqrtN", "the sum over the root of the number"
)


def flat_weights(values: Any, weights: Any, dtype: Any) -> Any:
    """A weight for each of the values of a ragged or sparse tensor; none if there are none."""
    if weights is None:
        return convert([], dtype)
    if type(weights) is not type(values):
        raise ValueError(f"the weights must be a {type(values).__name__}, as the values are")
    message = "the weights must have the same structure as the values"
    for mine, theirs in zip(values._components, weights._components, strict=True):
        require(raw.Shape(mine) == raw.Shape(theirs), message)
        if mine is not getattr(values, "flat_values", values.values):
            require(mine == theirs, message)
    return getattr(weights, "flat_values", weights.values)


def bincount(
    values: Any,
    weights: Any = None,
    axis: int = 0,
    minlength: Any = None,
    maxlength: Any = None,
    binary_output: bool = False,
    name: Name = None,
) -> SparseTensor:
    """How often each integer appears, or the sum of its weights; by row if the axis is -1."""
    if weights is not None and binary_output:
        raise ValueError("weights and binary_output exclude each other")
    if axis not in (None, 0, -1):
        raise ValueError(f"axis must be None, 0 or -1, got {axis}")
    options = {"minlength": minlength, "maxlength": maxlength, "binary_output": binary_output}
    if isinstance(values, SparseTensor | RaggedTensor):
        weights = flat_weights(values, weights, values.dtype)
    else:
        values = convert(values)
        weights = convert([], values.dtype) if weights is None else weights
    if axis != -1:
        flat = values.values if isinstance(values, SparseTensor) else nested(values).flat
        values, weights = raw.Reshape(flat, [-1]), raw.Reshape(weights, [-1])
    if isinstance(values, SparseTensor):
        return SparseTensor(*raw.SparseCountSparseOutput(*parts_of(values), weights, **options))
    if isinstance(values, RaggedTensor):
        splits = cast(values.row_splits, dtypes.int64)
        return SparseTensor(*raw.RaggedCountSparseOutput(splits, values.values, weights, **options))
    return SparseTensor(*raw.DenseCountSparseOutput(values, weights, **options))
