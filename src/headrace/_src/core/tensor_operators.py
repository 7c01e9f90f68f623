"""Python's operators as users know them from TensorFlow, for tensors and variables."""

from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.registry import raw
from headrace._src.core.subscripts import subscript

Binary = Callable[[Any, Any], Any]


class _UnfitTermError(InvalidArgumentError, TypeError):
    """For `+` alone, TensorFlow raises the first when it runs and the second when it traces."""


def _named(name: str) -> Binary:
    return lambda x, y: getattr(raw, name).pair(x, y)


def _by_dtype(choose: Callable[[dtypes.DType], str]) -> Binary:
    return lambda x, y: getattr(raw, choose(_dtype_of(x, y))).pair(x, y)


def _dtype_of(x: Any, y: Any) -> dtypes.DType:
    return (x if isinstance(x, TensorOperators) else y)._dtype


def _both_ways(operation: Binary) -> tuple[Binary, Binary]:
    return operation, lambda y, x: operation(x, y)


def _add(x: Any, y: Any) -> Any:
    try:
        is_text = x._dtype is dtypes.string
    except AttributeError:
        is_text = y._dtype is dtypes.string
    try:
        return (raw.Add if is_text else raw.AddV2).pair(x, y)
    except TypeError as error:
        raise _UnfitTermError(None, None, str(error)) from None


def _multiply(x: Any, y: Any) -> Any:
    """The product of two masks is a mask."""
    if x._dtype is not dtypes.bool_ or is_composite(y):
        return raw.Mul.pair(x, y)
    return raw.LogicalAnd.pair(x, bool(y) if type(y) in (int, float) else y)


def true_divide(x: Any, y: Any) -> Any:
    """Integers become the float type that holds them exactly, as far as there is one."""
    if not _dtype_of(x, y).is_integer or is_composite(y):
        return raw.RealDiv.pair(x, y)
    x, y = raw.RealDiv.operands((x, y), {})
    if x.dtype is not y.dtype:
        raise TypeError(f"x and y must have one dtype, got {x.dtype.name} and {y.dtype.name}")
    wide = dtypes.float32 if x.dtype.size < 4 else dtypes.float64
    return raw.RealDiv(raw.Cast(x, DstT=wide), raw.Cast(y, DstT=wide))


def _matrix_product(x: Any, y: Any) -> Any:
    if not isinstance(x, TensorOperators) or not isinstance(y, TensorOperators):
        x, y = raw.MatMul.operands((x, y), {})
    left, right = x._dims, y._dims
    is_plain = left is not None and right is not None and len(left) <= 2 and len(right) <= 2
    return (raw.MatMul if is_plain else raw.BatchMatMulV2).pair(x, y)


def _equality(name: str) -> Binary:
    def compare(x: Any, y: Any) -> Any:
        if y is None or is_composite(y):
            return NotImplemented
        return getattr(raw, name)(x, y, incompatible_shape_error=False)

    return compare


def _exclusive_or(x: Any, y: Any) -> Any:
    return (raw.NotEqual if _dtype_of(x, y).is_bool else raw.BitwiseXor).pair(x, y)


def is_composite(value: Any) -> bool:
    """Whether the value has operators of its own that take tensors, as a ragged tensor does."""
    return hasattr(value, "_takes_tensor_operands")


class TensorOperators:
    __slots__ = ()
    __array_priority__ = 100  # So that `array + tensor` comes here, not to NumPy.
    _dtype: dtypes.DType

    @property
    def _dims(self) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _both_ways(_add)
    __sub__, __rsub__ = _both_ways(_named("Sub"))
    __mul__, __rmul__ = _multiply, lambda y, x: raw.Mul.pair(x, y)
    __truediv__, __rtruediv__ = _both_ways(true_divide)
    __floordiv__, __rfloordiv__ = _both_ways(_named("FloorDiv"))
    __mod__, __rmod__ = _both_ways(_named("FloorMod"))
    __pow__, __rpow__ = _both_ways(_named("Pow"))
    __matmul__, __rmatmul__ = _both_ways(_matrix_product)
    __and__, __rand__ = _both_ways(_by_dtype(lambda t: "LogicalAnd" if t.is_bool else "BitwiseAnd"))
    __or__, __ror__ = _both_ways(_by_dtype(lambda t: "LogicalOr" if t.is_bool else "BitwiseOr"))
    __xor__, __rxor__ = _both_ways(_exclusive_or)
    __lt__, __le__ = _named("Less"), _named("LessEqual")
    __gt__, __ge__ = _named("Greater"), _named("GreaterEqual")
    __eq__, __ne__ = _equality("Equal"), _equality("NotEqual")
    __getitem__ = subscript

    def __hash__(self) -> int:
        raise TypeError(f"a {type(self).__name__} is unhashable; use its ref() as the key")

    def __neg__(self) -> Any:
        return raw.Neg(self)

    def __pos__(self) -> Any:
        return raw.Identity(self)

    def __abs__(self) -> Any:
        if self._dtype.is_complex:
            real = dtypes.float32 if self._dtype is dtypes.complex64 else dtypes.float64
            return raw.ComplexAbs(self, Tout=real)
        return raw.Abs(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        if not ndigits:
            return raw.Round(self)
        if not self._dtype.is_floating:
            raise TypeError(f"only floats can be rounded to digits, got {self._dtype.name}")
        scale = 10.0**ndigits
        return raw.Round(self * scale) / scale

    def __invert__(self) -> Any:
        return (raw.LogicalNot if self._dtype.is_bool else raw.Invert)(self)

    def __len__(self) -> int:
        dims = self._dims
        if not dims or dims[0] is None:
            what = "a scalar" if dims == () else "a tensor whose first dimension is unknown"
            raise TypeError(f"{what} has no len(); tf.shape(x) gives the shape as a tensor")
        return dims[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def ref(self) -> "Reference":
        """A hashable stand-in, for use as a key."""
        return Reference(self)

    experimental_ref = ref


class Reference:
    """Equal to another only if both stand for the same object."""

    __slots__ = ("_target",)

    def __init__(self, target: Any) -> None:
        self._target = target

    def deref(self) -> Any:
        """The tensor or variable."""
        return self._target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._target is other._target

    def __hash__(self) -> int:
        return id(self._target)

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._target!r}>"
