"""The names, attributes and items that a statement assigns, to be read and set while it is traced."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.function.python_flow.jumps import RESULT

UNSET: Any = object()


class Place:
    """is_needed: it is read later, so it is an error if it cannot be carried.
    is_fresh: each step of the loop assigns it before reading it.
    """

    def __init__(
        self, name: str, owner: Callable[[], Any], key: Callable[[], Any], is_attribute: bool
    ) -> None:
        self.name = name
        self._owner, self._key, self._is_attribute = owner, key, is_attribute
        self.is_needed = self.is_fresh = False

    @property
    def label(self) -> str:
        return "the returned value" if self.name == RESULT else repr(self.name)

    def get(self) -> Any:
        try:
            owner, key = self._owner(), self._key()
            return getattr(owner, key) if self._is_attribute else owner[key]
        except (AttributeError, LookupError, NameError, TypeError, ValueError):
            return UNSET

    def set(self, value: Any) -> None:
        if value is self.get():
            return
        owner, key = self._owner(), self._key()
        if value is UNSET:
            delattr(owner, key) if self._is_attribute else owner.__delitem__(key)
        else:
            setattr(owner, key, value) if self._is_attribute else owner.__setitem__(key, value)


class State:
    """`holder` is a function that does nothing but close over the names."""

    def __init__(
        self, holder: Any, needed: Sequence[str], fresh: Sequence[str], members: Sequence[Any]
    ) -> None:
        self._parts = holder, needed, fresh, members

    @property
    def location(self) -> str:
        code = self._parts[0].__code__
        return f'File "{code.co_filename}", line {code.co_firstlineno}'

    def places(self) -> list[Place]:
        holder, needed, fresh, members = self._parts
        places = []
        for name, cell in zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True):
            places.append(Place(name, lambda cell=cell: cell, lambda: "cell_contents", True))  # type: ignore[misc]
            places[-1].is_needed, places[-1].is_fresh = name in needed, name in fresh
        for member in members:
            places.append(Place(*member))
            places[-1].is_needed = places[-1].get() is not UNSET
        return places


def globals_of(function: Any) -> dict[str, Any]:
    return function.__globals__
