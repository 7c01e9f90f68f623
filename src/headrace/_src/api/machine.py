"""What programs ask about the machine as they start. There is one device, the CPU."""

from typing import NamedTuple


class PhysicalDevice(NamedTuple):
    """A piece of hardware."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device by the name that `device` takes."""

    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware of this type, such as "CPU" or "GPU", or of any."""
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices of this type, or of any, on which ops can run."""
    return [LogicalDevice("/device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware in use, which is all that there is."""
    return list_physical_devices(device_type)


def set_visible_devices(
    devices: PhysicalDevice | list[PhysicalDevice], device_type: str | None = None
) -> None:
    """Hide the other devices of this type. The CPU cannot be hidden."""
    wanted = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    if wanted != list_physical_devices(device_type):
        raise ValueError(f"the CPU is the only device, and it must stay visible; got {wanted}")


def is_built_with_cuda() -> bool:
    """False."""
    return False


def gpu_device_name() -> str:
    """The name of a GPU, which is empty as there is none."""
    return ""
