"""Rewrites that save work: each must keep the result, and must actually save it."""

import numpy as np
import pytest

from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.context import Resources
from headrace._src.core.registry import raw
from headrace._src.engine.program import Program
from headrace._src.jit.kernels import arithmetic
from headrace._src.opkit.core_ops import ELEMENTWISE
from tests.jit import harness
from tests.jit.harness import normal
from tests.ops import modes


def convolve(x, taps, columns, stride=1, data_format="NHWC"):
    is_first = data_format == "NCHW"
    filters = normal(taps + columns, taps, taps, x.static[1 if is_first else 3], columns, scale=0.2)
    strides = (1, 1, stride, stride) if is_first else (1, stride, stride, 1)
    y = raw.Conv2D(x, filters, strides=strides, padding="SAME", data_format=data_format)
    return raw.BiasAdd(y, normal(columns, columns), data_format=data_format)


def steps_of(build, *shape):
    (plan,) = harness.check(build, normal(0, *shape))
    return plan.steps


def test_every_elementwise_op_has_an_emitter():
    tables = arithmetic.ON_ANY_DTYPE | arithmetic.ON_FLOATS | arithmetic.ON_FLOAT32
    assert {*tables, "Cast"} == ELEMENTWISE


@pytest.mark.parametrize("side", [8, 9])
def test_stride_moves_into_the_layers_before(side):
    def build(x):
        y = raw.Relu(convolve(raw.Relu(convolve(x, 3, 4)), 1, 6) + x)
        return convolve(y, 1, 5, 2), convolve(y, 1, 7, 2)

    work = sum(step.multiply_adds for step in steps_of(build, 2, side, side, 6))
    assert work == 2 * ((side + 1) // 2) ** 2 * (9 * 6 * 4 + 4 * 6 + 6 * 5 + 6 * 7)


def test_value_that_is_needed_whole_is_computed_once():
    def build(x):
        y = raw.Relu(convolve(x, 1, 4))
        return convolve(y, 1, 5, 2), y

    assert sum(step.multiply_adds for step in steps_of(build, 1, 8, 8, 3)) == 64 * 12 + 16 * 20


def test_channels_first_graph_transposes_only_at_its_ends():
    def build(x):
        y = raw.Relu(convolve(x, 3, 5, data_format="NCHW"))
        z = raw.Relu(convolve(y, 3, 5, data_format="NCHW") + y)
        joined = raw.Pad(raw.ConcatV2([z * z, z + 1.0], 1), [[0, 0], [0, 0], [1, 1], [0, 2]])
        return convolve(joined, 1, 3, data_format="NCHW")

    steps = steps_of(build, 2, 3, 6, 7)
    assert sum(step.multiply_adds == 0 for step in steps) <= 3
    operands = [
        each for step in steps[1:] for each in step.kernel[-1:] if hasattr(each, "operands")
    ]
    assert all(operand.layout != "strided" for each in operands for operand in each.operands)


def test_bias_joins_a_product_through_reshapes_and_transposes():
    def build(x):
        heads = raw.Reshape(raw.MatMul(x, normal(1, 6, 24)), [2, 5, 3, 8])
        return raw.Relu(raw.Transpose(heads, [0, 2, 1, 3]) + normal(2, 3, 1, 8))

    assert len(steps_of(build, 10, 6)) == 1


def test_shared_product_is_not_scaled_twice():
    def build(x):
        y = raw.Reshape(raw.MatMul(x, normal(1, 6, 24)), [1, 10, 24]) + normal(2, 24)
        return y * 0.5 * raw.Erfc(-y)

    assert len(steps_of(build, 10, 6)) == 1


@pytest.mark.parametrize("name", ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"])
def test_embedding_lookup_skips_unique(name):
    def build(ids):
        distinct, numbers = raw.Unique(ids)
        return getattr(raw, name)(
            raw.GatherV2(normal(0, 9, 4), distinct, 0), numbers, [0, 0, 0, 2, 2]
        )

    ids = np.array([7, 1, 7, 7, 0])
    function = harness.traced(build, ids)
    assert "Unique" not in Program(function, Resources()).function.as_text()
    harness.assert_close(harness.run(function, [ids], "always"), modes.evaluate(function, [ids]))
    with pytest.raises(InvalidArgumentError):
        harness.run(function, [ids + 2], "always")


@pytest.mark.parametrize("gap", [1, 2])
@pytest.mark.parametrize("name", ["Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"])
def test_uneven_slice_moves_into_a_window(name, gap):
    def build(x):
        attrs = {"strides": (1, 1, 1, 1), "padding": "VALID"}
        if name.endswith("Pool"):
            y = getattr(raw, name)(x, ksize=(1, 3, gap, 1), **attrs)
        else:
            y = getattr(raw, name)(x, normal(1, 3, 2, 4, 1), dilations=(1, gap, gap, 1), **attrs)
        return raw.StridedSlice(y, [1, 1, 2, 0], y.static, [1, 3, 2, 1])

    assert len(steps_of(build, 3, 15, 14, 4)) == 1


@pytest.mark.parametrize("stride", [1, 2])
def test_convolution_of_transposed_images_copies_neither(stride):
    def build(x, grad):
        images, filters = raw.Transpose(x, [3, 1, 2, 0]), raw.Transpose(grad, [1, 2, 0, 3])
        steps = {"strides": (1, 1, 1, 1), "dilations": (1, stride, stride, 1)}
        return raw.Conv2D(images, filters, padding="VALID", **steps) * 0.5

    (plan,) = harness.check(build, normal(0, 3, 11, 12, 7), normal(1, 3, 4, 5, 20))
    assert len(plan.steps) == 1


@pytest.mark.parametrize("factor", [None, 0.0, 2.0])
def test_a_product_of_one_term_is_elementwise(factor):
    def build(column, row):
        return raw.MatMul(column if factor is None else np.full((5, 1), factor, np.float32), row)

    column, row = normal(0, 5, 1), normal(1, 1, 20)
    column[:2, 0], row[0, :3] = (0, np.inf), (0, np.nan, -1)
    plans = harness.check(build, column, row)
    assert {type(kernel).__name__ for kernel in harness.kernels(plans)} == {"RowKernel"}


@pytest.mark.parametrize(
    ("parts", "is_joined"),
    [
        ([(0, 2), (2, 3), (3, 6)], True),
        ([(4, 6), (1, 4), (0, 1)], True),
        ([(1, 3), (1, 3), (3, 5)], False),
        ([(0, 2), (3, 5), (1, 4)], False),
    ],
)
def test_gradients_of_slices_are_joined(parts, is_joined):
    def build(*terms):
        padded = [
            raw.StridedSliceGrad([4, 6, 20], [0, start], [4, stop], [1, 1], raw.Tanh(term))
            for (start, stop), term in zip(parts, terms, strict=True)
        ]
        return raw.AddN(padded)

    terms = [normal(seed, 4, stop - start, 20) for seed, (start, stop) in enumerate(parts)]
    (plan,) = harness.check(build, *terms, calls=2)
    assert any(view.buffer.border for step in plan.steps for view in step.views()) != is_joined


def test_joined_paddings_leave_no_minus_zero():
    def build(x):
        return raw.Reciprocal(raw.Pad(-x, [[0, 3]]) + raw.Pad(x, [[3, 0]]))

    harness.check(build, np.array([0, 1, -0.0], np.float32))
