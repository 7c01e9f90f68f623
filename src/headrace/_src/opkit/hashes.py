"""TensorFlow's 64-bit hashes of strings. Each gives an array of uint64."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.opkit.strings import lengths_of

_MASK = (1 << 64) - 1
MULTIPLIER = 0xC6A4A7935BD1E995
_MURMUR_SEED = 0xDECAFCAFFE
_SIP_STATE = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").tolist()
_FEW = 12  # For fewer strings, Python's integers beat NumPy's cost per call.


def fingerprints(texts: list[bytes]) -> Array:
    """FarmHash's Fingerprint64."""
    from farmhash import Fingerprint64

    return np.fromiter(map(Fingerprint64, texts), np.uint64, len(texts))


def murmur_hashes(texts: list[bytes]) -> Array:
    """MurmurHash64A, with TensorFlow's seed."""
    return _by_words(_murmur, texts)


def murmur_hash(text: bytes, seed: int = _MURMUR_SEED) -> int:
    """The same for one string, with any seed."""
    words = np.frombuffer(text.ljust(len(text) // 8 * 8 + 8, b"\0"), "<u8")
    return _murmur(words.tolist(), len(text), seed)


def keyed_hashes(texts: list[bytes], key: Sequence[int]) -> Array:
    """SipHash-2-4."""
    return _by_words(functools.partial(_sip, key[0] & _MASK, key[1] & _MASK), texts)


def combined(first: Array, second: Array) -> Array:
    """One fingerprint from two, as feature crosses make it."""
    mixed = (first ^ MULTIPLIER ^ _mixed(second * MULTIPLIER) * MULTIPLIER) * MULTIPLIER
    return _mixed(_mixed(mixed) * MULTIPLIER)


def _by_words(function: Callable[[list[Any], Any], Any], texts: list[bytes]) -> Array:
    """Hashes together the strings that have the same number of 8-byte words.

    `function(words, length)` works alike on integers and on arrays of them. Its last word holds
    the 0 to 7 bytes that are left over.
    """
    lengths = lengths_of(texts)
    counts = lengths // 8 + 1
    hashes = np.empty(len(texts), np.uint64)
    for count in set(counts.tolist()):
        members = (counts == count).nonzero()[0]
        padded = b"".join([texts[at].ljust(8 * count, b"\0") for at in members.tolist()])
        words = np.frombuffer(padded, "<u8").reshape(len(members), count)
        if len(members) < _FEW:
            each = map(function, words.tolist(), lengths[members].tolist())
            hashes[members] = np.fromiter(each, np.uint64)
        else:
            hashes[members] = function(list(words.T), lengths[members].astype(np.uint64))
    return hashes


def _mixed(value: Any) -> Any:
    return value ^ value >> 47


def _murmur(words: list[Any], length: Any, seed: int = _MURMUR_SEED) -> Any:
    state = (length * MULTIPLIER & _MASK) ^ seed
    for word in words[:-1]:
        state = (state ^ _mixed(word * MULTIPLIER & _MASK) * MULTIPLIER) * MULTIPLIER & _MASK
    has_tail = ((length & 7) + 7) >> 3
    state = (state ^ words[-1]) * (1 + has_tail * (MULTIPLIER - 1)) & _MASK
    return _mixed(_mixed(state) * MULTIPLIER & _MASK)


def _rotated(value: Any, bits: int) -> Any:
    return (value << bits & _MASK) | value >> (64 - bits)


def _sip_rounds(count: int, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    for _ in range(count):
        a, c = (a + b) & _MASK, (c + d) & _MASK
        a, b, d = _rotated(a, 32), _rotated(b, 13) ^ a, _rotated(d, 16) ^ c
        a, c = (a + d) & _MASK, (c + b) & _MASK
        b, c, d = _rotated(b, 17) ^ c, _rotated(c, 32), _rotated(d, 21) ^ a
    return a, b, c, d


def _sip(first_key: int, second_key: int, words: list[Any], length: Any) -> Any:
    keys = (first_key, second_key) * 2
    a, b, c, d = (start ^ key for start, key in zip(_SIP_STATE, keys, strict=True))
    for word in (*words[:-1], words[-1] | (length & 0xFF) << 56):
        a, b, c, d = _sip_rounds(2, a, b, c, d ^ word)
        a = a ^ word
    a, b, c, d = _sip_rounds(4, a, b, c ^ 0xFF, d)
    return a ^ b ^ c ^ d
