"""Keeps Python's cycle collector out of work that builds many objects and drops few."""

import contextlib
import gc
import os
from collections.abc import Iterator

_pauses: set[object] = set()


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Or it would walk a growing graph again and again. The first to pause it also resumes it."""
    if not gc.isenabled():
        yield
        return
    _pauses.add(pause := object())
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        _pauses.discard(pause)


def _resume_in_child() -> None:
    if _pauses:  # The thread that would resume it is not there.
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)
