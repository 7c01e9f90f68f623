"""Gradients that users give for ops."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.api.idioms import listed
from headrace._src.base.errors import already_exists, invalid, not_found
from headrace._src.base.registration import Registration
from headrace._src.core import registry
from headrace._src.core.attribute_values import public_value
from headrace._src.core.conversion import convert
from headrace._src.core.gradient_rule import GradientRule
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.op import Op
from headrace._src.core.signature import nest
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor


class ForwardOp:
    """One use of an op, as its gradient function sees it."""

    def __init__(self, op: Op, inputs: list[Tensor], outputs: list[Tensor], attrs: Any) -> None:
        self._op, self._inputs, self._outputs, self._attrs = op, inputs, outputs, attrs

    @property
    def type(self) -> str:
        """The name of the op."""
        return self._op.name

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """Its inputs, flat."""
        return tuple(self._inputs)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """Its outputs, flat."""
        return tuple(self._outputs)

    def get_attr(self, name: str) -> Any:
        """The value of an attribute."""
        if (attribute := self._op.signature.attributes.get(name)) is None:
            raise ValueError(f"{self.type} has no attribute {name!r}")
        return public_value(attribute.kind, self._attrs[name])

    def __repr__(self) -> str:
        return f"<forward op {self.type}>"


class _WholeRule(GradientRule):
    """Takes the gradient of every output, and then every input and output."""

    @functools.cached_property
    def parameters(self) -> list[tuple[str, int]]:
        count = len(self._signature.inputs)
        places = range(count + len(self._signature.outputs))
        return [("gradient", at) for at in places[count:]] + [("tensor", at) for at in places]


def _flat(entries: Sequence[Any]) -> list[Any]:
    return [each for entry in entries for each in (entry if type(entry) is list else [entry])]


def rules_for(op: Op, gradient: Callable[..., Any]) -> list[GradientRule]:
    signature = op.signature
    count = len(signature.outputs)

    def rule(*entries: Any, **attrs: Any) -> Any:
        inputs, outputs = _flat(entries[count:-count]), _flat(entries[-count:])
        seeds = [
            filled_like(output, 0) if seed is None and _is_inexact(output) else seed
            for seed, output in zip(_flat(entries[:count]), outputs, strict=True)
        ]
        result = gradient(ForwardOp(op, inputs, outputs, attrs), *seeds)
        found = listed(result)
        if len(found) != len(inputs):
            raise ValueError(
                f"the gradient of {op.name} must have one entry for each of its {len(inputs)} "
                f"inputs, got {len(found)}"
            )
        found = [_checked(op, *pair) for pair in zip(found, inputs, strict=True)]
        nested = nest(signature.inputs, attrs, found)
        nested = [entry or None if type(entry) is list else entry for entry in nested]
        return nested[0] if len(nested) == 1 else nested

    names = [argument.name for argument in signature.inputs]
    return [_WholeRule(signature, names, rule, takes_none=True, takes_slices=False)]


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def _checked(op: Op, gradient: Any, tensor: Tensor) -> Any:
    if gradient is None:
        return None
    is_sliced = isinstance(gradient, IndexedSlices)
    gradient = gradient if is_sliced else convert(gradient, hint=tensor.dtype)
    shape = [None, *gradient.values.shape[1:]] if is_sliced and gradient.values.shape else None
    fits = tensor.shape.is_compatible_with(shape if is_sliced else gradient.shape)
    if _is_inexact(tensor) and (gradient.dtype is not tensor.dtype or not fits):
        raise ValueError(
            f"the gradient of {op.name} must be like its input, {tensor.dtype.name} "
            f"{tensor.shape}; got {gradient.dtype.name} {shape if is_sliced else gradient.shape}"
        )
    return gradient


def _registered(op_type: str, rules: Callable[[Op], list[GradientRule]]) -> Registration:
    if (op := registry.find_public(op_type)) is None:
        raise not_found(f"there is no op named {op_type!r}")
    if op.gradient_rules is not None or op.takes_functions:
        what = "is marked as not differentiable" if op.gradient_rules == [] else "has a gradient"
        raise already_exists(f"the op {op_type} already {what}")
    op.gradient_rules = rules(op)
    return Registration(lambda: setattr(op, "gradient_rules", None))


def register_gradient(op_type: str, gradient: Callable[..., Any]) -> Registration:
    """Give a gradient to an op that has none.

    `gradient(op, *output_gradients)` returns a tensor or None for each input. `op` has `type`,
    `inputs`, `outputs` and `get_attr(name)`. A floating-point output with no gradient gets zeros.
    """
    if not callable(gradient):
        raise invalid(f"the gradient of {op_type} must be a function, got {gradient!r:.80}")
    return _registered(op_type, lambda op: rules_for(op, gradient))


def no_gradient(op_type: str) -> Registration:
    """Mark an op that has no gradient as not differentiable: its inputs get None, and no error."""
    return _registered(op_type, lambda op: [])
