"""Work on the bits of integers."""

import numpy as np

from headrace._src.opkit import Array
from headrace._src.opkit.elementwise import binary, unary
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.types import INTEGERS

_ONES_IN_BYTE = np.array([byte.bit_count() for byte in range(256)], np.uint8)


def _clamped(shift: Array) -> Array:
    """TensorFlow holds a shift within the width of the type; NumPy shifts every bit out."""
    kind = shift.dtype.type
    return np.minimum(np.maximum(shift, kind(0)), kind(8 * shift.itemsize - 1))


def _population_count(x: Array) -> Array:
    counts = _ONES_IN_BYTE.take(x.ravel().view(np.uint8))
    return counts.reshape(*x.shape, x.itemsize).sum(-1, np.uint8)


binary("BitwiseAnd", np.bitwise_and, INTEGERS)
binary("BitwiseOr", np.bitwise_or, INTEGERS)
binary("BitwiseXor", np.bitwise_xor, INTEGERS)
binary("LeftShift", lambda x, y: x << _clamped(y), INTEGERS)
binary("RightShift", lambda x, y: x >> _clamped(y), INTEGERS)
unary("Invert", np.invert, INTEGERS)
unary("PopulationCount", _population_count, INTEGERS, signature="x: T -> y: uint8")
no_gradients("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift Invert PopulationCount")
