"""Remote ops on Ray beside TensorFlow's gRPC workers, all on this machine.

TensorFlow's workers listen on every interface, so give them none but loopback:

    unshare -rn sh -c 'ip link set lo up && python benchmarks/cluster.py'
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np

import headrace as hr

ROUNDS = 5
TASK = "/job:worker/replica:0/task:0/device:CPU:0"
SERVER = """
import json, sys, tensorflow as tf
tf.distribute.Server(json.loads(sys.argv[1]), "worker", 0, "grpc").join()
"""


@contextlib.contextmanager
def tensorflow_worker():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        jobs = {"worker": [f"127.0.0.1:{probe.getsockname()[1]}"]}
    server = subprocess.Popen([sys.executable, "-c", SERVER, json.dumps(jobs)])
    try:
        import tensorflow as tf

        tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(jobs))
        yield tf
    finally:
        server.kill()
        server.wait()


def typical(times):
    """The 10th percentile, which discounts a busy machine."""
    return np.percentile(times, 10)


def asynchronous(tf):
    return hr.Executor(asynchronous=True) if tf is hr else tf.experimental.async_scope()


def round_trip(tf, count=100):
    """Seconds for an op on a tensor that the worker has, and for reading its result."""
    times = []
    with tf.device(TASK):
        x = tf.ones([4]) + 1
        for _ in range(count):
            start = time.perf_counter()
            (x + x).numpy()
            times.append(time.perf_counter() - start)
    return typical(times)


def queued(tf, scope=contextlib.nullcontext):
    """Seconds for each op of a chain, of which only the end is read."""
    count = 5_000 if tf is hr else 500
    with tf.device(TASK):
        x = one = tf.ones([4]) + 0
        start = time.perf_counter()
        with scope():
            for _ in range(count):
                x = x + one
        assert x.numpy()[0] == count + 1
        return (time.perf_counter() - start) / count


def best_of(work, tf):
    """For Headrace and for TensorFlow, taking turns so that both meet the same noise."""
    rounds = [(work(hr), work(tf)) for _ in range(ROUNDS)]
    return [min(column) for column in zip(*rounds, strict=True)]


def on_workers(device, size, call, count):
    """Seconds for a call on parallel tensors of this many bytes."""
    times = []
    with device:
        x = hr.ones([size // 4]) + 0
        for _ in range(count):
            start = time.perf_counter()
            call(x)
            times.append(time.perf_counter() - start)
    return typical(times)


def main():
    with hr.cluster.connect({"worker": 2}) as cluster:
        with tensorflow_worker() as tf:
            ours, theirs = best_of(round_trip, tf)
            print(
                f"round trip: {ours * 1e6:.0f} us, TensorFlow {theirs * 1e6:.0f} us: "
                f"{ours / theirs:.2f} times as long (target: at most 1.5)"
            )
            for label, work in [
                ("", queued),
                (", asynchronous", lambda tf: queued(tf, lambda: asynchronous(tf))),
            ]:
                ours, theirs = best_of(work, tf)
                print(
                    f"queued ops{label}: {1 / ours:,.0f} a second, TensorFlow {1 / theirs:,.0f}: "
                    f"{theirs / ours:.1f} times as many (target: at least 10)"
                )
        device = hr.ParallelDevice([worker.name for worker in cluster.workers])
        for label, size, call, count in [
            ("a function on both workers", 16, hr.function(lambda x: x + 1), 100),
            ("all-reduce of 16 bytes", 16, hr.collective.all_reduce, 100),
            ("all-reduce of 25 MB", 25_000_000, hr.collective.all_reduce, 15),
        ]:
            print(f"{label}: {on_workers(device, size, call, count) * 1e3:.1f} ms")
        array, times = np.ones(25_000_000 // 4, np.float32), []
        for _ in range(7):
            start = time.perf_counter()
            with hr.device(TASK):
                hr.identity(array).numpy()
            times.append(time.perf_counter() - start)
        print(f"25 MB to a worker and back: {typical(times) * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
