"""Runs engines in turn, each in a process of its own, and keeps each one's best round."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

SECONDS_PER_PROCESS = 600


class Figures(NamedTuple):
    call: float  # Seconds: the 10th percentile, which discounts a busy machine.
    first: float  # Seconds from the start of the process to the first result.
    megabytes: float

    def __str__(self):
        return f"{self.call * 1e3:10.4f} ms   first {self.first:6.2f} s   {self.megabytes:6.0f} MB"


def add_options(parser, rounds, seconds=1.5):
    parser.add_argument("--peers-python", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--seconds", type=float, default=seconds, help="of calls in a round")


def judged(what, figure, most):
    """Print a figure beside its target, and return whether it is met."""
    verdict = "ok" if figure <= most else "MISSED"
    print(f"{what:68}{figure:7.2f}   at most {most:<5} {verdict}", flush=True)
    return figure <= most


def run_once(engine, folder, options, results):
    """The engine's figures, or why there are none. A program's first result is the reference."""
    python = sys.executable if engine == "headrace" else options.peers_python
    command = [python, Path(__file__).with_name("engines.py"), engine, folder, str(options.seconds)]
    started = time.time()
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS_PER_PROCESS)
    except subprocess.TimeoutExpired:
        return f"no result in {SECONDS_PER_PROCESS} s"
    if done.returncode:
        lines = [line for line in done.stderr.splitlines() if line[:1].strip()]
        return "fails: " + (lines or [f"exit status {done.returncode}"])[-1][:110]
    found = json.loads(done.stdout.splitlines()[-1])
    results.append(found.get("result", []))
    if not (found["is_right"] and np.allclose(results[-1], results[0], 1e-3, 0)):
        return "wrong result"
    return Figures(found["call"], found["first_result_at"] - started, found["megabytes"])


def best_of_rounds(engines, folder, options):
    """Each engine's best figures, or why it has none. One bad round is enough for that."""
    results = []
    rounds = [
        [run_once(each, folder, options, results) for each in engines]
        for _ in range(options.rounds)
    ]
    best = {}
    for engine, runs in zip(engines, zip(*rounds, strict=True), strict=True):
        failures = [run for run in runs if isinstance(run, str)]
        best[engine] = failures[0] if failures else Figures(*map(min, zip(*runs, strict=True)))
    return best
