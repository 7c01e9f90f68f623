"""Unicode: between encoded strings and code points."""

import functools
import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, invalid, op, unimplemented
from headrace._src.opkit.shapes import same_as_first
from headrace._src.opkit.sparse import row_lengths, splits_of
from headrace._src.opkit.strings import elements, lengths_of, objects, shown
from headrace._src.opkit.types import INDEX_64

_Errors = Literal["strict", "replace", "ignore"]
_OutputEncoding = Literal["UTF-8", "UTF-16-BE", "UTF-32-BE"]
_REPLACEMENT = 0xFFFD
_LAST = 0x10FFFF
# Python's tables for other encodings differ here and there from ICU's, which TensorFlow uses.
_CODECS = {
    "utf8": "utf-8",
    "utf16be": "utf-16-be",
    "utf16le": "utf-16-le",
    "utf32be": "utf-32-be",
    "utf32le": "utf-32-le",
    "latin1": "latin-1",
    "iso88591": "latin-1",
    "ascii": "ascii",
    "usascii": "ascii",
}
# Decoded text holds no surrogates, so this one plus a count can mark a run of malformed bytes.
_MALFORMED = 0xD800
_WINDOW = 4096


def _codec(name: str) -> str:
    if (found := _CODECS.get(re.sub(r"[^a-z0-9]", "", name.lower()))) is None:
        known = ", ".join(dict.fromkeys(_CODECS.values()))
        raise unimplemented(f"input_encoding may be {known}; got {name!r}")
    return found


def _marked(data: bytes, codec: str) -> str:
    """The text, with a mark for each malformed sequence."""
    pieces, position, window = [], 0, len(data)
    while position < len(data):
        part = data[position : position + window]
        try:
            pieces.append(part.decode(codec))
            position += len(part)
        except UnicodeDecodeError as error:
            pieces.append(part[: error.start].decode(codec))
            if error.start and position + len(part) < len(data):  # The window may be at fault.
                position += error.start
            else:
                pieces.append(chr(_MALFORMED + error.end - error.start))
                position += error.end
        window = _WINDOW  # Each error copies its input, so go on in small steps.
    return "".join(pieces)


def _byte_counts(points: Array, codec: str) -> Array:
    if codec == "utf-8":
        counts = 1 + np.searchsorted([0x80, 0x800, 0x10000], points, "right")
    elif codec.startswith("utf-16"):
        counts = 2 + 2 * (points > 0xFFFF)
    else:
        counts = np.full(len(points), 4 if codec.startswith("utf-32") else 1)
    return np.where(_is_surrogate(points), points - _MALFORMED, counts)


def _is_surrogate(points: Array) -> Array:
    return points >> 11 == _MALFORMED >> 11


def _mended(
    splits: Array, points: Array, is_bad: Array, errors: str, replacement: int
) -> tuple[Array, Array]:
    if errors == "ignore":
        return splits - splits_of(is_bad.astype(np.int64))[splits], points[~is_bad]
    return splits, np.where(is_bad, replacement, points)


def _decode(
    input: Array,
    encoding: str,
    errors: str,
    replacement: int,
    replace_controls: bool,
    with_offsets: bool = False,
) -> tuple[Array, ...]:
    codec, data = _codec(encoding), elements(input)
    texts = [_marked(each, codec) for each in data]
    lengths = lengths_of(texts)
    splits = splits_of(lengths)
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
    is_bad = _is_surrogate(points)
    if replace_controls:
        is_bad |= points < 0x20
    offsets = []
    if with_offsets:
        starts = splits_of(_byte_counts(points, codec))
        own = starts[:-1] - starts[splits[:-1]].repeat(lengths)
        offsets.append(own[~is_bad] if errors == "ignore" else own)
    if is_bad.any():
        if errors == "strict":
            culprit = data[splits.searchsorted(is_bad.argmax(), "right") - 1]
            what = "text without control characters" if replace_controls else "text"
            raise invalid(f"each string must be {codec} {what}, got {shown(culprit)}")
        splits, points = _mended(splits, points, is_bad, errors, replacement)
    return splits, points, *offsets


