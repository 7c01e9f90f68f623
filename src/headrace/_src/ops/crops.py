"""Sampling images at places that are given as data: boxes, glimpses and projective transforms."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from headrace._src.base.errors import out_of_range
from headrace._src.opkit import Array, Dimension, DType, Shape, Spec, dtypes, invalid, op, raw
from headrace._src.opkit.adjoints import call_with
from headrace._src.opkit.gradients import no_gradients, shape_of
from headrace._src.opkit.sampling import (
    across_channels,
    blend,
    image_dims,
    positive_sizes,
    round_half_away,
)
from headrace._src.opkit.shapes import merge, shape_from
from headrace._src.opkit.types import FLOATS, INDICES, REALS, WIDE_FLOATS

_CACHED_ELEMENTS = 1 << 15  # Work in pieces of about this size, so that they stay in the cache.


class _Grid:
    """Where the pixels of each crop lie in a batch of images, taken as a list of pixels."""

    def __init__(
        self,
        shape: tuple[int, ...],
        boxes: Array,
        box_ind: Array,
        size: Any,
        method: str,
        divides_first: bool = False,
    ) -> None:
        batch, height, width, self.channels = shape
        boxes, box_ind = boxes.reshape(-1, 4), box_ind.reshape(-1)
        if not np.isfinite(boxes).all():
            raise invalid("boxes must be finite, got an infinity or a NaN")
        if (is_stray := (box_ind < 0) | (box_ind >= batch)).any():
            raise out_of_range(f"box_ind must be in [0, {batch}), got {box_ind[is_stray][0]}")
        rows, self.down, rows_outside = _samples(
            boxes[:, 0], boxes[:, 2], height, size[0], method, divides_first
        )
        self.columns, self.across, columns_outside = _samples(
            boxes[:, 1], boxes[:, 3], width, size[1], method, divides_first
        )
        first_row = box_ind.astype(np.intp)[:, None] * height
        self.rows = [(first_row + each) * width for each in rows]
        self.outside = rows_outside[:, :, None] | columns_outside[:, None]

    def pieces(self) -> Iterator[tuple[slice, slice]]:
        """Ranges of boxes and of rows."""
        count, height, width = self.outside.shape
        rows = max(_CACHED_ELEMENTS // max(width * self.channels, 1), 1)
        boxes = max(rows // height, 1)
        for box in range(0, count, boxes):
            for row in range(0, height, rows):
                yield slice(box, box + boxes), slice(row, row + rows)

    def corners(self, boxes: slice = slice(None), rows: slice = slice(None)) -> list[Array]:
        """The top left, top right, bottom left and bottom right pixels; or just the nearest."""
        return [y[boxes, rows, None] + x[boxes, None] for y in self.rows for x in self.columns]


def _samples(
    start: Array, end: Array, length: int, count: int, method: str, divides_first: bool
) -> tuple[list[Array], Array, Array]:
    """Along one axis of each box: the pixels to read, the second's share, and what lies outside."""
    start, end, last = start[:, None], end[:, None], np.float32(length - 1)
    if count > 1:
        gaps = np.float32(count - 1)
        step = (end - start) * (last / gaps) if divides_first else (end - start) * last / gaps
        positions = start * last + np.arange(count, dtype=np.float32) * step
    else:
        positions = (start + end) * (last / np.float32(2))
    outside = ~((positions >= 0) & (positions <= last))
    positions[outside] = 0
    below = np.floor(positions)
    ends = [round_half_away(positions)] if method == "nearest" else [below, np.ceil(positions)]
    return [each.astype(np.intp) for each in ends], positions - below, outside


def _pixels(images: Array) -> Array:
    """One row for each pixel. It is contiguous, or `take` would copy it on every call."""
    batch, height, width, channels = images.shape
    return np.ascontiguousarray(images).reshape(batch * height * width, channels)


def _read(pixels: Array, places: Array) -> Array:
    return pixels.take(places, 0).astype(np.float32, copy=False)


