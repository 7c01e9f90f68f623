"""Native code draws the bits that NumPy does."""

from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._src.jit.routines import philox as native
from headrace._src.opkit import philox

WORD = st.integers(0, 2**64 - 1)
NEAR_A_CARRY = st.sampled_from([0, 2**32 - 3, 2**63 - 3, 2**64 - 3, 2**64 - 1])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(WORD, WORD | NEAR_A_CARRY, WORD | NEAR_A_CARRY, st.sampled_from([1, 256, 2**40]))
def test_blocks(key, low, high, step):
    source, offsets = philox.from_parts(key, low, high), np.arange(9)[::-1] * step
    with mock.patch.object(philox, "BLOCKS_BEFORE_COMPILING", np.inf):
        wanted = source.blocks(offsets)
    with (
        mock.patch.object(philox, "BLOCKS_BEFORE_COMPILING", 0),
        mock.patch.object(native, "fill_blocks", wraps=native.fill_blocks) as fill,
    ):
        np.testing.assert_array_equal(source.blocks(offsets), wanted)
    assert fill.call_count == 1
