"""Functions that make their variables at the first call, and find them at every later one."""

import functools
from collections.abc import Callable
from typing import Any

from headrace._src.api.v1 import collecting
from headrace._src.api.v1.variable_scopes import VariableScope, variable_scope
from headrace._src.session.defaults import current_graph

NAMES_ITS_NODES = True


class Template:
    """What `make_template` gives."""

    def __init__(
        self, name: str, func: Callable[..., Any], now: bool, unique_name: Any, custom_getter: Any
    ) -> None:
        self.name, self.func = name, func
        self.variable_scope: VariableScope | None = None
        self._is_new = True
        self._held: dict[str, Any] = {}  # Outside a graph, nothing else keeps its variables.
        self._first_scope = functools.partial(
            variable_scope, unique_name, name, custom_getter=custom_getter
        )
        if now:
            with self._first_scope(auxiliary_name_scope=False) as self.variable_scope:
                pass

    def _keeping(self, getter: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if current_graph() is not None:
            return getter(name, *args, **kwargs)
        if name not in self._held:
            if not self._is_new:
                raise ValueError(f"the template did not make the variable {name} at its first call")
            self._held[name] = getter(name, *args, **kwargs)
        return self._held[name]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        known, count = self.variable_scope, len(collecting.trainable_variables())
        block = variable_scope(known, reuse=not self._is_new) if known else self._first_scope()
        with block as scope:
            self.variable_scope = known or scope
            with variable_scope(scope, custom_getter=self._keeping, auxiliary_name_scope=False):
                result = self.func(*args, **kwargs)
        if not self._is_new and (added := collecting.trainable_variables()[count:]):
            raise ValueError(f"a later call of a template made {added}; use get_variable")
        self._is_new = False
        return result

    @property
    def variable_scope_name(self) -> str | None:
        """The name of its scope and a slash, or None before it has one."""
        return f"{self.variable_scope.name}/" if self.variable_scope else None

    def _collection(self, key: str) -> list[Any]:
        return [] if self._is_new else collecting.get_collection(key, self.variable_scope_name)

    @property
    def global_variables(self) -> list[Any]:
        """The global variables in its scope."""
        return list(self._held.values()) or self._collection(collecting.GraphKeys.GLOBAL_VARIABLES)

    @property
    def local_variables(self) -> list[Any]:
        """The local variables in its scope."""
        return self._collection(collecting.GraphKeys.LOCAL_VARIABLES)

    @property
    def variables(self) -> list[Any]:
        """The global and the local ones."""
        return self.global_variables + self.local_variables

    @property
    def trainable_variables(self) -> list[Any]:
        """The variables that are trained."""
        return [each for each in self.variables if each.trainable]

    @property
    def non_trainable_variables(self) -> list[Any]:
        """The other global variables."""
        return [each for each in self.global_variables if not each.trainable]


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """`func_` with `kwargs`, in one variable scope, which is made now or at its first call."""
    if name_ is None:
        raise ValueError("a template needs a name")
    function = functools.partial(func_, **kwargs) if kwargs else func_
    return Template(name_, function, create_scope_now_, unique_name_, custom_getter_)
