"""Chains of layers that run a band of rows at a time."""

import numpy as np
import pytest

from headrace._src.core.registry import raw
from headrace._src.jit.steps import Nest
from tests.jit import harness
from tests.jit.harness import normal


def convolve(x, taps, columns, stride=1, **more):
    depth = x.static[3]
    filters = normal(taps, taps, taps, depth, columns, scale=(taps * taps * depth) ** -0.5)
    attrs = {"padding": "SAME", "strides": (1, stride, stride, 1)} | more
    return raw.Conv2D(x, filters, **attrs) + normal(columns, columns)


def depthwise(x, taps, stride=1):
    filters = normal(taps, taps, taps, x.static[3], 1, scale=1 / taps)
    return raw.DepthwiseConv2dNative(x, filters, strides=(1, stride, stride, 1), padding="SAME")


def inverted_residual(x):
    return x + convolve(raw.Relu6(depthwise(raw.Relu6(convolve(x, 1, 18)), 3)), 1, x.static[3])


def strided(x):
    return convolve(depthwise(raw.Relu(convolve(x, 3, 7, 2)), 5, 2), 1, 3)


def pooled(x):
    y = raw.MaxPool(convolve(x, 2, 6), ksize=(1, 3, 3, 1), strides=(1, 2, 2, 1), padding="SAME")
    y = raw.Maximum(y, -9.0)
    return raw.AvgPool(y, ksize=(1, 3, 2, 1), strides=(1, 1, 1, 1), padding="SAME")


def dilated_and_valid(x):
    return convolve(convolve(x, 3, 4, dilations=(1, 2, 2, 1)), 3, 5, padding="VALID")


def scaled_by_image(x):
    return convolve(depthwise(x * raw.Sigmoid(raw.Mean(x, [1, 2], keep_dims=True)), 3), 1, 4)


def skipping(x):
    y = convolve(x, 1, 6)
    return raw.Softmax(y + depthwise(raw.Tanh(depthwise(y, 3)), 3))


def nests(plans):
    return [step for plan in plans for step in plan.steps if isinstance(step.kernel, Nest)]


@harness.each_target
@pytest.mark.parametrize(
    "build", [inverted_residual, strided, pooled, dilated_and_valid, scaled_by_image, skipping]
)
def test_bands_match_whole_images(build, target):
    for shape in [(1, 37, 19, 5), (3, 30, 17, 5)]:
        x = normal(0, *shape)
        x[0, 0, 3, 1], x[0, -1, 9, 2] = np.inf, np.nan
        with harness.on_target(target), harness.every_path(least_saving=np.inf):
            plans = harness.check(build, x, calls=2)
        assert max(step.tasks for step in nests(plans)) > len(x)


def test_large_block_is_banded_and_needs_little_memory():
    def wide(x):
        return convolve(raw.Relu6(depthwise(raw.Relu6(convolve(x, 1, 96)), 3)), 1, 8)

    x = normal(0, 4, 200, 100, 8)
    (plan,) = harness.check(wide, x)
    (nest,) = nests([plan])
    scratch = sum(buffer.size * buffer.copies * 4 for buffer in nest.kernel.private)
    assert plan.arena_bytes - scratch < 4 * x.nbytes


def test_small_block_is_not_banded():
    assert not nests(harness.check(inverted_residual, normal(0, 1, 14, 14, 8)))
