"""Runs of small steps that work on a slab of the batch at a time."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._src.core.registry import raw
from headrace._src.jit.steps import Nest
from tests.jit import harness
from tests.jit.harness import normal
from tests.jit.random_graphs import TENSOR_MOVES, RandomGraph


def nests(plans):
    return [step for plan in plans for step in plan.steps if isinstance(step.kernel, Nest)]


def layers(x, w, count=6):
    for _ in range(count):
        x = raw.Tanh(raw.MatMul(x, w))
    return x


@harness.each_target
def test_sums_over_the_batch_are_added_up_afterwards(target):
    def build(x, w, other):
        y = layers(x, w)
        back = raw.MatMul(y * other, w, transpose_b=True)
        both = raw.MatMul(x, back, transpose_a=True) + raw.MatMul(y, y, transpose_a=True)
        return y, w - 0.1 * both, raw.Sum(back, [0]), raw.Mean(y * y, [0, 1])

    with harness.on_target(target):
        arrays = normal(0, 256, 24), normal(1, 24, 24, scale=0.3), normal(2, 256, 24)
        assert [step.tasks for step in nests(harness.check(build, *arrays, calls=2))] == [4]


def test_what_needs_every_row_waits_for_them():
    def build(x, w):
        y = layers(x, w)
        centred = y - raw.Mean(y, [0])
        return layers(centred, w, 2), raw.Max(y, [0]), raw.MatMul(y, y, transpose_b=True)

    assert nests(harness.check(build, normal(0, 128, 40), normal(1, 40, 40, scale=0.2)))


def test_the_batch_is_followed_through_gathers_slices_and_transposes():
    def build(ids, table, w):
        x = raw.Reshape(raw.GatherV2(table, ids, 0), [192, 32])
        left, right = raw.Split(1, layers(x, w), num_split=2)
        joined = raw.Transpose(raw.ConcatV2([right * left, left], 1), [1, 0])
        return raw.MatMul(w, joined), raw.Softmax(left)

    ids = np.random.default_rng(0).integers(0, 9, (192, 2)).astype(np.int32)
    assert nests(harness.check(build, ids, normal(0, 9, 16), normal(1, 32, 32, scale=0.3)))


def test_an_odd_batch_is_left_whole():
    assert not nests(harness.check(layers, normal(0, 255, 32), normal(1, 32, 32, scale=0.3)))


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**31), has_extremes=st.booleans())
def test_random_graph_in_slabs(seed, has_extremes):
    graph = RandomGraph(seed, TENSOR_MOVES, has_extremes)
    with harness.every_slab():
        harness.check(graph, graph.input, calls=2, tolerance=1e-4)
