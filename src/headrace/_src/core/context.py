"""What a stateful kernel may reach: its node's state, shared resources, files and its end."""

import copy
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from headrace._src.base import forks
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import deadline_exceeded, invalid
from headrace._src.core import cancellation
from headrace._src.fs.policy import FilePolicy

Kind = TypeVar("Kind")

# On a node of a loaded model: its Resources, which hold whatever function the node ends up in.
OWNER_ATTR = "_owner"


def box(content: Any) -> Array:
    """A scalar array that holds any object: a resource, a variant or a string."""
    array = np.empty((), object)
    array[()] = content
    return array


def unbox(handle: Array, kind: type[Kind]) -> Kind:
    """The object in a resource or variant scalar."""
    content = handle.item() if handle.size == 1 else handle
    if not isinstance(content, kind):
        raise invalid(f"the handle must be to a {kind.__name__}, got a {type(content).__name__}")
    return content


class Resources:
    """The state that outlives a call. Each model or session has its own."""

    def __init__(self, files: FilePolicy | None = None) -> None:
        self.files = files or FilePolicy()
        self.objects: dict[tuple[Any, ...], Any] = {}
        self.node_states: dict[str, Any] = {}
        self._lock = forks.reentrant_lock()
        self._family: weakref.WeakSet[Resources] = weakref.WeakSet([self])

    def fork(self) -> "Resources":
        """The same resources, for a function whose nodes have states of their own."""
        fork = copy.copy(self)
        fork.node_states = {}
        self._family.add(fork)
        return fork

    def reset_nodes(self) -> None:
        """Start seeded random streams afresh, in every fork too."""
        for each in list(self._family):
            each.node_states.clear()

    def get(self, key: tuple[Any, ...], create: Callable[[], Kind]) -> Kind:
        if key not in self.objects:
            with self._lock:
                if key not in self.objects:
                    self.objects[key] = create()
        return self.objects[key]


class Context:
    """One call, as one node sees it."""

    __slots__ = ("deadline", "node", "resources")

    def __init__(self, resources: Resources, deadline: float | None = None, node: str = "") -> None:
        self.resources = resources
        self.deadline = deadline  # On the clock of `time.monotonic`.
        self.node = node

    @property
    def files(self) -> FilePolicy:
        return self.resources.files

    def at(self, node: str) -> "Context":
        return Context(self.resources, self.deadline, node)

    def within(self, owner: Resources) -> "Context":
        """The same call, with another's files and named resources, but its own node states."""
        resources = copy.copy(owner)
        resources.node_states = self.resources.node_states
        return Context(resources, self.deadline, self.node)

    def state(self, create: Callable[[], Kind]) -> Kind:
        """This node's own state, made on its first run."""
        states = self.resources.node_states
        return states[self.node] if self.node in states else states.setdefault(self.node, create())

    def shared(self, kind: str, container: str, name: str, create: Callable[[], Kind]) -> Kind:
        """The resource of this kind and name. With no name, it goes by its node's."""
        return self.resources.get((kind, container, name or self.node), create)

    def remaining(self) -> float | None:
        """Seconds left, or None without a deadline. Raises once it is past, or when cancelled."""
        cancellation.check()
        if self.deadline is None:
            return None
        if (left := self.deadline - time.monotonic()) <= 0:
            raise deadline_exceeded("the call did not finish within its timeout")
        return left
