"""Sums over everything but the channels."""

import numpy as np

from headrace._src.base.dtypes import Array


def channel_sums(x: Array) -> Array:
    """The sum of each channel of a channels-last array."""
    # Along leading axes NumPy adds in order, and a float32 total soon swallows its terms.
    wide = np.result_type(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
    return np.add.reduce(x, tuple(range(x.ndim - 1)), wide).astype(x.dtype)
