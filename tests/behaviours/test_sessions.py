"""Behaviours S and W: sessions, loops and symbolic gradients."""

import collections
import concurrent.futures
import gc
import subprocess
import sys

import numpy as np
import pytest

import headrace as tf
from tests.behaviours.building import errors, feed, graph, names, ops, run, v1
from tests.behaviours.common import HOST, PATIENCE, M, plain

__all__ = ["graph"]


def counter():
    """A handle, the operation that sets it to 0, and a function that adds 1 and gives the sum."""
    handle = ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="count")

    def step():
        with tf.control_dependencies([ops.AssignAddVariableOp(resource=handle, value=1.0)]):
            return tf.reshape(ops.ReadVariableOp(resource=handle, dtype=tf.float32), [])

    return handle, ops.AssignVariableOp(resource=handle, value=0.0), step


def test_s1_s2_running_and_extending(graph):
    session, x = v1.Session(), feed()
    total = x + 2
    result = session.run(total, {x: 3})
    assert (result, type(result)) == (5, np.int32)
    assert session.run(tf.reduce_min(x, 0), {"feed:0": [3, 2, 5]}) == 2
    assert session.run(-total, {x: 7}) == -9
    assert session.make_callable([total], [x])(1) == [3]


def test_fetches_keep_their_structure(graph):
    pair, x = collections.namedtuple("Pair", "a b"), tf.constant([1])
    sparse = tf.sparse.from_dense(tf.constant([0, 4]))
    session = v1.Session()
    found = session.run({"p": pair(x, tf.no_op()), "t": (tf.constant("é"),), "s": sparse})
    assert (type(found["p"]), found["p"].b, found["t"]) == (pair, None, ("é".encode(),))
    assert plain(session.run(tf.sparse.to_dense(sparse), {sparse: found["s"]})) == [0, 4]
    found["p"].a[0] = 9
    assert session.run(x) == [1]


def test_s3_s4_bad_runs(graph):
    x = feed(shape=[])
    y = -x
    for fetch in (y, y.op):
        with pytest.raises(errors.InvalidArgumentError, match="feed"):
            run(fetch)
    for arguments, kind in [
        ((y, {x: "text"}), ValueError),
        ((y, {x: 2**40}), TypeError),
        ((y, {x: [1, 2]}), ValueError),
        ((y, {x: y}), TypeError),
        ((y, {"absent:0": 1}), TypeError),
        (("Neg:1", {x: 1}), ValueError),
        ((None,), TypeError),
    ]:
        with pytest.raises(kind):
            run(*arguments)
    assert (run([]), run(x, {x: 4})) == ([], 4)


def test_a_feed_replaces_any_tensor_unless_its_value_was_built_on(graph):
    limit, three = tf.constant(2), tf.constant(3)
    default = v1.placeholder_with_default(1, [])
    (end,) = tf.while_loop(lambda i: i < limit + default, lambda i: [i + 1], [0])
    assert run([end, three * 2]) == [3, 6]
    assert run([end, three * 2], {default: 5, three: 4}) == [7, 8]
    with pytest.raises(ValueError, match="cannot be fed"):
        run(end, {limit: 4})


def test_s5_an_absent_device(graph):
    x = tf.constant(1)
    with tf.device("/gpu:7"):
        tf.negative(x, name="pinned")
    with pytest.raises(errors.InvalidArgumentError, match="pinned"):
        run(x)
    assert v1.Session(config=v1.ConfigProto(allow_soft_placement=True)).run("pinned:0") == -1


def test_s6_s10_closing_and_devices():
    with tf.Graph().as_default():
        session = v1.Session()
        with pytest.raises(RuntimeError, match="empty"):
            session.run([])
        tf.constant(4, name="four")
    gc.collect()
    assert session.run("four:0") == 4
    assert [(each.name, each.device_type) for each in session.list_devices()] == [(HOST, "CPU")]
    session.close()
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        session.run("four:0")
    with pytest.raises(TypeError, match="ConfigProto"):
        v1.Session(config=b"\xff")


