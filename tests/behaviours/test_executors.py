"""Behaviours X: executors and cancellation."""

import concurrent.futures
import copy
import gc
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as tf
from headrace._src.core.handlers import current
from tests.behaviours.common import M_SQUARED, PATIENCE, M, plain

ops, errors = tf.raw_ops, tf.errors


class Gate:
    """An op that gives its input once the gate is open."""

    def __init__(self, register):
        self.reached, self._opened = threading.Event(), threading.Event()
        self.open, self._op = self._opened.set, register("Gate", self._kernel, stateful=True)

    def _kernel(self, x):
        self.reached.set()
        assert self._opened.wait(PATIENCE)
        return x

    def __call__(self, x):
        return self._op(x=x)


@pytest.fixture
def gate(register):
    return Gate(register)


def failing(x):
    return ops.CheckNumerics(tensor=x / 0.0, message="on purpose")


def test_x1_executors_can_be_swapped_at_any_time():
    variable = tf.Variable(1.0)
    with tf.Executor(asynchronous=True) as outer:
        variable.assign_add(1.0)
        first = ops.MatMul(a=M, b=M)
        with tf.Executor() as inner:
            variable.assign(variable * 10)
            second = ops.MatMul(a=M, b=M)
        variable.assign_add(3.0)
    assert (outer.asynchronous, inner.asynchronous) == (True, False)
    assert current.handler is None
    del outer, inner
    gc.collect()
    assert plain([first, second, variable]) == [M_SQUARED, M_SQUARED, 23]


def test_x1_each_thread_has_its_own_executor(gate):
    with tf.Executor(asynchronous=True), concurrent.futures.ThreadPoolExecutor(1) as pool:
        held = gate(1.0)
        assert pool.submit(lambda: plain(ops.Neg(x=2.0))).result(PATIENCE) == -2
        waiting = pool.submit(lambda: plain(held + 1))
        gate.open()
        assert waiting.result(PATIENCE) == 2


_square = tf.function(lambda variable, x: variable.assign(x * x % 7 + variable) + 0)


def _taped(variable, x):
    with tf.GradientTape() as tape:
        y = variable * variable * x
    return tape.gradient(y, variable) % 5


def _unhandled(variable, x):
    with tf.init_scope():
        return variable + x


STEPS = [
    lambda variable, x: variable.assign_add(x) + 0,
    lambda variable, x: variable.assign(x % 3).read_value(),
    lambda variable, x: x + variable,
    lambda variable, x: tf.constant(float(variable.numpy())),
    lambda variable, x: copy.deepcopy(variable) - x,
    _square,
    _taped,
    _unhandled,
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(range(len(STEPS))), max_size=12))
def test_x1_any_program_gives_the_same_results_on_both_kinds(program):
    def run(asynchronous):
        variable, values = tf.Variable(1.0), [tf.constant(2.0)]
        with tf.Executor(asynchronous):
            for step in program:
                values.append(STEPS[step](variable, values[-1]))
        return plain([*values, variable])

    assert run(True) == run(False)


def test_x1_reads_and_calls_wait_their_turn(gate):
    variable = tf.Variable(1.0)
    read = tf.function(lambda: variable * 2)
    assert plain(read()) == 2
    with tf.Executor(asynchronous=True):
        variable.assign(gate(5.0))
        found = [variable.read_value(), read()]
        with tf.init_scope():
            found.append(variable.read_value())
        variable.assign(7.0)
        gate.open()
    assert plain([*found, variable]) == [5, 10, 5, 7]


def test_x1_a_tape_may_end_inside_an_executor(gate):
    variable = tf.Variable(3.0)
    with tf.GradientTape() as tape, tf.Executor(asynchronous=True):
        gradient = tape.gradient(variable * variable, variable)
        variable.assign(gate(gradient))
        read = variable.read_value()
        gate.open()
    assert plain(read) == 6
    assert current.handler is None


def test_x2_an_op_returns_before_it_runs(gate):
    with tf.Executor(asynchronous=True):
        held = gate(M)
        product = ops.MatMul(a=held, b=held)
        assert isinstance(product, tf.Tensor)
        assert (product.dtype, product.shape) == (tf.float32, [2, 2])
        gate.open()
        assert plain(product) == M_SQUARED


def test_x2_an_error_appears_at_the_value_and_at_the_wait():
    with tf.Executor(asynchronous=True) as executor:
        bad = ops.MatMul(a=M, b=np.ones((3, 2), np.float32))
        for use in (bad.numpy, executor.wait, lambda: bad.shape):
            with pytest.raises(errors.InvalidArgumentError, match="inner dimensions"):
                use()


