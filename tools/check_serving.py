"""Use Headrace as a long-running server does: from threads, across forks, and for a long time.

    python tools/check_serving.py [CHECK ...] [--scale FRACTION] [--model PATH]

It prints its figures, and fails on a wrong result, a child that hangs, or memory that grows.
`--model` names a model with one float input for `calls` and `loads`. Memory is read as on Linux.
"""

import argparse
import faulthandler
import gc
import itertools
import os
import sys
import tempfile
import threading
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import headrace as tf

THREADS, WIDTH = 8, 96
MOST_GROWTH = 16  # MB. Arenas come in chunks of 8.
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (WIDTH, WIDTH)).astype(np.float32)
SPEC = tf.TensorSpec([None, WIDTH], tf.float32, "x")


def megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def batch(rows, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, WIDTH)).astype(np.float32)


def network(x, weights):
    return tf.tanh(tf.nn.relu(x @ weights) @ weights)


def expected(x):
    # Without BLAS, whose own threads may hang a fork that comes in the middle of a product.
    hidden = np.maximum(np.einsum("ij,jk", x, WEIGHTS), 0)
    return np.tanh(np.einsum("ij,jk", hidden, WEIGHTS))


class Served:
    """One network as a model, a function and a session, and a training step that counts."""

    def __init__(self, folder):
        module = tf.Module()
        module.weights = tf.Variable(WEIGHTS)
        module.serve = tf.function(lambda x: {"y": network(x, module.weights)})
        self.path = folder / "model"
        tf.saved_model.save(module, self.path, module.serve.get_concrete_function(SPEC))
        self.model = model = tf.load(self.path)
        function = tf.function(lambda x: network(x, module.weights))
        with tf.Graph().as_default():
            fed = tf.compat.v1.placeholder(tf.float32, SPEC.shape)
            fetched, session = network(fed, tf.compat.v1.Variable(WEIGHTS)), tf.compat.v1.Session()
            session.run(tf.compat.v1.global_variables_initializer())
        self.routes = {
            "model": lambda x: model(x)["y"].numpy(),
            "function": lambda x: function(x).numpy(),
            "session": lambda x: session.run(fetched, {fed: x}),
        }
        self.counts = tf.Variable(tf.zeros([128, 128]))
        self.step = tf.function(lambda x: self.counts.assign_add(tf.sign(tf.exp(x))))
        self.counter = tf.monitoring.Counter("/served", "Rounds of calls.").get_cell()

    def call_all(self, rows, seed):
        x = batch(rows, seed)
        want = expected(x)
        for route in self.routes.values():
            np.testing.assert_allclose(route(x), want, atol=1e-5)
        self.step(tf.zeros([128, 128]))
        self.counter.increase_by(1)


def threads(served, options):
    """From the first call on, so that tracing and compiling race too."""
    rounds, before = options.scaled(4000), served.counts.numpy()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda seed: served.call_all((1, 7, 200)[seed % 3], seed), range(rounds)))
    assert (served.counts.numpy() == before + rounds).all(), "an update was lost"
    return f"{rounds} calls of each kind from {THREADS} threads were right"


def forks(served, options):
    """The other threads keep meeting new shapes and functions, so they trace and compile."""
    count, has_ended = options.scaled(200), threading.Event()

    def work(number):
        for seed in itertools.takewhile(lambda _: not has_ended.is_set(), itertools.count()):
            served.call_all(200 if number % 2 else 1 + seed // 4 % 150, seed)
            if number == 0:
                tf.load(served.path)(batch(1))
                tf.monitoring.collect()

    def child(number):
        faulthandler.dump_traceback_later(60, exit=True)
        for rows in [200, 1 + number % 150] * 3:
            served.call_all(rows, number)
        np.testing.assert_allclose(tf.load(served.path)(x := batch(1))["y"], expected(x), atol=1e-5)

    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work, number) for number in range(4)]
        try:
            for number in range(count):
                time.sleep(0.01)
                if (process := os.fork()) == 0:
                    try:
                        child(number)
                        os._exit(0)
                    except BaseException:
                        traceback.print_exc()
                        os._exit(1)
                assert os.waitpid(process, 0)[1] == 0, f"child {number} failed"
        finally:
            has_ended.set()
        for worker in workers:
            worker.result()
    return f"{count} children, forked while 4 threads were calling, were right"


def growth(count, action, allowed=MOST_GROWTH):
    """Memory before and after `count` actions, once a quarter as many have warmed everything."""
    for number in range(count // 4):
        action(number)
    before = megabytes()
    for number in range(count // 4, count // 4 + count):
        action(number)
    after = megabytes()
    assert after - before < allowed, f"memory went from {before:.1f} to {after:.1f} MB"
    return f"{count}: {before:.1f} -> {after:.1f} MB"


def feed_for(model):
    (spec,) = model.inputs.values()
    return np.ones([size or 1 for size in spec.shape], np.float32)


def calls(served, options):
    model, x, zeros = tf.load(options.model or served.path), batch(4), tf.zeros([128, 128])
    feed, timed = feed_for(model), model.with_options(timeout=60)
    actions = {
        "model": lambda _: model(feed),
        "model with a timeout": lambda _: timed(feed),
        "function": lambda _: served.routes["function"](x),
        "session": lambda _: served.routes["session"](x),
        "training step": lambda _: served.step(zeros),
    }
    count = options.scaled(100_000)
    return "".join(f"\n  {name}, {growth(count, each, 2)}" for name, each in actions.items())


def loads(served, options):
    def load_and_drop(_):
        model = tf.load(options.model or served.path)
        for _ in range(4):  # The last calls are native.
            model(feed_for(model))

    return growth(options.scaled(200), load_and_drop)


def shapes(served, options):
    """Every shape is compiled. Sizes stay alike, and so should memory."""
    module = tf.Module()
    module.serve = tf.function(lambda x: network(x, WEIGHTS))
    spec, path = tf.TensorSpec([None, None, WIDTH]), served.path.with_name("any shape")
    tf.saved_model.save(module, path, module.serve.get_concrete_function(spec))
    with mock.patch.dict(os.environ, HEADRACE_COMPILE="always"):
        model, x = tf.load(path), batch(2500)
    every_shape = list(itertools.product(range(1, 51), repeat=2))
    order = np.random.default_rng(0).permutation(len(every_shape))

    def call(number):
        first, second = every_shape[order[number]]
        model(x[: first * second].reshape(first, second, WIDTH))

    return growth(options.scaled(2000), call, 6 * MOST_GROWTH)


def keeping(served, options):
    """Of each hundred results, which are alive together, one is kept."""
    x, kept = batch(200), []

    def keep_one(_):
        kept.append([served.model(x)["y"] for _ in range(100)][50])

    count = options.scaled(400)
    held = count * x.nbytes / 1e6
    return f"{growth(count, keep_one, MOST_GROWTH + 1.5 * held)}, of which {held:.1f} are results"


CHECKS = {each.__name__: each for each in (threads, forks, calls, loads, shapes, keeping)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--scale", type=float, default=1.0, help="a fraction of the full lengths")
    parser.add_argument("--model")
    options = parser.parse_args()
    options.scaled = lambda count: max(round(count * options.scale), 4)
    sys.setswitchinterval(1e-4)  # Threads are then caught in more places.
    with tempfile.TemporaryDirectory() as folder:
        served = Served(Path(folder))
        for name in options.checks or CHECKS:
            print(f"{name}: {CHECKS[name](served, options)}", flush=True)


if __name__ == "__main__":
    main()
