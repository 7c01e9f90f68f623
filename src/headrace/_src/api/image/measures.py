"""Edges of images, and how alike two images are."""

import math
from typing import Any

import numpy as np

from headrace._src.api.idioms import cast, joined, require, size_at, vector
from headrace._src.api.image.colour import convert_image_dtype
from headrace._src.api.image.geometry import as_images, height_and_width
from headrace._src.api.nn.convolutions import depthwise_conv2d
from headrace._src.api.nn.pooling import avg_pool2d
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor

_PIXELS = [-3, -2, -1]


def _batch(image: Any) -> Tensor:
    x = convert(image)
    if x.ndim not in (4, None):
        raise ValueError(f"the images must have 4 dimensions, got the shape {x.shape}")
    return x


def _filtered(x: Tensor, kernels: Tensor) -> Tensor:
    """Each channel through the same kernels, of shape [height, width, 1, count]."""
    return depthwise_conv2d(x, raw.Tile(kernels, vector([1, 1, size_at(x, -1), 1])), 1, "VALID")


def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    """The step to the next row and to the next column, with zeros at the far edge."""
    x = _batch(image)
    down = raw.Pad(x[:, 1:] - x[:, :-1], [[0, 0], [0, 1], [0, 0], [0, 0]])
    return down, raw.Pad(x[:, :, 1:] - x[:, :, :-1], [[0, 0], [0, 0], [0, 1], [0, 0]])


def sobel_edges(image: Any) -> Tensor:
    """The vertical and the horizontal Sobel response, along a new last axis."""
    x, down = convert(image), np.outer([-1, 0, 1], [1, 2, 1])
    kernels = cast(np.stack([down, down.T], -1)[:, :, None], x.dtype)
    padded = raw.MirrorPad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], mode="REFLECT")
    return raw.Reshape(_filtered(padded, kernels), joined(shape_of(x), [2]))


def total_variation(images: Any, name: str | None = None) -> Tensor:
    """The sum of the absolute differences between neighbouring pixels, for each image."""
    x = as_images(images, may_be_empty=True)
    down, across = x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]
    return raw.Sum(raw.Abs(down), _PIXELS) + raw.Sum(raw.Abs(across), _PIXELS)


def _pair(first: Any, second: Any, max_val: Any) -> list[Tensor]:
    """Both images and their range as float32, on one scale."""
    a, b = convert(first), convert(second)
    for axis in _PIXELS:
        agree = size_at(a, axis) == size_at(b, axis)
        require(agree, "the images must have the same height, width and channels")
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, cast(max_val, a.dtype))]


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    x, y, peak = _pair(a, b, max_val)
    error = raw.Mean(raw.SquaredDifference(x, y), _PIXELS)
    return 20 * raw.Log(peak) / math.log(10) - 10 / math.log(10) * raw.Log(error)


def _on_images(operation: Any, x: Tensor) -> Tensor:
    """An operation on a batch, for any number of axes before the image's."""
    result = operation(raw.Reshape(x, joined([-1], shape_of(x)[-3:])))
    return raw.Reshape(result, joined(shape_of(x)[:-3], shape_of(result)[1:]))


def _likeness(
    x: Tensor, y: Tensor, peak: Tensor, size: Any, sigma: Any, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """Maps of the likeness in luminance, and in contrast and structure (Wang and others, 2004)."""
    rows, columns = height_and_width(x)
    require((rows >= size) & (columns >= size), "the images must be as large as the filter")
    offsets = cast(raw.Range(0, size, 1), x.dtype) - cast(size - 1, x.dtype) / 2
    logs = raw.Square(offsets) * (-0.5 / raw.Square(cast(sigma, x.dtype)))
    bell = raw.Softmax(raw.Reshape(logs[:, None] + logs, [1, -1]))
    kernel = raw.Reshape(bell, vector([size, size, 1, 1]))

    def blurred(values: Tensor) -> Tensor:
        return _on_images(lambda batch: _filtered(batch, kernel), values)

    mean_x, mean_y = blurred(x), blurred(y)
    product, squares = 2 * mean_x * mean_y, raw.Square(mean_x) + raw.Square(mean_y)
    covariance = 2 * blurred(x * y) - product
    variances = blurred(raw.Square(x) + raw.Square(y)) - squares
    first, second = raw.Square(k1 * peak), raw.Square(k2 * peak)
    return (product + first) / (squares + first), (covariance + second) / (variances + second)


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: Any = 11,
    filter_sigma: Any = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity of each pair of images, or of each of their windows."""
    x, y, peak = _pair(img1, img2, max_val)
    luminance, structure = _likeness(x, y, peak, filter_size, filter_sigma, k1, k2)
    return raw.Mean(luminance * structure, -1 if return_index_map else _PIXELS)


def _halved(batch: Tensor) -> Tensor:
    # A last window that hangs over the edge averages what it covers, as mirroring would.
    return avg_pool2d(batch, 2, 2, "SAME")


def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Any = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: Any = 11,
    filter_sigma: Any = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """Structural similarity over several scales, each half the last, with a power for each."""
    x, y, peak = _pair(img1, img2, max_val)
    terms = []
    for scale in range(len(power_factors)):
        if scale:
            x, y = _on_images(_halved, x), _on_images(_halved, y)
        luminance, structure = _likeness(x, y, peak, filter_size, filter_sigma, k1, k2)
        is_last = scale == len(power_factors) - 1
        terms.append(raw.Relu(raw.Mean(luminance * structure if is_last else structure, [-3, -2])))
    return raw.Mean(raw.Prod(raw.Pack(terms, axis=-1) ** power_factors, -1), -1)
