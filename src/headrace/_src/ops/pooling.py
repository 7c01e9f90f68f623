"""Max and average pooling."""

import math
from typing import Any, Literal

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, dtypes, invalid, op, pools, raw, windows
from headrace._src.opkit.adjoints import call_with
from headrace._src.opkit.gradients import shape_of
from headrace._src.opkit.types import FLOATS, INDEX_64, REALS
from headrace._src.opkit.windows import AnyPadding, Format2D, Format3D, Ints, Padding, Window

_MaxFormat = Literal["NHWC", "NCHW", "NCHW_VECT_C"]
_MAX_TYPES = REALS.default(dtypes.float32)


def _reduced(x: Array, window: Window, combine: np.ufunc, start: Any) -> Array:
    """Fold each window from `start`, one axis after the other."""
    moving = [each for each in enumerate(window, 1) if each[1].taps > 1 or each[1].stride > 1]
    if not moving:
        return combine(x, start)
    for position, axis in moving:
        result = np.full_like(
            x, start, shape=(*x.shape[:position], axis.outputs, *x.shape[position + 1 :])
        )
        source, target = x.swapaxes(0, position), result.swapaxes(0, position)
        if axis.outputs < axis.taps:
            for index in range(axis.outputs):
                first = index * axis.stride - axis.before
                part = source[max(first, 0) : first + axis.taps]
                combine.reduce(part, 0, out=target[index], initial=start)
        else:
            for _, outputs, inputs in windows.axis_overlaps(axis):
                combine(target[outputs], source[inputs], out=target[outputs])
        x = result
    return x


@op("input: T -> output: T", T=_MAX_TYPES)
def MaxPool(
    x: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: _MaxFormat = "NHWC",
) -> Array:
    """As in TensorFlow, a spatial window skips NaN and gives at least the lowest finite value."""
    window = pools.window_of(x.shape, ksize, strides, padding, explicit_paddings)
    start = windows.lowest(x.dtype)
    if windows.split(ksize, data_format)[2] > 1:
        return _reduced(x, window, np.maximum, start if x.dtype.kind in "iu" else -np.inf)
    return _reduced(x, window, np.fmax, start)


@op("input: T, ksize: int32, strides: int32 -> output: T", T=_MAX_TYPES, reads=["ksize", "strides"])
def MaxPoolV2(
    x: Array, ksize: Array, strides: Array, *, padding: Padding, data_format: _MaxFormat = "NHWC"
) -> Array:
    taps, steps = tuple(ksize.ravel().tolist()), tuple(strides.ravel().tolist())
    return MaxPool.kernel(x, ksize=taps, strides=steps, padding=padding, data_format=data_format)


@op("input: T -> output: T", T=FLOATS - dtypes.float64, widen=True)
def MaxPool3D(
    x: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format3D = "NDHWC"
) -> Array:
    return MaxPool.kernel(x, ksize=ksize, strides=strides, padding=padding, data_format=data_format)


def _averaged(x: Array, window: Window) -> Array:
    sums = _reduced(x, window, np.add, 0)
    if windows.is_padded(window):
        return sums / pools.coverage(window).astype(x.dtype)
    return sums / x.dtype.type(math.prod([axis.taps for axis in window]))


@op("value: T -> output: T", T=FLOATS, widen=True)
def AvgPool(
    x: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format2D = "NHWC"
) -> Array:
    """Padding does not count towards an average."""
    return _averaged(x, pools.window_of(x.shape, ksize, strides, padding))


@op("input: T -> output: T", T=FLOATS, widen=True)
def AvgPool3D(
    x: Array, *, ksize: Ints, strides: Ints, padding: Padding, data_format: Format3D = "NDHWC"
) -> Array:
    return _averaged(x, pools.window_of(x.shape, ksize, strides, padding))


@op("input: T -> output: T, argmax: Targmax", T=REALS, Targmax=INDEX_64, widen=True)
def MaxPoolWithArgmax(
    x: Array, *, ksize: Ints, strides: Ints, padding: Padding, include_batch_in_index: bool = False
) -> tuple[Array, Array]:
    """Each window's maximum, and its position in the flattened image or batch."""
    best, where = pools.first_maxima(x, pools.window_of(x.shape, ksize, strides, padding))
    return best, where if include_batch_in_index else where % max(math.prod(x.shape[1:]), 1)


for _pool in (MaxPool, MaxPoolV2, AvgPool):
    _pool.check(pools.check_2d)
MaxPool3D.check(pools.check_3d)
AvgPool3D.check(pools.check_3d)


