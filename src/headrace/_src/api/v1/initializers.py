"""TF1's initialisers. Unlike TF2's, they hold a dtype, and a seed is an op's seed."""

import math
from typing import Any

from headrace._src.api.arrays import filling
from headrace._src.api.random import seeded
from headrace._src.api.v1.arrays import constant
from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape

_TRUNCATED_SPREAD = 0.87962566103423978  # Of a unit normal that is cut off at two.


def _floating(dtype: Any) -> dtypes.DType:
    if not (found := dtypes.as_dtype(dtype)).is_floating:
        raise ValueError(f"dtype must be floating point, got {found.name}")
    return found


def _sizes(shape: Any) -> list[int]:
    if not (known := TensorShape(shape)).is_fully_defined():
        raise ValueError(f"the shape must be fully known, got {known}")
    return [size or 0 for size in known]


class Initializer:
    dtype: dtypes.DType

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return self._make(shape, dtypes.as_dtype(dtype or self.dtype))

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        """The arguments that make an equal initializer."""
        return vars(self) | {"dtype": self.dtype.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        """The initializer that `get_config` described."""
        return cls(**config)


class Zeros(Initializer):
    """Gives zeros."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return filling.zeros(shape, dtype)


class Ones(Zeros):
    """Gives ones."""

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return filling.ones(shape, dtype)


class Constant(Initializer):
    """Gives one value everywhere, or these values in the wanted shape."""

    def __init__(
        self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False
    ) -> None:
        if isinstance(value, Tensor):
            raise TypeError(f"value must be a number, a list or an array, got {value!r:.60}")
        self.value, self.dtype, self.verify_shape = value, dtypes.as_dtype(dtype), verify_shape

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return constant(self.value, dtype, shape, verify_shape=self.verify_shape)


class RandomUniform(Initializer):
    """Gives uniform samples."""

    def __init__(
        self, minval: Any = 0.0, maxval: Any = None, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed
        self.dtype = dtypes.as_dtype(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return seeded.uniform(shape, self.minval, self.maxval, dtype, self.seed)


class RandomNormal(Initializer):
    """Gives normal samples."""

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        self.mean, self.stddev, self.seed, self.dtype = mean, stddev, seed, _floating(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return seeded.normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormal):
    """Gives normal samples that lie within two standard deviations."""

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return seeded.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class UniformUnitScaling(Initializer):
    """Gives uniform samples that keep the variance of a layer's input."""

    def __init__(self, factor: float = 1.0, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        self.factor, self.seed, self.dtype = factor, seed, _floating(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        limit = math.sqrt(3 / max(math.prod(_sizes(shape)[:-1]), 1)) * self.factor
        return seeded.uniform(shape, -limit, limit, dtype, self.seed)


class VarianceScaling(Initializer):
    """Gives samples whose variance is `scale` over the number of inputs, outputs or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Any = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        if scale <= 0:
            raise ValueError(f"scale must be positive, got {scale}")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"mode must be fan_in, fan_out or fan_avg, got {mode!r}")
        self.distribution = distribution.lower()
        if self.distribution not in ("normal", "uniform", "truncated_normal", "untruncated_normal"):
            raise ValueError(f"there is no distribution {distribution!r}")
        self.scale, self.mode, self.seed, self.dtype = scale, mode, seed, _floating(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        sizes = _sizes(shape) or [1]
        *window, inputs, outputs = sizes * 2 if len(sizes) == 1 else sizes
        fans = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}
        variance = self.scale / max(1.0, fans[self.mode] * math.prod(window))
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            return seeded.uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return seeded.normal(shape, 0.0, math.sqrt(variance), dtype, self.seed)
        spread = math.sqrt(variance) / _TRUNCATED_SPREAD
        return seeded.truncated_normal(shape, 0.0, spread, dtype, self.seed)


class GlorotUniform(VarianceScaling):
    """Gives uniform samples, scaled by the mean of the numbers of inputs and outputs."""

    _distribution = "uniform"

    def __init__(self, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", self._distribution, seed, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed, "dtype": self.dtype.name}


class GlorotNormal(GlorotUniform):
    """Gives truncated normal samples, scaled by the mean of the numbers of inputs and outputs."""

    _distribution = "truncated_normal"


def _by_inputs(scale: float, distribution: str) -> Any:
    def function(seed: Any = None) -> VarianceScaling:
        return VarianceScaling(scale, "fan_in", distribution, seed)

    function.__doc__ = f"An initializer whose variance is {scale:g} over the number of inputs."
    return function


he_normal, he_uniform = _by_inputs(2.0, "truncated_normal"), _by_inputs(2.0, "uniform")
lecun_normal, lecun_uniform = _by_inputs(1.0, "truncated_normal"), _by_inputs(1.0, "uniform")


class Orthogonal(Initializer):
    """Gives a random matrix with orthonormal rows or columns, times `gain`."""

    def __init__(self, gain: float = 1.0, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        self.gain, self.seed, self.dtype = gain, seed, _floating(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        sizes = _sizes(shape)
        if len(sizes) < 2:
            raise ValueError(f"the shape must have at least two dimensions, got {sizes}")
        rows, columns = math.prod(sizes[:-1]), sizes[-1]
        tall = [max(rows, columns), min(rows, columns)]
        q, r = raw.Qr(seeded.normal(tall, dtype=dtype, seed=self.seed))
        q *= raw.Sign(raw.DiagPart(r))  # Without it, the matrices are not uniformly likely.
        return self.gain * raw.Reshape(raw.Transpose(q, [1, 0]) if rows < columns else q, sizes)


class Identity(Initializer):
    """Gives the identity matrix, times `gain`."""

    def __init__(self, gain: float = 1.0, dtype: Any = dtypes.float32) -> None:
        self.gain, self.dtype = gain, _floating(dtype)

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        if len(sizes := _sizes(shape)) != 2:
            raise ValueError(f"the shape must have two dimensions, got {sizes}")
        return self.gain * filling.eye(sizes[0], sizes[1], dtype=dtype)