def test_s7_s8_partial_runs(graph):
    a, b = feed("a", tf.float32), feed("b", tf.float32)
    _, start, step = counter()
    first = a + 1 + step()
    second, session = first + b, v1.Session()
    session.run(start)
    handle = session.partial_run_setup([first, second], [a, b])
    for fetch, feeds in [(-a, {a: 1}), (first, {a: 1, second: 1}), (second, {a: 1})]:
        with pytest.raises(errors.InvalidArgumentError):
            session.partial_run(handle, fetch, feeds)
    assert session.partial_run(handle, first, {a: 1}) == 3
    for fetch, feeds in [(first, {b: 4}), (second, {a: 1, b: 4})]:
        with pytest.raises(errors.InvalidArgumentError, match="already"):
            session.partial_run(handle, fetch, feeds)
    assert session.partial_run(handle, second, {b: 4}) == 7
    with pytest.raises(errors.InvalidArgumentError, match="handle"):
        session.partial_run(handle, second)
    assert session.run(step()) == 2


def test_s11_waiting_timeouts_and_closing(graph):
    queue = ops.FIFOQueueV2(component_types=[tf.int32])
    (taken,) = ops.QueueDequeueV2(handle=queue, component_types=[tf.int32])
    put, session = ops.QueueEnqueueV2(handle=queue, components=[7]), v1.Session()
    with pytest.raises(errors.DeadlineExceededError):
        session.run(taken, options=v1.RunOptions(timeout_in_ms=5))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(session.run, taken)
        session.run(put)
        assert waiting.result(PATIENCE) == 7
        waiting = pool.submit(session.run, taken)
        session.close()
        assert isinstance(waiting.exception(PATIENCE), errors.CancelledError | RuntimeError)


def test_each_session_has_its_own_state_and_keeps_no_feed(graph):
    variable, x = ops.VariableV2(shape=[1], dtype=tf.int32), feed()
    array, session = np.array([1], np.int32), v1.InteractiveSession()
    ops.Assign(ref=variable, value=x).op.run({x: array})
    array[0] = 2
    assert variable.eval() == [1]
    session.close()
    with pytest.raises(ValueError, match="default session"):
        variable.eval()
    with pytest.raises(errors.FailedPreconditionError):
        run(variable)


def test_effects_run_only_when_they_are_needed(graph):
    x, seen = feed(shape=[]), []
    with tf.control_dependencies([tf.debugging.assert_positive(x)]):
        checked = tf.identity(x)

    @tf.function
    def note(x):
        tf.numpy_function(seen.append, [x], [])

    noted = note(x)
    assert (run(-x, {x: -1}), run(checked, {x: 1}), seen) == (1, 1, [])
    with pytest.raises(errors.InvalidArgumentError, match="x > 0"):
        run(checked, {x: -1})
    run(tf.cond(x > 0, lambda: tf.group(noted), tf.no_op), {x: 3})
    assert seen == [3]


def test_the_default_graph_of_a_process():
    program = """if True:
        import threading, headrace as tf
        v1 = tf.compat.v1
        with tf.Graph().as_default() as other:
            x = tf.constant(2)
        v1.disable_eager_execution()
        tf.constant(1)
        v1.reset_default_graph()
        thread = threading.Thread(target=lambda: tf.constant(5, name="five"))
        thread.start(), thread.join()
        print(tf.executing_eagerly(), v1.Session().run("five:0"))
        print(v1.Session(graph=other).run(x + 1))
        """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=PATIENCE)
    assert done.stdout.split() == [b"False", b"5", b"3"], done.stderr


def test_w1_w2_w3_a_loop_is_one_node_of_the_parent(graph):
    a, b = feed("a", shape=[]), feed("b", shape=[])
    ends = tf.while_loop(lambda a, b: a < b, lambda a, b: (a + b + 1, b), (a, b), name="loop")
    assert run(ends, {a: -9, b: 2}) == (3, 2)
    assert all(name.partition("/")[0] == "loop" for name in names(graph)[2:])


def test_w4_loops_nest(graph):
    def outer(a, b):
        _, b = tf.while_loop(lambda i, b: i < 3, lambda i, b: (i + 2, b + 1), (a, b))
        return a + b, b

    assert run(tf.while_loop(lambda a, b: a < 6, outer, (0, 0))) == (8, 3)


