"""Stated limits: above what real models need, and low enough to refuse a bad file quickly."""

import math
from collections.abc import Iterable

from headrace._src.base.errors import exhausted

TENSOR_BYTES = 1 << 35
CONSTANT_BYTES = 1 << 31  # In one stored graph or function. No protobuf file can spell out more.
NODE_COUNT = 2_000_000  # In one function, once its calls are inlined.
FUNCTION_DEPTH = 48  # Calls, branches and loops inside one another.
FUNCTION_VARIANTS = 2048  # What a graph's functions become for other values of their attributes.
LONG_LIST, LISTED_TENSORS = 4096, 1 << 20  # A graph's longer lists of tensors, taken together.
MOST_ITEMS = 1 << 26  # In a TensorList or a TensorArray.
MOST_SAMPLES = 1 << 29  # In all channels and frames of an image. A tiny file can claim any size.
ARCHIVE_BYTES = 1 << 34  # As it is downloaded, and again once unpacked.
ARCHIVE_MEMBERS = 10_000
ARCHIVE_DEPTH = 100  # Folders inside one another.
ARCHIVE_GROWTH, SMALL_ARCHIVE_BYTES = 32, 1 << 28  # Unpacked, it may reach the larger of these.
DECOMPRESSED_BYTES = 1 << 30  # For all the strings of one call, a record, or a table's block.


def check_tensor_size(shape: Iterable[int], item_bytes: int) -> None:
    """Refuse a tensor past the limit before any memory is asked for."""
    dimensions = list(shape)
    if (size := math.prod(dimensions) * item_bytes) > TENSOR_BYTES:
        raise exhausted(
            f"a tensor of shape {dimensions} needs {size:,} bytes; the limit is {TENSOR_BYTES:,}"
        )


def check_constant_size(size: int, what: str) -> None:
    """A few bytes of a file can ask for one value any number of times."""
    if size > CONSTANT_BYTES:
        raise exhausted(f"{what} would take {size:,} bytes; the limit is {CONSTANT_BYTES:,}")


def check_node_count(count: int, when: str = "") -> None:
    if count > NODE_COUNT:
        raise exhausted(f"the graph has {count:,} nodes{when}; the limit is {NODE_COUNT:,}")
