"""Shapes and specs as users see them."""

import importlib
import math
import numbers
import operator
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.composite import TypeSpec
from headrace._src.core.spec import Dimension, Dimensions, Shape


def _arithmetic(function: Any, is_reflected: bool = False) -> Any:
    def method(self: Any, other: Any) -> Any:
        theirs = other.value if isinstance(other, DimensionMethods) else other
        operands = (theirs, self.value) if is_reflected else (self.value, theirs)
        if not isinstance(theirs, numbers.Integral | None):
            return NotImplemented if self.value is None else function(*operands)
        return dimension_object(None if None in operands else function(*operands))

    return method


class DimensionMethods:
    """What TF1 programs do with a dimension. Any sum or product with an unknown one is unknown."""

    __slots__ = ()
    value: Any

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __floordiv__, __mod__ = _arithmetic(operator.floordiv), _arithmetic(operator.mod)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    def is_compatible_with(self, other: Any) -> bool:
        return TensorShape([self.value]).is_compatible_with([other])

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def merge_with(self, other: Any) -> Any:
        return dimension_object(TensorShape([self.value]).merge_with([other]).as_list()[0])


class _UnknownDimension(DimensionMethods):
    """It equals nothing, and is neither more nor less than anything."""

    value = None

    def __index__(self) -> int:
        raise TypeError("this dimension is unknown, so it is no integer; tf.shape gives its size")

    def _compared(self, other: object) -> bool:
        return False

    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _compared


class _KnownDimension(DimensionMethods, int):
    """An int with TF1's `value`."""

    value = property(int)


def _for_caller(size: Dimension) -> Any:
    """A dimension as a TF1 program expects it. Our own code always gets an int or None."""
    if sys._getframe(2).f_globals.get("__name__", "").startswith("headrace._src."):
        return size
    return dimension_object(size)


def dimension_object(size: Dimension) -> Any:
    return _UnknownDimension() if size is None else _KnownDimension(size)


