"""A graph's collections: named lists of anything."""

import re
from collections.abc import Iterable
from typing import Any


class Collections:
    def __init__(self) -> None:
        self._collections: dict[Any, list[Any]] = {}
        self._is_finalized = False

    @property
    def finalized(self) -> bool:
        """Whether `finalize` has been called."""
        return self._is_finalized

    def finalize(self) -> None:
        """Refuse all further changes."""
        self._is_finalized = True

    def _unsafe_unfinalize(self) -> None:
        self._is_finalized = False

    def _check_not_finalized(self) -> None:
        if self._is_finalized:
            raise RuntimeError("the graph is finalized, so it cannot be changed")

    @property
    def collections(self) -> list[Any]:
        """The keys of the collections."""
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        """Those keys of the collections that are strings."""
        return [key for key in self._collections if isinstance(key, str)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        """Append a value to a collection, even if it is there already."""
        self._check_not_finalized()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: str | Iterable[Any], value: Any) -> None:
        """Append a value once to each of these collections."""
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        """The collection itself, so that changing the list changes it."""
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """A copy of a collection. With `scope`, the members whose names begin with that pattern."""
        members = self._collections.get(name, [])
        if scope is None:
            return list(members)
        return [each for each in members if hasattr(each, "name") and re.match(scope, each.name)]

    def clear_collection(self, name: Any) -> None:
        """Remove a collection."""
        self._check_not_finalized()
        self._collections.pop(name, None)
