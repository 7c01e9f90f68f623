"""Elements of any dtype: blank ones, and the partly known ones that shape rules pass along."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Shape, Spec, describe, integer_spec

_MOST_CARRIED = 64


def zeros(shape: Sequence[int], held: np.dtype[Any]) -> Array:
    """A new array of zeros, or of empty strings."""
    return np.full(shape, b"", object) if held.kind == "O" else np.zeros(shape, held)


def filled(shape: Sequence[int], value: Array) -> Array:
    """A new array with `value` broadcast to it."""
    result = np.empty(shape, value.dtype)
    result[...] = value
    return result


def lone_element(tensor: Spec, what: str) -> Any:
    """The value, or None, of a scalar for which old graphs may give a vector of one."""
    if tensor.shape not in (None, (), (1,), (None,)):
        raise invalid(f"{what} must be a scalar, got shape {describe(tensor.shape)}")
    return None if tensor.constant is None else tensor.constant.item()


def _is_short(shape: Shape) -> bool:
    if shape is None or len(shape) > 1:
        return False
    return all(size is not None and size <= _MOST_CARRIED for size in shape)


def carry(shape: Shape, sources: Sequence[Spec], move: Callable[..., Array]) -> Spec | Shape:
    """An output of this shape, with whatever is known of its elements.

    Graphs compute shapes by moving the elements of short integer vectors. `move` does that to
    one array for each source, with None for each unknown element.
    """
    dtype = sources[0].dtype
    if (
        (dtype is not dtypes.int32 and dtype is not dtypes.int64)
        or all(each.constant is None and each.partial is None for each in sources)
        or not all(map(_is_short, (shape, *(each.shape for each in sources))))
    ):
        return shape
    moved = move(*(np.array(each.ints(), object).reshape(each.static) for each in sources))
    return integer_spec(dtype, moved.shape, tuple(moved.ravel().tolist()))
