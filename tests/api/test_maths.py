"""The modules `math` and `bitwise`, products, norms and clipping."""

import numpy as np
import pytest

from tests.api.comparing import eager_only, fails, on, table

CUBE = np.random.default_rng(1).standard_normal((2, 3, 4)).astype(np.float32)
MATRIX, VECTOR = CUBE[0], CUBE[0, 0]
COMPLEX = (CUBE[0] + 1j * CUBE[1]).astype(np.complex64)
SHARES = np.array([0.1, 0.5, 0.75], np.float32)
WHOLE = np.array([[7, -7, 0, 7], [-128, 127, 3, 3]], np.int32)
ODD = np.array([0, -2.5, np.inf, -np.inf, np.nan, 1.5], np.float32)

UNARY = """abs acos acosh angle asin asinh atan atanh bessel_i0 bessel_i0e bessel_i1 bessel_i1e ceil
    conj cos cosh digamma erf erfc erfcinv erfinv exp expm1 floor imag is_finite is_inf is_nan lbeta
    lgamma log log1p log_sigmoid ndtri negative real reciprocal reciprocal_no_nan rint round rsqrt
    sigmoid sign sin sinh softplus softsign sqrt square tan tanh"""
SPECIAL = """bessel_i0 bessel_i0e bessel_i1 bessel_i1e bessel_j0 bessel_j1 bessel_k0 bessel_k0e
    bessel_k1 bessel_k1e bessel_y0 bessel_y1 dawsn expint fresnel_cos fresnel_sin spence"""
BINARY = """add atan2 divide divide_no_nan equal floordiv floormod greater greater_equal igamma
    igammac less less_equal maximum minimum mod multiply multiply_no_nan nextafter not_equal pow
    squared_difference subtract truediv xdivy xlog1py xlogy"""
REDUCTIONS = """reduce_euclidean_norm reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod
    reduce_std reduce_sum reduce_variance count_nonzero"""


@pytest.mark.parametrize("name", UNARY.split())
def test_unary(name):
    on(SHARES)(lambda tf, x: [getattr(tf.math, name)(each) for each in (x, [1.5, -0.25])]).check()


@pytest.mark.parametrize("name", SPECIAL.split())
def test_special(name):
    on(SHARES)(lambda tf, x: getattr(tf.math.special, name)(x)).check()


@pytest.mark.parametrize("name", BINARY.split())
def test_binary(name):
    def code(tf, x):
        pairs = (x, x[::-1]), (x, 2.0), (2.0, x), (SHARES, x), (3.0, 2.0)
        return [getattr(tf.math, name)(*pair) for pair in pairs]

    on(SHARES)(code).check()


@pytest.mark.parametrize("name", REDUCTIONS.split())
def test_reduction(name):
    def code(tf, x):
        options = (), (1,), ([0, -1], True), ([],), (None, True), (tf.constant(2),)
        return [getattr(tf.math, name)(x, *each) for each in options]

    on(CUBE)(code).check()


