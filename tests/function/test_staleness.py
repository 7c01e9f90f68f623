"""Ways in which a trace could give another call's answer, or lose part of a number."""

import dataclasses

import numpy as np
import pytest

import headrace
from tests.api.comparing import eager_only, fails, table


@dataclasses.dataclass
class Settings:
    rate: float


@dataclasses.dataclass(unsafe_hash=True)
class HashedSettings:
    rate: float


def keywords_in_two_orders(tf):
    stacked = tf.function(lambda **named: tf.stack(list(named.values())))
    one, two = tf.constant(1), tf.constant(2)
    return stacked(b=one, a=two), stacked(a=one, b=two)


def results_are_new_tensors(tf):
    x = tf.constant(2.0)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        same, square, again, cube = tf.function(lambda z: (z, y := z * z, y, y * z))(x)
        total = 3 * same + 5 * x + 7 * square + 11 * again + 13 * cube
    return tape.gradient(total, [same, x, square, again])


def unwatched_by_itself(tf):
    x = tf.constant([2.0, 3.0])
    with tf.GradientTape() as tape:
        y = x * x
    return tape.gradient([x, y], x)


def fraction_in_a_branch(tf):
    return tf.function(lambda x: tf.cond(x > 0, lambda: x, lambda: np.float32(2.5)))(tf.constant(0))


def fraction_in_a_loop(tf):
    @tf.function
    def run(x):
        for _ in tf.range(2):
            x = np.float32(2.5)
        return x

    return run(tf.constant(0))


def second_derivatives(tf):
    traced = tf.function(lambda x, y: tf.hessians(tf.reduce_sum(tf.sin(x @ x) * y**3), [x, y]))
    return traced(tf.constant([[0.5, 1.0], [-1.0, 0.25]]), tf.constant([1.0, 2.0]))


test_against_tensorflow = table(
    fails(lambda tf: tf.function(lambda settings: settings.rate)(Settings(1.0))),
    fails(lambda tf: tf.function(lambda members: len(members))({1, 2})),
    eager_only(keywords_in_two_orders),
    results_are_new_tensors,
    eager_only(unwatched_by_itself),
    fails(fraction_in_a_branch),
    fails(fraction_in_a_loop),
    eager_only(second_derivatives),
)


def test_an_argument_that_has_changed_is_traced_again():
    traced, settings = headrace.function(lambda settings: settings.rate), HashedSettings(1.0)
    assert traced(settings) == 1.0
    settings.rate = 2.0
    assert [traced(settings), traced(HashedSettings(1.0))] == [2.0, 1.0]


def test_branching_on_a_traced_tensor_raises_the_public_class():
    with pytest.raises(headrace.errors.OperatorNotAllowedInGraphError):
        headrace.function(lambda x: 1 if x > 0 else 2, autograph=False)(headrace.constant(1))


def test_a_named_spec_names_the_input_of_a_function_that_was_called_before():
    traced = headrace.function(lambda x: x + 1)
    traced(headrace.ones([]))
    concrete = traced.get_concrete_function(headrace.TensorSpec([], name="image"))
    assert concrete.structured_input_signature[0][0].name == "image"
    assert traced.get_concrete_function(headrace.TensorSpec([], name="image")) is concrete


def test_a_traced_function_sees_a_restore_that_was_deferred(tmp_path):
    path = headrace.train.Checkpoint(items=[headrace.Variable(4.0)]).write(str(tmp_path / "saved"))
    variable, checkpoint = headrace.Variable(0.0), headrace.train.Checkpoint(items=[])
    read = headrace.function(lambda: variable + 0)
    assert float(read()) == 0
    checkpoint.read(path)
    checkpoint.items.append(variable)
    assert float(read()) == 4
