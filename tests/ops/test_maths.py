"""What the op table cannot say about the maths ops: accuracy in the tails, and what rules know."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from headrace._src.base import dtypes
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Builder

WIDE = np.geomspace(1e-12, 600, 500)
BOTH_SIDES = np.concatenate([-WIDE, WIDE])
GRID = [
    each.ravel() for each in np.meshgrid(np.geomspace(1e-3, 1e3, 25), np.geomspace(1e-4, 2e3, 25))
]
FRACTIONS = np.resize([1e-9, 0.01, 0.3, 0.5, 0.8, 0.999], 625)
BEFORE_PEAK = (GRID[0] + 1) / (GRID[0] + GRID[1] + 2) >= FRACTIONS
LARGE = np.repeat([9e4, 2e5], 5)
NEAR_LARGE = LARGE + np.sqrt(LARGE) * np.tile([-3, -0.5, 0, 0.01, 4], 2)

# An op, SciPy's function, the inputs, and an absolute tolerance for one that crosses zero.
SPECIAL = [
    ("Erfinv", special.erfinv, [np.concatenate([WIDE / 601, 1 - WIDE / 601])], 0),
    ("Ndtri", special.ndtri, [np.geomspace(1e-305, 0.999, 3000)], 0),
    ("Digamma", special.digamma, [BOTH_SIDES[BOTH_SIDES > -50]], 1e-14),
    ("Zeta", special.zeta, [1 + GRID[0] / 20, GRID[1]], 0),
    ("Polygamma", special.polygamma, [np.resize(np.arange(9.0), 500), WIDE], 0),
    ("Igamma", special.gammainc, GRID, 0),
    ("Igammac", special.gammaincc, GRID, 0),
    ("Igamma", special.gammainc, [LARGE, NEAR_LARGE], 1e-9),
    ("Igammac", special.gammaincc, [LARGE, NEAR_LARGE], 1e-9),
    ("Betainc", special.betainc, [each[BEFORE_PEAK] for each in (*GRID, FRACTIONS)], 1e-250),
    # Past the peak the result is one minus the other tail, so it carries the rounding of 1.
    ("Betainc", special.betainc, [each[~BEFORE_PEAK] for each in (*GRID, FRACTIONS)], 1e-15),
    ("Dawsn", special.dawsn, [BOTH_SIDES], 0),
    ("Expint", special.expi, [WIDE], 1e-15),
    ("Spence", special.spence, [WIDE], 0),
    ("FresnelSin", lambda x: special.fresnel(x)[0], [BOTH_SIDES], 0),
    ("FresnelCos", lambda x: special.fresnel(x)[1], [BOTH_SIDES], 0),
    *(
        (f"Bessel{kind}", getattr(special, kind.lower()), [WIDE], 1e-14 * (kind[0] in "JY"))
        for kind in ("I0", "I0e", "I1", "I1e", "J0", "J1", "K0", "K0e", "K1", "K1e", "Y0", "Y1")
    ),
]


@pytest.mark.parametrize(("name", "reference", "inputs", "absolute"), SPECIAL)
def test_special_function_keeps_its_digits_in_the_tails(name, reference, inputs, absolute):
    got = getattr(raw, name)(*inputs).numpy()
    np.testing.assert_allclose(got, reference(*inputs), 1e-11, max(absolute, 1e-300))


def test_fitted_error_functions_are_accurate_in_float32():
    x = np.concatenate([np.linspace(-9, 9, 20001), WIDE[WIDE < 1]]).astype(np.float32)
    np.testing.assert_allclose(raw.Erf(x).numpy(), special.erf(np.float64(x)), 4e-7)
    # Rounding x² to float32 costs erfc a relative error of x² times 6e-8.
    np.testing.assert_allclose(raw.Erfc(x).numpy(), special.erfc(np.float64(x)), 1e-5)
    assert raw.Erf(np.float64([np.inf, -np.inf])).numpy().tolist() == [1, -1]


@pytest.mark.parametrize("layout", ["leading", "trailing", "transposed", "both ends"])
def test_long_float32_sums_do_not_drift(layout):
    count = 200_000
    columns = np.full((count, 2), 0.1, np.float32)
    x, axes = {
        "leading": (columns, [0]),
        "trailing": (columns.T.copy(), [1]),
        "transposed": (columns.T, [-1]),
        "both ends": (columns.reshape(-1, 2, 2), [0, 2]),
    }[layout]
    for op, want in ((raw.Sum, 0.1 * count), (raw.Mean, 0.1)):
        kernel = op.bind(op.complete({"T": dtypes.float32}))
        np.testing.assert_allclose(kernel(x, np.int32(axes))[0], [want, want], 1e-6)


def test_cast_between_index_types_keeps_what_is_known():
    def cast(spec, dtype):
        return raw.Cast.infer([spec], raw.Cast.complete({"SrcT": spec.dtype, "DstT": dtype}))[0]

    assert cast(Spec(dtypes.int32, (2,), partial=(None, 7)), dtypes.int64).partial == (None, 7)
    assert cast(Spec(dtypes.int64, (2,), np.int64([2**40, 7])), dtypes.int32).partial == (None, 7)
    assert cast(Spec(dtypes.int64, (), np.array(-1)), dtypes.int32).constant == np.int32(-1)


@pytest.mark.parametrize(("exponent", "count"), [(2, 1), (3, 2), (2.5, 0), ([2, 2], 0)])
def test_constant_squares_and_cubes_expand_to_products(exponent, count):
    builder = Builder()
    x = builder.parameter(Spec(dtypes.float32, (2,)))
    y = builder.constant(np.array(exponent, np.float32), dtypes.float32)
    with handled_by(builder):
        raw.Pow.expanded([x, y], {"T": dtypes.float32})
    assert [node.op.name for node in builder.nodes].count("Mul") == count


@pytest.mark.parametrize("name", ["FloorMod", "Mod", "Sign", "Round", "Ceil", "Pow"])
def test_zeros_have_the_sign_that_c_gives(name):
    inputs, is_negative = {
        "FloorMod": ([[-3, 3], [3, -3]], [True, False]),
        "Mod": ([[-3, 3], [3, -3]], [True, False]),
        "Sign": ([[-0.0, 0]], [False, False]),
        "Round": ([[-0.5, 0.5]], [True, False]),
        "Ceil": ([[-0.5, 0]], [True, False]),
        "Pow": ([[-0.0, 0], 0.5], [False, False]),
    }[name]
    got = getattr(raw, name)(*map(np.float32, inputs)).numpy()
    assert not got.any()
    assert np.signbit(got).tolist() == is_negative


def test_gradient_of_no_segments_is_zero():  # TensorFlow leaves this memory unset.
    none = np.int32([])
    got = raw.SparseSegmentSumGrad(np.ones((2, 3), np.float32), none, none, 4)
    np.testing.assert_array_equal(got.numpy(), np.zeros((4, 3)))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 500), st.integers(1, 300), st.sampled_from([(), (1,), (5, 9)]))
def test_segment_sums_agree_with_adding_row_by_row(rows, count, row_shape):
    random = np.random.default_rng(rows)
    data, ids = random.integers(-99, 99, (rows, *row_shape)), random.integers(0, count, rows)
    want = np.zeros((count, *row_shape), data.dtype)
    np.add.at(want, ids, data)
    order = ids.argsort()
    np.testing.assert_array_equal(raw.UnsortedSegmentSum(data, ids, count).numpy(), want)
    picked = raw.SparseSegmentSumWithNumSegments(data, order, ids[order], count)
    np.testing.assert_array_equal(picked.numpy(), want)


def test_a_complex_log1p_keeps_a_small_real_part():
    found = raw.Log1p(np.complex64(-3e-8 + 5e-9j)).numpy()
    np.testing.assert_allclose([found.real, found.imag], [-3e-8, 5e-9], 1e-6)
