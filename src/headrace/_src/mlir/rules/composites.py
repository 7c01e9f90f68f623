"""Ops that have no expansion, or one that is not written for all that comes here."""

import math
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.mlir import hlo
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.rules.indexing import put, take
from headrace._src.mlir.terms import Term
from headrace._src.opkit import windows


@rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(*inputs: Term, op: Any, **attrs: Any) -> Any:
    """When training, the running statistics may be empty."""
    return op.expanded(inputs, attrs) if inputs[0].size else None


@rule("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def _batch_norm_gradient(
    grad: Term, x: Term, scale: Term, mean: Term, variance: Term, *unused: Term, **attrs: Any
) -> list[Term] | None:
    if not x.size:
        return None
    grad, x = (windows.channels_last(term, attrs["data_format"]) for term in (grad, x))
    axes, count = [*range(len(x.static) - 1)], math.prod(x.static[:-1])
    inverse, centred = raw.Rsqrt(variance + attrs["epsilon"]), x - mean
    for_offset, for_scale = raw.Sum(grad, axes), raw.Sum(grad * centred, axes) * inverse
    if attrs["is_training"]:
        grad = grad - for_offset / count - centred * (for_scale * inverse / count)
    for_x = windows.in_format(grad * (scale * inverse), attrs["data_format"])
    return [for_x, for_scale, for_offset, *[hlo.full([0], 0, scale.dtype)] * 2]


@rule("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantize(*inputs: Term, op: Any, **attrs: Any) -> Any:
    """A tie goes to one level or the next by the last bit."""
    with active().rounding_each_step():
        return op.expanded(inputs, attrs)


def _spread(x: Term, axis: int, weights: Any) -> Term:
    """A product along an axis with a matrix that is nearly all zeros, which must spread no NaN."""
    sources, targets = np.nonzero(weights)
    order = [axis, *(other for other in range(len(x.static)) if other != axis)]
    rows = take(hlo.transpose(x, order), hlo.constant(sources, dtypes.int64))
    factors = weights[sources, targets].reshape(-1, *[1] * (len(order) - 1))
    zeros = hlo.full([weights.shape[1], *rows.static[1:]], 0, x.dtype)
    sums = put(
        zeros, hlo.constant(targets, dtypes.int64), rows * hlo.constant(factors, x.dtype), "add"
    )
    return hlo.transpose(sums, np.argsort(order).tolist())


@rule("ResizeBilinearGrad ResizeBicubicGrad ResizeNearestNeighborGrad")
def _resize_gradient(grad: Term, like: Term, *, op: Any, result: Spec, **attrs: Any) -> Term | None:
    """The kernel, on one row of an identity matrix in each channel, gives an axis's weights."""
    if not grad.dtype.is_floating or not grad.size:
        return None
    options = {name: attrs[name] for name in ("align_corners", "half_pixel_centers")}
    for axis in (1, 2):
        new, old = grad.static[axis], result.static[axis]
        original = np.array([old, 1]) if op.reads else np.zeros((1, old, 1, new))
        found = op.kernel(np.eye(new).reshape(1, new, 1, new), original, **options)
        grad = _spread(grad, axis, found.reshape(old, new).T)
    return hlo.convert(grad, result.dtype)


@rule("MirrorPadGrad")
def _fold_borders(x: Term, paddings: Term, *, mode: Any, result: Spec) -> Term:
    for axis, (size, pair) in enumerate(zip(result.static, paddings.known().tolist(), strict=True)):
        if any(pair):
            x = _spread(x, axis, np.eye(size)[np.pad(np.arange(size), pair, mode.lower())])
    return x


@rule("InvertPermutation")
def _invert(order: Term) -> Term:
    places = hlo.iota(order.static, 0, order.dtype)
    inverse = put(hlo.full(order.static, -1, order.dtype), order, places, "maximum")
    active().fail_if(inverse < 0)
    return inverse


@rule("AudioSpectrogram")
def _spectrogram(x: Term, *, window_size: int, stride: int, result: Spec, **attrs: Any) -> Term:
    from headrace._src.ops.audio import _hann_window

    _, frames, bins = result.static
    places = hlo.iota([frames, window_size], 0) * stride + hlo.iota([frames, window_size], 1)
    signal = take(hlo.convert(hlo.transpose(x, [1, 0]), dtypes.float64), places, 1)
    length = 2 * (bins - 1)
    padded = hlo.pad_along(signal * _hann_window(window_size), 2, 0, length - window_size)
    spectrum = raw.RFFT(padded, [length], Tcomplex=dtypes.complex128)
    real, imag = (part(spectrum, Tout=dtypes.float64) for part in (raw.Real, raw.Imag))
    power = hlo.convert(real * real + imag * imag, dtypes.float32)
    return power if attrs["magnitude_squared"] else raw.Sqrt(power)


@rule("Mfcc")
def _cepstrum(spectrogram: Term, sample_rate: Term, *, result: Spec, **attrs: Any) -> Term:
    from headrace._src.ops.audio import _cosine_basis, _mel_filters

    bins, count = spectrogram.static[2], attrs["filterbank_channel_count"]
    band = attrs["lower_frequency_limit"], attrs["upper_frequency_limit"]
    used, filters = _mel_filters(bins, int(sample_rate.known()), count, *band)
    if used.stop > bins:
        return hlo.full(result.static, 0, result.dtype)
    kept = hlo.convert(hlo.along(spectrogram, 2, range(bins)[used]), dtypes.float64)
    logarithms = raw.Log(raw.Maximum(raw.BatchMatMulV2(raw.Sqrt(kept), filters), 1e-12))
    found = raw.BatchMatMulV2(logarithms, _cosine_basis(count, result.static[2]))
    return hlo.convert(found, result.dtype)
