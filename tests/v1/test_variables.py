"""Variables in graphs, their scopes, and training them."""

import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from tests.api.comparing import assert_same
from tests.v1.comparing import alike, error_of, in_graph, numbers, ours, theirs


def names(variables):
    return [each.name for each in variables]


@alike
def test_variables_and_updates(tf, session):
    a = tf.Variable(numbers(3, 2), name="a")
    b = tf.Variable(0, trainable=False, collections=[tf.GraphKeys.LOCAL_VARIABLES])
    unset = tf.report_uninitialized_variables()
    found = [error_of(session.run, a), session.run(unset), names(tf.trainable_variables())]
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    updates = [
        a.assign(a * 2),
        tf.assign_add(b, 2),
        tf.assign_sub(b, 5),
        tf.scatter_add(a, [0, 0], numbers(2, 2)),
        tf.scatter_update(a, [2], [[1.0, 2.0]]),
        tf.scatter_nd_add(a, [[1, 1]], [5.0]),
        a[0].assign([7.0, 8.0]),
    ]
    found += [session.run(each) for each in updates]
    with tf.control_dependencies([b.assign_add(10)]):
        after = tf.identity(b)
    a.load(numbers(3, 2, seed=1))
    found += [session.run(after), a.eval(), b.assign(1, read_value=False).type, a.op.name]
    return [*found, session.run(unset).size, a in [b, a], {a: 1}[a]]


@alike
def test_updates_in_branches_and_loops(tf, session):
    count, flag = tf.Variable(0), tf.placeholder(tf.bool, [])
    branch = tf.cond(flag, lambda: tf.identity(count.assign_add(1)), lambda: count + 0)

    def body(i):
        with tf.variable_scope("loop", reuse=tf.AUTO_REUSE):
            step = tf.get_variable("step", [], tf.int32, tf.ones_initializer())
        with tf.control_dependencies([count.assign_add(step)]):
            return i + 1

    loop = tf.while_loop(lambda i: i < 3, body, [0])
    session.run(tf.global_variables_initializer())
    found = [session.run(branch, {flag: each}) for each in (True, False, True)]
    return [found, session.run(loop), count.eval(), names(tf.global_variables())]


def test_one_variable_starts_from_another():
    with ours.Graph().as_default() as graph:
        first = headrace.Variable(ours.random_normal([2]))
        copies = [ours.Variable(first.initialized_value() * 1), ours.Variable(first)]
        start = ours.global_variables_initializer()
    step = ours.assign_add(first, [1.0, 1.0], name="step")
    with ours.Session(graph=graph) as session:
        session.run(start)
        values = session.run([first, *copies])
        np.testing.assert_array_equal(values, [values[0]] * 3)
        np.testing.assert_array_equal(session.run("step:0"), values[0] + 1)
    assert step.name == "step:0" and isinstance(first, headrace.Variable)
    assert isinstance(first, ours.Variable)


def test_a_variable_fetched_beside_its_update_has_the_new_value():
    def program(tf, session):
        w = tf.Variable(1.0, use_resource=False)
        train = tf.train.GradientDescentOptimizer(0.25).minimize(w * 2)
        session.run(w.initializer)
        return [session.run([w, train])[0] for _ in range(2)]

    assert in_graph(ours, program) == in_graph(theirs, program) == [0.5, 0]


@alike
def test_a_branch_with_one_result_under_tf1s_control_flow(tf, session):
    tf.disable_control_flow_v2()
    try:
        branches = tf.constant(True), lambda: [tf.ones(2)], lambda: [tf.zeros(2)]
        return session.run([tf.cond(*branches, strict) for strict in (False, True)])
    finally:
        tf.enable_control_flow_v2()


@alike
def test_a_variable_is_fed_and_fetched_by_name_as_a_reference_is(tf, session):
    tf.disable_resource_variables()
    try:
        rate = tf.Variable(1.0, name="rate")
    finally:
        tf.enable_resource_variables()
    both = [rate * 2, rate + 1]
    session.run(rate.initializer)
    return [session.run(both, {key: 5.0}) for key in (rate, "rate:0")], session.run("rate:0")


@alike
def test_moving_averages_of_moments_in_a_branch(tf, session):
    is_training, average = tf.placeholder(tf.bool, []), tf.train.ExponentialMovingAverage(0.5)
    moments = tf.nn.moments(tf.constant(numbers(3, 2)), [0])
    update = average.apply(moments)
    chosen = tf.cond(
        is_training, lambda: moments, lambda: tuple(1 * average.average(x) for x in moments)
    )
    session.run(tf.global_variables_initializer())
    session.run(update)
    return [session.run(chosen, {is_training: x}) for x in (True, False)], names(
        tf.global_variables()
    )


