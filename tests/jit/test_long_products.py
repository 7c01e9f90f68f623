"""Products with a long inner dimension, which are summed in parts."""

import numpy as np
import pytest

from headrace._src.core.registry import raw
from headrace._src.jit.steps import Nest
from tests.jit import harness
from tests.jit.harness import normal


def rounds(plans):
    return [step.tasks for plan in plans for step in plan.steps if isinstance(step.kernel, Nest)]


@harness.each_target
def test_a_weights_gradient_is_summed_in_parts_before_its_update(target):
    def build(x, grad, w):
        return w - 0.1 * raw.MatMul(x, grad, transpose_a=True)

    with harness.on_target(target):
        plans = harness.check(build, normal(0, 3072, 37), normal(1, 3072, 21), normal(2, 37, 21))
    assert rounds(plans) == [6]


@pytest.mark.parametrize(("inner", "parts"), [(3 * 521, [3]), (1543, [])])
def test_odd_lengths(inner, parts):
    assert rounds(harness.check(raw.MatMul, normal(0, 40, inner), normal(1, inner, 40))) == parts


@pytest.mark.parametrize("stride", [1, 2])
def test_both_gradients_of_a_convolution(stride):
    def build(x, filters, grad):
        grad, attrs = raw.Tanh(grad), {"strides": (1, stride, stride, 1), "padding": "SAME"}
        return (
            raw.Conv2DBackpropFilter(x, filters.static, grad, **attrs),
            raw.Conv2DBackpropInput(x.static, filters, grad, **attrs),
        )

    x, grad = normal(0, 12, 14 * stride, 14 * stride, 16), normal(2, 12, 14, 14, 32)
    assert rounds(harness.check(build, x, normal(1, 3, 3, 16, 32), grad)) == [4]


def test_a_pools_gradient_and_the_activations_are_one_pass():
    def build(x, grad):
        window = {"ksize": (1, 2, 2, 1), "strides": (1, 2, 2, 1), "padding": "VALID"}
        return raw.ReluGrad(raw.MaxPoolGrad(x, grad, grad, **window), x)

    x, grad = normal(0, 2, 6, 8, 16), normal(1, 2, 3, 4, 16)
    x[0, 1, 1, :2], grad[1, 0, 0, :2] = np.nan, np.inf
    (plan,) = harness.check(build, x, grad)
    assert len(plan.steps) == 2  # The other finds the winners.


def test_a_large_eager_filter_gradient_becomes_native():
    x, grad = normal(0, 8, 17, 17, 8), normal(1, 8, 15, 15, 24)
    with harness.native_runs() as plans:
        found = [
            raw.Conv2DBackpropFilter(x, (3, 3, 8, 24), grad, strides=(1, 1, 1, 1), padding="VALID")
            for _ in range(4)
        ]
    assert plans
    harness.assert_close([found[-1].numpy()], [found[0].numpy()])
