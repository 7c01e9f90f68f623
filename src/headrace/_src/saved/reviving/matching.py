"""Whether a call's arguments fit those that a stored function was traced for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.base.errors import OpError
from headrace._src.core.composite import Composite, TypeSpec
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.function.arguments import is_within
from headrace._src.saved.reviving.values import VariableSpec
from headrace._src.state.variable import Variable
from headrace._src.structures.layout import opened
from headrace._src.structures.shaped_spec import ShapedSpec


class Mismatch(TypeError):
    """An argument does not fit."""


def match(wanted: Any, given: Any, converts: bool, found: dict[int, Any]) -> None:
    """Put the argument for each spec in `found`, by the spec's id.

    Only with `converts` may a Python value, or an array of another dtype, stand for a tensor.
    """
    if isinstance(wanted, TypeSpec):
        found[id(wanted)] = _fitted(wanted, given, converts)
    elif (level := opened(wanted)) is None:
        if isinstance(given, Tensor | Variable | Composite) or not _is_equal(wanted, given):
            raise Mismatch(f"the function was traced for {wanted!r}, got {shown(given)}")
    else:
        other = opened(given)
        keys = [sorted(each) if isinstance(each, Mapping) else None for each in (wanted, given)]
        if other is None or len(other[2]) != len(level[2]) or keys[0] != keys[1]:
            raise Mismatch(f"the arguments must be nested as {wanted!r}, got {shown(given)}")
        for pair in zip(level[2], other[2], strict=True):
            match(*pair, converts, found)


def _is_equal(wanted: Any, given: Any) -> bool:
    if isinstance(given, np.ndarray):
        return False
    is_nan = isinstance(wanted, float) and isinstance(given, float) and np.isnan([wanted, given])
    return bool(wanted == given or np.all(is_nan))


def _fitted(spec: Any, given: Any, converts: bool) -> Any:
    if isinstance(spec, VariableSpec):
        fits = isinstance(given, Variable) and spec.held.is_compatible_with(given)
    elif isinstance(spec, TensorSpec):
        if not isinstance(given, Tensor | Variable):
            given = _converted(spec, given, converts)
        fits = spec.is_compatible_with(given)
    elif isinstance(spec, ShapedSpec):
        fits = isinstance(given, Composite) and spec.is_compatible_with(given)
    else:
        parts = spec._component_specs
        fits = isinstance(given, Composite) and type(given._type_spec) is type(spec)
        fits = fits and len(parts) == len(given._components)
        fits = fits and all(map(TensorSpec.is_compatible_with, parts, given._components))
    if not fits:
        raise Mismatch(f"an argument must fit {spec}, got {shown(given)}")
    return given


def _converted(spec: TensorSpec, given: Any, converts: bool) -> Tensor:
    try:
        if converts and not isinstance(given, Composite | TypeSpec):
            return convert(given, hint=spec.dtype)
        if isinstance(given, np.ndarray | np.generic):
            return convert(given)
    except (TypeError, ValueError, OpError):
        pass
    raise Mismatch(f"an argument must fit {spec}, got {shown(given)}")


def tensors_for(spec: Any, argument: Any) -> list[Tensor]:
    """What the function is given for an argument that fits."""
    if isinstance(spec, VariableSpec):
        return [argument._accessed()]
    if isinstance(spec, TensorSpec):
        return [_ensured(spec, convert(argument))]
    return list(map(_ensured, spec._component_specs, argument._components))


def _ensured(spec: TensorSpec, tensor: Tensor) -> Tensor:
    """The trace counts on the spec's sizes, which a traced argument may turn out not to have."""
    if type(tensor) is Tensor or is_within(tensor.shape, spec.shape):
        return tensor
    return raw.EnsureShape(tensor, shape=spec.shape)


def shown(value: Any) -> str:
    """An argument for a message, with a spec in place of each tensor."""
    if isinstance(value, Tensor | Variable):
        return repr(TensorSpec(value.shape, value.dtype))
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key!r}: {shown(each)}' for key, each in value.items())}}}"
    if isinstance(value, list | tuple) and len(value) <= 16:
        return f"({', '.join(map(shown, value))})"
    return repr(value._type_spec) if isinstance(value, Composite) else f"{value!r:.120}"
