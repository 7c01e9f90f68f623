"""Functions that go between layers."""

import math
from typing import Any

import numpy as np

from headrace._src.api.idioms import cast, named
from headrace._src.api.overrides import elementwise
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.registry import raw
from headrace._src.core.static import sizes_of
from headrace._src.core.tensor import Tensor

# Rounded as TensorFlow rounds them, which shows in float64.
_CUBIC, _ROOT_OF_HALF = np.array([0.044715, math.sqrt(0.5)], np.float32).tolist()


@elementwise
def relu(features: Any, name: str | None = None) -> Tensor:
    """Negative elements become zero."""
    return raw.Relu(features)


@elementwise
def relu6(features: Any, name: str | None = None) -> Tensor:
    """Each element limited to [0, 6]."""
    return raw.Relu6(features)


@elementwise
def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Tensor:
    """Negative elements are multiplied by `alpha`. Integers become float32."""
    x = convert(features)
    return raw.LeakyRelu(cast(x, dtypes.float32) if x.dtype.is_integer else x, alpha=float(alpha))


@elementwise
def elu(features: Any, name: str | None = None) -> Tensor:
    """exp(x) - 1 below zero, and x from there on."""
    return raw.Elu(features)


@elementwise
def selu(features: Any, name: str | None = None) -> Tensor:
    """An elu, scaled so that a mean of 0 and a variance of 1 are kept."""
    return raw.Selu(features)


@elementwise
def softsign(features: Any, name: str | None = None) -> Tensor:
    """x / (|x| + 1)."""
    return raw.Softsign(features)


@elementwise
def gelu(features: Any, approximate: bool = False, name: str | None = None) -> Tensor:
    """x times the chance that a standard normal is below x; `approximate` uses the tanh form."""
    x = convert(features)
    if not x.dtype.is_floating:
        raise ValueError(f"features must be floating point, got {x.dtype.name}")
    if approximate:
        return 0.5 * x * (1.0 + raw.Tanh(math.sqrt(2 / math.pi) * (x + _CUBIC * (x * x * x))))
    return 0.5 * x * raw.Erfc(x * -_ROOT_OF_HALF)


@elementwise
def silu(features: Any, beta: Any = 1.0) -> Tensor:
    """x * sigmoid(beta * x)."""
    x = convert(features)
    is_plain = type(beta) in (int, float) and beta == 1
    return x * raw.Sigmoid(x if is_plain else cast(beta, x.dtype) * x)


def crelu(features: Any, axis: int = -1, name: str | None = None) -> Tensor:
    """relu(x) and relu(-x), joined along `axis`."""
    x = convert(features)
    return raw.Relu(raw.ConcatV2([x, -x], axis))


def bias_add(
    value: Any, bias: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Add a vector along the channel axis."""
    layout = "NHWC"
    if data_format is not None and data_format.startswith("NC"):
        layout = "NCHW"
    elif data_format is not None and not (data_format[:1] == "N" and data_format[-1] == "C"):
        raise ValueError(f"data_format must look like 'N...C' or 'NC...', got {data_format!r}")
    return raw.BiasAdd(*convert_alike(value, bias), data_format=layout)


def isotonic_regression(inputs: Any, decreasing: bool = True, axis: int = -1) -> Any:
    """The nearest monotonic sequences along `axis`, and the run that each element belongs to."""
    x = convert(inputs)
    wide = dtypes.float32 if x.dtype.size < 4 else dtypes.float64
    dtype = x.dtype if x.dtype.is_floating else wide
    if axis != -1:
        order = list(range(len(sizes_of(x))))
        order[axis], order[-1] = order[-1], order[axis]
        swapped = isotonic_regression(raw.Transpose(x, order), decreasing)
        return tuple(raw.Transpose(each, order) for each in swapped)
    if decreasing:
        return named(raw.IsotonicRegression, raw.IsotonicRegression(x, output_dtype=dtype))
    mirrored, segments = raw.IsotonicRegression(-cast(x, dtype), output_dtype=dtype)
    return -mirrored, segments
