"""Measure how Headrace shares a machine: its threads, an idle model, and two processes at once.

The exit status is 1 where a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import engines
from rounds import judged

WAYS = "HEADRACE_THREADS=1", "tf.config.threading with 1", "an affinity of one core"
SECONDS = 1.5


def serve(folder, way):
    """For each line that it reads, call the model or rest, and print the times of that."""
    if way == WAYS[0]:
        os.environ["HEADRACE_THREADS"] = "1"
    elif way == WAYS[1]:
        import headrace

        headrace.config.threading.set_intra_op_parallelism_threads(1)
    elif way == WAYS[2]:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    call = engines.headrace(folder, *engines.read_case(folder))
    for line in sys.stdin:
        for _ in range(engines.WARM_UP_CALLS):
            call()
        start, processor, calls = time.perf_counter(), time.process_time(), 0
        if line.strip() == "rest":
            time.sleep(SECONDS)
        while time.perf_counter() < start + SECONDS:
            call()
            calls += 1
        seconds = time.perf_counter() - start
        cores = (time.process_time() - processor) / seconds
        print(json.dumps({"call": seconds / max(calls, 1), "cores": cores}), flush=True)


def started(folder, way="all cores"):
    command = [sys.executable, __file__, folder, "--serve", way]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask(processes, what):
    for process in processes:
        print(what, file=process.stdin, flush=True)
    return [json.loads(process.stdout.readline()) for process in processes]


def verdicts(folder):
    for way in WAYS[: None if hasattr(os, "sched_setaffinity") else -1]:
        with started(folder, way) as process:
            yield judged(f"cores busy under {way}", ask([process], "call")[0]["cores"], 1.05)
    with started(folder) as first, started(folder) as second:
        resting = max(each["cores"] for each in ask([first, second], "rest"))
        yield judged("cores busy after the last call", resting, 0.01)
        ratios = []
        for _ in range(3):
            (alone,), together = ask([first], "call"), ask([first, second], "call")
            ratios.append(max(each["call"] for each in together) / alone["call"])
        yield judged("the mean call beside a second process, over alone", sorted(ratios)[1], 2.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders that make_models.py wrote")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(*options.cases, options.serve)
    met = []
    for folder in options.cases:
        print(folder.name)
        met += verdicts(folder)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
