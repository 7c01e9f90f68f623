"""What the op table cannot say about the array ops."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._src.base import dtypes
from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Builder
from headrace._src.opkit import indexing
from tests.ops import modes, oracle
from tests.ops.table import Case

quickly = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.fixture
def batch():
    """A float32 [?, 4, 6] in a graph that is being built."""
    builder = Builder()
    with handled_by(builder):
        yield builder.parameter(Spec(dtypes.float32, (None, 4, 6)))


@pytest.mark.parametrize(
    ("compute", "known"),
    [
        (lambda shape: shape, (None, 4, 6)),
        (
            lambda shape: raw.StridedSlice(shape, [0], [0], [-2], begin_mask=1, end_mask=1),
            (6, None),
        ),
        (lambda shape: raw.StridedSlice(shape, [-1], [0], [1], shrink_axis_mask=1), (6,)),
        (lambda shape: raw.Slice(shape, [1], [-1]), (4, 6)),
        (lambda shape: raw.GatherV2(shape, [2, 0], 0), (6, None)),
        (lambda shape: raw.GatherV2(shape, [3], 0), (None,)),
        (lambda shape: raw.ConcatV2([shape, [7]], -1), (None, 4, 6, 7)),
        (lambda shape: raw.Pack(raw.Unpack(shape, num=3)[::-1]), (6, 4, None)),
        (lambda shape: raw.SplitV(shape, [2, -1], 0, num_split=2)[0], (None, 4)),
        (lambda shape: raw.ExpandDims(raw.Squeeze(raw.Split(0, shape, num_split=3)[1]), 0), (4,)),
        (lambda shape: raw.Fill([2], raw.Reshape(raw.Gather(shape, [1]), [])), (4, 4)),
        (lambda shape: raw.BroadcastArgs(shape, [1, 6]), (None, 4, 6)),
    ],
)
def test_shape_arithmetic_keeps_what_is_known(batch, compute, known):
    assert compute(raw.Shape(batch)).ints() == known


def test_reshape_to_a_computed_shape(batch):
    size = raw.StridedSlice(raw.Shape(batch), [0], [1], [1], shrink_axis_mask=1)
    assert raw.Reshape(batch, raw.Pack([size, 24])).shape == (None, 24)
    assert raw.Rank(batch).scalar() == 3


class Handle:
    def __len__(self):  # NumPy takes such an object apart if it is given the chance.
        return 2

    def __getitem__(self, position):
        return [0, 1][position]


def test_handles_move_whole():
    handles = np.empty(2, object)
    first, second = handles[0], handles[1] = Handle(), Handle()
    one, scalar = np.int32([1]), handles[1, ...]

    def run(op, *arrays, **attrs):
        typed = {"T": dtypes.variant} if "T" in op.signature.attributes else {}
        return op.run(arrays, op.complete(attrs | typed), Context(Resources()))[-1].tolist()

    assert run(raw.Unpack, handles, num=2) is second
    assert run(raw.Pack, scalar, handles[0, ...], N=2) == [second, first]
    assert run(raw.Fill, np.int32([2]), scalar) == [second, second]
    assert (
        run(raw.StridedSlice, handles, one, one, one, shrink_axis_mask=1, Index=dtypes.int32)
        is second
    )
    assert (
        run(raw.Gather, handles, one[0, ...], Tparams=dtypes.variant, Tindices=dtypes.int32)
        is second
    )


@quickly
@given(st.data())
def test_any_strided_slice_is_tensorflows(data):
    shape = data.draw(st.lists(st.integers(0, 4), max_size=4))
    count = data.draw(st.integers(0, 4))
    bounds = st.lists(st.integers(-6, 6), min_size=count, max_size=count)
    steps = st.lists(st.sampled_from([1, 1, 2, 3, -1, -2]), min_size=count, max_size=count)
    masks = {
        f"{name}_mask": data.draw(st.just(0) | st.integers(0, 15))
        for name in ("begin", "end", "new_axis", "shrink_axis")
    }
    case = Case("StridedSlice", ellipsis_mask=data.draw(st.sampled_from([0, 0, 1, 2, 4])), **masks)
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    arrays = [x, *(np.int32(data.draw(each)) for each in (bounds, bounds, steps))]
    try:
        want = oracle.call(case, arrays)
    except tf.errors.InvalidArgumentError:
        with pytest.raises(InvalidArgumentError):
            modes.by_kernel(case, arrays)
        return
    oracle.assert_matches(modes.by_kernel(case, arrays), want)
    if (expanded := modes.by_expansion(case, arrays)) is not None:
        oracle.assert_matches(expanded, want)


@quickly
@given(st.integers(1, 3), st.integers(1, 200), st.integers(0, 70), st.integers(0, 999))
def test_top_k_is_a_stable_sort_with_nan_first(rows, length, k, seed):
    x = np.random.default_rng(seed).choice(np.float32([np.nan, *range(20)]), (rows, length))
    k = min(k, length)
    _, positions = raw.TopKV2.kernel(x, np.array(k))
    want = np.argsort(-np.nan_to_num(x, nan=99), 1, "stable")[:, :k]
    np.testing.assert_array_equal(positions, want)


@quickly
@given(
    st.lists(st.integers(0, 4), max_size=6),
    st.sampled_from([(), (1,), (2, 3)]),
    st.sampled_from([None, np.add, np.subtract, np.multiply, np.minimum, np.maximum]),
    st.booleans(),
)
def test_scatter_applies_updates_in_order(rows, inner, combine, is_scalar):
    random = np.random.default_rng(0)
    target = random.normal(size=(5, *inner))
    updates = np.array(1.5) if is_scalar else random.normal(size=(len(rows), *inner))
    want = target.copy()
    for place, row in enumerate(rows):
        update = updates if is_scalar else updates[place]
        want[row] = update if combine is None else combine(want[row], update)
    indexing.scatter(target, np.int32(rows), updates, combine)
    np.testing.assert_array_equal(target, want)


def test_gather_reads_a_strided_view():
    params = np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1)
    indices = np.int32([[2, 0], [1, 1]])
    np.testing.assert_array_equal(indexing.gather(params, indices, -1), params[..., indices])
