"""WAV files, and the spectral features that keyword spotters compute from them."""

import functools
import itertools
import struct

import numpy as np

from headrace._src.base import limits
from headrace._src.opkit import Array, Shape, Spec, invalid, op

_FULL_SCALE = np.float32(1 << 15)
_BLOCK_SAMPLES = 8192  # Larger temporary arrays go back to the system, and fault in again.
_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
_CHUNKS_BEFORE_FORMAT = (b"JUNK", b"bext", b"iXML", b"qlty", b"mext", b"levl", b"link", b"axml")


def _read_format(file: bytes) -> tuple[int, int, int]:
    """The channel count, the sample rate, and where the format chunk ends."""
    if file[:4] != b"RIFF" or file[8:12] != b"WAVE":
        raise invalid(f"a WAV file must start with RIFF and WAVE, got {file[:12]!r}")
    offset = 12
    while True:
        name, size = _CHUNK.unpack_from(file, offset)
        offset += _CHUNK.size
        if name == b"fmt ":
            break
        if name not in _CHUNKS_BEFORE_FORMAT:
            raise invalid(f"a WAV file must start with its format chunk, got {name!r}")
        offset += size
    coding, channels, rate, byte_rate, frame_bytes, bits = _FORMAT.unpack_from(file, offset)
    if size not in (16, 18) or coding != 1 or bits != 16:
        raise invalid(f"a WAV file must be plain 16-bit PCM, got format {coding} with {bits} bits")
    if not channels or frame_bytes != 2 * channels or byte_rate != frame_bytes * rate:
        raise invalid(
            f"a WAV header must be consistent, got {channels} channels at {rate} Hz with "
            f"{frame_bytes} bytes a frame and {byte_rate} a second"
        )
    return channels, rate, offset + size


