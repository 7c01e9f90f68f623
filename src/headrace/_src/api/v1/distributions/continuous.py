"""Distributions of real numbers."""

import math
from typing import Any

import headrace as tf
from headrace._src.api.v1.distributions.base import Distribution, floats, parameter
from headrace._src.base.errors import unimplemented

NAMES_ITS_NODES = True
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Normal(Distribution):
    """The Gaussian. Gradients pass through its samples."""

    loc, scale = parameter("loc", "The mean."), parameter("scale", "The standard deviation.")

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Normal",
    ) -> None:
        self._loc, scale = floats(loc, scale)
        super().__init__(scale.dtype, validate_args, allow_nan_stats, name)
        self._scale = self._checked(scale, lambda x: x > 0, "the scale must be positive")
        self._parameters = self._loc, self._scale

    def _drawn(self, shape: Any, seed: int | None) -> Any:
        return tf.random.normal(shape, dtype=self.dtype, seed=seed) * self.scale + self.loc

    def _log_prob(self, value: Any) -> Any:
        distance = (value - self.loc) / self.scale
        return -0.5 * tf.square(distance) - (_LOG_ROOT_TWO_PI + tf.math.log(self.scale))

    def _cdf(self, value: Any) -> Any:
        return 0.5 * tf.math.erfc((self.loc - value) / self.scale / math.sqrt(2))

    def _survival_function(self, value: Any) -> Any:
        return 0.5 * tf.math.erfc((value - self.loc) / self.scale / math.sqrt(2))

    def _quantile(self, value: Any) -> Any:
        return tf.math.ndtri(value) * self.scale + self.loc

    def _entropy(self) -> Any:
        return 0.5 + _LOG_ROOT_TWO_PI + tf.math.log(self._stddev())

    def _mean(self) -> Any:
        return self._spread(self.loc)

    _mode = _mean

    def _stddev(self) -> Any:
        return self._spread(self.scale)

    def _variance(self) -> Any:
        return tf.square(self._stddev())

    def _divergence(self, other: Any) -> Any:
        ratio = tf.square(self.scale) / tf.square(other.scale)
        gap = tf.math.squared_difference(self.loc, other.loc) / tf.square(other.scale)
        return 0.5 * (gap + ratio - 1 - tf.math.log(ratio))


class MultivariateNormalDiag(Distribution):
    """Of TF1's contrib: independent Gaussians along the last axis."""

    _event_rank = 1
    loc = parameter("loc", "The mean.")

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        if scale_identity_multiplier is not None:
            raise unimplemented("there is no scale_identity_multiplier; give scale_diag")
        if loc is None and scale_diag is None:
            raise ValueError("give loc or scale_diag, so that the size of a sample is known")
        loc, scale = floats(0.0 if loc is None else loc, 1.0 if scale_diag is None else scale_diag)
        super().__init__(loc.dtype, validate_args, allow_nan_stats, name)
        scale = self._checked(scale, lambda x: tf.abs(x) > 0, "the scale must not be zero")
        self._loc, self._parameters = loc, (loc, scale)
        self._drawn = Normal(loc, scale)._drawn
        self._each = each = Normal(loc, tf.abs(scale))
        self._mean, self._mode = each._mean, each._mean
        self._stddev, self._variance = each._stddev, each._variance  # type: ignore[method-assign]

    def _log_prob(self, value: Any) -> Any:
        return tf.reduce_sum(self._each._log_prob(value), -1)

    def _entropy(self) -> Any:
        return tf.reduce_sum(self._each._entropy(), -1)

    def _divergence(self, other: Any) -> Any:
        return tf.reduce_sum(self._each._divergence(other._each), -1)


