"""Locks that a forked child can use, whatever other threads were doing at the fork.

A fork copies no other thread, so a lock that one of them held would stay held for ever. Most locks
here guard a value that is whole at every moment, and the child just frees them. The fork waits for
the few that guard work which must not be left half done, for imports, and for NumPy's BLAS.
"""

import _imp
import functools
import importlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

Lock = TypeVar("Lock")
Result = TypeVar("Result")

_LONGEST_WAIT_FOR_IMPORTS = 10.0  # Seconds. A thread may stay inside an import for ever.
_freed: weakref.WeakSet[Any] = weakref.WeakSet()
_awaited: list[Any] = []
_endless_imports: weakref.WeakSet[Any] = weakref.WeakSet()
_forking = threading.local()
_forkers: set[int] = set()  # The threads that are about to fork.
_busy: set[int] = set()  # Those that are in a function which a fork waits for.


def freed(made: Lock) -> Lock:
    """The lock, which a child will find free unless it is its own reentrant one."""
    _freed.add(made)
    return made


def lock() -> "threading.Lock":
    return freed(threading.Lock())


def reentrant_lock() -> "threading.RLock":
    return freed(threading.RLock())


def awaited(made: Lock) -> Lock:
    """The lock, which a fork will wait for."""
    _awaited.append(made)
    return made


def outside_forks(function: Callable[..., Result]) -> Callable[..., Result]:
    """The function, for which a fork will wait. It must wait for no other thread itself."""

    def guarded(*arguments: Any, **options: Any) -> Result:
        thread = threading.get_ident()
        try:
            _busy.add(thread)
            while _forkers and thread not in _forkers:
                _busy.discard(thread)
                time.sleep(0.001)
                _busy.add(thread)
            return function(*arguments, **options)
        finally:
            _busy.discard(thread)

    return guarded


def _foreign_imports() -> list[Any]:
    """The locks of the modules that other threads are importing."""
    references = getattr(importlib._bootstrap, "_module_locks", {})
    found = [reference() for reference in list(references.values())]
    unconcerned = (None, threading.get_ident())
    return [x for x in found if x and x.owner not in unconcerned and x not in _endless_imports]


def _before() -> None:
    """Holds nothing while it waits, since an import or one lock's holder may need another lock."""
    end, _forking.held = time.monotonic() + _LONGEST_WAIT_FOR_IMPORTS, []
    _forkers.add(thread := threading.get_ident())
    while True:
        _imp.acquire_lock()  # No import starts while this is held.
        held = [each for each in _awaited if each.acquire(blocking=False)]
        _forking.held = [_imp.release_lock, *(each.release for each in held)]
        imports = _foreign_imports()
        is_busy = bool(_busy - {thread})
        if len(held) == len(_awaited) and not imports and not is_busy:
            return
        _release()
        if time.monotonic() > end:
            _endless_imports.update(imports)
        for each in _awaited:  # Takes a turn, or busy threads could keep the fork waiting for ever.
            with each:
                pass
        if imports or is_busy:
            time.sleep(0.001)


def _release() -> None:
    while _forking.held:
        _forking.held.pop()()


def _in_parent() -> None:
    _release()
    _forkers.discard(threading.get_ident())


def _in_child() -> None:
    _release()
    _forkers.clear()
    _busy.clear()
    for each in [*_freed, *_property_locks()]:
        if not (hasattr(each, "_is_owned") and each._is_owned()):
            each._at_fork_reinit()


def _property_locks() -> list[Any]:
    """Before Python 3.12, a cached property holds one lock for all instances while it computes."""
    if sys.version_info >= (3, 12):
        return []
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("headrace.")]
    classes = [x for module in modules for x in vars(module).values() if issubclass(type(x), type)]
    members = [member for each in set(classes) for member in vars(each).values()]
    return [vars(each)["lock"] for each in members if type(each) is functools.cached_property]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
