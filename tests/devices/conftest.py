import pytest

import headrace as hr
from headrace._src.api import machine
from headrace._src.core import device_registry, placement


@pytest.fixture
def cpus(monkeypatch):
    """The full names of three logical CPUs. Afterwards every setting is as it was."""
    monkeypatch.setattr(machine._Chosen, "cpus", None)
    (physical,) = hr.config.list_physical_devices("CPU")
    hr.config.set_logical_device_configuration(
        physical, [hr.config.LogicalDeviceConfiguration()] * 3
    )
    yield [f"/job:localhost/replica:0/task:0/device:CPU:{index}" for index in range(3)]
    device_registry.configure(cpu_count=1, is_soft=True)
    vars(placement.scope).pop("policy", None)
