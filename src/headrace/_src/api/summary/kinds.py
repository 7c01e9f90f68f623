"""The summaries that TensorBoard's dashboards show. Each says whether it was written."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.api.arrays.ranges import linspace
from headrace._src.api.casts import cast
from headrace._src.api.image.colour import convert_image_dtype
from headrace._src.api.mapping import map_fn
from headrace._src.api.summary.writing import summary_scope, write
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.formats import messages

NAMES_ITS_NODES = True  # A summary's name is any text, which a node's name is not.

_DEFAULT_BUCKETS = 30
_IS_WAV = b"\x10\x0b"  # The audio dashboard's own message: field 2, the encoding, is 11.


def metadata_for(dashboard: str, description: str | None = None) -> Any:
    content = _IS_WAV if dashboard == "audio" else b""
    plugin = {"plugin_name": dashboard, "content": content}
    return messages.SummaryMetadata(plugin_data=plugin, summary_description=description)


def _write(
    dashboard: str, name: str, make: Callable[[], Any], step: Any, description: str | None
) -> Tensor:
    with summary_scope(name, f"{dashboard.removesuffix('s')}_summary") as (tag, _):
        return write(tag, make, step, metadata_for(dashboard, description))


def _of_rank(data: Any, rank: int, what: str) -> Tensor:
    tensor = convert(data)
    if tensor.shape.rank is None:
        return raw.EnsureShape(tensor, shape=(None,) * rank)
    if tensor.shape.rank != rank:
        raise ValueError(f"{what} must have rank {rank}, got the shape {tensor.shape}")
    return tensor


def _first(batch: Tensor, max_outputs: Any) -> Tensor:
    count = convert(max_outputs)
    raw.Assert(count >= 0, [convert("max_outputs must not be negative, got"), count])
    return batch[:count]


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Write one number, as a float32."""
    value = _of_rank(data, 0, "a scalar summary")
    return _write("scalars", name, lambda: cast(value, dtypes.float32), step, description)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Write strings, which TensorBoard shows as Markdown."""
    if (value := convert(data)).dtype is not dtypes.string:
        raise TypeError(f"a text summary needs strings, got {value.dtype.name}")
    return _write("text", name, lambda: value, step, description)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Tensor:
    """Write how many values fall in each of `buckets` (30) equal parts of their range."""
    count = _DEFAULT_BUCKETS if buckets is None else buckets
    return _write("histograms", name, lambda: _buckets(data, count), step, description)


def _buckets(data: Any, count: Any) -> Tensor:
    """A row for each bucket: its two edges and its count."""
    values = raw.Reshape(raw.StopGradient(cast(convert(data), dtypes.float64)), [-1])
    count = raw.Maximum(cast(count, dtypes.int32), 0)
    has_values, zero = raw.Size(values) > 0, convert(np.float64(0))
    low, high = (raw.SelectV2(has_values, end(values, 0), zero) for end in (raw.Min, raw.Max))
    parts = cast(count, dtypes.float64)
    places = raw.Minimum(raw.Floor((values - low) / ((high - low) / parts)), parts - 1)
    places = raw.SelectV2(raw.Equal(high - low, zero), parts - 1, places)
    places = raw.SelectV2(raw.IsNan(places), zero - 1, places)  # Which leaves them uncounted.
    counts = raw.UnsortedSegmentSum(raw.OnesLike(values), cast(places, dtypes.int32), count)
    edges = linspace(low, high, count + 1)
    return raw.Pack([edges[:-1], edges[1:], counts], axis=1)


def image(
    name: str, data: Any, step: Any = None, max_outputs: Any = 3, description: str | None = None
) -> Tensor:
    """Write the first images of a batch, [count, height, width, channels]. White is 1.0 or 255."""

    def encoded() -> Tensor:
        batch = _first(_of_rank(data, 4, "a batch of images"), max_outputs)
        files = raw.EncodePng(convert_image_dtype(batch, dtypes.uint8, saturate=True))
        size = raw.AsString(raw.Shape(batch)[2:0:-1])
        return raw.ConcatV2([size, files], 0)

    return _write("images", name, encoded, step, description)


def audio(
    name: str,
    data: Any,
    sample_rate: Any,
    step: Any = None,
    max_outputs: Any = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Write the first clips of a batch, [count, samples, channels], with values from -1 to 1."""
    if encoding not in (None, "wav"):
        raise ValueError(f"the only encoding is 'wav', got {encoding!r}")

    def encoded() -> Tensor:
        batch = _first(_of_rank(data, 3, "a batch of audio"), max_outputs)
        files = map_fn(
            lambda clip: raw.EncodeWav(clip, sample_rate), batch, fn_output_signature=dtypes.string
        )
        return raw.Pack([files, raw.Fill(raw.Shape(files), "")], axis=1)  # Each has no label.

    return _write("audio", name, encoded, step, description)
