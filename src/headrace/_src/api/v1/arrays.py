"""Functions on tensors that only TF1 has, or that meant something else there."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.api import callbacks, constants, control_flow, scopes
from headrace._src.api.arrays import gathering, slicing
from headrace._src.api.casts import cast
from headrace._src.api.idioms import named
from headrace._src.api.random import seeded
from headrace._src.api.strings.splitting import split
from headrace._src.api.v1.spelling import either
from headrace._src.api.v1.switches import control_flow_v2_enabled
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.arrays import to_array
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.structures.ragged import RaggedTensor
from headrace._src.structures.sparse import SparseTensor


def _caster(public_name: str, dtype: dtypes.DType, label: str) -> Callable[..., Any]:
    def function(x: Any, name: str = label) -> Any:
        return cast(x, dtype, name)

    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = f"Cast to {dtype.name}."
    return function


to_bfloat16 = _caster("to_bfloat16", dtypes.bfloat16, "ToBFloat16")
to_complex64 = _caster("to_complex64", dtypes.complex64, "ToComplex64")
to_complex128 = _caster("to_complex128", dtypes.complex128, "ToComplex128")
to_double = _caster("to_double", dtypes.float64, "ToDouble")
to_float = _caster("to_float", dtypes.float32, "ToFloat")
to_int32 = _caster("to_int32", dtypes.int32, "ToInt32")
to_int64 = _caster("to_int64", dtypes.int64, "ToInt64")


def constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A tensor with this value. In a graph, the last element fills the rest of the shape."""
    if shape is not None:
        array, dtype = to_array(value, dtype and dtypes.as_dtype(dtype))
        wanted = TensorShape(shape)
        if verify_shape and not wanted.is_compatible_with(array.shape):
            raise TypeError(f"the value must have the shape {wanted}, got {array.shape}")
        count, value = wanted.num_elements() or 0, array
        if current_trace() and array.size > max(count, 1):
            raise ValueError(f"the shape {wanted} cannot hold {array.size} elements")
        if current_trace() and 1 < array.size < count:
            value = np.pad(array.ravel(), (0, count - array.size), "edge")
    return constants.constant(value, dtype, shape, name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """Choose from two tensors of one shape. A vector as the condition chooses whole rows."""
    if x is None and y is None:
        return gathering.where(condition, name=name)
    if x is None or y is None:
        raise ValueError("x and y must both be given, or neither")
    if any(isinstance(each, RaggedTensor) for each in (condition, x, y)):
        raise unimplemented("compat.v1.where takes no ragged tensors; use where_v2")
    return raw.Select(convert(condition, dtypes.bool_), *convert_alike(x, y))


def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Divide as Python 2 does: integers round down."""
    x, y = convert_alike(x, y)
    return raw.FloorDiv(x, y) if x.dtype.is_integer else raw.RealDiv(x, y)


def floor_div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Divide and round down."""
    return raw.FloorDiv(x, y)


def arg_max(
    input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the largest element along an axis."""
    return raw.ArgMax(input, dimension, output_type=dtypes.as_dtype(output_type))


def arg_min(
    input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the smallest element along an axis."""
    return raw.ArgMin(input, dimension, output_type=dtypes.as_dtype(output_type))


def batch_gather(params: Any, indices: Any, name: str | None = None) -> Any:
    """Gather along the last axis of `indices`; the axes before it are batches."""
    indices = convert(indices)
    if indices.ndim is None:
        raise ValueError("the rank of the indices must be known")
    return gathering.gather(params, indices, batch_dims=indices.ndim - 1)


def space_to_batch(
    input: Any,
    paddings: Any,
    block_size: Any = None,
    name: str | None = None,
    block_shape: Any = None,
) -> Tensor:
    """Move square blocks of an image's pixels into the batch."""
    size = either("block_size", block_size, "block_shape", block_shape)
    return slicing.space_to_batch_nd(input, [size, size], paddings)


def batch_to_space(
    input: Any, crops: Any, block_size: Any, name: str | None = None, block_shape: Any = None
) -> Tensor:
    """Undo `space_to_batch`."""
    size = either("block_size", block_size, "block_shape", block_shape)
    return slicing.batch_to_space(input, [size, size], crops)


def batch_to_space_nd(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """Undo `space_to_batch_nd`."""
    return slicing.batch_to_space(input, block_shape, crops)


def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: str | None = None) -> Any:
    """The elements of `x` that are not in `y`, and their positions."""
    return named(raw.ListDiff, raw.ListDiff(x, y, out_idx=dtypes.as_dtype(index_dtype)))


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """A tensor with these values at these indices, and the default elsewhere."""
    return raw.SparseToDense(
        sparse_indices,
        output_shape,
        sparse_values,
        default_value,
        validate_indices=validate_indices,
    )


def multinomial(
    logits: Any,
    num_samples: Any,
    seed: int | None = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Tensor:
    """Draw classes for each row of logits."""
    return seeded.categorical(logits, num_samples, output_dtype, seed)


def _as_result(pieces: Any, result_type: str) -> Any:
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError(f"result_type must be SparseTensor or RaggedTensor, got {result_type!r}")
    sparse = SparseTensor(*pieces)
    if result_type == "SparseTensor":
        return sparse
    return RaggedTensor.from_value_rowids(sparse.values, sparse.indices[:, 0], pieces[2][0])


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """Split a vector of strings at each of the bytes in `sep`."""
    sep = either("delimiter", delimiter, "sep", sep)
    pieces = raw.StringSplit(source, " " if sep is None else sep, skip_empty=skip_empty)
    return _as_result(pieces, result_type)


def split_strings(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: str | None = None,
) -> Any:
    """Split strings at the whole of `sep`, or at white space. A scalar counts as one row."""
    strings = convert(either("source", source, "input", input), dtypes.string)
    strings = raw.Reshape(strings, [1]) if strings.ndim == 0 else strings
    if strings.ndim == 1:
        pieces = raw.StringSplitV2(strings, "" if sep is None else sep, maxsplit=maxsplit)
        return _as_result(pieces, result_type)
    ragged = split(strings, sep, maxsplit)
    return ragged if result_type == "RaggedTensor" else ragged.to_sparse()


def _unpacked(result: Any, strict: bool) -> Any:
    is_single = isinstance(result, list | tuple) and len(result) == 1
    return result[0] if is_single and not strict else result


def cond(
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """Run one of two functions. Eagerly or with TF1's control flow, a list of one is unpacked."""
    branches = either("fn1", fn1, "true_fn", true_fn), either("fn2", fn2, "false_fn", false_fn)
    if not all(map(callable, branches)):
        raise TypeError("true_fn and false_fn must both be callable")
    if current_trace() is not None:
        strict = strict or control_flow_v2_enabled() or scopes.inside_function()
    return control_flow.cond(
        pred,
        lambda: _unpacked(branches[0](), strict),
        lambda: _unpacked(branches[1](), strict),
        name,
    )


def while_loop(
    cond: Any,
    body: Any,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Repeat `body` while `cond` holds. A single loop variable comes back bare, unless told."""
    results = control_flow.while_loop(
        cond,
        body,
        loop_vars,
        shape_invariants,
        parallel_iterations,
        back_prop,
        swap_memory,
        maximum_iterations,
        name,
    )
    return _unpacked(results, return_same_structure)


def py_func(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    """Call a Python function on NumPy arrays when the graph runs."""
    return callbacks.numpy_function(func, inp, Tout, stateful, name)


def dimension_value(dimension: Any) -> Any:
    """A dimension as an int or None."""
    return getattr(dimension, "value", dimension)


def dimension_at_index(shape: TensorShape, index: int) -> Any:
    """One dimension of a shape."""
    return shape[index]
