"""Finds what a SavedModel's checkpoint holds for each of its objects."""

from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.base.errors import data_loss, not_found
from headrace._src.core.tensor import Tensor
from headrace._src.formats import messages
from headrace._src.formats.checkpoint import open_checkpoint
from headrace._src.saved.objects.walking import OBJECT_GRAPH_KEY
from headrace._src.saved.stored import StoredModel


class StoredValues:
    def __init__(self, stored: StoredModel) -> None:
        if stored.checkpoint is None:
            raise not_found(
                f"{stored.path} has variables, but no checkpoint in its folder variables "
                "(variables.index)"
            )
        self._checkpoint = open_checkpoint(stored.checkpoint)
        data = self._checkpoint.read(OBJECT_GRAPH_KEY).item()
        nodes = stored.parsed(messages.TrackableObjectGraph, data).nodes
        try:
            pairs = _paired(stored.meta.object_graph_def.nodes, nodes)
        except IndexError:
            raise data_loss(f"{stored.path} refers to an object that it does not hold") from None
        self._keys = {
            number: {each.name: each.checkpoint_key for each in node.attributes}
            for number, node in pairs.items()
        }

    def keys(self, number: int) -> dict[str, str]:
        """The key of each value of an object, by the value's name."""
        return self._keys.get(number, {})

    def read(self, key: str) -> Tensor:
        array = self._checkpoint.read(key)
        return Tensor(array, self._checkpoint.entries[key].dtype)

    def restore(
        self, number: int, name: str, save: Callable[..., Any], restore: Callable[..., Any]
    ) -> None:
        """Give an object its values through the pair of functions that was stored for that."""
        keys = self.keys(number)
        if name in keys:  # Saving tells which tensors make up the value.
            parts = save(keys[name])
            restore(*(self.read(part["name"].numpy().decode()) for part in parts))
        elif keys and not name:
            restore({each: self.read(key) for each, key in keys.items()})


def _paired(objects: Any, nodes: Any) -> dict[int, Any]:
    """The checkpoint's node for each object. The two graphs agree in names, but not in numbers."""
    found = {0: 0}

    def links(number: int) -> Iterator[tuple[int, int]]:
        theirs = {each.local_name: each.node_id for each in nodes[found[number]].children}
        for each in objects[number].children:
            if each.local_name in theirs:
                yield each.node_id, theirs[each.local_name]

    order = [0]
    for number in order:
        for child, theirs in links(number):
            if child not in found:
                found[child] = theirs
                order.append(child)
    for number in order:
        slots = {
            (each.original_variable_node_id, each.slot_name): each.slot_variable_node_id
            for each in nodes[found[number]].slot_variables
        }
        for each in objects[number].slot_variables:
            if (key := (found.get(each.original_variable_node_id), each.slot_name)) in slots:
                found.setdefault(each.slot_variable_node_id, slots[key])
    return {number: nodes[theirs] for number, theirs in found.items()}
