"""Event files, which TensorBoard reads: a record for each Event."""

import contextlib
import itertools
import os
import socket
import threading
import time
import weakref
from typing import Any

from headrace._src.base.errors import OpError, failed_precondition
from headrace._src.formats import messages, records
from headrace._src.fs import files, managing, paths

_serial_numbers = itertools.count()


class _Backlog:
    """The events that are not in the file yet. The file is open only while they are added."""

    def __init__(self, folder: str, name: str, most_waiting: int, longest_wait: float) -> None:
        self._folder, self._path = folder, paths.join(folder, name)
        self._most_waiting, self._longest_wait = most_waiting, longest_wait
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process, self._lock = os.getpid(), threading.RLock()
        self._waiting: list[bytes] = []
        self._timer: threading.Timer | None = None

    def _own_lock(self) -> threading.RLock:
        if self._process != os.getpid():  # What waited at a fork is the parent's to write.
            self._start_afresh()
        return self._lock

    def add(self, event: bytes) -> None:
        with self._own_lock():
            self._waiting.append(records.framed(event))
            if len(self._waiting) > self._most_waiting or self._longest_wait <= 0:
                self.write()
            elif self._timer is None:
                wait = min(self._longest_wait, threading.TIMEOUT_MAX)
                self._timer = threading.Timer(wait, self._write_when_due)
                self._timer.daemon = True
                self._timer.start()

    def _write_when_due(self) -> None:
        # After a failure the events still wait, so the program's next flush reports it.
        with self._own_lock(), contextlib.suppress(OpError):
            self._timer = None
            self.flush()

    def flush(self) -> None:
        with self._own_lock():
            if self._waiting:
                self.write()

    def write(self) -> None:
        chunks = self._waiting
        if is_new := not files.exists(self._path):  # At first, and after someone clears the logs.
            files.make_room(self._folder)
            header = messages.Event(wall_time=time.time(), file_version="brain.Event:2")
            header.source_metadata.writer = "headrace"
            chunks = [records.framed(header.SerializeToString()), *chunks]
        with managing.open_to_write(self._path, appends=not is_new) as file:
            file.append(b"".join(chunks))
        self._waiting = []

    def finish(self) -> None:
        with self._own_lock():
            if self._timer is not None:
                self._timer.cancel()
            self.flush()


class EventFile:
    """A new file in `folder`. Events reach it at the latest when it is dropped or Python ends."""

    def __init__(self, folder: str, suffix: str, most_waiting: int, longest_wait: float) -> None:
        if paths.is_local(folder):  # The program may change its directory later.
            folder = paths.absolute(folder)
        owner = f"{socket.gethostname()}.{os.getpid()}.{next(_serial_numbers)}"
        name = f"events.out.tfevents.{int(time.time()):010}.{owner}{suffix}"
        self._backlog = _Backlog(folder, name, most_waiting, longest_wait)
        self._backlog.write()
        self._finish = weakref.finalize(self, self._backlog.finish)

    @property
    def is_open(self) -> bool:
        return self._finish.alive

    def add(self, event: Any) -> None:
        if not self.is_open:
            raise failed_precondition("the summary writer is closed")
        self._backlog.add(event.SerializeToString())

    def add_now(self, step: int | None, **content: Any) -> None:
        """Add the event with this content and the present time."""
        self.add(messages.Event(wall_time=time.time(), step=step, **content))

    def flush(self) -> None:
        self._backlog.flush()

    def close(self) -> None:
        self.flush()  # If it fails, the writer stays open for another try.
        self._finish()


class Writer:
    """What a summary writer's handle stands for. It has a file from its start to its closing."""

    file: EventFile | None = None
