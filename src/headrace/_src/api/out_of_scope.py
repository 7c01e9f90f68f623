"""The parts of TensorFlow that Headrace leaves out. Their names can be mentioned, but not used."""

import functools
import importlib.machinery
import sys
import types
from collections.abc import Sequence
from typing import Any, NoReturn

from headrace._src.base.errors import unimplemented

_ADVICE = {
    "keras": "headrace.load runs models that Keras has exported",
    "estimator": "headrace.load runs models that an Estimator has exported",
    "data": "feed NumPy arrays or tensors instead",
    "distribute": "there are no distribution strategies",
    "lite": "headrace.load runs the model that was to be converted",
}


class _Absent(type):
    """A class, so that it can stand in annotations and in `isinstance`."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> "_Absent":
        for base in bases:
            if isinstance(base, _Absent):
                base()
        return super().__new__(cls, name, bases, namespace)

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        part = cls.__name__.split(".")[0]
        raise unimplemented(
            f"tf.{cls.__name__} cannot be used: tf.{part} is out of scope for Headrace; "
            f"{_ADVICE[part]}"
        )

    def __getattr__(cls, name: str) -> "_Absent":
        return _member(cls.__name__, name)

    def __getitem__(cls, parameters: Any) -> "_Absent":
        return cls

    def __repr__(cls) -> str:
        return f"<tf.{cls.__name__}, which is out of scope>"


@functools.cache
def _member(path: str, name: str) -> _Absent:
    if name.startswith("_"):  # Tools ask for these to learn what an object is.
        raise AttributeError(f"tf.{path} has no attribute {name!r}")
    return _Absent(f"{path}.{name}", (), {})


class _Submodules:
    """Lets `from headrace.keras.layers import Dense` mention a name too."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        package, *parts = name.split(".")
        is_ours = package == "headrace" and len(parts) > 1 and parts[0] in _ADVICE
        return importlib.machinery.ModuleSpec(name, self) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        leave_out(module.__name__)


_submodules = _Submodules()


def leave_out(module_name: str) -> None:
    """Make every name in the module, and in any module below it, one that cannot be used."""
    find = functools.partial(_member, module_name.removeprefix("headrace."))
    vars(sys.modules[module_name]).update(__getattr__=find, __path__=[])
    if _submodules not in sys.meta_path:
        sys.meta_path.append(_submodules)
