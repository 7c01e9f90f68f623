"""nn, linalg, signal, random and image: sizes that tables of examples miss, and signatures."""

import inspect

import numpy as np
import pytest
import tensorflow
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from tests.api.comparing import Row, assert_same, described

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)
sizes = st.integers(1, 12)
MODULES = ["nn", "nn.experimental", "linalg", "signal", "random", "random.experimental", "image"]


def ramp(*shape):
    return np.cos(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


def agree(code, *inputs):
    Row(code, *inputs, traced=False).check()


@quick
@given(sizes, sizes, sizes, st.booleans())
def test_any_framing(size, length, step, pad_end):
    agree(lambda tf, x: tf.signal.frame(x, length, step, pad_end), ramp(2, size))
    agree(lambda tf, x: tf.signal.overlap_and_add(x, min(step, length)), ramp(size, length))


@quick
@given(sizes, sizes, st.integers(12, 30), st.integers(12, 30), st.floats(0.05, 1))
def test_any_fitting_of_an_image(rows, columns, height, width, share):
    def fitted(tf, x):
        return [
            tf.image.resize_with_crop_or_pad(x, height // 3, width // 3),
            tf.image.resize_with_pad(x, height, width),
            tf.image.resize(x, [height, width], "nearest", preserve_aspect_ratio=True),
            tf.image.central_crop(x, share),
        ]

    agree(fitted, ramp(rows, columns, 1))


@quick
@given(st.integers(-(2**62), 2**62), st.none() | st.integers(-(2**40), 2**40))
def test_any_seeds(first, second):
    def drawn(tf):
        tf.random.set_seed(first)
        found = [tf.random.uniform([2], seed=second) for _ in range(2)]
        tf.random.set_seed(None)
        return found

    agree(drawn)


@pytest.mark.parametrize(
    "code",
    [
        lambda tf, x: tf.nn.softmax_cross_entropy_with_logits(x, x, axis=1),
        lambda tf, x: tf.nn.sparse_softmax_cross_entropy_with_logits(tf.argmax(x, -1), x),
        lambda tf, x: [tf.nn.moments(x, [0, 1]), tf.nn.zero_fraction(x)],
        lambda tf, x: tf.nn.max_pool2d(tf.nn.conv2d(x, ramp(2, 2, 3, 1), 1, "SAME"), 2, 2, "SAME"),
        lambda tf, x: [tf.linalg.matrix_transpose(x), tf.linalg.trace(x)],
        lambda tf, x: [tf.signal.stft(x, 2, 1, pad_end=True), tf.signal.dct(x, n=5)],
        lambda tf, x: [tf.signal.overlap_and_add(x, 2), tf.signal.fftshift(x)],
        lambda tf, x: [tf.image.rot90(x), tf.image.resize_with_crop_or_pad(x, 2, 7)],
        lambda tf, x: tf.image.stateless_random_flip_left_right(x, [1, 2]),
        lambda tf, x: tf.image.per_image_standardization(tf.image.rgb_to_grayscale(x)),
    ],
)
def test_an_unknown_rank_changes_nothing(code):
    x = headrace.constant(ramp(3, 4, 5, 3))
    traced = headrace.function(lambda x: code(headrace, x), [headrace.TensorSpec(None)])
    assert_same(described(traced(x)), described(code(headrace, x)))


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return [(x.name, x.kind, getattr(x.default, "__name__", repr(x.default))) for x in listed]


@pytest.mark.parametrize("path", MODULES)
def test_signatures_are_tensorflows(path):
    ours, theirs = headrace, tensorflow
    for part in path.split("."):
        ours, theirs = getattr(ours, part), getattr(theirs, part)
    names = [name for name in dir(ours) if inspect.isfunction(getattr(ours, name))]
    assert names
    for name in names:
        assert parameters(getattr(ours, name)) == parameters(getattr(theirs, name)), name
