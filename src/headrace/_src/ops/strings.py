"""Joining, splitting, cutting and changing the case of strings."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import chain, pairwise, repeat
from typing import Literal

import numpy as np

from headrace._src.base import limits
from headrace._src.base.errors import out_of_range
from headrace._src.opkit import Array, Shape, Spec, invalid, op
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.shapes import broadcast, merge_shapes, same_as_first
from headrace._src.opkit.sparse import count_in, nested_indices, row_lengths, sparse_result
from headrace._src.opkit.strings import elements, lengths_of, mapped, objects, shown
from headrace._src.opkit.types import INDEX_32, INDEX_64, INDICES

_Unit = Literal["BYTE", "UTF8_CHAR"]
# TensorFlow does not decode here: a character is any byte and the continuation bytes after it.
_CHARACTER = re.compile(rb"(?s).[\x80-\xbf]*")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


@op("inputs: N * string -> output: string")
def StringJoin(inputs: list[Array], *, separator: bytes = b"") -> Array:
    """Joins corresponding elements. A scalar goes with every element."""
    shape = next((each.shape for each in inputs if each.ndim), ())
    size = math.prod(shape)
    columns = [elements(each) if each.ndim else repeat(each.item(), size) for each in inputs]
    rows = zip(*columns, strict=True) if inputs else [()]
    return objects(map(separator.join, rows)).reshape(shape)


@StringJoin.shape
def _join_shape(inputs: list[Spec]) -> Shape:
    shapes = [each.shape for each in inputs if each.shape != ()]
    return merge_shapes(*shapes) if shapes else ()


def _joined_axes(axes: Sequence[int], rank: int) -> list[int]:
    if outside := [axis for axis in axes if not -rank <= axis < rank]:
        raise out_of_range(f"each axis must be in [{-rank}, {rank}), got {outside[0]}")
    found = [axis % rank for axis in axes]
    if len(set(found)) != len(found):
        raise invalid(f"each axis may be joined once, got {found}")
    return found


@op("inputs: string, reduction_indices: int32 -> output: string", reads=["reduction_indices"])
def ReduceJoin(
    inputs: Array, reduction_indices: Array, *, keep_dims: bool = False, separator: bytes = b""
) -> Array:
    """Joins along each axis in turn, so the first one listed varies fastest."""
    axes = _joined_axes(elements(reduction_indices), inputs.ndim)
    kept = [axis for axis in range(inputs.ndim) if axis not in axes]
    shape = [inputs.shape[axis] for axis in kept]
    width = math.prod(inputs.shape[axis] for axis in axes)
    rows = inputs.transpose(kept + axes[::-1]).reshape(math.prod(shape), width)
    if keep_dims:
        shape = [1 if axis in axes else size for axis, size in enumerate(inputs.shape)]
    return objects(map(separator.join, rows.tolist())).reshape(shape)


@ReduceJoin.shape
def _reduce_join_shape(inputs: Spec, reduction_indices: Spec, *, keep_dims: bool) -> Shape:
    listed = reduction_indices.known_ints()
    if inputs.shape is None or listed is None:
        return (None,) * len(inputs.shape) if keep_dims and inputs.shape is not None else None
    axes = _joined_axes(listed, len(inputs.shape))
    sizes = enumerate(inputs.shape)
    return tuple(1 if at in axes else size for at, size in sizes if keep_dims or at not in axes)


@op(
    "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments -> output: string",
    Tindices=INDICES,
    Tnumsegments=INDEX_32,
    reads=["num_segments"],
)
def UnsortedSegmentJoin(
    inputs: Array, segment_ids: Array, num_segments: Array, *, separator: bytes = b""
) -> Array:
    """Joins the slices that share a segment."""
    count, inner = num_segments.item(), inputs.shape[segment_ids.ndim :]
    joined = np.full((count, math.prod(inner)), b"", object)
    rows = inputs.reshape(segment_ids.size, joined.shape[1]).tolist()
    segments: dict[int, list[list[bytes]]] = {}
    for segment, row in zip(elements(segment_ids), rows, strict=True):
        if not 0 <= segment < count:
            raise invalid(f"segment ids must be in [0, {count}), got {segment}")
        segments.setdefault(segment, []).append(row)
    for segment, members in segments.items():
        # TensorFlow writes no separator while the result is still empty.
        columns = (_without_leading_empties(column) for column in zip(*members, strict=True))
        joined[segment] = objects(map(separator.join, columns))
    return joined.reshape(count, *inner)


def _without_leading_empties(parts: tuple[bytes, ...]) -> tuple[bytes, ...]:
    return parts[next((at for at, part in enumerate(parts) if part), len(parts)) :]


@UnsortedSegmentJoin.shape
def _segment_join_shape(inputs: Spec, segment_ids: Spec, num_segments: Spec) -> Shape:
    count = count_in(num_segments, "num_segments")
    ids = segment_ids.at_least(1, "segment_ids")
    if inputs.shape is None or ids is None:
        return None
    merge_shapes(inputs.shape[: len(ids)], ids, what="the inputs' leading and the ids' shapes")
    return count, *inputs.shape[len(ids) :]


def _sparse_tokens(rows: list[list[bytes]]) -> tuple[Array, Array, Array]:
    indices, shape = nested_indices(lengths_of(rows))
    return indices, np.fromiter(chain.from_iterable(rows), object, len(indices)), shape


_SINGLE_BYTES = objects(bytes([byte]) for byte in range(256))


@op("input: string, delimiter: string -> indices: int64, values: string, shape: int64")
def StringSplit(
    input: Array, delimiter: Array, *, skip_empty: bool = True
) -> tuple[Array, Array, Array]:
    """Splits at any of the delimiter's bytes; with none, into single bytes."""
    texts, delimiters = input.tolist(), delimiter.item()
    if not delimiters:
        indices, shape = nested_indices(lengths_of(texts))
        return indices, _SINGLE_BYTES.take(np.frombuffer(b"".join(texts), np.uint8)), shape
    first = delimiters[:1]
    if len(delimiters) > 1:
        table = bytes.maketrans(delimiters, first * len(delimiters))
        texts = [text.translate(table) for text in texts]
    if skip_empty:
        return _sparse_tokens([list(filter(None, text.split(first))) for text in texts])
    return _sparse_tokens([text.split(first) if text else [] for text in texts])


