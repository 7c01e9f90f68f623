"""Functions that make one string of several elements."""

import itertools
from typing import Any

import numpy as np

from headrace._src.api.composites.reductions import reduced
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of
from headrace._src.structures.nested_rows import Nested, merged_axes
from headrace._src.structures.ragged import RaggedTensor, nested, wrapped
from headrace._src.structures.row_partition import Partition, pick, size_along

Name = str | None


def reduce_join(
    inputs: Any, axis: Any = None, keepdims: bool = False, separator: str = "", name: Name = None
) -> Any:
    """The strings along the axes, or all of them, joined."""
    if isinstance(inputs, RaggedTensor):
        return reduced(
            inputs,
            axis,
            keepdims,
            lambda x, along: reduce_join(x, along, separator=separator),
            lambda x, ids, count: unsorted_segment_join(x, ids, count, separator),
        )
    inputs = convert(inputs, hint=dtypes.string)
    axis = raw.Range(rank_of(inputs) - 1, -1, -1) if axis is None else axis
    return raw.ReduceJoin(inputs, axis, keep_dims=bool(keepdims), separator=separator)


def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: str = "", name: Name = None
) -> Any:
    """The strings that have the same segment id, joined."""
    return raw.UnsortedSegmentJoin(inputs, segment_ids, num_segments, separator=separator)


def _text(tensor: Any, summarize: int) -> Any:
    """A scalar string, with `summarize` entries at each end of a long row."""
    if not isinstance(tensor, RaggedTensor):
        return raw.StringFormat([tensor], summarize=summarize)
    parts = nested(tensor)
    texts, partitions = parts.deepened(parts.rank - 1, dtypes.int64)
    if texts.dtype is dtypes.string:
        texts = "'" + raw.StaticRegexReplace(texts, pattern=r"(['\\])", rewrite=r"\\\1") + "'"
    else:
        texts = raw.AsString(texts)
    for each in reversed([Partition.uniform(1, parts.rows()), *partitions]):
        ids = each.row_ids()
        if summarize > 0:
            places = each.positions(ids)
            is_hidden = (places >= summarize) & (places < pick(each.lengths(), ids) - summarize)
            kept = raw.Where(~is_hidden | (places == summarize))[:, 0]
            texts, ids = pick(raw.SelectV2(is_hidden, "...", texts), kept), pick(ids, kept)
        texts = "[" + raw.UnsortedSegmentJoin(texts, ids, each.rows(), separator=", ") + "]"
    return texts[0]


def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: Name = None
) -> Any:
    """The template with a tensor's text at each placeholder, showing `summarize` at each end."""
    is_one = isinstance(getattr(inputs, "dtype", None), dtypes.DType)
    inputs = [inputs] if is_one else list(inputs)
    if (count := template.count(placeholder)) != len(inputs):
        raise ValueError(f"the template has {count} placeholders, got {len(inputs)} inputs")
    if any(isinstance(each, RaggedTensor) for each in inputs):
        # Piece by piece, since the op would put a ragged tensor's text in quotes.
        first, *rest = template.split(placeholder)
        pairs = ([_text(x, summarize), after] for x, after in zip(inputs, rest, strict=True))
        return raw.StringJoin([first, *itertools.chain(*pairs)])
    return raw.StringFormat(inputs, template=template, placeholder=placeholder, summarize=summarize)


def _last_axis_as_rows(parts: Nested) -> tuple[Any, Partition]:
    """The values as a vector, and its division into the rows of the last axis."""
    flat = parts.flat
    if parts.rank == 0:
        raise ValueError("the input must have rank 1 or more, got a scalar")
    if parts.partitions and flat.ndim == 1:
        return flat, parts.partitions[-1]
    matrix = flat[None] if flat.ndim == 1 else merged_axes(flat, 0, flat.ndim - 2)
    return raw.Reshape(flat, [-1]), Partition.uniform(size_along(matrix), size_along(matrix, 1))


def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: Name = None,
) -> Any:
    """A string for each row of code points along the last axis."""
    parts = nested(input, dtypes.int32)
    points, rows = _last_axis_as_rows(parts)
    strings = raw.UnicodeEncode(
        points,
        rows.splits,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
    )
    if parts.partitions and parts.flat.ndim == 1:
        return wrapped(Nested(strings, parts.partitions[:-1]))
    return wrapped(parts._replace(flat=raw.Reshape(strings, raw.Shape(parts.flat)[:-1])))


def ngrams(
    data: Any,
    ngram_width: Any,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: Name = None,
) -> Any:
    """Each run of so many neighbours along the last axis, joined. Several widths may be given."""
    widths = np.ravel(ngram_width).tolist()
    pads = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2
    if len(pads) != 2 or not all(isinstance(each, str | bytes) for each in pads):
        raise TypeError(f"pad_values must be one string or two, got {pad_values!r:.80}")
    if min(widths, default=1) < 1:
        raise ValueError(f"each ngram_width must be positive, got {ngram_width}")
    if padding_width is not None and (padding_width < 1 or pad_values is None):
        raise ValueError(f"padding_width must be positive, with pad_values, got {padding_width}")
    parts = nested(data, dtypes.string)
    tokens, rows = _last_axis_as_rows(parts)
    grams, splits = raw.StringNGrams(
        tokens,
        rows.splits,
        separator=separator,
        ngram_widths=widths,
        left_pad=pads[0],
        right_pad=pads[1],
        pad_width=0 if pad_values is None else padding_width or -1,
        preserve_short_sequences=preserve_short_sequences,
    )
    if parts.partitions and parts.flat.ndim == 1:
        return wrapped(Nested(grams, (*parts.partitions[:-1], Partition(splits))))
    width = raw.Cast(raw.Sum(splits[1:2], 0, keep_dims=True), DstT=dtypes.int32)
    shape = raw.ConcatV2([raw.Shape(parts.flat)[:-1], width], 0)
    return wrapped(parts._replace(flat=raw.Reshape(grams, shape)))
