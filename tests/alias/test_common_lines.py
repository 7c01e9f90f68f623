"""The public names that published packages use as they start, against TensorFlow's."""

import pathlib
import pickle
import threading
import unittest

import numpy as np
import pytest
import tensorflow

import headrace
from headrace._src.alias import graph_tools
from tests.api.comparing import assert_same, eager_only, fails, table
from tests.v1.comparing import alike, error_of, numbers


def _converted(tf):
    class Wrapped:
        pass

    tf.register_tensor_conversion_function(Wrapped, lambda x, **_: tf.constant([1.0, 2.0]))
    return tf.reduce_sum(Wrapped())


def _coordinated(tf):
    coordinator = tf.train.Coordinator()

    def work():
        with coordinator.stop_on_exception():
            raise KeyError

    threads = [threading.Thread(target=x) for x in (work, coordinator.wait_for_stop)]
    for each in threads:
        each.start()
    return [error_of(coordinator.join, threads), coordinator.should_stop(), coordinator.joined]


test_small_lines = table(
    eager_only(lambda tf: [tf.compat.as_bytes("é"), tf.compat.as_bytes(bytearray(b"a"))]),
    eager_only(lambda tf: [tf.compat.as_str(b"a"), tf.compat.as_text(b"\xe9", "latin-1")]),
    eager_only(lambda tf: [tf.compat.as_str_any(3), tf.compat.path_to_str(pathlib.Path("a"))]),
    eager_only(lambda tf: isinstance(np.int8(1), tf.compat.integral_types)),
    fails(lambda tf: tf.compat.as_bytes(1)),
    fails(lambda tf: tf.compat.as_text(None)),
    lambda tf: tf.compat.v2.nn.softmax([1.0, 2.0]),
    eager_only(lambda tf: [tf.test.is_gpu_available(), tf.test.is_built_with_rocm()]),
    fails(lambda tf: tf.config.experimental.set_memory_growth("GPU:0", True)),
    fails(
        lambda tf: tf.config.experimental.set_memory_growth(
            tf.config.list_physical_devices("CPU")[0], True
        )
    ),
    eager_only(lambda tf: [tf.distribute.has_strategy(), tf.autograph.set_verbosity(0)]),
    eager_only(_converted),
    eager_only(_coordinated),
    lambda tf: tf.compat.v1.image.resize_image_with_pad(numbers(5, 3, 1), 4, 4),
    lambda tf: tf.compat.v1.clip_by_average_norm(numbers(3), 0.1),
    lambda tf: tf.compat.v1.sparse_matmul(numbers(2, 3), numbers(2, 3), True),
    lambda tf: tf.compat.v1.substr(["hello"], 1, 3),
    eager_only(
        lambda tf: [
            tf.compat.v1.train.cosine_decay_restarts(0.1, step, 4, growth, 0.8, 0.1)()
            for step in (0, 3, 5, 13)
            for growth in (1.0, 2.0)
        ]
    ),
)


@alike
def test_a_name_goes_to_the_result_though_a_variable_is_read_on_the_way(tf, session):
    x, w, b = tf.constant(numbers(2, 3)), tf.Variable(numbers(3, 3)), tf.Variable(numbers(3))
    tf.nn.xw_plus_b(x, w, b, name="a")
    tf.nn.relu_layer(x, w, b, name="b")
    tf.nn.embedding_lookup(w, [2, 0], name="c")
    tf.clip_by_value(x, b - 1, b, name="d")
    tf.gather(w, [1], name="e")
    tf.summary.scalar("f", tf.Variable(1.0, name="f"))
    session.run(tf.global_variables_initializer())
    return session.run(["a:0", "b:0", "c/Identity:0", "d:0", "e:0"])


@alike
def test_a_template_shares_its_variables(tf, session):
    def scaled(x):
        return x * tf.get_variable("w", initializer=[1.0, 2.0])

    first, second = (tf.make_template("t", scaled) for _ in range(2))
    total = first(1.0) + first(2.0) + second(3.0)
    session.run(tf.global_variables_initializer())
    return [session.run(total), [each.name for each in tf.global_variables() + first.variables]]


@alike
def test_a_gradient_can_be_overridden_by_name(tf, session):
    tf.RegisterGradient("TimesInput")(lambda op, gradient: gradient * op.inputs[0])
    x = tf.constant([1.5, -2.0])
    with session.graph.gradient_override_map({"Sign": "TimesInput", "Round": "Identity"}):
        y = tf.sign(x) + tf.round(x)
    return [session.run(tf.gradients(y + tf.sign(x), x)), error_of(tf.NoGradient, "Exp")]


def _trained(tf, session, optimizer):
    dense, rows = tf.Variable(numbers(3), name="dense"), tf.Variable(numbers(3, 2), name="rows")
    loss = tf.reduce_sum(dense**2) + tf.reduce_sum(tf.gather(rows, [0, 0, 2]) ** 2)
    step = optimizer.minimize(loss, tf.train.get_or_create_global_step())
    session.run(tf.global_variables_initializer())
    for _ in range(3):
        session.run(step)
    return {each.name: session.run(each) for each in tf.global_variables()}


