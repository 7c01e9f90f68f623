"""Topological order, with ties settled by the order given."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def reachable(roots: Iterable[Item], sources: Callable[[Item], Iterable[Item]]) -> set[Item]:
    """The roots and all that they depend on."""
    pending = list(roots)
    found = set(pending)
    while pending:
        for source in sources(pending.pop()):
            if source not in found:
                found.add(source)
                pending.append(source)
    return found


def in_order(items: Sequence[Item], sources: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """Each item after its sources. Items on or behind a cycle are left out."""
    positions = {item: position for position, item in enumerate(items)}
    waiting = [0] * len(items)
    followers: list[list[int]] = [[] for _ in items]
    for position, item in enumerate(items):
        for source in sources(item):
            if source in positions:
                waiting[position] += 1
                followers[positions[source]].append(position)
    ready = [position for position, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        position = heapq.heappop(ready)
        ordered.append(items[position])
        for follower in followers[position]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    return ordered
