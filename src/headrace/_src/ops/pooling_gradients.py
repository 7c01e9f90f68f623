"""The gradients of pooling ops, and the gradients of those."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Op, Shape, Spec, dtypes, invalid, op, pools, raw, windows
from headrace._src.opkit.adjoints import as_dtype, call_with
from headrace._src.opkit.gradients import filled_like
from headrace._src.opkit.shapes import merge_shapes, shape_from
from headrace._src.opkit.types import FLOATS, INDICES, REALS
from headrace._src.opkit.windows import AnyPadding, Format2D, Format3D, Ints, Padding, Window

_MAX_INPUTS = "orig_input: T, orig_output: T, grad: T"
_V2_SIGNATURE = f"{_MAX_INPUTS}, ksize: int32, strides: int32 -> output: T"
_ARGMAX_SIGNATURE = "input: T, grad: T, argmax: Targmax -> output: T"
_AVERAGE_SIGNATURE = "orig_input_shape: int32, grad: T -> output: T"
_MAX_TYPES = REALS.default(dtypes.float32)
_MAX_3D_TYPES = (FLOATS - dtypes.float64).default(dtypes.float32)
_MOST_TAPS = 25  # An expansion has a few ops for each.


def _ints(vector: Array) -> Ints:
    return tuple(vector.ravel().tolist())


@op(f"{_MAX_INPUTS} -> output: T", T=_MAX_TYPES, widen=True)
def MaxPoolGrad(
    x: Array,
    y: Array,
    grad: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: AnyPadding,
    explicit_paddings: Ints = (),
    data_format: Format2D = "NHWC",
) -> Array:
    """Each gradient goes to the first maximum of its window."""
    window = pools.window_of(x.shape, ksize, strides, padding, explicit_paddings)
    if x.dtype.kind != "f" or np.isnan(x).any() or not np.isfinite(grad).all():
        return pools.scattered(x.shape, pools.first_maxima(x, window)[1], grad)
    # Masks that multiply are several times quicker than those that select.
    overlaps, best = list(windows.overlaps(window)), np.full_like(grad, -np.inf)
    for _, outputs, inputs in overlaps:
        np.maximum(best[outputs], x[inputs], out=best[outputs])
    result, left = np.zeros(x.shape, grad.dtype), grad.copy()
    for _, outputs, inputs in overlaps:
        share = left[outputs] * (x[inputs] == best[outputs])
        left[outputs] -= share
        result[inputs] += share
    return result


@op(
    "orig_input: TInput, orig_output: TInput, grad: T -> output: T",
    T=_MAX_3D_TYPES,
    TInput=_MAX_3D_TYPES,
    widen=True,
)
def MaxPool3DGrad(
    x: Array,
    y: Array,
    grad: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    data_format: Format3D = "NDHWC",
) -> Array:
    """Unlike in two dimensions, every input at or very near the maximum gets the whole gradient."""
    result = np.zeros(x.shape, grad.dtype)
    for _, outputs, inputs in windows.overlaps(pools.window_of(x.shape, ksize, strides, padding)):
        result[inputs] += grad[outputs] * (np.abs(x[inputs] - y[outputs]) < pools.TIE_DISTANCE)
    return result


def _at_first_match(x: Array, y: Array, grad: Array, window: Window) -> Array:
    result = np.zeros(y.shape, grad.dtype)
    for _, outputs, inputs in reversed(list(windows.overlaps(window))):
        np.copyto(result[outputs], grad[inputs], where=x[inputs] == y[outputs])
    return result


@op(f"{_MAX_INPUTS} -> output: T", T=REALS)
def MaxPoolGradGrad(
    x: Array,
    y: Array,
    grad: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    data_format: Format2D = "NHWC",
) -> Array:
    """From each window of `grad`, the element where the input first has its maximum."""
    return _at_first_match(x, y, grad, pools.window_of(x.shape, ksize, strides, padding))


@op(f"{_MAX_INPUTS} -> output: T", T=REALS)
def MaxPool3DGradGrad(
    x: Array,
    y: Array,
    grad: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    data_format: Format3D = "NDHWC",
) -> Array:
    return _at_first_match(x, y, grad, pools.window_of(x.shape, ksize, strides, padding))


def _check_forward(x: Spec, y: Spec, attrs: dict[str, Any]) -> Shape:
    what = "the shapes of the given and of the pooled output"
    return merge_shapes(y.shape, pools.pooled_shape(x, attrs), what=what)


@MaxPoolGrad.shape
@MaxPool3DGrad.shape
def _gradient_shape(x: Spec, y: Spec, grad: Spec, **attrs: Any) -> Shape:
    merge_shapes(grad.shape, _check_forward(x, y, attrs), what="gradient and output shapes")
    return x.dims(len(attrs["ksize"]))


@MaxPoolGradGrad.shape
@MaxPool3DGradGrad.shape
def _second_gradient_shape(x: Spec, y: Spec, grad: Spec, **attrs: Any) -> Shape:
    merge_shapes(grad.shape, x.shape, what="gradient and input shapes")
    return _check_forward(x, y, attrs)


def _with_window_as_inputs(first: Op, is_like_input: bool, **options: Any) -> Op:
    @op(_V2_SIGNATURE, name=f"{first.name}V2", reads=["ksize", "strides"], **options)
    def second(
        x: Array,
        y: Array,
        grad: Array,
        ksize: Array,
        strides: Array,
        *,
        padding: Padding,
        data_format: Format2D = "NHWC",
    ) -> Array:
        return first.kernel(x, y, grad, ksize=_ints(ksize), strides=_ints(strides), padding=padding)

    @second.shape
    def shape_rule(x: Spec, y: Spec, grad: Spec, ksize: Spec, strides: Spec, **attrs: Any) -> Shape:
        assert first.shape_rule
        if complete := pools.given_window(ksize, strides, attrs):
            return first.shape_rule(x, y, grad, **complete)
        return (x if is_like_input else y).dims(4)

    return second


MaxPoolGradV2 = _with_window_as_inputs(MaxPoolGrad, True, T=_MAX_TYPES, widen=True)
MaxPoolGradGradV2 = _with_window_as_inputs(MaxPoolGradGrad, False, T=REALS)


def _positions_in_batch(shape: Ints, argmax: Array, include_batch: bool) -> Array:
    image = math.prod(shape[1:])
    starts = 0 if include_batch else np.arange(shape[0]).reshape(-1, 1, 1, 1) * image
    positions = argmax.astype(np.int64) + starts
    if (outside := (positions < 0) | (positions >= shape[0] * image)).any():
        raise invalid(f"argmax must point into the input, got {argmax[outside][0]}")
    return positions


@op(_ARGMAX_SIGNATURE, T=REALS, Targmax=INDICES, widen=True)
def MaxPoolGradWithArgmax(
    x: Array,
    grad: Array,
    argmax: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    include_batch_in_index: bool = False,
) -> Array:
    positions = _positions_in_batch(x.shape, argmax, include_batch_in_index)
    return pools.scattered(x.shape, positions, grad)


@op(_ARGMAX_SIGNATURE, T=REALS, Targmax=INDICES)
def MaxPoolGradGradWithArgmax(
    x: Array,
    grad: Array,
    argmax: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    include_batch_in_index: bool = False,
) -> Array:
    return grad.take(_positions_in_batch(x.shape, argmax, include_batch_in_index))


MaxPoolGradWithArgmax.shape(
    lambda x, grad, argmax, **attrs: _gradient_shape(x, argmax, grad, **attrs)
)
MaxPoolGradGradWithArgmax.shape(
    lambda x, grad, argmax, **attrs: _second_gradient_shape(x, argmax, grad, **attrs)
)


def _spread(shape: Ints, grad: Array, ksize: Ints, strides: Ints, padding: str) -> Array:
    window = pools.window_of(shape, ksize, strides, padding)
    shares = grad / pools.coverage(window).astype(grad.dtype)
    for position, axis in enumerate(window, 1):
        if axis.taps > 1 or axis.stride > 1:
            sizes = (*shares.shape[:position], axis.size, *shares.shape[position + 1 :])
            source, shares = shares.swapaxes(0, position), np.zeros(sizes, grad.dtype)
            for _, outputs, inputs in windows.axis_overlaps(axis):
                shares.swapaxes(0, position)[inputs] += source[outputs]
    return shares


@op(_AVERAGE_SIGNATURE, T=FLOATS, reads=["orig_input_shape"], widen=True)
def AvgPoolGrad(
    shape: Array,
    grad: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    data_format: Format2D = "NHWC",
) -> Array:
    """Each gradient is shared equally among the inputs in its window."""
    return _spread(_ints(shape), grad, ksize, strides, padding)


@op(_AVERAGE_SIGNATURE, T=FLOATS, reads=["orig_input_shape"], widen=True)
def AvgPool3DGrad(
    shape: Array,
    grad: Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: Padding,
    data_format: Format3D = "NDHWC",
) -> Array:
    return _spread(_ints(shape), grad, ksize, strides, padding)


@AvgPoolGrad.shape
@AvgPool3DGrad.shape
def _average_gradient_shape(shape: Spec, grad: Spec, **attrs: Any) -> Shape:
    x = Spec(grad.dtype, shape_from(shape, "orig_input_shape"))
    _check_forward(x, grad, attrs)
    return x.dims(len(attrs["ksize"]))


def _spatial_window(shape: Ints, attrs: dict[str, Any]) -> Window | None:
    """None for a pool that is left to its kernel. A lone window counts as one of a tiling."""
    ksize, data_format = attrs["ksize"], attrs["data_format"]
    _, taps, run = windows.split(ksize, data_format)
    explicit = attrs.get("explicit_paddings", ())
    slide = windows.spatial_slide(attrs["strides"], (), attrs["padding"], explicit, data_format)
    window = slide.over(windows.split(shape, data_format)[1], taps)
    window = tuple(
        axis._replace(stride=axis.taps) if axis.outputs == 1 else axis for axis in window
    )
    layers = math.prod(-(-axis.taps // axis.stride) for axis in window)
    return window if run == 1 and layers <= _MOST_TAPS else None


def _overlap_added(window: Window, share: Callable[..., Any], *pooled: Any) -> Any:
    """The sum, at each input, of what the windows over it hand back.

    Windows are cut into tiles of one stride each, and tiles at one place in their windows do not
    overlap. `share(taps, *pooled)` gets the tap of each element of a tile, or -1 past the window.
    """
    batch, depth = pooled[0].static[0], pooled[0].static[-1]
    counts, strides = (
        [-(-axis.taps // axis.stride) for axis in window],
        [axis.stride for axis in window],
    )
    sizes = [axis.outputs + count - 1 for axis, count in zip(window, counts, strict=True)]
    coarse = [batch, *(each for size in sizes for each in (size, 1)), depth]
    fine = [each for stride in strides for each in (1, stride)]
    numbers = pools.flat_positions(tuple(axis.taps for axis in window)).astype(np.int32)
    numbers = np.pad(
        numbers, [(0, -axis.taps % axis.stride) for axis in window], constant_values=-1
    )
    parts = []
    for tile in np.ndindex(*counts):
        taps = numbers[
            tuple(slice(at * step, (at + 1) * step) for at, step in zip(tile, strides, strict=True))
        ]
        shifts = [(at, count - 1 - at) for at, count in zip(tile, counts, strict=True)]
        moved = [raw.Reshape(windows.traced_padding(each, shifts), coarse) for each in pooled]
        parts.append(share(taps.reshape(1, *fine, 1), *moved))
    total = raw.Reshape(
        sum(parts[1:], parts[0]), [batch, *np.multiply(sizes, strides).tolist(), depth]
    )
    return windows.traced_region(
        total, [range(axis.before, axis.before + axis.size) for axis in window]
    )


def _winning_taps(x: Any, window: Window) -> Any:
    """The tap of each window's first maximum. A NaN wins only if it comes first."""
    kernel = [axis.taps for axis in window]
    starts = [np.maximum(axis.before - np.arange(axis.outputs) * axis.stride, 0) for axis in window]
    first_inside = np.ravel_multi_index(np.ix_(*starts), kernel)[..., None]
    x = windows.traced_padding(x, [(axis.before, axis.after) for axis in window], -np.inf)
    best, *others = (windows.traced_tap(x, window, tap) for tap in np.ndindex(*kernel))
    winner = raw.BroadcastTo(np.int32(0), best.static)
    for number, rival in enumerate(others, 1):
        wins = rival > best
        if (is_first := first_inside == number).any():
            wins = wins | is_first
        best, winner = raw.SelectV2(wins, rival, best), raw.SelectV2(wins, number, winner)
    return winner


