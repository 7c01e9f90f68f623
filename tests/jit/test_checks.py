"""A check that spares the shape rule still refuses all that the rule refuses."""

import random
from unittest import mock

import numpy as np
import pytest

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError
from headrace._src.core.handlers import handled_by
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.executor.checks import checker
from headrace._src.graph.ir import Builder

FLOAT, INT, TEXT = dtypes.float32, dtypes.int64, dtypes.string
SIZES = [0, 1, 2, 8, 9, 10, 15, 16, 17, 130, 144, 145, 160, 1 << 17, 1 << 18]

# Each input is a dtype and its usual rank, or the numbers of which it is one.
NODES = {
    "AddV2": (raw.AddV2, (FLOAT, 2), (FLOAT, 2)),
    "MatMul": (raw.MatMul, (FLOAT, 2), (FLOAT, 2)),
    "BiasAdd": (raw.BiasAdd, (FLOAT, 2), (FLOAT, 1)),
    "Select": (raw.Select, (dtypes.bool_, 1), (FLOAT, 2), (FLOAT, 2)),
    "ConcatV2": (lambda x, y, axis: raw.ConcatV2([x, y], axis), (FLOAT, 2), (FLOAT, 2), [0, 1, 2]),
    "GatherV2": (raw.GatherV2, (FLOAT, 2), (INT, 1), [0, 1, 9]),
    "GatherNd": (raw.GatherNd, (TEXT, 2), (INT, 2)),
    "Max": (raw.Max, (FLOAT, 2), [0, -2, 2]),
    "Squeeze": (lambda x: raw.Squeeze(x, squeeze_dims=[1]), (FLOAT, 2)),
    "flatten": (lambda x: raw.Reshape(x, [-1, 1]), (FLOAT, 2)),
    "pair up": (lambda x: raw.Reshape(x, [-1, 2]), (FLOAT, 1)),
    "near row": (lambda x: raw.StridedSlice(x, [8], [9], [1], shrink_axis_mask=1), (FLOAT, 1)),
    "far row": (lambda x: raw.StridedSlice(x, [16], [17], [1], shrink_axis_mask=1), (FLOAT, 1)),
    "range": (raw.StridedSlice, (FLOAT, 1), [[0], [99], [0, 0]], [[5], [-900]], [[1], [0]]),
    "DenseBincount": (raw.DenseBincount, (INT, 2), [-1, 0, 9, 12, 1 << 20], (FLOAT, 2)),
    "UnsortedSegmentSum": (raw.UnsortedSegmentSum, (FLOAT, 2), (INT, 1), [-3, 3, 1 << 20]),
    "SparseReshape": (raw.SparseReshape, (INT, 2), (INT, 1), (INT, 1)),
    "SparseFillEmptyRows": (raw.SparseFillEmptyRows, (INT, 2), (INT, 1), (INT, 1), (INT, 0)),
    "SparseSegmentMean": (raw.SparseSegmentMean, (FLOAT, 2), (INT, 1), (INT, 1)),
}


def node_of(build, *inputs):
    builder = Builder()
    kinds = [INT if isinstance(each, list) else each[0] for each in inputs]
    with handled_by(builder):
        build(*(builder.parameter(Spec(kind, None)) for kind in kinds))
    return builder.nodes[-1]


def hollow(dtype, shape):
    return np.broadcast_to(np.zeros((), dtypes.numpy_dtype(dtype)), shape)


def refusal(check, *arguments):
    try:
        return check(*arguments)
    except OpError as error:
        return str(error)


@pytest.mark.parametrize("name", NODES)
def test_same_refusals(name):
    (_, *inputs), node, draw = NODES[name], node_of(*NODES[name]), random.Random(0)
    check, outcomes = checker(node), set()
    for _ in range(300):
        sizes = draw.sample(SIZES, 2)

        def made(each, sizes=sizes):
            if isinstance(each, list):
                return np.array(draw.choice(each))
            rank = each[1] if draw.random() < 0.9 else draw.randrange(3)
            return hollow(each[0], draw.choices(sizes, k=rank))

        given = map(made, inputs)
        arrays = [next(given) if x.constant is None else x.constant for x in node.inputs]
        wanted = refusal(node.op.validate, arrays, node.attrs)
        assert refusal(check, arrays) == wanted
        outcomes.add(wanted is None)
    assert outcomes == {True, False}


def test_a_stream_of_sizes_needs_few_runs_of_the_rule():
    check = checker(node_of(*NODES["SparseSegmentMean"]))
    with mock.patch.object(Op, "infer", autospec=True, side_effect=Op.infer) as infer:
        for count in range(100, 1000):
            check([hollow(FLOAT, (5000, 70)), hollow(INT, count), hollow(INT, count)])
    assert infer.call_count < 10