@MaxPoolWithArgmax.check
def _argmax_check(**attrs: Any) -> None:
    pools.check_attributes(4, attrs)
    if attrs["ksize"][3] != 1:
        raise invalid(f"ksize must be 1 for the channels, got {list(attrs['ksize'])}")


@MaxPool.shape
@MaxPool3D.shape
@AvgPool.shape
@AvgPool3D.shape
def _pool_shape(x: Spec, **attrs: Any) -> Shape:
    return pools.pooled_shape(x, attrs)


@MaxPoolV2.shape
def _given_window_shape(x: Spec, ksize: Spec, strides: Spec, **attrs: Any) -> Shape:
    complete = pools.given_window(ksize, strides, attrs)
    return pools.pooled_shape(x, complete) if complete else (x.dims(4)[0], None, None, None)


@MaxPoolWithArgmax.shape
def _argmax_shape(x: Spec, **attrs: Any) -> tuple[Shape, Shape]:
    shape = pools.pooled_shape(x, attrs)
    return shape, shape


def _in_core_form(core: Any, x: Any, attrs: dict[str, Any]) -> Any:
    ksize, strides, data_format = attrs["ksize"], attrs["strides"], attrs["data_format"]
    is_average, run = core in (AvgPool, AvgPool3D), windows.split(ksize, data_format)[2]
    if attrs["padding"] == "VALID" and run == 1 and not windows.is_channels_first(data_format):
        return None
    x = windows.channels_last(x, data_format)
    if run > 1:
        runs = raw.Reshape(x, [*x.static[:-1], -1, run])
        result = raw.Sum(runs, [x.rank]) / run if is_average else raw.Max(runs, [x.rank])
        return windows.in_format(result, data_format)
    explicit = attrs.get("explicit_paddings", ())
    slide = windows.spatial_slide(strides, (), attrs["padding"], explicit, data_format)
    taps = windows.split(ksize, data_format)[1]
    window = slide.over(x.static[1:-1], taps)
    least = -np.inf if x.dtype.is_floating else np.iinfo(x.dtype.as_numpy_dtype).min
    amounts = [(axis.before, axis.after) for axis in window]
    x = windows.traced_padding(x, amounts, 0 if is_average else least)
    result = core(x, ksize=(1, *taps, 1), strides=(1, *slide.strides, 1), padding="VALID")
    if is_average and windows.is_padded(window):
        correction = math.prod(taps) / pools.coverage(window)[..., None]
        result = result * correction.astype(x.dtype.as_numpy_dtype)
    return windows.in_format(result, data_format)


MaxPool.expand(lambda x, **attrs: _in_core_form(MaxPool, x, attrs))
MaxPool3D.expand(lambda x, **attrs: _in_core_form(MaxPool3D, x, attrs))
AvgPool.expand(lambda x, **attrs: _in_core_form(AvgPool, x, attrs))
AvgPool3D.expand(lambda x, **attrs: _in_core_form(AvgPool3D, x, attrs))


@MaxPoolV2.expand
def _given_window_expand(x: Any, ksize: Any, strides: Any, **attrs: Any) -> Any:
    return MaxPool(x, ksize=ksize.known_ints(), strides=strides.known_ints(), **attrs)


@MaxPool.gradient("input")
def _max_gradient(grad: Any, input: Any, output: Any, **attrs: Any) -> Any:
    return call_with(raw.MaxPoolGrad, attrs, input, output, grad)


@MaxPoolV2.gradient("input")
def _given_window_gradient(
    grad: Any, input: Any, output: Any, ksize: Any, strides: Any, **attrs: Any
) -> Any:
    return call_with(raw.MaxPoolGradV2, attrs, input, output, grad, ksize, strides)


@MaxPool3D.gradient("input")
def _max_3d_gradient(grad: Any, input: Any, output: Any, **attrs: Any) -> Any:
    return call_with(raw.MaxPool3DGrad, attrs, input, output, grad)


@MaxPoolWithArgmax.gradient("input")
def _argmax_gradient(grad: Any, input: Any, argmax: Any, **attrs: Any) -> Any:
    return call_with(raw.MaxPoolGradWithArgmax, attrs, input, grad, argmax)


@AvgPool.gradient("value")
def _average_gradient(grad: Any, like_value: Any, **attrs: Any) -> Any:
    return call_with(raw.AvgPoolGrad, attrs, shape_of(like_value), grad)


@AvgPool3D.gradient("input")
def _average_3d_gradient(grad: Any, like_input: Any, **attrs: Any) -> Any:
    return call_with(raw.AvgPool3DGrad, attrs, shape_of(like_input), grad)