@MaxPoolGrad.expand
def _max_gradient_expand(x: Any, y: Any, grad: Any, **attrs: Any) -> Any:
    window, data_format = _spatial_window(x.static, attrs), attrs["data_format"]
    if window is None or math.prod(attrs["ksize"]) > _MOST_TAPS or not x.dtype.is_floating:
        return None
    x, grad = windows.channels_last(x, data_format), windows.channels_last(grad, data_format)

    def share(taps: Array, winner: Any, grad: Any) -> Any:
        return raw.SelectV2(raw.Equal(winner, taps), grad, 0)

    return windows.in_format(
        _overlap_added(window, share, _winning_taps(x, window), grad), data_format
    )


@MaxPoolGradV2.expand
def _given_window_expand(x: Any, y: Any, grad: Any, ksize: Any, strides: Any, **attrs: Any) -> Any:
    return MaxPoolGrad(x, y, grad, ksize=ksize.known_ints(), strides=strides.known_ints(), **attrs)


@AvgPoolGrad.expand
@AvgPool3DGrad.expand
def _average_gradient_expand(shape: Any, grad: Any, **attrs: Any) -> Any:
    if (window := _spatial_window(shape.known_ints(), attrs)) is None:
        return None
    counts = pools.coverage(window)[..., None].astype(grad.dtype.as_numpy_dtype)
    shares = windows.channels_last(grad, attrs["data_format"]) / counts
    total = _overlap_added(window, lambda taps, shares: raw.SelectV2(taps >= 0, shares, 0), shares)
    return windows.in_format(total, attrs["data_format"])