def _read_wav(file: bytes) -> tuple[Array, int]:
    channels, rate, offset = _read_format(file)
    found = []
    while offset < len(file):
        name, size = _CHUNK.unpack_from(file, offset)
        offset += _CHUNK.size
        if name == b"data":
            size -= size % (2 * channels)
            if offset + size > len(file):
                raise invalid(f"the WAV data must have {size} bytes, got {len(file) - offset}")
            found.append(np.frombuffer(file, "<i2", size // 2, offset))
        offset += size
    if len(found) != 1:
        raise invalid(f"a WAV file must have one data chunk, got {len(found)}")
    return found[0].reshape(-1, channels), rate


@op("contents: string -> audio: float32, sample_rate: int32")
def DecodeWav(
    contents: Array, *, desired_channels: int = -1, desired_samples: int = -1
) -> tuple[Array, int]:
    """Missing samples are zeros, and missing channels repeat the last one."""
    try:
        samples, rate = _read_wav(contents.item())
    except struct.error:
        raise invalid("the WAV file ends in the middle of a header") from None
    length, channels = samples.shape
    if desired_samples != -1:
        length, samples = desired_samples, samples[:desired_samples]
    if desired_channels not in (-1, channels):
        limits.check_tensor_size((length, desired_channels), 4)
        samples = samples[:, np.minimum(np.arange(desired_channels), channels - 1)]
    limits.check_tensor_size((length, samples.shape[1]), 4)
    audio = np.zeros((length, samples.shape[1]), np.float32)
    np.multiply(samples, 1 / _FULL_SCALE, out=audio[: len(samples)])
    return audio, rate


@DecodeWav.shape
def _decode_shape(
    contents: Spec, *, desired_channels: int, desired_samples: int
) -> tuple[Shape, Shape]:
    contents.dims(0, "contents")
    sizes = (desired_samples, desired_channels)
    if min(sizes) < -1:
        raise invalid(f"desired_samples and desired_channels must be -1 or more, got {sizes}")
    return tuple(None if size == -1 else size for size in sizes), ()


@op("audio: float32, sample_rate: int32 -> contents: string")
def EncodeWav(audio: Array, sample_rate: Array) -> bytes:
    """16-bit PCM, with values past full scale clipped."""
    channels, rate = audio.shape[1], int(sample_rate)
    if rate <= 0:
        raise invalid(f"sample_rate must be positive, got {rate}")
    if audio.size >= (1 << 31) - 22:
        raise invalid(f"a WAV file must be under 4 GiB, got {audio.size} samples")
    scaled = audio.astype(np.float64) * _FULL_SCALE
    rounded = np.trunc(scaled + np.copysign(0.5, scaled))  # Ties go away from zero.
    data = np.nan_to_num(rounded.clip(-_FULL_SCALE, _FULL_SCALE - 1)).astype("<i2").tobytes()
    layout = _FORMAT.pack(1, channels, rate, 2 * channels * rate % 2**32, 2 * channels % 2**16, 16)
    body = b"WAVE" + _CHUNK.pack(b"fmt ", len(layout)) + layout + _CHUNK.pack(b"data", len(data))
    return _CHUNK.pack(b"RIFF", len(body) + len(data)) + body + data


@EncodeWav.shape
def _encode_shape(audio: Spec, sample_rate: Spec) -> Shape:
    channels = audio.dims(2, "audio")[1]
    if channels is not None and not 0 < channels < 1 << 16:
        raise invalid(f"audio must have 1 to 65535 channels, got {channels}")
    return sample_rate.dims(0, "sample_rate")


@functools.lru_cache(maxsize=16)
def _hann_window(size: int) -> Array:
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)


def _transform_length(window_size: int) -> int:
    return 1 << (window_size - 1).bit_length()


def _frame_count(length: int, window_size: int, stride: int) -> int:
    return max(0, (length - window_size) // stride + 1)


@op("input: float32 -> spectrogram: float32")
def AudioSpectrogram(
    input: Array, *, window_size: int, stride: int, magnitude_squared: bool = False
) -> Array:
    """In float64, as in TensorFlow: a later logarithm magnifies the error in quiet bins."""
    length = _transform_length(window_size)
    frames = (input.shape[1], _frame_count(len(input), window_size, stride))
    if 0 in frames:
        return np.empty((*frames, length // 2 + 1), np.float32)
    signal = input.T.astype(np.float64, order="C")
    strides = (signal.strides[0], 8 * stride, 8)
    windows: Array = np.ndarray((*frames, window_size), np.float64, signal, strides=strides)
    power, count = np.empty((*frames, length // 2 + 1), np.float32), -(-_BLOCK_SAMPLES // length)
    padded = np.zeros((count, length))
    for channel, start in itertools.product(range(frames[0]), range(0, frames[1], count)):
        some = windows[channel, start : start + count]
        np.multiply(some, _hann_window(window_size), out=padded[: len(some), :window_size])
        parts = np.fft.rfft(padded[: len(some)]).view(np.float64)
        np.square(parts, out=parts)
        np.add(parts[:, ::2], parts[:, 1::2], out=power[channel, start : start + count])
    return power if magnitude_squared else np.sqrt(power, out=power)


@AudioSpectrogram.shape
def _spectrogram_shape(input: Spec, *, window_size: int, stride: int) -> Shape:
    length, channels = input.dims(2)
    if window_size < 2 or stride < 1:
        raise invalid(
            f"window_size must be above 1 and stride above 0, got {window_size} and {stride}"
        )
    frames = None if length is None else _frame_count(length, window_size, stride)
    return channels, frames, _transform_length(window_size) // 2 + 1


def _mel(hertz: Array | float) -> Array:
    return 1127 * np.log1p(hertz / 700)


@functools.lru_cache(maxsize=16)
def _mel_filters(bins: int, rate: int, count: int, low: float, high: float) -> tuple[slice, Array]:
    """The bins that are used, and their weights in each of the triangular filters."""
    if rate <= 0:
        raise invalid(f"sample_rate must be positive, got {rate}")
    bin_width = 0.5 * rate / (bins - 1)
    used = slice(int(1.5 + low / bin_width), int(high / bin_width) + 1)
    mels = _mel(np.arange(bins)[used] * bin_width)
    limits.check_tensor_size((len(mels) + 1, count), 8)
    edges, spacing = np.linspace(_mel(low), _mel(high), count + 2, retstep=True)
    return used, np.maximum(0, 1 - np.abs(mels[:, None] - edges[1:-1]) / spacing)


@functools.lru_cache(maxsize=16)
def _cosine_basis(size: int, count: int) -> Array:
    limits.check_tensor_size((size, count), 8)
    angles = np.outer(np.arange(size) + 0.5, np.arange(count)) * (np.pi / size)
    return np.sqrt(2 / size) * np.cos(angles)


@op("spectrogram: float32, sample_rate: int32 -> output: float32")
def Mfcc(
    spectrogram: Array,
    sample_rate: Array,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Array:
    """Mel-frequency cepstral coefficients, from squared magnitudes."""
    bins, count = spectrogram.shape[2], filterbank_channel_count
    used, filters = _mel_filters(
        bins, int(sample_rate), count, lower_frequency_limit, upper_frequency_limit
    )
    if used.stop > bins:  # The filters reach past the Nyquist frequency: TensorFlow gives zeros.
        return np.zeros((*spectrogram.shape[:2], dct_coefficient_count), np.float32)
    energies = np.sqrt(spectrogram[..., used], dtype=np.float64) @ filters
    return np.log(np.maximum(energies, 1e-12)) @ _cosine_basis(count, dct_coefficient_count)


@Mfcc.shape
def _mfcc_shape(
    spectrogram: Spec,
    sample_rate: Spec,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Shape:
    channels, frames, bins = spectrogram.dims(3, "spectrogram")
    sample_rate.dims(0, "sample_rate")
    if bins is not None and bins < 2:
        raise invalid(f"the spectrogram must have 2 bins or more, got {bins}")
    if not 0 <= lower_frequency_limit < upper_frequency_limit:
        band = f"{lower_frequency_limit} to {upper_frequency_limit}"
        raise invalid(f"the frequency limits must rise from 0 or more, got {band}")
    if not 1 <= dct_coefficient_count <= filterbank_channel_count:
        most = filterbank_channel_count
        raise invalid(f"dct_coefficient_count must be 1 to {most}, got {dct_coefficient_count}")
    return channels, frames, dct_coefficient_count
