"""Name scopes, and the other contexts that say how ops run."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.core.handlers import current, current_trace, handled_by

_HOST_NAME = re.compile(r"(/?job:localhost)?(/replica:0)?(/task:0)?(/?(device:)?(?i:cpu)(:[0*])?)?")


class name_scope:
    """Puts `name/` before the names of the variables and traced nodes made inside it."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"the name of a scope must be a string, got {name!r}")
        self._name = name
        self._outer: list[str] = []

    @property
    def name(self) -> str:
        """As it was given. One that ends in a slash ignores the scopes around it."""
        return self._name

    def __enter__(self) -> str:
        self._outer.append(current.scope)
        is_whole = not self._name or self._name.endswith("/")
        current.scope = self._name if is_whole else f"{current.scope}{self._name}/"
        return current.scope

    def __exit__(self, type_arg: Any, value_arg: Any, traceback_arg: Any) -> None:
        current.scope = self._outer.pop()


def get_current_name_scope() -> str:
    """The scopes that are open, joined by slashes."""
    return current.scope.rstrip("/")


def executing_eagerly() -> bool:
    """Whether ops run at once."""
    return current_trace() is None


def inside_function() -> bool:
    """Whether ops are being traced."""
    return current_trace() is not None


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """Run the ops inside at once, unseen by any trace or tape."""
    with handled_by(None):
        yield


@contextlib.contextmanager
def control_dependencies(control_inputs: Any) -> Iterator[None]:
    """Ops with side effects always run in program order, so there is nothing to add."""
    yield


def group(*inputs: Any, **kwargs: Any) -> None:
    """The inputs have run or will run, in program order, so there is nothing to add."""


def no_op(name: str | None = None) -> None:
    """Do nothing."""


@contextlib.contextmanager
def device(device_name: str | None) -> Iterator[None]:
    """Ask for a device. There is one, the CPU, and it stands in for a GPU as well."""
    if device_name is not None and not isinstance(device_name, str):
        raise RuntimeError(f"a device is given by its name, got {device_name!r}")
    if not _HOST_NAME.fullmatch(re.sub(r"(?i:gpu)(:\d+)?", "cpu", device_name or "")):
        raise invalid(f"there is no device {device_name!r}; the only one is /device:CPU:0")
    yield
