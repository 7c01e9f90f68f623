"""Discrete Fourier transforms, over the last one to three axes or over chosen ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.opkit import (
    Array,
    Dimension,
    DType,
    Op,
    Shape,
    Spec,
    describe,
    dtypes,
    invalid,
    op,
    raw,
)
from headrace._src.opkit.adjoints import as_number, size_of
from headrace._src.opkit.gradients import count_of, dims_of, full_dims, reshaped_like, shape_of
from headrace._src.opkit.shapes import merge, normal_axis, shape_from
from headrace._src.opkit.types import COMPLEX, WIDE_FLOATS

_COMPLEX = COMPLEX.default(dtypes.complex64)
_REAL = WIDE_FLOATS.default(dtypes.float32)


class _Kind(NamedTuple):
    name: str
    transform: Callable[..., Array]
    source: str
    result: str

    def sizes(self, lengths: Sequence[Dimension], type_name: str) -> list[Dimension]:
        """The sizes on one side. A real signal's spectrum is symmetric, so half is kept."""
        *others, last = lengths
        is_half = self.source != self.result and type_name == "Tcomplex"
        return [*others, last // 2 + 1 if last and is_half else last]

    def apply(self, input: Array, lengths: list[int], axes: Sequence[int]) -> Array:
        if input.size and all(lengths):
            return self.transform(input, lengths, axes)
        shape: list[Any] = list(input.shape)
        for axis, size in zip(axes, self.sizes(lengths, self.result), strict=True):
            shape[axis] = size
        return np.zeros(shape)

    def define(self, suffix: str, *others: str) -> Callable[[Callable[..., Any]], Op]:
        """An op that takes these int32 vectors after its input."""
        inputs = ", ".join([f"input: {self.source}", *(f"{name}: int32" for name in others)])
        types: dict[str, Any] = {"Tcomplex": _COMPLEX}
        if self.source != self.result:
            types["Treal"] = _REAL
        return op(
            f"{inputs} -> output: {self.result}", name=self.name + suffix, reads=others, **types
        )


def _check_precision(*, Treal: DType, Tcomplex: DType) -> None:
    if Tcomplex.size != 2 * Treal.size:
        raise invalid(
            f"Treal and Tcomplex must have one precision, got {Treal.name} and {Tcomplex.name}"
        )


def _define_complex(kind: _Kind, suffix: str, rank: int) -> None:
    @kind.define(suffix)
    def defined(input: Array) -> Array:
        return kind.apply(input, list(input.shape[-rank:]), range(-rank, 0))

    ancestor = op("input: complex64 -> output: complex64", name=f"Batch{defined.name}")
    for each in (defined, ancestor(defined.kernel)):
        each.shape(lambda input: input.at_least(rank))

    @defined.gradient("input")
    def gradient(grad: Any) -> Any:
        count = as_number(count_of(grad, -rank), grad.dtype)
        if kind.name == "FFT":
            return getattr(raw, f"IFFT{suffix}")(grad) * count
        return getattr(raw, f"FFT{suffix}")(grad) / count


def _doubled_bins(spectrum: Any, fft_length: Any) -> Any:
    """2 for each bin that stands for its mirror image too, and 1 for those that are their own."""
    bins = raw.Range(0, size_of(spectrum, -1), 1)
    return as_number((bins > 0) & (2 * bins < fft_length[-1]), spectrum.dtype) + 1


def _padded_like(x: Any, like: Any) -> Any:
    """With zeros for what the transform cropped."""
    if (dims := full_dims(like)) is not None and dims == dims_of(x):
        return x
    missing = shape_of(like) - shape_of(x)
    return reshaped_like(raw.Pad(x, raw.Pack([missing * 0, missing], axis=1)), like)


def _real_gradient(suffix: str) -> Callable[..., Any]:
    def gradient(grad: Any, like_input: Any, fft_length: Any, *, Treal: DType) -> Any:
        spectrum = grad / _doubled_bins(grad, fft_length)
        signal = getattr(raw, f"IRFFT{suffix}")(spectrum, fft_length, Treal=Treal)
        return _padded_like(signal * as_number(raw.Prod(fft_length, 0), Treal), like_input)

    return gradient


def _inverse_real_gradient(suffix: str) -> Callable[..., Any]:
    def gradient(grad: Any, like_input: Any, fft_length: Any, *, Tcomplex: DType) -> Any:
        spectrum = getattr(raw, f"RFFT{suffix}")(grad, fft_length, Tcomplex=Tcomplex)
        weights = _doubled_bins(spectrum, fft_length) / as_number(raw.Prod(fft_length, 0), Tcomplex)
        return _padded_like(spectrum * weights, like_input)

    return gradient


def _define_real(kind: _Kind, suffix: str, rank: int) -> None:
    @kind.define(suffix, "fft_length")
    def defined(input: Array, fft_length: Array) -> Array:
        return kind.apply(input, fft_length.tolist(), range(-rank, 0))

    @defined.shape
    def shape_rule(input: Spec, fft_length: Spec) -> Shape:
        merge(fft_length.dims(1, "fft_length")[0], rank, "fft_length's length and the rank")
        lengths = shape_from(fft_length, "fft_length") or (None,) * rank
        if (shape := input.at_least(rank)) is None:
            return None
        needed = tuple(kind.sizes(lengths, kind.source))
        # Longer inputs are cropped. Padding shorter ones is left to the Python wrappers.
        if any(
            have and need and have < need for have, need in zip(shape[-rank:], needed, strict=True)
        ):
            raise invalid(
                f"the last axes must be at least {describe(needed)}, got {describe(shape)}"
            )
        return (*shape[:-rank], *kind.sizes(lengths, kind.result))

    defined.check(_check_precision)
    defined.gradient("input")(
        (_real_gradient if kind.name == "RFFT" else _inverse_real_gradient)(suffix)
    )


def _define_for_axes(kind: _Kind) -> None:
    @kind.define("ND", "fft_length", "axes")
    def defined(input: Array, fft_length: Array, axes: Array) -> Array:
        return kind.apply(input, fft_length.tolist(), axes.tolist())

    @defined.shape
    def shape_rule(input: Spec, fft_length: Spec, axes: Spec) -> Shape:
        counts = fft_length.dims(1, "fft_length")[0], axes.dims(1, "axes")[0]
        if merge(*counts, "the lengths of fft_length and axes") == 0:
            raise invalid("there must be an axis to transform, got none")
        lengths, chosen = shape_from(fft_length, "fft_length"), axes.known_ints()
        if input.shape is None or chosen is None:
            return input.shape and (None,) * len(input.shape)
        places = [normal_axis(axis, len(input.shape)) for axis in chosen]
        if len(set(places)) < len(places):
            raise invalid(f"the axes must differ, got {list(chosen)}")
        sizes = dict(
            zip(places, kind.sizes(lengths or [None] * len(places), kind.result), strict=True)
        )
        return tuple(sizes.get(axis, size) for axis, size in enumerate(input.shape))

    if kind.source != kind.result:
        defined.check(_check_precision)


for _kind in (
    _Kind("FFT", np.fft.fftn, "Tcomplex", "Tcomplex"),
    _Kind("IFFT", np.fft.ifftn, "Tcomplex", "Tcomplex"),
    _Kind("RFFT", np.fft.rfftn, "Treal", "Tcomplex"),
    _Kind("IRFFT", np.fft.irfftn, "Tcomplex", "Treal"),
):
    _define_for_axes(_kind)
    for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
        (_define_complex if _kind.source == _kind.result else _define_real)(_kind, _suffix, _rank)
