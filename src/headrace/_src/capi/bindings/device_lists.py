"""Lists of devices, which outlive the session or context that gave them."""

from collections.abc import Iterable
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.capi.values import Texts


class DeviceList:
    """Each device has a `name`, a `device_type`, a `memory_limit_bytes` and an `incarnation`."""

    def __init__(self, devices: Iterable[Any]) -> None:
        self.devices, self.texts = list(devices), Texts()

    def at(self, index: int) -> Any:
        if not 0 <= index < len(self.devices):
            raise invalid(f"the list has {len(self.devices)} devices, so none at {index}")
        return self.devices[index]


def TF_DeviceListCount(listed: DeviceList) -> int:
    return len(listed.devices)


def TF_DeviceListName(listed: DeviceList, index: int) -> Any:
    return listed.texts[listed.at(index).name]


def TF_DeviceListType(listed: DeviceList, index: int) -> Any:
    return listed.texts[listed.at(index).device_type]


def TF_DeviceListMemoryBytes(listed: DeviceList, index: int) -> int:
    return listed.at(index).memory_limit_bytes


def TF_DeviceListIncarnation(listed: DeviceList, index: int) -> int:
    return listed.at(index).incarnation