test_arithmetic = table(
    on(COMPLEX)(lambda tf, z: [f(z) for f in (tf.abs, tf.sign, tf.math.real, tf.math.imag)]),
    on(COMPLEX)(lambda tf, z: [tf.math.angle(z), tf.math.conj(z), tf.sign(z * 0)]),
    on(WHOLE)(lambda tf, n: [tf.abs(n), tf.sign(n), tf.round(n), tf.square(n), tf.pow(n, 2)]),
    on(WHOLE)(lambda tf, n: [tf.divide(n, 2), tf.truediv(n, 2), tf.math.divide_no_nan(n, n)]),
    on(WHOLE)(lambda tf, n: [f(n, -2) for f in (tf.math.floordiv, tf.math.mod, tf.truncatediv)]),
    on(WHOLE)(lambda tf, n: [tf.truncatemod(n, 4), tf.realdiv(tf.cast(n, tf.float32), 4)]),
    lambda tf: [tf.divide(1, 2), tf.divide(np.int8(1), np.int8(2)), tf.add("a", ["b"])],
    lambda tf: [tf.add(1.0, 2), tf.add(np.ones(1), 0.1), tf.multiply(2, [3]), tf.equal("a", "a")],
    lambda tf: [tf.add(tf.ones(1, tf.float64), 0.1), tf.multiply(0.1, np.ones(1))],
    lambda tf: [tf.round([0.5, 1.5, -2.5]), tf.math.reciprocal_no_nan([0.0, 2.0])],
    lambda tf: [tf.math.divide_no_nan(ODD, 0), tf.math.multiply_no_nan(ODD, 0.0)],
    fails(lambda tf: tf.add(tf.ones(1), tf.ones(1, tf.int32))),
    fails(lambda tf: tf.divide(tf.ones(1), tf.ones(1, tf.int32))),
    fails(lambda tf: tf.multiply(tf.ones(1, tf.int32), 1.5)),
    fails(lambda tf: tf.equal([1, 2], [1, 2, 3])),
    fails(lambda tf: tf.sqrt(4)),
    fails(lambda tf: tf.add_n([[1], np.array([1.5])])),
    fails(lambda tf: tf.math.conj("a")),
    on(MATRIX)(lambda tf, x: [tf.add_n([x, x, x]), tf.add_n([x]), tf.scalar_mul(2, x)]),
    on(MATRIX)(lambda tf, x: tf.math.accumulate_n([x, x], [3, None], tf.float32)),
    lambda tf: [tf.add_n([1, 2]), tf.math.accumulate_n([1.0, 2.0])],
    fails(lambda tf: tf.add_n([])),
    fails(lambda tf: tf.add_n([MATRIX, VECTOR])),
    fails(lambda tf: tf.scalar_mul([1.0], VECTOR)),
    fails(lambda tf: tf.math.accumulate_n([VECTOR], [3])),
    on(VECTOR)(lambda tf, x: [tf.math.polyval(c, x) for c in ([], [2.0], [1.0, x, -2.0])]),
    fails(lambda tf: tf.math.polyval(VECTOR, 1.0)),
    on(SHARES)(lambda tf, x: [tf.math.betainc(2.0, 3.0, x), tf.math.polygamma(1.0, x)]),
    on(SHARES)(lambda tf, x: tf.math.zeta(2.0, x)),
)

test_logic = table(
    on(MATRIX > 0)(lambda tf, p: [f(p, p[0]) for f in (tf.logical_and, tf.logical_or)]),
    on(MATRIX > 0)(lambda tf, p: [tf.math.logical_xor(p, True), tf.logical_not(p)]),
    on(MATRIX > 0)(lambda tf, p: [tf.reduce_all(p), tf.reduce_any(p, 0), tf.reduce_all([])]),
    fails(lambda tf: tf.reduce_any(tf.ones(1))),
    on(WHOLE)(lambda tf, n: [tf.bitwise.bitwise_and(n, 5), tf.bitwise.bitwise_or(n, n[0])]),
    on(WHOLE)(lambda tf, n: [tf.bitwise.bitwise_xor(5, n), tf.bitwise.invert(n)]),
    on(WHOLE)(lambda tf, n: [tf.bitwise.left_shift(n, 2), tf.bitwise.right_shift(n, 1)]),
    lambda tf: [
        f(x)
        for f in (tf.math.is_non_decreasing, tf.math.is_strictly_increasing)
        for x in ([[1, 2], [2, 3]], [1.0, 2.0], [2, 1], 1, [])
    ],
    fails(lambda tf: tf.math.is_non_decreasing(["a"])),
)

