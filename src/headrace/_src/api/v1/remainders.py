"""TF1 functions that later versions renamed or dropped."""

import datetime
from collections.abc import Callable
from typing import Any

from headrace._src.api import hessians as second_order
from headrace._src.api.composites import sparse_arrays
from headrace._src.api.maths.clipping import clip_by_norm
from headrace._src.api.v1.spelling import either
from headrace._src.api.v1.variable_scopes import name_scope, variable_scope
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.structures.sparse import SparseTensor


class AggregationMethod:
    """How `gradients` sums the parts of a gradient. Each is a hint."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


def forward_compatible(year: int, month: int, day: int) -> bool:
    """Whether what TensorFlow added on this date may be used: true of any date that has passed."""
    return datetime.date(year, month, day) < datetime.date.today()


def op_scope(values: Any, name: Any, default_name: str | None = None) -> Any:
    """`name_scope`, with its first order of parameters."""
    return name_scope(name, default_name, values)


def variable_op_scope(
    values: Any,
    name_or_scope: Any,
    default_name: str | None = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Any = None,
) -> Any:
    """`variable_scope`, with its first order of parameters."""
    defaults = initializer, regularizer, caching_device, partitioner, custom_getter, reuse, dtype
    return variable_scope(name_or_scope, default_name, values, *defaults, use_resource, constraint)


def convert_to_tensor_or_indexed_slices(value: Any, dtype: Any = None, name: Any = None) -> Any:
    """A tensor, unless it is IndexedSlices."""
    return _unless(IndexedSlices, value, dtype)


def convert_to_tensor_or_sparse_tensor(value: Any, dtype: Any = None, name: Any = None) -> Any:
    """A tensor, unless it is a SparseTensor."""
    return _unless(SparseTensor, value, dtype)


def _unless(kind: Any, value: Any, dtype: Any) -> Any:
    if not isinstance(value, kind):
        return convert(value, dtype)
    if dtype is not None and value.dtype != dtype:
        raise ValueError(f"the value must have the dtype {dtype}, got {value.dtype.name}")
    return value


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Let instances of a class stand for tensors, by giving the class a `__tf_tensor__` method."""
    kinds = base_type if isinstance(base_type, tuple) else (base_type,)
    if not all(isinstance(each, type) for each in kinds) or not callable(conversion_func):
        raise TypeError(f"it takes classes and a function, got {base_type!r}, {conversion_func!r}")

    def method(value: Any, dtype: Any = None, name: str | None = None) -> Any:
        return conversion_func(value, dtype=dtype, name=name, as_ref=False)

    for kind in kinds:
        try:
            kind.__tf_tensor__ = method
        except TypeError:
            raise unimplemented(
                f"the built-in {kind.__name__} cannot be given a conversion"
            ) from None


def hessians(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
) -> Any:
    """The second derivatives of the sum of `ys` with respect to each of `xs`."""
    return second_order.hessians(ys, xs, name=name)


def sparse_concat(
    axis: Any,
    sp_inputs: Any,
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: Any = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    """Sparse tensors joined along an axis."""
    expands = expand_nonconcat_dim or bool(expand_nonconcat_dims)
    return sparse_arrays.concat(either("concat_dim", concat_dim, "axis", axis), sp_inputs, expands)


def sparse_split(
    keyword_required: Any = None,
    sp_input: Any = None,
    num_split: Any = None,
    axis: Any = None,
    name: str | None = None,
    split_dim: Any = None,
) -> list[SparseTensor]:
    """So many parts of a sparse tensor, along an axis. The arguments must be given by name."""
    if keyword_required is not None:
        raise ValueError("sparse_split takes its arguments by name only")
    return sparse_arrays.split(sp_input, num_split, either("split_dim", split_dim, "axis", axis))


def substr(input: Any, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE") -> Any:
    """A part of each string."""
    return raw.Substr(input, pos, len, unit=unit)


def sparse_matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The product of two dense matrices, in float32. That they hold many zeros is a hint."""
    a, b = (raw.Cast(convert(each), DstT=dtypes.float32) for each in (a, b))
    return raw.MatMul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Any:
    """Scaled down, if need be, until its norm over its number of elements is `clip_norm`."""
    t = convert(t)
    return clip_by_norm(t, clip_norm * raw.Cast(raw.Size(t), DstT=t.dtype))
