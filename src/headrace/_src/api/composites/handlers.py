"""What a function for dense tensors does when it is given a ragged or sparse one."""

import inspect
from collections.abc import Callable
from typing import Any

from headrace._src.api.composites import joining, reductions, selecting
from headrace._src.api.composites.sparse_maths import flat_weights
from headrace._src.api.idioms import listed
from headrace._src.api.mapping import map_fn
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.registry import raw
from headrace._src.structures.nested_rows import Nested, broadcast, splits_dtype
from headrace._src.structures.ragged import (
    RaggedTensor,
    RaggedTensorSpec,
    axis_within,
    nested,
    wrapped,
)
from headrace._src.structures.row_partition import cast, pick, require, size_along
from headrace._src.structures.sparse import SparseTensor

Function = Callable[..., Any]

# The parameters that broadcast against each other. Any others are options of the function.
_OPERANDS = frozenset(["x", "y", "x1", "x2", "q", "real", "imag", "labels", "logits"])
# What may run on a sparse tensor's values alone. Nearly all leave a zero as it is.
_ON_SPARSE = frozenset(
    [
        "abs",
        "asin",
        "asinh",
        "atan",
        "atanh",
        "bessel_i0e",
        "bessel_i1e",
        "cast",
        "erf",
        "negative",
        "sign",
        "sin",
        "sqrt",
        "square",
        "tan",
        "tanh",
    ]
)


def _members(bound: inspect.BoundArguments) -> list[Any]:
    return [member for each in bound.arguments.values() for member in listed(each)]


def _refusal(function: Function, kind: type[RaggedTensor | SparseTensor]) -> ValueError:
    return ValueError(
        f"{function.__name__} needs a dense tensor, got a {kind.__name__}; {kind._remedy}"
    )


def on_values(function: Function, bound: inspect.BoundArguments) -> Any:
    """Run a function of each element on the values, after broadcasting its operands."""
    given, name = bound.arguments, function.__name__.strip("_")
    if any(isinstance(each, SparseTensor) for each in _members(bound)):
        key, first = next(iter(given.items()))
        if name not in _ON_SPARSE or not isinstance(first, SparseTensor):
            raise _refusal(function, SparseTensor)
        return first.with_values(function(**given | {key: first.values}))
    # With these, an element's result depends on where it stands.
    if "axis" in bound.signature.parameters or given.get("noise_shape") is not None:
        raise _refusal(function, RaggedTensor)
    if "inputs" in given:
        partitions, given["inputs"] = _broadcast(given["inputs"])
    else:
        keys = [key for key, x in given.items() if key in _OPERANDS or isinstance(x, RaggedTensor)]
        if not any(isinstance(given[key], RaggedTensor) for key in keys):
            raise _refusal(function, RaggedTensor)
        partitions, flats = _broadcast([given[key] for key in keys])
        given.update(zip(keys, flats, strict=True))
    return wrapped(Nested(convert(function(*bound.args, **bound.kwargs)), partitions))


def _broadcast(operands: Any) -> Any:
    if not isinstance(operands, list | tuple):
        raise TypeError(f"the inputs must be in a list, got a {type(operands).__name__}")
    return broadcast([nested(each, dtype_within(operands)) for each in operands])


def by_name(function: Function, bound: inspect.BoundArguments) -> Any:
    """Run the version of the function that is written for such tensors."""
    name = function.__name__.strip("_")
    is_sparse = any(isinstance(each, SparseTensor) for each in _members(bound))
    bound.arguments.pop("name", None)
    if handler := (_WRAPPING_SPARSE if is_sparse else _WRAPPING).get(name):
        return handler(function, **bound.arguments)
    if not is_sparse and (handler := _REPLACING.get(name)):
        return handler(**bound.arguments)
    raise _refusal(function, SparseTensor if is_sparse else RaggedTensor)


class RaggedShape:
    """What `shape` gives for a ragged tensor. Its ragged dimensions have no size."""

    def __init__(self, parts: Nested, dtype: Any) -> None:
        self._parts, self.dtype, self.rank = parts, dtype, parts.rank

    def __getitem__(self, axis: int) -> Any:
        parts, axis = self._parts, axis_within(axis, self.rank)
        if axis > parts.depth:
            return size_along(parts.flat, axis - parts.depth, self.dtype)
        if (size := parts.partitions[axis - 1].width if axis else parts.rows()) is None:
            raise ValueError(f"the dimension {axis} is ragged; row_lengths() gives its sizes")
        return cast(size, self.dtype)


def _out_type(out_type: Any) -> dtypes.DType:
    return dtypes.as_dtype(out_type or dtypes.int32)


def _one_hot(dense: Function, indices: Any, axis: Any = None, **options: Any) -> Any:
    depth = indices.ragged_rank
    if (axis := axis_within(-1 if axis is None else axis, nested(indices).rank + 1)) <= depth:
        raise ValueError(f"the new axis must come after the ragged ones, got {axis}")
    return indices.with_flat_values(dense(indices.flat_values, axis=axis - depth, **options))


def _assertion(dense: Function, x: Any, y: Any, **options: Any) -> Any:
    return dense(*_broadcast([x, y])[1], **options)


