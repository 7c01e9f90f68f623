"""Batch normalization and local response normalization, with their gradient ops."""

import math
from typing import Any, Literal

import numpy as np

from headrace._src.opkit import Array, Op, Shape, Spec, Types, dtypes, invalid, op, raw, windows
from headrace._src.opkit.adjoints import as_dtype, call_with
from headrace._src.opkit.channels import channel_sums
from headrace._src.opkit.gradients import dims_of, static_value
from headrace._src.opkit.shapes import merge, merge_shapes
from headrace._src.opkit.types import FLOATS
from headrace._src.opkit.windows import Format2D

_AnyFormat = Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]
_FLOAT32 = Types(dtypes.float32)
_NARROW = FLOATS - dtypes.float64
_MOST_RADIUS = 16  # LRN's expansion adds one slice for each channel in its window.


def _updated(mean: Any, variance: Any, old: Any, count: int, factor: float) -> tuple[Any, Any]:
    """The running statistics. Their variance, unlike the one that normalizes, is unbiased."""
    variance = variance * (count / max(count - 1, 1))
    if factor == 1:
        return mean, variance
    return old[0] * (1 - factor) + mean * factor, old[1] * (1 - factor) + variance * factor


def _define_batch_norm(name: str, formats: Any, extra_outputs: int, **types: Types) -> None:
    vector = "U" if "U" in types else "T"
    inputs = ", ".join(f"{each}: {vector}" for each in ("scale", "offset", "mean", "variance"))
    spaces = [f"reserve_space_{number}" for number in range(1, 3 + extra_outputs)]
    outputs = ", ".join(f"{each}: {vector}" for each in ("batch_mean", "batch_variance", *spaces))
    unused = (np.zeros((), np.float32),) * extra_outputs

    def kernel(
        x: Array,
        scale: Array,
        offset: Array,
        mean: Array,
        variance: Array,
        *,
        epsilon: float = 0.0001,
        exponential_avg_factor: float = 1.0,
        data_format: formats = "NHWC",
        is_training: bool = True,
    ) -> tuple[Array, ...]:
        """Normalize each channel, by the batch's own statistics when training."""
        x = windows.channels_last(x, data_format)
        running, count = (mean, variance), math.prod(x.shape[:-1])
        if not x.size:
            statistics = (np.full_like(scale, np.nan),) * 4
            return windows.in_format(x, data_format), *statistics, *unused
        if is_training:
            mean = channel_sums(x) / x.dtype.type(count)
        y = x - mean
        if is_training:
            variance = channel_sums(np.square(y)) / x.dtype.type(count)
            running = _updated(mean, variance, running, count, exponential_avg_factor)
        y *= scale / np.sqrt(variance + epsilon)
        y += offset
        return windows.in_format(y, data_format), *running, mean, variance, *unused

    def expansion(x: Any, scale: Any, offset: Any, mean: Any, variance: Any, **attrs: Any) -> Any:
        x = windows.channels_last(x, attrs["data_format"])
        running, count, axes = (mean, variance), math.prod(x.static[:-1]), [*range(x.rank - 1)]
        if attrs["is_training"]:
            mean = raw.Sum(x, axes) / count
            x = x - mean
            variance = raw.Sum(x * x, axes) / count
            running = _updated(mean, variance, running, count, attrs["exponential_avg_factor"])
        scale = scale / raw.Sqrt(variance + attrs["epsilon"])
        shift = offset if attrs["is_training"] else offset - mean * scale
        y = windows.in_format(x * scale + shift, attrs["data_format"])
        zeros = [raw.Const(value=each, dtype=dtypes.float32) for each in unused]
        return y, *running, mean, variance, *zeros

    def shape_rule(
        x: Spec, scale: Spec, offset: Spec, mean: Spec, variance: Spec, **attrs: Any
    ) -> Any:
        vectors = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
        if attrs["is_training"] and attrs["exponential_avg_factor"] == 1:  # They may be empty.
            vectors.pop("mean").dims(1, "mean")
            vectors.pop("variance").dims(1, "variance")
        shape, depth = _channels(x.shape, vectors, attrs["data_format"])
        return shape, *[(depth,)] * 4, *[()] * extra_outputs

    def gradient(
        grad: Any, x: Any, scale: Any, reserve_space_1: Any, reserve_space_2: Any, **attrs: Any
    ) -> Any:
        """As in TensorFlow, nothing flows through the statistics, given or returned."""
        vectors = [
            as_dtype(each, dtypes.float32) for each in (scale, reserve_space_1, reserve_space_2)
        ]
        # In a trace, simple ops compile. The gradient op, with its empty outputs, does not.
        if dims_of(x) is not None and static_value(grad) is None:
            for_x, for_scale, for_offset = _Normalized(x, vectors, attrs).first_gradient(grad)
        else:
            backward = getattr(raw, name.replace("Norm", "NormGrad"))
            for_x, for_scale, for_offset, *_ = call_with(
                backward, attrs, grad, x, *vectors, *unused
            )
        return for_x, as_dtype(for_scale, scale.dtype), as_dtype(for_offset, scale.dtype)

    defined = _define(f"x: T, {inputs} -> y: T, {outputs}", name, kernel, types)
    defined.shape(shape_rule)
    defined.expand(expansion)
    defined.gradient("x", "scale", "offset")(gradient)


