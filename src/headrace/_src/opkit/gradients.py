"""What gradient rules share. A rule is written in ops, so that it can be differentiated in turn."""

import functools
from typing import Any

from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.static import (
    dims_of,
    filled_like,
    full_dims,
    rank_of,
    shape_of,
    sizes_of,
    static_value,
)

__all__ = [
    "IndexedSlices",
    "conjugate",
    "convert",
    "dims_of",
    "filled_like",
    "full_dims",
    "rank_of",
    "shape_of",
    "sizes_of",
    "static_value",
    "unbroadcast",
]


def conjugate(x: Any) -> Any:
    return raw.Conj(x) if x.dtype.is_complex else x


def unbroadcast(gradient: Any, like: Any) -> Any:
    """The gradient of an operand shaped `like`, from that of what it was broadcast to."""
    wide, narrow = dims_of(gradient), dims_of(like)
    if wide is None or narrow is None or (axes := _summed_axes(wide, narrow)) is None:
        shape = shape_of(like)
        found, _ = raw.BroadcastGradientArgs(shape, shape_of(gradient))
        return raw.Reshape(raw.Sum(gradient, found), shape)
    if not axes:
        return gradient
    if len(wide) - len(axes) == len(narrow):
        return raw.Sum(gradient, axes)
    return raw.Reshape(raw.Sum(gradient, axes), shape_of(like))


@functools.lru_cache(1024)
def _summed_axes(wide: tuple[Any, ...], narrow: tuple[Any, ...]) -> tuple[int, ...] | None:
    """None if only the running program can tell."""
    if None in narrow:
        return None
    extra = len(wide) - len(narrow)
    pairs = enumerate(zip(wide[extra:], narrow, strict=True), extra)
    return (*range(extra), *(axis for axis, (big, small) in pairs if small == 1 and big != 1))
