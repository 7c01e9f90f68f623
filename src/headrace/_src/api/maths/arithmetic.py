"""Arithmetic on two or more tensors."""

from collections.abc import Iterable
from typing import Any

from headrace._src.api.casts import cast_dense
from headrace._src.api.idioms import pair_by_default
from headrace._src.api.maths.factories import binary
from headrace._src.api.overrides import elementwise, overridable
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape

floordiv = binary("floordiv", "FloorDiv", "x / y, rounded down.")
floormod = binary("floormod", "FloorMod", "The remainder of `floordiv`, with the sign of y.")
maximum = binary("maximum", "Maximum", "The greater of x and y.")
minimum = binary("minimum", "Minimum", "The lesser of x and y.")
multiply = binary("multiply", "Mul", "x * y.")
pow = binary("pow", "Pow", "x to the power of y.")
realdiv = binary("realdiv", "RealDiv", "x / y, in their own dtype.")
squared_difference = binary("squared_difference", "SquaredDifference", "|x - y| squared.")
subtract = binary("subtract", "Sub", "x - y.")
truncatediv = binary("truncatediv", "TruncateDiv", "x / y, rounded towards 0.")
truncatemod = binary("truncatemod", "TruncateMod", "The remainder with the sign of x.")
xdivy = binary("xdivy", "Xdivy", "x / y, but 0 wherever x is 0.")
xlog1py = binary("xlog1py", "Xlog1py", "x * log(1 + y), but 0 wherever x is 0.")
xlogy = binary("xlogy", "Xlogy", "x * log(y), but 0 wherever x is 0.")


def _of_one_dtype(x: Any, y: Any) -> list[Tensor]:
    x, y = convert_alike(x, y)
    if x.dtype is not y.dtype:
        raise TypeError(f"x and y must have one dtype, got {x.dtype.name} and {y.dtype.name}")
    return [x, y]


@elementwise
def add(x: Any, y: Any, name: str | None = None) -> Tensor:
    """x + y. Strings are joined."""
    x = convert(x)
    return x + convert(y, hint=x.dtype)


@elementwise
def divide(x: Any, y: Any, name: str | None = None) -> Tensor:
    """x / y. Integers give floats."""
    x, y = _of_one_dtype(x, y)
    return x / y


@elementwise
def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """x / y. Integers give floats."""
    x, y = _of_one_dtype(x, y)
    return x / y


@elementwise
def divide_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """x / y, but 0 wherever y is 0. Integers give floats."""
    x, y = _of_one_dtype(x, y)
    if x.dtype.is_integer:
        wide = dtypes.float32 if x.dtype.size < 4 else dtypes.float64
        x, y = cast_dense(x, wide), cast_dense(y, wide)
    return raw.DivNoNan(x, y)


@elementwise
def multiply_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """x * y, but 0 wherever y is 0, even if x is infinite or NaN."""
    return raw.MulNoNan(*_of_one_dtype(x, y))


@elementwise
def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """1 / x, but 0 wherever x is 0."""
    return raw.DivNoNan(1, convert(x))


@elementwise
def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    """The next number after x1, towards x2, that the dtype can hold."""
    return raw.NextAfter(*pair_by_default(x1, x2, dtypes.float32))


@elementwise
def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """A scalar times a tensor or IndexedSlices."""
    values = convert(x.values if isinstance(x, IndexedSlices) else x)
    scalar = convert(scalar, values.dtype)
    if scalar.ndim != 0:
        raise ValueError(f"scalar must have rank 0, got the shape {scalar.shape}")
    if isinstance(x, IndexedSlices):
        return IndexedSlices(scalar * values, x.indices, x.dense_shape)
    return scalar * values


def _terms(inputs: Any) -> list[Tensor]:
    if not isinstance(inputs, Iterable) or not (terms := list(map(convert, inputs))):
        raise ValueError(f"inputs must be a list of one or more tensors, got {inputs!r:.60}")
    return terms


@overridable
def add_n(inputs: Any, name: str | None = None) -> Tensor:
    """The sum of tensors of one shape."""
    terms = _terms(inputs)
    return terms[0] if len(terms) == 1 else raw.AddN(terms)


def accumulate_n(
    inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """`add_n`, with the shape and the dtype checked if they are given."""
    terms, shape = _terms(inputs), TensorShape(shape)
    for term in terms:
        shape = shape.merge_with(term.shape)
        if term.dtype is not terms[0].dtype:
            raise ValueError("the inputs must have one dtype")
    if tensor_dtype is not None and terms[0].dtype != tensor_dtype:
        raise TypeError(f"the inputs must have dtype {tensor_dtype!r}, got {terms[0].dtype.name}")
    return add_n(terms)


def polyval(coeffs: Any, x: Any, name: str | None = None) -> Tensor:
    """A polynomial's value at x. Its coefficients are a list that starts with the highest power."""
    if not isinstance(coeffs, list):
        raise ValueError(f"coeffs must be a list, got {type(coeffs).__name__}")
    x = convert(x)
    if not coeffs:
        return raw.ZerosLike(x)
    total = convert(coeffs[0])
    if len(coeffs) == 1:
        return raw.BroadcastTo(total, raw.BroadcastArgs(shape_of(total), shape_of(x)))
    for coefficient in coeffs[1:]:
        total = convert(coefficient) + total * x
    return total
