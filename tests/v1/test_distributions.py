"""TF1's probability distributions."""

import numpy as np
import pytest

from tests.api.comparing import assert_same
from tests.v1.comparing import alike, error_of, in_graph, numbers, ours, theirs

X, POSITIVE = numbers(2, 3), abs(numbers(3, seed=1)) + 0.7
SHARES = np.float32([[[0.1]], [[0.75]]])
MOMENTS = "mean stddev variance entropy"
# How to make one from a matrix, values to ask about, functions of those, and statistics.
KINDS = [
    (
        lambda d, x: d.Normal(x, POSITIVE),
        SHARES,
        "cdf survival_function quantile",
        f"{MOMENTS} mode",
    ),
    (lambda d, x: d.Uniform(x - 1, x + POSITIVE), SHARES, "cdf", MOMENTS),
    (lambda d, x: d.Beta(abs(x) + 0.5, POSITIVE), SHARES, "", f"{MOMENTS} mode"),
    (lambda d, x: d.Bernoulli(x), [[[0]], [[1]]], "", f"{MOMENTS} mode"),
    (lambda d, x: d.Bernoulli(probs=abs(x) / 9, dtype="float32"), SHARES, "", MOMENTS),
    (lambda d, x: d.Categorical(x), [[2], [0], [1]], "", "entropy mode"),
    (lambda d, x: d.Categorical(probs=abs(x) / 9), [1.0, 2.0], "", "entropy mode"),
]


@pytest.mark.parametrize(("make", "values", "functions", "statistics"), KINDS)
def test_values_and_gradients(make, values, functions, statistics):
    def program(tf, session):
        x = tf.placeholder(tf.float32, [None, 3])
        one, other = make(tf.distributions, x), make(tf.distributions, x * 0.5)
        found = [getattr(one, name)(values) for name in ["log_prob", "prob", *functions.split()]]
        found += [getattr(one, name)() for name in statistics.split()]
        if not isinstance(one, tf.distributions.Uniform):
            found += [tf.distributions.kl_divergence(one, other), one.cross_entropy(other)]
            found += tf.gradients([found[0], found[-1]], x)
        drawn = [one.sample(shape, seed=3) for shape in ((), 2, [2, 1])]
        shapes = [
            x.as_list() for x in (one.batch_shape, one.event_shape, *(x.shape for x in drawn))
        ]
        is_same_stream = not isinstance(one, tf.distributions.Beta | tf.distributions.Categorical)
        found += drawn if is_same_stream else [tf.zeros_like(each) for each in drawn]
        return session.run([found, one.batch_shape_tensor()], {x: X}), shapes

    assert_same(in_graph(ours, program), in_graph(theirs, program))


def test_samples_follow_the_distribution():
    beta, classes = ours.distributions.Beta(POSITIVE, 2.0), ours.distributions.Categorical(X)
    drawn = beta.sample(20_000, seed=1).numpy()
    np.testing.assert_allclose(drawn.mean(0), beta.mean(), atol=0.01)
    np.testing.assert_allclose((drawn < 0.4).mean(0), beta.cdf(0.4), atol=0.01)
    shares = np.eye(3)[classes.sample(20_000, seed=1).numpy()].mean(0)
    np.testing.assert_allclose(shares, classes.probs, atol=0.01)


@alike
def test_mistakes_are_refused(tf, session):
    d, scale = tf.distributions, tf.placeholder(tf.float32, [])
    return [
        error_of(d.Categorical),
        error_of(d.Bernoulli, 0.0, 0.5),
        error_of(d.kl_divergence, d.Normal(0.0, 1.0), d.Uniform()),
        error_of(d.Categorical(X).mean),
        error_of(session.run, d.Normal(0.0, scale, True).log_prob(1.0), {scale: -1}),
    ]
