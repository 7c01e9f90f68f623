"""What `function` traces, when, and what it then runs."""

import collections
import dataclasses
import gc
import sys
import threading
import weakref

import numpy as np
import pytest
import tensorflow

import headrace
from tests.api.comparing import eager_only, fails, table

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Options:
    scale: int


def counts(tf, *calls, **options):
    traced, found = tf.function(lambda x, y=1: tf.constant(0), **options), []
    for arguments in calls:
        traced(*arguments)
        found.append(traced.experimental_get_tracing_count())
    return found


def makes_variables_once(tf):
    class Counter(tf.Module):
        total = None

        @tf.function
        def __call__(self, x):
            if self.total is None:
                self.total = tf.Variable(tf.zeros_like(x) + 2 * tf.ones([]), name="total")
            return self.total.assign_add(x)

    first, second = Counter(), Counter()
    x = tf.constant([1.0, 2.0])
    return first(x), first(x), second(x), first.total.name, len(first.variables)


def concrete_calls(tf):
    traced = tf.function(lambda a, b, power=2: {"sum": a + b["v"] ** power, "none": None})
    spec = tf.TensorSpec([None], tf.float32)
    concrete = traced.get_concrete_function(spec, {"v": spec})
    x = tf.constant([1.0, 2.0])
    shapes = concrete.structured_outputs["sum"].shape, concrete.structured_input_signature[0][0]
    results = concrete(x, {"v": x}, 2), concrete(b={"v": x}, a=x, power=2), traced(x, {"v": x})
    return results, shapes, traced.experimental_get_tracing_count()


def captures(tf):
    variable, constant = tf.Variable([1.0, 2.0]), tf.constant(3.0)
    inner = tf.function(lambda x: x * variable * constant)
    outer = tf.function(lambda x: inner(x) + inner(2.0))
    found = [outer(tf.ones([2])) for _ in range(4)]
    variable.assign([5.0, 6.0])
    with tf.GradientTape() as tape:
        tape.watch(constant)
        y = outer(tf.ones([2]))
    return found, y, tape.gradient(y, [variable, constant])


def variables_as_arguments(tf):
    bump = tf.function(lambda variable: variable.assign_add(1))
    first, second = tf.Variable(1), tf.Variable(10)
    return bump(first), bump(second), bump(first), second.read_value()


def callbacks(tf):
    calls = []

    def cube(x):
        calls.append(x.numpy().tolist())
        return x**3

    @tf.function
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.py_function(cube, [x], tf.float32)
        return y, tape.gradient(y, x), tf.numpy_function(np.argsort, [-x], [tf.int64])

    return run(tf.constant([1.0, 2.0])), run(tf.constant([4.0, 3.0])), calls


def leaks(tf):
    kept = []
    tf.function(lambda x: kept.append(x + 1))(tf.constant(1))
    return kept[0] + 1