test_reductions = table(
    lambda tf: [tf.reduce_mean([1, 2]), tf.reduce_sum([]), tf.reduce_max([]), tf.reduce_sum(3)],
    lambda tf: tf.reduce_sum([tf.ones(2), tf.ones(2)], np.int64(0), None),
    lambda tf: tf.reduce_mean(CUBE, range(2)),
    lambda tf: tf.reduce_logsumexp([[-np.inf, -np.inf], [np.inf, 1], [1e4, 1e4]], 1),
    on(COMPLEX)(lambda tf, z: [tf.math.reduce_variance(z, 0), tf.math.reduce_std(z)]),
    fails(lambda tf: tf.math.reduce_std([1, 2])),
    fails(lambda tf: tf.reduce_sum(MATRIX, 2)),
    lambda tf: [tf.math.count_nonzero(["", "a"]), tf.math.count_nonzero([True], dtype=tf.int32)],
    lambda tf: [tf.math.zero_fraction(WHOLE), tf.math.zero_fraction([])],
    on(CUBE)(lambda tf, x: [tf.argmax(x), tf.argmax(x, -1, tf.int32), tf.argmin(x, 1)]),
    lambda tf: [tf.argmax([False, True]), tf.argmin(WHOLE, output_type=tf.int32)],
    fails(lambda tf: tf.argmax([])),
    on(CUBE)(lambda tf, x: [tf.cumsum(x), tf.cumsum(x, -1, True, True), tf.math.cumprod(x, 1)]),
    on(CUBE)(lambda tf, x: [tf.math.cumulative_logsumexp(x, 2, reverse=r) for r in (False, True)]),
    on(CUBE)(lambda tf, x: [tf.math.softmax(x, axis) for axis in (None, 0, -2, 2)]),
    on(CUBE, np.int32(-3))(lambda tf, x, axis: [tf.math.log_softmax(x, a) for a in (None, axis)]),
    fails(lambda tf: tf.math.softmax(CUBE, 3)),
    on(CUBE)(lambda tf, x: [tf.math.l2_normalize(x, axis) for axis in (None, 1, [0, 2])]),
    on(COMPLEX)(lambda tf, z: [tf.math.l2_normalize(z, dim=0), tf.math.l2_normalize(z, 1, 100)]),
    lambda tf: tf.math.l2_normalize([0.0, 0.0]),
)

test_sorting = table(
    on(CUBE)(lambda tf, x: [tf.math.top_k(x), tf.math.top_k(x, 3, index_type=tf.int64)]),
    on(WHOLE)(lambda tf, n: tf.math.top_k(n, tf.shape(n)[0])),
    fails(lambda tf: tf.math.top_k(VECTOR, 5)),
    on(MATRIX)(lambda tf, x: tf.math.in_top_k([0, 3, 1], x, 2)),
    lambda tf: tf.math.in_top_k(np.array([0, 3, 1]), MATRIX, 2),
    eager_only(
        lambda tf: [
            tf.function(lambda x, f=f: tuple(f(x, 2)), jit_compile=True)(MATRIX)
            for f in (tf.approx_top_k, tf.math.approx_max_k, tf.math.approx_min_k)
        ]
    ),
    on(CUBE)(lambda tf, x: [tf.sort(x), tf.sort(x, 0, "DESCENDING"), tf.argsort(x, -2)]),
    on(WHOLE)(lambda tf, n: [tf.argsort(n), tf.argsort(n, 1, "DESCENDING", True), tf.sort(n, 0)]),
    lambda tf: [f(WHOLE.astype(t)) for f in (tf.sort, tf.argsort) for t in (np.int8, np.uint8)],
    lambda tf: [tf.sort([]), tf.sort([np.inf, 0, -np.inf])],
    fails(lambda tf: tf.sort(VECTOR, direction="up")),
    on(np.sort(CUBE), CUBE)(lambda tf, s, x: [tf.searchsorted(s, x, y) for y in ("left", "right")]),
    lambda tf: tf.searchsorted([1, 3, 3], [3, 0, 4], out_type=tf.int64),
    fails(lambda tf: tf.searchsorted([1], [1], "middle")),
    fails(lambda tf: tf.searchsorted([1], np.array([1.5]))),
    on(WHOLE[0])(lambda tf, n: [tf.unique(n), tf.unique_with_counts(n, tf.int64)]),
    lambda tf: [tf.unique(["b", "a", "b"]), tf.math.invert_permutation([2, 0, 1])],
    fails(lambda tf: tf.unique(WHOLE)),
)

