"""Attributes as users' code gets them."""

from typing import Any

from headrace._src.core.tensor_shape import TensorShape


def public_value(kind: str, value: Any) -> Any:
    """A value that can be changed without harm. A function is left as it is."""
    if kind.startswith("list("):
        return [public_value(kind[5:-1], member) for member in value]
    if kind == "shape":
        return TensorShape(value)
    return value.copy() if kind == "tensor" else value
