"""Inputs on which a rewrite that is sound for ordinary numbers and loops is not."""

import numpy as np
import pytest

import headrace as tf
from headrace._src.core.registry import raw
from tests.jit.harness import assert_close, check, every_path, native_runs, normal, run, traced


@pytest.mark.parametrize("scale", [np.inf, -3e38, [1, np.inf, 1, -np.inf, 1]])
def test_a_huge_scale_stays_out_of_the_weights(scale):
    weights, scale = normal(1, 7, 5), np.asarray(scale, np.float32)
    check(lambda x: raw.Tanh(raw.MatMul(x, weights) * scale), normal(0, 3, 7))


@pytest.mark.parametrize(
    "filters",
    [np.ones((3, 3, 16, 16)), np.full((3, 3, 16, 16), 1 / 144), normal(1, 3, 3, 16, 16).round()],
    ids=["counting", "averaging", "whole"],
)
def test_a_convolved_mask_keeps_its_exact_zeros(filters):
    mask = np.ones((1, 16, 16, 16), np.float32)
    mask[:, 3:10, 5:14] = 0

    def holes(x):
        sums = raw.Conv2D(x, filters.astype(np.float32), strides=[1] * 4, padding="SAME")
        return raw.Equal(sums, 0)

    with every_path():
        check(holes, mask)


def _repeat(count, step, state):
    return tf.while_loop(lambda i, _: i < count, lambda i, s: (i + 1, step(i, s)), (0, state))[1]


def test_an_inner_loop_reads_a_list_from_outside_both(monkeypatch):
    def twice_over(x):
        rows = tf.TensorArray(tf.float32, 4, clear_after_read=False).unstack(x)

        def one_pass(_, state):
            return _repeat(4, lambda i, s: s * 0.5 + rows.read(i), state)

        return _repeat(2, one_pass, x[0])

    monkeypatch.setenv("HEADRACE_COMPILE", "always")
    x = normal(0, 4, 3)
    want = x[0]
    for row in (*x, *x):
        want = want * np.float32(0.5) + row
    with native_runs():
        assert_close([tf.function(twice_over)(x).numpy()], [want])


def test_one_long_row_keeps_its_later_terms():
    row, columns = np.ones((1, 500_000), np.float32), np.full((500_000, 2), 0.1, np.float32)
    (got,) = run(traced(raw.MatMul, row, columns), [row, columns], "always")
    np.testing.assert_allclose(got, [[50_000, 50_000]], 2e-4)
