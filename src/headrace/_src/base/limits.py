"""Stated limits: above what real models need, and low enough to refuse a bad file quickly."""

import math
from collections.abc import Iterable

from headrace._src.base.errors import exhausted

TENSOR_BYTES = 1 << 35
NODE_COUNT = 2_000_000  # In one function, once its calls are inlined.
FUNCTION_DEPTH = 48  # Calls, branches and loops inside one another.
MOST_ITEMS = 1 << 26  # In a TensorList or a TensorArray.
MOST_SAMPLES = 1 << 29  # In all channels and frames of an image. A tiny file can claim any size.
ARCHIVE_BYTES = 1 << 34  # As it is downloaded, and again once unpacked.
ARCHIVE_MEMBERS = 100_000
DECOMPRESSED_BYTES = 1 << 30  # For all the strings of one call.


def check_tensor_size(shape: Iterable[int], item_bytes: int) -> None:
    """Refuse a tensor past the limit before any memory is asked for."""
    dimensions = list(shape)
    if (size := math.prod(dimensions) * item_bytes) > TENSOR_BYTES:
        raise exhausted(
            f"a tensor of shape {dimensions} needs {size:,} bytes; the limit is {TENSOR_BYTES:,}"
        )
