"""Ops that TensorFlow's graph optimizers write in place of several others."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from headrace._src.opkit import (
    Array,
    Op,
    Shape,
    Spec,
    Types,
    dtypes,
    invalid,
    op,
    raw,
    unimplemented,
    windows,
)
from headrace._src.opkit import convolutions as shared
from headrace._src.opkit.sampling import blend
from headrace._src.opkit.shapes import broadcast, merge, merge_shapes
from headrace._src.opkit.types import ANY, FLOATS
from headrace._src.opkit.windows import AnyPadding, Format2D, Ints, Padding

_Mode = Literal["REFLECT", "SYMMETRIC"]
_Names = tuple[str, ...]


def _apply(operation: Op, x: Any, *others: Any, **attrs: Any) -> Any:
    """Run an op's kernel on arrays, or trace the op on graph values."""
    run: Any = operation.kernel if isinstance(x, np.ndarray) else operation
    return run(x, *others, **attrs)


def _batch_norm(x: Any, vectors: Sequence[Any], epsilon: float) -> Any:
    scale, offset, mean, variance = vectors
    scale = scale / _apply(raw.Sqrt, variance + epsilon)
    shift = offset - mean * scale
    return x * scale + shift


def _gelu_approximate(x: Any) -> Any:
    inner = (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)
    return x * 0.5 * (_apply(raw.Tanh, inner) + 1)


_ARGUMENT_COUNTS = {"BiasAdd": 1, "Add": 1, "Prelu": 1, "FusedBatchNorm": 4}
_PLAIN_STEPS = ("Relu", "Relu6", "Elu", "Tanh", "Sigmoid")
_FORMULAS: dict[str, Callable[..., Any]] = {
    "BiasAdd": lambda x, bias: x + bias,
    "Add": lambda x, other: x + other,
    "Prelu": lambda x, slope: _apply(raw.Relu, x) - slope * _apply(raw.Relu, -x),
    "GeluApproximate": _gelu_approximate,
    "GeluExact": lambda x: x * 0.5 * (_apply(raw.Erf, x * math.sqrt(0.5)) + 1),
    "_FusedHardSwish": lambda x: x * _apply(raw.Relu6, x + 3) / 6,
    "_MklSwish": lambda x: x * _apply(raw.Sigmoid, x),
}
_STEPS = {*_PLAIN_STEPS, *_FORMULAS, "FusedBatchNorm", "LeakyRelu"}


def _steps(names: _Names, arguments: Sequence[Any]) -> list[tuple[str, list[Any]]]:
    """Each step's name, with the arguments that it takes."""
    rest = iter(arguments)
    return [(name, [next(rest) for _ in range(_ARGUMENT_COUNTS.get(name, 0))]) for name in names]


def _own_attrs(base: Op, attrs: dict[str, Any]) -> dict[str, Any]:
    signature = base.signature.attributes
    return {name: attrs[name] for name in signature if name in attrs}


def _finished(
    x: Any,
    arguments: Sequence[Any],
    names: _Names,
    epsilon: float,
    alpha: float,
    data_format: str = "NHWC",
) -> Any:
    """The product `x`, after the named steps."""
    for name, taken in _steps(names, arguments):
        is_per_channel = name in ("BiasAdd", "FusedBatchNorm")
        x = windows.channels_last(x, data_format) if is_per_channel else x
        if name == "FusedBatchNorm":
            x = _batch_norm(x, taken, epsilon)
        elif name == "LeakyRelu":
            x = _apply(raw.LeakyRelu, x, alpha=alpha)
        else:
            x = _FORMULAS[name](x, *taken) if name in _FORMULAS else _apply(getattr(raw, name), x)
        x = windows.in_format(x, data_format) if is_per_channel else x
    return x


