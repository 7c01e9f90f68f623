"""Resizing batches of images, one axis at a time.

Coordinates are computed in float32, in TensorFlow's order: in float64, some samples would land
on the other side of a pixel's edge.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base import limits
from headrace._src.opkit import Array, Op, Shape, Spec, Types, dtypes, invalid, op, raw
from headrace._src.opkit.adjoints import as_dtype, call_with, size_of
from headrace._src.opkit.gradients import broadcast_like, convert
from headrace._src.opkit.sampling import (
    across_channels,
    blend,
    image_dims,
    positive_sizes,
    round_half_away,
)
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import FLOATS, REALS, WIDE_FLOATS

_RESIZE = "images: T, size: int32 -> resized_images: float32"
_GRADIENT = "grads: float32, original_image: T -> output: T"
_HALF = np.float32(0.5)
_LEAST_TOTAL = 1000 * np.finfo(np.float32).tiny  # Weights that sum to less are not normalised.
_CUBIC_STEPS = 1024  # Bicubic weights come from a table with this many entries to a pixel.
_MOST_GROWTH = 8  # A compiled gradient has a gather for each output that an input gives to.
_remembered = functools.lru_cache(maxsize=128)

Take = Callable[[Any, Array, int], Any]


class Taps(NamedTuple):
    """Output `j` of an axis is the sum over `k` of `weights[k, j]` times input `indices[k, j]`."""

    indices: Array
    weights: Array
    used: Array | None = None  # False for padding, which must not turn an infinity into NaN.


def _take(x: Array, indices: Array, axis: int) -> Array:
    return x.take(indices, axis).astype(np.float32, copy=False)


def _gather(x: Any, indices: Array, axis: int) -> Any:
    return raw.GatherV2(x, indices.astype(np.int32), axis)


def _traced_float(x: Any) -> Any:
    return x if x.dtype is dtypes.float32 else raw.Cast(x, DstT=dtypes.float32)


def _along(weights: Array, axis: int, channels: int) -> Array:
    return weights[..., None, None] if axis == 1 else across_channels(weights, channels)


def _weighted(x: Any, taps: Taps, axis: int, take: Take = _take) -> Any:
    total: Any = None
    weights = _along(taps.weights, axis, x.shape[3])
    for tap, indices in enumerate(taps.indices):
        term = take(x, indices, axis)
        term *= weights[tap]
        if taps.used is not None:
            term.swapaxes(0, axis)[~taps.used[tap]] = 0
        if tap:
            term += total
        total = term
    return total


def _turned(taps: Taps, length: int) -> Taps:
    """For each of `length` inputs, the outputs that it gave to."""
    sources = taps.indices.T.ravel()
    order, counts = sources.argsort(kind="stable"), np.bincount(sources, minlength=length)
    used = np.arange(counts.max(initial=1))[:, None] < counts
    indices, weights = np.zeros(used.shape, np.intp), np.ones(used.shape, np.float32)
    indices.T[used.T], weights.T[used.T] = order // len(taps.indices), taps.weights.T.ravel()[order]
    return Taps(indices, weights, used)


def _scattered(grads: Any, taps: Taps, axis: int, length: int) -> Any:
    """The transpose of `_weighted`, on an array or a traced value."""
    is_array = isinstance(grads, np.ndarray)
    if 0 in grads.shape:
        return np.zeros((*grads.shape[:axis], length, *grads.shape[axis + 1 :]), grads.dtype)
    take, choose = (np.take, np.where) if is_array else (_gather, raw.SelectV2)
    total, shape = None, (length, 1, 1)[: 4 - axis]
    for indices, weights, used in zip(*_turned(taps, length), strict=True):  # type: ignore[arg-type]
        term = take(grads, indices, axis)
        if (weights != 1).any():
            term = term * weights.reshape(shape)
        term = term if used.all() else choose(used.reshape(shape), term, 0)
        total = term if total is None else total + term
    return total


def _transposed(grads: Any, sizes: Any, taps_for: Callable[..., Taps], *settings: bool) -> Any:
    for axis, length in zip((1, 2), sizes, strict=True):
        grads = _scattered(grads, taps_for(length, grads.shape[axis], *settings), axis, length)
    return grads


def _expand_gradient(defined: Op, taps_for: Callable[..., Taps]) -> None:
    @defined.expand
    def expansion(grads: Any, other: Any, *, align_corners: bool, half_pixel_centers: bool) -> Any:
        sizes = other.known_ints() if defined.reads else other.static[1:3]
        pairs = zip(sizes, grads.static[1:], strict=False)
        is_float32 = {grads.dtype, other.dtype} <= {dtypes.float32, dtypes.int32}
        is_float32 = is_float32 and grads.dtype.is_floating
        if not is_float32 or any(new > _MOST_GROWTH * old for old, new in pairs):
            return None
        return _transposed(grads, sizes, taps_for, align_corners, half_pixel_centers)


def _step(old: int, new: int, align_corners: bool) -> np.float32:
    """The distance between samples, in input pixels."""
    ends = int(align_corners and old > 1 and new > 1)
    return np.float32(old - ends) / np.float32(new - ends)


def _coordinates(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    positions, step = np.arange(new, dtype=np.float32), _step(old, new, align_corners)
    return (positions + _HALF) * step - _HALF if half_pixel_centers else positions * step


def _inside(positions: Array, length: int) -> Array:
    return np.minimum(np.maximum(positions.astype(np.intp), 0), length - 1)


def _normalised(weights: Array, otherwise: Any) -> Array:
    total = functools.reduce(np.add, weights)
    return np.where(abs(total) >= _LEAST_TOTAL, weights * (1 / total), otherwise)


@_remembered
def _linear_taps(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    positions = _coordinates(old, new, align_corners, half_pixel_centers)
    below = np.floor(positions)
    fraction = positions - below
    ends = np.array([below, np.ceil(positions)])
    return Taps(_inside(ends, old), np.array([1 - fraction, fraction]))


def _bilinear(images: Any, size: Any, settings: tuple[bool, bool], take: Take) -> Any:
    _, height, width, channels = images.shape
    rows = _linear_taps(height, size[0], *settings)
    columns = _linear_taps(width, size[1], *settings)
    across = across_channels(columns.weights[1], channels)

    def widened(x: Any) -> Any:
        return blend(take(x, columns.indices[0], 2), take(x, columns.indices[1], 2), across)

    if 2 * size[0] < height:  # Most rows are never read.
        top, bottom = (widened(take(images, indices, 1)) for indices in rows.indices)
    else:
        wide = widened(images)
        top, bottom = (take(wide, indices, 1) for indices in rows.indices)
    return blend(top, bottom, rows.weights[1][:, None, None])


@op(_RESIZE, T=REALS, reads=["size"])
def ResizeBilinear(
    images: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    """Each output pixel blends the four nearest input pixels."""
    sizes = tuple(size.tolist())
    if sizes == images.shape[1:3]:
        return images
    return _bilinear(images, sizes, (align_corners, half_pixel_centers), _take)


@ResizeBilinear.expand
def _bilinear_expand(
    images: Any, size: Any, *, align_corners: bool, half_pixel_centers: bool
) -> Any:
    images, sizes = _traced_float(images), size.known_ints()
    if sizes == images.static[1:3]:
        return raw.Reshape(images, images.static)
    return _bilinear(images, sizes, (align_corners, half_pixel_centers), _gather)


@op(_GRADIENT, T=FLOATS)
def ResizeBilinearGrad(
    grads: Array,
    original_image: Array,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Array:
    """The gradient of ResizeBilinear's images."""
    sizes = original_image.shape[1:3]
    return _transposed(grads, sizes, _linear_taps, align_corners, half_pixel_centers)


