"""The engines that run a traced function, by name."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import already_exists, invalid
from headrace._src.base.registration import Registration
from headrace._src.core import cancellation
from headrace._src.core.arrays import to_array
from headrace._src.core.handlers import handled_by
from headrace._src.core.spec import describe
from headrace._src.core.tensor import Tensor
from headrace._src.engine.eager import executables, runner_of
from headrace._src.function.description import TracedFunction
from headrace._src.graph.ir import Function, Value


class Executable(Protocol):
    def __call__(self, *arrays: Array) -> list[Array]:
        """The results, for an array for each of the function's parameters."""

    def as_text(self) -> str:
        """The function in the engine's own form."""


def _mlir(function: Function) -> Executable:
    from headrace._src.function.mlir_engine import MlirExecutable  # Few programs need it.

    return MlirExecutable(function)


ENGINES: dict[str, Callable[[Function], Executable]] = {"graphdef": runner_of, "mlir": _mlir}

_defaults: dict[object, str] = {None: "graphdef"}  # The last one holds. They may go in any order.


def find(name: str | None) -> Callable[[Function], Executable]:
    name = list(_defaults.values())[-1] if name is None else name
    if name not in ENGINES:
        known = ", ".join(sorted(ENGINES))
        raise invalid(f"there is no tracing engine named {name!r}; the known ones are: {known}")
    return ENGINES[name]


def text_of(executable: Any, captures: Sequence[Tensor]) -> str:
    """`captures` are the function's last arguments, which an engine's text may depend on."""
    return (
        executable.text_for(captures) if hasattr(executable, "text_for") else executable.as_text()
    )


class _UserExecutable:
    """Gives tensors to what a user's engine made, and checks what comes back."""

    def __init__(self, name: str, factory: Callable[..., Any], function: Function) -> None:
        self._label = f"the engine {name!r}"
        self._dtypes = [value.dtype for value in function.parameters]
        self._results = function.results
        self._description = TracedFunction(function)
        with handled_by(None):
            self._run = factory(self._description)
        if not callable(self._run):
            raise invalid(f"{self._label} must make a function, got {self._run!r:.80}")
        executables[function] = self

    def __call__(self, *arrays: Array) -> list[Array]:
        cancellation.check()
        with handled_by(None):
            results = self._run(*map(Tensor, arrays, self._dtypes))
        if not isinstance(results, list | tuple) or len(results) != len(self._results):
            wanted = f"a list of {len(self._results)} tensors"
            raise invalid(f"{self._label} must give {wanted}, got {results!r:.80}")
        return list(map(self._checked, results, self._results))

    def _checked(self, result: Any, value: Value) -> Array:
        if not hasattr(result, "dtype"):
            raise invalid(f"{self._label} must give {value!r}, got {result!r:.80}")
        is_tensor = isinstance(result, Tensor)
        array, dtype = (result._array, result.dtype) if is_tensor else to_array(result)
        if dtype is not value.dtype or not value.admits(array.shape):
            found = f"{dtype.name}{describe(array.shape)}"
            raise invalid(f"{self._label} must give {value!r}, got {found}")
        return array

    def as_text(self) -> str:
        return (self._run if hasattr(self._run, "as_text") else self._description).as_text()


def register_tracing_engine(
    name: str, factory: Callable[[TracedFunction], Callable[..., Any]]
) -> Registration:
    """Add an engine, which `function(engine=name)` can choose.

    `factory` gets a TracedFunction for each trace. It returns a function from a tensor for each of
    the inputs to a list with a tensor or an array for each of the outputs. If that has a method
    `as_text`, it gives the trace's text form.
    """
    if not isinstance(name, str) or not name or not callable(factory):
        raise invalid(f"an engine needs a name and a function, got {name!r} and {factory!r:.80}")
    engine = functools.partial(_UserExecutable, name, factory)
    if ENGINES.setdefault(name, engine) is not engine:
        raise already_exists(f"there is already a tracing engine named {name!r}")
    return Registration(lambda: ENGINES.pop(name))


def set_default_tracing_engine(name: str) -> Registration:
    """Choose, for the whole process, the engine of later traces whose `function` names none."""
    find(str(name))
    _defaults[choice := object()] = name
    return Registration(lambda: _defaults.pop(choice))
