"""Compiled code against the NumPy kernels, on random graphs."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.jit import harness
from tests.jit.random_graphs import IMAGE_MOVES, TENSOR_MOVES, RandomGraph


@harness.each_target
@pytest.mark.parametrize("moves", [TENSOR_MOVES, IMAGE_MOVES], ids=["tensors", "images"])
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**31), has_extremes=st.booleans())
def test_random_graph(target, moves, seed, has_extremes):
    graph = RandomGraph(seed, moves, has_extremes)
    paths = harness.every_path() if seed % 2 else contextlib.nullcontext()
    with harness.on_target(target), paths:
        # The second call finds what the first left in the arena.
        harness.check(graph, graph.input, calls=2, tolerance=1e-4)