@pytest.mark.parametrize("body", [lambda i: [None], lambda i: [i + 0.5], lambda i: [i, i]])
def test_w5_w6_a_failed_loop_adds_no_part_of_itself(graph, body):
    start = feed(shape=[])
    with pytest.raises((TypeError, ValueError)):
        tf.while_loop(lambda i: i < 3, lambda i: body(i), [start])
    assert start.consumers() == []
    assert {each.type for each in graph.get_operations()[1:]} <= {"Const"}


def test_w7_the_gradient_of_a_product(graph):
    x, y = tf.constant(M), tf.constant([[1.0, 0.0], [1.0, 2.0]])
    z, seed = tf.matmul(x, y), np.float32([[1, 2], [0, 1]])
    found = tf.gradients(z, [x, y], grad_ys=seed)
    assert [each.name for each in found] == ["gradients/MatMul:0", "gradients/MatMul_1:0"]
    assert run(found) == [[[1, 5], [0, 2]], [[1, 5], [2, 8]]]
    assert run(tf.gradients([z, z], x)) == [[[2, 6], [2, 6]]]


def test_w8_w9_scopes_of_gradients(graph):
    x, y = tf.constant(3.0), tf.constant(7.0)
    product = x * y
    found = [*tf.gradients(product, x), *tf.gradients(product, y)]
    found += tf.gradients(product, y, name="mul")  # Python gives a name that is taken a number.
    assert [each.name.partition("/")[0] for each in found] == ["gradients", "gradients_1", "mul_1"]
    assert run(found) == [7, 3, 3]


def test_w10_no_gradient(graph):
    x, other = tf.constant([1.0]), tf.constant(2.0)
    with pytest.raises(LookupError, match="PreventGradient"):
        tf.gradients(ops.PreventGradient(input=x), x)
    assert tf.gradients(x * 2, other) == [None]
    assert run(tf.gradients(x * 2, other, unconnected_gradients="zero")) == [0]
    doubled = x * 2
    assert run(tf.gradients(doubled + x, [x, doubled], stop_gradients=doubled)) == [[1], [1]]


@pytest.mark.parametrize("add", [lambda i: tf.add_n([i, tf.constant(1.0)]), lambda i: i + 1])
def test_w11_the_gradient_of_a_loop(graph, add):
    x = feed("x", tf.float32)
    (end,) = tf.while_loop(lambda i: i < 10, lambda i: [add(i)], [x])
    assert run([end, *tf.gradients(end, x)], {x: 0}) == [10, 1]


def test_a_gradient_does_not_run_its_loop_again(graph):
    x, (_, start, step) = tf.constant(2.0), counter()
    body = lambda i, y: (i + 1, y * step() * tf.random.uniform([], 1, 2))  # noqa: E731
    y = tf.while_loop(lambda i, y: i < 3, body, (0, x))[1]
    session = v1.Session()
    session.run(start)
    session.run(y)
    value, first, second = session.run([y, *tf.gradients(y, x), *tf.gradients(y, x)])
    assert first == second == pytest.approx(value / 2)
    assert session.run(step()) == 7


def test_gradients_in_a_traced_function():
    weight = tf.Variable(3.0)

    @tf.function
    def derivatives(x):
        y = tf.cond(x > 0, lambda: x * x, lambda: -x) * weight
        return tf.gradients(y, [x, weight])

    assert plain(derivatives(tf.constant(2.0))) == [12, 4]
    with pytest.raises(RuntimeError, match="GradientTape"):
        tf.gradients(weight * 2, weight)


def test_a_function_keeps_its_own_checks_and_gives_its_effects(graph):
    x = feed(shape=[])
    both = tf.case([(x > 0, lambda: x), (x > 1, lambda: -x)], lambda: x, exclusive=True)
    assert run(both, {x: 1}) == 1
    with pytest.raises(errors.InvalidArgumentError, match="more than one"):
        run(both, {x: 2})
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
    key = tf.constant(1, tf.int64)
    insert, found = table.insert(key, 5), table.lookup(key)
    assert [run(found), run(insert), run(found)] == [-1, None, 5]


def test_a_gradient_inside_a_loop_does_not_ignore_what_is_outside(graph):
    x = tf.constant(3.0)

    def looped(factor):
        return tf.while_loop(lambda a: a < 5, lambda a: [a + tf.gradients(a * factor, x)[0]], [1.0])

    assert run(looped(x)) == [8]
    with pytest.raises(errors.UnimplementedError, match="outside"):
        looped(x * x)