class TensorShape:
    """The dimensions of a tensor. Any of them, or even their number, may be unknown."""

    __slots__ = ("_dims",)
    _dims: Shape
    _gives_objects = False  # `compat.v1.disable_v2_tensorshape` sets it.

    def __init__(self, dims: "TensorShape | Iterable[Dimension] | int | None") -> None:
        if dims is None or isinstance(dims, TensorShape):
            self._dims = None if dims is None else dims._dims
            return
        sizes: Any = dims
        if hasattr(dims, "unknown_rank"):  # A TensorShapeProto.
            stored = tuple(None if each.size == -1 else each.size for each in sizes.dim)
            self._dims = None if sizes.unknown_rank else stored
            return
        if not isinstance(dims, Iterable) or getattr(dims, "ndim", None) == 0:
            sizes = [dims]
        values = (size.value if isinstance(size, DimensionMethods) else size for size in sizes)
        self._dims = tuple(None if size is None else operator.index(size) for size in values)
        if any(size is not None and size < 0 for size in self._dims):
            raise ValueError(f"dimensions must not be negative, got {self._dims}")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """`np.prod` looks for a method, and in TF1 its result has a `value`."""
            if name == "prod" and self._gives_objects and self._dims:
                return np.array(list(map(dimension_object, self._dims)), object).prod
            raise AttributeError(f"'TensorShape' object has no attribute {name!r}")

    @classmethod
    def of(cls, dims: Shape) -> "TensorShape":
        """The shape for a tuple that needs no checking."""
        shape = cls.__new__(cls)
        shape._dims = dims
        return shape

    def _known(self) -> Dimensions:
        if self._dims is None:
            raise ValueError("the rank of this shape is unknown")
        return self._dims

    @property
    def rank(self) -> int | None:
        """The number of dimensions, or None."""
        return None if self._dims is None else len(self._dims)

    ndims = rank

    def as_list(self) -> list[Dimension]:
        """The dimensions, with None for each unknown one."""
        return list(self._known())

    def is_fully_defined(self) -> bool:
        """Whether every dimension is known."""
        return self._dims is not None and None not in self._dims

    def num_elements(self) -> int | None:
        """The product of the dimensions, or None."""
        return math.prod(size or 0 for size in self) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        """Whether one tensor could have both shapes."""
        theirs = TensorShape(other)._dims
        if self._dims is None or theirs is None:
            return True
        pairs = zip(self._dims, theirs, strict=False)
        return len(self._dims) == len(theirs) and all(None in (a, b) or a == b for a, b in pairs)

    @property
    def dims(self) -> list[Any] | None:
        """Each dimension as an object with a `value`, or None for an unknown rank."""
        return None if self._dims is None else list(map(dimension_object, self._dims))

    def concatenate(self, other: Any) -> "TensorShape":
        """These dimensions and then the other's. It is unknown if either rank is."""
        theirs = TensorShape(other)._dims
        return TensorShape.of(None if self._dims is None or theirs is None else self._dims + theirs)

    __add__ = concatenate

    def __radd__(self, other: Any) -> "TensorShape":
        return TensorShape(other).concatenate(self)

    def merge_with(self, other: Any) -> "TensorShape":
        """All that either shape knows. They must be compatible."""
        other = TensorShape(other)
        self.assert_is_compatible_with(other)
        if self._dims is None or other._dims is None:
            return self or other
        pairs = zip(self._dims, other._dims, strict=True)
        return TensorShape.of(tuple(b if a is None else a for a, b in pairs))

    def most_specific_compatible_shape(self, other: Any) -> "TensorShape":
        """Only what both shapes say."""
        other = TensorShape(other)
        if self._dims is None or self.rank != other.rank:
            return TensorShape(None)
        return TensorShape.of(
            tuple(a if a == b else None for a, b in zip(self, other, strict=True))
        )

    def most_specific_common_supertype(self, others: Iterable[Any]) -> "TensorShape | None":
        """Only what all the shapes say, or None if one of the others is no TensorShape."""
        shape = self
        for other in others:
            if not isinstance(other, TensorShape):
                return None
            shape = shape.most_specific_compatible_shape(other)
        return shape

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every tensor of this shape has the other shape too."""
        return (
            self.most_specific_common_supertype([other]) == other
            if isinstance(other, TensorShape)
            else False
        )

    def with_rank(self, rank: int | None) -> "TensorShape":
        """This shape, which must allow the rank, and now has it."""
        return self if rank is None else self.merge_with([None] * rank)

    def with_rank_at_least(self, rank: int) -> "TensorShape":
        """This shape, which must not be known to have a lower rank."""
        if self._dims is not None and len(self._dims) < rank:
            raise ValueError(f"the shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> "TensorShape":
        """This shape, which must not be known to have a higher rank."""
        if self._dims is not None and len(self._dims) > rank:
            raise ValueError(f"the shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        """Raise ValueError if the rank is known to be another."""
        if self.rank not in (None, rank):
            raise ValueError(f"the shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        """Raise ValueError if the ranks are known to differ."""
        if (rank := TensorShape(other).rank) is not None:
            self.assert_has_rank(rank)

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError unless one tensor could have both shapes."""
        if not self.is_compatible_with(other):
            raise ValueError(f"the shapes {self} and {TensorShape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        """Raise ValueError unless every dimension is known."""
        if not self.is_fully_defined():
            raise ValueError(f"the shape {self} must be fully known")

    def as_proto(self) -> Any:
        """The shape as a TensorShapeProto."""
        from headrace._src.formats import messages  # Only callers pay for importing protobuf.

        sizes = [{"size": -1 if size is None else size} for size in self._dims or ()]
        return messages.TensorShapeProto(dim=sizes, unknown_rank=self._dims is None)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __len__(self) -> int:
        return len(self._known())

    def __bool__(self) -> bool:
        return self._dims is not None

    def __iter__(self) -> Iterator[Dimension]:
        return iter(list(map(_for_caller, self._known())) if self._gives_objects else self._known())

    def __getitem__(self, key: int | slice) -> Any:
        if not isinstance(key, slice):
            size = None if self._dims is None else self._dims[key]
            return _for_caller(size) if self._gives_objects else size
        if self._dims is not None:
            return TensorShape.of(self._dims[key])
        if key.stop is None or key.stop < 0 or (key.start or 0) < 0:
            return TensorShape(None)
        return TensorShape.of(((None,) * key.stop)[key])  # TensorFlow takes the rank to suffice.

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == TensorShape(other)._dims  # type: ignore[arg-type]
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)


class TensorSpec(TypeSpec):
    """The shape, dtype and name of a tensor that is expected or promised."""

    __slots__ = ("_dtype", "_name", "_shape")

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self._shape = TensorShape(shape)
        self._dtype = dtypes.as_dtype(dtype)
        self._name = name

    @property
    def shape(self) -> TensorShape:
        """The shape, which may be partly unknown."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def name(self) -> str | None:
        """The name, or None."""
        return self._name

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> "TensorSpec":
        """A spec with the other's shape and dtype, and by default its name."""
        return cls(spec.shape, spec.dtype, name or spec.name)

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> "TensorSpec":
        """The spec that describes a tensor."""
        if not isinstance(tensor, _tensor_class()):
            raise ValueError(f"a tensor is needed here, got {type(tensor).__name__}")
        return cls(tensor.shape, tensor.dtype, name)

    @property
    def value_type(self) -> type:
        """The class of the values that this describes."""
        return _tensor_class()

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether the dtype is the same and the shape could be."""
        is_same = self._dtype is getattr(spec_or_tensor, "dtype", None)
        return is_same and self._shape.is_compatible_with(spec_or_tensor.shape)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether the other spec describes every tensor that this one does."""
        return self._is_same_kind(other) and self._shape.is_subtype_of(other._shape)

    def _is_same_kind(self, other: Any) -> bool:
        is_alike = isinstance(other, TensorSpec) and self._dtype is other._dtype
        return is_alike and (not self._name or self._name == other._name)

    def most_specific_common_supertype(self, others: Iterable[Any]) -> "TensorSpec | None":
        """The narrowest spec that covers them all, or None if the dtypes or names differ."""
        specs = list(others)
        if not all(self._is_same_kind(x) and self._name == x._name for x in specs):
            return None
        shape = self._shape.most_specific_common_supertype(x._shape for x in specs)
        return TensorSpec(shape, self._dtype, self._name)

    def most_specific_compatible_type(self, other: Any) -> "TensorSpec":
        """The narrowest spec that covers both. ValueError if there is none."""
        if (spec := self.most_specific_common_supertype([other])) is None:
            raise ValueError(f"no spec covers both {self} and {other}")
        return spec

    def _key(self) -> tuple[Any, ...]:
        return self._shape, self._dtype, self._name

    @property
    def _component_specs(self) -> list[Any]:
        return [self]

    def _from_components(self, tensors: Any) -> Any:
        return tensors[0]

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self._shape}, dtype={self._dtype!r}, name={self._name!r})"


def _tensor_class() -> Any:
    # By name, since tensors are defined with shapes.
    return importlib.import_module("headrace._src.core.tensor").Tensor
