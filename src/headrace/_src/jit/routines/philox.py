"""Blocks of the Philox generator, which seeded dropout draws by the million."""

from headrace._src.jit.routines.calling import routine
from headrace._src.jit.routines.language import Ints
from headrace._src.opkit.philox import KEY_STEP_0, KEY_STEP_1, MULTIPLIER_0, MULTIPLIER_1

_HALF = 0xFFFFFFFF


@routine
def fill_blocks(start: Ints, offsets: Ints, pairs: Ints) -> None:
    """`start` has the key and the counter's two halves. Each of `pairs` gets two words."""
    key, low, high = start[0], start[1], start[2]
    assert len(pairs) == 2 * len(offsets)
    for at in range(len(offsets)):
        near = low + offsets[at]
        far = high + ((low & offsets[at] | (low | offsets[at]) & (near ^ -1)) >> 63)  # The carry.
        a, b, c, d = near & _HALF, near >> 32, far & _HALF, far >> 32
        for turn in range(10):
            first, second = a * MULTIPLIER_0, c * MULTIPLIER_1
            a = (second >> 32 ^ b ^ key + turn * KEY_STEP_0) & _HALF
            c = (first >> 32 ^ d ^ (key >> 32) + turn * KEY_STEP_1) & _HALF
            b, d = second & _HALF, first & _HALF
        pairs[2 * at], pairs[2 * at + 1] = a | b << 32, c | d << 32