@op(
    "image: T, boxes: float32, box_ind: int32, crop_size: int32 -> crops: float32",
    T=REALS,
    reads=["crop_size"],
)
def CropAndResize(
    image: Array,
    boxes: Array,
    box_ind: Array,
    crop_size: Array,
    *,
    method: Literal["bilinear", "nearest"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> Array:
    """Each box, whose corners are fractions of its image, resampled to one size."""
    grid, pixels = _Grid(image.shape, boxes, box_ind, crop_size.tolist(), method), _pixels(image)
    if method == "nearest":
        crops = _read(pixels, grid.corners()[0])
    else:
        crops = np.empty((*grid.outside.shape, grid.channels), np.float32)
        across = across_channels(grid.across[:, None], grid.channels)
        for some, rows in grid.pieces():
            corners = [_read(pixels, places) for places in grid.corners(some, rows)]
            top = blend(corners[0], corners[1], across[some])
            bottom = blend(corners[2], corners[3], across[some])
            bottom -= top
            bottom *= grid.down[some, rows, None, None]
            np.add(top, bottom, out=crops[some, rows])
    _pixels(crops)[grid.outside.ravel().nonzero()[0]] = extrapolation_value
    return crops


def _box_count(boxes: Spec, box_ind: Spec) -> Dimension:
    if boxes.size == 0 and box_ind.size == 0:  # With no boxes, any shape will do.
        return 0
    count, corners = boxes.dims(2, "boxes")
    merge(corners, 4, "the columns of boxes and a box's coordinates")
    return merge(count, box_ind.dims(1, "box_ind")[0], "the lengths of boxes and box_ind")


@CropAndResize.shape
def _crop_shape(image: Spec, boxes: Spec, box_ind: Spec, crop_size: Spec) -> Shape:
    channels = image_dims(image, "image")[3]
    return (_box_count(boxes, box_ind), *positive_sizes(crop_size, 2, "crop_size"), channels)


@op(
    "grads: float32, boxes: float32, box_ind: int32, image_size: int32 -> output: T",
    T=WIDE_FLOATS | dtypes.float16,
    reads=["image_size"],
)
def CropAndResizeGradImage(
    grads: Array,
    boxes: Array,
    box_ind: Array,
    image_size: Array,
    *,
    T: DType,
    method: Literal["bilinear", "nearest"] = "bilinear",
) -> Array:
    """The gradient of CropAndResize's image."""
    shape = tuple(image_size.tolist())
    grid = _Grid(shape, boxes, box_ind, grads.shape[1:3], method)
    shares = [np.where(grid.outside[..., None], 0, grads)]
    if method == "bilinear":
        down, across = grid.down[:, :, None, None], grid.across[:, None, :, None]
        shares = [shares[0] * y * x for y in (1 - down, down) for x in (1 - across, across)]
    result = np.zeros(shape, np.result_type(T.as_numpy_dtype, np.float32))
    for places, share in zip(grid.corners(), shares, strict=True):
        elements = places[..., None] * grid.channels + np.arange(grid.channels)
        np.add.at(result.ravel(), elements.ravel(), share.ravel())  # It is quick only when flat.
    return result


def _check_crop_gradient(grads: Spec, boxes: Spec, box_ind: Spec, channels: Dimension) -> Dimension:
    dims = image_dims(grads, "grads")
    merge(dims[3], channels, "the channels of grads and of the image")
    return merge(dims[0], _box_count(boxes, box_ind), "the lengths of grads and boxes")


@CropAndResizeGradImage.shape
def _image_gradient_shape(grads: Spec, boxes: Spec, box_ind: Spec, image_size: Spec) -> Shape:
    dims = image_dims(Spec(grads.dtype, shape_from(image_size, "image_size")), "the image")
    _check_crop_gradient(grads, boxes, box_ind, dims[3])
    return dims


@op("grads: float32, image: T, boxes: float32, box_ind: int32 -> output: float32", T=REALS)
def CropAndResizeGradBoxes(
    grads: Array,
    image: Array,
    boxes: Array,
    box_ind: Array,
    *,
    method: Literal["bilinear"] = "bilinear",
) -> Array:
    """The gradient of CropAndResize's boxes."""
    # The slope jumps at each pixel, so places must be rounded as TensorFlow rounds them here.
    grid = _Grid(image.shape, boxes, box_ind, grads.shape[1:3], method, divides_first=True)
    pixels = _pixels(image)
    top_left, top_right, bottom_left, bottom_right = (_read(pixels, at) for at in grid.corners())
    down, across = grid.down[:, :, None, None], grid.across[:, None, :, None]
    slopes = {
        1: blend(bottom_left - top_left, bottom_right - top_right, across),
        2: blend(top_right - top_left, bottom_right - bottom_left, down),
    }
    result = np.empty((len(grads), 4), np.float32)
    for axis, slope in slopes.items():
        moves = np.where(grid.outside, 0, (slope * grads).sum(3)).sum(3 - axis)
        count = grads.shape[axis]
        towards_end = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
        shares = np.array([1 - towards_end, towards_end]) * (image.shape[axis] - 1)
        result[:, axis - 1 :: 2] = moves @ shares.T
    return result


@CropAndResizeGradBoxes.shape
def _box_gradient_shape(grads: Spec, image: Spec, boxes: Spec, box_ind: Spec) -> Shape:
    return (_check_crop_gradient(grads, boxes, box_ind, image_dims(image, "image")[3]), 4)


def _background(image: Array, shape: tuple[int, ...], noise: str) -> Array:
    """What shows where a glimpse passes the edge: zeros, or noise in the image's own range."""
    if noise == "zero":
        return np.zeros(shape, np.float32)
    random = np.random.default_rng()
    if noise == "uniform":
        return image.min() + random.random(shape) * np.ptp(image)
    drawn = image.mean((0, 1)) + random.standard_normal(shape) * image.std((0, 1))
    return drawn.clip(image.min((0, 1)), image.max((0, 1)))


def _glimpse_op(name: str, always_centres_window: bool) -> None:
    @op(
        "input: float32, size: int32, offsets: float32 -> glimpse: float32",
        name=name,
        reads=["size"],
    )
    def extract(
        input: Array,
        size: Array,
        offsets: Array,
        *,
        centered: bool = True,
        normalized: bool = True,
        uniform_noise: bool = True,
        noise: str = "uniform",
    ) -> Array:
        """One window from each image."""
        extent = np.array(input.shape[1:3], np.float32)
        corners = offsets * extent if normalized else offsets
        centres_window = always_centres_window or (centered and normalized)
        if centered:
            corners = (corners / 2 if centres_window else corners) + extent / 2
        if centres_window:
            corners = corners - size.astype(np.float32) / 2
        if not np.isfinite(corners).all():
            raise invalid("offsets must be finite, got an infinity or a NaN")
        noise = noise or ("uniform" if uniform_noise else "gaussian")
        result = np.empty((len(input), *size.tolist(), input.shape[3]), np.float32)
        for image, glimpse, (top, left) in zip(input, result, corners.tolist(), strict=True):
            top, left, (height, width, _) = int(top), int(left), glimpse.shape
            seen = image[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
            if seen.size != glimpse.size:
                glimpse[...] = _background(image, glimpse.shape, noise)
            if seen.size:
                glimpse[max(-top, 0) :, max(-left, 0) :][: len(seen), : seen.shape[1]] = seen
        return result

    extract.check(_check_noise)
    extract.shape(_glimpse_shape)


def _check_noise(*, uniform_noise: bool, noise: str) -> None:
    if noise not in ("", "uniform", "gaussian", "zero"):
        raise invalid(f"noise must be uniform, gaussian or zero, got {noise!r}")
    if uniform_noise and noise not in ("", "uniform"):
        raise invalid(f"with uniform_noise, noise must be uniform, got {noise!r}")


def _glimpse_shape(input: Spec, size: Spec, offsets: Spec) -> Shape:
    batch, _, _, channels = image_dims(input, "input")
    count, axes = offsets.dims(2, "offsets")
    merge(axes, 2, "the columns of offsets and the number of axes")
    merge(size.dims(1, "size")[0], 2, "the length of size and the number of axes")
    batch = merge(batch, count, "the lengths of input and offsets")
    return (batch, *(shape_from(size, "size") or (None, None)), channels)


_glimpse_op("ExtractGlimpse", always_centres_window=True)
_glimpse_op("ExtractGlimpseV2", always_centres_window=False)


def _folded(x: Array, length: int, fill_mode: str) -> Array:
    """Coordinates brought into the image, as the fill mode says."""
    if fill_mode == "CONSTANT":
        return x
    last = length - 1
    if fill_mode == "REFLECT":
        period = 2 * length
        rest = x - period * np.trunc(x / period)
        before = np.where(rest < -length, rest + period, -rest - 1)
        x = np.where(x < 0, before, np.where(rest >= length, period - rest - 1, rest))
    elif fill_mode == "WRAP" and last:
        turns = np.trunc(x / last) - (x < 0)  # TensorFlow counts turns by `last`, not `length`.
        x = np.where((x < 0) | (x > last), x - length * turns, x)
    return x.clip(0, last)


_TRANSFORM_TYPES = FLOATS | INDICES | dtypes.uint8
_NO_FILL = np.zeros((), np.float32)


@op(
    "images: dtype, transforms: float32, output_shape: int32, fill_value: float32"
    " -> transformed_images: dtype",
    dtype=_TRANSFORM_TYPES,
    reads=["output_shape"],
)
def ImageProjectiveTransformV3(
    images: Array,
    transforms: Array,
    output_shape: Array,
    fill_value: Array = _NO_FILL,
    *,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Array:
    """Each output pixel is read from where a 3x3 matrix, whose last entry is 1, sends it."""
    batch, height, width, channels = images.shape
    rows, columns = (np.arange(count, dtype=np.float32) for count in output_shape.tolist())

    def mapped(by_column: Array, by_row: Array, constant: Any) -> Array:
        return by_column * columns + by_row * rows[:, None] + constant

    entries = transforms.T[:, :, None, None]
    depth = mapped(entries[6], entries[7], 1)
    x = _folded(mapped(*entries[:3]) / depth, width, fill_mode)
    y = _folded(mapped(*entries[3:6]) / depth, height, fill_mode)
    fill = fill_value.astype(images.dtype)
    pixels = np.concatenate([_pixels(images), np.full((1, channels), fill)])
    first_row = np.arange(batch)[:, None, None] * height

    def places(row: Array, column: Array) -> Array:
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        found = (first_row + row.astype(np.intp)) * width + column.astype(np.intp)
        return np.where(is_inside, found, -1)

    def between(low: Array, high: Array, at: Array, below: Array) -> Array:
        low *= across_channels(below + 1 - at, channels)
        return low + high * across_channels(at - below, channels)

    if interpolation == "NEAREST":
        result = pixels.take(places(round_half_away(y), round_half_away(x)), 0)
    else:
        top, left = np.floor(y), np.floor(x)
        upper, lower = (
            between(_read(pixels, places(row, left)), _read(pixels, places(row, left + 1)), x, left)
            for row in (top, top + 1)
        )
        result = between(upper, lower, y, top).astype(images.dtype, copy=False)
    result[np.broadcast_to(depth == 0, result.shape[:3])] = fill
    return result


ImageProjectiveTransformV2 = op(
    "images: dtype, transforms: float32, output_shape: int32 -> transformed_images: dtype",
    name="ImageProjectiveTransformV2",
    dtype=_TRANSFORM_TYPES,
    reads=["output_shape"],
)(ImageProjectiveTransformV3.kernel)


@ImageProjectiveTransformV2.check
@ImageProjectiveTransformV3.check
def _check_transform(*, interpolation: str, fill_mode: str) -> None:
    if interpolation not in ("NEAREST", "BILINEAR"):
        raise invalid(f"interpolation must be NEAREST or BILINEAR, got {interpolation!r}")
    if fill_mode not in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"):
        raise invalid(f"fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, got {fill_mode!r}")


@ImageProjectiveTransformV2.shape
@ImageProjectiveTransformV3.shape
def _transform_shape(images: Spec, transforms: Spec, output_shape: Spec, *fill: Spec) -> Shape:
    batch, _, _, channels = images.dims(4, "images")
    count, entries = transforms.dims(2, "transforms")
    merge(entries, 8, "the columns of transforms and a transform's entries")
    if count not in (1, None):
        batch = merge(batch, count, "the lengths of images and transforms")
    for value in fill:
        value.dims(0, "fill_value")
    return (batch, *positive_sizes(output_shape, 2, "output_shape"), channels)


@CropAndResize.gradient("image")
def _image_gradient(grad: Any, like_image: Any, boxes: Any, box_ind: Any, *, method: str) -> Any:
    if (dtype := like_image.dtype) is dtypes.bfloat16:
        return None
    return CropAndResizeGradImage(
        grad, boxes, box_ind, shape_of(like_image), T=dtype, method=method
    )


@CropAndResize.gradient("boxes")
def _boxes_gradient(grad: Any, image: Any, boxes: Any, box_ind: Any) -> Any:
    """As in TensorFlow, it is that of bilinear sampling whatever the method."""
    return CropAndResizeGradBoxes(grad, image, boxes, box_ind)


@ImageProjectiveTransformV2.gradient("images")
@ImageProjectiveTransformV3.gradient("images")
def _transform_gradient(grad: Any, like_images: Any, transforms: Any, **attrs: Any) -> Any:
    """TensorFlow's estimate: the gradient is itself resampled, by the inverse transform."""
    matrices = raw.Reshape(raw.PadV2(transforms, [(0, 0), (0, 1)], 1), [-1, 3, 3])
    entries = raw.Reshape(raw.MatrixInverse(matrices), [-1, 9])
    inverse, size = entries[:, :8] / entries[:, 8:], shape_of(like_images)[1:3]
    return call_with(ImageProjectiveTransformV2, attrs, grad, inverse, size)


no_gradients("ExtractGlimpse")