def _fuses(base_name: str) -> Callable[[Op], Op]:
    """Give an op the rules for `base_name` followed by the steps in `fused_ops`."""

    def check(**attrs: Any) -> None:
        base, names = getattr(raw, base_name), attrs["fused_ops"]
        base.complete(_own_attrs(base, attrs))
        if unknown := set(names) - _STEPS:
            raise unimplemented(f"fused_ops may be {', '.join(sorted(_STEPS))}; got {min(unknown)}")
        if attrs["num_args"] != (wanted := sum(_ARGUMENT_COUNTS.get(name, 0) for name in names)):
            raise invalid(f"{list(names)} take {wanted} arguments, got {attrs['num_args']}")
        if attrs.get("num_host_args"):
            raise unimplemented(f"num_host_args must be 0, got {attrs['num_host_args']}")

    def shape_rule(x: Spec, weights: Spec, arguments: list[Spec], *_: Any, **attrs: Any) -> Shape:
        base = getattr(raw, base_name)
        shape = base.infer([x, weights], base.complete(_own_attrs(base, attrs)))[0].shape
        depth = windows.split(shape, shared.format_of(attrs))[2]
        for name, taken in _steps(attrs["fused_ops"], arguments):
            for each in taken:
                if name in ("Add", "Prelu"):
                    merge_shapes(shape, broadcast(shape, each.shape))
                else:
                    merge(depth, each.dims(1, f"{name}'s argument")[0], "depth and argument size")
        return shape

    def expansion(x: Any, weights: Any, arguments: list[Any], *_: Any, **attrs: Any) -> Any:
        base = getattr(raw, base_name)
        product = base(x, weights, **_own_attrs(base, attrs))
        settings = attrs["fused_ops"], attrs["epsilon"], attrs["leakyrelu_alpha"]
        return _finished(product, arguments, *settings, shared.format_of(attrs))

    def attach(fused: Op) -> Op:
        fused.check(check)
        fused.shape(shape_rule)
        fused.expand(expansion)
        return fused

    return attach


