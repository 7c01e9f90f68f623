"""Native code against guard pages. A read or write out of bounds ends the process."""

import contextlib
import ctypes
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.padded import SPARE_BYTES, own_copy
from headrace._src.core.registry import raw
from headrace._src.jit import steps
from headrace._src.jit.memory import address_of
from tests.jit import harness
from tests.jit.guarding import SIDES, guarded
from tests.jit.harness import normal
from tests.jit.random_graphs import IMAGE_MOVES, TENSOR_MOVES, RandomGraph

each_side = pytest.mark.parametrize("side", SIDES)


def is_readable(address):
    """The system reports a bad address, where a load would end the process."""
    ends = os.pipe()
    try:
        return os.write(ends[1], (ctypes.c_char * 1).from_address(address)) == 1
    except OSError:
        return False
    finally:
        list(map(os.close, ends))


def test_guards_stand_where_they_should():
    with guarded("before"):
        start = address_of(array := own_copy(normal(0, 16)))
        assert is_readable(start) and not is_readable(start - 1)
    with pytest.raises(AssertionError, match="out of bounds"), guarded("after"):
        end = address_of(array := own_copy(normal(0, 16))) + array.nbytes
        assert is_readable(end + SPARE_BYTES - 1) and not is_readable(end + SPARE_BYTES)
        ctypes.memset(end, 0, 1)


@each_side
@pytest.mark.parametrize("moves", [TENSOR_MOVES, IMAGE_MOVES], ids=["tensors", "images"])
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**31))
def test_random_graph(side, moves, seed):
    graph = RandomGraph(seed, moves, False)
    with guarded(side), harness.every_path() if seed % 2 else contextlib.nullcontext():
        harness.check(graph, own_copy(graph.input), tolerance=1e-4)


def test_long_steps_are_cut_into_more_tasks(monkeypatch):
    monkeypatch.setattr(steps, "_LONGEST_TASK", 100)
    weights = normal(0, 67, 129)
    with guarded("after"):
        (plan,) = harness.check(lambda x: raw.Tanh(raw.MatMul(x, weights)), normal(1, 1001, 67))
    assert max(step.tasks for step in plan.steps) > 16


@each_side
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("is_weight", [False, True])
def test_bad_indices_touch_nothing(side, dtype, axis, is_weight):
    source, limits = normal(0, 7, 19), np.iinfo(dtype)
    good = np.arange(21, dtype=dtype) % source.shape[axis]

    def gather(x, indices):
        return raw.GatherV2(source if is_weight else x, indices, axis) * 2.0

    function = harness.traced(gather, source, good)
    with guarded(side):
        assert harness.check(gather, own_copy(source), good)
        for index in (-1, source.shape[axis], limits.min, limits.max, limits.max // 4 + 1):
            bad = np.concatenate([good[:-1], np.array([index], dtype)])
            with pytest.raises(InvalidArgumentError, match=str(index)):
                harness.run(function, [own_copy(source), own_copy(bad)], "always")
