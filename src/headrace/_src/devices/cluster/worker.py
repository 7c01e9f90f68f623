"""The Ray actor behind one task: a table of tensors for each client, and the ops to run on them.

A client sends batches of instructions, which run in order. Each is a pair: the name of a method
of `_Client`, and its arguments. Meetings and cancellations have threads of their own, so they get
through while an op waits.
"""

import os
import pickle
import uuid
from collections.abc import Sequence
from typing import Any

import ray

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError, failed_precondition
from headrace._src.core import cancellation, eager, registry
from headrace._src.core.meetings import LOCAL_BOARD, here
from headrace._src.core.tensor import Tensor, local_task
from headrace._src.devices.cluster import boards, wire


class _Client:
    def __init__(self) -> None:
        # By number: a tensor, an op with its attributes, or the error that was to become either.
        self.table: dict[int, Any] = {}
        self.managers: dict[int, cancellation.CancellationManager] = {}
        self.last_serial = -1
        self.failed_epochs: dict[int, OpError] = {}
        self.news: list[tuple[int, OpError]] = []  # Failed epochs that the client is to hear of.

    def put(self, number: int, sent: Any, dtype: Any) -> None:
        self.table[number] = Tensor(wire.unpacked(sent), dtype)

    def take(self, number: int, exported: Any, task: str, dtype: Any) -> None:
        """A tensor that another worker hands over."""
        try:
            sent = ray.get(exported)
        except ray.exceptions.RayError as error:
            sent = boards.gone(task, error)
        is_error = isinstance(sent, OpError)
        self.table[number] = sent if is_error else Tensor(wire.unpacked(sent), dtype)

    def define(self, number: int, name: str, pickled: bytes) -> None:
        try:
            op = registry.find(name)
            self.table[number] = op, eager.Attrs(op, pickle.loads(pickled))
        except Exception as error:
            self.table[number] = _named(error)

    def release(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self.table.pop(number, None)

    def reseed(self) -> None:
        eager.resources.reset_nodes()

    def run(
        self,
        kind: int,
        inputs: Sequence[int],
        outputs: Sequence[int],
        epoch: Any,
        released: Sequence[int],
    ) -> OpError | None:
        """Run an op, once the numbers in `released` have been freed."""
        table = self.table
        self.release(released)
        defined, found = table[kind], list(map(table.__getitem__, inputs))
        error = self.failed_epochs.get(epoch) or (None if type(defined) is tuple else defined)
        for each in found:
            if error is None and type(each) is not Tensor:
                error = each
        if error is None:
            try:
                table.update(zip(outputs, eager.run(defined[0], found, defined[1]), strict=False))
            except Exception as fault:
                error = _named(fault)
            else:
                return None
        table.update(dict.fromkeys(outputs, error))
        if epoch is not None and epoch not in self.failed_epochs:
            self.failed_epochs[epoch] = error
            self.news.append((epoch, error))
        return error

    def call(self, serial: int, member: Any, board: Any, *arguments: Any) -> Any:
        """Run an op that may wait, be cancelled or meet others. Gives what `describe` does."""
        manager = self.managers.setdefault(serial, cancellation.CancellationManager())
        here.member, here.board = member, board or LOCAL_BOARD
        try:
            with manager:
                error = self.run(*arguments)
        finally:
            here.member, here.board, self.last_serial = None, LOCAL_BOARD, serial
            del self.managers[serial]
        return error or [self.describe(number) for number in arguments[2]]

    def describe(self, number: int) -> Any:
        """The shape, and the value if that is small; or the error in their place."""
        if isinstance(tensor := self.table[number], OpError):
            return tensor
        array = tensor._array
        return array.shape, array if array.nbytes <= wire.SMALL and array.dtype != object else None

    def read(self, number: int) -> Any:
        if isinstance(tensor := self.table[number], OpError):
            return tensor
        if tensor.dtype is dtypes.resource:
            return _named(failed_precondition("a resource cannot leave its task"))
        try:
            return wire.packed(tensor._array)
        except Exception as error:
            return _named(error)

    def count(self) -> int:
        return sum(type(each) is Tensor for each in self.table.values())


def _named(error: Exception) -> OpError:
    return wire.copy_of(wire.portable(error), f"\n  task:   {local_task.name}")


class Worker:
    def __init__(self, task: str) -> None:
        local_task.name, local_task.cpu = task, f"{task}/device:CPU:0"
        boards.own.token = uuid.uuid4().hex
        self._clients: dict[str, _Client] = {}

    def _client(self, name: str) -> _Client:
        return self._clients.get(name) or self._clients.setdefault(name, _Client())

    def perform(self, batch: Any) -> Any:
        """What the last instruction gives, and the epochs that have failed."""
        name, instructions = wire.content(batch)
        client, result = self._client(name), None
        for method, arguments in instructions:
            result = getattr(client, method)(*arguments)
        news, client.news = client.news, []
        return wire.message((result, news), getattr(result, "nbytes", 0) <= wire.SMALL)

    def export(self, name: str, number: int) -> Any:
        return self._client(name).read(number)

    def forget(self, name: str) -> None:
        self._clients.pop(name, None)

    @ray.method(concurrency_group="control")
    def identify(self) -> tuple[int, str]:
        return os.getpid(), boards.own.token

    @ray.method(concurrency_group="control")
    def cancel(self, name: str, serial: int) -> None:
        if serial > (client := self._client(name)).last_serial:  # It may not have begun yet.
            client.managers.setdefault(serial, cancellation.CancellationManager()).start_cancel()

    @ray.method(concurrency_group="meetings")
    def meet(self, method: str, arguments: Sequence[Any]) -> Any:
        try:
            return getattr(LOCAL_BOARD, method)(*arguments)
        except OpError as error:
            return error
