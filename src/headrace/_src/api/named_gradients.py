"""TensorFlow's decorators for the gradient of an op, or one that a graph can ask for by name."""

from collections.abc import Callable
from typing import Any

from headrace._src.api.extension import gradients
from headrace._src.base.errors import AlreadyExistsError
from headrace._src.core import registry
from headrace._src.session.gradients import NAMED


def _register(op_type: str, function: Callable[..., Any] | None) -> None:
    taken = KeyError(f"a gradient named {op_type!r} is registered already")
    if op_type in NAMED:
        raise taken
    if registry.find_public(op_type) is None:
        NAMED[op_type] = function
        return
    try:
        if function is None:
            gradients.no_gradient(op_type)
        else:
            gradients.register_gradient(op_type, function)
    except AlreadyExistsError:
        raise taken from None


class RegisterGradient:
    """Decorates `gradient(op, *output_gradients)`: an op's, or one for `gradient_override_map`."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"op_type must be a string, got {op_type!r:.60}")
        self._op_type = op_type

    def __call__(self, f: Callable[..., Any]) -> Callable[..., Any]:
        _register(self._op_type, f)
        return f


def no_gradient(op_type: str) -> None:
    """Say that an op is not differentiable: its inputs get None."""
    _register(RegisterGradient(op_type)._op_type, None)