@alike
def test_dimensions_with_values(tf, session):
    x = tf.placeholder(tf.float32, [None, 2, 3])
    tf.disable_v2_tensorshape()
    try:
        shape = x.get_shape()
        w = tf.get_variable("w", [shape[1] * shape[2], shape[-1]], initializer=tf.ones_initializer)
        y = tf.matmul(tf.reshape(x, [-1, shape[1] * shape[2]]), w) + tf.zeros([shape[2]])
        loss = tf.losses.mean_squared_error(y, y * 2, tf.ones([1, 3]))
        found = [each.value for each in shape], int(shape[1]), tf.dimension_value(shape[0])
    finally:
        tf.enable_v2_tensorshape()
    session.run(w.initializer)
    return found, session.run(loss, {x: numbers(2, 2, 3)})


@alike
def test_sharing(tf, session):
    with tf.variable_scope("a", initializer=tf.ones_initializer(), regularizer=tf.nn.l2_loss) as a:
        w = tf.get_variable("w", [2])
        found = [error_of(tf.get_variable, "w", [2]), error_of(tf.get_variable, "shapeless")]
        tf.get_variable("given", initializer=[1, 2], regularizer=tf.no_regularizer)
        tf.get_local_variable("local", [3])
        a.reuse_variables()
        found += [tf.get_variable("w") is w, error_of(tf.get_variable, "new", [1])]
        found += [
            error_of(tf.get_variable, "w", [3]),
            error_of(tf.get_variable, "w", [2], tf.int32),
        ]
    with tf.variable_scope("a", reuse=True, custom_getter=lambda getter, **k: 3 * getter(**k)):
        tripled = tf.get_variable("w")
    tf.losses.mean_squared_error([0.0, 0.0], w)
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    found += [names(a.trainable_variables()), names(tf.local_variables())]
    return [*found, session.run([tripled, tf.losses.get_total_loss()])]


