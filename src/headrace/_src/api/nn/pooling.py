"""The greatest or the mean of each window."""

from typing import Any

import numpy as np

from headrace._src.api.idioms import by_default, named
from headrace._src.api.nn.blocks import with_space_to_batch
from headrace._src.api.nn.layouts import op_format, padding_attrs, per_axis, with_height
from headrace._src.api.random.seeds import seed_attrs
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


def _pool(
    kind: str, count: int | None, input: Any, ksize: Any, strides: Any, padding: Any, layout: Any
) -> Tensor:
    x = convert(input)
    if count is None:
        if x.ndim is None and layout is None:
            raise ValueError("the rank of the input must be known, or data_format given")
        count = (len(layout) if x.ndim is None else x.ndim) - 2
    attrs = {
        "data_format": op_format(count, layout),
        "ksize": per_axis(ksize, count, layout, "ksize"),
        "strides": per_axis(strides, count, layout, "strides"),
        **padding_attrs(padding, count, layout),
    }
    operation = getattr(raw, f"{kind}3D" if count == 3 else kind)
    if count == 1:
        return with_height(lambda tall: operation(tall, **attrs), x, layout)
    if operation is raw.MaxPool and isinstance(input, np.ndarray):
        x = by_default(input, dtypes.float32)
    return operation(x, **attrs)


def max_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The greatest element of each window over 1, 2 or 3 spatial axes."""
    return _pool("MaxPool", None, input, ksize, strides, padding, data_format)


def max_pool1d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NWC",
    name: str | None = None,
) -> Tensor:
    """The greatest element of each window of sequences."""
    return _pool("MaxPool", 1, input, ksize, strides, padding, data_format)


def max_pool2d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The greatest element of each window of images."""
    return _pool("MaxPool", 2, input, ksize, strides, padding, data_format)


def max_pool3d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """The greatest element of each window of volumes."""
    return _pool("MaxPool", 3, input, ksize, strides, padding, data_format)


def avg_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of each window over 1, 2 or 3 spatial axes."""
    return _pool("AvgPool", None, input, ksize, strides, padding, data_format)


def avg_pool1d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of sequences."""
    return _pool("AvgPool", 1, input, ksize, strides, padding, data_format)


def avg_pool2d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of images."""
    return _pool("AvgPool", 2, input, ksize, strides, padding, data_format)


def avg_pool3d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of volumes."""
    return _pool("AvgPool", 3, input, ksize, strides, padding, data_format)


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Pooling of the type "MAX" or "AVG", whose windows may have holes."""
    kinds, count = {"MAX": "MaxPool", "AVG": "AvgPool"}, len(window_shape)
    if pooling_type not in kinds:
        raise ValueError(f"pooling_type must be 'MAX' or 'AVG', got {pooling_type!r}")
    steps, rates = (np.ones(count, int) if x is None else np.array(x) for x in (strides, dilations))
    if steps.shape != (count,) or rates.shape != (count,) or min(*steps, *rates) < 1:
        raise ValueError(f"strides and dilations must each be {count} positive numbers")
    if rates.max() > 1 and (steps.max() > 1 or padding == "SAME"):
        raise ValueError("dilations above 1 need strides of 1 and 'VALID' padding")
    if (steps > np.array(window_shape)).any():
        raise ValueError(f"strides must not exceed the window, got {strides} and {window_shape}")

    def pooled(x: Tensor, _: int, how: str) -> Tensor:
        return _pool(kinds[pooling_type], count, x, window_shape, steps, how, data_format)

    return with_space_to_batch(input, rates.tolist(), padding, pooled, data_format=data_format)


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> Any:
    """The greatest element of each window, and its index in the flattened image."""
    if data_format != "NHWC":
        raise ValueError(f"data_format must be 'NHWC', got {data_format!r}")
    results = raw.MaxPoolWithArgmax(
        input,
        ksize=per_axis(ksize, 2, data_format, "ksize"),
        strides=per_axis(strides, 2, data_format, "strides"),
        padding=padding,
        Targmax=output_dtype,
        include_batch_in_index=include_batch_in_index,
    )
    return named(raw.MaxPoolWithArgmax, results)


def _fractional(
    operation: Any, value: Any, ratios: Any, pseudo_random: bool, overlapping: bool, seed: int
) -> Any:
    if not isinstance(ratios, list | tuple):
        ratios = [ratios]
    if len(ratios) not in (1, 2, 4):
        raise ValueError(f"pooling_ratio must have 1, 2 or 4 values, got {len(ratios)}")
    if len(ratios) < 4:
        ratios = [1.0, ratios[0], ratios[-1], 1.0]
    if min(ratios) < 1 or ratios[0] != 1 or ratios[3] != 1:
        raise ValueError(f"pooling_ratio must be at least 1, and 1 at both ends, got {ratios}")
    seeded = {"deterministic": True, **seed_attrs(seed)} if seed else {}
    results = operation(
        value, pooling_ratio=ratios, pseudo_random=pseudo_random, overlapping=overlapping, **seeded
    )
    return named(operation, results)


def fractional_max_pool(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: bool = False,
    overlapping: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> Any:
    """The greatest element in cells of random sizes, and the cells' row and column edges."""
    return _fractional(
        raw.FractionalMaxPool, value, pooling_ratio, pseudo_random, overlapping, seed
    )


def fractional_avg_pool(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: bool = False,
    overlapping: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> Any:
    """The mean in cells of random sizes, and the cells' row and column edges."""
    return _fractional(
        raw.FractionalAvgPool, value, pooling_ratio, pseudo_random, overlapping, seed
    )
