"""raw_ops, the gradient checker, the eager switch and the names that are out of scope."""

import abc
import importlib
import inspect
import subprocess
import sys
import typing

import numpy as np
import pytest
import tensorflow

import headrace
from tests.api.comparing import eager_only, fails, on, table


def parameters(function):
    return {x.name: x.default is x.empty for x in inspect.signature(function).parameters.values()}


def test_raw_ops_have_tensorflows_arguments_and_output_names():
    assert len(dir(headrace.raw_ops)) > 700
    for name in set(dir(headrace.raw_ops)) - {"GatherTree"}:  # That one was contrib's.
        ours, theirs = getattr(headrace.raw_ops, name), getattr(tensorflow.raw_ops, name)
        assert parameters(ours) == parameters(theirs), name
        module = sys.modules[inspect.unwrap(theirs).__module__]
        outputs = inspect.getclosurevars(ours).nonlocals["outputs"]
        wanted = getattr(module, f"_{name}Output", None)
        assert getattr(outputs, "_fields", None) == getattr(wanted, "_fields", None), name


def test_internal_ops_are_not_raw_ops():
    assert not hasattr(headrace.raw_ops, "_Callback")


def test_raw_ops_import_only_the_family_that_is_used():
    code = (
        "import sys, headrace; dir(headrace.raw_ops); headrace.raw_ops.MatMul(a=[[1.]], b=[[1.]]);"
        "print(*[x for x in sys.modules if '_src.ops.' in x or x in ('llvmlite', 'google')])"
    )
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert found.stdout.split() == ["headrace._src.ops.matmul"]


def with_other_capture(tf):
    scale = tf.constant(5.0)
    concrete = tf.function(lambda x: x * scale).get_concrete_function(tf.TensorSpec([]))
    return [
        tf.raw_ops.StatefulPartitionedCall(args=[2.0, *captures], Tout=[tf.float32], f=concrete)
        for captures in (concrete.captured_inputs, [7.0])
    ]


def loop(tf):
    spec = tf.TensorSpec([], tf.int32)
    cond = tf.function(lambda i: i < 5).get_concrete_function(spec)
    body = tf.function(lambda i: i + 2).get_concrete_function(spec)
    return tf.raw_ops.While(input=[0], cond=cond, body=body)


def checked(f, *x, **options):
    return eager_only(lambda tf: tf.test.compute_gradient(lambda *xs: f(tf, *xs), x, **options))


test_rows = table(
    on([1, 1, 2])(lambda tf, x: tf.raw_ops.Unique(x=x, out_idx=tf.int64)),
    on([1, 2])(lambda tf, x: tf.raw_ops.Split(axis=0, value=x, num_split=2, name="halves")),
    on([[1.0, 2.0]])(lambda tf, x: tf.raw_ops.MatMul(a=x, b=x, transpose_a=True, transpose_b=None)),
    on([[1.0, 2.0]])(lambda tf, x: tf.raw_ops.Sum(input=x, axis=1, keep_dims=True)),
    on([[1.0]])(lambda tf, x: tf.raw_ops.Squeeze(input=x, axis=[0])),
    lambda tf: tf.raw_ops.Select(condition=[True, False], x=[1, 2], y=[3, 4]),
    lambda tf: tf.raw_ops.EnsureShape(input=[1], shape=None),
    lambda tf: tf.raw_ops.NoOp(),
    eager_only(with_other_capture),
    loop,
    fails(lambda tf: tf.raw_ops.Neg(1)),
    fails(lambda tf: tf.raw_ops.Cast(x=1)),
    fails(lambda tf: tf.raw_ops.Cast(x=1, DstT=None)),
    fails(lambda tf: tf.raw_ops.Neg(x=1, T=tf.int32)),
    fails(lambda tf: tf.raw_ops.VariableV2(shape=[], dtype=tf.float32)),
    fails(lambda tf: tf.raw_ops.NoSuchOp),
)

test_checker = table(
    checked(lambda tf, x: x * x, [0.3, 2.0]),
    checked(lambda tf, x: x * x * x, np.float64([[1.0, 0.1]]), delta=0.5),
    checked(lambda tf, x: x * x, np.complex64([1 + 2j, 3j])),
    checked(lambda tf, x: tf.abs(x), np.complex128([1 + 2j])),
    checked(lambda tf, x: tf.complex(x, 2 * x), [1.0, 2.0]),
    checked(lambda tf, x, y: x, 1.0, [2.0, 3.0]),
    checked(lambda tf, x: tf.cast(x, tf.float64), [1.0]),
    checked(lambda tf, x: x * x, np.float16([1.0])),
    checked(lambda tf, x: x * x, np.zeros((0, 2), np.float32)),
    checked(lambda tf, x: x[:0], [1.0]),
    checked(lambda tf, x: tf.gather(x, [1, 1]), [1.0, 2.0]),
    eager_only(lambda tf: tf.test.compute_gradient(tf.square, [tf.Variable([3.0])])),
    fails(lambda tf: tf.test.compute_gradient(tf.square, [[1]])),
    fails(lambda tf: tf.test.compute_gradient(tf.square, tf.constant([1.0]))),
)


@pytest.mark.parametrize(("value", "dtype"), [(1.0, "bfloat16"), (1e6, "float32")])
def test_the_checker_widens_a_step_that_would_be_rounded_away(value, dtype):
    _, (differenced,) = headrace.test.compute_gradient(lambda x: -x, [headrace.cast(value, dtype)])
    assert differenced.tolist() == [[-1]]


def test_the_checker_takes_one_tensor_given_twice_for_two_arguments():
    found = headrace.test.compute_gradient(headrace.multiply, [headrace.constant(3.0)] * 2)
    assert np.ravel(found).tolist() == [3] * 4


def test_functions_can_be_made_to_run_eagerly():
    function = headrace.function(headrace.executing_eagerly)
    headrace.config.run_functions_eagerly(True)
    try:
        assert headrace.config.functions_run_eagerly()
        assert function() is True
    finally:
        headrace.config.run_functions_eagerly(False)
    assert not headrace.config.functions_run_eagerly()
    assert not function()


@pytest.mark.parametrize("part", ["keras", "data", "distribute", "estimator", "lite"])
def test_a_name_that_is_out_of_scope_can_be_mentioned_but_not_used(part):
    name = getattr(headrace, part).some.Thing
    assert not isinstance(1, name | None)
    assert importlib.import_module(f"headrace.{part}.some").Thing is name
    message = f"tf.{part}.some.Thing.*out of scope"
    with pytest.raises(headrace.errors.UnimplementedError, match=message):
        name(1, size=2)

    class Mine(name, abc.ABC):
        def __init__(self):
            self.size = 2

    assert not hasattr(Mine, "size")
    assert typing.cast(name[int], 1) == 1
    with pytest.raises(headrace.errors.UnimplementedError, match=f"Mine.*{message}"):
        Mine()