test_counting = table(
    on(MATRIX)(
        lambda tf, x: [
            getattr(tf.math, f"segment_{name}")(x, [0, 0, 2])
            for name in ("max", "mean", "min", "prod", "sum")
        ]
    ),
    on(CUBE, np.array([[2, 0, 2], [-1, 0, 2]]))(
        lambda tf, x, ids: [
            getattr(tf.math, f"unsorted_segment_{name}")(x, ids, 4)
            for name in ("max", "mean", "min", "prod", "sum", "sqrt_n")
        ]
    ),
    lambda tf: tf.math.unsorted_segment_mean([1, 2, 4], [0, 0, 1], 2),
    on(abs(WHOLE) % 5)(lambda tf, n: [tf.math.bincount(n), tf.math.bincount(n, axis=-1)]),
    on(abs(WHOLE) % 5)(lambda tf, n: tf.math.bincount(n, CUBE[:, 0], axis=-1)),
    on(abs(WHOLE) % 5)(lambda tf, n: tf.math.bincount(n, CUBE[:, 0], 6)),
    lambda tf: [tf.math.bincount([1, 1, 5], maxlength=3, dtype=tf.float32), tf.math.bincount([])],
    lambda tf: tf.math.bincount(np.array([1, 1]), minlength=3, binary_output=True),
    lambda tf: tf.math.bincount([1, 1, 5], [1, 2, 3], maxlength=3),
    fails(lambda tf: tf.math.bincount([1, -1])),
    fails(lambda tf: tf.math.bincount([1], axis=1)),
    on([1, 2, 2], [0, 2, 2])(lambda tf, a, b: tf.math.confusion_matrix(a, b)),
    lambda tf: tf.math.confusion_matrix([[1], [1]], [0.0, 1.0], 3, [0.5, 2], tf.float64),
    fails(lambda tf: tf.math.confusion_matrix([3], [0], 2)),
    fails(lambda tf: tf.math.confusion_matrix([-1], [0])),
    on(CUBE)(lambda tf, x: tf.histogram_fixed_width(x, [-1, 1], 5)),
    on(CUBE)(lambda tf, x: tf.histogram_fixed_width_bins(x, [-1.0, 1.0], 5)),
    fails(lambda tf: tf.histogram_fixed_width_bins(VECTOR, [0.0, 1.0], 0)),
)


def _slices(tf):
    return tf.IndexedSlices(tf.constant(MATRIX), tf.constant([0, 2, 0]), tf.constant([3, 4]))


test_clipping = table(
    on(MATRIX)(lambda tf, x: [tf.clip_by_value(x, 0, 0.5), tf.clip_by_value(x, -abs(x[0]), 1)]),
    lambda tf: [tf.clip_by_value(ODD, -1, 1), tf.clip_by_value(WHOLE, 5, 2)],
    fails(lambda tf: tf.clip_by_value(VECTOR, MATRIX, 1)),
    fails(lambda tf: tf.clip_by_value(tf.constant(WHOLE), 0.5, 1)),
    on(MATRIX)(lambda tf, x: [tf.clip_by_norm(x, 1), tf.clip_by_norm(x, 1.5, [1])]),
    on(MATRIX)(lambda tf, x: [tf.clip_by_norm(x, 99), tf.clip_by_norm(x * 0, 1.0)]),
    lambda tf: [tf.clip_by_norm(VECTOR, -1.0), tf.clip_by_norm(np.ones(2), 0.1)],
    on(MATRIX)(lambda tf, x: [tf.clip_by_global_norm([x, None, x[0]], n) for n in (1, 99.0)]),
    on(MATRIX)(lambda tf, x: tf.clip_by_global_norm((x,), 1.0, tf.constant(4.0))),
    lambda tf: [tf.clip_by_global_norm([x], 1) for x in ([np.inf, 1], [0.0], np.ones(2))],
    lambda tf: [tf.clip_by_norm(VECTOR, np.inf), tf.clip_by_global_norm([VECTOR], np.inf)],
    fails(lambda tf: tf.clip_by_global_norm(tf.ones(2), 1)),
    lambda tf: [tf.clip_by_value(_slices(tf), 0, 1), tf.clip_by_norm(_slices(tf), 1)],
    lambda tf: [tf.clip_by_global_norm([_slices(tf), VECTOR], 1), tf.scalar_mul(2, _slices(tf))],
    lambda tf: tf.add_n([_slices(tf), tf.constant(MATRIX)]),
)

