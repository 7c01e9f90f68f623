"""The paths that usual architectures take: attention, group statistics, dilation, odd widths."""

import numpy as np
import pytest

import headrace as tf
from headrace._src.core.context import Resources
from headrace._src.core.registry import raw
from headrace._src.jit.kernels.product import ProductKernel
from headrace._src.jit.kernels.rows import RowKernel
from headrace._src.jit.steps import Nest
from headrace._src.passes.optimise import optimised
from tests.jit import harness
from tests.jit.harness import normal
from tests.jit.random_graphs import IMAGE_MOVES, RandomGraph, dilated

wide_and_narrow = pytest.mark.parametrize("target", ["host", "avx2"])


def steps_of(plans):
    return [step for plan in plans for step in plan.steps]


def heads_inside(queries, keys, values):
    scores = raw.Einsum([keys, queries], equation="aecd,abcd->acbe")
    mask = np.where(np.tri(*scores.static[2:], dtype=bool), 0, -np.inf).astype(np.float32)
    return raw.Einsum([raw.Softmax(scores * 0.3 + mask), values], equation="acbe,aecd->abcd")


def shared_keys(queries, keys, values):
    queries, keys, values = (raw.Transpose(x, [0, 2, 1, 3]) for x in (queries, keys, values))
    scores = raw.BatchMatMulV2(queries, raw.Sum(keys, [1], keep_dims=True), adj_y=True)
    return raw.BatchMatMulV2(raw.Softmax(scores), values)


@wide_and_narrow
@pytest.mark.parametrize("build", [heads_inside, shared_keys])
@pytest.mark.parametrize(("batch", "rows", "keys"), [(1, 233, 241), (13, 31, 29)])
def test_attention_runs_in_blocks(build, batch, rows, keys, target):
    arrays = normal(0, batch, rows, 3, 18), normal(1, batch, keys, 3, 18)
    arrays += (normal(2, batch, keys, 3, 7),)
    arrays[0][0, 5, 1, 2], arrays[2][0, 3, 2, 1] = np.nan, np.inf
    with harness.on_target(target):
        plans = harness.check(build, *arrays, calls=2)
    assert sum(isinstance(step.kernel, Nest) for step in steps_of(plans)) == 1


def test_attention_whose_weights_are_wanted_stays_whole():
    def build(x):
        weights = raw.Softmax(raw.BatchMatMulV2(x, x, adj_y=True))
        return [raw.BatchMatMulV2(weights, x), weights]

    assert harness.check(build, normal(0, 2, 150, 8))


@wide_and_narrow
@pytest.mark.parametrize("op", ["Sum", "Max"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((2, 42, 50, 4, 5), [1, 2, 4]), ((1, 77, 90, 3), [1, 2]), ((30, 36, 40), [0, 1])],
)
def test_long_reductions_go_by_parts(op, shape, axes, target):
    x = normal(0, *shape)
    x.flat[[7, 8]] = np.nan, np.inf
    with harness.on_target(target):
        plans = harness.check(lambda x: getattr(raw, op)(x, axes) * 2.0, x)
    assert len(steps_of(plans)) == 2


@wide_and_narrow
def test_short_rows_run_side_by_side(target):
    x = normal(0, 3, 11, 21)
    x[0, 0, 3], x[1, 10, 20], x[2, 4] = np.nan, np.inf, -np.inf
    with harness.on_target(target):
        plans = harness.check(lambda x: [raw.Softmax(x), raw.Max(x * x, [-1])], x)
    assert all(each.rows > 1 for each in harness.kernels(plans) if isinstance(each, RowKernel))


@wide_and_narrow
def test_last_panel_is_narrower(target):
    def build(x):
        return [raw.Softplus(raw.MatMul(x, normal(n, 300, n, scale=0.05))) for n in (66, 99, 200)]

    with harness.on_target(target):
        plans = harness.check(build, normal(0, 43, 300))
    assert any(k.last_vectors for k in harness.kernels(plans) if isinstance(k, ProductKernel))


def test_repeated_pixels_go_straight_into_a_concatenation():
    def build(x, skip):
        tiled = raw.Tile(raw.Reshape(x, [1, 5, 1, 6, 1, 20]), [1, 1, 2, 1, 2, 1])
        return raw.ConcatV2([raw.Reshape(tiled, [1, 10, 12, 20]), raw.Relu(skip)], 3)

    assert len(steps_of(harness.check(build, normal(0, 1, 5, 6, 20), normal(1, 1, 10, 12, 7)))) == 2


@pytest.mark.parametrize("seed", range(12))
def test_space_to_batch_becomes_a_dilation(seed):
    x = RandomGraph(seed, IMAGE_MOVES, False).input
    function = harness.traced(lambda x: dilated(RandomGraph(seed, IMAGE_MOVES, False), x), x)
    rewritten, _ = optimised(function, Resources())
    assert not any("Batch" in node.op.name for node in rewritten.nodes)
    values = {function.parameters[0]: x}
    for node in function.nodes:
        arrays = [values[value] for value in node.inputs]
        values[node.outputs[0]] = node.op.run(arrays, node.attrs, None)[0]
    harness.assert_close(harness.run(function, [x], "never"), [values[function.results[0]]])


def test_dilation_that_tensorflow_would_refuse_is_refused():
    def build(x):
        spread = raw.SpaceToBatchND(x, [2, 2], [[0, 0], [0, 0]])
        y = raw.Conv2D(spread, normal(0, 1, 1, 3, 2), strides=(1, 1, 1, 1), padding="VALID")
        return raw.BatchToSpaceND(y, [2, 2], [[0, 0], [0, 0]])

    x = normal(0, 1, 5, 4, 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="SpaceToBatchND"):
        harness.run(harness.traced(build, x), [x], "never")
