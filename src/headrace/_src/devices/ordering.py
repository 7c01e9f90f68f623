"""Groups placed nodes into pieces, in an order that keeps the program's meaning.

Each device runs its pieces by itself, so whatever two devices both use needs an order of its own.
A node whose device is None is a branch or a loop that the caller steps through.
"""

import collections
from collections.abc import Hashable

from headrace._src.base import dtypes
from headrace._src.core.cpus import HOST_DEVICE
from headrace._src.core.devices import Device
from headrace._src.devices.placing import Packed, Placer
from headrace._src.graph.ir import Node, Value, has_effect, is_stateful

Placed = dict[Node, Device | None]


def reads_weights(node: Node) -> bool:
    """Whether it uses a loaded model's variables, which are read when its piece starts."""
    inputs = (value for each in node.with_inner() for value in each.inputs)
    return any(value.op == "_Weight" and value.attrs["weight"].variables for value in inputs)


def _scratch_handles(devices: Placed) -> set[Value]:
    """Those of TensorArrays and stacks, which one call makes and no variable hides behind."""
    found: set[Value] = set()
    for node in devices:
        if node.op.name.startswith(("TensorArray", "Stack")):
            found.update(value for value in node.outputs if value.dtype is dtypes.resource)
        elif "body" in node.attrs:
            pairs = zip(node.outputs, node.inputs, strict=True)
            found.update([new for new, old in pairs if old in found])
    return found


def _stores(node: Node, device: Device, placer: Placer, scratch: set[Value]) -> set[Hashable]:
    """A key for each resource that the node may use. Handles that may be one have the same."""
    handles = {value for value in node.inputs if value.dtype is dtypes.resource}
    if placer.communicates:  # Any more waiting could keep a device from its collective.
        return {*handles}
    homes = [placer.home_for(handle, device) for handle in handles - scratch]
    if any(each.op.name == "_Callback" for each in node.with_inner()):  # It could use anything.
        homes.append(HOST_DEVICE)
        for home in placer.homes.values():
            homes += home.homes if isinstance(home, Packed) else [home]
    return {*(handles & scratch), *(HOST_DEVICE if x.is_host_memory else x for x in homes)}


def earlier_uses(devices: Placed, placer: Placer) -> dict[Node, list[Node]]:
    """For each node whose place in the order matters, those whose pieces must have ended.

    They use its resources first, and two reads have no order. A write also waits for assertions.
    """
    found: dict[Node, list[Node]] = {}
    latest: dict[Hashable, dict[tuple[Device, bool], Node]] = collections.defaultdict(dict)
    assertions: dict[Device, Node] = {}
    scratch, has_weights = _scratch_handles(devices), any(map(reads_weights, devices))
    for node, device in devices.items():
        # A model's TensorArray cannot leave its piece, so it starts where the weights are read.
        starts_late = has_weights and (reads_weights(node) or not scratch.isdisjoint(node.outputs))
        if not (starts_late or is_stateful(node)):
            continue
        earlier = found[node] = []
        if device is None:
            continue
        if starts_late:
            earlier += [use for (_, wrote), use in latest[HOST_DEVICE].items() if wrote]
            latest[HOST_DEVICE][device, False] = node
        writes = has_effect(node)
        for store in _stores(node, device, placer, scratch):
            for (other, wrote), use in latest[store].items():
                if other is not device and (wrote or writes):
                    earlier.append(use)
            if writes:
                earlier += [each for other, each in assertions.items() if other is not device]
            latest[store][device, writes] = node
        if node.op.name == "Assert" and not placer.communicates:
            assertions[device] = node
    return found


def grouped(devices: Placed, earlier: dict[Node, list[Node]]) -> list[list[Node]]:
    """The nodes of each piece, in an order in which the pieces can run."""
    levels: dict[Node | None, int] = {}
    floors: dict[Device | None, int] = {}  # For each device, the level of its last ordered node.
    groups: dict[tuple[int, Device | None], list[Node]] = {}
    top = bottom = 0
    spans = len(set(devices.values())) > 1

    def waits(node: Node) -> bool:
        return spans and any(each.op.is_communication for each in node.with_inner())

    for node, device in devices.items():
        sources = [value.node for value in node.inputs if value.node and value.node in levels]
        after = [levels[x] + (devices[x] is not device or waits(x)) for x in sources]
        if node in earlier:
            after += [bottom, floors.get(device, 0), *(levels[x] + 1 for x in earlier[node])]
        level = max(after, default=0)
        # A piece that waits for other devices has nothing else that those might be waiting for.
        if is_alone := device is None or waits(node):
            level = top + 1
        if node in earlier:
            floors[device] = level + is_alone
            bottom = level + 1 if device is None else bottom
        levels[node], top = level, max(top, level + is_alone)
        groups.setdefault((2 * level + is_alone, device), []).append(node)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]