def _define(signature: str, name: str, kernel: Any, types: dict[str, Any]) -> Op:
    return op(signature, name=name, widen=True, **types)(kernel)


def _channels(shape: Shape, vectors: dict[str, Spec], data_format: str) -> tuple[Shape, Any]:
    """The input's shape and depth, given vectors with one entry for each channel."""
    if shape is not None and len(shape) not in (4, 5):
        raise invalid(f"the input must have rank 4 or 5, got rank {len(shape)}")
    batch, sizes, depth = windows.split(shape or (None, None), data_format)
    for name, vector in vectors.items():
        depth = merge(depth, vector.dims(1, name)[0], f"the input's depth and the size of {name}")
    return shape and windows.join(batch, sizes, depth, data_format), depth


_define_batch_norm("FusedBatchNorm", Format2D, 0, T=_FLOAT32)
_define_batch_norm("FusedBatchNormV2", Format2D, 0, T=_NARROW, U=_FLOAT32)
_define_batch_norm("FusedBatchNormV3", _AnyFormat, 1, T=_NARROW, U=_FLOAT32 | dtypes.bfloat16)


class _Normalized:
    """A batch normalization's parts in ops. When training, the statistics are found from `x`."""

    def __init__(self, x: Any, vectors: list[Any], attrs: dict[str, Any]) -> None:
        scale, mean, variance = vectors
        rank = len(dims_of(x) or attrs["data_format"])
        channels = 1 if windows.is_channels_first(attrs["data_format"]) else rank - 1
        self.axes = [axis for axis in range(rank) if axis != channels]
        self.vector_shape = [-1] + [1] * (rank - 1 - channels)
        self.dtype, self.is_training = x.dtype, attrs["is_training"]
        x = as_dtype(x, dtypes.float32)
        centred = x - (self.mean(x) if self.is_training else self.spread(mean))
        variance = self.mean(centred * centred) if self.is_training else self.spread(variance)
        self.inverse = raw.Rsqrt(variance + attrs["epsilon"])
        self.unit, self.factor = centred * self.inverse, self.spread(scale) * self.inverse

    def spread(self, vector: Any) -> Any:
        return raw.Reshape(vector, self.vector_shape)

    def mean(self, values: Any) -> Any:
        return raw.Mean(values, self.axes, keep_dims=True)

    def projected(self, values: Any) -> Any:
        """Times the Jacobian of `unit`, which is symmetric, and over `inverse`."""
        if not self.is_training:
            return values
        return values - self.mean(values) - self.unit * self.mean(values * self.unit)

    def first_gradient(self, grad: Any) -> tuple[Any, Any, Any]:
        grad = as_dtype(grad, dtypes.float32)
        for_x = as_dtype(self.factor * self.projected(grad), self.dtype)
        return for_x, raw.Sum(grad * self.unit, self.axes), raw.Sum(grad, self.axes)


