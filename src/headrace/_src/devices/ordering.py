"""Groups placed nodes into pieces, in an order that keeps the program's meaning.

Each device runs its pieces by itself, so whatever two devices both use needs an order of its own.
A node whose device is None is a branch or a loop that the caller steps through.
"""

from collections.abc import Hashable, Iterator

from headrace._src.base import dtypes
from headrace._src.core.cpus import HOST_DEVICE
from headrace._src.core.devices import Device
from headrace._src.devices.placing import Packed, Placer, with_inner
from headrace._src.graph.ir import Node, has_effect, is_stateful

Placed = dict[Node, Device | None]


def reads_weights(node: Node) -> bool:
    """Whether it uses a loaded model's variables, which are read when its piece starts."""
    inputs = (value for each in with_inner(node) for value in each.inputs)
    return any(value.op == "_Weight" and value.attrs["weight"].variables for value in inputs)


def _stores(node: Node, device: Device, placer: Placer) -> Iterator[Hashable]:
    """A key for each resource that the node may use. Handles that may be one have the same."""
    handles = [value for value in node.inputs if value.dtype is dtypes.resource]
    if placer.communicates:  # Any more waiting could keep a device from its collective.
        yield from handles
        return
    homes = [placer.home_for(handle, device) for handle in handles]
    if any(each.op.name == "_Callback" for each in with_inner(node)):  # It could use anything.
        homes.append(HOST_DEVICE)
        for home in placer.homes.values():
            homes += home.homes if isinstance(home, Packed) else [home]
    elif reads_weights(node):
        homes.append(HOST_DEVICE)
    yield from (HOST_DEVICE if home.is_host_memory else home for home in homes)


def earlier_uses(devices: Placed, placer: Placer) -> dict[Node, list[Node]]:
    """For each node whose place in the order matters, those whose pieces must have ended.

    They use its resources first, and two reads have no order. A write also waits for assertions.
    """
    found: dict[Node, list[Node]] = {}
    latest: dict[Hashable, dict[tuple[Device, bool], Node]] = {}
    assertions: dict[Device, Node] = {}
    for node, device in devices.items():
        has_weights = reads_weights(node)
        if not (has_weights or is_stateful(node)):
            continue
        earlier = found[node] = []
        if device is None:
            continue
        writes = has_effect(node)
        for store in set(_stores(node, device, placer)):
            uses = latest.setdefault(store, {})
            for (other, wrote), use in uses.items():
                if (wrote or writes) if other is not device else (wrote and has_weights):
                    earlier.append(use)
            if writes:
                earlier += [each for other, each in assertions.items() if other is not device]
            uses[device, writes] = node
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
        return spans and any(each.op.is_communication for each in with_inner(node))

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
