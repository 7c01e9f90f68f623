"""Measure what ten times the nodes, batch or sequence costs, and what a stream of new shapes does.

Loading and planning are in processor time, with the kernels compiled beforehand. The exit status
is 1 where a target is missed.
"""

import gc
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from engines import peak_megabytes
from rounds import judged

import headrace as tf

MOST = 15  # "About ten times", with room for caches that the larger one outgrows.
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return (RANDOM.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))).astype(np.float32)


def deep(x, layers):
    for _ in range(layers):
        x = x + tf.tanh(x @ normal(32, 32) + normal(32))
    return x


def wide(x, branches):
    return tf.concat([tf.nn.relu(x @ normal(32, 8)) for _ in range(branches)], 1)


def interrupted(x, layers):
    """Compiled runs, with an op between each two that stays on NumPy."""
    for _ in range(layers):
        x = tf.cumsum(tf.sigmoid(x @ normal(32, 32)) - 0.5)
    return x


def convolutional(x):
    for depth, width in (3, 24), (24, 48), (48, 48):
        x = tf.nn.relu(tf.nn.conv2d(x, normal(3, 3, depth, width), 1, "SAME") + normal(width))
        x = tf.nn.max_pool2d(x, 2, 2, "SAME")
    return tf.nn.softmax(tf.reduce_mean(x, [1, 2]) @ normal(48, 10))


def recurrent(x):
    forward, around = normal(32, 96), normal(96, 96)
    return tf.scan(lambda state, row: tf.tanh(row @ forward + state @ around), x, tf.zeros([4, 96]))


def written(folder, build, shape):
    with tf.Graph().as_default() as graph:
        tf.identity(build(tf.compat.v1.placeholder(tf.float32, shape, "x")), "y")
    (path := Path(folder, "model.pb")).write_bytes(graph.as_graph_def().SerializeToString())
    return path


def timed(clock, call, *arguments):
    start = clock()
    return call(*arguments), clock() - start


def one_try(path, x):
    gc.collect()
    model, loading = timed(time.process_time, tf.load, path, ["x:0"], ["y:0"])
    _, planning = timed(time.thread_time, model, x)
    return loading, planning, min(timed(time.perf_counter, model, x)[1] for _ in range(40))


def costs(path, shape):
    """The least of a few tries at loading, at planning with the first call, and at a later call."""
    return np.min([one_try(path, normal(*shape)) for _ in range(3)], 0)


def compared(what, small, large):
    for stage, few, many in zip(("loading", "planning", "a call"), small, large, strict=True):
        times = f"{few * 1e3:.3g} to {many * 1e3:.4g} ms"
        yield judged(f"ten times {what}: {stage}, {times}", many / few, MOST)


def tenfold(folder):
    for build, count in (deep, 100), (wide, 100), (interrupted, 40):
        paths = (
            written(folder, lambda x, n=n: build(x, n), (8, 32))  # noqa: B023
            for n in (count, 10 * count)
        )
        yield from compared(f"the nodes, {build.__name__}", *(costs(at, (8, 32)) for at in paths))
    for what, build, count, rest in (
        ("the batch", convolutional, 4, (48, 48, 3)),
        ("the sequence", recurrent, 300, (4, 32)),
    ):
        path = written(folder, build, (None, *rest))
        yield from compared(what, *(costs(path, (n, *rest)) for n in (count, 10 * count)))


def stream(folder, count=150):
    """Every shape is new. The first two thirds fill the caches, and the last must add little."""
    model = tf.load(written(folder, convolutional, (None, None, None, 3)), ["x:0"], ["y:0"])
    shapes = RANDOM.permutation([(n, h, w, 3) for n in (1, 2) for h, w in np.ndindex(30, 30)])
    compiled, marks = tf.monitoring.CounterReader("/headrace/kernel_cache"), []
    for third in np.split(shapes[: 3 * count] + np.array([0, 30, 30, 0]), 3):
        for shape in third:
            model(np.zeros(shape, np.float32))
        marks.append(np.array([compiled.read("miss"), peak_megabytes()]))
    kernels, megabytes = marks[2] - marks[1]
    yield judged(f"{count} more new shapes: kernels compiled for each", kernels / count, 0.1)
    yield judged(f"{count} more new shapes: megabytes added to the peak", megabytes, 30)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HEADRACE_COMPILE="always", HEADRACE_CACHE=str(Path(folder, "cache")))
        met = [*stream(folder), *tenfold(folder)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
