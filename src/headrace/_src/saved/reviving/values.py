"""StructuredValue messages as Python values: what a stored function takes and returns."""

import collections
import functools
import inspect
from collections.abc import Hashable, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import data_loss, unimplemented
from headrace._src.core.composite import TypeSpec
from headrace._src.core.indexed_slices import IndexedSlicesSpec
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape, TensorSpec
from headrace._src.formats.tensors import to_array, to_shape
from headrace._src.structures.ragged import RaggedTensorSpec
from headrace._src.structures.sparse import SparseTensorSpec

_PLAIN = ("float64_value", "int64_value", "string_value", "bool_value")
_SPECS: dict[str, Any] = {
    "SPARSE_TENSOR_SPEC": SparseTensorSpec,
    "RAGGED_TENSOR_SPEC": RaggedTensorSpec,
    "INDEXED_SLICES_SPEC": IndexedSlicesSpec,
}
_Parameter = inspect.Parameter


class VariableSpec(TensorSpec):
    """An argument that is a variable, and so comes as a handle. `held` describes its value."""

    __slots__ = ("held",)

    def __init__(self, shape: Any, dtype: Any) -> None:
        super().__init__((), dtypes.resource)
        self.held = TensorSpec(shape, dtype)

    def __repr__(self) -> str:
        return f"VariableSpec(shape={self.held.shape}, dtype={self.held.dtype!r})"


class ForeignSpec(TypeSpec):
    """A kind of value that we lack. Only a function that takes or returns one is refused."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def _component_specs(self) -> list[Any]:
        raise unimplemented(
            f"the function takes or returns a {self._name}; only dense, sparse and ragged tensors, "
            "IndexedSlices and variables can be used"
        )

    def _key(self) -> Hashable:
        return self._name

    def __repr__(self) -> str:
        return self._name


def decoded(value: Any) -> Any:
    kind = value.WhichOneof("kind")
    held = getattr(value, kind or "none_value")
    match kind:
        case "tensor_shape_value":
            return TensorShape(to_shape(held))
        case "tensor_dtype_value":
            return dtypes.from_number(held)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            dtype = dtypes.from_number(held.dtype)
            return TensorSpec(to_shape(held.shape), dtype, held.name or None)
        case "type_spec_value":
            return type_spec(held)
        case "list_value":
            return list(map(decoded, held.values))
        case "tuple_value":
            return tuple(map(decoded, held.values))
        case "dict_value":
            return {key: decoded(held.fields[key]) for key in sorted(held.fields)}
        case "named_tuple_value":
            record = _record_class(held.name, tuple(pair.key for pair in held.values))
            return record(*(decoded(pair.value) for pair in held.values))
        case "tensor_value":
            return Tensor(to_array(held), dtypes.from_number(held.dtype))
        case "numpy_value":
            return to_array(held)
    return held if kind in _PLAIN else None


@functools.lru_cache(256)
def _record_class(name: str, fields: tuple[str, ...]) -> Any:
    try:
        return collections.namedtuple(name, fields, rename=True)  # It takes only identifiers.
    except ValueError:
        raise data_loss(f"{name!r} cannot be the name of a named tuple") from None


def type_spec(proto: Any) -> Any:
    kinds = type(proto).TypeSpecClass
    kind = {number: name for name, number in kinds.items()}.get(proto.type_spec_class, "UNKNOWN")
    name, state = proto.type_spec_class_name or kind, decoded(proto.type_state)
    if name.endswith("NoneTensorSpec"):
        return None
    if kind == "VARIABLE_SPEC":
        return VariableSpec(*state[:2])
    if kind not in _SPECS or (kind == "RAGGED_TENSOR_SPEC" and len(state) > 4):
        return ForeignSpec(name)
    return _SPECS[kind](*state)


def signature_of(function_spec: Any) -> inspect.Signature:
    """The parameters of the Python function that was traced. Unknown ones take anything."""
    found = decoded(function_spec.fullargspec)
    if found is None:
        return ANY_ARGUMENTS
    names, *rest = found[:6]
    is_method = function_spec.is_method or list(names[:1]) == ["self"]
    try:
        return _signature(names[is_method:], *rest)
    except (TypeError, ValueError):  # A tensor's name may stand for a keyword, and be any text.
        return ANY_ARGUMENTS


def _signature(
    names: Sequence[str], rest: Any, others: Any, defaults: Any, keywords: Any, by_keyword: Any
) -> inspect.Signature:
    found = dict(zip(reversed(names), reversed(defaults or ()), strict=False)) | (by_keyword or {})

    def each(kind: Any, listed: Any) -> list[inspect.Parameter]:
        return [_Parameter(x, kind, default=found.get(x, _Parameter.empty)) for x in listed if x]

    return inspect.Signature(
        each(_Parameter.POSITIONAL_OR_KEYWORD, names)
        + each(_Parameter.VAR_POSITIONAL, [rest])
        + each(_Parameter.KEYWORD_ONLY, keywords or ())
        + each(_Parameter.VAR_KEYWORD, [others])
    )


ANY_ARGUMENTS = _signature([], "args", "kwargs", None, None, None)
