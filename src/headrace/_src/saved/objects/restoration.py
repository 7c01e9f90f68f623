"""Matches a checkpoint's objects with the program's, now and as more of them are made."""

import collections
import logging
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from headrace._src.base import dtypes, forks
from headrace._src.base.errors import data_loss, invalid
from headrace._src.core.handlers import handled_by
from headrace._src.core.tensor import Tensor
from headrace._src.core.trackable import VARIABLE_VALUE, Trackable, deferred
from headrace._src.formats import messages
from headrace._src.formats.checkpoint import open_checkpoint
from headrace._src.formats.pieces import blaming, parse
from headrace._src.saved.objects.walking import (
    OBJECT_GRAPH_KEY,
    ObjectGraph,
    children_of,
    is_container,
    leading_to_values,
    stored_attributes,
)
from headrace._src.state.variable import Variable


class Restoration:
    """One restore. `unused` has the keys of the values that no object has taken."""

    is_partial = True  # Whether values may be left over without a warning.

    def __init__(self, prefix: str) -> None:
        self.checkpoint = open_checkpoint(prefix)
        self.is_by_name = OBJECT_GRAPH_KEY not in self.checkpoint.entries  # As TF1 wrote them.
        described = messages.TrackableObjectGraph() if self.is_by_name else self._described()
        self._nodes = described.nodes
        self._with_values = leading_to_values(described)
        self._matched: set[int] = set()
        self.restored: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.has_matched_a_part = False
        keys = (each.checkpoint_key for node in self._nodes for each in stored_attributes(node))
        self.unused = dict.fromkeys(keys)
        self.is_partial = False

    def __del__(self) -> None:
        if not self.is_partial and self.unused:
            logging.getLogger("headrace").warning(
                "%d values in the checkpoint %s were never restored, such as %r. If that is meant, "
                "call expect_partial() on what restore returns.",
                *(len(self.unused), self.checkpoint.prefix, next(iter(self.unused))),
            )

    def _described(self) -> Any:
        stored = self.checkpoint.read(OBJECT_GRAPH_KEY)
        with blaming(self.checkpoint.prefix):
            if stored.shape or self.checkpoint.entries[OBJECT_GRAPH_KEY].dtype is not dtypes.string:
                raise data_loss("its object graph is not one string")
            described = parse(messages.TrackableObjectGraph, stored.item())
            numbers = [child.node_id for node in described.nodes for child in node.children]
            if not all(0 <= number < len(described.nodes) for number in [0, *numbers]):
                raise data_loss("its object graph refers to an object that it lacks")
        return described

    def visit(self, root: Trackable, number: int = 0) -> None:
        """Restore the object as the node with this number, and its parts that are new."""
        with _waiting.lock, handled_by(None):
            was_busy, _waiting.is_busy = _waiting.is_busy, True
            try:
                pairs = self._by_name(root) if self.is_by_name else self._by_path(root, number)
                self._assign(pairs)
            finally:
                _waiting.is_busy = was_busy

    def _by_name(self, root: Trackable) -> list[tuple[Any, dict[str, str]]]:
        pairs = []
        for each in ObjectGraph(root).objects:
            if isinstance(each, Variable) and id(each) not in self.restored:
                if (key := each.name.removesuffix(":0")) in self.checkpoint.entries:
                    pairs.append((each, {VARIABLE_VALUE: key}))
            elif isinstance(each, Trackable):
                containers = list(filter(is_container, children_of(each).values()))
                _waiting.note(each, self, _Gap(0, {"any"}, list(map(_Sighting.of, containers))))
        self.has_matched_a_part |= bool(pairs)
        return pairs

    def _by_path(self, root: Trackable, start: int) -> list[tuple[Any, dict[str, str]]]:
        """Each object with values, and its keys. A list or dict is part of the object around it."""
        pairs, visited = [], []
        self._matched.add(start)
        pending = collections.deque([(root, start, root, start)])
        seen = {(id(root), start)}
        while pending:
            visited.append(entry := pending.popleft())
            owner, number = entry[:2]
            if not is_container(owner) and (keys := self._keys(owner, number)):
                pairs.append((owner, keys))
            children = children_of(owner)
            for edge in self._nodes[number].children:
                child = children.get(edge.local_name)
                if child is None or (id(child), edge.node_id) in seen:
                    continue
                seen.add((id(child), edge.node_id))
                if is_container(child):
                    pending.append((child, edge.node_id, *entry[2:]))
                elif edge.node_id not in self._matched:
                    pending.append((child, edge.node_id, child, edge.node_id))
                self._matched.add(edge.node_id)
                self.has_matched_a_part |= edge.node_id != 0
        gaps: dict[int, tuple[Any, _Gap]] = {}
        for owner, number, holder, holder_number in visited:
            _, gap = gaps.setdefault(id(holder), (holder, _Gap(holder_number, set(), [])))
            for edge in self._nodes[number].children:
                if edge.node_id in self._with_values and edge.node_id not in self._matched:
                    gap.names.add(edge.local_name)
                    if is_container(owner) and not (gap.seen and gap.seen[-1].container is owner):
                        gap.seen.append(_Sighting.of(owner))
        for holder, gap in gaps.values():
            _waiting.note(holder, self, gap)
        return pairs

    def _keys(self, owner: Trackable, number: int) -> dict[str, str]:
        stored = {each.name: each.checkpoint_key for each in stored_attributes(self._nodes[number])}
        if not any(key in self.unused for key in stored.values()):
            return {}
        keys = {}
        for name in owner._checkpoint_tensors():
            stem, dash, ending = name.partition("-")
            if name not in stored and stem not in stored:
                return {}
            keys[name] = stored.get(name) or stored[stem] + dash + ending
        return keys

    def _assign(self, pairs: list[tuple[Any, dict[str, str]]]) -> None:
        entries = self.checkpoint.entries
        for owner, keys in pairs:  # First, so that a checkpoint of another model changes nothing.
            if isinstance(owner, Variable) and (key := keys[VARIABLE_VALUE]) in entries:
                dtype, shape = entries[key]
                if dtype is not owner.dtype or not owner.shape.is_compatible_with(shape):
                    raise (ValueError if dtype is owner.dtype else invalid)(
                        f"the variable {owner.name!r}, {owner.dtype.name} of shape {owner.shape}, "
                        f"cannot take the checkpoint's {key!r}, {dtype.name} of shape {shape}"
                    )
        for owner, keys in pairs:
            if id(owner) in self.restored:  # It stands for two stored objects, and the first wins.
                continue
            read = self.checkpoint.read
            owner._restore_tensors(
                {name: Tensor(read(key), entries[key].dtype) for name, key in keys.items()}
            )
            self.restored[id(owner)] = owner
            for name, key in keys.items():
                _, dash, ending = name.partition("-")
                self.unused.pop(key, None)
                self.unused.pop(key.removesuffix(dash + ending), None)


