"""Splitting, joining and comparing strings."""

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.graph.ir import Node
from headrace._src.jit.routines.calling import (
    BYTES,
    FLAGS,
    INTS,
    TEXTS,
    Form,
    GaveUp,
    routine,
    sized,
)
from headrace._src.jit.routines.common import are_equal, check_splits, write_indices
from headrace._src.jit.routines.language import (
    Bytes,
    Flags,
    Ints,
    Texts,
    identities,
    inlined,
    new_text,
)
from headrace._src.opkit.strings import objects

_WHITE_SPACE = b" \t\n\v\f\r"
_BLOCK = 256
_WIDEST = 32  # For wider n-grams, the NumPy kernel sees whether their padding has room.
_NO_TEXTS = np.empty(0, TEXTS)
# What becomes of empty tokens. The first version of the op finds none in an empty string.
_DROPPED, _KEPT_BETWEEN, _KEPT, _SINGLE_BYTES = range(4)


@inlined
def _tokens(text: Bytes, is_separator: Flags, way: int, tokens: Texts, count: int) -> int:
    """Adds to the count, and if there is room for any tokens, to those."""
    if way == _SINGLE_BYTES:
        for at in range(len(text) if len(tokens) else 0):
            tokens[count + at] = text[at : at + 1]
        return count + len(text)
    if way == _KEPT_BETWEEN and not len(text):
        return count
    start = 0
    while start <= len(text):
        stop = start
        while stop < len(text) and not is_separator[text[stop]]:
            stop += 1
        if stop > start or way != _DROPPED:
            if len(tokens):
                tokens[count] = text[start:stop]
            count += 1
        start = stop + 1
    return count


@routine
def _split(
    texts: Texts,
    is_separator: Flags,
    way: int,
    splits: Ints,
    tokens: Texts,
    indices: Ints,
    shape: Ints,
) -> int:
    splits[0] = 0
    for row in range(len(texts)):
        splits[row + 1] = _tokens(texts[row], is_separator, way, tokens, splits[row])
    if len(shape):
        write_indices(splits, indices, shape)
    return splits[len(texts)]


def split(node: Node) -> Form | None:
    if node.inputs[1].constant is None:
        return None
    separators = node.inputs[1].constant.item()
    if node.op.name == "StringSplit":
        way = _DROPPED if node.attrs["skip_empty"] else _KEPT_BETWEEN
        way = way if separators else _SINGLE_BYTES
    elif node.attrs["maxsplit"] < 0 and len(separators) <= 1:
        way, separators = _KEPT if separators else _DROPPED, separators or _WHITE_SPACE
    else:
        return None
    is_separator = np.isin(np.arange(256), list(separators))

    def run(texts: Array, separator: Array) -> list[Array]:
        splits = np.empty(len(texts) + 1, INTS)
        none = splits[:0]
        count = sized(_split(texts, is_separator, way, splits, _NO_TEXTS, none, none))
        indices, shape = np.empty((count, 2), INTS), np.empty(2, INTS)
        _split(texts, is_separator, way, splits, tokens := np.empty(count, TEXTS), indices, shape)
        return [indices, tokens, shape]

    return run


@routine
def _count_ngrams(count: int, splits: Ints, widths: Ints, pads: Ints, ends: Ints) -> int:
    check_splits(splits, count)
    total, ends[0] = 0, 0
    for row in range(len(splits) - 1):
        length = splits[row + 1] - splits[row]
        for at in range(len(widths)):
            total += max(length + 2 * pads[at] - widths[at] + 1, 0)
        ends[row + 1] = total
    return total


@inlined
def _padded(row: Texts, at: int, fillers: Texts) -> Bytes:
    return (fillers[1] if at < 0 else fillers[2] if at >= len(row) else row[at])[:]


@inlined
def _join(row: Texts, start: int, stop: int, fillers: Texts, ngrams: Texts, place: int) -> None:
    separator = fillers[0]
    size = (stop - start - 1) * len(separator)
    for at in range(start, stop):
        size += len(_padded(row, at, fillers))
    rest = new_text(ngrams, place, size)
    for at in range(start, stop):
        if at > start:
            rest[: len(separator)] = separator
            rest = rest[len(separator) :]
        token = _padded(row, at, fillers)
        rest[: len(token)] = token
        rest = rest[len(token) :]


@routine
def _write_ngrams(
    tokens: Texts, splits: Ints, widths: Ints, pads: Ints, fillers: Texts, ngrams: Texts
) -> None:
    """`fillers` are the separator, and the padding on the left and on the right."""
    place = 0
    for number in range(len(splits) - 1):
        row = tokens[splits[number] : splits[number + 1]]
        for at in range(len(widths)):
            width, pad = widths[at], pads[at]
            for start in range(0 - pad, len(row) + pad - width + 1):
                if width == 1:
                    ngrams[place] = row[start]
                else:
                    _join(row, start, start + width, fillers, ngrams, place)
                place += 1


def ngrams(node: Node) -> Form | None:
    attrs = node.attrs
    widths = np.array(attrs["ngram_widths"], INTS)
    if attrs["preserve_short_sequences"] or widths.max(initial=0) > _WIDEST:
        return None
    pads = widths - 1 if attrs["pad_width"] < 0 else np.minimum(widths - 1, attrs["pad_width"])
    fillers = objects(attrs[name] for name in ("separator", "left_pad", "right_pad"))

    def run(tokens: Array, splits: Array) -> list[Array]:
        if not len(tokens):
            raise GaveUp
        ends = np.empty(len(splits), INTS)
        joined = np.empty(sized(_count_ngrams(len(tokens), splits, widths, pads, ends)), TEXTS)
        _write_ngrams(tokens, splits, widths, pads, fillers, joined)
        return [joined, ends.astype(splits.dtype, copy=False)]

    return run


@routine
def _compare(texts: Texts, other: Bytes, if_equal: int, results: Flags) -> None:
    """Padding is one object many times over, so a block that is all one is looked into once."""
    start = 0
    while start < len(texts):
        stop = min(start + _BLOCK, len(texts))
        block, own = texts[start:stop], results[start:stop]
        addresses, differences = identities(block), 0
        for at in range(len(block)):
            differences |= addresses[at] ^ addresses[0]
        if differences:
            for at in range(len(block)):
                own[at] = are_equal(block[at], other) == if_equal
        else:
            result = are_equal(block[0], other) == if_equal
            for at in range(len(block)):
                own[at] = result
        start = stop


def comparison(node: Node) -> Form | None:
    other, if_equal = node.inputs[1], int(node.op.name == "Equal")
    if other.dtype is not dtypes.string or other.constant is None or other.rank:
        return None
    characters = np.frombuffer(other.constant.item(), BYTES)

    def run(texts: Array, other: Array) -> list[Array]:
        _compare(texts, characters, if_equal, results := np.empty(texts.shape, FLAGS))
        return [results]

    return run