class Uniform(Distribution):
    """Level from `low` up to `high`."""

    low, high = parameter("low", "The least value."), parameter("high", "The upper bound.")

    def __init__(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Uniform",
    ) -> None:
        self._low, high = floats(low, high)
        super().__init__(high.dtype, validate_args, allow_nan_stats, name)
        self._high = self._checked(high, lambda x: x > self._low, "high must be above low")
        self._parameters = self._low, self._high

    def range(self, name: str = "range") -> Any:
        """`high - low`."""
        with self._scope(name):
            return self.high - self.low

    def _drawn(self, shape: Any, seed: int | None) -> Any:
        return self.low + self.range() * tf.random.uniform(shape, dtype=self.dtype, seed=seed)

    def _prob(self, value: Any) -> Any:
        is_outside = (value < self.low) | (value >= self.high)
        density = tf.where(is_outside, tf.zeros_like(value), 1 / self.range())
        return tf.where(tf.math.is_nan(value), value, density)

    def _log_prob(self, value: Any) -> Any:
        return tf.math.log(self._prob(value))

    def _cdf(self, value: Any) -> Any:
        return tf.clip_by_value((value - self.low) / self.range(), 0, 1)

    def _log_cdf(self, value: Any) -> Any:
        return tf.math.log(self._cdf(value))

    def _entropy(self) -> Any:
        return tf.math.log(self.range())

    def _mean(self) -> Any:
        return (self.low + self.high) / 2

    def _variance(self) -> Any:
        return tf.square(self.range()) / 12


class Beta(Distribution):
    """Between 0 and 1, with a density like x^(concentration1 - 1) (1 - x)^(concentration0 - 1)."""

    concentration1 = parameter("concentration1", "The weight of the outcome 1.")
    concentration0 = parameter("concentration0", "The weight of the outcome 0.")
    total_concentration = parameter("total", "Their sum.")

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Beta",
    ) -> None:
        given = floats(concentration1, concentration0)
        super().__init__(given[0].dtype, validate_args, allow_nan_stats, name)
        rule = "a concentration must be positive"
        self._parameters = [self._checked(each, lambda x: x > 0, rule) for each in given]
        self._concentration1, self._concentration0 = self._parameters
        self._total = self._concentration1 + self._concentration0

    def _drawn(self, shape: Any, seed: int | None) -> Any:
        ones, zeros = (
            tf.random.gamma(shape[:1], self._spread(each), dtype=self.dtype, seed=own_seed)
            for each, own_seed in zip(
                self._parameters, (seed, None if seed is None else ~seed), strict=True
            )
        )
        return ones / (ones + zeros)

    def _log_beta(self) -> Any:
        return sum(map(tf.math.lgamma, self._parameters)) - tf.math.lgamma(self._total)

    def _log_prob(self, value: Any) -> Any:
        a, b = self._parameters
        value = self._checked(value, lambda x: (x > 0) & (x < 1), "a value must be in (0, 1)")
        return tf.math.xlogy(a - 1, value) + (b - 1) * tf.math.log1p(-value) - self._log_beta()

    def _cdf(self, value: Any) -> Any:
        shape = tf.broadcast_dynamic_shape(tf.shape(value), self._shape_tensor())
        return tf.math.betainc(*(tf.broadcast_to(x, shape) for x in (*self._parameters, value)))

    def _expected_logs(self, a: Any, b: Any) -> Any:
        """The mean of a log(x) + b log(1 - x)."""
        first, second, total = map(tf.math.digamma, (*self._parameters, self._total))
        return a * (first - total) + b * (second - total)

    def _entropy(self) -> Any:
        return self._log_beta() - self._expected_logs(*(each - 1 for each in self._parameters))

    def _mean(self) -> Any:
        return self._concentration1 / self._total

    def _variance(self) -> Any:
        return self._mean() * (1 - self._mean()) / (1 + self._total)

    def _mode(self) -> Any:
        has_peak = (self._concentration1 > 1) & (self._concentration0 > 1)
        rule = "a mode needs concentrations above 1"
        checks = [] if self.allow_nan_stats else [tf.Assert(tf.reduce_all(has_peak), [rule])]
        with tf.control_dependencies(checks):
            peak = (self._concentration1 - 1) / (self._total - 2)
            return tf.where(has_peak, peak, tf.constant(math.nan, self.dtype))

    def _divergence(self, other: Any) -> Any:
        gaps = (a - b for a, b in zip(self._parameters, other._parameters, strict=True))
        return other._log_beta() - self._log_beta() + self._expected_logs(*gaps)
