"""Behaviours E: eager execution."""

import gc
import weakref

import numpy as np
import pytest

import headrace as tf
from headrace._src.api.extension import definitions, user_ops
from headrace._src.core import dispatch, eager
from headrace._src.core.operands import flat_operands
from headrace._src.core.registry import raw
from tests.behaviours.common import HOST, M_SQUARED, M, plain

ops, errors = tf.raw_ops, tf.errors


def inferred(op, *inputs, **given):
    return dispatch.resolved(op, flat_operands(op.signature, inputs, given), given)


def test_e1_a_tensor_reports_itself_and_its_value_outlives_it():
    tensor = tf.constant(M)
    assert (tensor.dtype, tensor.shape) == (tf.float32, [2, 2])
    assert tensor.device == tensor.backing_device == HOST
    view = np.asarray(tensor)
    del tensor
    gc.collect()
    assert view.tolist() == M


def test_e2_a_missing_tensor_or_dimension_is_an_error():
    with pytest.raises(ValueError):
        ops.Neg(x=None)
    with pytest.raises(IndexError):
        tf.constant(M).shape[2]


def test_e4_ops_compute():
    assert plain(ops.MatMul(a=M, b=M)) == M_SQUARED
    assert plain(ops.Min(input=M, axis=1)) == [1, 3]


def test_e5_an_unknown_op_is_not_found():
    with pytest.raises(errors.NotFoundError, match="NoSuchOp"):
        raw.NoSuchOp  # noqa: B018
    assert not hasattr(ops, "NoSuchOp")


def test_e6_bad_inputs_are_refused():
    with pytest.raises(errors.InvalidArgumentError, match=r"\[2, 2\].*\[3, 2\]"):
        ops.MatMul(a=M, b=np.ones((3, 2), np.float32))
    with pytest.raises(errors.InvalidArgumentError, match=r"float32.*int32"):
        ops.AddV2(x=tf.constant(1.0), y=tf.constant(1))
    with pytest.raises(errors.InvalidArgumentError, match="string"):
        ops.Neg(x=tf.constant("a"))
    with pytest.raises(TypeError, match="2 inputs, got 1"):
        raw.MatMul(tf.constant(M))


@pytest.mark.parametrize("name", ["/job:absent/task:0", "not a device"])
def test_e6_an_absent_or_malformed_device_is_refused(name):
    with pytest.raises(errors.InvalidArgumentError, match=name), tf.device(name):
        ops.Neg(x=1.0)


def test_e7_attributes_are_inferred_from_inputs():
    attrs = inferred(raw.Min, tf.constant(M), tf.constant(1))
    assert (attrs["T"], attrs["Tidx"]) == (tf.float32, tf.int32)
    attrs = inferred(raw.Concat, 0, [tf.constant(M), tf.constant(M)])
    assert (attrs["T"], attrs["N"]) == (tf.float32, 2)
    attrs = inferred(raw.Assert, True, [tf.constant(True), tf.constant(1.0), tf.constant(1)])
    assert attrs["T"] == (tf.bool, tf.float32, tf.int32)


def test_e8_flat_inputs_do_not_say_how_long_a_list_is():
    with pytest.raises(errors.InvalidArgumentError, match="'T' is missing"):
        raw.Concat.complete({})
    with pytest.raises(errors.InvalidArgumentError, match="'N' is missing"):
        raw.Concat.complete({"T": tf.float32})


def test_e9_argument_lengths_follow_from_the_inputs():
    with pytest.raises(errors.InvalidArgumentError):
        raw.IdentityN.complete({})
    attrs = inferred(raw.IdentityN, [1.0, 2])
    assert len(raw.IdentityN.input_dtypes(attrs)) == len(raw.IdentityN.output_dtypes(attrs)) == 2
    assert plain(ops.IdentityN(input=[1.0, 2])) == [1, 2]
    with pytest.raises(TypeError, match="'cheese'"):
        ops.IdentityN(input=[1.0], cheese=[2])


def test_e10_attribute_values_are_copied_when_set():
    axes, value = [0], np.ones((1, 2, 1), np.float32)

    @tf.function(autograph=False)
    def traced():
        result = ops.Squeeze(input=ops.Const(value=value, dtype=tf.float32), axis=axes)
        axes.append(2)
        value[:] = 0
        return result

    assert plain(traced()) == [[1], [1]]


def test_e11_a_recorded_op_has_enough_to_run_it_again():
    concrete = tf.function(lambda x: ops.MatMul(a=x, b=x, transpose_a=True)).get_concrete_function(
        tf.TensorSpec([2, 2])
    )
    (node,) = concrete._function.nodes
    assert (node.op.name, len(node.inputs)) == ("MatMul", 2)
    assert plain(eager.run(node.op, [tf.constant(M)] * 2, node.attrs)) == [[[10, 14], [14, 20]]]


def test_e12_variables_are_resource_handles():
    handle = ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="e12")
    assert handle.dtype == tf.resource
    with pytest.raises(errors.FailedPreconditionError):
        ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    ops.AssignVariableOp(resource=handle, value=12.0)
    assert plain(ops.ReadVariableOp(resource=handle, dtype=tf.float32)) == 12
    ops.DestroyResourceOp(resource=handle)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_e13_a_function_runs_like_an_op_after_its_source_is_gone(asynchronous):
    function = tf.function(lambda x: ops.MatMul(a=x, b=x))
    concrete, source = function.get_concrete_function(tf.constant(M)), weakref.ref(function)
    del function
    gc.collect()
    assert source() is None
    with tf.Executor(asynchronous):
        for _ in range(2):
            found = ops.StatefulPartitionedCall(
                args=[M], Tout=[tf.float32], f=concrete, config_proto=b"\x10\x01"
            )
            assert plain(found) == [M_SQUARED]
            raw.StatefulPartitionedCall.known_attrs.clear()


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize(
    ("is_communication", "error"), [(False, errors.InternalError), (True, errors.UnavailableError)]
)
def test_e15_only_communication_may_be_unavailable(wrap, is_communication, error):
    def kernel(x):
        raise errors.UnavailableError(None, None, "gone away")

    op_def = definitions.op_def_of(
        "Away", ["x: float"], ["y: float"], [], is_distributed_communication=is_communication
    )

    def in_branch(x):
        return tf.cond(x > 0, lambda: ops.Away(x=x), lambda: x)

    with (
        user_ops.add(user_ops.UserOp(op_def, kernel, lambda x: x)),
        pytest.raises(error, match="gone away"),
    ):
        wrap(in_branch)(tf.constant(1.0))


def test_e18_an_input_that_is_still_held_is_never_overwritten():
    x = tf.constant(np.arange(4096, dtype=np.float32))
    step = tf.function(lambda x: ops.Relu(features=ops.Neg(x=x) + 1) * 2)
    results = [ops.Neg(x=x), *(step(x) for _ in range(5)), step(x - 1)]
    assert plain(x) == list(range(4096))
    assert [float(each[0]) for each in results] == [0, 2, 2, 2, 2, 2, 4]
