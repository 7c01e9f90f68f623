"""Particular kernels, at the edges that random graphs seldom reach."""

from unittest import mock

import numpy as np
import pytest

from headrace._src.core.registry import raw
from headrace._src.jit import product_steps
from headrace._src.jit.kernels.transpose import TransposeKernel
from tests.jit import harness
from tests.jit.harness import normal


@harness.each_target
@pytest.mark.parametrize("name", ["Exp", "Expm1", "Log", "Log1p", "Tanh", "Sigmoid", "Erf", "Erfc"])
def test_function_is_accurate_over_its_whole_range(name, target):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 4000), np.linspace(0, 110, 20_000)])
    x = np.concatenate([sizes, -sizes, [np.nan, np.inf, -np.inf]]).astype(np.float32)
    function = harness.traced(getattr(raw, name), x)
    (want,) = harness.run(
        harness.traced(getattr(raw, name), x.astype(float)), [x.astype(float)], "never"
    )
    with harness.on_target(target), harness.native_runs() as plans, np.errstate(over="ignore"):
        (got,) = harness.run(function, [x], "always")
        np.testing.assert_allclose(
            got, want.astype(np.float32), 2e-5 if name == "Erfc" else 1e-6, 1e-37
        )
    assert plans


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_fake_quantisation_rounds_exactly_as_its_kernel(bits):
    low, high = -3.3, 5.1
    step = (high - low) / (2**bits - 1)
    edges = ((np.arange(-3000, 3000) + 0.5) * step).astype(np.float32)
    x = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9)])

    def build(x):
        return raw.FakeQuantWithMinMaxArgs(x, min=low, max=high, num_bits=bits)

    assert harness.check(build, x, tolerance=0)


def test_negative_axes():
    def build(x):
        joined = raw.ConcatV2([x, raw.ReverseV2(x * 2.0, [-1, -3])], -2)
        return raw.GatherV2(joined, [[4, 0], [1, 1]], -1)

    assert harness.check(build, normal(0, 2, 3, 5))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("rank", [4, 5])
def test_max_pool_passes_over_nan(rank, padding):
    x = np.random.default_rng(0).choice([np.nan, np.nan, -np.inf, 1], [2, 6, 7, 5, 3][:rank])
    steps = (1, *[2] * (rank - 2), 1)
    pool = raw.MaxPool if rank == 4 else raw.MaxPool3D
    x = x.astype(np.float32)
    function = harness.traced(lambda x: pool(x, ksize=steps, strides=steps, padding=padding), x)
    with harness.native_runs() as plans:
        (got,) = harness.run(function, [x], "always")
    np.testing.assert_array_equal(got, harness.run(function, [x], "never")[0])
    assert plans and got.min() == np.finfo(np.float32).min


@harness.each_target
@pytest.mark.parametrize("columns", [1, 3, 31, 64, 197, 2048, 2049, 70_000])
def test_rows_of_any_length(columns, target):
    def build(x):
        centred = x - raw.Mean(x, [1], keep_dims=True)
        return raw.Softmax(x * 9.0), centred * raw.Rsqrt(
            raw.Mean(centred * centred, [1], keep_dims=True) + 1.0
        )

    with harness.on_target(target):
        assert harness.check(build, normal(0, 3, columns) + 1)


def test_few_channels_share_a_vector():
    (plan,) = harness.check(lambda x: x * normal(1, 3) - normal(2, 3), normal(0, 2, 5, 41, 3))
    assert plan.steps[0].arguments["columns"] >= 41 * 3


@harness.each_target
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("order", [(0, 2, 1), (2, 0, 1), (2, 1, 0)])
def test_transposes_by_squares(order, dtype, target):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (17, 35, 48), np.int32).view(dtype)
    function = harness.traced(lambda x: raw.Reshape(raw.Transpose(x, order), [-1]), x)
    with harness.on_target(target), harness.native_runs() as plans:
        (got,) = harness.run(function, [x], "always")
    assert got.tobytes() == x.transpose(order).tobytes()
    assert [type(step.kernel) for step in plans[0].steps] == [TransposeKernel]


@harness.each_target
@pytest.mark.parametrize(
    ("taps", "stride", "columns"), [((3, 3), 1, 1), ((2, 9), 2, 2), ((5, 7), 1, 3)]
)
def test_narrow_convolution_shares_vectors(taps, stride, columns, target):
    def build(x):
        filters = normal(1, *taps, 6, columns, scale=0.1)
        y = raw.Conv2D(x, filters, strides=(1, stride, stride, 1), padding="SAME")
        return raw.Tanh(y + normal(2, columns))

    x = normal(0, 2, 9, 101, 6)
    with harness.on_target(target), harness.every_path():
        (plan,) = harness.check(build, x, calls=2)
        assert plan.has_reordered or (target == "neon-shaped" and columns == 3)
        x[1, 4, 50, 2] = np.inf
        (plan,) = harness.check(build, x)
        assert not plan.has_reordered


@pytest.mark.parametrize("target", ["host", "avx2"])
@pytest.mark.parametrize("sizes", [(130, 300, 256), (200, 141, 203)], ids=str)
def test_a_computed_right_operand_is_packed_a_block_at_a_time(target, sizes):
    rows, inner, columns = sizes
    a, b = normal(0, rows, inner), normal(1, inner, columns)
    with harness.on_target(target), mock.patch.object(product_steps, "_FEWEST_PACKING_TILES", 1):
        plans = harness.check(lambda a, b: raw.Relu(raw.MatMul(a, b)), a, b)
    assert [kernel.packs for kernel in harness.kernels(plans)] == [True]