@op("input: string, sep: string -> indices: int64, values: string, shape: int64")
def StringSplitV2(input: Array, sep: Array, *, maxsplit: int = -1) -> tuple[Array, Array, Array]:
    """Splits at the whole separator; with none, at runs of white space."""
    texts, separator = input.tolist(), sep.item() or None
    if maxsplit == 0:
        return _sparse_tokens([[text] for text in texts])
    rows = [text.split(separator, maxsplit) for text in texts]
    if separator is None and maxsplit > 0:  # Unlike Python, TensorFlow keeps an empty remainder.
        rows = [[*row, b""] if len(row) == maxsplit else row for row in rows]
    return _sparse_tokens(rows)


@StringSplit.shape
@StringSplitV2.shape
def _split_shape(input: Spec, separator: Spec) -> tuple[Shape, Shape, Shape]:
    input.dims(1)
    separator.dims(0, "the separator")
    return sparse_result(2)


@op(
    "data: string, data_splits: Tsplits -> ngrams: string, ngrams_splits: Tsplits", Tsplits=INDEX_64
)
def StringNGrams(
    data: Array,
    data_splits: Array,
    *,
    separator: bytes,
    ngram_widths: tuple[int, ...],
    left_pad: bytes,
    right_pad: bytes,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Array, Array]:
    """For each row, its runs of each width in turn, joined."""
    if len(data_splits):
        row_lengths(data_splits, len(data))
    if not len(data) or not len(data_splits):  # Then not even padding makes an n-gram.
        return np.full(data.shape, b"", object), np.zeros_like(data_splits)
    tokens, join = data.tolist(), separator.join
    pads = [width - 1 if pad_width < 0 else min(pad_width, width - 1) for width in ngram_widths]
    for width, pad in zip(ngram_widths, pads, strict=True):
        limits.check_tensor_size((len(data_splits), pad, width), 1)
    ngrams: list[bytes] = []
    splits = [0]
    for start, end in pairwise(data_splits.tolist()):
        row = tokens[start:end]
        for width, pad in zip(ngram_widths, pads, strict=True):
            padded = [left_pad] * pad + row + [right_pad] * pad if pad else row
            if width == 1:
                ngrams += row
            elif width <= len(padded):
                ngrams += map(join, zip(*[padded[at:] for at in range(width)], strict=False))
        if preserve_short_sequences and row and len(ngrams) == splits[-1]:
            if pad_width < 0:
                raise invalid(f"pad_width must not be negative with no widths, got {pad_width}")
            ngrams.append(join([left_pad] * pad_width + row + [right_pad] * pad_width))
        splits.append(len(ngrams))
    return np.fromiter(ngrams, object, len(ngrams)), np.array(splits)


