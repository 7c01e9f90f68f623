"""What the specs of sparse and ragged tensors have in common."""

from collections.abc import Hashable
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.composite import Composite, TypeSpec
from headrace._src.core.tensor_shape import TensorShape


class ShapedSpec(TypeSpec):
    def __init__(self, shape: Any, dtype: Any, *details: Any) -> None:
        self._shape = TensorShape(shape)
        self._dtype = dtypes.as_dtype(dtype)
        self._details = details

    @property
    def shape(self) -> TensorShape:
        """The shape, which may be partly unknown."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether one value could fit both."""
        other: Any = spec_or_value
        other = other._type_spec if isinstance(other, Composite) else other
        is_alike = type(other) is type(self) and self._key_past_shape == other._key_past_shape
        return is_alike and self._shape.is_compatible_with(other.shape)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every value that fits this spec fits the other."""
        return self.most_specific_common_supertype([other]) == other

    def most_specific_common_supertype(self, others: Any) -> Any:
        """The narrowest spec that the values of all of them fit, or None."""
        dims = self._shape._dims
        for other in others:
            if type(other) is not type(self) or other._key_past_shape != self._key_past_shape:
                return None
            if dims is None or len(dims) != other.shape.rank:
                dims = None
            else:
                dims = tuple(a if a == b else None for a, b in zip(dims, other.shape, strict=True))
        return type(self)(dims, *self._key_past_shape)

    def _merged(self, other: Any) -> TypeSpec:
        if (common := self.most_specific_common_supertype([other])) is None:
            raise TypeError(f"one value cannot be both a {self} and a {other}")
        return common

    def _without_sizes(self) -> TypeSpec:
        """The spec that trusts only what the component tensors' own shapes say."""
        rank = self._shape.rank
        return type(self)(None if rank is None else [None] * rank, *self._key_past_shape)

    @property
    def _key_past_shape(self) -> tuple[Any, ...]:
        return self._dtype, *self._details

    def _key(self) -> Hashable:
        return self._shape, *self._key_past_shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}{(self._shape, *self._key_past_shape)!r}"


class NeverDense(Composite):
    """Refuses to stand for a dense tensor, since what fills its gaps is the user's choice."""

    __slots__ = ()
    __array_ufunc__ = None  # So that `array * self` comes to our operators.
    _takes_tensor_operands = True
    _remedy = ""

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Any:
        raise ValueError(f"a dense tensor is needed, got a {type(self).__name__}; {self._remedy}")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.__tf_tensor__()
