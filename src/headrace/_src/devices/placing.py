"""Gives each node of a function its device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError, invalid, locate
from headrace._src.core import device_registry, placement
from headrace._src.core.context import OWNER_ATTR
from headrace._src.core.cpus import HOST_DEVICE
from headrace._src.core.devices import Device
from headrace._src.graph.ir import Function, Node, Value, has_dead_values

CONSTANTS = ("Const", "_Weight")  # Each piece that needs one has its own.
_DRIVEN = ("If", "Case", "While")


class Packed(NamedTuple):
    """The home of packed handles: that of each."""

    homes: tuple[Device, ...]

    def choice(self, device: Device) -> int:
        """Which of them an op on this device gets."""
        for fits in (lambda home: home is device, device.reaches):
            for index, home in enumerate(self.homes):
                if fits(home):
                    return index
        names = ", ".join(home.name for home in self.homes)
        raise invalid(f"no packed handle is on {device.name}; they are on {names}")


class Placer:
    """`default` is the device of the call, and `homes` has that of each handle."""

    def __init__(self, default: Device, homes: dict[Value, Any], function: Function) -> None:
        self._default = default
        self.homes = homes
        self.resolved: dict[str, Device] = {}
        self.communicates = function.communicates
        self._cpu = default if default.is_host_memory else HOST_DEVICE

    def asked_by(self, node: Node, around: Device | None = None, is_exact: bool = False) -> Device:
        device = around or self._default
        if node.device:
            name: Any = placement.within(device, node.device)
            try:
                device = self.resolved[name] = device_registry.resolve(name)
            except OpError as error:
                raise locate(error, f'the node "{node.name}": ', "") from None
        # The CPU devices of one process are worth telling apart only if they wait for each other.
        is_merged = device.is_host_memory and not self.communicates and not is_exact
        return self._cpu if is_merged else device

    def device_of(self, node: Node) -> Device | None:
        """None for a branch or a loop that spans devices, which the caller has to drive."""
        asked = self.asked_by(node)
        homes = [self.home_for(x, asked) for x in node.inputs if x.dtype is dtypes.resource]
        choices = [asked, *homes[:1], self._cpu]
        found = next((each for each in choices if self._suits(each, node, homes, asked)), None)
        is_control = node.op.name.removeprefix("Stateless") in _DRIVEN
        if is_control and found not in (asked, *homes[:1]):
            return None
        if found is None:
            names = " and ".join(dict.fromkeys(each.name for each in (asked, *homes)))
            raise invalid(f'the node "{node.name}" cannot be split between {names}')
        self.homes.update((x, found) for x in node.outputs if x.dtype is dtypes.resource)
        return found

    def home_for(self, handle: Value, device: Device) -> Device:
        home = self.homes[handle]
        return home.homes[home.choice(device)] if isinstance(home, Packed) else home

    def _suits(self, device: Device, node: Node, homes: Sequence[Device], asked: Device) -> bool:
        if not all(device.reaches(x) or (device.is_custom and x.is_host_memory) for x in homes):
            return False
        nodes = node.with_inner()
        if any(each.device and self.asked_by(each, asked) is not device for each in nodes[1:]):
            return False
        if not all(device.has_kernel(each.op) for each in nodes):
            return False
        # What a loaded model owns, such as its tables and its right to files, is in this process.
        return device.is_host_memory or device.is_custom or not any(map(_needs_owner, nodes))

    def is_local(self, function: Function) -> bool:
        """Whether the function can run as it is, on the CPU device of the call."""
        nodes = (node for node in function.walk() if node.device)
        return self._default.is_host_memory and all(self.asked_by(x) is self._cpu for x in nodes)

    def placed(self, function: Function) -> dict[Node, Device | None]:
        assert not has_dead_values(function)
        devices = {}
        for node in function.nodes:
            if node.op.name in CONSTANTS:
                continue
            devices[node] = self.device_of(node)
            if devices[node] is None:  # A loop hands its handles on as they came.
                pairs = zip(node.outputs, node.inputs, strict=False)
                self.homes.update((new, self.homes[old]) for new, old in pairs if old in self.homes)
                for value in node.outputs:
                    if value.dtype is dtypes.resource and "body" not in node.attrs:
                        raise invalid(
                            f'the branch "{node.name}" spans devices and returns a handle'
                        )
        return devices


def _needs_owner(node: Node) -> bool:
    return OWNER_ATTR in node.attrs and uses_resources(node)


def uses_resources(node: Node) -> bool:
    """Whether it, or a node inside it, reaches named resources or files."""
    leaves = (x for x in node.with_inner() if x.op.takes_context and not x.op.takes_functions)
    return any("seed" not in each.attrs or each.attrs.get("vocab_file") for each in leaves)
