"""The devices that there are, and which one a full or partial name stands for."""

import functools
import importlib
from collections.abc import Iterable
from typing import Any

from headrace._src.base import forks
from headrace._src.base.errors import already_exists, invalid
from headrace._src.base.registration import Registration
from headrace._src.core import device_names
from headrace._src.core.cpus import HOST_DEVICE, cpu
from headrace._src.core.device_names import TASK_FIELDS, parts_of, task_of
from headrace._src.core.devices import Device
from headrace._src.core.tensor import local_task

# For each other type of device in this process, a module that is imported at its first mention. It
# has `count_devices(device_type)`, which starts nothing, and `start_device(device_type, index)`.
PROVIDERS = dict.fromkeys(("XLA_CPU", "GPU"), "headrace._src.devices.xla")
VIRTUAL = ("XLA_CPU",)  # No hardware of their own, so a list of that has them only if asked.


class _State:
    cpu_count = 1
    is_soft = True  # Whether a task's CPU stands in for a device that the task lacks.
    hidden: frozenset[str] = frozenset()  # Types.
    remote: tuple[Device, ...] = ()


state = _State()
_lock = forks.reentrant_lock()
_added: dict[str, Device] = {}
_started: dict[tuple[str, int], Device] = {}


def configure(**settings: Any) -> None:
    """Change `state`."""
    with _lock:
        vars(state).update(settings)
        resolve.cache_clear()


def set_cluster(task: str, remote: Iterable[Device]) -> None:
    """Name this process's task, and say which devices other tasks have."""
    local_task.name, local_task.cpu = task, f"{task}/device:CPU:0"
    configure(remote=tuple(remote))


def add(device: Device) -> Registration:
    name = device.name
    with _lock:
        if _exact(name, may_start=False):
            raise already_exists(f"there is already a device named {name}")
        _added[name] = device
        configure()

    def undo() -> None:
        del _added[name]
        configure()

    return Registration(undo)


def count_of(device_type: str) -> int:
    """How many devices of this type the process has, apart from those that were added."""
    if device_type not in PROVIDERS:
        return state.cpu_count if device_type == "CPU" else 0
    return importlib.import_module(PROVIDERS[device_type]).count_devices(device_type)


def local_types(device_type: str | None = None) -> list[str]:
    """The types that a list of the hardware of this type, or of any, shows."""
    kinds = ["CPU", *PROVIDERS]
    return [x for x in kinds if x == device_type or (device_type is None and x not in VIRTUAL)]


def names(device_type: str | None = None) -> list[str]:
    """The full names, but for those of custom devices. It starts no device."""
    local = [
        f"{local_task.name}/device:{kind}:{index}"
        for kind in local_types(device_type)
        if kind not in state.hidden
        for index in range(count_of(kind))
    ]
    others = [each for each in (*_added.values(), *state.remote) if not each.is_custom]
    return local + [each.name for each in others if device_type in (None, each.device_type)]


def is_custom(name: str) -> bool:
    return name in _added and _added[name].is_custom


def _exact(name: str, may_start: bool = True) -> Any:
    """The device with this full name, or None. If it may not be started, whether there is one."""
    for device in (*_added.values(), *state.remote):
        if device.name == name:
            return device
    parts = parts_of(name)
    kind, index = parts["type"], int(parts["index"])
    if task_of(name) != local_task.name or kind in state.hidden or index >= count_of(kind):
        return None
    if kind == "CPU" or not may_start:
        return cpu(index) if may_start else True
    with _lock:
        if (kind, index) not in _started:
            provider = importlib.import_module(PROVIDERS[kind])
            _started[kind, index] = provider.start_device(kind, index)
    return _started[kind, index]


def completed(name: str) -> str:
    """The full name. What is left open is this process's, or else the first that fits."""
    parts = parts_of(name)
    asked = {field: parts[field] for field in TASK_FIELDS if field in parts}
    own = parts_of(local_task.name)
    tasks = [own, *(parts_of(task_of(each.name)) for each in (*state.remote, *_added.values()))]
    task = next((each for each in tasks if asked.items() <= each.items()), own)
    return device_names.name_of({"type": "CPU", "index": "0"} | task | parts)


@functools.lru_cache(1024)
def resolve(name: str, is_exact: bool = False) -> Device:
    """The device for a name. With `is_exact`, none stands in for another."""
    if not name:
        return HOST_DEVICE
    full = completed(name)
    found = _exact(full)
    if found is None and state.is_soft and not is_exact:
        found = _exact(f"{task_of(full)}/device:CPU:0")
    if found is None:
        virtual = [each for kind in VIRTUAL for each in names(kind)]
        there = ", ".join(dict.fromkeys([*names(), *virtual, *filter(is_custom, _added)]))
        raise invalid(f"there is no device {name!r}; the devices are {there}")
    return found


def is_present(name: str) -> bool:
    """Whether the name fits a CPU device of this process."""
    try:
        parts = parts_of(full := completed(name))
    except ValueError:
        return False
    is_local = task_of(full) == local_task.name
    return is_local and parts["type"] == "CPU" and int(parts["index"]) < state.cpu_count


def mean_the_host(asked: Iterable[str]) -> bool:
    return all(resolve(name) is HOST_DEVICE for name in asked)
