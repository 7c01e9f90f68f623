"""Activation functions and biases, with their gradient ops."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Op, Shape, Spec, Types, dtypes, op, raw, windows
from headrace._src.opkit.channels import channel_sums
from headrace._src.opkit.gradients import add_gradients, aligned, broadcast_like, filled_like
from headrace._src.opkit.shapes import merge, merge_shapes, same_as_first
from headrace._src.opkit.types import FLOATS, NUMBERS, REALS
from headrace._src.opkit.windows import Format2D

_SELU_SCALE = 1.0507009873554805
_SELU_DEPTH = 1.7580993408473768  # The function tends to minus this.
_LEAKY_TYPES = FLOATS.default(dtypes.float32)


def _activation(allowed: Types) -> Callable[[Callable[..., Any]], Op]:
    def define(kernel: Callable[..., Any]) -> Op:
        defined = op("features: T -> activations: T", T=allowed, widen=True)(kernel)
        defined.shape(same_as_first)
        return defined

    return define


def _gradient_shape(gradients: Spec, forward: Spec) -> Shape:
    return merge_shapes(gradients.shape, forward.shape)


def _gradient(allowed: Types, second: str = "features") -> Callable[[Callable[..., Any]], Op]:
    def define(kernel: Callable[..., Any]) -> Op:
        defined = op(f"gradients: T, {second}: T -> backprops: T", T=allowed, widen=True)(kernel)
        defined.shape(_gradient_shape)
        return defined

    return define


@_activation(REALS)
def Relu(x: Array) -> Array:
    return np.maximum(x, 0)


@_activation(REALS)
def Relu6(x: Array) -> Array:
    return np.minimum(np.maximum(x, 0), 6)


Relu.expand(lambda x: raw.Maximum(x, 0))
Relu6.expand(lambda x: raw.Minimum(raw.Maximum(x, 0), 6))


# These two multiply, as TensorFlow does: a gradient that is not finite gives NaN, not zero.
@_gradient(REALS)
def ReluGrad(grad: Array, x: Array) -> Array:
    return grad * (x > 0)


@_gradient(REALS)
def Relu6Grad(grad: Array, x: Array) -> Array:
    return grad * ((x > 0) & (x < 6))


ReluGrad.expand(lambda grad, x: grad * raw.Cast(x > 0, DstT=x.dtype))
Relu6Grad.expand(lambda grad, x: grad * raw.Cast((x > 0) & (x < 6), DstT=x.dtype))


@_activation(_LEAKY_TYPES)
def LeakyRelu(x: Array, *, alpha: float = 0.2) -> Array:
    scaled = x * x.dtype.type(alpha)
    return np.maximum(x, scaled) if 0 < alpha <= 1 else np.where(x > 0, x, scaled)


@LeakyRelu.expand
def _leaky_relu_expand(x: Any, *, alpha: float) -> Any:
    return raw.Maximum(x, x * alpha) if 0 < alpha <= 1 else raw.SelectV2(x > 0, x, x * alpha)


@_gradient(_LEAKY_TYPES)
def LeakyReluGrad(grad: Array, x: Array, *, alpha: float = 0.2) -> Array:
    return np.where(x > 0, grad, grad * grad.dtype.type(alpha))


LeakyReluGrad.expand(lambda grad, x, *, alpha: raw.SelectV2(x > 0, grad, grad * alpha))


@_activation(FLOATS)
def Elu(x: Array) -> Array:
    return np.maximum(x, 0) + np.expm1(np.minimum(x, 0))


@_gradient(FLOATS, "outputs")
def EluGrad(grad: Array, y: Array) -> Array:
    return np.where(y < 0, grad * (y + 1), grad)


Elu.expand(lambda x: raw.SelectV2(x < 0, raw.Expm1(x), x))
EluGrad.expand(lambda grad, y: raw.SelectV2(y < 0, grad * (y + 1), grad))


@_activation(FLOATS)
def Selu(x: Array) -> Array:
    return np.maximum(x, 0) * _SELU_SCALE + np.expm1(np.minimum(x, 0)) * _SELU_DEPTH


@_gradient(FLOATS, "outputs")
def SeluGrad(grad: Array, y: Array) -> Array:
    return grad * np.where(y >= 0, _SELU_SCALE, y + _SELU_DEPTH)


Selu.expand(lambda x: raw.SelectV2(x < 0, raw.Expm1(x) * _SELU_DEPTH, x * _SELU_SCALE))
SeluGrad.expand(lambda grad, y: grad * raw.SelectV2(y >= 0, _SELU_SCALE, y + _SELU_DEPTH))


@_activation(FLOATS)
def Softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@_gradient(FLOATS)
def SoftplusGrad(grad: Array, x: Array) -> Array:
    return grad / (np.exp(-x) + 1)


Softplus.expand(lambda x: raw.Maximum(x, 0) + raw.Log1p(raw.Exp(-raw.Abs(x))))
SoftplusGrad.expand(lambda grad, x: grad / (raw.Exp(-x) + 1))


@_activation(FLOATS)
def Softsign(x: Array) -> Array:
    return x / (np.abs(x) + 1)


@_gradient(FLOATS)
def SoftsignGrad(grad: Array, x: Array) -> Array:
    return grad / np.square(np.abs(x) + 1)


Softsign.expand(lambda x: x / (raw.Abs(x) + 1))


@SoftsignGrad.expand
def _softsign_grad_expand(grad: Any, x: Any) -> Any:
    divisor = raw.Abs(x) + 1
    return grad / (divisor * divisor)


def _selu_gradient(grad: Any, features: Any) -> Any:
    falling = raw.Exp(raw.Minimum(features, 0)) * _SELU_DEPTH
    return grad * raw.SelectV2(features >= 0, _SELU_SCALE, falling)


def _softplus_bend(grad: Any, gradients: Any, features: Any) -> Any:
    return grad * gradients * raw.Sigmoid(features) * raw.Sigmoid(-features)


def _softsign_bend(grad: Any, gradients: Any, features: Any) -> Any:
    return grad * gradients * raw.Sign(features) * -2 / (raw.Abs(features) + 1) ** 3


# Relu's rules name the result, not the input, as the next op keeps that anyway.
add_gradients(
    "features",
    Relu=lambda grad, result: ReluGrad(grad, result),
    Relu6=lambda grad, result: Relu6Grad(grad, result),
    LeakyRelu=lambda grad, features, *, alpha: LeakyReluGrad(grad, features, alpha=alpha),
    Elu=lambda grad, features: grad * raw.Exp(raw.Minimum(features, 0)),
    Selu=_selu_gradient,
    Softplus=lambda grad, features: grad * raw.Sigmoid(features),
    Softsign=lambda grad, features: SoftsignGrad(grad, features),
    ReluGrad=lambda grad: filled_like(grad, 0),
    Relu6Grad=lambda grad: filled_like(grad, 0),
    LeakyReluGrad=lambda grad: filled_like(grad, 0),
    SoftplusGrad=_softplus_bend,
    SoftsignGrad=_softsign_bend,
)
add_gradients(
    "gradients",
    ReluGrad=lambda grad, features: ReluGrad(grad, features),
    Relu6Grad=lambda grad, features: Relu6Grad(grad, features),
    LeakyReluGrad=lambda grad, features, *, alpha: LeakyReluGrad(grad, features, alpha=alpha),
    EluGrad=lambda grad, outputs: EluGrad(grad, outputs),
    SeluGrad=lambda grad, outputs: SeluGrad(grad, outputs),
    SoftplusGrad=lambda grad, features: SoftplusGrad(grad, features),
    SoftsignGrad=lambda grad, features: SoftsignGrad(grad, features),
)
for _op in (EluGrad, SeluGrad):
    _op.gradient("outputs")(
        lambda grad, gradients, outputs: raw.SelectV2(outputs < 0, grad * gradients, 0)
    )


@op("value: T, bias: T -> output: T", T=NUMBERS)
def BiasAdd(x: Any, bias: Any, *, data_format: Format2D = "NHWC") -> Any:
    """Add one number to each channel."""
    if data_format == "NHWC":
        return x + bias
    # The sum is channels-last, where a compiled convolution leaves its result and can absorb it.
    return windows.in_format(windows.channels_last(x, data_format) + bias, data_format)


@op("value: T, bias: T -> output: T", T=NUMBERS)
def BiasAddV1(x: Any, bias: Any) -> Any:
    return x + bias


BiasAdd.expand(BiasAdd.kernel)
BiasAddV1.expand(BiasAddV1.kernel)


@BiasAdd.shape
@BiasAddV1.shape
def _bias_shape(x: Spec, bias: Spec, **attrs: Any) -> Shape:
    (count,), data_format = bias.dims(1, "the bias"), attrs.get("data_format", "NHWC")
    if (shape := x.at_least(2)) is None:
        return None
    batch, sizes, depth = windows.split(shape, data_format)
    return windows.join(batch, sizes, merge(depth, count, "channels and biases"), data_format)


@op("out_backprop: T -> output: T", T=NUMBERS, widen=True)
def BiasAddGrad(grad: Array, *, data_format: Format2D = "NHWC") -> Array:
    """The sum of each channel."""
    return channel_sums(windows.channels_last(grad, data_format))


@BiasAddGrad.shape
def _bias_grad_shape(grad: Spec, *, data_format: str) -> Shape:
    return (windows.split(grad.at_least(2) or (None, None), data_format)[2],)


@BiasAddGrad.expand
def _bias_grad_expand(grad: Any, *, data_format: str) -> Any:
    return raw.Sum(windows.channels_last(grad, data_format), [*range(grad.rank - 1)])


add_gradients("value", BiasAdd=lambda grad: grad, BiasAddV1=lambda grad: grad)
BiasAdd.gradient("bias")(lambda grad, *, data_format: BiasAddGrad(grad, data_format=data_format))
BiasAddV1.gradient("bias")(lambda grad: BiasAddGrad(grad))


@BiasAddGrad.gradient("out_backprop")
def _channel_sums_gradient(grad: Any, like_out_backprop: Any, *, data_format: str) -> Any:
    if data_format == "NCHW":
        grad = aligned(grad[None], like_out_backprop)
    return broadcast_like(grad, like_out_backprop)
