"""What TensorLists, TensorArrays and queues share: taking tensors apart and joining them."""

import itertools
from collections.abc import Sequence

import numpy as np

from headrace._src.base import limits
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Shape, describe
from headrace._src.opkit.elements import zeros


def check_dtype(held: DType, wanted: DType) -> None:
    if held is not wanted:
        raise invalid(f"the elements must be {wanted.name}, got {held.name}")


def check_element(wanted: Shape, shape: tuple[int, ...]) -> None:
    """Refuse an element whose shape does not fit. This runs in every step of a loop."""
    if wanted is None or wanted == shape:
        return
    if len(wanted) == len(shape):
        for want, got in zip(wanted, shape, strict=False):
            if want != got and want is not None:
                break
        else:
            return
    raise invalid(f"an element must have the shape {describe(wanted)}, got {describe(shape)}")


def is_full(shape: Shape) -> bool:
    return shape is not None and None not in shape


def full_shape(shape: Shape) -> tuple[int, ...]:
    """The shape of an element that was never set."""
    if not is_full(shape):
        raise invalid(
            f"the shape of the elements must be known where none is set, got {describe(shape)}"
        )
    return shape  # type: ignore[return-value]


def blank(shape: Shape, dtype: DType) -> Array:
    """What an element that was never set reads as."""
    sizes = full_shape(shape)
    limits.check_tensor_size(sizes, dtype.size)
    return zeros(sizes, numpy_dtype(dtype))


def unstacked(tensor: Array) -> list[Array]:
    """Views of the slices along the first axis."""
    if tensor.ndim > 1:
        return list(tensor)
    return [tensor[index, ...] for index in range(len(tensor))]


def stacked(items: Sequence[Array]) -> Array:
    """One or more arrays, which must have one shape, along a new first axis."""
    shape = items[0].shape
    if others := {item.shape for item in items} - {shape}:
        check_element(shape, others.pop())
    limits.check_tensor_size((len(items), *shape), items[0].itemsize)
    return np.concatenate(items, 0 if shape else None).reshape(len(items), *shape)


def split(tensor: Array, lengths: Array) -> list[Array]:
    """Views of consecutive runs along the first axis."""
    sizes = lengths.tolist()
    if min(sizes, default=0) < 0 or sum(sizes) != len(tensor):
        raise invalid(
            f"the lengths must not be negative and must sum to {len(tensor)}, got {lengths}"
        )
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [tensor[start:stop] for start, stop in bounds]


def check_rows(inner: Shape, items: Sequence[Array]) -> Shape:
    """The shape after the first axis, which must fit `inner` and be the same in all items."""
    for shape in {item.shape for item in items}:
        if not shape:
            raise invalid("elements must have rank 1 or more to be concatenated, got a scalar")
        check_element(None if inner is None else (None, *inner), shape)
        inner = shape[1:]
    return inner


def concatenated(items: Sequence[Array]) -> tuple[Array, Array]:
    """One or more arrays that `check_rows` has passed, joined; and the length of each."""
    lengths = [len(item) for item in items]
    limits.check_tensor_size((sum(lengths), *items[0].shape[1:]), items[0].itemsize)
    return np.concatenate(items), np.array(lengths, np.int64)
