"""What holds for Einsum, random ops, matrix functions and beam search over many inputs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._src.base import dtypes
from headrace._src.opkit.philox import Philox
from tests.ops import modes, oracle
from tests.ops.table import Case

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
generators = st.integers(0, 2**32).map(np.random.default_rng)


def run(name, *inputs, **attrs):
    case = Case(name, *inputs, **attrs)
    return modes.by_kernel(case, case.arrays(None))


@quick
@given(generators)
def test_einsum_is_numpys(random):
    sizes = dict(zip("abcd", random.integers(1, 4, 4), strict=True))
    terms, operands = [], []
    for _ in range(random.integers(1, 3)):
        letters = "".join(random.choice(list(sizes), random.integers(4)))
        batch = [random.choice([1, size]) for size in (2, 3)[random.integers(3) :]]
        shape, cut = [sizes[letter] for letter in letters], random.integers(len(letters) + 1)
        terms.append(f"{letters[:cut]}...{letters[cut:]}")
        operands.append(np.asarray(random.normal(size=shape[:cut] + batch + shape[cut:])))
    kept = [letter for letter in sizes if letter in "".join(terms) and random.random() < 0.5]
    equation = f"{','.join(terms)}->{''.join(random.permutation([*kept, '...']))}"
    case, want = Case("Einsum", operands, equation=equation), np.einsum(equation, *operands)
    for got in (modes.by_kernel(case, [operands]), modes.by_expansion(case, [operands])):
        if got is not None:
            oracle.assert_matches(got, [np.asarray(want)])


@quick
@given(st.integers(0, 2**128 - 1), st.integers(1, 5000), st.integers(1, 10**7))
def test_computing_ahead_changes_no_word(counter, count, stride):
    ahead, plain = Philox(5, counter, stride), Philox(5, counter)
    np.testing.assert_array_equal(ahead.words(count), plain.words(count))


@pytest.mark.parametrize(
    ("name", "parameters", "mean", "variance"),
    [
        ("RandomUniform", [], 1 / 2, 1 / 12),
        ("RandomStandardNormal", [], 0, 1),
        ("TruncatedNormal", [], 0, 0.7737),
        ("RandomPoissonV2", [2.0], 2, 2),
        ("ParameterizedTruncatedNormal", [0.0, 1.0, 0.0, np.inf], 0.7979, 0.3634),
    ],
)
def test_unseeded_samples_are_fresh_and_well_distributed(name, parameters, mean, variance):
    (first,), (second,) = (run(name, [50000], *parameters, dtype=dtypes.float32) for _ in range(2))
    assert (first != second).any()
    # Both bounds are ten standard errors or more.
    assert first.mean() == pytest.approx(mean, abs=0.05 * variance**0.5)
    assert first.var() == pytest.approx(variance, rel=0.1)


@quick
@given(generators, st.integers(1, 7))
def test_root_and_logarithm_invert_even_without_an_eigenbasis(random, size):
    jordan = np.diag(random.choice([1.0, 3.0], size)) + np.diag(
        random.integers(2, size=size - 1), 1
    )
    basis = np.linalg.qr(random.normal(size=(size, size)))[0]
    matrix = basis @ jordan @ basis.T
    (root,) = run("MatrixSquareRoot", matrix)
    np.testing.assert_allclose(root @ root, matrix, atol=1e-11)
    (restored,) = run("MatrixExponential", *run("MatrixLogarithm", matrix.astype(np.complex128)))
    np.testing.assert_allclose(restored, matrix, atol=1e-11)


@quick
@given(generators, st.integers(2, 9), st.integers(2, 12))
def test_beam_search_prunes_as_tensorflow_does(random, classes, width):
    logits = random.normal(0, 2, (20, 3, classes)).astype(np.float32)
    case = Case("CTCBeamSearchDecoder", logits, [20, 11, 6], beam_width=width, top_paths=2)
    arrays = case.arrays(None)
    oracle.assert_matches(modes.by_kernel(case, arrays), oracle.call(case, arrays))
