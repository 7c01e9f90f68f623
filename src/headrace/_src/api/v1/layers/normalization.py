"""Batch normalisation, with the moving averages that stand in for the batch after training."""

import functools
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.arrays import filling
from headrace._src.api.idioms import cast, number
from headrace._src.api.v1 import nn, programs
from headrace._src.api.v1.initializers import Ones
from headrace._src.api.v1.layers import arguments
from headrace._src.api.v1.layers.base import InputSpec, Standard, channels_of
from headrace._src.api.v1.layers.core import ZEROS
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.state.variable import VariableAggregation, VariableSynchronization

NAMES_ITS_NODES = True
ONES = Ones()
# The ranks and axes that TensorFlow fuses. It shows: only there is the moving variance unbiased.
_FUSED = {(4, 3): "NHWC", (4, 1): "NCHW", (5, 4): "NDHWC", (5, 1): "NCDHW"}


class BatchNormalization(Standard):
    """Scales each channel by the batch's mean and variance, or out of training by moving ones.

    In a graph, the moving averages change only when the operations in `UPDATE_OPS` are run.
    """

    def __init__(
        self,
        axis: Any = -1,
        momentum: Any = 0.99,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = ZEROS,
        gamma_initializer: Any = ONES,
        moving_mean_initializer: Any = ZEROS,
        moving_variance_initializer: Any = ONES,
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        renorm: bool = False,
        renorm_clipping: Any = None,
        renorm_momentum: Any = 0.99,
        fused: bool | None = None,
        trainable: bool = True,
        virtual_batch_size: int | None = None,
        adjustment: Any = None,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, **kwargs)
        if virtual_batch_size is not None or adjustment is not None:
            raise unimplemented("batch normalization takes no virtual_batch_size or adjustment")
        self.renorm, self.renorm_momentum = renorm, renorm_momentum
        self.renorm_clipping = dict(renorm_clipping or {})
        if renorm and (unknown := self.renorm_clipping.keys() - {"rmin", "rmax", "dmax"}):
            raise ValueError(f"renorm_clipping takes rmin, rmax and dmax, got {min(unknown)!r}")
        self.axis, self.momentum, self.epsilon = axis, momentum, epsilon
        self.center, self.scale, self.fused = center, scale, fused is None or fused
        self.beta_initializer, self.gamma_initializer = beta_initializer, gamma_initializer
        self.beta_regularizer, self.gamma_regularizer = beta_regularizer, gamma_regularizer
        self.beta_constraint, self.gamma_constraint = beta_constraint, gamma_constraint
        self.moving_mean_initializer = moving_mean_initializer
        self.moving_variance_initializer = moving_variance_initializer

    def build(self, input_shape: Any) -> None:
        given = self.axis if isinstance(self.axis, list | tuple) else [self.axis]
        counts = [channels_of(input_shape, axis) for axis in given]
        rank = len(TensorShape(input_shape))
        self.axis = [axis % rank for axis in given]
        if len(sizes := dict(zip(self.axis, counts, strict=True))) < len(given):
            raise ValueError(f"no axis may be given twice, got {given}")
        self.input_spec = InputSpec(ndim=rank, axes=sizes)
        self._layout = _FUSED.get((rank, *self.axis))  # type: ignore[arg-type]
        self.fused = bool(self.fused and self._layout) and not self.renorm
        self.fused = self.fused and self.dtype != "float64"
        self._spread = [sizes.get(axis, 1) for axis in range(rank)]
        shape = counts if len(counts) == 1 else self._spread
        dtype = dtypes.float64 if self.dtype == "float64" else dtypes.float32

        def learned(name: str) -> Any:
            keys = "initializer", "regularizer", "constraint"
            settings = {key: getattr(self, f"{name}_{key}") for key in keys}
            return self.add_weight(name, shape, dtype, **settings)

        def moving(name: str, initializer: Any) -> Any:
            ways: Any = VariableSynchronization.ON_READ, VariableAggregation.MEAN
            return self.add_weight(name, shape, dtype, initializer, None, False, None, None, *ways)

        def first_deviation(shape: Any, dtype: Any) -> Tensor:
            initializer = arguments.as_initializer(self.moving_variance_initializer)
            return raw.Sqrt(initializer(shape, dtype=dtype))

        self.gamma = learned("gamma") if self.scale else None
        self.beta = learned("beta") if self.center else None
        self.moving_mean = moving("moving_mean", self.moving_mean_initializer)
        self.moving_variance = moving("moving_variance", self.moving_variance_initializer)
        if self.renorm:
            self.moving_stddev = moving("moving_stddev", first_deviation)
            self.renorm_mean = moving("renorm_mean", self.moving_mean_initializer)
            self.renorm_stddev = moving("renorm_stddev", first_deviation)
        self.built = True

    def call(self, inputs: Any, training: Any = False, mask: Any = None) -> Any:  # type: ignore[override]
        if mask is not None:
            raise unimplemented("batch normalization takes no mask")
        flag = arguments.as_flag(training)
        compute = self._fused if self.fused else self._plain
        outputs, mean, variance = compute(convert(inputs), flag)
        if flag is not False:
            # No update may come before the reads that the outputs depend on.
            with scopes.control_dependencies([outputs] if self.renorm else []):
                self._add_updates(flag, mean, variance)
        return outputs

    def _fused(self, x: Tensor, flag: Any) -> Any:
        size = self.moving_mean.shape
        gamma = filling.ones(size) if self.gamma is None else self.gamma
        beta = filling.zeros(size) if self.beta is None else self.beta
        settings: Any = {"epsilon": self.epsilon, "data_format": self._layout}
        normalize: Any = functools.partial(nn.fused_batch_norm, x, gamma, beta, **settings)
        return arguments.by_flag(
            flag,
            normalize,
            lambda: normalize(self.moving_mean, self.moving_variance, is_training=False),
        )

    def _plain(self, given: Tensor, flag: Any) -> Any:
        x, rank = cast(given, self.moving_mean.dtype), len(self._spread)
        others = [axis for axis in range(rank) if axis not in self.axis]
        mean, variance = arguments.by_flag(
            flag,
            lambda: programs.moments(x, others, keep_dims=len(self.axis) > 1),
            lambda: (convert(self.moving_mean), convert(self.moving_variance)),
        )
        gamma, beta = self.gamma, self.beta
        if self.renorm and flag is not False:
            ratio, shift = self._corrections(flag, mean, variance)
            shift = shift if gamma is None else shift * gamma
            gamma = ratio if gamma is None else ratio * gamma
            beta = shift if beta is None else shift + beta

        def spread(value: Tensor) -> Tensor:
            is_aligned = len(self.axis) > 1 or self.axis == [rank - 1]
            return value if is_aligned else raw.Reshape(value, self._spread)

        with scopes.name_scope("batchnorm"):
            factor = raw.Rsqrt(variance + self.epsilon)
            factor = factor if gamma is None else factor * gamma
            offset = -mean * factor if beta is None else beta - mean * factor
            outputs = x * spread(factor) + spread(offset)
        return cast(outputs, given.dtype), mean, variance

    def _corrections(self, flag: Any, mean: Tensor, variance: Tensor) -> list[Tensor]:
        """Renormalisation: a scale and a shift from the batch's moments to the moving ones."""
        limits = {key: number(x, mean.dtype) for key, x in self.renorm_clipping.items()}
        usual = raw.Maximum(self.renorm_stddev, self.epsilon**0.5)
        ratio, shift = raw.Sqrt(variance + self.epsilon) / usual, (mean - self.renorm_mean) / usual
        if "rmin" in limits:
            ratio = raw.Maximum(ratio, limits["rmin"])
        if "rmax" in limits:
            ratio = raw.Minimum(ratio, limits["rmax"])
        if "dmax" in limits:
            shift = raw.ClipByValue(shift, -limits["dmax"], limits["dmax"])
        return [
            raw.StopGradient(raw.SelectV2(flag, x, idle)) for x, idle in ((ratio, 1), (shift, 0))
        ]

    def _add_updates(self, flag: Any, mean: Tensor, variance: Tensor) -> None:
        def moved(variable: Any, value: Tensor, momentum: Any = self.momentum) -> Any:
            with scopes.name_scope("AssignMovingAvg"):
                change = (variable - value) * number(1.0 - momentum, value.dtype)
                change = change if flag is True else raw.SelectV2(flag, change, 0)
                return variable.assign_sub(change, read_value=False)

        def from_deviation(deviation: Tensor) -> Any:
            with scopes.control_dependencies([moved(self.moving_stddev, deviation)]):
                wanted = raw.Relu(raw.Square(self.moving_stddev) - self.epsilon)
            wanted = raw.SelectV2(flag, wanted, self.moving_variance)
            return self.moving_variance.assign(wanted, read_value=False)

        if not self.trainable:
            return
        if not self.renorm:
            self.add_update([moved(self.moving_mean, mean), moved(self.moving_variance, variance)])
            return
        deviation = raw.Sqrt(variance + self.epsilon)
        pairs = (self.renorm_mean, mean), (self.renorm_stddev, deviation)
        with scopes.control_dependencies([moved(v, x, self.renorm_momentum) for v, x in pairs]):
            self.add_update([moved(self.moving_mean, mean), from_deviation(deviation)])
