"""Runs several tasks at once. The first that fails cancels the others, and its error is raised."""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.base.errors import CancelledError
from headrace._src.core import cancellation
from headrace._src.core.meetings import here

_LONGEST_WAIT = 0.1  # Seconds. On some systems a wait does not wake for Ctrl-C.
_MOST_IDLE = 64

_Inbox = queue.SimpleQueue[Any]
_idle: list[_Inbox] = []  # One for each thread that waits for a task.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # A fork copies no threads.


def _work(inbox: _Inbox) -> None:
    while (task := inbox.get()) is not None:
        task[0]._run(*task[1:])
        del task  # It holds tensors.


def _hired() -> _Inbox:
    try:
        return _idle.pop()
    except IndexError:
        inbox = _Inbox()
        threading.Thread(target=_work, args=(inbox,), name="headrace-device", daemon=True).start()
        return inbox


class Crew:
    """Starts each task on a thread of its own. They can be cancelled as the caller can."""

    def __init__(self, tasks: Sequence[Callable[[], Any]]) -> None:
        self._manager = cancellation.CancellationManager()
        self._managers = (*cancellation.entered.managers, self._manager)
        self._member = here.member
        self._results: list[Any] = [None] * len(tasks)
        self._errors: list[BaseException] = []
        self._finished = _Inbox()
        self._inboxes = [_hired() for _ in tasks]
        for index, (inbox, task) in enumerate(zip(self._inboxes, tasks, strict=True)):
            inbox.put((self, index, task))

    def _run(self, index: int, task: Callable[[], Any]) -> None:
        cancellation.entered.managers, here.member, here.device = self._managers, self._member, ""
        try:
            self._results[index] = task()
        except BaseException as error:
            self._errors.append(error)
            self._manager.start_cancel()
        here.member = None
        self._finished.put(index)

    def join(self) -> list[Any]:
        """Each task's result, once all have ended."""
        try:
            for _ in self._inboxes:
                while not self._has_news():
                    pass
        except BaseException:  # After Ctrl-C, the threads end when their tasks do.
            self._manager.start_cancel()
            for inbox in self._inboxes:
                inbox.put(None)
            raise
        for inbox in reversed(self._inboxes):
            _idle.append(inbox) if len(_idle) < _MOST_IDLE else inbox.put(None)
        results, errors, self._results, self._errors = self._results, self._errors, [], []
        if errors:
            raise next((x for x in errors if not isinstance(x, CancelledError)), errors[0])
        return results

    def _has_news(self) -> bool:
        try:
            self._finished.get(timeout=_LONGEST_WAIT)
        except queue.Empty:
            return False
        return True
