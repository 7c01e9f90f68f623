"""Random values one at a time, for kernels whose next draw depends on the last."""

from collections.abc import Iterator

import numpy as np

from headrace._src.opkit.philox import Philox

_BLOCKS_AT_ONCE = 256


def _words(source: Philox) -> Iterator[int]:
    offsets = np.arange(_BLOCKS_AT_ONCE)
    while True:
        yield from source.blocks(offsets).ravel().tolist()
        offsets += _BLOCKS_AT_ONCE


class Draws:
    """Takes words from the stream in the order that TensorFlow's kernels take them."""

    def __init__(self, source: Philox) -> None:
        self._word = _words(source).__next__

    def single(self) -> np.float32:
        """In [0, 1)."""
        return np.float32(self._word() % 2**23 / 2**23)

    def double(self) -> float:
        """In [0, 1)."""
        return (self._word() << 32 | self._word()) % 2**52 / 2**52

    def below(self, bound: int, bits: int = 32) -> int:
        """Any integer from zero up to the bound, with equal chances."""
        uneven = 2**bits % bound
        while True:
            value = self._word() | (self._word() << 32 if bits == 64 else 0)
            if value >= uneven:
                return value % bound