@_remembered
def _nearest_taps(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    positions = np.arange(new, dtype=np.float32) + (_HALF if half_pixel_centers else 0)
    positions *= _step(old, new, align_corners)
    chosen = round_half_away(positions) if align_corners else np.floor(positions)
    return Taps(_inside(chosen, old)[None], np.ones((1, new), np.float32))


@op("images: T, size: int32 -> resized_images: T", T=REALS, reads=["size"])
def ResizeNearestNeighbor(
    images: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    """Each output pixel copies one input pixel."""
    rows, columns = (
        _nearest_taps(old, new, align_corners, half_pixel_centers).indices[0]
        for old, new in zip(images.shape[1:3], size.tolist(), strict=True)
    )
    if len(rows) < images.shape[1]:  # Picking columns costs most, so do it on fewer rows.
        return images.take(rows, 1).take(columns, 2)
    return images.take(columns, 2).take(rows, 1)


@ResizeNearestNeighbor.expand
def _nearest_expand(
    images: Any, size: Any, *, align_corners: bool, half_pixel_centers: bool
) -> Any:
    batch, height, width, channels = images.static
    rows, columns = (
        _nearest_taps(old, new, align_corners, half_pixel_centers).indices[0]
        for old, new in zip((height, width), size.known_ints(), strict=True)
    )
    pixels = raw.Reshape(images, [batch, height * width, channels])
    picked = _gather(pixels, (rows[:, None] * width + columns).ravel(), 1)
    return raw.Reshape(picked, [batch, len(rows), len(columns), channels])


@op("grads: T, size: int32 -> output: T", T=REALS, reads=["size"], widen=True)
def ResizeNearestNeighborGrad(
    grads: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    """The gradient of ResizeNearestNeighbor's images, whose height and width are `size`."""
    sizes = tuple(size.tolist())
    return _transposed(grads, sizes, _nearest_taps, align_corners, half_pixel_centers)


@_remembered
def _cubic_taps(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    positions = _coordinates(old, new, align_corners, half_pixel_centers)
    below = np.floor(positions)
    fraction = np.rint((positions - below) * _CUBIC_STEPS).astype(np.float64) / _CUBIC_STEPS
    offsets = np.arange(-1, 3)[:, None]
    x = abs(offsets - fraction)
    a = -0.5 if half_pixel_centers else -0.75
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
    weights = np.where(x <= 1, near, far).astype(np.float32)
    wanted = below.astype(np.intp) + offsets
    indices = _inside(wanted, old)
    if half_pixel_centers:  # The edge is not repeated: what falls outside has no weight.
        weights *= indices == wanted
        weights = _normalised(weights, weights)
    return Taps(indices, weights)


def _bicubic(images: Any, size: Any, settings: tuple[bool, bool], take: Take) -> Any:
    for axis, new in zip((1, 2), size, strict=True):
        images = _weighted(images, _cubic_taps(images.shape[axis], new, *settings), axis, take)
    return images


@op(_RESIZE, T=REALS, reads=["size"])
def ResizeBicubic(
    images: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    """Each output pixel is a cubic fit to the sixteen nearest input pixels."""
    return _bicubic(images, size.tolist(), (align_corners, half_pixel_centers), _take)


@ResizeBicubic.expand
def _bicubic_expand(
    images: Any, size: Any, *, align_corners: bool, half_pixel_centers: bool
) -> Any:
    settings = (align_corners, half_pixel_centers)
    return _bicubic(_traced_float(images), size.known_ints(), settings, _gather)


@op(_GRADIENT, T=WIDE_FLOATS)
def ResizeBicubicGrad(
    grads: Array,
    original_image: Array,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Array:
    """The gradient of ResizeBicubic's images."""
    sizes = original_image.shape[1:3]
    return _transposed(grads, sizes, _cubic_taps, align_corners, half_pixel_centers)


_expand_gradient(ResizeBilinearGrad, _linear_taps)
_expand_gradient(ResizeNearestNeighborGrad, _nearest_taps)
_expand_gradient(ResizeBicubicGrad, _cubic_taps)


@_remembered
def _area_taps(old: int, new: int, align_corners: bool) -> Taps:
    step = _step(old, new, align_corners)
    edges = np.arange(new + 1, dtype=np.float32) * step
    start, end = edges[:-1], edges[1:]
    count = max(int((np.ceil(end) - np.floor(start)).max()), 1)
    cells = np.floor(start) + np.arange(count, dtype=np.float32)[:, None]
    is_cut = cells + 1 > end
    first, later = np.where(is_cut, step, cells + 1 - start), np.where(is_cut, end - cells, 1)
    return Taps(_inside(cells, old), np.where(cells < start, first, later), cells < end)


@op(_RESIZE, T=REALS, reads=["size"])
def ResizeArea(images: Array, size: Array, *, align_corners: bool = False) -> Array:
    """Each output pixel is the mean of the input over the area that it covers."""
    area = np.float32(1)
    for axis in (2, 1):
        old, new = images.shape[axis], int(size[axis - 1])
        images = _weighted(images, _area_taps(old, new, align_corners), axis)
        area *= _step(old, new, align_corners)
    return images * (np.float32(1) / area)


def _lanczos(radius: int) -> tuple[float, Callable[[Array], Array]]:
    def curve(x: Array) -> Array:
        pi = np.float32(np.pi)
        wave = radius * np.sin(pi * x) * np.sin(pi * x / radius) / (pi * pi * x * x)
        return np.where(x <= 1e-3, 1, wave) * (x <= radius)

    return radius, curve


def _keys_cubic(x: Array) -> Array:
    near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
    return np.where(x < 1, near, far) * (x < 2)


def _mitchell_cubic(x: Array) -> Array:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((2 - 7 / 18 * x) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, far) * (x < 2)


# Each filter's radius, and its weight at a distance.
_FILTERS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "lanczos1": _lanczos(1),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
    "gaussian": (1.5, lambda x: np.exp(-2 * x * x) * (x < 1.5)),
    "box": (1, lambda x: np.sign(0.5 - x) / 2 + 0.5),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, _keys_cubic),
    "mitchellcubic": (2, _mitchell_cubic),
}


@_remembered
def _filter_taps(
    old: int, new: int, scale: np.float32, shift: np.float32, name: str, antialias: bool
) -> Taps:
    if not (0 < scale < np.inf and np.isfinite(shift)):
        wanted = "scale must be positive and finite, and translation finite"
        raise invalid(f"{wanted}, got {scale} and {shift}")
    radius, curve = _FILTERS[name.lower()]
    one = np.float32(1)
    step = one / scale
    stretch = max(step, one) if antialias else one
    reach = np.float32(radius) * stretch
    count = int(min(2 * np.ceil(reach) + 1, old))
    limits.check_tensor_size((count, new), 32)
    centres = (np.arange(new, dtype=np.float32) + _HALF) * step + -step * shift
    first = np.ceil(centres - reach - _HALF).clip(0, old - 1)
    last = np.floor(centres + reach - _HALF).clip(0, old - 1)
    is_seen = (centres >= 0) & (centres <= old)
    cells = np.where(is_seen, first, 0) + np.arange(count, dtype=np.float32)[:, None]
    weights = curve(abs((cells + _HALF - centres) * (one / stretch)))
    weights = _normalised(np.where(is_seen & (cells <= last), weights, 0), 0)
    return Taps(_inside(cells, old), weights, cells < old)


@op(
    "images: T, size: int32, scale: float32, translation: float32 -> resized_images: float32",
    T=REALS,
    reads=["size"],
)
def ScaleAndTranslate(
    images: Array,
    size: Array,
    scale: Array,
    translation: Array,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Array:
    """Resampling through a filter. Output pixels that fall outside the input are zero."""
    for axis, new, *placement in zip((1, 2), size.tolist(), scale, translation, strict=True):
        taps = _filter_taps(images.shape[axis], new, *placement, kernel_type, antialias)
        images = _weighted(images, taps, axis)
    return images


@op(
    "grads: T, original_image: T, scale: float32, translation: float32 -> output: T",
    T=Types(dtypes.float32),
)
def ScaleAndTranslateGrad(
    grads: Array,
    original_image: Array,
    scale: Array,
    translation: Array,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Array:
    """The gradient of ScaleAndTranslate's images."""
    for axis, *placement in zip((1, 2), scale, translation, strict=True):
        old = original_image.shape[axis]
        taps = _filter_taps(old, grads.shape[axis], *placement, kernel_type, antialias)
        grads = _scattered(grads, taps, axis, old)
    return grads


@ScaleAndTranslate.check
@ScaleAndTranslateGrad.check
def _check_filter(*, kernel_type: str) -> None:
    if kernel_type.lower() not in _FILTERS:
        raise invalid(f"kernel_type must be one of {', '.join(_FILTERS)}; got {kernel_type!r}")


@ResizeBilinear.check
@ResizeBilinearGrad.check
@ResizeNearestNeighbor.check
@ResizeBicubic.check
@ResizeBicubicGrad.check
def _check_alignment(*, align_corners: bool, half_pixel_centers: bool) -> None:
    if align_corners and half_pixel_centers:
        raise invalid("at most one of align_corners and half_pixel_centers may be set, got both")


def _check_pairs(pairs: tuple[Spec, ...]) -> None:
    for pair in pairs:
        merge(pair.dims(1, "scale and translation")[0], 2, "their length and the number of axes")


@ResizeBilinear.shape
@ResizeNearestNeighbor.shape
@ResizeNearestNeighborGrad.shape
@ResizeBicubic.shape
@ResizeArea.shape
@ScaleAndTranslate.shape
def _resize_shape(images: Spec, size: Spec, *placement: Spec) -> Shape:
    batch, _, _, channels = image_dims(images)
    if channels == 0:
        raise invalid("images must have a channel, got none")
    _check_pairs(placement)
    return (batch, *positive_sizes(size), channels)


@ResizeBilinearGrad.shape
@ResizeBicubicGrad.shape
@ScaleAndTranslateGrad.shape
def _gradient_shape(grads: Spec, original_image: Spec, *placement: Spec) -> Shape:
    batch, _, _, channels = image_dims(grads, "grads")
    _check_pairs(placement)
    return (batch, *image_dims(original_image, "original_image")[1:3], channels)


def _stand_in(like: Any, dtype: Any) -> Any:
    """The gradient ops read only the shape of the original images."""
    return broadcast_like(convert(0, dtype), like)


@ResizeBilinear.gradient("images")
def _bilinear_gradient(grad: Any, like_images: Any, **attrs: Any) -> Any:
    return call_with(ResizeBilinearGrad, attrs, grad, _stand_in(like_images, like_images.dtype))


@ResizeBicubic.gradient("images")
def _bicubic_gradient(grad: Any, like_images: Any, **attrs: Any) -> Any:
    if like_images.dtype not in WIDE_FLOATS.allowed:
        return None
    return call_with(ResizeBicubicGrad, attrs, grad, _stand_in(like_images, like_images.dtype))


@ResizeNearestNeighbor.gradient("images")
def _nearest_gradient(grad: Any, like_images: Any, **attrs: Any) -> Any:
    size = [size_of(like_images, 1), size_of(like_images, 2)]
    return call_with(ResizeNearestNeighborGrad, attrs, grad, size)


@ScaleAndTranslate.gradient("images")
def _scaled_gradient(
    grad: Any, like_images: Any, scale: Any, translation: Any, **attrs: Any
) -> Any:
    images = _stand_in(like_images, dtypes.float32)
    found = call_with(ScaleAndTranslateGrad, attrs, grad, images, scale, translation)
    return as_dtype(found, like_images.dtype)


ResizeBilinearGrad.no_gradient()
