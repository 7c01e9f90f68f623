"""The graph of objects behind a root, and the checkpoint key of each one's values."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.context import box
from headrace._src.core.tensor import Tensor
from headrace._src.core.trackable import Trackable
from headrace._src.formats import messages
from headrace._src.graph.order import reachable

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"

Wanted = Callable[[Any], bool]


def is_trackable(value: Any) -> bool:
    return isinstance(value, Trackable)


def is_container(value: Any) -> bool:
    return isinstance(value, list | tuple | Mapping) and not isinstance(value, Trackable)


def is_followed(value: Any, is_wanted: Wanted = is_trackable) -> bool:
    """A list or a dict may gain parts later. A tuple counts only if it has some."""
    if isinstance(value, tuple):
        return any(is_followed(member, is_wanted) for member in value)
    return is_wanted(value) or is_container(value)


def children_of(owner: Any, is_wanted: Wanted = is_trackable) -> dict[str, Any]:
    members: Mapping[Any, Any] = {}
    if isinstance(owner, Trackable):
        members = owner._trackable_children()
    elif isinstance(owner, Mapping):
        members = owner
    elif isinstance(owner, list | tuple):
        members = dict(zip(getattr(owner, "_fields", ()), owner, strict=False))
        members |= {str(index): member for index, member in enumerate(owner)}
    found = {name: each for name, each in members.items() if is_followed(each, is_wanted)}
    for name in [name for name in found if not isinstance(name, str)]:
        if any(map(is_wanted, ObjectGraph(found.pop(name)).objects)):
            raise ValueError(
                f"a dict that holds objects to save needs strings as keys, got {name!r}"
            )
    return found


class ObjectGraph:
    """Objects numbered breadth first, so that each goes by its shortest path from the root."""

    def __init__(self, root: Any, children: Callable[[Any], dict[str, Any]] = children_of) -> None:
        self.objects: list[Any] = []
        self.paths: list[str] = []
        self.edges: list[dict[str, int]] = []
        self._children = children
        self._numbers: dict[int, int] = {}
        self.add(root, "")

    def add(self, start: Any, path: str) -> int:
        """The object's number. It joins the graph, with its parts, unless it is there."""
        number = self._number(start, path)
        while len(self.edges) < len(self.objects):
            owner, above = self.objects[len(self.edges)], self.paths[len(self.edges)]
            prefix = f"{above}/" if self.edges else ""
            children = self._children(owner).items()
            self.edges.append(
                {name: self._number(x, prefix + _escaped(name)) for name, x in children}
            )
        return number

    def attach(self, number: int, name: str, child: Any) -> int:
        """Give an object of the graph one more part."""
        prefix = f"{self.paths[number]}/" if number else ""
        self.edges[number][name] = self.add(child, prefix + _escaped(name))
        return self.edges[number][name]

    def _number(self, value: Any, path: str) -> int:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.objects)
            self.objects.append(value)
            self.paths.append(path)
        return self._numbers[id(value)]

    def key(self, number: int, name: str) -> str:
        return f"{self.paths[number]}/.ATTRIBUTES/{_escaped(name)}"

    def references(self, number: int) -> list[dict[str, Any]]:
        return [
            {"node_id": child, "local_name": name} for name, child in self.edges[number].items()
        ]

    def checkpoint(self) -> dict[str, Tensor]:
        """Every tensor of a checkpoint by its key, with the graph itself among them."""
        tensors: dict[str, Tensor] = {}
        described = messages.TrackableObjectGraph()
        for number, each in enumerate(self.objects):
            node = described.nodes.add(children=self.references(number))
            own = each._checkpoint_tensors() if isinstance(each, Trackable) else {}
            tensors |= {self.key(number, name): tensor for name, tensor in own.items()}
            # The keys and the values of a table are one attribute.
            for name in dict.fromkeys(name.partition("-")[0] for name in own):
                label = str(getattr(each, "name", "")).removesuffix(":0")
                node.attributes.add(
                    name=name, full_name=label, checkpoint_key=self.key(number, name)
                )
        with_values = leading_to_values(described)
        for number, node in enumerate(described.nodes):
            node.has_checkpoint_values.value = number in with_values
        return tensors | {
            OBJECT_GRAPH_KEY: Tensor(box(described.SerializeToString()), dtypes.string)
        }


def stored_attributes(node: Any) -> Iterator[Any]:
    """Without the description that old versions of Keras put beside each layer."""
    return (each for each in node.attributes if each.name != "OBJECT_CONFIG_JSON")


def leading_to_values(described: Any) -> set[int]:
    """The nodes of a TrackableObjectGraph that have values, or whose parts do."""
    parents: dict[int, list[int]] = {}
    for number, node in enumerate(described.nodes):
        for child in node.children:
            parents.setdefault(child.node_id, []).append(number)
    holders = [n for n, node in enumerate(described.nodes) if list(stored_attributes(node))]
    return reachable(holders, lambda number: parents.get(number, ()))


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")
