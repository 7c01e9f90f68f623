"""Well-conditioned inputs for linear algebra, so that ordinary tolerances hold."""

import numpy as np

from tests.ops.table import Generic, rand


def _changed(shape, change):
    def make(random, dtype):
        made = rand(*shape, low=-1, high=1).make(random, dtype)
        return change(made).astype(made.dtype)

    return Generic(make)


def dominant(*shape):
    """With a heavy diagonal."""
    return _changed(shape, lambda x: x + np.eye(*shape[-2:]) * (2 + shape[-1]))


def pivoting(*shape):
    """With the heavy elements off the diagonal."""
    return _changed(shape, lambda x: x + np.roll(np.eye(shape[-1]), 1, 0) * (2 + shape[-1]))


def positive_definite(*shape):
    """Above the diagonal is noise, which must not be read."""

    def change(x):
        size = shape[-1]
        return x @ x.conj().swapaxes(-1, -2) + np.diag(1 + 4.0 * np.arange(size)) + np.triu(x, 1)

    return _changed(shape, change)