def _add_n(dense: Function, inputs: Any) -> Any:
    partitions, flats = _broadcast(inputs)
    return wrapped(Nested(sum(flats[1:], flats[0]), partitions))


def _bincount(
    dense: Function, arr: Any, weights: Any = None, axis: Any = None, **options: Any
) -> Any:
    is_sparse = isinstance(arr, SparseTensor)
    values = arr.values if is_sparse else nested(arr).flat
    flat = flat_weights(arr, weights, options.get("dtype", dtypes.int32))
    whole = dense(
        values, None if weights is None else flat, axis=None if axis == -1 else axis, **options
    )
    if axis != -1:
        return whole
    values = cast(values, dtypes.int64)
    size, is_binary = size_along(whole), options.get("binary_output", False)
    if is_sparse:
        return raw.SparseBincount(
            arr.indices, values, arr.dense_shape, size, flat, binary_output=is_binary
        )
    if nested(arr).rank != 2:
        raise ValueError(f"counting by row needs rank 2, got {nested(arr).rank}")
    return raw.RaggedBincount(
        cast(arr.row_splits, dtypes.int64), values, size, flat, binary_output=is_binary
    )


def _matmul(dense: Function, a: Any, b: Any, **options: Any) -> Any:
    left, right = nested(a), nested(b)
    if left.rank != right.rank:
        raise ValueError(f"a and b must have one rank, got {left.rank} and {right.rank}")
    if left.rank != 3:
        raise unimplemented(f"matmul takes ragged tensors of rank 3, got rank {left.rank}")
    require(left.rows() == right.rows(), "a and b must have the same batch size")
    is_turned = options.get("transpose_a") or options.get("adjoint_a")
    if not right.partitions and left.depth == 1 and not is_turned:
        matrices = pick(right.flat, left.partitions[0].row_ids())
        return a.with_flat_values(dense(left.flat[:, None], matrices, **options)[:, 0])
    columns = 1 if options.get("transpose_b") or options.get("adjoint_b") else 2
    depth = 2 if wrapped(right).shape[columns] is None else 1

    def product(pair: Any) -> Any:
        result = dense(*map(_whole_matrix, pair), **options)
        return result if depth == 1 else RaggedTensor.from_tensor(result)

    dtype = dtypes.as_dtype(options.get("output_type") or left.flat.dtype)
    spec = RaggedTensorSpec([None, None], dtype, depth - 1, splits_dtype([left, right]))
    return map_fn(product, (wrapped(left), wrapped(right)), fn_output_signature=spec)


def _whole_matrix(rows: Any) -> Any:
    if not isinstance(rows, RaggedTensor):
        return rows
    lengths = rows.row_lengths()
    require(raw.All(lengths == lengths[:1], 0), "the rows of each matrix must have one length")
    return rows.to_tensor()


def _resize(dense: Function, images: Any, size: Any, **options: Any) -> Any:
    if nested(images).rank != 4:
        raise ValueError(f"a ragged batch of images must have rank 4, got {images.shape}")
    if options.get("preserve_aspect_ratio"):
        raise unimplemented("a ragged batch of images is resized only to one size")

    def resized(image: Any) -> Any:
        return dense(
            image.to_tensor() if isinstance(image, RaggedTensor) else image, size, **options
        )

    dtype = images.dtype if options.get("method") == "nearest" else dtypes.float32
    return map_fn(resized, images, fn_output_signature=dtype)


# These are given the dense function first.
_WRAPPING: dict[str, Function] = {
    **{
        f"assert_{relation}": _assertion
        for relation in (
            "equal",
            "none_equal",
            "less",
            "less_equal",
            "greater",
            "greater_equal",
            "near",
        )
    },
    "add_n": _add_n,
    "bincount": _bincount,
    "matmul": _matmul,
    "one_hot": _one_hot,
    "rank": lambda dense, input: dense(input.flat_values) + input.ragged_rank,
    "resize": _resize,
    "shape": lambda _, input, out_type=None: RaggedShape(nested(input), _out_type(out_type)),
    "size": lambda dense, input, out_type=None: dense(input.flat_values, out_type),
}
_WRAPPING_SPARSE: dict[str, Function] = {
    "bincount": _bincount,
    "rank": lambda _, input: raw.Size(input.dense_shape),
    "shape": lambda _, input, out_type=None: cast(input.dense_shape, _out_type(out_type)),
    "size": lambda _, input, out_type=None: cast(
        raw.Prod(input.dense_shape, 0), _out_type(out_type)
    ),
}
_REPLACING: dict[str, Function] = {
    name: getattr(module, name)
    for module, names in {
        joining: "concat expand_dims reshape reverse split squeeze stack tile",
        reductions: """cumsum reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean
            reduce_min reduce_prod reduce_std reduce_sum reduce_variance softmax
            unsorted_segment_max unsorted_segment_mean unsorted_segment_min
            unsorted_segment_prod unsorted_segment_sqrt_n unsorted_segment_sum""",
        selecting: "dynamic_partition gather gather_nd where",
    }.items()
    for name in names.split()
}