test_products = table(
    on(MATRIX)(lambda tf, x: [tf.matmul(x, x, True), tf.matmul(x, x, transpose_b=True)]),
    on(CUBE)(lambda tf, x: [tf.matmul(x, MATRIX.T), tf.matmul(x, x, adjoint_a=True)]),
    on(COMPLEX)(
        lambda tf, z: [
            tf.matmul(a, z, **{flag: True})
            for a in (z, z[None])
            for flag in ("transpose_a", "transpose_b", "adjoint_a", "adjoint_b")
        ]
    ),
    lambda tf: [tf.matmul([[1, 2]], [[3], [4]]), tf.matmul(MATRIX, MATRIX.T, a_is_sparse=True)],
    lambda tf: tf.matmul(*[tf.constant([[100]], tf.int8)] * 2, output_type=tf.int32),
    lambda tf: tf.matmul(tf.ones([1, 2], tf.bfloat16), tf.ones([2, 1])),
    fails(lambda tf: tf.matmul(MATRIX, MATRIX)),
    fails(lambda tf: tf.matmul(MATRIX, VECTOR)),
    fails(lambda tf: tf.matmul(MATRIX, MATRIX, True, adjoint_a=True)),
    on(CUBE, MATRIX)(
        lambda tf, a, b: [
            tf.tensordot(a, b, axes)
            for axes in (0, 2, [1, 0], [[-1], [1]], [[2, 1], [1, 0]], [[], []])
        ]
    ),
    on(CUBE, MATRIX, [[1], [0]])(lambda tf, a, b, axes: tf.tensordot(a, b, axes)),
    lambda tf: tf.tensordot([1, 2], [3, 4], 1),
    fails(lambda tf: tf.tensordot(MATRIX, MATRIX, 3)),
    fails(lambda tf: tf.tensordot(MATRIX, MATRIX, [[0, 1], [0]])),
    fails(lambda tf: tf.tensordot(MATRIX, MATRIX, 1)),
    on(CUBE)(lambda tf, x: [tf.einsum(e, x) for e in ("ijk->kj", "kji", "...j", "i...->...")]),
    on(CUBE, MATRIX)(
        lambda tf, a, b: [
            tf.einsum(e, a, b) for e in ("bij,kj->bik", "b i j, i j", "...j,...j->...", "...j,Kj")
        ]
    ),
    on(CUBE, MATRIX)(
        lambda tf, a, b: tf.einsum("...ij,kj,kl,il->...k", a, b, b, b, optimize="auto")
    ),
    on(CUBE, MATRIX)(lambda tf, a, b: tf.einsum("ij,bij,bkj", b, a, a)),
    lambda tf: [tf.einsum("ii", WHOLE[:, :2]), tf.einsum(",i->i", np.float32(2), VECTOR)],
    fails(lambda tf: tf.einsum("ij,jk", MATRIX)),
    fails(lambda tf: tf.einsum("i1", MATRIX)),
    fails(lambda tf: tf.einsum("ij,jk", MATRIX, MATRIX)),
    fails(lambda tf: tf.einsum("ij", MATRIX, order="C")),
    on(CUBE)(
        lambda tf, x: [
            tf.norm(x, order, axis, keeps)
            for order in ("euclidean", 1, 2, np.inf, 2.5)
            for axis, keeps in ((None, None), (-2, False), (None, True))
        ]
    ),
    on(CUBE)(
        lambda tf, x: [
            tf.norm(x, order, axis, keeps)
            for order in ("fro", 1, 2, np.inf)
            for axis, keeps in (([-2, -1], None), ((2, 0), True))
        ]
    ),
    on(COMPLEX)(lambda tf, z: [tf.norm(z, p, axis) for p in (1, 2) for axis in (None, (0, 1))]),
    fails(lambda tf: tf.norm(MATRIX, "fro")),
    fails(lambda tf: tf.norm(MATRIX, 0)),
    fails(lambda tf: tf.norm(MATRIX, 3, (0, 1))),
    fails(lambda tf: tf.norm(MATRIX, axis=[0])),
)