STEPS = st.recursive(
    st.sampled_from(["get", "make"]),
    lambda inner: st.tuples(
        st.sampled_from(["a", "b", "a/b", "default", "again", "names"]), st.lists(inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(STEPS, max_size=4))
def test_any_nesting_of_scopes_gives_tensorflows_names(steps):
    def program(tf, session):
        opened, found = [tf.get_variable_scope()], []

        def run(step):
            if step == "get":
                with tf.variable_scope(tf.get_variable_scope(), reuse=tf.AUTO_REUSE):
                    return found.append(tf.get_variable("w", initializer=1.0).name)
            if step == "make":
                return found.append(tf.Variable(1.0).name)
            kind, inner = step
            if kind == "names":
                block = tf.name_scope("a")
            else:
                name = {"default": None, "again": opened[len(opened) // 2]}.get(kind, kind)
                block = tf.variable_scope(name, "b")
            with block:
                opened.append(scope := tf.get_variable_scope())
                found.append((scope.name, scope.original_name_scope))
                return list(map(run, inner))

        list(map(run, steps))
        return found

    assert in_graph(ours, program) == in_graph(theirs, program)


OPTIMISERS = {
    "descent": lambda train: train.GradientDescentOptimizer(0.1),
    "momentum": lambda train: train.MomentumOptimizer(0.1, 0.9),
    "nesterov": lambda train: train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
    "adam": lambda train: train.AdamOptimizer(0.1),
    "adagrad": lambda train: train.AdagradOptimizer(0.1),
    "adadelta": lambda train: train.AdadeltaOptimizer(1.0, epsilon=0.01),
    "rmsprop": lambda train: train.RMSPropOptimizer(0.1, momentum=0.5),
    "centered": lambda train: train.RMSPropOptimizer(0.1, centered=True),
}


@pytest.mark.parametrize("kind", OPTIMISERS)
def test_optimisers_with_dense_and_sparse_gradients(kind):
    def program(tf, session):
        with tf.variable_scope("model"):
            table = tf.get_variable("table", initializer=numbers(4, 2))
            w = tf.Variable(numbers(2, 1), constraint=lambda x: tf.minimum(x, 1.5))
            tf.Variable(1.0, name="unused")
        ids, optimiser = tf.placeholder(tf.int32, [None]), OPTIMISERS[kind](tf.train)
        loss = tf.reduce_mean(tf.matmul(tf.nn.embedding_lookup(table, ids), w) ** 2)
        step = tf.train.get_or_create_global_step()
        with tf.name_scope("train"), tf.variable_scope("inner"):
            train = optimiser.minimize(loss, step)
        session.run(tf.global_variables_initializer())
        losses = [session.run([loss, train], {ids: x})[0] for x in ([0, 1, 1], [2, 0], [3, 3])]
        values = session.run({each.name: each for each in tf.global_variables()})
        made = names(optimiser.variables()), optimiser.get_slot_names()
        return losses, values, names(tf.global_variables()), train.name, made

    assert_same(in_graph(ours, program), in_graph(theirs, program))


@pytest.mark.parametrize("kind", ["descent", "adam"])
def test_optimisers_run_eagerly(kind):
    def program(tf):
        w, optimiser = tf.Variable([1.0, -2.0]), OPTIMISERS[kind](tf.train)
        for _ in range(3):
            optimiser.minimize(lambda: tf.reduce_sum(w * w), var_list=[w])
        return w.numpy()

    assert_same(program(ours), program(theirs))


@alike
def test_training_mistakes(tf, session):
    optimiser, x = tf.train.AdamOptimizer(), tf.constant(1.0)
    none = error_of(optimiser.minimize, x)
    tf.Variable(1.0)
    tf.train.create_global_step()
    return none, error_of(optimiser.minimize, x), error_of(tf.train.create_global_step)


@alike
def test_learning_rates(tf, session):
    step, train = tf.placeholder(tf.int64, []), tf.train
    decays = train.exponential_decay, train.natural_exp_decay, train.inverse_time_decay
    rates = [decay(0.5, step, 4, 0.7, stairs) for decay in decays for stairs in (False, True)]
    rates += [train.polynomial_decay(0.5, step, 4, 0.1, 2.0, cycle) for cycle in (False, True)]
    rates += [train.cosine_decay(0.5, step, 8, 0.1)]
    rates += [train.piecewise_constant(step, [3, 4], [1.0, 0.5, 0.1])]
    return [session.run(rates, {step: each}) for each in (0, 3, 4, 5, 11)]


@alike
def test_moving_averages(tf, session):
    w = tf.Variable([1.0, 2.0], name="w")
    double, average = tf.multiply(w, 2, name="double"), tf.train.ExponentialMovingAverage(0.9, 5)
    with tf.control_dependencies([w.assign_add([1.0, 1.0])]):
        update = average.apply([w])
    other = average.apply([double])
    session.run(tf.global_variables_initializer())
    for each in (update, other, update):
        session.run(each)
    found = session.run([average.average(w), average.average(double)])
    return found, names(tf.global_variables()), sorted(average.variables_to_restore())


@alike
def test_tables_and_sparse_feeds(tf, session):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [5]), -1)
    words = tf.sparse_placeholder(tf.string)
    session.run([table.initializer, tf.tables_initializer()])
    fed = tf.SparseTensorValue([[0, 0], [1, 1]], ["a", "b"], [2, 2])
    return session.run(tf.sparse_tensor_to_dense(table.lookup(words)), {words: fed})


@alike
def test_queues(tf, session):
    queue = tf.FIFOQueue(5, [tf.int32, tf.float32], [[], [2]], names=["id", "x"])
    padding = tf.PaddingFIFOQueue(2, tf.int32, [[None]])
    session.run(queue.enqueue_many({"id": [1, 2, 3, 4], "x": numbers(4, 2)}))
    for row in ([1], [2, 3]):
        session.run(padding.enqueue([row]))
    pair = queue.dequeue_many(2)
    steps = queue.size(), queue.dequeue(), pair, queue.close(), queue.dequeue_up_to(3)
    found = [session.run(each) for each in (*steps, queue.is_closed(), padding.dequeue_many(2))]
    found += [error_of(session.run, queue.dequeue()), error_of(queue.enqueue, [1, 2.0])]
    return [*found, pair["x"].shape.as_list(), queue.name]


def test_a_dequeue_waits_for_an_enqueue_or_its_timeout():
    """S11"""
    with ours.Graph().as_default(), ours.Session() as session:
        queue = ours.FIFOQueue(1, ours.int32)
        queue.enqueue(7, name="fifo_queue_enqueue_0")
        queue.dequeue(name="fifo_queue_dequeue_0")
        with pytest.raises(ours.errors.DeadlineExceededError):
            session.run("fifo_queue_dequeue_0:0", options=ours.RunOptions(timeout_in_ms=20))
        taken = []
        waiter = threading.Thread(
            target=lambda: taken.append(session.run("fifo_queue_dequeue_0:0"))
        )
        waiter.start()
        session.run("fifo_queue_enqueue_0")
        waiter.join()
        assert taken == [7]
        session.run("fifo_queue_enqueue_0")
        with pytest.raises(ours.errors.DeadlineExceededError):
            session.run("fifo_queue_enqueue_0", options=ours.RunOptions(timeout_in_ms=20))


@alike
def test_the_result_of_an_update_can_be_updated(tf, session):
    # For a resource, TensorFlow's `scatter_add` drops the update that it is given.
    rows = tf.Variable(numbers(3, 2), use_resource=False)
    other, count = tf.Variable([1.0, 2.0]), tf.Variable(0)
    halved = tf.assign(rows, rows * 0.5, name="halved")
    chained = tf.assign_add(tf.scatter_add(halved, [2], [[1.0, 3.0]]), tf.ones([3, 2]))
    branch = tf.cond(
        count < 1, lambda: other.assign([5.0, 6.0]).assign_sub([1.0, 0.0]) + 0, other.value
    )
    steps = [chained, rows, branch, tf.assign(other[1], 9.0), other]
    steps += [tf.count_up_to(count, 2), count.count_up_to(2)]
    session.run(tf.global_variables_initializer())
    return [session.run(each) for each in steps], error_of(session.run, steps[-1])
