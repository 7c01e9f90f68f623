"""A timeout, a cancellation and Ctrl-C each end a native call that would take minutes."""

import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import headrace as tf
from headrace._src.engine.updating import Updater
from headrace._src.jit import lookout, plan

v1 = tf.compat.v1
MANY, FEW = 1_000_000, 3
WEIGHTS = np.eye(256, dtype=np.float32) * 1.5
X = np.ones((256, 256), np.float32)


def loop(x, rounds):
    return tf.while_loop(
        lambda i, _: i < rounds, lambda i, x: (i + 1, tf.tanh(x @ WEIGHTS)), (0, x)
    )[1]


def assert_works(call):
    np.testing.assert_allclose(call(FEW), np.tanh(1.5 * np.tanh(1.5 * np.tanh(1.5 * X))), 1e-5)


@pytest.fixture(autouse=True)
def compiling(monkeypatch):
    monkeypatch.setenv("HEADRACE_COMPILE", "always")


@pytest.fixture(params=["model", "function", "session"])
def call(request, tmp_path):
    """Takes the number of rounds and, unless it is a function, a timeout."""
    if request.param == "function":
        function = tf.function(loop)
        return lambda rounds: function(X, tf.constant(rounds))
    with tf.Graph().as_default() as graph:
        x, count = v1.placeholder(tf.float32, X.shape, "x"), v1.placeholder(tf.int32, [], "count")
        y = tf.identity(loop(x, count), "y")
    if request.param == "session":
        session = v1.Session(graph=graph)
        return lambda rounds, timeout=0: session.run(
            y, {x: X, count: rounds}, v1.RunOptions(timeout_in_ms=int(timeout * 1000))
        )
    (path := tmp_path / "loop.pb").write_bytes(graph.as_graph_def().SerializeToString())
    model = tf.load(path, outputs=["y"])
    return lambda rounds, timeout=None: model.with_options(timeout=timeout)(x=X, count=rounds)["y"]


@contextlib.contextmanager
def during_native_call(action):
    """Another thread acts once a call has looked up, and so is deep in native code."""
    patience, actor = lookout.patience, threading.Thread(target=action)

    def looking(context):
        if actor.ident is None:
            actor.start()
        return patience(context)

    with mock.patch.object(lookout, "patience", looking):
        yield
    actor.join()


def ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c(call, interruptible):
    for _ in range(2):
        with during_native_call(ctrl_c), pytest.raises(KeyboardInterrupt):
            call(MANY)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert_works(call)


def test_cancellation(call):
    manager = tf.CancellationManager()

    def cancelled(rounds):
        with manager, pytest.raises(tf.errors.CancelledError):
            call(rounds)

    with during_native_call(manager.start_cancel), ThreadPoolExecutor() as pool:
        pool.submit(cancelled, MANY).result()
    cancelled(0)
    assert_works(call)


@pytest.mark.parametrize("call", ["model", "session"], indirect=True)
def test_timeout(call):
    for _ in range(2):  # The first may run out while it compiles.
        with pytest.raises(tf.errors.DeadlineExceededError):
            call(MANY, 0.1)
    assert_works(lambda rounds: call(rounds, 600))


def test_one_long_step_stops_between_its_tasks(monkeypatch):
    function, manager = tf.function(lambda x: x @ x), tf.CancellationManager()
    monkeypatch.setattr(plan, "patience", lambda _: 1)  # It looks up at once.
    monkeypatch.setattr(
        lookout, "patience", lambda context: manager.start_cancel() or context.remaining()
    )
    monkeypatch.setattr("headrace._src.jit.steps._LONGEST_TASK", 10_000)
    with manager, pytest.raises(tf.errors.CancelledError):
        function(tf.ones([1000, 1000]))
    monkeypatch.undo()
    assert (function(tf.ones([1000, 1000])).numpy() == 1000).all()


def test_looking_up_changes_no_result(call, monkeypatch):
    looks = []
    for module in (plan, lookout):
        monkeypatch.setattr(module, "patience", lambda _: looks.append(1) or 1)
    with tf.CancellationManager():
        assert_works(call)
    assert len(looks) > 2


def training_step():
    first, second = tf.Variable(X), tf.Variable(X)

    @tf.function
    def step(rounds):
        change = tf.sign(loop(first + second, rounds))
        first.assign_add(change)
        second.assign_add(change)

    return step, first, second


def test_stopped_step_changes_no_variable_and_frees_them(interruptible):
    step, first, second = training_step()
    with during_native_call(ctrl_c), pytest.raises(KeyboardInterrupt):
        step(MANY)
    with ThreadPoolExecutor() as pool:
        pool.submit(step, FEW).result()
    assert (first.numpy() == 2).all() and (second.numpy() == 2).all()


def test_ctrl_c_among_the_writes_leaves_a_whole_step(monkeypatch):
    step, first, second = training_step()
    write = Updater._write

    def interrupted(updater, values):
        monkeypatch.setattr(Updater, "_write", write)
        updater._variables[0].write_locked(values[0])
        raise KeyboardInterrupt

    monkeypatch.setattr(Updater, "_write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        step(FEW)
    assert (first.numpy() == 2).all() and (second.numpy() == 2).all()


def test_step_that_waits_for_another_can_be_cancelled():
    (step, first, second), manager = training_step(), tf.CancellationManager()
    step(FEW)

    def waiting():
        with manager, pytest.raises(tf.errors.CancelledError):
            threading.Timer(0.02, manager.start_cancel).start()
            step(FEW)

    with second._state.lock, ThreadPoolExecutor() as pool:
        pool.submit(waiting).result()
    step(FEW)
    assert (first.numpy() == 3).all()
