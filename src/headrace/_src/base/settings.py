"""What the environment variables ask for."""

import os
from pathlib import Path

from headrace._src.base.errors import invalid

COMPILE_MODES = ("auto", "always", "never")


def compile_mode() -> str:
    """When to use native code."""
    mode = os.environ.get("HEADRACE_COMPILE") or "auto"
    if mode not in COMPILE_MODES:
        raise invalid(f"HEADRACE_COMPILE must be auto, always or never, got {mode!r}")
    return mode


def thread_count() -> int:
    """How many threads native code may use: the cores that this process has, or fewer."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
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
