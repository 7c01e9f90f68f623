"""What programs ask about the machine as they start, and how they set up its devices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.core import device_registry, placement
from headrace._src.core.device_names import task_of
from headrace._src.core.device_registry import state
from headrace._src.core.tensor import local_task

_MOST_CPUS = 1024


class PhysicalDevice(NamedTuple):
    """A piece of hardware."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device by the name that `device` takes."""

    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One of the devices that a piece of hardware is shown as. For the CPU, leave it empty."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


class _Chosen:
    cpus: list[LogicalDeviceConfiguration] | None = None


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware of this type, such as "CPU" or "GPU", or of any."""
    return [
        PhysicalDevice(f"/physical_device:{kind}:{index}", kind)
        for kind in device_registry.local_types(device_type)
        for index in range(1 if kind == "CPU" else device_registry.count_of(kind))
    ]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices of this type, or of any, on which ops can run. In a cluster, names are full."""
    names = device_registry.names(device_type)
    if device_type is None:
        names += [name for kind in device_registry.VIRTUAL for name in device_registry.names(kind)]
    if all(task_of(name) == local_task.name for name in names):
        names = [name.removeprefix(local_task.name) for name in names]
    return [LogicalDevice(name, name.split(":")[-2]) for name in names]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware that has not been hidden."""
    found = list_physical_devices(device_type)
    return [each for each in found if each.device_type not in state.hidden]


def set_visible_devices(
    devices: PhysicalDevice | list[PhysicalDevice], device_type: str | None = None
) -> None:
    """Hide the other devices of this type: all of a type, or none. The CPU cannot be hidden."""
    wanted = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    _check_known(wanted)
    if device_type in (None, "CPU") and not any(x.device_type == "CPU" for x in wanted):
        raise ValueError(f"the CPU must stay visible; got {wanted}")
    hidden = set(state.hidden)
    kinds = device_registry.local_types(device_type)
    for kind in {*kinds, *(each.device_type for each in wanted)}:
        shown = {each for each in wanted if each.device_type == kind}
        if shown and shown != set(list_physical_devices(kind)):
            raise ValueError(f"the devices of type {kind} can be hidden only all together")
        (hidden.discard if shown else hidden.add)(kind)
    device_registry.configure(hidden=frozenset(hidden))


def _check_known(devices: Sequence[Any]) -> None:
    for each in devices:
        if each not in list_physical_devices(getattr(each, "device_type", "CPU")):
            raise ValueError(f"there is no physical device {each!r}")


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Show the CPU as several devices, CPU:0 and up. It may be called again at any time."""
    _check_known([device])
    chosen = list(logical_devices)
    if device.device_type != "CPU":
        raise ValueError(f"only the CPU can be shown as several devices, got {device.name}")
    if not 1 <= len(chosen) <= _MOST_CPUS:
        raise ValueError(f"there must be 1 to {_MOST_CPUS} logical devices, got {len(chosen)}")
    if any(each != LogicalDeviceConfiguration() for each in chosen):
        raise ValueError("a logical CPU takes no memory limit, priority or ordinal")
    _Chosen.cpus = chosen
    device_registry.configure(cpu_count=len(chosen))


def get_logical_device_configuration(
    device: PhysicalDevice,
) -> list[LogicalDeviceConfiguration] | None:
    """What was last set for this hardware, or None."""
    _check_known([device])
    return list(_Chosen.cpus) if _Chosen.cpus and device.device_type == "CPU" else None


def get_soft_device_placement() -> bool:
    """Whether a task's CPU stands in for a device that the task lacks. At first it does."""
    return state.is_soft


def set_soft_device_placement(enabled: bool) -> None:
    """With False, an op that asks for an absent device fails."""
    device_registry.configure(is_soft=bool(enabled))


def get_device_policy() -> str:
    """What this thread does about an input that is on another device than its op."""
    return placement.scope.policy


def set_device_policy(device_policy: str | None) -> None:
    """Set that for this thread: "silent", "warn", "explicit" or "silent_for_int32".

    The first two copy the input, "explicit" fails, and the last copies only int32.
    """
    if device_policy is not None and device_policy not in placement.POLICIES:
        known = ", ".join(placement.POLICIES)
        raise ValueError(f"the device policy must be one of {known}; got {device_policy!r}")
    placement.scope.policy = device_policy or "silent"


def gpu_device_name() -> str:
    """The name of the first GPU, or an empty string."""
    return next((each.name for each in list_logical_devices("GPU")), "")
