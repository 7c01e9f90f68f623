"""Functions that turn each string into a row of pieces."""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.structures.nested_rows import Nested
from headrace._src.structures.ragged import nested, wrapped
from headrace._src.structures.row_partition import Partition, cast, size_along

Name = str | None


class _Strings:
    """A tensor's strings as one vector, and the way back to its shape."""

    def __init__(self, input: Any) -> None:
        parts = nested(input, dtypes.string)
        self._is_scalar = parts.flat.ndim == 0
        self._dtype = parts.partitions[0].dtype if parts.partitions else dtypes.int64
        if self._is_scalar:
            parts = Nested(parts.flat[None])
        elif parts.flat.ndim is None:  # Taken for a vector, which is checked when it runs.
            parts = parts._replace(flat=raw.EnsureShape(parts.flat, shape=[None]))
        self.vector, self._partitions = parts.deepened(parts.rank - 1, self._dtype)

    def shaped(self, pieces: Any, splits: Any) -> Any:
        if self._is_scalar:
            return pieces
        if (count := self.vector.shape[0]) is not None:
            splits.set_shape([count + 1])
        return wrapped(Nested(pieces, (*self._partitions, Partition(cast(splits, self._dtype)))))

    def from_entries(self, indices: Any, pieces: Any, shape: Any) -> Any:
        rows = Partition.of_row_ids(indices[:, 0], size_along(self.vector))
        return self.shaped(pieces, rows.splits)


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: Name = None) -> Any:
    """The pieces of each string, as Python's `split` gives them."""
    strings, separator = _Strings(input), "" if sep is None else sep
    return strings.from_entries(*raw.StringSplitV2(strings.vector, separator, maxsplit=maxsplit))


def bytes_split(input: Any, name: Name = None) -> Any:
    """The single bytes of each string."""
    strings = _Strings(input)
    return strings.from_entries(*raw.StringSplit(strings.vector, "", skip_empty=False))


def _decoded(
    op: Any, input: Any, encoding: str, errors: str, replacement: int, controls: bool
) -> Any:
    if nested(input, dtypes.string).flat.ndim is None:
        raise ValueError("the rank of the strings must be known; state it with set_shape")
    strings = _Strings(input)
    splits, *results = op(
        strings.vector,
        input_encoding=encoding,
        errors=errors,
        replacement_char=replacement,
        replace_control_characters=controls,
    )
    return tuple(strings.shaped(each, splits) for each in results)


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    replace_control_characters: bool = False,
    name: Name = None,
) -> Any:
    """The code points of each string."""
    options = input_encoding, errors, replacement_char, replace_control_characters
    return _decoded(raw.UnicodeDecode, input, *options)[0]


def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    replace_control_characters: bool = False,
    name: Name = None,
) -> Any:
    """The code points of each string, and the byte at which each starts."""
    options = input_encoding, errors, replacement_char, replace_control_characters
    return _decoded(raw.UnicodeDecodeWithOffsets, input, *options)


def _characters(points: Any, encoding: str, errors: str, replacement: int) -> Any:
    parts = nested(points)
    singles = Partition.uniform(size_along(parts.flat), 1).splits
    options = {"output_encoding": encoding, "errors": errors, "replacement_char": replacement}
    return wrapped(parts._replace(flat=raw.UnicodeEncode(parts.flat, singles, **options)))


def unicode_split(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: Name = None,
) -> Any:
    """The characters of each string, in the same encoding."""
    options = input_encoding, errors, replacement_char
    return _characters(unicode_decode(input, *options), *options)


def unicode_split_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    name: Name = None,
) -> Any:
    """The characters of each string, and the byte at which each starts."""
    options = input_encoding, errors, replacement_char
    points, offsets = unicode_decode_with_offsets(input, *options)
    return _characters(points, *options), offsets
