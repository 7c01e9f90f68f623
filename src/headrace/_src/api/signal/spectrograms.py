"""Transforms of each frame of a signal, and the mel scale."""

import math
from collections.abc import Callable
from typing import Any

from headrace._src.api.idioms import cast, greatest, known, number, padded_last, size_at
from headrace._src.api.signal.cosine import dct
from headrace._src.api.signal.fourier import irfft, rfft
from headrace._src.api.signal.framing import count_of, frame, overlap_and_add
from headrace._src.api.signal.windows import hann_window, vorbis_window
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

Window = Callable[..., Tensor]


def _transform_length(fft_length: Any, frame_length: Any) -> Any:
    """By default, the least power of two that holds a frame."""
    if fft_length is not None:
        return count_of(fft_length, "fft_length")
    if isinstance(frame_length, int):
        return 1 << (frame_length - 1).bit_length()
    powers = convert([1 << exponent for exponent in range(31)])
    return powers[raw.Sum(cast(powers < frame_length, dtypes.int32), 0)]


def _tapered(frames: Tensor, window_fn: Window | None, otherwise: float = 1.0) -> Tensor:
    if window_fn is None:
        return frames * otherwise
    return frames * window_fn(convert(size_at(frames, -1)), dtype=frames.dtype)


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The Fourier transform of each tapered frame: [..., frames, fft_length // 2 + 1]."""
    length = count_of(frame_length, "frame_length")
    frames = _tapered(frame(signals, length, frame_step, pad_end), window_fn)
    return rfft(frames, [_transform_length(fft_length, length)])


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    name: str | None = None,
) -> Tensor:
    """A signal from its stft. To get the original back, taper with inverse_stft_window_fn."""
    length = count_of(frame_length, "frame_length")
    size = _transform_length(fft_length, length)
    frames = padded_last(irfft(stfts, [size])[..., :length], [[0, greatest(length - size, 0)]])
    return overlap_and_add(_tapered(frames, window_fn), frame_step)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Window = hann_window, name: str | None = None
) -> Window:
    """The taper with which inverse_stft undoes an stft that used `forward_window_fn`."""

    def window_fn(frame_length: Any, dtype: Any) -> Tensor:
        forward, step = forward_window_fn(frame_length, dtype=dtype), known(frame_step)
        phases = raw.Range(0, frame_length, 1) % step
        energies = raw.UnsortedSegmentSum(raw.Square(forward), phases, step)
        return forward / raw.GatherV2(energies, phases, 0)

    return window_fn


def mdct(
    signals: Any,
    frame_length: Any,
    window_fn: Window | None = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The modified cosine transform of frames that overlap by half."""
    length = count_of(frame_length, "frame_length")
    if isinstance(length, int) and length % 4:
        raise ValueError(f"frame_length must be a multiple of 4, got {length}")
    frames = _tapered(frame(signals, length, length // 2, pad_end), window_fn, math.sqrt(0.5))
    first, second, third, fourth = raw.Split(-1, frames, num_split=4)
    folded = [-third[..., ::-1] - fourth, first - second[..., ::-1]]
    return dct(raw.ConcatV2(folded, -1), type=4, norm=norm)


def inverse_mdct(
    mdcts: Any,
    window_fn: Window | None = vorbis_window,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A signal from its mdct."""
    folded = dct(mdcts, type=4, norm=norm)
    step = size_at(folded, -1)
    if norm is None:
        folded = folded / cast(2 * step, folded.dtype)
    first, second = raw.Split(-1, folded, num_split=2)
    frames = raw.ConcatV2([second, -second[..., ::-1], -first[..., ::-1], -first], -1)
    return overlap_and_add(_tapered(frames, window_fn, math.sqrt(0.5)), step)


def _mels(hertz: Tensor) -> Tensor:
    return 1127.0 * raw.Log(1.0 + hertz / 700.0)


def _evenly(start: Tensor, stop: Tensor, count: Any) -> Tensor:
    step = (stop - start) / cast(greatest(count - 1, 1), start.dtype)
    return raw.ConcatV2(
        [start + step * cast(raw.Range(0, count - 1, 1), start.dtype), stop[None]], 0
    )


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """A column for each triangular band, evenly spaced in mels, to multiply a spectrogram by."""
    dtype, rate = dtypes.as_dtype(dtype), known(sample_rate)
    if num_mel_bins <= 0 or not dtype.is_floating:
        raise ValueError("num_mel_bins must be positive, and dtype floating point")
    highest = upper_edge_hertz if isinstance(rate, Tensor) else rate / 2
    if not 0 <= lower_edge_hertz < upper_edge_hertz <= highest:
        raise ValueError(
            "the edges must rise, between 0 and half the sample rate, "
            f"got {lower_edge_hertz} and {upper_edge_hertz}"
        )
    hertz = _evenly(convert(0, dtype), number(rate, dtype) / 2, known(num_spectrogram_bins))
    mels = _mels(hertz)[1:, None]
    low, high = (_mels(number(edge, dtype)) for edge in (lower_edge_hertz, upper_edge_hertz))
    edges = _evenly(low, high, num_mel_bins + 2)
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    heights = raw.Minimum((mels - left) / (centre - left), (right - mels) / (right - centre))
    return raw.Pad(raw.Relu(heights), [[1, 0], [0, 0]])


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    """Cepstral coefficients, scaled as HTK scales them."""
    x = convert(log_mel_spectrograms)
    if isinstance(size := size_at(x, -1), int) and not size:
        raise ValueError("there must be at least one mel bin")
    return dct(x) * raw.Rsqrt(cast(2 * size, x.dtype))
