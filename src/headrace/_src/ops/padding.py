"""Borders around a tensor: constant, or mirrored from its edges."""

from typing import Any, Literal

import numpy as np

from headrace._src.opkit import Array, Dimension, Shape, Spec, describe, invalid, op, raw
from headrace._src.opkit.elements import filled, zeros
from headrace._src.opkit.gradients import shape_of
from headrace._src.opkit.shapes import merge, total
from headrace._src.opkit.slicing import along, trace_along
from headrace._src.opkit.types import ANY, INDEX_32, NUMBERS

_Mode = Literal["REFLECT", "SYMMETRIC"]
_PAD = "input: T, paddings: Tpaddings -> output: T"


def _layout(x: Array, paddings: Array) -> tuple[tuple[int, ...], tuple[slice, ...]]:
    """The padded shape, and where `x` lies in it."""
    shape, interior = [], []
    for size, (before, after) in zip(x.shape, paddings.tolist(), strict=True):
        shape.append(before + size + after)
        interior.append(slice(before, before + size))
    return tuple(shape), tuple(interior)


@op(_PAD, T=ANY, Tpaddings=INDEX_32, reads=["paddings"])
def Pad(x: Array, paddings: Array) -> Array:
    shape, interior = _layout(x, paddings)
    if shape == x.shape:
        return x
    result = zeros(shape, x.dtype)
    result[interior] = x
    return result


@op(
    "input: T, paddings: Tpaddings, constant_values: T -> output: T",
    T=ANY,
    Tpaddings=INDEX_32,
    reads=["paddings"],
)
def PadV2(x: Array, paddings: Array, value: Array) -> Array:
    shape, interior = _layout(x, paddings)
    if shape == x.shape:
        return x
    result = filled(shape, value)
    result[interior] = x
    return result


def _axes(x: Spec, paddings: Spec) -> list[tuple[Dimension, Dimension, Dimension]] | None:
    """The size, and the padding before and after, of each axis."""
    rows, columns = paddings.dims(2, "paddings")
    merge(columns, 2, "the length of each padding and 2")
    rank = merge(x.rank, rows, "the rank and the number of paddings")
    if rank is None:
        return None
    amounts = paddings.ints() or (None,) * (2 * rank)
    if any((amount or 0) < 0 for amount in amounts):
        raise invalid(f"paddings must not be negative, got {describe(amounts)}")
    return list(zip(x.dims(rank), amounts[::2], amounts[1::2], strict=True))


@Pad.shape
def _pad_shape(x: Spec, paddings: Spec) -> Shape:
    axes = _axes(x, paddings)
    return None if axes is None else tuple(map(total, axes))


@PadV2.shape
def _pad_value_shape(x: Spec, paddings: Spec, value: Spec) -> Shape:
    value.dims(0, "constant_values")
    return _pad_shape(x, paddings)


@Pad.expand
def _pad_expand(x: Any, paddings: Any) -> Any:
    return raw.PadV2(x, paddings, zeros((), np.dtype(x.dtype.as_numpy_dtype)))


def _mirrored(size: int, before: int, after: int, mode: _Mode) -> tuple[range, range]:
    """The positions in an axis that its two borders copy."""
    edge = int(mode == "REFLECT")
    return range(edge, edge + before)[::-1], range(size - edge - after, size - edge)[::-1]


def _shifted(positions: range, offset: int) -> slice:
    """A falling range as a slice, in which -1 would mean the last position."""
    stop = positions.stop + offset
    return slice(positions.start + offset, stop if stop >= 0 else None, -1)


def _border_pairs(size: int, before: int, after: int, mode: _Mode) -> list[tuple[slice, slice]]:
    """Each border of a padded axis, with the part of that axis that it copies."""
    borders = slice(before), slice(before + size, None)
    pairs = zip(borders, _mirrored(size, before, after, mode), strict=True)
    return [(border, _shifted(source, before)) for border, source in pairs if source]


@op(_PAD, T=ANY, Tpaddings=INDEX_32, reads=["paddings"])
def MirrorPad(x: Array, paddings: Array, *, mode: _Mode) -> Array:
    shape, interior = _layout(x, paddings)
    if shape == x.shape:
        return x
    result = np.empty(shape, x.dtype)
    result[interior] = x
    for axis, (before, after) in enumerate(paddings.tolist()):
        for border, source in _border_pairs(x.shape[axis], before, after, mode):
            result[along(axis, border)] = result[along(axis, source)]
    return result


def _check_mirror(size: Dimension, before: Dimension, after: Dimension, mode: _Mode) -> None:
    if size is not None and max(before or 0, after or 0) > (most := size - (mode == "REFLECT")):
        got = describe((before, after))
        raise invalid(f"{mode} paddings must be at most {most} on an axis of {size}, got {got}")


@MirrorPad.shape
def _mirror_shape(x: Spec, paddings: Spec, *, mode: _Mode) -> Shape:
    for axis in _axes(x, paddings) or ():
        _check_mirror(*axis, mode)
    return _pad_shape(x, paddings)


@MirrorPad.expand
def _mirror_expand(x: Any, paddings: Any, *, mode: _Mode) -> Any:
    # Inner axes first: their borders are the least contiguous, so copy them while x is smallest.
    for axis, (before, after) in reversed(list(enumerate(paddings.constant.tolist()))):
        first, last = _mirrored(x.static[axis], before, after, mode)
        if first or last:
            spans = (first, range(x.static[axis]), last)
            x = raw.ConcatV2([trace_along(x, axis, span) for span in spans if span], axis)
    return x


@op(_PAD, T=NUMBERS, Tpaddings=INDEX_32, reads=["paddings"])
def MirrorPadGrad(x: Array, paddings: Array, *, mode: _Mode) -> Array:
    """Adds each border onto the elements that it mirrors, and drops it."""
    x = x.copy()
    for axis, (before, after) in enumerate(paddings.tolist()):
        size = x.shape[axis] - before - after
        for border, source in _border_pairs(size, before, after, mode):
            x[along(axis, source)] += x[along(axis, border)]
        x = x[along(axis, slice(before, before + size))]
    return x


@MirrorPadGrad.shape
def _mirror_grad_shape(x: Spec, paddings: Spec, *, mode: _Mode) -> Shape:
    if (axes := _axes(x, paddings)) is None:
        return None
    shape = []
    for size, before, after in axes:
        borders = total((before, after))
        shape.append(None if size is None or borders is None else size - borders)
        _check_mirror(shape[-1], before, after, mode)
    return tuple(shape)


@Pad.gradient("input")
@PadV2.gradient("input")
def _pad_gradient(grad: Any, like_input: Any, paddings: Any) -> Any:
    return raw.Slice(grad, paddings[:, 0], shape_of(like_input, paddings.dtype))


MirrorPad.gradient("input")(
    lambda grad, paddings, *, mode: MirrorPadGrad(grad, paddings, mode=mode)
)
MirrorPadGrad.gradient("input")(
    lambda grad, paddings, *, mode: MirrorPad(grad, paddings, mode=mode)
)
