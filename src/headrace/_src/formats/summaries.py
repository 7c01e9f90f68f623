"""Summary messages from arrays, in TF1's forms: numbers, histograms, pictures and sounds."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import OpError, invalid
from headrace._src.base.histograms import LARGEST
from headrace._src.formats import messages, wire
from headrace._src.formats.images import png
from headrace._src.formats.tensors import from_array

_DARKEST_RANGE = 1e-6  # An image with nothing brighter is shown as flat.


def parsed(kind: str, data: bytes, error: Callable[[str], OpError] = invalid) -> Any:
    if (message := wire.parsed(getattr(messages, kind), data)) is None:
        raise error(f"a serialized {kind} is needed, got {data!r:.60}")
    return message


def _text(tag: bytes) -> str:
    return tag.decode(errors="backslashreplace")


def _numbered(tag: bytes, kind: str, most: int, contents: Iterable[dict[str, Any]]) -> Any:
    summary = messages.Summary()
    for number, content in enumerate(contents):
        name = f"{_text(tag)}/{kind}/{number}" if most > 1 else f"{_text(tag)}/{kind}"
        summary.value.add(tag=name, **{kind: content})
    return summary


def scalars(tags: Array, values: Array) -> Any:
    if tags.shape != values.shape:
        raise invalid(
            f"there must be a value for each tag, got the shapes {list(values.shape)} and "
            f"{list(tags.shape)}"
        )
    pairs = zip(tags.flat, values.astype(np.float32).ravel().tolist(), strict=True)
    return messages.Summary(value=[{"tag": _text(tag), "simple_value": x} for tag, x in pairs])


def tensor(tag: bytes, array: Array, dtype: DType, metadata: bytes) -> Any:
    summary = messages.Summary(value=[{"tag": _text(tag), "tensor": from_array(array, dtype)}])
    if metadata:
        summary.value[0].metadata.CopyFrom(parsed("SummaryMetadata", metadata))
    return summary


@functools.cache
def _limits() -> Array:
    """Each is a tenth further from zero than the one before."""
    rising = [1e-12]
    while rising[-1] * 1.1 < 1e20:
        rising.append(rising[-1] * 1.1)
    rising.append(LARGEST)
    return np.concatenate([-np.array(rising[::-1]), [0], rising])


def histogram(tag: bytes, array: Array) -> Any:
    values, limits = array.astype(np.float64).ravel(), _limits()
    if not np.isfinite(values).all():
        raise invalid(f"the histogram {_text(tag)!r} needs finite values, got NaN or infinity")
    counts = np.bincount(np.searchsorted(limits[:-1], values, "right"), minlength=len(limits))
    # A run of empty buckets is stored as its last.
    is_kept = (counts > 0) | np.append(counts[1:] > 0, True)
    content = {
        "min": values.min(initial=LARGEST),
        "max": values.max(initial=-LARGEST),
        "num": values.size,
        "sum": values.sum(),
        "sum_squares": np.square(values).sum(),
        "bucket_limit": limits[is_kept].tolist(),
        "bucket": counts[is_kept].tolist(),
    }
    return messages.Summary(value=[{"tag": _text(tag), "histo": content}])


def images(tag: bytes, batch: Array, most: int, bad_color: Array) -> Any:
    if batch.ndim != 4 or batch.shape[3] not in (1, 3, 4) or not math.prod(batch.shape[1:]):
        raise invalid(
            f"images must have rank 4, a pixel and 1, 3 or 4 channels, got {list(batch.shape)}"
        )
    size = dict(zip(("height", "width", "colorspace"), batch.shape[1:], strict=True))
    files = (png.encode(_as_bytes(image, bad_color), -1) for image in batch[:most])
    return _numbered(tag, "image", most, (size | {"encoded_image_string": x} for x in files))


def _as_bytes(image: Array, bad_color: Array) -> Array:
    """Floats are stretched to fill the range, with zero as black or, beside negatives, as grey."""
    if image.dtype == np.uint8:
        return image
    channels = image.shape[2]
    if bad_color.ndim != 1 or bad_color.size < channels or bad_color.dtype != np.uint8:
        raise invalid(f"bad_color must be a vector of at least {channels} uint8 values")
    is_good = np.isfinite(image).all(axis=2, keepdims=True)
    good = np.where(is_good, image, 0)
    reach = np.abs(good).max().astype(np.float32)
    top, offset = (127, 128) if good.min() < 0 else (255, 0)
    scale = 0 if reach < _DARKEST_RANGE else np.float32(top) / reach
    pixels = good * image.dtype.type(scale) + image.dtype.type(offset)
    return np.where(is_good, pixels.astype(np.uint8), bad_color[:channels])


def sounds(tag: bytes, batch: Array, rate: float, most: int, encode: Any) -> Any:
    """`encode(samples, rate)` gives a WAV file."""
    if batch.ndim not in (2, 3) or 0 in batch.shape[2:]:
        raise invalid(f"audio must have rank 2 or 3 and a channel, got {list(batch.shape)}")
    if not 0 < rate < 1 << 31:
        raise invalid(f"sample_rate must be positive and finite, got {rate}")
    clips = batch[:most] if batch.ndim == 3 else batch[:most, :, None]
    facts = {"sample_rate": rate, "length_frames": clips.shape[1], "num_channels": clips.shape[2]}
    facts["content_type"] = "audio/wav"
    files = (encode(clip, np.array(max(round(rate), 1))) for clip in clips)
    return _numbered(tag, "audio", most, (facts | {"encoded_audio_string": x} for x in files))


def merged(serialized: Sequence[bytes]) -> Any:
    summary, tags = messages.Summary(), set()
    for data in serialized:
        for value in parsed("Summary", data).value:
            if value.tag and value.tag in tags:
                raise invalid(f"each tag may be merged only once, got {value.tag!r} twice")
            tags.add(value.tag)
            summary.value.append(value)
    return summary
