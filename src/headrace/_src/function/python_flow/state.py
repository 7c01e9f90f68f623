"""The names, attributes and items that a statement assigns: tracing reads and sets them."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.function.python_flow.jumps import RESULT

Names = Sequence[str]
UNSET: Any = object()


class Place:
    """is_kept: it may be read later. Any other is only put back after a branch is traced.
    is_needed: it is read later, so it is an error if it cannot be carried.
    is_fresh: each step of the loop assigns it before reading it.
    """

    def __init__(
        self, name: str, owner: Callable[[], Any], key: Callable[[], Any], is_attribute: bool
    ) -> None:
        self.name = name
        self._owner, self._key, self._is_attribute = owner, key, is_attribute
        self.is_kept, self.is_needed, self.is_fresh = True, False, False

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
        self, holder: Any, kept: Names, needed: Names, fresh: Names, members: Sequence[Any]
    ) -> None:
        self._parts = holder, kept, needed, fresh, members

    @property
    def location(self) -> str:
        code = self._parts[0].__code__
        return f'File "{code.co_filename}", line {code.co_firstlineno}'

    def places(self) -> list[Place]:
        holder, kept, needed, fresh, members = self._parts
        places = []
        for name, cell in zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True):
            places.append(Place(name, lambda cell=cell: cell, lambda: "cell_contents", True))  # type: ignore[misc]
            written = _unmangled(name, kept)
            places[-1].is_kept = written in kept
            places[-1].is_needed, places[-1].is_fresh = written in needed, written in fresh
        for member in members:
            places.append(Place(*member))
            places[-1].is_needed = places[-1].get() is not UNSET
        return places


def _unmangled(name: str, written: Names) -> str:
    private = (each for each in written if each.startswith("__") and name.endswith(each))
    return name if name in written else next(private, name)


def globals_of(function: Any) -> dict[str, Any]:
    return function.__globals__
