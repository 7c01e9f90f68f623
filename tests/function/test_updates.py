"""Functions that read and update variables, whose updates compile with the rest of them."""

import inspect
import threading

import numpy as np
import pytest
import tensorflow

import headrace
from tests.api.comparing import assert_same, described
from tests.jit import harness
from tests.jit.harness import normal

CALLS = 4  # The last ones run as native code.


def on_both(program):
    assert_same(described(program(headrace)), described(program(tensorflow)))


def test_a_training_step_is_one_native_call():
    def program(tf):
        w, steps = tf.Variable(normal(0, 100, 100, scale=0.1)), tf.Variable(0)

        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.tanh(x @ w) ** 2)
            w.assign_sub(tape.gradient(loss, w) / tf.cast(steps.assign_add(1), tf.float32))
            return loss, w + 0

        return step, [step(normal(1, 100, 100)) for _ in range(CALLS)], w, steps

    on_both(lambda tf: program(tf)[1:])
    step, _, w, _ = program(headrace)
    with harness.native_runs() as plans:
        step(normal(1, 100, 100))
    (plan,) = plans
    assert len(plan.outputs) == 4 and w._state.array.base is not None


OPTIMISERS = {
    "GradientDescent": (1, "alpha", {}),
    "Momentum": (2, "lr momentum", {"use_nesterov": True}),
    "KerasMomentum": (2, "lr momentum", {}),
    "Adam": (3, "beta1_power beta2_power lr beta1 beta2 epsilon", {}),
    "AdamWithAmsgrad": (4, "beta1_power beta2_power lr beta1 beta2 epsilon", {}),
    "Adagrad": (2, "lr", {}),
    "AdagradV2": (2, "lr epsilon", {"update_slots": False}),
    "Adadelta": (3, "lr rho epsilon", {}),
    "RMSProp": (3, "lr rho momentum epsilon", {}),
    "CenteredRMSProp": (4, "lr rho momentum epsilon", {}),
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimiser_op_compiles(name):
    count, settings, flags = OPTIMISERS[name]

    def program(tf):
        op = getattr(tf.raw_ops, f"ResourceApply{name}")
        slots = inspect.signature(getattr(tensorflow.raw_ops, f"ResourceApply{name}")).parameters
        variables = [tf.Variable(np.full(5, 0.1 + at, np.float32)) for at in range(count)]
        given = {key: 0.2 + 0.1 * at for at, key in enumerate(settings.split())}

        @tf.function
        def step(x):
            gradient = {"delta" if count == 1 else "grad": x * variables[0]}
            handles = {key: each.handle for key, each in zip(slots, variables, strict=False)}
            op(**handles, **given, **gradient, **flags)

        for _ in range(CALLS):
            step(tf.constant(normal(0, 5)))
        return variables

    with harness.native_runs() as plans:
        on_both(program)
    assert len(plans[-1].outputs) == count or flags == {"update_slots": False}


def test_old_values_stay_as_they_were_while_someone_holds_them():
    v = headrace.Variable(np.zeros((100, 100), np.float32))
    step = headrace.function(lambda: v.assign(headrace.tanh(v * 0) + v + 1, read_value=False))
    held = {}
    for count in range(1, 13):
        step()
        if count % 3 == 0:
            held[count] = v.read_value() if count % 2 else np.asarray(v)[3:, ::2]
    assert {count: np.unique(each).tolist() for count, each in held.items()} == {
        count: [count] for count in held
    }


def test_a_view_of_a_large_result_is_read_as_that_view():
    double = headrace.function(lambda x: headrace.tanh(x * 0) + x + x)
    x = headrace.constant(normal(0, 100, 100))
    for _ in range(CALLS):
        turned = headrace.transpose(double(x))
        np.testing.assert_array_equal(double(turned), 4 * x.numpy().T)


def test_no_update_is_lost_between_threads():
    a, b, calls = headrace.Variable(0.0), headrace.Variable(0.0), 200
    first = headrace.function(lambda: (a.assign_add(a * 0 + 1), b.assign_add(1.0), None)[2])
    second = headrace.function(lambda: (b.assign_add(b * 0 + 1), a.assign_add(1.0), None)[2])
    threads = [
        threading.Thread(target=lambda step=step: [step() for _ in range(calls)])
        for step in (first, second) * 3
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert a.numpy() == b.numpy() == 6 * calls


def test_updates_before_a_failed_check_are_made():
    def program(tf):
        before, after = tf.Variable(1.0), tf.Variable(1.0)

        @tf.function
        def step(x):
            before.assign(before * 2)
            checked = tf.debugging.check_numerics(x + before, "bad")
            after.assign(after + checked)

        for _ in range(CALLS):
            step(tf.constant(1.0))
        with pytest.raises(tf.errors.InvalidArgumentError, match="bad"):
            step(tf.constant(np.nan))
        return before, after

    on_both(program)


FAILING = {
    "gather": lambda tf, number: tf.gather([1.0, 2.0, 3.0], number),
    "division": lambda tf, number: tf.cast(6 // (number - 3), tf.float32),
    "reshape": lambda tf, number: tf.reduce_sum(tf.reshape([1.0, 2.0], [number // 3 * 5 + 1, -1])),
}


@pytest.mark.parametrize("name", FAILING)
def test_updates_before_any_op_that_fails_are_made_once(name):
    def program(tf):
        cursor, calls, total = tf.Variable(-1), tf.Variable(0), tf.Variable(0.0)

        @tf.function
        def step():
            with tf.control_dependencies([calls.assign_add(1, read_value=False)]):
                number = cursor.assign_add(1) % 4
            total.assign(total * 2 + FAILING[name](tf, number))

        for _ in range(2):
            for _ in range(3):
                step()
            with pytest.raises(tf.errors.InvalidArgumentError):
                step()
        return cursor, calls, total

    on_both(program)


def test_a_step_that_fails_prints_once(capfd):
    cursor = headrace.Variable(0)

    @headrace.function
    def step():
        headrace.print("stepping")
        return headrace.gather([1.0], cursor.assign_add(1))

    with pytest.raises(headrace.errors.InvalidArgumentError):
        step()
    assert capfd.readouterr().err.count("stepping") == cursor.numpy() == 1


def test_a_callback_sees_the_update_before_it():
    """TensorFlow is no oracle here: its callback races with the update."""
    v = headrace.Variable(1.0)

    @headrace.function
    def step():
        v.assign(v * 2 + 1)
        return headrace.py_function(lambda: v.numpy(), [], headrace.float32)

    assert [float(step()) for _ in range(CALLS)] == [
        np.float32(2 ** (count + 2) - 1) for count in range(CALLS)
    ]


def test_a_dataset_from_outside_sees_the_update_before_it():
    def program(tf):
        v, raw, spec = tf.Variable(np.int64(1)), tf.raw_ops, tf.TensorSpec([], tf.int64)
        shift = tf.function(lambda x: x + v).get_concrete_function(spec)
        add = tf.function(lambda x, y: x + y).get_concrete_function(spec, spec)
        kinds = {"output_types": [tf.int64], "output_shapes": [[]]}
        numbers = raw.RangeDataset(start=0, stop=3, step=1, **kinds)
        shifted = raw.MapDataset(
            input_dataset=numbers, other_arguments=shift.captured_inputs, f=shift, **kinds
        )

        @tf.function
        def step(dataset):
            start = v.assign(v * 2)
            return raw.ReduceDataset(
                input_dataset=dataset, initial_state=[start], other_arguments=[], f=add, **kinds
            )

        return [step(shifted) for _ in range(2)]

    on_both(program)


def test_a_variable_may_change_its_shape():
    def program(tf):
        v = tf.Variable([1.0], shape=tf.TensorShape([None]))
        grow = tf.function(lambda: v.assign(tf.concat([v, v[-1:] * 2], 0)))
        scale = tf.function(lambda: v.assign_add(tf.tanh(v) * 2 + 1))
        return [each() + 0 for each in [scale] * CALLS + [grow] * CALLS + [scale]]

    on_both(program)


def test_an_update_of_the_wrong_shape_is_not_broadcast():
    v = headrace.Variable([1.0, 2.0])
    spec = headrace.TensorSpec(None)
    step = headrace.function(lambda x: v.assign_add(x * headrace.reduce_sum(v)), [spec])
    for _ in range(CALLS):
        with pytest.raises(headrace.errors.InvalidArgumentError, match="shape"):
            step([1.0])
    assert step([1.0, 0.0]).numpy().tolist() == [4, 2]


def test_updates_in_a_loop_and_a_branch():
    def program(tf):
        v, w = tf.Variable(normal(0, 4)), tf.Variable(normal(1, 4))

        @tf.function
        def steps(count):
            w.assign_sub(0.1 * w)
            for index in tf.range(count):
                v.assign_sub(0.1 * tf.tanh(v) * w)
                if index % 2 == 0:
                    w.assign_add(0.1 * v * w)
            return v + w

        return [steps(tf.constant(5)) for _ in range(2)]

    on_both(program)


def test_a_session_s_variable_does_not_keep_the_feed():
    v1, feed = headrace.compat.v1, np.ones(3, np.float32)
    with headrace.Graph().as_default(), v1.Session() as session:
        v, x = v1.Variable(feed * 0), v1.placeholder(headrace.float32, [3])
        with headrace.control_dependencies([v + 1]):
            update = v1.assign(v, x * 1.0)
        session.run(v.initializer)
        for count in range(CALLS):
            feed[:] = count
            session.run(update, {x: feed})[:] = -1
            feed[:] = -2
            assert session.run(v).tolist() == [count] * 3


def test_a_loop_and_a_branch_read_a_variable_as_it_is_by_then():
    def program(tf):
        w = tf.Variable(normal(0, 4, 4, scale=0.5))

        @tf.function
        def step(x):
            w.assign_add(tf.eye(4) * 0.1)
            for _ in tf.range(3):
                x = tf.cond(x[0, 0] > 0, lambda x=x: x @ w, lambda x=x: x - w[0])
            w.assign(w * 0.9)
            return x, tf.cond(x[0, 1] > 0, lambda: -w, lambda: w + 1)

        return [step(normal(call, 2, 4)) for call in range(CALLS)], w

    on_both(program)
