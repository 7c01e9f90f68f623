"""Lists of devices, which outlive the session or context that gave them."""

import os
from collections.abc import Iterable
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.capi.values import Texts
from headrace._src.core.device_names import parts_of

_NOMINAL_MEMORY = 256 << 20  # What TensorFlow reports for a CPU. It limits nothing there either.


class DeviceList:
    def __init__(self, names: Iterable[str]) -> None:
        self.devices, self.texts = list(names), Texts()

    def at(self, index: int) -> str:
        if not 0 <= index < len(self.devices):
            raise invalid(f"the list has {len(self.devices)} devices, so none at {index}")
        return self.devices[index]


def TF_DeviceListCount(listed: DeviceList) -> int:
    return len(listed.devices)


def TF_DeviceListName(listed: DeviceList, index: int) -> Any:
    return listed.texts[listed.at(index)]


def TF_DeviceListType(listed: DeviceList, index: int) -> Any:
    return listed.texts[parts_of(listed.at(index))["type"]]


def TF_DeviceListMemoryBytes(listed: DeviceList, index: int) -> int:
    listed.at(index)
    return _NOMINAL_MEMORY


def TF_DeviceListIncarnation(listed: DeviceList, index: int) -> int:
    """It differs between devices and between processes, and is never zero."""
    return hash((listed.at(index), os.getpid())) % (1 << 63) | 1
