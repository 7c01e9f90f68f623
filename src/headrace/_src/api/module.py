"""Module."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.api.scopes import name_scope
from headrace._src.core.trackable import AutoTrackable
from headrace._src.function.python_flow.conversion import converted_if_wanted
from headrace._src.state.variable import Variable
from headrace._src.structures import nest


class Module(AutoTrackable):
    """A named object that finds the variables and modules among its attributes."""

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            words = r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])"
            name = re.sub(words, "_", type(self).__name__).lower()
        elif not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"the name of a module must be an identifier, got {name!r}")
        self._name = name
        with name_scope(name) as scope:
            self._scope_name = scope

    @property
    def name(self) -> str:
        """As given, or the name of the class in snake case."""
        return self._name

    @property
    def name_scope(self) -> name_scope:
        """The module's own scope, inside those that were open when it was made."""
        return name_scope(self._scope_name)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Its own by attribute name, and then those of each module in it."""
        return tuple(each for each in _members(self, {id(self)}) if isinstance(each, Variable))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """The variables that are trainable."""
        return tuple(each for each in self.variables if each.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        """The variables that are not trainable."""
        return tuple(each for each in self.variables if not each.trainable)

    @property
    def submodules(self) -> tuple["Module", ...]:
        """The modules in it, at any depth."""
        return tuple(each for each in _members(self, {id(self)}) if isinstance(each, Module))

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Any:
        """Decorate a method so that it runs in the module's name scope."""

        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return converted_if_wanted(method)(self, *args, **kwargs)

        return scoped


def _members(module: Module, seen: set[int]) -> Iterator[Variable | Module]:
    own = []
    for name, value in sorted(vars(module).items()):
        try:
            leaves = nest.flatten(value)
        except TypeError as error:
            raise ValueError(f"the attribute {name!r} cannot be searched: {error}") from None
        for leaf in leaves:
            if isinstance(leaf, Variable | Module) and id(leaf) not in seen:
                seen.add(id(leaf))
                own.append(leaf)
    yield from own
    for member in own:
        if isinstance(member, Module):
            yield from _members(member, seen)
