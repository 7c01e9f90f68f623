"""A function that has become straight-line Python does what its steps did."""

import numpy as np
import pytest

from headrace._src.base import dtypes
from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.engine.specialiser import interpreted
from headrace._src.executor.interpreter import CALLS_BEFORE_UNROLLING
from headrace._src.graph.ir import Builder
from tests.jit import harness
from tests.jit.random_graphs import IMAGE_MOVES, TENSOR_MOVES, RandomGraph


def cold_and_hot(function, arrays):
    cold, hot = interpreted(function), interpreted(function)
    hot._calls = CALLS_BEFORE_UNROLLING - 1
    hot(Context(Resources()), arrays)
    assert hot._unrolled and not cold._unrolled
    return [lambda *given, f=f: f(Context(Resources()), given) for f in (cold, hot)]


def described(arrays):
    return [(type(x), x.dtype, x.shape, repr(x.tolist())) for x in arrays]


@pytest.mark.parametrize("seed", range(12))
def test_random_graph(seed):
    graph = RandomGraph(seed, (TENSOR_MOVES, IMAGE_MOVES)[seed % 2], True)
    cold, hot = cold_and_hot(harness.traced(graph, graph.input), [graph.input])
    assert described(hot(graph.input)) == described(cold(graph.input))


def ragged_work():
    builder = Builder()
    texts, at = (
        builder.parameter(Spec(dtypes.string, (None,))),
        builder.parameter(Spec(dtypes.int32, ())),
    )
    with handled_by(builder):
        builder.name = 'a "name"\nwith {anything} in it'
        indices, words, shape = raw.StringSplitV2(texts, np.array(b" ", object))
        third = raw.StridedSlice(words, [2], [3], [1], shrink_axis_mask=1)
        longest = raw.Cast(
            raw.StridedSlice(shape, [1], [2], [1], shrink_axis_mask=1), DstT=at.dtype
        )
        some = raw.Reshape(words, raw.Pack([at, longest]))
        start = raw.Pack([at - 3])
        last = raw.Pack([raw.StridedSlice(words, start, raw.Pack([longest * 2]), [1])])
        twice = raw.ConcatV2([last, last], 1)
        noise = raw.RandomUniform([2], dtype=dtypes.float32, seed=3, seed2=4)
        results = [third, longest, some, twice, *raw.Unpack(indices, num=2, axis=1), noise, texts]
    return builder.finish("ragged", results)


def test_strings_lists_state_and_errors():
    good = np.array([b"a b", b"c d"], object), np.array(2, np.int32)
    cold, hot = cold_and_hot(ragged_work(), good)
    for arrays in good, (np.array([b"x y z"], object), np.array(1, np.int32)):
        assert described(hot(*arrays)) == described(cold(*arrays))
    for arrays in (np.array([b"a b"], object), good[1]), (good[0], np.array(3, np.int32)):
        with pytest.raises(InvalidArgumentError) as theirs:
            cold(*arrays)
        with pytest.raises(InvalidArgumentError, match="anything") as ours:
            hot(*arrays)
        assert str(ours.value) == str(theirs.value)
