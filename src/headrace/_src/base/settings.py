"""What the environment and the program ask for."""

import os
from pathlib import Path

from headrace._src.base.cores import usable_cores
from headrace._src.base.errors import invalid

COMPILE_MODES = ("auto", "always", "never")


def compile_mode() -> str:
    """When to use native code."""
    mode = os.environ.get("HEADRACE_COMPILE") or "auto"
    if mode not in COMPILE_MODES:
        raise invalid(f"HEADRACE_COMPILE must be auto, always or never, got {mode!r}")
    return mode


class _Threads:
    """What the program asks for."""

    within_op = between_ops = 0
    started = 0  # The size of the pool, once there is one.


threads = _Threads()


def cap_threads(count: int) -> bool:
    """Ask for at most `count` threads. False if another number has started already."""
    before, threads.within_op = threads.within_op, count
    if count == before or threads.started in (0, thread_count()):
        return True
    threads.within_op = before
    return False


def thread_count() -> int:
    """How many threads native code may use: the cores that this process has, or fewer."""
    cores = usable_cores()
    if threads.within_op > 0:
        cores = min(cores, threads.within_op)
    cap = os.environ.get("HEADRACE_THREADS")
    if not cap:
        return cores
    if not cap.isdecimal() or int(cap) < 1:
        raise invalid(f"HEADRACE_THREADS must be a whole number above 0, got {cap!r}")
    return min(cores, int(cap))


def cache_folder() -> Path:
    """Where compiled kernels are kept between runs."""
    if chosen := os.environ.get("HEADRACE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "headrace")
