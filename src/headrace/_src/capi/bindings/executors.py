"""Executors and cancellation."""

import itertools
import threading
from typing import Any, NamedTuple

from headrace._src.capi.bindings.eager_contexts import Context
from headrace._src.capi.bindings.eager_ops import EagerOp
from headrace._src.capi.values import present
from headrace._src.core.cancellation import CancellationManager
from headrace._src.core.executors import Executor


class ExecutorHandle(NamedTuple):
    executor: Executor
    is_owner: bool


def TFE_NewExecutor(is_asynchronous: bool, streams: bool, most_in_flight: int) -> ExecutorHandle:
    """The last two only tune how far a caller may run ahead."""
    return ExecutorHandle(Executor(is_asynchronous), is_owner=True)


def TFE_DeleteExecutor(handle: ExecutorHandle) -> None:
    if handle.is_owner:
        handle.executor.wait()


def TFE_ExecutorIsAsync(handle: ExecutorHandle) -> bool:
    return handle.executor.asynchronous


def TFE_ExecutorWaitForAllPendingNodes(handle: ExecutorHandle) -> None:
    handle.executor.wait()


def TFE_ExecutorClearError(handle: ExecutorHandle) -> None:
    handle.executor.clear_error()


def TFE_ContextSetExecutorForThread(context: Context, handle: ExecutorHandle) -> None:
    context.thread.executor = handle.executor


def TFE_ContextGetExecutorForThread(context: Context) -> ExecutorHandle:
    return ExecutorHandle(context.executor, is_owner=False)


def TFE_ContextAsyncWait(context: Context) -> None:
    """As in TensorFlow, the error that it reports is then cleared."""
    executors = context._executor, context.executor
    try:
        for each in executors:
            each.wait()
    finally:
        for each in executors:
            each.clear_error()


class Manager(CancellationManager):
    """It also calls C functions when it is cancelled."""

    def __init__(self) -> None:
        super().__init__()
        self.new_token = itertools.count().__next__
        self.callbacks: dict[int, tuple[Any, Any]] = {}
        self.canceller: int | None = None  # The thread that is running the callbacks.
        self.ended, self.lock = threading.Event(), threading.Lock()


TFE_NewCancellationManager = Manager


def TFE_CancellationManagerStartCancel(manager: Manager) -> None:
    with manager.lock:
        if manager.is_cancelled:
            return
        manager.start_cancel()
        callbacks, manager.callbacks = manager.callbacks, {}
        manager.canceller = threading.get_ident()
    for function, argument in callbacks.values():
        function(argument)
    manager.ended.set()


def TFE_DeleteCancellationManager(manager: Manager) -> None:
    if manager.callbacks:  # As in TensorFlow, those who still listen are told.
        TFE_CancellationManagerStartCancel(manager)


def TFE_CancellationManagerIsCancelled(manager: Manager) -> bool:
    return manager.ended.is_set()


def TFE_CancellationManagerIsCancelling(manager: Manager) -> bool:
    return manager.is_cancelled and not manager.ended.is_set()


def TFE_CancellationManagerGetToken(manager: Manager) -> int:
    return manager.new_token()


def TFE_CancellationManagerRegisterCallback(
    manager: Manager, token: int, callback: Any, name: str | None
) -> bool:
    entry = present(callback[0].callback, "the callback"), callback.context
    with manager.lock:
        if not manager.is_cancelled:
            manager.callbacks[token] = entry
        return not manager.is_cancelled


def TFE_CancellationManagerTryDeregisterCallback(manager: Manager, token: int) -> bool:
    with manager.lock:
        manager.callbacks.pop(token, None)
        return not manager.is_cancelled


def TFE_CancellationManagerDeregisterCallback(manager: Manager, token: int) -> bool:
    """Once it returns, the callback is not running, so the caller may free what that uses."""
    is_in_time = TFE_CancellationManagerTryDeregisterCallback(manager, token)
    if not is_in_time and manager.canceller != threading.get_ident():
        manager.ended.wait()
    return is_in_time


def TFE_OpSetCancellationManager(op: EagerOp, manager: Manager | None) -> None:
    op.cancellation = manager
