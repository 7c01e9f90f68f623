"""Name scopes, and the other contexts that say how ops run."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current, current_trace, handled_by
from headrace._src.core.registry import raw
from headrace._src.graph.replay import on_device
from headrace._src.session.defaults import current_graph


class name_scope:
    """Puts `name/` before the names of the variables and nodes made inside it.

    In a Graph, a name that is in use gets a number.
    """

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
        if (graph := current_graph()) is not None:
            scope = graph._scope_for(self._name)
            self._outer.append(current.scope)
            current.scope = scope
            return scope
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
    """Whether ops are being traced into a function."""
    trace = current_trace()
    return trace is not None and (not trace.is_graph or trace.building_function)


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """Run the ops inside at once, unseen by any trace or tape. In a Graph, add them to its top."""
    graph = current_graph()
    with handled_by(None) if graph is None or graph.building_function else graph._outermost():
        yield


def control_dependencies(control_inputs: Any) -> contextlib.AbstractContextManager[None]:
    """In a Graph, make new nodes wait for these. Elsewhere ops keep the program's order anyway."""
    graph = current_graph()
    return contextlib.nullcontext() if graph is None else graph.control_dependencies(control_inputs)


def group(*inputs: Any, **kwargs: Any) -> Any:
    """In a Graph, an operation that waits for all the inputs. Elsewhere they need none."""
    if unknown := kwargs.keys() - {"name"}:
        raise ValueError(f"group has no option {min(unknown)!r}")
    if current_graph() is None:
        return None
    from headrace._src.structures import nest  # Only graphs need it.

    with control_dependencies(nest.flatten(inputs, expand_composites=True)):
        return no_op()


def no_op(name: str | None = None) -> Any:
    """In a Graph, an operation that does nothing. Elsewhere, None."""
    if (graph := current_graph()) is None:
        return None
    if current_trace() is not graph:
        return convert(True)  # A branch can return this, and a run can then ask for the branch.
    raw.NoOp()
    return graph.last_operation()


def gives_operation(function: Callable[..., None]) -> Callable[..., Any]:
    """For a function that is called for its effect: in a Graph, it gives the operation to run."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (graph := current_trace()) is None or not graph.is_graph:
            return function(*args, **kwargs)
        start = graph.version
        function(*args, **kwargs)
        effects = [each for each in graph._operations[start:] if not each.outputs]
        return effects[0] if len(effects) == 1 else group(*effects)

    return wrapper


@contextlib.contextmanager
def device(device_name: Any) -> Iterator[None]:
    """Ask for a device for the ops inside, by a full or partial name.

    What the name leaves open comes from the scopes around it, and None ignores those.
    """
    name = (
        device_name if isinstance(device_name, str) else getattr(device_name, "name", device_name)
    )
    name = name.to_string() if hasattr(name, "to_string") else name
    graph = current_graph()
    if graph is None and name is not None and not isinstance(name, str):
        refusal = RuntimeError if callable(name) else ValueError
        raise refusal(f"a device is given by its name, got {device_name!r}")
    with on_device(name) if graph is None else graph.device(name):
        yield
