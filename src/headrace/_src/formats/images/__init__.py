"""Image files. Decoders give the pixels that TensorFlow's give, and raise ValueError on damage."""

import math

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import exhausted
from headrace._src.base.limits import MOST_SAMPLES


def check_size(*shape: int) -> None:
    if not (samples := math.prod(shape)):
        raise ValueError(f"it must have a pixel, got shape {list(shape)}")
    if samples >= MOST_SAMPLES:
        raise exhausted(
            f"an image must have under {MOST_SAMPLES:,} values, got shape {list(shape)}"
        )


def with_alpha(pixels: Array, alpha: Array | int) -> Array:
    plane = np.broadcast_to(alpha, pixels.shape[:-1]).astype(pixels.dtype)
    return np.concatenate([pixels, plane[..., None]], -1)
