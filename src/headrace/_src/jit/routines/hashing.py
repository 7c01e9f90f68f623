"""Hashes of strings, and crosses of them."""

import numpy as np
from farmhash import Fingerprint64

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.graph.ir import Node
from headrace._src.jit.routines.calling import INTS, Form, GaveUp, routine, sized
from headrace._src.jit.routines.common import write_indices
from headrace._src.jit.routines.language import (
    Bytes,
    Ints,
    Texts,
    eight_bytes,
    four_bytes,
    inlined,
    result_of,
)
from headrace._src.opkit.hashes import MULTIPLIER

_PRIME_0, _PRIME_1, _PRIME_2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_LONGEST_SHORT = 32  # For longer strings, calling the library costs little beside the work.


@inlined
def _mixed(value: int) -> int:
    return value ^ value >> 47


@inlined
def _rotated(value: int, bits: int) -> int:
    return value >> bits | value << 64 - bits


@inlined
def _folded(first: int, second: int, factor: int) -> int:
    return _mixed((second ^ _mixed((first ^ second) * factor)) * factor) * factor


@inlined
def _short_fingerprint(text: Bytes) -> int:
    size = len(text)
    factor = _PRIME_2 + 2 * size
    if size > 16:
        first, second = eight_bytes(text, 0) * _PRIME_1, eight_bytes(text, 8)
        last, before = eight_bytes(text, size - 8) * factor, eight_bytes(text, size - 16) * _PRIME_2
        low = _rotated(first + second, 43) + _rotated(last, 30) + before
        return _folded(low, first + _rotated(second + _PRIME_2, 18) + last, factor)
    if size >= 8:
        first, last = eight_bytes(text, 0) + _PRIME_2, eight_bytes(text, size - 8)
        high = (_rotated(first, 25) + last) * factor
        return _folded(_rotated(last, 37) * factor + first, high, factor)
    if size >= 4:
        return _folded(size + 8 * four_bytes(text, 0), four_bytes(text, size - 4), factor)
    if size:
        low, high = text[0] + 256 * text[size // 2], size + 4 * text[size - 1]
        return _mixed(low * _PRIME_2 ^ high * _PRIME_0) * _PRIME_2
    return _PRIME_2


@inlined
def fingerprint(texts: Texts, at: int, library: object) -> int:
    """Of one of the strings. `library` is FarmHash's own function."""
    text = texts[at]
    return _short_fingerprint(text) if len(text) <= _LONGEST_SHORT else result_of(library, text)


@routine
def _fingerprints(texts: Texts, library: object, buckets: int, hashes: Ints) -> None:
    """With no buckets, all 64 bits."""
    for at in range(len(texts)):
        hashed = fingerprint(texts, at, library)
        hashes[at] = hashed % buckets if buckets else hashed


def buckets(node: Node) -> Form:
    count = node.attrs["num_buckets"]

    def run(texts: Array) -> list[Array]:
        _fingerprints(texts, Fingerprint64, count, hashes := np.empty(texts.shape, INTS))
        return [hashes]

    return run


@routine
def _column_splits(indices: Ints, width: int, first: int, splits: Ints) -> None:
    """Where a column's rows start, counting from `first`. A sparse one has a width of -1."""
    at = 0
    for row in range(len(splits)):
        splits[row] = first + at
        if width >= 0:
            at += width
        elif row < len(splits) - 1:
            while 2 * at < len(indices) and indices[2 * at] == row:
                at += 1
    assert width >= 0 or 2 * at == len(indices)


@routine
def _count_crosses(splits: Ints, ends: Ints) -> int:
    """`splits` has a row like `ends` for each column."""
    ends[0] = 0
    for row in range(len(ends) - 1):
        count = 1
        for column in range(len(splits) // len(ends)):
            at = column * len(ends) + row
            length = splits[at + 1] - splits[at]
            assert count < 1 << 30 and length < 1 << 30
            count *= length
        ends[row + 1] = ends[row] + count
        assert ends[row + 1] < 1 << 30
    return ends[len(ends) - 1]


@routine
def _cross(
    hashes: Ints,
    splits: Ints,
    ends: Ints,
    key: int,
    buckets: int,
    indices: Ints,
    crosses: Ints,
    shape: Ints,
) -> None:
    write_indices(ends, indices, shape)
    for row in range(len(ends) - 1):
        own = crosses[ends[row] : ends[row + 1]]
        count = min(len(own), 1)
        if count:
            own[0] = key
        for column in range(len(splits) // len(ends)):
            at = column * len(ends) + row
            values = hashes[splits[at] : splits[at + 1]]
            # Each cross so far becomes several, from the last one back, so that none is lost.
            for back in range(count):
                place = count - 1 - back
                earlier = own[place] ^ MULTIPLIER
                for at in range(len(values)):
                    mixed = (earlier ^ _mixed(values[at] * MULTIPLIER) * MULTIPLIER) * MULTIPLIER
                    own[place * len(values) + at] = _mixed(_mixed(mixed) * MULTIPLIER)
            count *= len(values)
    for at in range(len(crosses)):
        crosses[at] %= buckets


def cross(node: Node) -> Form | None:
    attrs, sparse = node.attrs, node.attrs["N"]
    if attrs["out_type"] is not dtypes.int64 or not node.inputs:
        return None
    key, count = attrs["hash_key"], attrs["num_buckets"] if attrs["num_buckets"] > 0 else 2**63 - 1

    def run(*inputs: Array) -> list[Array]:
        dense = inputs[3 * sparse :]
        sizes = {*map(len, dense), *[x.item(0) for x in inputs[2 * sparse : 3 * sparse]]}
        rows = sized(sizes.pop())
        if sizes:
            raise GaveUp
        columns = inputs[sparse : 2 * sparse] + dense
        hashes = np.empty(sum([column.size for column in columns]), INTS)
        splits, ends = np.empty((len(columns), rows + 1), INTS), np.empty(rows + 1, INTS)
        first = 0
        for at, column in enumerate(columns):
            indices, width = (inputs[at], -1) if at < sparse else (ends, column.shape[1])
            _column_splits(indices, width, first, splits[at])
            if column.dtype.hasobject:
                _fingerprints(column, Fingerprint64, 0, hashes[first:])
            else:
                hashes[first : first + column.size] = column.ravel()
            first += column.size
        total = _count_crosses(splits, ends)
        results = [np.empty((total, 2), INTS), np.empty(total, INTS), np.empty(2, INTS)]
        _cross(hashes, splits, ends, key, count, *results)
        return results

    return run