for _each in (MaxPool3DGrad, MaxPool3DGradGrad, AvgPool3DGrad):
    _each.check(pools.check_3d)
for _each in (MaxPoolGrad, MaxPoolGradGrad, AvgPoolGrad):
    _each.check(pools.check_2d)
MaxPoolGradWithArgmax.check(pools.check_2d)
MaxPoolGradGradWithArgmax.check(pools.check_2d)


def _add_transpose(defined: Op, transpose: Op) -> None:
    """Each of these ops is linear in `grad`, and constant nearly everywhere in the other two."""
    defined.gradient("orig_input")(lambda grad, like_orig_input: filled_like(like_orig_input, 0))
    defined.gradient("orig_output")(lambda grad, like_orig_output: filled_like(like_orig_output, 0))

    def with_attributes(upstream: Any, orig_input: Any, orig_output: Any, **attrs: Any) -> Any:
        x, y = as_dtype(orig_input, upstream.dtype), as_dtype(orig_output, upstream.dtype)
        if attrs["padding"] == "EXPLICIT":  # MaxPoolGradGrad has no such padding.
            amounts, attrs["padding"] = windows.pairs(attrs["explicit_paddings"]), "VALID"
            x, upstream = raw.PadV2(x, amounts, -np.inf), raw.Pad(upstream, amounts)
        return call_with(transpose, attrs, x, y, upstream)

    def with_inputs(
        upstream: Any, orig_input: Any, orig_output: Any, ksize: Any, strides: Any, **attrs: Any
    ) -> Any:
        return call_with(transpose, attrs, orig_input, orig_output, upstream, ksize, strides)

    defined.gradient("grad")(with_inputs if defined.reads else with_attributes)


for _pair in (
    (MaxPoolGrad, MaxPoolGradGrad),
    (MaxPool3DGrad, MaxPool3DGradGrad),
    (MaxPoolGradV2, MaxPoolGradGradV2),
):
    _add_transpose(*_pair)
    _add_transpose(*reversed(_pair))

AvgPoolGrad.gradient("grad")(lambda upstream, **attrs: call_with(raw.AvgPool, attrs, upstream))
AvgPool3DGrad.gradient("grad")(lambda upstream, **attrs: call_with(raw.AvgPool3D, attrs, upstream))
