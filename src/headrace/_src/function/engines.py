"""The engines that run a traced function, by name."""

from collections.abc import Callable
from typing import Protocol

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.engine.eager import runner_of
from headrace._src.graph.ir import Function

DEFAULT = "graphdef"


class Executable(Protocol):
    def __call__(self, *arrays: Array) -> list[Array]:
        """The results, for an array for each of the function's parameters."""

    def as_text(self) -> str:
        """The function in the engine's own form."""


ENGINES: dict[str, Callable[[Function], Executable]] = {DEFAULT: runner_of}


def find(name: str | None) -> Callable[[Function], Executable]:
    if (name := name or DEFAULT) not in ENGINES:
        known = ", ".join(sorted(ENGINES))
        raise invalid(f"there is no tracing engine named {name!r}; the known ones are: {known}")
    return ENGINES[name]