@StringNGrams.check
def _check_widths(*, ngram_widths: tuple[int, ...]) -> None:
    if min(ngram_widths, default=1) < 1:
        raise invalid(f"ngram_widths must be positive, got {list(ngram_widths)}")


@StringNGrams.shape
def _ngrams_shape(data: Spec, data_splits: Spec) -> tuple[Shape, Shape]:
    data.dims(1, "data")
    return (None,), data_splits.dims(1, "data_splits")


@op("input: string -> output: int32")
def StringLength(input: Array, *, unit: _Unit = "BYTE") -> Array:
    """The number of bytes or of UTF-8 characters in each string."""
    if unit == "BYTE":
        return mapped(len, input, np.int32)
    return mapped(lambda text: len(text.translate(None, _CONTINUATION_BYTES)), input, np.int32)


def _recased(input: Array, change: Callable[[str], str]) -> Array:
    # TensorFlow hands these strings to ICU as C strings, which end at a NUL.
    return mapped(
        lambda text: change(text.partition(b"\0")[0].decode(errors="replace")).encode(), input
    )


@op("input: string -> output: string")
def StringLower(input: Array, *, encoding: str = "") -> Array:
    """Lower case: of ASCII letters, or with an encoding, of all."""
    return _recased(input, str.lower) if encoding else mapped(bytes.lower, input)


@op("input: string -> output: string")
def StringUpper(input: Array, *, encoding: str = "") -> Array:
    """Upper case: of ASCII letters, or with an encoding, of all."""
    return _recased(input, str.upper) if encoding else mapped(bytes.upper, input)


@StringLower.check
@StringUpper.check
def _check_encoding(*, encoding: str) -> None:
    if encoding not in ("", "utf-8"):
        raise invalid(f"encoding must be 'utf-8' or empty, got {encoding!r}")


@op("input: string -> output: string")
def StringStrip(input: Array) -> Array:
    """Removes ASCII white space from both ends."""
    return mapped(bytes.strip, input)


for _op in (StringLength, StringLower, StringUpper, StringStrip):
    _op.shape(same_as_first)


def _start(position: int, size: int, text: bytes) -> int:
    if not -size <= position <= size:
        raise invalid(f"pos must be in [{-size}, {size}] for {shown(text)}, got {position}")
    return position + size if position < 0 else position


def _cut_bytes(text: bytes, position: int, length: int) -> bytes:
    start = _start(position, len(text), text)
    return text[start:] if length < 0 else text[start : start + length]


def _cut_characters(text: bytes, position: int, length: int) -> bytes:
    characters = _CHARACTER.findall(text)
    start = _start(position, len(characters), text)
    if position < 0 and length < 0:
        raise invalid(f"len must not be negative when pos is, got {length}")
    return b"".join(characters[start : start + max(length, 0)])


@op("input: string, pos: T, len: T -> output: string", T=INDICES)
def Substr(input: Array, pos: Array, length: Array, *, unit: _Unit = "BYTE") -> Array:
    """A part of each string. The three inputs broadcast."""
    arrays = np.broadcast_arrays(input, pos, length)
    cut = _cut_bytes if unit == "BYTE" else _cut_characters
    return objects(map(cut, *map(elements, arrays))).reshape(arrays[0].shape)


@Substr.shape
def _substring_shape(input: Spec, pos: Spec, length: Spec) -> Shape:
    window = merge_shapes(pos.shape, length.shape, what="the shapes of pos and len")
    return broadcast(input.shape, window)


no_gradients("ReduceJoin StringJoin StringSplit")