def _second_gradient(
    grad: Any,
    grad_scale_backprop: Any,
    grad_offset_backprop: Any,
    y_backprop: Any,
    x: Any,
    scale: Any,
    reserve_space_1: Any,
    reserve_space_2: Any,
    **attrs: Any,
) -> Any:
    parts = _Normalized(x, [scale, reserve_space_1, reserve_space_2], attrs)
    unit, factor, mean, projected = parts.unit, parts.factor, parts.mean, parts.projected
    grad, first = as_dtype(grad, dtypes.float32), as_dtype(y_backprop, dtypes.float32)
    weight, shift = parts.spread(grad_scale_backprop), parts.spread(grad_offset_backprop)
    for_first = factor * projected(grad) + weight * unit + shift
    overlap, for_unit = grad * projected(first), weight * first
    if parts.is_training:
        for_unit -= factor * (grad * mean(first * unit) + first * mean(grad * unit))
        for_unit = projected(for_unit) - factor * unit * mean(overlap)
    for_scale = raw.Sum(overlap * parts.inverse, parts.axes)
    return as_dtype(for_first, x.dtype), as_dtype(for_unit * parts.inverse, x.dtype), for_scale


def _define_batch_norm_grad(name: str, formats: Any, spaces: int, **types: Types) -> None:
    vector, scale_type = ("U", "float32") if "U" in types else ("T", "T")
    reserved = [f"reserve_space_{number}: {vector}" for number in range(1, spaces + 3)]
    signature = (
        f"y_backprop: T, x: T, scale: {scale_type}, {', '.join(reserved[:spaces])}"
        f" -> x_backprop: T, scale_backprop: {vector}, offset_backprop: {vector},"
        f" {', '.join(reserved[spaces:])}"
    )

    def kernel(
        grad: Array,
        x: Array,
        scale: Array,
        mean: Array,
        variance: Array,
        *unused: Array,
        epsilon: float = 0.0001,
        data_format: formats = "NHWC",
        is_training: bool = True,
    ) -> tuple[Array, ...]:
        """The gradients for the input, the scale and the offset."""
        grad, x = windows.channels_last(grad, data_format), windows.channels_last(x, data_format)
        inverse, centred = 1 / np.sqrt(variance + epsilon), x - mean
        for_offset = channel_sums(grad)
        for_scale = channel_sums(grad * centred) * inverse if x.size else for_offset
        if is_training:  # The statistics depend on the input too.
            count = x.dtype.type(math.prod(x.shape[:-1]))
            grad = grad - for_offset / count - centred * (for_scale * inverse / count)
        for_input = windows.in_format(grad * (scale * inverse), data_format)
        return for_input, for_scale, for_offset, scale[:0], scale[:0]

    def shape_rule(grad: Spec, x: Spec, *given: Spec, data_format: str) -> Any:
        vectors = dict(zip(("scale", "the mean", "the variance"), given, strict=False))
        shape, depth = _channels(merge_shapes(grad.shape, x.shape), vectors, data_format)
        return shape, (depth,), (depth,), (0,), (0,)

    defined = _define(signature, name, kernel, types)
    defined.shape(shape_rule)
    defined.gradient("y_backprop", "x", "scale")(_second_gradient)


_define_batch_norm_grad("FusedBatchNormGrad", Format2D, 2, T=_FLOAT32)
_define_batch_norm_grad("FusedBatchNormGradV2", Format2D, 2, T=_NARROW, U=_FLOAT32)
_define_batch_norm_grad("FusedBatchNormGradV3", _AnyFormat, 3, T=_NARROW, U=_FLOAT32)


