"""The parts of TensorFlow that Headrace leaves out. Their names can be mentioned, but not used."""

import abc
import functools
import importlib.machinery
import sys
import types
from collections.abc import Sequence
from typing import Any, NoReturn

from headrace._src.base.errors import unimplemented

_ADVICE = {
    "keras": "headrace.load runs models that Keras has exported as a SavedModel",
    "estimator": "headrace.load runs models that an Estimator has exported",
    "data": "feed NumPy arrays or tensors instead",
    "distribute": "use headrace.ParallelDevice or headrace.cluster in place of a strategy",
    "lite": "headrace.load runs the model that was to be converted",
}
_OTHER_ADVICE = (
    "build the model with TensorFlow and export it, and headrace.load runs the SavedModel or the "
    "frozen graph"
)


class ModeKeys:
    """What a model function is asked for. Programs with no Estimator use these too."""

    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


def _no_strategy() -> bool:
    """False. Libraries that need no strategy ask whether one is in use."""
    return False


# With ABCMeta as its base, a subclass may be abstract as well.
class Absent(abc.ABCMeta):
    """A class, so that it can be a base, and stand in annotations and in `isinstance`."""

    _absent_path: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        path = cls._absent_path
        what = f"tf.{path} cannot be used"
        if "_absent_path" not in vars(cls):
            what = f"{cls.__qualname__} is a subclass of tf.{path}, which cannot be used"
        if (part := path.partition(".")[0]) in _ADVICE:
            raise unimplemented(
                f"{what}: tf.{part} is out of scope, and not supported by Headrace; {_ADVICE[part]}"
            )
        raise unimplemented(f"{what}: it is not supported by Headrace; {_OTHER_ADVICE}")

    def __getattr__(cls, name: str) -> Any:
        if "_absent_path" not in vars(cls):  # A user's subclass has only what it defines.
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return member(cls._absent_path, name)

    def __getitem__(cls, parameters: Any) -> "Absent":
        return cls

    def __repr__(cls) -> str:
        is_own = "_absent_path" in vars(cls)
        return f"<tf.{cls._absent_path}, which is not supported>" if is_own else super().__repr__()


@functools.cache
def absent(path: str) -> Absent:
    """What stands for the name at this path below `tf`."""
    return Absent(path, (), {"_absent_path": path})


def member(path: str, name: str) -> Any:
    """What stands for a name below one that is left out."""
    if name.startswith("_"):  # Tools ask for these to learn what an object is.
        raise AttributeError(f"tf.{path} has no attribute {name!r}")
    if path == "distribute" and name in ("has_strategy", "in_cross_replica_context"):
        return _no_strategy
    is_mode_keys = name == "ModeKeys" and path.startswith(("estimator", "contrib.learn"))
    return ModeKeys if is_mode_keys else absent(f"{path}.{name}")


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
    find = functools.partial(member, module_name.removeprefix("headrace."))
    vars(sys.modules[module_name]).update(__getattr__=find, __path__=[])
    if _submodules not in sys.meta_path:
        sys.meta_path.append(_submodules)


def as_module(stand_in: Absent) -> types.ModuleType:
    """The module that an import of the name gives."""
    path = stand_in._absent_path
    if path.partition(".")[0] in _ADVICE:
        return importlib.import_module(f"headrace.{path}")
    module = types.ModuleType(f"tensorflow.{path}")
    vars(module).update(__getattr__=functools.partial(member, path))
    return module
