"""What pooling ops and their gradients share.

A pool's window covers every axis after the batch, the channels too, in the tensor's own order.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core.spec import Dimensions, Spec
from headrace._src.opkit import windows
from headrace._src.opkit.windows import Ints, Slide, Window

TIE_DISTANCE = 1e-5  # In three dimensions, an input this near a maximum shares its gradient.


def _slide(strides: Ints, padding: str, explicit: Ints) -> Slide:
    return Slide(strides[1:], (1,) * (len(strides) - 1), padding, windows.pairs(explicit)[1:])


@functools.lru_cache(maxsize=1024)
def window_of(shape: Ints, ksize: Ints, strides: Ints, padding: str, explicit: Ints = ()) -> Window:
    return _slide(strides, padding, explicit).over(shape[1:], ksize[1:])


def check_attributes(rank: int, attrs: Mapping[str, Any]) -> None:
    data_format, explicit = attrs.get("data_format", "NHWC"), attrs.get("explicit_paddings", ())
    if data_format == "NCHW_VECT_C":
        raise unimplemented("data_format may be NHWC or NCHW, got NCHW_VECT_C")
    if "ksize" not in attrs:
        return
    ksize, strides = attrs["ksize"], attrs["strides"]
    windows.check_steps("ksize", ksize, rank)
    windows.check_steps("strides", strides, rank)
    windows.check_explicit(attrs["padding"], explicit, rank, data_format)
    got = f"got ksize {list(ksize)} and strides {list(strides)}"
    if ksize[0] != 1 or strides[0] != 1:
        raise unimplemented(f"a pool cannot move along the batch, {got}")
    _, taps, depth = windows.split(ksize, data_format)
    _, steps, depth_step = windows.split(strides, data_format)
    # TensorFlow's kernel would ignore such strides, while its shape function honours them.
    if depth != depth_step or (depth > 1 and max(taps + steps) > 1):
        raise unimplemented(f"a pool moves either in space or over whole runs of channels, {got}")
    if any(max(pair) >= size for pair, size in zip(windows.pairs(explicit), ksize, strict=False)):
        raise invalid(f"padding must be smaller than the window, got {list(explicit)}")


def check_2d(**attrs: Any) -> None:
    check_attributes(4, attrs)


def check_3d(**attrs: Any) -> None:
    check_attributes(5, attrs)


def pooled_shape(x: Spec, attrs: Mapping[str, Any]) -> Dimensions:
    ksize, data_format = attrs["ksize"], attrs.get("data_format", "NHWC")
    shape = x.dims(len(ksize))
    depth, run = windows.split(shape, data_format)[2], windows.split(ksize, data_format)[2]
    if depth is not None and depth % run:
        raise unimplemented(f"the window must divide the depth, got {run} and {depth}")
    slide = _slide(attrs["strides"], attrs["padding"], attrs.get("explicit_paddings", ()))
    return (shape[0], *slide.output_sizes(shape[1:], ksize[1:]))


def given_window(ksize: Spec, strides: Spec, attrs: Mapping[str, Any]) -> dict[str, Any] | None:
    """The attributes of a V2 op with its last two inputs among them, if those are known."""
    found = {"ksize": ksize.known_ints(), "strides": strides.known_ints()}
    if None in found.values():
        return None
    check_attributes(4, complete := {**attrs, **found})
    return complete


def coverage(window: Window) -> Array:
    """How many inputs each window holds, shaped to broadcast against the output."""
    counts = np.ones((), np.int64)
    for axis in window:
        starts = np.arange(axis.outputs if axis.before or axis.after else 1) * axis.stride
        ends = np.minimum(starts + (axis.taps - axis.before), axis.size)
        counts = np.multiply.outer(counts, ends - np.maximum(starts - axis.before, 0))
    return counts


def flat_positions(shape: Ints) -> Array:
    return np.arange(np.prod(shape), dtype=np.int64).reshape(shape)


def first_maxima(x: Array, window: Window) -> tuple[Array, Array]:
    """Each window's maximum and its flat position. A NaN wins only if it comes first."""
    shape, positions = (len(x), *windows.output_sizes(window)), flat_positions(x.shape)
    best, where = np.zeros(shape, x.dtype), np.full(shape, -1, np.int64)
    for _, outputs, inputs in windows.overlaps(window):
        is_better = (x[inputs] > best[outputs]) | (where[outputs] < 0)
        np.copyto(best[outputs], x[inputs], where=is_better)
        np.copyto(where[outputs], positions[inputs], where=is_better)
    return best, where


def scattered(shape: Ints, positions: Array, values: Array) -> Array:
    """Zeros, with each value added at its flat position."""
    result = np.zeros(shape, values.dtype)
    np.add.at(result.reshape(-1), positions.ravel(), values.ravel())
    return result
