"""Runs one piece of code on TensorFlow and on Headrace, and compares all that comes out.

A row is `lambda tf: ...`. A module makes its tests with

    test_rows = table(lambda tf: tf.abs([-1, 2]), eager_only(...), fails(...))
"""

import inspect

import numpy as np
import pytest
import tensorflow

import headrace
from tests.ops import oracle


def described(value):
    """Nested plain data, with an array for each tensor."""
    if hasattr(value, "nested_row_splits"):
        return "ragged", described([value.flat_values, *value.nested_row_splits])
    if hasattr(value, "dense_shape"):
        return type(value).__name__, described([value.indices, value.values, value.dense_shape])
    if hasattr(value, "numpy"):
        held = object if value.dtype.name == "string" else None
        return value.dtype.name, np.asarray(value.numpy(), held)
    if isinstance(value, dict):
        return {key: described(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_fields", type(value).__name__), list(map(described, value))
    if type(value).__name__ in ("DType", "TensorShape", "TensorSpec"):
        return repr(value)
    return value


def assert_same(ours, theirs, tolerance=None):
    if isinstance(theirs, np.ndarray | np.generic):
        oracle.assert_matches([np.asarray(ours)], [np.asarray(theirs)], tolerance)
    elif isinstance(theirs, dict):
        assert_same(sorted(ours.items()), sorted(theirs.items()), tolerance)
    elif isinstance(theirs, list | tuple):
        assert isinstance(ours, list | tuple) and len(ours) == len(theirs), (ours, theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, tolerance)
    else:
        assert ours == theirs


class Row:
    """tolerance: (bound for float32, reason), where the maths needs more than the usual."""

    def __init__(self, code, *inputs, traced=True, fails=False, tolerance=None):
        self.code, self.inputs = code, inputs
        self.traced, self.fails, self.tolerance = traced, fails, tolerance

    def run(self, tf):
        return self.code(tf, *map(tf.constant, self.inputs))

    def check(self):
        if self.fails:
            with pytest.raises(Exception) as theirs:
                self.run(tensorflow)
            with pytest.raises(Exception) as ours:
                self.run(headrace)
            assert type(theirs.value).__name__ in [kind.__name__ for kind in ours.type.__mro__]
            return
        want = described(self.run(tensorflow))
        assert_same(described(self.run(headrace)), want, self.tolerance)
        if not self.traced:
            return
        inputs = list(map(headrace.constant, self.inputs))
        open_sizes = [headrace.TensorSpec([None] * x.ndim, x.dtype) for x in inputs]
        for signature in [None, open_sizes][: 1 + bool(inputs)]:
            traced = headrace.function(lambda *xs: self.code(headrace, *xs), signature)
            assert_same(described(traced(*inputs)), want, self.tolerance)


def on(*inputs, **options):
    """`on(a, b)(lambda tf, x, y: ...)`: also traced with every size of the inputs unknown."""
    return lambda code: Row(code, *inputs, **options)


def eager_only(code):
    """For a row that makes variables, gives Python values, or needs values while it is traced."""
    return Row(code, traced=False)


def fails(code):
    """Both must raise, and our class must be TensorFlow's or derive from it."""
    return Row(code, fails=True)


def table(*rows):
    rows = [row if isinstance(row, Row) else Row(row) for row in rows]
    names = [f"line{inspect.unwrap(row.code).__code__.co_firstlineno}" for row in rows]

    @pytest.mark.parametrize("row", rows, ids=names)
    def test(row):
        row.check()

    return test
