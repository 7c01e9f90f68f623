"""What all distributions share. A subclass defines `_log_prob`, `_drawn` and so on."""

import functools
from collections.abc import Sequence
from typing import Any

import headrace as tf

NAMES_ITS_NODES = True


def _statistic(kind: str) -> Any:
    """The public method over a subclass's private one."""

    def statistic(self: "Distribution", name: str = kind) -> Any:
        with self._scope(name):
            return self._own(kind)()

    statistic.__name__ = statistic.__qualname__ = kind
    statistic.__doc__ = f"The {kind} of each distribution in the batch."
    return statistic


def _function(kind: str) -> Any:
    def function(self: "Distribution", value: Any, name: str = kind) -> Any:
        with self._scope(name):
            return self._own(kind)(tf.convert_to_tensor(value, dtype_hint=self.dtype))

    function.__name__ = function.__qualname__ = kind
    function.__doc__ = f"The {kind} at each value, which is broadcast with the batch."
    return function


class Distribution:
    """A batch of distributions, whose shape is that of the parameters after broadcasting."""

    _event_rank = 0

    def __init__(self, dtype: Any, validate_args: bool, allow_nan_stats: bool, name: str) -> None:
        self._dtype, self._name = tf.as_dtype(dtype), name
        self._validate_args, self._allow_nan_stats = validate_args, allow_nan_stats
        self._parameters: Sequence[Any] = ()  # Tensors with the shape of one sample.

    def _scope(self, name: str) -> Any:
        return tf.compat.v1.name_scope(f"{self._name}/{name}")

    def _own(self, kind: str) -> Any:
        if (method := getattr(self, f"_{kind}", None)) is None:
            raise NotImplementedError(f"{type(self).__name__} has no {kind} in Headrace")
        return method

    def _checked(self, tensor: Any, condition: Any, rule: str) -> Any:
        """`condition` is a function of the tensor, which is only called with `validate_args`."""
        if not self._validate_args:
            return tensor
        with tf.control_dependencies([tf.Assert(tf.reduce_all(condition(tensor)), [rule])]):
            return tf.identity(tensor)

    @property
    def dtype(self) -> Any:
        """The dtype of a sample."""
        return self._dtype

    @property
    def name(self) -> str:
        """The scope of its operations."""
        return self._name

    @property
    def validate_args(self) -> bool:
        """Whether runs check the parameters."""
        return self._validate_args

    @property
    def allow_nan_stats(self) -> bool:
        """Whether a statistic that is not defined is NaN, and no error."""
        return self._allow_nan_stats

    def _shape(self) -> Any:
        return functools.reduce(tf.broadcast_static_shape, (x.shape for x in self._parameters))

    def _shape_tensor(self) -> Any:
        return functools.reduce(tf.broadcast_dynamic_shape, map(tf.shape, self._parameters))

    @property
    def batch_shape(self) -> Any:
        """What is known of the batch's shape."""
        shape = self._shape()
        return shape if shape.rank is None else shape[: shape.rank - self._event_rank]

    @property
    def event_shape(self) -> Any:
        """What is known of the shape of one distribution's sample."""
        return self._shape()[-1:] if self._event_rank else tf.TensorShape([])

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Any:
        """The batch's shape."""
        with self._scope(name):
            return self._shape_tensor()[: -self._event_rank or None]

    def event_shape_tensor(self, name: str = "event_shape_tensor") -> Any:
        """The shape of one distribution's sample."""
        with self._scope(name):
            return self._shape_tensor()[-1:] if self._event_rank else tf.zeros([0], tf.int32)

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> Any:
        """Draws, with the shape `sample_shape + batch_shape + event_shape`."""
        with self._scope(name):
            counts = tf.reshape(tf.convert_to_tensor(sample_shape, tf.int32), [-1])
            shape = tf.concat([[tf.reduce_prod(counts)], self._shape_tensor()], 0)
            drawn = tf.reshape(self._own("drawn")(shape, seed), tf.concat([counts, shape[1:]], 0))
            if (known := tf.get_static_value(counts)) is not None:
                drawn.set_shape(tf.TensorShape(known.tolist()).concatenate(self._shape()))
            return drawn

    log_prob, prob, cdf, log_cdf = map(_function, ("log_prob", "prob", "cdf", "log_cdf"))
    survival_function, quantile = map(_function, ("survival_function", "quantile"))
    entropy, mean, mode = map(_statistic, ("entropy", "mean", "mode"))
    variance, stddev = map(_statistic, ("variance", "stddev"))

    def _prob(self, value: Any) -> Any:
        return tf.exp(self._own("log_prob")(value))

    def _survival_function(self, value: Any) -> Any:
        return 1 - self._own("cdf")(value)

    def _stddev(self) -> Any:
        return tf.sqrt(self._own("variance")())

    def _spread(self, tensor: Any) -> Any:
        return tf.broadcast_to(tensor, self._shape_tensor())

    def kl_divergence(self, other: "Distribution", name: str = "kl_divergence") -> Any:
        """The divergence from this to another distribution of the same class."""
        with self._scope(name):
            mine = getattr(type(self), "_divergence", None)
            theirs = getattr(type(other), "_divergence", None)
            if not mine or mine is not theirs:
                raise NotImplementedError(
                    f"there is no divergence from {type(self).__name__} to {type(other).__name__}"
                )
            return self._own("divergence")(other)

    def cross_entropy(self, other: "Distribution", name: str = "cross_entropy") -> Any:
        """The entropy plus the divergence."""
        return self.entropy(name) + self.kl_divergence(other, name)


def kl_divergence(
    distribution_a: Any, distribution_b: Any, allow_nan_stats: bool = True, name: str | None = None
) -> Any:
    """The Kullback-Leibler divergence from one distribution to another of the same class."""
    found = distribution_a.kl_divergence(distribution_b, name or "KullbackLeibler")
    if allow_nan_stats:
        return found
    is_defined = ~tf.reduce_any(tf.math.is_nan(found))
    with tf.control_dependencies([tf.Assert(is_defined, ["the divergence is NaN"])]):
        return tf.identity(found)


def floats(*values: Any) -> list[Any]:
    """Tensors of one floating dtype, which is that of those that have one."""
    typed = [each.dtype for each in values if hasattr(each, "dtype")]
    tensors = [tf.convert_to_tensor(each, typed[0] if typed else None) for each in values]
    if not all(each.dtype.is_floating for each in tensors):
        raise ValueError(f"the parameters must be floats, got {[x.dtype.name for x in tensors]}")
    return tensors


def parameter(name: str, words: str) -> Any:
    return property(lambda self: getattr(self, f"_{name}"), doc=words)
