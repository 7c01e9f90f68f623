"""Distributions of classes."""

from typing import Any

import headrace as tf
from headrace._src.api.v1.distributions.base import Distribution, floats, parameter

NAMES_ITS_NODES = True


class _OfClasses(Distribution):
    logits = parameter("logits", "The logarithms of the odds.")
    probs = parameter("probs", "The probabilities.")

    def _take(self, logits: Any, probs: Any, to_logits: Any, to_probs: Any) -> None:
        if (logits is None) == (probs is None):
            raise ValueError("give either logits or probs")
        if probs is None:
            (self._logits,) = floats(logits)
            self._probs = to_probs(self._logits)
        else:
            rule = "a probability must be in [0, 1]"
            self._probs = self._checked(floats(probs)[0], lambda x: (x >= 0) & (x <= 1), rule)
            self._logits = to_logits(self._probs)


class Bernoulli(_OfClasses):
    """1 with the probability `probs`, and otherwise 0."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Bernoulli",
    ) -> None:
        super().__init__(dtype, validate_args, allow_nan_stats, name)
        self._take(logits, probs, lambda x: tf.math.log(x) - tf.math.log1p(-x), tf.sigmoid)
        self._parameters = [self.logits]

    def _drawn(self, shape: Any, seed: int | None) -> Any:
        chances = tf.random.uniform(shape, dtype=self.probs.dtype, seed=seed)
        return tf.cast(chances < self.probs, self.dtype)

    def _log_prob(self, value: Any) -> Any:
        value = tf.cast(value, self.logits.dtype)
        value = self._checked(value, lambda x: tf.equal(x, x * x), "a value must be 0 or 1")
        return -tf.nn.sigmoid_cross_entropy_with_logits(
            value * tf.ones_like(self.logits), self.logits * tf.ones_like(value)
        )

    def _entropy(self) -> Any:
        return self.logits * tf.sigmoid(-self.logits) + tf.nn.softplus(-self.logits)

    def _mean(self) -> Any:
        return tf.identity(self.probs)

    def _variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Any:
        return tf.cast(self.probs > 0.5, self.dtype)

    def _divergence(self, other: Any) -> Any:
        def part(mine: Any, theirs: Any) -> Any:
            return tf.sigmoid(mine) * (tf.nn.softplus(-theirs) - tf.nn.softplus(-mine))

        return part(self.logits, other.logits) + part(-self.logits, -other.logits)


class Categorical(_OfClasses):
    """A position along the last axis of `logits` or `probs`."""

    event_size = parameter("event_size", "How many classes there are.")

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Categorical",
    ) -> None:
        super().__init__(dtype, validate_args, allow_nan_stats, name)
        self._take(logits, probs, tf.math.log, tf.nn.softmax)
        self._event_size = tf.shape(self.logits)[-1]
        self._parameters = [self.logits[..., 0]]

    def _drawn(self, shape: Any, seed: int | None) -> Any:
        rows = tf.reshape(self.logits, [-1, self.event_size])
        return tf.cast(tf.transpose(tf.random.categorical(rows, shape[0], seed=seed)), self.dtype)

    def _log_prob(self, value: Any) -> Any:
        labels = tf.cast(value, tf.int64) + tf.zeros(self._shape_tensor(), tf.int64)
        logits = self.logits + tf.zeros_like(labels, self.logits.dtype)[..., None]
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def _entropy(self) -> Any:
        return -tf.reduce_sum(tf.nn.log_softmax(self.logits) * self.probs, -1)

    def _mode(self) -> Any:
        return tf.cast(tf.argmax(self.logits, -1), self.dtype)

    def _divergence(self, other: Any) -> Any:
        gaps = tf.nn.log_softmax(self.logits) - tf.nn.log_softmax(other.logits)
        return tf.reduce_sum(tf.nn.softmax(self.logits) * gaps, -1)
