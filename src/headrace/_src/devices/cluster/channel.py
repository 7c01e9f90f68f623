"""A client's line to one worker. A call to Ray costs as much as fifty ops, so ops are batched."""

import collections
import contextlib
import itertools
import threading
import time
import uuid
from typing import Any, NamedTuple

import ray

from headrace._src.base.errors import OpError, cancelled
from headrace._src.core import cancellation
from headrace._src.devices.cluster import wire
from headrace._src.devices.cluster.boards import gone, lost_channels
from headrace._src.devices.cluster.ray_runtime import gate

_LARGEST_BATCH = 256  # Instructions.
_MOST_UNDER_WAY = 8  # Batches. A caller that runs further ahead has to wait.
_PATIENCE = 0.02  # Seconds between two looks at whether a wait has been cancelled.
_GRACE = 2.0  # Seconds for which a cancelled op is still waited for.


class Slot:
    """A place in the worker's table, which is freed when this object goes."""

    __slots__ = ("_released", "is_sent", "number", "value")

    def __init__(self, channel: "Channel", value: Any = None) -> None:
        self.number, self._released = next(channel.numbers), channel.released
        self.value = value  # A tensor's array, if the client has it.
        self.is_sent = value is None

    def __del__(self) -> None:
        self._released.append(self.number)  # It takes no lock: this may be inside any other call.


class _Batch(NamedTuple):
    reply: Any
    queues: dict[int, Any]  # The executor of each epoch in it.
    calls: list[tuple[int, Any]]  # Each serial number, with the test of whether to cancel it.


class Channel:
    """Hold `lock` from the first `add` for an op to its last, and to `send` for its reply."""

    def __init__(self, actor: Any, task: str) -> None:
        self.actor, self.task = actor, task
        self.name = uuid.uuid4().hex
        self.lock = threading.RLock()
        self.numbers = itertools.count()
        self.released: collections.deque[int] = collections.deque()
        self.lost: OpError | None = None
        self.queues: dict[int, Any] = {}
        self.calls: list[tuple[int, Any]] = []
        self._instructions: list[tuple[str, Any]] = []
        self._is_plain = True
        self._perform = actor.perform.remote
        self._under_way: collections.deque[_Batch] = collections.deque()
        self._reaping = threading.Lock()

    def check(self) -> None:
        if self.lost is not None:
            raise wire.copy_of(self.lost)

    def add(self, method: str, *arguments: Any, is_plain: bool = True) -> None:
        """One that holds a large array, or a reference of Ray's, is not plain."""
        self._instructions.append((method, arguments))
        if not is_plain:
            self._is_plain = False

    def take_released(self) -> list[int]:
        """Whatever uses these slots has been added, since its caller held them until then."""
        released, numbers = self.released, []
        while released:
            numbers.append(released.popleft())
        return numbers

    def send(self, is_awaited: bool = False) -> Any:
        """Send what has been added. Gives the reply to come."""
        self.check()
        batch = wire.message((self.name, self._instructions), self._is_plain)
        self._instructions, self._is_plain = [], True
        reply = self._perform(batch)
        if self.queues or not is_awaited:
            self._under_way.append(_Batch(reply, self.queues, self.calls))
            self.queues, self.calls = {}, []
        return reply

    def flush(self) -> None:
        with self.lock:
            if self._instructions:
                self.send()

    def keep_pace(self, is_urgent: bool) -> None:
        if is_urgent or len(self._instructions) >= _LARGEST_BATCH:
            self.flush()
            while len(self._under_way) > _MOST_UNDER_WAY:
                self._reap(_PATIENCE)

    def ask(self, *instruction: Any) -> Any:
        """What an instruction gives, once those before it have run."""
        with self.lock:
            self.add(*instruction)
            reply = self.send(is_awaited=True)
        return self.wait(reply)

    def wait(self, reply: Any, serial: int | None = None) -> Any:
        """What the batch's last instruction gives. `serial` is its number, if it is a call."""
        end = None
        try:
            while (answer := self._answer(reply, _PATIENCE)) is None:
                self.check()
                if end is None and any(x.is_cancelled for x in cancellation.entered.managers):
                    end = time.monotonic() + (0 if serial is None else _GRACE)
                    self._cancel(serial)
                if end is not None and time.monotonic() >= end:
                    raise cancelled("the call was cancelled")
        except KeyboardInterrupt:
            self._cancel(serial)
            raise
        if answer[1]:  # The executors must know of a failure before their caller does.
            while self._under_way and self._reap(0):
                pass
        if isinstance(answer[0], OpError):
            raise wire.copy_of(answer[0])
        return answer[0]

    def _answer(self, reply: Any, timeout: float) -> Any:
        if self.lost is None:
            try:
                with gate:
                    return wire.content(ray.get(reply, timeout=timeout))
            except ray.exceptions.GetTimeoutError:
                return None
            except ray.exceptions.RayError as error:
                self.lose(error)
        return self.lost, []

    def _cancel(self, serial: int | None) -> None:
        with self.lock:
            if serial is not None and self.lost is None:
                self.actor.cancel.remote(self.name, serial)

    def _reap(self, timeout: float) -> bool:
        """Take in the oldest reply, if it comes in time."""
        with self._reaping:
            if not self._under_way:
                return False
            batch = self._under_way[0]
            if (answer := self._answer(batch.reply, timeout)) is None:
                return False
            news = answer[1] if self.lost is None else [(x, self.lost) for x in batch.queues]
            for epoch, error in news:
                batch.queues[epoch].fail(wire.copy_of(error), epoch)
            self._under_way.popleft()
            return True

    def settle(self) -> None:
        """Wait for every op that has been added. Their executors then know how they ended."""
        self._send_rest()
        while self._under_way:
            self._reap(_PATIENCE)

    def _send_rest(self) -> None:
        with self.lock:
            if self.lost is None:
                if numbers := self.take_released():
                    self.add("release", numbers)
                with contextlib.suppress(OpError):  # Another thread has just found it lost.
                    self.flush()
            if self.lost is not None and (self._instructions or self.released):
                self._under_way.append(_Batch(None, self.queues, []))
                self._instructions, self.queues = [], {}
                self.released.clear()

    def tick(self) -> None:
        """Do what nobody is waiting for."""
        self._send_rest()
        while self._under_way and self._reap(0):
            pass
        for batch in self._under_way.copy():
            for call in batch.calls.copy():
                if call[1]():
                    self._cancel(call[0])
                    batch.calls.remove(call)

    def lose(self, reason: Any) -> None:
        if self.lost is None:
            lost_channels.append(self.name)
            self.lost = gone(self.task, reason)
