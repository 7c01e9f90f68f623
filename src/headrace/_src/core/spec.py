"""What is known about a tensor before it is computed."""

import math
from typing import Any, TypeAlias

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import invalid

Dimension: TypeAlias = int | None
Dimensions: TypeAlias = tuple[Dimension, ...]
Shape: TypeAlias = Dimensions | None  # None: even the rank is unknown.


class Spec:
    """A dtype, a shape that may be partly unknown, and the value if that is known.

    `partial` holds the elements of an integer scalar or vector of which only some are known,
    such as the shape of a batch.
    """

    __slots__ = ("constant", "dtype", "partial", "shape")

    def __init__(
        self,
        dtype: DType,
        shape: Shape,
        constant: Array | None = None,
        partial: Dimensions | None = None,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.constant = constant
        self.partial = partial

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and None not in self.shape

    @property
    def static(self) -> tuple[int, ...]:
        """The shape, for code that runs only once shapes are known: expansions and lowerings."""
        assert self.is_static
        return self.shape  # type: ignore[return-value]

    @property
    def size(self) -> int | None:
        return math.prod(self.static) if self.is_static else None

    def dims(self, rank: int, what: str = "the input") -> Dimensions:
        """Exactly `rank` dimensions."""
        if self.shape is None:
            return (None,) * rank
        if len(self.shape) != rank:
            raise invalid(f"{what} must have rank {rank}, got shape {describe(self.shape)}")
        return self.shape

    def at_least(self, rank: int, what: str = "the input") -> Shape:
        """The shape, which must have `rank` dimensions or more."""
        if self.shape is not None and len(self.shape) < rank:
            raise invalid(f"{what} must have rank {rank} or more, got shape {describe(self.shape)}")
        return self.shape

    def ints(self) -> Dimensions | None:
        """The elements in order, with None for each unknown one; None if their count is unknown."""
        if self.constant is not None:
            return tuple(self.constant.ravel().tolist())
        if self.partial is not None:
            return self.partial
        size = self.size
        return (None,) * size if size is not None and size <= _MOST_DIMENSIONS else None

    def known_ints(self) -> tuple[int, ...] | None:
        """The elements in order, if all are known."""
        found = self.ints()
        return None if found is None or None in found else found  # type: ignore[return-value]

    def scalar(self, what: str = "the input") -> Any:
        """The one element as a Python value, or None if it is unknown."""
        self.dims(0, what)
        return None if self.constant is None else self.constant.item()

    def admits(self, shape: tuple[int, ...]) -> bool:
        """Whether a tensor of this shape fits."""
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            want is None or want == got for want, got in zip(self.shape, shape, strict=True)
        )

    def __repr__(self) -> str:
        return f"{self.dtype.name}{describe(self.shape)}"


_MOST_DIMENSIONS = 254  # TensorFlow's limit on rank: a longer vector is no shape.


def describe(shape: Shape) -> str:
    """A shape as messages show it."""
    if shape is None:
        return "[...]"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def integer_spec(dtype: DType, shape: tuple[int, ...], elements: Dimensions) -> Spec:
    """The Spec of an integer scalar or vector with some or all of its elements known."""
    if None in elements:
        return Spec(dtype, shape, partial=elements)
    return Spec(dtype, shape, np.array(elements).astype(dtype.as_numpy_dtype).reshape(shape))
