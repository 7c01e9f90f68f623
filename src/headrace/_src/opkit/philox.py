"""The Philox4x32-10 generator, and the ways in which TensorFlow's random ops come by one."""

import functools
import importlib
import os
from typing import NamedTuple

import numpy as np

from headrace._src.base import forks
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core.context import Context

PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3
BLOCKS_PER_OUTPUT = 256  # What a stateful op sets aside, however few it goes on to use.
SCRAMBLING_KEY = 0x02461E293EC8F720  # Turns a stateless op's seeds into a key and a counter.

MULTIPLIER_0, MULTIPLIER_1, KEY_STEP_0, KEY_STEP_1 = 0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85
_MULTIPLIERS = np.array([[MULTIPLIER_0], [MULTIPLIER_1]], np.uint64)
_KEY_STEPS = np.arange(10, dtype=np.uint64)[:, None] * np.array([KEY_STEP_0, KEY_STEP_1], np.uint64)
_LOW_HALF, _HALF_WIDTH = np.array(0xFFFFFFFF, np.uint64), np.array(32, np.uint64)
_BLOCKS_IN_CACHE = 8192
_BLOCKS_AHEAD = 2048
_BLOCKS_IN_PYTHON = 8
BLOCKS_BEFORE_COMPILING = 1 << 21  # NumPy takes as long for these as native code takes to start.


class _Drawn:
    blocks = 0  # By this process.


class Philox(NamedTuple):
    """A place in a stream of blocks. Each block is four 32-bit words."""

    key: int
    counter: int
    stride: int = 0  # How far on the next call of the same node is likely to start.

    def blocks(self, offsets: Array) -> Array:
        """The blocks at these distances from here, one in each row."""
        result = np.empty((len(offsets), 4), np.uint32)
        _Drawn.blocks += len(offsets)
        if _Drawn.blocks > BLOCKS_BEFORE_COMPILING:
            # Found by name: the engine is far above this layer.
            fill = importlib.import_module("headrace._src.engine.hastening").philox_routine()
            if fill is not None:
                place = np.array([self.key, *counter_array(self.counter)], np.uint64)
                pairs = result.ravel().view(np.int64)
                fill(place.view(np.int64), offsets.astype(np.int64, copy=False), pairs)
                return result
        halves = np.array([self.key % 2**32, self.key >> 32], np.uint64)
        keys = (halves + _KEY_STEPS)[:, :, None]
        origin = counter_array(self.counter)
        for start in range(0, len(offsets), _BLOCKS_IN_CACHE):
            part = offsets[start : start + _BLOCKS_IN_CACHE].astype(np.uint64)
            even = np.empty((2, len(part)), np.uint64)
            np.add(part, origin[:1], out=even[0])
            np.add(even[0] < part, origin[1:], out=even[1])
            odd = even >> _HALF_WIDTH
            even &= _LOW_HALF
            for key in keys:
                product = (even * _MULTIPLIERS)[::-1]
                np.right_shift(product, _HALF_WIDTH, out=even)
                even ^= odd
                even ^= key
                even &= _LOW_HALF
                odd = product
            rows = result[start : start + len(part)]
            rows[:, 0], rows[:, 2] = even
            rows[:, 1], rows[:, 3] = odd
        return result

    def _block(self, offset: int) -> tuple[int, int, int, int]:
        """One row of `blocks`, in Python's integers. NumPy would take sixty calls."""
        mask, (left, right) = 2**32 - 1, _MULTIPLIERS.ravel().tolist()
        a, b, c, d = (self.counter + offset >> shift & mask for shift in (0, 32, 64, 96))
        for low, high in _KEY_STEPS.tolist():
            first, second = a * left, c * right
            a, b = (second >> 32 ^ b ^ self.key + low) & mask, second & mask
            c, d = (first >> 32 ^ d ^ (self.key >> 32) + high) & mask, first & mask
        return a, b, c, d

    def words(self, count: int) -> Array:
        """The first `count` words, not to be written to."""
        length = -(-count // 4)
        if not (self.stride and 0 < length <= _BLOCKS_AHEAD // 2):
            if length > _BLOCKS_IN_PYTHON:
                return self.blocks(np.arange(length)).ravel()[:count]
            return np.array(list(map(self._block, range(length))), np.uint32).ravel()[:count]
        # A few blocks cost NumPy as much as thousands, so compute later calls' blocks too.
        call = self.counter % 2**64 // self.stride % (_BLOCKS_AHEAD // length)
        first = Philox(self.key, self.counter - call * self.stride, self.stride)
        return _words_of_many_calls(first, length)[call, :count]


@functools.lru_cache(maxsize=128)
def _words_of_many_calls(first: Philox, length: int) -> Array:
    offsets = np.arange(_BLOCKS_AHEAD // length)[:, None] * first.stride + np.arange(length)
    words = first.blocks(offsets.ravel()).reshape(-1, 4 * length)
    words.flags.writeable = False
    return words


def counter_array(counter: int) -> Array:
    return np.array([counter % 2**64, (counter >> 64) % 2**64], np.uint64)


def from_parts(key: int, low: int, high: int) -> Philox:
    """From 64-bit integers, signed or not."""
    return Philox(key % 2**64, low % 2**64 | high % 2**64 << 64)


def from_seed(seed: Array) -> Philox:
    """Where a stateless op starts, given its pair of seeds."""
    scrambler = from_parts(SCRAMBLING_KEY, *seed.tolist())
    key, high = scrambler.words(4).view(np.uint64).tolist()
    return from_parts(key, 0, high)


def check_algorithm(algorithm: int) -> None:
    if algorithm == THREEFRY:
        raise unimplemented("the algorithm must be Philox, got ThreeFry")
    if algorithm not in (PHILOX, AUTO_SELECT):
        raise invalid(f"the algorithm must be 1, 2 or 3, got {algorithm}")


class _Unseeded(Philox):
    """Nobody can ask for these numbers again, so a faster generator may stand in."""

    def words(self, count: int) -> Array:
        return _entropy(os.getpid()).random_raw(-(-count // 2)).view(np.uint32)[:count]


@functools.cache
def _entropy(process: int) -> "np.random.BitGenerator":
    """One for each process, so that a forked child does not repeat its parent."""
    return np.random.SFC64()


def fresh() -> Philox:
    return _Unseeded(int.from_bytes(os.urandom(8)), 0)


class _Progress:
    def __init__(self) -> None:
        self.blocks = 0
        self.lock = forks.lock()


def reserve(context: Context, seed: int, seed2: int, blocks: int) -> Philox:
    """The node's place in its stream, which then moves on by `blocks`."""
    if seed == seed2 == 0:
        return fresh()
    progress = context.state(_Progress)
    with progress.lock:
        start = progress.blocks
        progress.blocks += blocks
    return Philox(seed % 2**64, (seed2 % 2**64 << 64) + start, blocks)