@_fuses("MatMul")
@op("a: T, b: T, args: num_args * T -> product: T", T=FLOATS, widen=True)
def _FusedMatMul(
    a: Array,
    b: Array,
    arguments: list[Array],
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    fused_ops: _Names = (),
    epsilon: float = 0.0001,
    leakyrelu_alpha: float = 0.2,
) -> Array:
    product = raw.MatMul.kernel(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _finished(product, arguments, fused_ops, epsilon, leakyrelu_alpha)


def _define_convolution(base_name: str, more_inputs: str = "", **options: Any) -> None:
    def kernel(
        x: Array,
        weights: Array,
        arguments: list[Array],
        *host_arguments: list[Array],
        strides: Ints,
        padding: AnyPadding,
        explicit_paddings: Ints = (),
        data_format: Format2D = "NHWC",
        filter_format: Literal["HWIO"] = "HWIO",
        dilations: Ints = (1, 1, 1, 1),
        fused_ops: _Names = (),
        epsilon: float = 0.0001,
        leakyrelu_alpha: float = 0.2,
        num_host_args: int = 0,
    ) -> Array:
        product = getattr(raw, base_name).kernel(
            x,
            weights,
            strides=strides,
            padding=padding,
            explicit_paddings=explicit_paddings,
            data_format=data_format,
            dilations=dilations,
        )
        return _finished(product, arguments, fused_ops, epsilon, leakyrelu_alpha, data_format)

    signature = f"input: T, filter: T, args: num_args * T{more_inputs} -> output: T"
    define = op(signature, name=f"_Fused{base_name}", T=FLOATS, widen=True, **options)
    _fuses(base_name)(define(kernel))


_define_convolution("DepthwiseConv2dNative")
# Older graphs lack TArgs, and for floating-point types it only repeats T.
_define_convolution(
    "Conv2D",
    ", host_args: num_host_args * float32",
    TArgs=ANY.listed().default(()),
    hints=shared.CUDNN_HINT,
)


def _batch_norm_ex(x: Any, vectors: Any, sides: list[Any], mode: str, attrs: Any) -> Any:
    y, *statistics = _apply(raw.FusedBatchNormV3, x, *vectors, **attrs)
    y = sum(sides, y)
    return _apply(raw.Relu, y) if mode == "Relu" else y, *statistics


@op(
    "x: T, scale: U, offset: U, mean: U, variance: U, side_input: num_side_inputs * T -> y: T,"
    " batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U",
    T=FLOATS - dtypes.float64,
    U=Types(dtypes.float32),
    widen=True,
)
def _FusedBatchNormEx(
    x: Array,
    *others: Any,
    epsilon: float = 0.0001,
    exponential_avg_factor: float = 1.0,
    num_side_inputs: int = 0,
    activation_mode: Literal["Identity", "Relu"] = "Identity",
    data_format: Format2D = "NHWC",
    is_training: bool = True,
) -> tuple[Array, ...]:
    """Batch normalization, plus the side inputs, then the activation."""
    attrs = {
        "epsilon": epsilon,
        "exponential_avg_factor": exponential_avg_factor,
        "data_format": data_format,
        "is_training": is_training,
    }
    return _batch_norm_ex(x, others[:4], others[4], activation_mode, attrs)


@_FusedBatchNormEx.shape
def _batch_norm_ex_shape(x: Spec, *others: Any, **attrs: Any) -> Any:
    y, *statistics = raw.FusedBatchNormV3.infer([x, *others[:4]], attrs)
    return merge_shapes(y.shape, *(side.shape for side in others[4])), *statistics


@_FusedBatchNormEx.expand
def _batch_norm_ex_expand(x: Any, *others: Any, **attrs: Any) -> Any:
    own = _own_attrs(raw.FusedBatchNormV3, attrs)
    return _batch_norm_ex(x, others[:4], others[4], attrs["activation_mode"], own)


@op("input: T, paddings: int32, filter: T -> output: T", T=FLOATS, reads=["paddings"], widen=True)
def FusedPadConv2D(
    x: Any, paddings: Any, weights: Any, *, mode: _Mode, strides: Ints, padding: Padding
) -> Any:
    """MirrorPad, then Conv2D."""
    padded = _apply(raw.MirrorPad, x, paddings, mode=mode)
    return _apply(raw.Conv2D, padded, weights, strides=strides, padding=padding)


FusedPadConv2D.expand(FusedPadConv2D.kernel)


def _resized_in_float64(x: Array, sizes: list[int], align_corners: bool) -> Array:
    """ResizeBilinear would narrow the values. The coordinates are float32 all the same."""
    for axis, new in enumerate(sizes, 1):
        old, corner = x.shape[axis], align_corners and new > 1
        step = np.float32(old - corner) / np.float32(new - corner)
        positions = np.arange(new, dtype=np.float32) * step
        low, high = (
            x.take(f(positions).astype(int), axis, mode="clip") for f in (np.floor, np.ceil)
        )
        x = blend(low, high, (positions % 1).reshape(-1, *[1] * (3 - axis)))
    return x


@op(
    "input: T, size: int32, paddings: int32, filter: T -> output: T",
    T=FLOATS - dtypes.bfloat16,
    reads=["size", "paddings"],
    widen=True,
)
def FusedResizeAndPadConv2D(
    x: Any,
    size: Any,
    paddings: Any,
    weights: Any,
    *,
    resize_align_corners: bool = False,
    mode: _Mode,
    strides: Ints,
    padding: Padding,
) -> Any:
    """ResizeBilinear, then MirrorPad, then Conv2D."""
    if x.dtype == np.float64:
        x = _resized_in_float64(x, size.tolist(), resize_align_corners)
    else:
        x = _apply(raw.ResizeBilinear, x, size, align_corners=resize_align_corners)
    return FusedPadConv2D.kernel(x, paddings, weights, mode=mode, strides=strides, padding=padding)


@FusedResizeAndPadConv2D.expand
def _resize_and_pad_expand(x: Any, *others: Any, **attrs: Any) -> Any:
    if attrs.pop("T") is not dtypes.float32:
        return None
    return FusedResizeAndPadConv2D.kernel(x, *others, **attrs)


FusedPadConv2D.check(shared.check_2d)
FusedResizeAndPadConv2D.check(shared.check_2d)


@FusedPadConv2D.shape
def _pad_shape(x: Spec, paddings: Spec, weights: Spec, **attrs: Any) -> Shape:
    (padded,) = raw.MirrorPad.infer([Spec(x.dtype, x.dims(4)), paddings], attrs)
    return shared.output_shape(padded.dims(4), weights.dims(4, "the filter"), attrs)


@FusedResizeAndPadConv2D.shape
def _resize_and_pad_shape(
    x: Spec, size: Spec, paddings: Spec, weights: Spec, **attrs: Any
) -> Shape:
    resizing = raw.ResizeBilinear.complete({"T": x.dtype})
    return _pad_shape(raw.ResizeBilinear.infer([x, size], resizing)[0], paddings, weights, **attrs)