test_rows = table(
    eager_only(lambda tf: counts(tf, [1], [1], [2], [2.5], ["a"], [None], [1, 1], [[1]], [[1]])),
    eager_only(
        lambda tf: counts(
            tf,
            [np.ones(2)],
            [tf.ones([2], tf.float64)],
            [np.ones(3)],
            [np.float64(1)],
            [np.float64(2)],
        )
    ),
    eager_only(
        lambda tf: counts(
            tf,
            [{"a": 1, "b": 2}],
            [{"b": 2, "a": 1}],
            [Point(1, 2)],
            [Options(1)],
            [Options(1)],
            [Options(2)],
        )
    ),
    eager_only(
        lambda tf: counts(tf, *([tf.ones([n])] for n in range(1, 5)), reduce_retracing=True)
    ),
    eager_only(
        lambda tf: counts(tf, [[1.0]], [tf.ones([3])], input_signature=[tf.TensorSpec([None])])
    ),
    eager_only(
        lambda tf: tf.function(lambda p: (Point(p.y, 3), [1.5, "s"], None))(Point(1, tf.ones([1])))
    ),
    eager_only(
        lambda tf: tf.function(lambda *a, k, **kw: a[1] + k + kw["z"])(
            1, tf.ones([]), k=2.0, z=np.float32(3)
        )
    ),
    eager_only(lambda tf: tf.function(lambda r: r * 2)(tf.ragged.constant([[1], [2, 3]]))),
    eager_only(lambda tf: tf.function(lambda: [tf.executing_eagerly(), tf.inside_function()])()),
    eager_only(makes_variables_once),
    eager_only(concrete_calls),
    eager_only(captures),
    eager_only(variables_as_arguments),
    eager_only(callbacks),
    fails(leaks),
    fails(lambda tf: tf.function(lambda: tf.Variable(1.0))()),
    fails(lambda tf: tf.function(lambda x: x, [tf.TensorSpec([2])])(tf.ones([3]))),
    fails(lambda tf: tf.function(lambda x: x, [tf.TensorSpec([2])])(tf.ones([2], tf.int32))),
    fails(lambda tf: tf.function(lambda x: x @ x)(tf.ones([2, 3]))),
    fails(lambda tf: tf.function(lambda x: x + tf.ones([], tf.int32))(tf.ones([]))),
    fails(lambda tf: tf.function(lambda x: x.numpy())(tf.ones([]))),
    fails(lambda tf: tf.function(lambda x: x if x else -x, autograph=False)(tf.ones([]))),
    fails(lambda tf: tf.function(lambda: object())()),
    fails(lambda tf: tf.function(lambda x: x @ x, [tf.TensorSpec(None)])(tf.ones([2, 3]))),
)


def test_print_runs_on_every_call(capsys):
    @headrace.function
    def run(x):
        headrace.print("x {}:", x, {"k": [x[0], 2]}, output_stream=sys.stdout)

    run(headrace.range(8))
    run(headrace.range(8) + 1)
    assert capsys.readouterr().out == (
        "x {}: [0 1 2 ... 5 6 7] {'k': [0, 2]}\nx {}: [1 2 3 ... 6 7 8] {'k': [1, 2]}\n"
    )


def test_traces_of_a_method_go_with_their_object():
    class Layer:
        def __init__(self):
            self.weight = headrace.Variable(1.0)

        @headrace.function
        def __call__(self, x):
            return x * self.weight

    layer = Layer()
    with headrace.GradientTape():
        layer(headrace.ones([]))
    state = weakref.ref(layer.weight._state)
    del layer
    for _ in range(3):
        gc.collect()
    assert state() is None


def test_many_threads_share_one_trace():
    traced, results = headrace.function(lambda x: headrace.tanh(x) * 2 + x), {}

    def work(number):
        results[number] = [traced(headrace.fill([64], number / 8)).numpy() for _ in range(20)]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert traced.experimental_get_tracing_count() == 1
    for number in range(6):
        np.testing.assert_allclose(results[number], np.tanh(number / 8) * 2 + number / 8, 1e-5)


def test_a_false_claim_about_a_shape_does_not_reach_native_code(monkeypatch):
    monkeypatch.setenv("HEADRACE_COMPILE", "always")

    @headrace.function(input_signature=[headrace.TensorSpec([None])])
    def run(x):
        y = x * 2
        y.set_shape([1000])
        return y + headrace.ones([1000])

    with pytest.raises(headrace.errors.InvalidArgumentError):
        run(headrace.ones([3]))


def test_a_name_goes_to_the_node_of_a_call_s_result():
    def names(tf):
        found = []

        @tf.function
        def traced(x):
            for _ in range(2):
                found.append(tf.add(x, 1.0, name="shifted").name)
            with tf.name_scope("block"):
                found.append(tf.reduce_sum(x, name="total").name)
            return x

        traced(tf.constant([1.0]))
        return found

    assert names(headrace) == names(tensorflow) == ["shifted:0", "shifted_1:0", "block/total:0"]
