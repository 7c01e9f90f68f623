"""Factories for ops that work on each element by itself."""

from collections.abc import Callable
from typing import Any, TypeAlias

from headrace._src.base.dtypes import Array
from headrace._src.core.op import Op, op
from headrace._src.core.signature import Types
from headrace._src.core.spec import Shape, Spec
from headrace._src.opkit.shapes import broadcast, same_as_first

Formula: TypeAlias = Callable[..., Any]


def broadcast_inputs(*inputs: Spec) -> Shape:
    """The shape rule of an op whose inputs broadcast against one another."""
    return broadcast(*(each.shape for each in inputs))


def unary(
    name: str,
    function: Formula,
    types: Types,
    *,
    signature: str = "x: T -> y: T",
    expand: Formula | None = None,
) -> Op:
    """Define an op that applies `function`, which gets half precision as float32."""

    def kernel(x: Array) -> Array:
        return function(x)

    defined = op(signature, name=name, T=types, widen=True)(kernel)
    defined.formula = function
    defined.shape(same_as_first)
    if expand:
        defined.expand(expand)
    return defined


def binary(
    name: str,
    function: Formula,
    types: Types,
    *,
    signature: str = "x: T, y: T -> z: T",
    expand: Formula | None = None,
) -> Op:
    """As `unary`, for two inputs that broadcast."""

    def kernel(x: Array, y: Array) -> Array:
        return function(x, y)

    defined = op(signature, name=name, T=types, widen=True)(kernel)
    defined.formula = function
    defined.shape(broadcast_inputs)
    if expand:
        defined.expand(expand)
    return defined


def for_floats(expansion: Formula) -> Formula:
    """An expansion that holds only for real floating-point inputs."""
    return lambda *inputs: expansion(*inputs) if inputs[0].dtype.is_floating else None