class _Sighting(NamedTuple):
    """A list or a dict, and the identities of its members when it was last looked at."""

    container: Any
    members: list[int]

    @classmethod
    def of(cls, container: Any) -> "_Sighting":
        members = container.values() if isinstance(container, Mapping) else container
        return cls(container, list(map(id, members)))


class _Gap(NamedTuple):
    """The parts that the checkpoint has for an object, and that it lacks so far."""

    number: int
    names: set[str]
    seen: list[_Sighting]  # Its lists and dicts that are short of some.


class _Waiting:
    """The objects that are short of parts. A restore lasts as long as any of its objects waits."""

    def __init__(self) -> None:
        self.lock = forks.reentrant_lock()
        self.is_busy = False
        self._owners: dict[int, tuple[weakref.ref[Any], dict[Restoration, _Gap]]] = {}
        self._with_containers: set[int] = set()

    def note(self, owner: Any, restoration: Restoration, gap: _Gap) -> None:
        key = id(owner)
        if key not in self._owners and not gap.names:
            return
        gaps = dict(self._owners[key][1]) if key in self._owners else {}
        if restoration not in gaps:  # It is the latest, and has the last word on these parts.
            gaps = {older: x for older, x in gaps.items() if not x.names <= gap.names}
        gaps = {each: x for each, x in (gaps | {restoration: gap}).items() if x.names}
        self._forget(key)
        if gaps:
            self._owners[key] = weakref.ref(owner, lambda _: self._forget(key)), gaps
            deferred.on_attribute = self._on_attribute
        if any(each.seen for each in gaps.values()):
            self._with_containers.add(key)
            deferred.on_use = self.look_at_containers

    def _forget(self, key: int) -> None:
        self._owners.pop(key, None)
        self._with_containers.discard(key)
        if not self._with_containers:
            deferred.on_use = None

    def _on_attribute(self, owner: Any) -> None:
        if id(owner) in self._owners:
            with self.lock:
                self._revisit(id(owner))

    def look_at_containers(self) -> None:
        with self.lock:
            for key in list(self._with_containers):
                gaps = self._owners[key][1].values() if key in self._owners else ()
                seen = (each for gap in gaps for each in gap.seen)
                if any(_Sighting.of(each.container).members != each.members for each in seen):
                    self._revisit(key)

    def _revisit(self, key: int) -> None:
        if self.is_busy or (entry := self._owners.get(key)) is None:
            return
        for restoration, gap in entry[1].items():
            if (owner := entry[0]()) is not None:
                restoration.visit(owner, gap.number)


_waiting = _Waiting()
catch_up = _waiting.look_at_containers
