"""3x3 convolutions by Winograd's method."""

import numpy as np
import pytest

from headrace._src.core.registry import raw
from headrace._src.jit.kernels.winograd import WinogradOutputKernel
from tests.jit import harness
from tests.jit.harness import normal


def block(depth, columns):
    filters = normal(1, 3, 3, depth, columns, scale=(9 * depth) ** -0.5)

    def build(x):
        y = raw.Conv2D(x, filters, strides=(1, 1, 1, 1), padding="SAME")
        y = y + normal(2, columns) + raw.Sum(x, [3], keep_dims=True) * 0.01
        return raw.ConcatV2([raw.Relu(y), x], 3)

    return build


def tile_sizes(plans):
    return [
        kernel.size for kernel in harness.kernels(plans) if isinstance(kernel, WinogradOutputKernel)
    ]


@harness.each_target
@pytest.mark.parametrize(
    ("shape", "columns", "size"),
    [
        ((1, 45, 38, 33), 50, 4),
        ((3, 30, 29, 130), 150, 4),
        ((1, 13, 14, 200), 140, 2),
        ((40, 2, 6, 64), 64, 2),
    ],
)
def test_is_chosen_and_accurate(shape, columns, size, target):
    with harness.on_target(target):
        plans = harness.check(block(shape[3], columns), normal(0, *shape), calls=2, tolerance=5e-6)
    assert tile_sizes(plans) == [size]


@pytest.mark.parametrize("value", [np.inf, np.nan, 3e38])
def test_extreme_value_reaches_only_its_neighbours(value):
    x = normal(0, 1, 30, 30, 48)
    x[0, 13, 17, 5] = value
    plans = harness.check(block(48, 48), x, calls=2)
    assert plans and not tile_sizes(plans)


def test_overlapping_tiles_give_the_same_bits_each_time():
    x = normal(0, 1, 41, 43, 32)
    function = harness.traced(block(32, 32), x)
    first, *others = (harness.run(function, [x], "always")[0] for _ in range(4))
    assert all(np.array_equal(first, other) for other in others)
