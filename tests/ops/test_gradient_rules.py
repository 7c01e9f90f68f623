"""What the table's rows do not show of the rules for array ops: random shapes, and refusals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import headrace as hr
from headrace._src.core.registry import raw

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
shapes = arrays.array_shapes(min_dims=1, max_dims=4, max_side=3)


def gradient(function, x, weights=None):
    x = hr.convert_to_tensor(x)
    with hr.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x, weights)


def assert_adjoint(linear, shape):
    """For a linear f, the sum of w * f(x) is that of x times the gradient."""
    random = np.random.default_rng(0)
    x = random.normal(size=shape)
    y = linear(hr.constant(x)).numpy()
    weights = hr.constant(random.normal(size=np.shape(y)))

    def eager(x):
        return hr.convert_to_tensor(gradient(linear, x, weights))

    blind = hr.function(eager, input_signature=[hr.TensorSpec(None, hr.float64)], autograph=False)
    for found in (eager(x), blind(x)):
        assert found.shape == shape
        assert np.sum(found.numpy() * x) == pytest.approx(np.sum(weights.numpy() * y))


@quick
@given(arrays.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3))
def test_broadcasting_is_undone(found):
    shape, other = found.input_shapes
    assert_adjoint(lambda x: x * np.ones(other), shape)


@quick
@given(shapes, st.sampled_from(["Sum", "Mean"]), st.booleans(), st.data())
def test_reductions_over_any_axes(shape, name, keep_dims, data):
    axes = np.int32(data.draw(arrays.valid_tuple_axes(len(shape))))
    assert_adjoint(lambda x: getattr(raw, name)(x, axes, keep_dims=keep_dims), shape)


@quick
@given(shapes, arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3), st.data())
def test_gathers_on_any_axis(shape, chosen, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    batch_dims = data.draw(st.integers(0, axis))
    indices = np.random.default_rng(0).integers(shape[axis], size=shape[:batch_dims] + chosen)
    axis -= data.draw(st.sampled_from([0, len(shape)]))
    assert_adjoint(lambda x: raw.GatherV2(x, indices, axis, batch_dims=batch_dims), shape)


def test_rows_stay_sparse_through_a_cast_with_unknown_sizes():
    def rows(table, indices):
        return gradient(lambda x: raw.GatherV2(raw.Cast(x, DstT=hr.float64), indices, 0), table)

    specs = [hr.TensorSpec([None, 2]), hr.TensorSpec([None, None], hr.int32)]
    found = hr.function(rows, input_signature=specs)(np.zeros((5, 2), np.float32), [[3], [1]])
    assert (found.dtype, found.shape) == (hr.float32, (5, 2))
    assert found.indices.numpy().tolist() == [3, 1]
    assert found.values.numpy().tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("name", ["CheckNumerics", "CheckNumericsV2"])
def test_numerics_are_checked_on_the_way_back(name):
    def root(x):
        return raw.Sqrt(getattr(raw, name)(x, message="my words"))

    assert gradient(root, 4.0).numpy() == 0.25
    with pytest.raises(hr.errors.InvalidArgumentError, match=r"gradient.*my words.*Inf"):
        gradient(root, 0.0)


def test_a_prevented_gradient_gives_its_message():
    with pytest.raises(LookupError, match="my words"):
        gradient(lambda x: raw.PreventGradient(x, message="my words"), 1.0)