def _encode(splits: Array, points: Array, encoding: str) -> Array:
    text = points.astype("<i4").tobytes().decode("utf-32-le", "replace")
    return objects([text[start:end].encode(encoding) for start, end in pairwise(splits.tolist())])


def _define_decoder(name: str, more_outputs: str) -> None:
    def kernel(
        input: Array,
        *,
        input_encoding: str,
        errors: _Errors = "replace",
        replacement_char: int = _REPLACEMENT,
        replace_control_characters: bool = False,
    ) -> tuple[Array, ...]:
        """The code points of each string, as a ragged tensor."""
        options = errors, replacement_char, replace_control_characters
        return _decode(input, input_encoding, *options, with_offsets=bool(more_outputs))

    def shape(input: Spec) -> tuple[Shape, ...]:
        splits = (None if input.size is None else input.size + 1,)
        return (splits, (None,), (None,)) if more_outputs else (splits, (None,))

    signature = f"input: string -> row_splits: Tsplits, char_values: int32{more_outputs}"
    defined = op(signature, name=name, Tsplits=INDEX_64)(kernel)
    defined.shape(shape)
    defined.check(_check_options)


def _check_options(**attrs: Any) -> None:
    _codec(attrs.get("input_encoding", "utf-8"))
    if not 0 <= attrs["replacement_char"] <= _LAST:
        raise invalid(f"replacement_char must be a code point, got {attrs['replacement_char']}")


_define_decoder("UnicodeDecode", "")
_define_decoder("UnicodeDecodeWithOffsets", ", char_to_byte_starts: int64")


@op("input_values: int32, input_splits: Tsplits -> output: string", Tsplits=INDEX_64)
def UnicodeEncode(
    input_values: Array,
    input_splits: Array,
    *,
    output_encoding: _OutputEncoding,
    errors: _Errors = "replace",
    replacement_char: int = _REPLACEMENT,
) -> Array:
    """A string for each row of code points."""
    row_lengths(input_splits, len(input_values))
    is_bad = (input_values < 0) | (input_values > _LAST) | _is_surrogate(input_values)
    if errors == "strict" and is_bad.any():
        raise invalid(f"each value must be a character, got {input_values[is_bad.argmax()]}")
    mended = _mended(input_splits, input_values, is_bad, errors, replacement_char)
    return _encode(*mended, output_encoding)


@UnicodeEncode.shape
def _encode_shape(input_values: Spec, input_splits: Spec) -> Shape:
    input_values.dims(1, "input_values")
    (count,) = input_splits.dims(1, "input_splits")
    return (count and count - 1,)


@op("input: string -> output: string")
def UnicodeTranscode(
    input: Array,
    *,
    input_encoding: str,
    output_encoding: _OutputEncoding,
    errors: _Errors = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
) -> Array:
    """Each string in another encoding."""
    options = errors, replacement_char, replace_control_characters
    splits, points = _decode(input, input_encoding, *options)
    return _encode(splits, points, output_encoding).reshape(input.shape)


@functools.cache
def _script_runs() -> Array:
    """The first code point and the script of each run. `tools/unicode_scripts.py` writes these."""
    path = Path(__file__).with_name("unicode_scripts.json")
    return np.array(json.loads(path.read_bytes()), np.int32).T.copy()


@op("input: int32 -> output: int32")
def UnicodeScript(input: Array) -> Array:
    """ICU's number for the script of each code point, or -1 for what is no code point."""
    starts, scripts = _script_runs()
    # A negative value wraps to the last run, which is that of values past the last code point.
    return scripts[starts.searchsorted(input, "right") - 1]


UnicodeEncode.check(_check_options)
UnicodeTranscode.check(_check_options)
UnicodeTranscode.shape(same_as_first)
UnicodeScript.shape(same_as_first)