def test_x2_an_error_that_nobody_saw_is_raised_at_the_end_of_the_block():
    with pytest.raises(errors.InvalidArgumentError, match="on purpose"), tf.Executor(True):
        failing(tf.constant(1.0))
    assert current.handler is None


def test_x2_a_finished_result_keeps_nothing_alive():
    with tf.Executor(asynchronous=True):
        x = tf.constant(1.0) + 1
        y, input_ = x + 1, weakref.ref(x)
    del x
    assert plain(y) == 3
    assert input_() is None


def test_x2_an_op_that_waits_for_a_later_one_fails(register, gate):
    later = []
    peek = register("Peek", lambda x: later[0].numpy())
    with tf.Executor(asynchronous=True):
        first = peek(x=gate(1.0))
        later.append(ops.Neg(x=1.0))
        gate.open()
        with pytest.raises(errors.FailedPreconditionError, match="behind it"):
            first.numpy()


def test_x3_the_error_sticks_until_it_is_cleared(gate):
    variable = tf.Variable(1.0)
    with tf.Executor(asynchronous=True) as executor:
        bad = failing(gate(1.0))
        dropped = ops.Neg(x=1.0)
        variable.assign(2.0)
        gate.open()
        for use in (executor.wait, dropped.numpy, lambda: ops.Neg(x=1.0), executor.wait):
            with pytest.raises(errors.InvalidArgumentError, match="on purpose"):
                use()
        executor.clear_error()
        assert plain(ops.Neg(x=variable)) == -1
        executor.wait()
        for tensor in (bad, dropped):
            with pytest.raises(errors.InvalidArgumentError, match="on purpose"):
                tensor.numpy()


def test_x4_errors_found_before_queuing_are_raised_at_once_and_do_not_stick():
    escaped = tf.function(lambda x: x + 1).get_concrete_function(tf.TensorSpec([])).outputs[0]
    with tf.Executor(asynchronous=True) as executor:
        with pytest.raises(errors.InvalidArgumentError):
            ops.AddV2(x=tf.constant(1.0), y=tf.constant(1))
        with pytest.raises(TypeError, match="out of scope"):
            ops.Neg(x=escaped)
        assert plain(ops.Neg(x=1.0)) == -1
        executor.wait()


def test_x4_no_error_sticks_to_a_synchronous_executor():
    with tf.Executor(asynchronous=False) as executor:
        with pytest.raises(errors.InvalidArgumentError):
            failing(tf.constant(1.0))
        executor.wait()
        assert plain(ops.Neg(x=1.0)) == -1


def test_x5_a_manager_is_cancelled_once_it_is_told():
    manager = tf.CancellationManager()
    assert not manager.is_cancelled
    manager.start_cancel()
    assert manager.is_cancelled


@pytest.mark.parametrize("asynchronous", [False, True])
def test_x6_calls_are_cancelled_and_plain_ops_are_not(asynchronous):
    square = tf.function(lambda x: ops.MatMul(a=x, b=x))
    large, manager = tf.constant(np.eye(128, dtype=np.float32)), tf.CancellationManager()
    with tf.Executor(asynchronous) as executor:
        with manager:
            assert plain(square(tf.constant(M))) == M_SQUARED
            manager.start_cancel()
            assert plain(ops.MatMul(a=M, b=M)) == M_SQUARED
            assert plain(ops.MatMul(a=large, b=large)) == plain(large)
            with pytest.raises(errors.CancelledError), tf.CancellationManager():
                square(tf.constant(M)).numpy()
        executor.clear_error()
        assert plain(square(tf.constant(M))) == M_SQUARED


def _endless_loop(x):
    return tf.while_loop(lambda x: x > 0, lambda x: [x * 1.0], [x])[0]


def _empty_queue(x):
    queue = ops.FIFOQueueV2(component_types=[tf.float32], shared_name="x6")
    return x + ops.QueueDequeueV2(handle=queue, component_types=[tf.float32])[0]


@pytest.mark.parametrize("body", [_endless_loop, _empty_queue])
def test_x6_a_call_that_would_never_end_is_cancelled(gate, body):
    manager, raised = tf.CancellationManager(), []

    def call():
        with manager, pytest.raises(errors.CancelledError) as error:
            tf.function(lambda x: body(gate(x)))(tf.constant(1.0))
        raised.append(error)

    gate.open()
    thread = threading.Thread(target=call, daemon=True)
    thread.start()
    assert gate.reached.wait(PATIENCE)
    thread.join(0.2)
    assert thread.is_alive()
    manager.start_cancel()
    thread.join(PATIENCE)
    assert raised
