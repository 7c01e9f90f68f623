"""Eager contexts and their functions."""

import dataclasses
import threading
import weakref
from collections.abc import Callable
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.capi.bindings.device_lists import DeviceList
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import lib
from headrace._src.capi.values import fill_buffer, parse
from headrace._src.core.cpus import home_of
from headrace._src.core.devices import Device
from headrace._src.core.eager import MOST_REMEMBERED
from headrace._src.session.eager_context import EagerContext

_POLICIES = ("explicit", "warn", "silent", "silent_for_int32")


@dataclasses.dataclass
class ContextOptions:
    config: Any = None
    is_asynchronous: bool = False
    policy: str = "silent"


class Context(EagerContext):
    number = 0  # Its handle.

    def __init__(self, config: Any, is_asynchronous: bool, policy: str) -> None:
        super().__init__(config, is_asynchronous, policy)
        self.custom_devices: dict[str, Any] = {}
        self.described = threading.local()  # Its `op` is the last EagerOp that a thread has run.
        self.endings: list[Callable[[], None]] = []

    def device(self, name: str, is_exact: bool = True) -> Device:
        return self.custom_devices.get(name) or super().device(name, is_exact)

    def destination(self, op: Any) -> str:
        """The device to ask for. A custom one may claim or turn down an op on its tensors."""
        self.described.op = weakref.ref(op)
        homes = {home for each in op.inputs if (home := home_of(each.tensor)).is_custom}
        if op.device in self.custom_devices or len(homes) != 1:
            return op.device
        return homes.pop().destination(op)  # type: ignore[attr-defined]

    def remember(self, key: Any, prepared: Any) -> Any:
        if len(self.cache) >= MOST_REMEMBERED:
            self.cache.clear()
        self.cache[key] = prepared
        return prepared

    def close(self) -> None:
        lib.headrace_clear_allowances()
        super().close()
        while self.endings:
            self.endings.pop()()


def _policy(number: int) -> str:
    if not 0 <= number < len(_POLICIES):
        raise invalid(f"there is no placement policy with the number {number}")
    return _POLICIES[number]


TFE_NewContextOptions = ContextOptions


def TFE_ContextOptionsSetConfig(options: ContextOptions, proto: bytes) -> None:
    options.config = parse("ConfigProto", proto)


def TFE_ContextOptionsSetAsync(options: ContextOptions, enable: int) -> None:
    options.is_asynchronous = bool(enable)


def TFE_ContextOptionsSetDevicePlacementPolicy(options: ContextOptions, policy: int) -> None:
    options.policy = _policy(policy)


def TFE_NewContext(options: ContextOptions) -> int:
    context = Context(options.config, options.is_asynchronous, options.policy)
    context.number = HANDLES["TFE_Context"].add(context)
    return context.number


def TFE_DeleteContext(context: Context) -> None:
    context.close()


def TFE_ContextListDevices(context: Context) -> DeviceList:
    return DeviceList(context.device_names())


def TFE_ContextClearCaches(context: Context) -> None:
    context.clear_caches()


def TFE_ContextSetThreadLocalDevicePlacementPolicy(context: Context, policy: int) -> None:
    context.thread.policy = _policy(policy)


def TFE_ContextGetDevicePlacementPolicy(context: Context) -> int:
    return _POLICIES.index(context.policy)


def TFE_ContextAddFunctionDef(context: Context, serialized: bytes) -> None:
    context.add_function(parse("FunctionDef", serialized))


def TFE_ContextAddFunction(context: Context, function: Any) -> None:
    context.add_function(function.definition)


def TFE_ContextRemoveFunction(context: Context, name: str) -> None:
    context.remove_function(name)


def TFE_ContextHasFunction(context: Context, name: str) -> bool:
    return name in context.library.definitions


def TFE_ContextEnableRunMetadata(context: Context) -> None:
    context.called = {} if context.called is None else context.called


def TFE_ContextDisableRunMetadata(context: Context) -> None:
    context.called = None


def TFE_ContextExportRunMetadata(context: Context, buffer: Any) -> None:
    fill_buffer(buffer, context.take_run_metadata())


def TFE_ContextStartStep(context: Context) -> None:
    """Steps bound the life of TF1's stacks and TensorArrays. Ours end with their last handle."""


TFE_ContextEndStep = TFE_ContextStartStep
