"""Callables that give a variable its first value."""

from typing import Any, Self

import numpy as np

from headrace._src.api.constants import constant
from headrace._src.api.idioms import vector
from headrace._src.api.random import seeded, stateless
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


class Initializer:
    def get_config(self) -> dict[str, Any]:
        """The arguments that make an equal initializer."""
        return {}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """The initializer that `get_config` described."""
        return cls(**{name: value for name, value in config.items() if name != "dtype"})


def _part(shape: Any, options: dict[str, Any]) -> Any:
    """The shape to make: that of one partition, if the caller names one."""
    if unknown := set(options) - {"partition_shape", "partition_offset"}:
        raise TypeError(f"an initializer has no argument {unknown.pop()!r}")
    return options.get("partition_shape", shape)


def _filled(value: int, shape: Any, dtype: Any) -> Tensor:
    held = dtypes.numpy_dtype(dtypes.as_dtype(dtype))
    if held.hasobject:
        raise ValueError(f"dtype must be numeric or bool, got {dtypes.as_dtype(dtype).name}")
    return raw.Fill(raw.Reshape(vector(shape), [-1]), convert(np.full((), value, held)))


class Zeros(Initializer):
    """Gives zeros."""

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        return _filled(0, _part(shape, kwargs), dtype)


class Ones(Initializer):
    """Gives ones."""

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        return _filled(1, _part(shape, kwargs), dtype)


class Constant(Initializer):
    """Gives one value everywhere, or these values in the wanted shape."""

    def __init__(self, value: Any = 0, support_partition: bool = False) -> None:
        if not (np.isscalar(value) or isinstance(value, list | tuple | np.ndarray)):
            raise TypeError(f"value must be a number, a list or an array, got {value!r:.60}")
        self.value = value
        self.support_partition = support_partition

    def __call__(self, shape: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
        _part(shape, kwargs)
        if kwargs and not self.support_partition:
            raise ValueError("this initializer was not made with support_partition")
        return constant(self.value, dtype, shape)

    def get_config(self) -> dict[str, Any]:
        return {"value": self.value}


class RandomNormal(Initializer):
    """Gives normal samples. With a seed, they are the same on every call."""

    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        if not dtypes.as_dtype(dtype).is_floating:
            raise ValueError(f"dtype must be floating point, got {dtypes.as_dtype(dtype).name}")
        shape = _part(shape, kwargs)
        if self.seed is None:
            return seeded.normal(shape, self.mean, self.stddev, dtype)
        return stateless.stateless_normal(shape, [self.seed, 0], self.mean, self.stddev, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"mean": self.mean, "stddev": self.stddev, "seed": self.seed}


class RandomUniform(Initializer):
    """Gives uniform samples. With a seed, they are the same on every call."""

    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        shape = _part(shape, kwargs)
        if self.seed is None:
            return seeded.uniform(shape, self.minval, self.maxval, dtype)
        return stateless.stateless_uniform(shape, [self.seed, 0], self.minval, self.maxval, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"minval": self.minval, "maxval": self.maxval, "seed": self.seed}
