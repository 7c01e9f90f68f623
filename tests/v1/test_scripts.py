"""Steps that TF1 scripts take after they have built a training step."""

from tests.v1.comparing import alike, error_of, in_graph, numbers, ours, theirs


@alike
def test_a_variable_loads_a_value_after_others_are_built_on_its_first(tf, session):
    w = tf.Variable(numbers(2))
    tf.train.ExponentialMovingAverage(0.9).apply([w])
    session.run(tf.global_variables_initializer())
    w.load([4, 5], session)
    return session.run(w)


@alike
def test_a_sparse_gradient_can_be_fetched(tf, session):
    table = tf.constant(numbers(4, 3))
    return list(session.run(tf.gradients(tf.gather(table, [0, 0, 2]), table)[0]))


@alike
def test_a_loop_that_has_been_differentiated_can_be_frozen(tf, session):
    w, x = tf.Variable(numbers(2)), tf.placeholder(tf.float32, [2], "x")
    y = tf.identity(tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * w), [0, x])[1], "y")
    tf.gradients(y, w)
    session.run(w.initializer)
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
    with tf.Session(graph=tf.Graph()) as fresh:
        tf.import_graph_def(frozen, name="")
        return fresh.run("y:0", {"x:0": [1, 2]})


def test_a_save_survives_an_older_spelling_of_its_prefix(tmp_path):
    def program(tf, session):
        session.run(tf.Variable(3.0, name="w").initializer)
        saver = tf.train.Saver(max_to_keep=1)
        saver.save(session, f"{tmp_path}/model")
        return tf.train.load_variable(saver.save(session, f"{tmp_path}/./model"), "w")

    assert in_graph(ours, program) == 3


def test_a_graph_lists_no_names_of_the_tracer():
    extra = set(dir(ours.Graph())) - set(dir(theirs.Graph()))
    assert {name for name in extra if name[0] != "_"} == {"as_text"}


@alike
def test_a_tensor_in_a_branch_or_a_loop_is_one_of_tf1(tf, session):
    x, count, seen = tf.placeholder(tf.float32, [2]), tf.Variable(0), []

    def body(y):
        z = tf.nn.softmax(y * x)
        z.label = "kept"
        seen.append(
            [z.label, tf.is_tensor(z == y), z.op.type, z.op.inputs[0].op.type, z.value_index]
        )
        with (
            z.graph.as_default(),
            tf.control_dependencies([tf.identity(tf.assign_add(count, 1)).op]),
        ):
            return y + z

    looped = tf.while_loop(lambda y: y[0] < 3, body, [x])
    effect = tf.cond(x[0] > 0, lambda: body(x).op, tf.no_op)
    session.run(count.initializer)
    return [session.run(each, {x: [1, 0]}) for each in (looped, tf.group(effect), count)], seen


@alike
def test_a_seeded_crop_and_a_check_of_the_variables(tf, session):
    box = tf.image.sample_distorted_bounding_box([40, 30, 3], [[[0.1, 0.1, 0.9, 0.9]]], 1, 2)
    variables = [tf.Variable(each, use_resource=False) for each in ([1.0], 2)]
    check = tf.assert_variables_initialized()
    session.run(variables[0].initializer)
    error = error_of(session.run, check)
    session.run(variables[1].initializer)
    return session.run([box.begin, box.size, check]), error


@alike
def test_hooks_feed_each_run_and_fetch_at_the_end(tf, session):
    x, total = tf.placeholder(tf.int32, []), tf.Variable(0)
    step, last = total.assign_add(x), tf.train.FinalOpsHook(total)
    with tf.train.MonitoredSession(hooks=[tf.train.FeedFnHook(lambda: {x: 3}), last]) as own:
        own.run(step), own.run(step)
    return last.final_ops_values
