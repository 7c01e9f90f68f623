"""Random window geometry: kernels and expansions against TensorFlow, and against each other."""

import tracemalloc

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from tests.ops import modes, oracle
from tests.ops.table import Case, rand

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def sizes(least, most, count=2):
    return st.lists(st.integers(least, most), min_size=count, max_size=count)


@st.composite
def convolutions(draw):
    """The shapes of an input and a filter, and the attributes."""
    taps, dilations, groups = draw(sizes(1, 4)), draw(sizes(1, 3)), draw(st.integers(1, 2))
    spans = np.multiply(np.subtract(taps, 1), dilations) + 1
    depth, outputs = draw(sizes(1, 2))
    padding = draw(st.sampled_from(["SAME", "VALID", "EXPLICIT"]))
    image = np.add(draw(sizes(0, 6)), 1 if padding == "SAME" else spans).tolist()
    attrs = {"strides": [1, *draw(sizes(1, 4)), 1], "dilations": [1, *dilations, 1]}
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *draw(sizes(0, 5, 4)), 0, 0]
    shapes = [2, *image, depth * groups], [*taps, depth, outputs * groups]
    return *shapes, attrs | {"padding": padding}


def in_both_modes(case, arrays):
    results = modes.by_kernel(case, arrays)
    if (expanded := modes.by_expansion(case, arrays)) is not None:
        oracle.assert_matches(expanded, results)
    return results


def assert_is_tensorflows(case):
    arrays = case.arrays(dtypes.float32)
    oracle.assert_matches(in_both_modes(case, arrays), oracle.call(case, arrays))


@quick
@given(convolutions())
def test_convolution(drawn):
    image, weights, attrs = drawn
    assert_is_tensorflows(Case("Conv2D", rand(*image), rand(*weights), **attrs))


@settings(quick, max_examples=150)
@given(convolutions())
def test_gradients_are_the_convolutions_adjoints(drawn):
    image, taps, attrs = drawn
    random = np.random.default_rng(0)
    x, weights = random.normal(size=image), random.normal(size=taps)
    (y,) = modes.by_kernel(Case("Conv2D", **attrs), [x, weights])
    grad = random.normal(size=y.shape)
    (dx,) = in_both_modes(Case("Conv2DBackpropInput", **attrs), [np.int32(image), weights, grad])
    (dw,) = in_both_modes(Case("Conv2DBackpropFilter", **attrs), [x, np.int32(taps), grad])
    np.testing.assert_allclose([np.vdot(x, dx), np.vdot(weights, dw)], np.vdot(y, grad), 0, 1e-9)


@quick
@given(sizes(1, 5), sizes(1, 4), sizes(0, 5), st.sampled_from(["SAME", "VALID"]))
def test_pools_and_patches(taps, strides, extra, padding):
    image = [2, *np.add(extra, 1 if padding == "SAME" else taps).tolist(), 2]
    x, attrs = rand(*image), {"strides": [1, *strides, 1], "padding": padding}
    assert_is_tensorflows(
        Case("ExtractImagePatches", x, ksizes=[1, *taps, 1], rates=[1] * 4, **attrs)
    )
    attrs["ksize"] = [1, *taps, 1]
    for name in ("MaxPool", "AvgPool", "MaxPoolWithArgmax"):
        assert_is_tensorflows(Case(name, x, **attrs))
    y = rand(*modes.by_kernel(Case("MaxPool", **attrs), [np.zeros(image, np.float32)])[0].shape)
    assert_is_tensorflows(Case("MaxPoolGrad", x, y, y, **attrs))
    assert_is_tensorflows(Case("AvgPoolGrad", image, y, **attrs))


def test_a_convolution_never_holds_all_its_patches():
    x, weights = np.ones((1, 224, 224, 16), np.float32), np.ones((7, 7, 16, 2), np.float32)
    convolve = raw.Conv2D.kernel
    tracemalloc.start()
    try:
        y = convolve(x, weights, strides=(1, 1, 1, 1), padding="SAME")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (y[0, 3:-3, 3:-3] == 7 * 7 * 16).all()
    assert peak < 5 * x.nbytes  # All the patches would take 49 times the input.
