"""Arithmetic on shapes that may be partly unknown."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.core.spec import Dimension, Shape, Spec, describe


def same_as_first(first: Spec, *others: Any) -> Shape:
    """The shape rule of an op whose output is shaped like its first input."""
    return first.shape


def merge(first: Dimension, second: Dimension, what: str = "dimensions") -> Dimension:
    """The size that two dimensions must share."""
    if first is not None and second is not None and first != second:
        raise invalid(f"{what} must be equal, got {first} and {second}")
    return second if first is None else first


def merge_shapes(*shapes: Shape, what: str = "shapes") -> Shape:
    """The shape that several tensors must share."""
    merged = None
    for shape in shapes:
        if merged is None or shape is None:
            merged = shape if merged is None else merged
            continue
        pairs = list(zip(merged, shape, strict=False))
        if len(merged) != len(shape) or any(
            None not in pair and pair[0] != pair[1] for pair in pairs
        ):
            raise invalid(f"{what} must be equal, got {describe(merged)} and {describe(shape)}")
        merged = tuple(b if a is None else a for a, b in pairs)
    return merged


def common_shape(*shapes: Shape) -> Shape:
    """What is known of a tensor that has one of these shapes."""
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len({len(shape) for shape in known}) != 1:
        return None
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*known, strict=True))


def broadcast(*shapes: Shape) -> Shape:
    """The shape that NumPy's broadcasting gives."""
    known = [shape for shape in shapes if shape is not None]
    result = []
    for sizes in itertools.zip_longest(*map(reversed, known), fillvalue=1):
        stretched = set(sizes) - {1, None}
        if len(stretched) > 1:
            raise invalid(f"shapes must broadcast, got {' and '.join(map(describe, known))}")
        result.append(stretched.pop() if stretched else None if None in sizes else 1)
    return tuple(reversed(result)) if len(known) == len(shapes) else None


def normal_axis(axis: int, rank: int, what: str = "the axis") -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        raise invalid(f"{what} must be in [{-rank}, {rank}), got {axis}")
    return axis % rank


def product(sizes: Iterable[Dimension]) -> Dimension:
    listed = list(sizes)
    if 0 in listed:
        return 0
    return None if None in listed else math.prod(size or 0 for size in listed)


def total(sizes: Iterable[Dimension]) -> Dimension:
    listed = list(sizes)
    return None if None in listed else sum(size or 0 for size in listed)


def shape_from(tensor: Spec, what: str = "the shape") -> Shape:
    """The shape that an integer vector holds."""
    tensor.dims(1, what)
    sizes = tensor.ints()
    if sizes is not None and any(size is not None and size < 0 for size in sizes):
        raise invalid(f"{what} must not be negative, got {describe(sizes)}")
    return sizes
