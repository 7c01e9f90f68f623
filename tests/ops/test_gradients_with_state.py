"""Gradients that no row of the table reaches: those of stateful ops, and through variants."""

import numpy as np
import pytest
import tensorflow

import headrace

IMAGE = np.random.default_rng(0).normal(size=(2, 7, 6, 2))
PAIRS = np.arange(10.0).reshape(5, 2)
OUTER, INNER = np.int64([0, 2, 2, 3]), np.int64([0, 3, 3, 5])


def fractional(name, overlapping):
    attrs = {"pooling_ratio": [1, 1.5, 2, 1], "deterministic": True, "seed": 3, "seed2": 4}
    return lambda tf, x: getattr(tf.raw_ops, name)(value=x, overlapping=overlapping, **attrs)[0]


def through_variants(batched, input_rank, output_rank, shape=None):
    def run(tf, x):
        encoded = tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=[OUTER, INNER], rt_dense_values=x, batched_input=batched
        )
        encoded = encoded if shape is None else tf.reshape(encoded, shape)
        ranks = {"input_ragged_rank": input_rank, "output_ragged_rank": output_rank}
        # Decoded twice, so that two gradients of the variant have to be added.
        first, second = (
            tf.raw_ops.RaggedTensorFromVariant(encoded_ragged=encoded, Tvalues=x.dtype, **ranks)[1]
            for _ in range(2)
        )
        return first + 2 * second

    return run


def printed(tf, x):
    return tf.raw_ops.Print(input=x, data=[x], first_n=0)


def gradient(tf, function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.sin(function(tf, x))
    return tape.gradient(y, x)


def ours(function, x):
    """Eagerly, and traced with unknown sizes."""
    spec = headrace.TensorSpec([None] * x.ndim, x.dtype)
    traced = headrace.function(lambda x: gradient(headrace, function, x), input_signature=[spec])
    return gradient(headrace, function, headrace.constant(x)), traced(x)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        *(
            (fractional(name, overlapping), IMAGE)
            for name in ("FractionalMaxPool", "FractionalAvgPool")
            for overlapping in (False, True)
        ),
        (printed, PAIRS),
    ],
)
def test_gradient_is_tensorflows(function, x):
    expected = gradient(tensorflow, function, tensorflow.constant(x))
    for found in ours(function, x):
        np.testing.assert_allclose(found, expected, 1e-12)


@pytest.mark.parametrize("form", [(False, 2, 2), (True, 1, 2), (True, -1, 3, [3, 1])])
def test_gradient_passes_through_ragged_variants(form):
    for found in ours(through_variants(*form), PAIRS):
        np.testing.assert_allclose(found, 3 * np.cos(3 * PAIRS), 1e-12)


def test_gamma_samples_move_with_alpha_as_in_tensorflow():
    alpha = headrace.constant(np.float64([0.02, 0.7, 1, 4, 300]))
    with headrace.GradientTape() as tape:
        tape.watch(alpha)
        samples = headrace.raw_ops.RandomGamma(shape=[50], alpha=alpha, seed=1, seed2=2)
    slopes = tensorflow.raw_ops.RandomGammaGrad(alpha=alpha.numpy(), sample=samples.numpy())
    np.testing.assert_allclose(tape.gradient(samples, alpha), slopes.numpy().sum(0), 1e-8)


@pytest.mark.parametrize("name", ["Qr", "Svd"])
def test_columns_that_the_input_does_not_decide_are_refused(name):
    def function(tf, x):
        return getattr(tf.raw_ops, name)(input=x, full_matrices=True)[name == "Svd"]

    with pytest.raises(NotImplementedError, match="full_matrices"):
        gradient(headrace, function, headrace.constant(PAIRS))
    spec = headrace.TensorSpec([None, None], PAIRS.dtype)
    traced = headrace.function(lambda x: gradient(headrace, function, x), input_signature=[spec])
    with pytest.raises(headrace.errors.InvalidArgumentError, match="full_matrices"):
        traced(PAIRS)
