"""Shapes and specs as users see them."""

import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.composite import TypeSpec
from headrace._src.core.spec import Dimension, Dimensions, Shape


class TensorShape:
    """The dimensions of a tensor. Any of them, or even their number, may be unknown."""

    __slots__ = ("_dims",)
    _dims: Shape

    def __init__(self, dims: "TensorShape | Iterable[Dimension] | int | None") -> None:
        if dims is None or isinstance(dims, TensorShape):
            self._dims = None if dims is None else dims._dims
            return
        sizes = dims if isinstance(dims, Iterable) else [dims]
        self._dims = tuple(None if size is None else operator.index(size) for size in sizes)
        if any(size is not None and size < 0 for size in self._dims):
            raise ValueError(f"dimensions must not be negative, got {self._dims}")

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

    def __len__(self) -> int:
        return len(self._known())

    def __bool__(self) -> bool:
        return self._dims is not None

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self._known())

    def __getitem__(self, key: int | slice) -> Any:
        if isinstance(key, slice):
            return TensorShape(None if self._dims is None else self._dims[key])
        return None if self._dims is None else self._dims[key]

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

    def _key(self) -> tuple[Any, ...]:
        return self._shape, self._dtype, self._name

    @property
    def _component_specs(self) -> list[Any]:
        return [self]

    def _from_components(self, tensors: Any) -> Any:
        return tensors[0]

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self._shape}, dtype={self._dtype!r}, name={self._name!r})"
