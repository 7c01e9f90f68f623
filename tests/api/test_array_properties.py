"""The composed top-level functions against NumPy, on random shapes, eagerly and at unknown rank."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as tf

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)
shapes = st.lists(st.integers(0, 3), min_size=1, max_size=4)


def numbers(shape):
    return np.random.default_rng(len(shape)).integers(-4, 5, shape).astype(np.int32)


def check(function, want, *inputs):
    traced = tf.function(function, [tf.TensorSpec(None, x.dtype) for x in inputs])
    for got in (function(*inputs), traced(*inputs)):
        np.testing.assert_array_equal(got.numpy(), want)
        assert got.shape == np.shape(want)


def an_axis(data, shape):
    return data.draw(st.integers(-len(shape), len(shape) - 1))


@quick
@given(shapes, st.data())
def test_sorting(shape, data):
    x, axis = numbers(shape), an_axis(data, shape)
    check(lambda x: tf.sort(x, axis), np.sort(x, axis), x)
    check(lambda x: tf.argsort(x, axis, "DESCENDING"), np.argsort(-x, axis, "stable"), x)


@quick
@given(shapes, st.data())
def test_repeat_and_mask(shape, data):
    x, axis = numbers(shape), an_axis(data, shape)
    counts = abs(numbers([shape[axis]])) % 3
    check(lambda x, counts: tf.repeat(x, counts, axis), x.repeat(counts, axis), x, counts)
    check(lambda x: tf.repeat(x, 2, axis), x.repeat(2, axis), x)
    check(lambda x: tf.boolean_mask(x, counts > 0, axis), x.compress(counts > 0, axis), x)


@quick
@given(shapes, st.data())
def test_tensordot(shape, data):
    order = data.draw(st.permutations(range(len(shape))))
    count = data.draw(st.integers(0, len(shape)))
    a, b = numbers(shape), numbers([shape[axis] for axis in order] + [2])
    axes = [[axis - len(shape) for axis in order[:count]], list(range(count))]
    check(lambda a, b: tf.tensordot(a, b, axes), np.tensordot(a, b, axes), a, b)


@quick
@given(st.lists(st.text("abcd", max_size=3), min_size=1, max_size=5), st.booleans())
def test_einsum(terms, has_batch):
    sizes = dict(zip("abcd", (2, 3, 2, 4), strict=True))
    inputs = [numbers([2] * has_batch + [sizes[label] for label in term]) for term in terms]
    equation = ",".join("..." * has_batch + term for term in terms)
    check(lambda *xs: tf.einsum(equation, *xs), np.einsum(equation, *inputs), *inputs)


@quick
@given(st.lists(st.integers(1, 3), min_size=2, max_size=4), st.data())
def test_batched_gather_nd(shape, data):
    count = data.draw(st.integers(1, len(shape) - 1))
    x, picks = numbers(shape), abs(numbers([*shape[:count], 2])) % shape[count]
    want = np.take_along_axis(x, picks.reshape(picks.shape + (1,) * (x.ndim - count - 1)), count)
    check(lambda x, i: tf.gather_nd(x, i, count), want, x, picks[..., None])


def test_a_full_reduction_is_a_scalar_at_any_rank():
    def total(x):
        assert tf.reduce_sum(x).shape == ()
        assert tf.reduce_sum(x, keepdims=True).shape.rank is None
        return tf.reduce_sum(x)

    assert tf.function(total, [tf.TensorSpec(None)])([[1.0, 2.0]]) == 3
