"""Metrics over batches, templates, and the schedules that restart."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.v1.comparing import alike, error_of, in_graph, ours
from tests.v1.legacy import on_both

CUTS = [0.2, 0.5, 0.9]
OUTCOMES = "true_positives true_negatives false_positives false_negatives precision recall"


def of_scores(tf, y, x, w):
    m = tf.metrics
    methods = "careful_interpolation", "minoring"
    return [
        *(getattr(m, name)(y, x > 0.5, w) for name in OUTCOMES.split()),
        *(getattr(m, f"{name}_at_thresholds")(y, x, CUTS, w) for name in OUTCOMES.split()[3:5]),
        *(m.auc(y, x, w, 9, curve="PR", summation_method=each) for each in methods),
        m.auc(y, x, name="plain", thresholds=CUTS[::-1]),
        m.sensitivity_at_specificity(y, x, 0.5, w, 20),
        m.specificity_at_sensitivity(y, x, 0.5, w, 20),
    ]


def of_means(tf, y, x, w):
    m, classes = tf.metrics, tf.cast(x * 3, tf.int32)
    return [
        m.mean(x, w, ["values"], ["updates"]),
        m.mean(x, w[:, 0]),
        m.accuracy(y[..., None], classes, 2.0),
        m.mean_absolute_error(y, x, w),
        m.mean_squared_error(y, x, name="mse"),
        m.root_mean_squared_error(y, x, w),
        m.mean_relative_error(y, x, y, w),
        m.mean_cosine_distance(y, x, 1, w),
        m.percentage_below(x, 0.3, w),
        m.mean_tensor(tf.reshape(x, [5, 2]), w),
        m.mean_iou(y, classes, 4, x),
        m.mean_per_class_accuracy(y, classes, 3),
    ]


@pytest.mark.parametrize("metrics", [of_scores, of_means])
def test_metrics_agree_over_batches(metrics):
    def program(tf, session):
        y, x, w = (tf.placeholder(tf.float32, [None, size]) for size in (2, 2, 1))
        values, updates = zip(*metrics(tf, y, x, w), strict=True)
        session.run(tf.local_variables_initializer())
        found = [[each.name for each in tf.get_collection("metric_variables")], session.run(values)]
        for seed in range(2):
            a, b, c = np.random.RandomState(seed).rand(3, 5, 2)
            found += [session.run(updates, {y: a > 0.5, x: b, w: c[:, :1]}), session.run(values)]
        return [found, len(tf.get_collection("values")), len(tf.get_collection("updates"))]

    on_both(program)


@alike
def test_scores_must_be_shares_and_ranks_may_be_unknown(tf, session):
    y, x = tf.placeholder(tf.bool), tf.placeholder(tf.float32)
    _, update = tf.metrics.auc(y, x, x, 5)
    session.run(tf.local_variables_initializer())
    refused = error_of(session.run, update, {y: [True], x: [1.5]})
    session.run(tf.local_variables_initializer())
    return refused, session.run(update, {y: [[True], [False], [True]], x: [0.9, 0.6, 0.3]})


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(-9, 9), min_size=1, max_size=4), min_size=1, max_size=3))
def test_a_mean_does_not_depend_on_the_batches(batches):
    def program(tf, session):
        value, update = tf.metrics.mean(x := tf.placeholder(tf.int32, [None]))
        session.run(tf.local_variables_initializer())
        for batch in batches:
            session.run(update, {x: batch})
        return session.run(value)

    assert in_graph(ours, program) == pytest.approx(np.concatenate(batches).mean(), abs=1e-6)


def test_templates_share_by_the_scope_of_their_first_call():
    def program(tf, session):
        def scaled(x, size):
            return tf.layers.dense(x, size) * tf.get_variable("gain", [])

        late, twin = (tf.make_template("net", scaled, size=size) for size in (2, 3))
        early = tf.make_template("net", scaled, True, size=1)
        careless = tf.make_template("careless", lambda: tf.Variable(1.0))
        with tf.variable_scope("outer"):
            outputs = [each(tf.ones([1, 2])) for each in (late, early, twin)]
        outputs += [each(tf.ones([1, 2])) for each in (late, early)]
        careless()
        lists = outputs, tf.global_variables(), twin.trainable_variables
        return [[x.name for x in each] for each in lists], error_of(careless)

    on_both(program)


def test_a_template_shares_eagerly_too():
    template = ours.make_template("net", lambda: ours.get_variable("w", [2]))
    assert template() is template() is template.variables[0]


@alike
def test_schedules_with_waves(tf, session):
    step = tf.placeholder(tf.int64, [])
    rates = [tf.train.cosine_decay_restarts(0.5, step, 4, each, 0.9, 0.1) for each in (1.0, 2.0)]
    rates.append(tf.train.linear_cosine_decay(0.5, step, 10, 1.5, 0.1))
    return [session.run(rates, {step: each}) for each in (0, 3, 5, 13)]
