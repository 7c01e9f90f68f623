"""Internal ops that hold Python objects. Tracing makes them, and no file can name them."""

from typing import Any

from headrace._src.opkit import Array, Context, Shape, Spec, op
from headrace._src.opkit.types import ANY


@op("-> handle: resource")
def _Resource(*, target: object) -> Any:
    """A handle to a variable or a table that exists already."""
    return target


_Resource.shape(lambda: ())


@op("inputs: Tin -> outputs: Tout", Tin=ANY.listed(), Tout=ANY.listed(), stateful=True)
def _Callback(inputs: list[Array], *, call: object, context: Context) -> list[Array]:
    """Runs Python code on the arrays."""
    return call(inputs)  # type: ignore[operator]


@_Callback.shape
def _callback_shape(inputs: list[Spec], *, Tout: Any) -> list[Shape]:
    return [None] * len(Tout)