@alike
def test_ftrl(tf, session):
    settings = {"l2_shrinkage_regularization_strength": 0.1, "beta": 0.2}
    return _trained(tf, session, tf.train.FtrlOptimizer(0.1, -0.5, 0.1, 0.1, 0.2, **settings))


@alike
def test_an_optimiser_may_define_the_private_hooks(tf, session):
    class Counting(tf.train.Optimizer):
        def _create_slots(self, var_list):
            self.count = self._create_non_slot_variable(1.0, "count", var_list[0])
            for each in var_list:
                self._zeros_slot(each, "sum", self._name)

        def _prepare(self):
            self.rate = 0.1 / self.count

        def _resource_apply_dense(self, grad, var):
            return tf.assign_sub(var, self.rate * tf.assign_add(self.get_slot(var, "sum"), grad))

        def _resource_apply_sparse(self, grad, var, indices):
            return tf.scatter_sub(var, indices, self.rate * tf.sign(grad))

        def _finish(self, update_ops, name_scope):
            with tf.control_dependencies(update_ops):
                return tf.group(self.count.assign_add(1.0), name=name_scope)

    return _trained(tf, session, Counting(False, "Counting"))


@alike
def test_signatures_for_examples(tf, session):
    text, scores = tf.placeholder(tf.string, name="text"), tf.constant([0.5], name="scores")
    made = [
        tf.saved_model.classification_signature_def(text, None, scores),
        tf.saved_model.regression_signature_def(text, scores),
    ]
    found = tf.saved_model.get_tensor_from_tensor_info(made[0].outputs["scores"])
    refused = error_of(tf.saved_model.regression_signature_def, scores, scores)
    return [found.name, refused, [[x.method_name, *x.inputs, *x.outputs] for x in made]]


def test_variables_can_start_from_a_checkpoint(tmp_path):
    tf = headrace.compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        tf.Variable([1.0, 2.0], name="old/w"), tf.Variable(3.0, name="b")
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, f"{tmp_path}/model")
    with tf.Graph().as_default(), tf.Session() as session:
        w, c = tf.get_variable("new/w", [2]), tf.get_variable("c", [])
        tf.train.init_from_checkpoint(str(tmp_path), {"old/": "new/", "b": "c"})
        session.run(tf.global_variables_initializer())
        assert [each.tolist() for each in session.run([w, c])] == [[1, 2], 3]
        with pytest.raises(ValueError, match="shape"):
            tf.train.init_from_checkpoint(str(tmp_path), {"b": w})


def test_tf1s_checkpoint_restores_what_it_saved(tmp_path):
    checkpoint = headrace.compat.v1.train.Checkpoint(v=headrace.Variable(1.0))
    path = checkpoint.save(f"{tmp_path}/c", options=headrace.train.CheckpointOptions())
    checkpoint.v.assign(2.0)
    checkpoint.restore(path).assert_consumed()
    assert checkpoint.v.numpy() == 1


def test_a_frozen_function_has_the_values_as_constants():
    w, x = headrace.Variable(numbers(3, 2)), headrace.constant(numbers(1, 3))
    concrete = headrace.function(lambda x: x @ w).get_concrete_function(x)
    frozen, expected = graph_tools.convert_variables_to_constants_v2(concrete), concrete(x).numpy()
    w.assign(w * 0)
    assert_same(frozen(x)[0].numpy(), expected)
    graph_def = tensorflow.compat.v1.GraphDef.FromString(
        frozen.graph.as_graph_def().SerializeToString()
    )
    ends = [frozen.inputs[0].name], [frozen.outputs[0].name]
    theirs = tensorflow.compat.v1.wrap_function(
        lambda: tensorflow.import_graph_def(graph_def, name=""), []
    ).prune(*ends)
    assert_same(theirs(tensorflow.constant(x.numpy()))[0].numpy(), expected)


def test_functions_can_be_pickled():
    for function in (headrace.tanh, headrace.nn.relu, headrace.compat.v1.reduce_mean):
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_test_case_compares_tensors():
    class Case(headrace.test.TestCase):
        def test_equal(self):
            self.assertAllClose({"a": [headrace.constant(1.0), 2]}, {"a": [1 + 1e-7, 2]})
            self.assertAllEqual(headrace.constant(["é"]), ["é"])
            with self.session(headrace.Graph()):
                self.assertNear(self.evaluate(headrace.constant(2.0) + 1), 3, 0)

        def test_other_value(self):
            self.assertAllClose(headrace.constant([1.0]), [1.001])

        def test_other_shape(self):
            self.assertAllEqual(headrace.constant([1, 1]), 1)

    # Without setUp, which seeds the whole process.
    Case.setUp = lambda self: None
    result = unittest.defaultTestLoader.loadTestsFromTestCase(Case).run(unittest.TestResult())
    assert not result.errors
    assert [x._testMethodName for x, _ in result.failures] == [
        "test_other_shape",
        "test_other_value",
    ]