@op("t: T, m: T, v: T, beta: T, gamma: T -> result: T", T=FLOATS, widen=True)
def BatchNormWithGlobalNormalization(
    x: Array,
    mean: Array,
    variance: Array,
    offset: Array,
    scale: Array,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Array:
    """The first batch normalization, which graphs such as the 2015 Inception still hold."""
    factor = (scale if scale_after_normalization else 1) / np.sqrt(variance + variance_epsilon)
    return (x - mean) * factor + offset


@BatchNormWithGlobalNormalization.shape
def _global_shape(x: Spec, mean: Spec, variance: Spec, offset: Spec, scale: Spec) -> Shape:
    vectors = {"m": mean, "v": variance, "beta": offset, "gamma": scale}
    return _channels(x.dims(4), vectors, "NHWC")[0]


@BatchNormWithGlobalNormalization.expand
def _global_expand(x: Any, mean: Any, variance: Any, offset: Any, scale: Any, **attrs: Any) -> Any:
    deviation = raw.Sqrt(variance + attrs["variance_epsilon"])
    factor = (scale if attrs["scale_after_normalization"] else 1) / deviation
    shift = offset - mean * factor
    return x * factor + shift


@op(
    "t: T, m: T, v: T, gamma: T, backprop: T -> dx: T, dm: T, dv: T, db: T, dg: T",
    T=FLOATS,
    widen=True,
)
def BatchNormWithGlobalNormalizationGrad(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array,
    grad: Array,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> tuple[Array, ...]:
    inverse = 1 / np.sqrt(variance + variance_epsilon)
    factor = scale * inverse if scale_after_normalization else inverse
    total, moment = channel_sums(grad), channel_sums(grad * (x - mean))
    for_scale = moment * inverse if scale_after_normalization else np.zeros_like(scale)
    return grad * factor, -total * factor, -0.5 * moment * factor * inverse**2, total, for_scale


@BatchNormWithGlobalNormalizationGrad.shape
def _global_grad_shape(x: Spec, mean: Spec, variance: Spec, scale: Spec, grad: Spec) -> Any:
    vectors = {"m": mean, "v": variance, "gamma": scale}
    shape, depth = _channels(merge_shapes(x.dims(4), grad.shape), vectors, "NHWC")
    return shape, *[(depth,)] * 4


@BatchNormWithGlobalNormalization.gradient("t", "m", "v", "beta", "gamma")
def _global_gradient(grad: Any, t: Any, m: Any, v: Any, gamma: Any, **attrs: Any) -> Any:
    return call_with(BatchNormWithGlobalNormalizationGrad, attrs, t, m, v, gamma, grad)


def _neighbour_sums(x: Array, radius: int) -> Array:
    sums = x.copy()
    for distance in range(1, min(radius + 1, x.shape[-1])):
        sums[..., distance:] += x[..., :-distance]
        sums[..., :-distance] += x[..., distance:]
    return sums


_LRN_TYPES = _NARROW.default(dtypes.float32)


@op("input: T -> output: T", T=_LRN_TYPES, widen=True)
def LRN(
    x: Array, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Array:
    """Divide each element by a power of the sum of squares over nearby channels."""
    return x * (_neighbour_sums(np.square(x), depth_radius) * alpha + bias) ** -beta


@op("input_grads: T, input_image: T, output_image: T -> output: T", T=_LRN_TYPES, widen=True)
def LRNGrad(
    grad: Array,
    x: Array,
    y: Array,
    *,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> Array:
    norm = _neighbour_sums(np.square(x), depth_radius) * alpha + bias
    return grad * norm**-beta - 2 * alpha * beta * x * _neighbour_sums(
        grad * y / norm, depth_radius
    )


@LRN.check
@LRNGrad.check
def _lrn_check(*, depth_radius: int) -> None:
    if depth_radius < 0:
        raise invalid(f"depth_radius must not be negative, got {depth_radius}")


@LRN.shape
@LRNGrad.shape
def _lrn_shape(*tensors: Spec) -> Shape:
    return merge_shapes(*(each.dims(4) for each in tensors))


@LRN.expand
def _lrn_expand(x: Any, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Any:
    *rest, depth = x.static
    if (radius := min(depth_radius, depth - 1)) > _MOST_RADIUS:
        return None
    squares = raw.PadV2(x * x, [(0, 0)] * 3 + [(radius, radius)], 0) if radius else x * x
    first, *others = (
        raw.StridedSlice(squares, [0, 0, 0, start], [*rest, start + depth], [1] * 4)
        for start in range(2 * radius + 1)
    )
    norm = sum(others, first) * alpha + bias
    if beta not in (0.5, 0.75):  # The usual exponents need only square roots.
        return x * raw.Pow(norm, -beta)
    root = raw.Sqrt(norm)
    return x / (root if beta == 0.5 else root * raw.Sqrt(root))


@LRN.gradient("input")
def _lrn_gradient(grad: Any, input: Any, output: Any, **attrs: Any) -> Any:
    return call_with(LRNGrad, attrs, grad, input, output)
