"""What the layers' arguments may be: names in place of functions, and one size for every axis."""

import types
from collections.abc import Callable
from typing import Any

import headrace
from headrace._src.api import control_flow
from headrace._src.api.idioms import cast, known
from headrace._src.api.v1 import initializers
from headrace._src.base import dtypes
from headrace._src.core.tensor import Tensor

NAMES_ITS_NODES = True

_ACTIVATIONS = "elu gelu relu relu6 selu sigmoid silu softmax softplus softsign swish tanh"
_INITIALIZERS: dict[str, Callable[[], Any]] = {
    "glorot_normal": initializers.GlorotNormal,
    "glorot_uniform": initializers.GlorotUniform,
    "he_normal": initializers.he_normal,
    "he_uniform": initializers.he_uniform,
    "identity": initializers.Identity,
    "lecun_normal": initializers.lecun_normal,
    "lecun_uniform": initializers.lecun_uniform,
    "ones": initializers.Ones,
    "orthogonal": initializers.Orthogonal,
    "random_normal": lambda: initializers.RandomNormal(stddev=0.05),
    "random_uniform": lambda: initializers.RandomUniform(-0.05, 0.05),
    "truncated_normal": lambda: initializers.TruncatedNormal(stddev=0.05),
    "zeros": initializers.Zeros,
}
_REGULARIZERS = {
    "l1": lambda x: 0.01 * headrace.reduce_sum(abs(x)),
    "l2": lambda x: 0.01 * headrace.reduce_sum(headrace.square(x)),
}


def _looked_up(kind: str, given: Any, table: dict[str, Any]) -> Any:
    if isinstance(given, str):
        if given not in table:
            raise ValueError(f"there is no {kind} {given!r}; give a function or one of {[*table]}")
        return table[given]
    if given is not None and not callable(given):
        raise TypeError(f"the {kind} must be callable, a name or None, got {given!r:.60}")
    return given


def as_activation(given: Any) -> Any:
    names = _ACTIVATIONS.split() if isinstance(given, str) else []
    table = {name: getattr(headrace.nn, name) for name in names}
    table |= {"exponential": headrace.exp, "linear": lambda x: x}
    return _looked_up("activation", "linear" if given is None else given, table)


def as_initializer(given: Any) -> Any:
    found = _looked_up("initializer", given, _INITIALIZERS)
    return found() if isinstance(given, str | type) else found


def as_regularizer(given: Any) -> Any:
    return _looked_up("regularizer", given, _REGULARIZERS)


def sizes(given: Any, count: int, name: str) -> tuple[int, ...]:
    """A positive size for each of `count` axes."""
    try:
        found = tuple(map(int, given)) if hasattr(given, "__len__") else (int(given),) * count
    except (TypeError, ValueError):
        found = ()
    if len(found) != count or min(found) < 1:
        raise ValueError(f"{name} must be a positive integer or {count} of them, got {given!r}")
    return found


def one_of(given: str, name: str, *choices: str) -> str:
    if not isinstance(given, str) or given.lower() not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {given!r}")
    return given.lower()


def as_data_format(given: str | None) -> str:
    return one_of(given or "channels_last", "data_format", "channels_last", "channels_first")


def op_layout(data_format: str, count: int) -> str:
    """The format as the ops spell it, for this many spatial axes."""
    spatial = "DHW"[-count:]
    return f"NC{spatial}" if data_format == "channels_first" else f"N{spatial}C"


def as_flag(training: Any) -> Any:
    """A bool if it is known whether this is training, or else a bool tensor."""
    flag = False if training is None else known(training)
    return cast(flag, dtypes.bool_) if isinstance(flag, Tensor) else bool(flag)


def by_flag(flag: Any, if_set: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if isinstance(flag, Tensor):
        return control_flow.cond(flag, if_set, otherwise)
    return if_set() if flag else otherwise()


def with_defaults(function: Any, **changes: Any) -> Any:
    """A copy of a function in which some parameters have other defaults."""
    code, defaults = function.__code__, function.__defaults__
    names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    changed = tuple(changes.get(*pair) for pair in zip(names, defaults, strict=True))
    return types.FunctionType(code, function.__globals__, None, changed, function.__closure__)
