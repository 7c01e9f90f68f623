"""What a function takes and returns, as StructuredValue messages."""

import collections
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import DType
from headrace._src.core.composite import Composite, TypeSpec
from headrace._src.core.indexed_slices import IndexedSlicesSpec
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape, TensorSpec
from headrace._src.formats import messages
from headrace._src.formats.tensors import from_array
from headrace._src.graph.encoding import from_shape
from headrace._src.graph.tracing import SymbolicTensor
from headrace._src.structures.ragged import RaggedTensorSpec
from headrace._src.structures.sparse import SparseTensorSpec

FullArgSpec = collections.namedtuple(
    "FullArgSpec", "args varargs varkw defaults kwonlyargs kwonlydefaults annotations"
)


class NotStorableError(ValueError):
    """The format has no form for a Python value."""


def encoded(value: Any) -> Any:
    """A traced tensor is stored as its spec."""
    return messages.StructuredValue(**_field(value))


def _field(value: Any) -> dict[str, Any]:
    match value:
        case None:
            return {"none_value": {}}
        case bool():
            return {"bool_value": value}
        case int() if -(2**63) <= value < 2**63:
            return {"int64_value": int(value)}
        case float():
            return {"float64_value": value}
        case str():
            return {"string_value": value}
        case TensorShape():
            return {"tensor_shape_value": from_shape(value._dims)}
        case DType():
            return {"tensor_dtype_value": value.as_datatype_enum}
        case SymbolicTensor():
            return _field(TensorSpec(value.shape, value.dtype))
        case Tensor():
            return {"tensor_value": from_array(value._array, value.dtype)}
        case np.ndarray() | np.generic():
            return {"numpy_value": from_array(value)}
        case Composite():
            return _field(value._type_spec)
        case TensorSpec() if not hasattr(value, "held"):
            shape, dtype = from_shape(value.shape._dims), value.dtype.as_datatype_enum
            return {"tensor_spec_value": {"name": value.name, "shape": shape, "dtype": dtype}}
        case TypeSpec():
            return {"type_spec_value": type_spec(value)}
        case tuple() if fields := getattr(value, "_fields", None):
            pairs = [{"key": k, "value": encoded(x)} for k, x in zip(fields, value, strict=True)]
            return {"named_tuple_value": {"name": type(value).__name__, "values": pairs}}
        case list() | tuple():
            kind = "list_value" if isinstance(value, list) else "tuple_value"
            return {kind: {"values": list(map(encoded, value))}}
        case Mapping() if all(isinstance(key, str) for key in value):
            fields = {key: encoded(member) for key, member in value.items()}
            return {"dict_value": messages.DictValue(fields=fields)}
    raise NotStorableError(f"a SavedModel cannot describe {value!r:.80}")


def type_spec(spec: Any) -> Any:
    """A TypeSpecProto."""
    state: tuple[Any, ...]
    if isinstance(spec, SparseTensorSpec):
        kind, state = "SPARSE_TENSOR_SPEC", (spec.shape, spec.dtype)
    elif isinstance(spec, RaggedTensorSpec):
        kind = "RAGGED_TENSOR_SPEC"
        state = spec.shape, spec.dtype, spec.ragged_rank, spec.row_splits_dtype
    elif isinstance(spec, IndexedSlicesSpec):
        values, indices, *whole = spec._component_specs
        shape = TensorShape(None if values.shape.rank is None else [None, *values.shape[1:]])
        kind, last = "INDEXED_SLICES_SPEC", whole[0].dtype if whole else None
        state = shape, values.dtype, indices.dtype, last, indices.shape
    elif hasattr(spec, "held"):  # A loaded function's argument that is a variable.
        kind, state = "VARIABLE_SPEC", (spec.held.shape, spec.held.dtype, True, None)
    else:
        raise NotStorableError(f"a SavedModel cannot describe a {type(spec).__name__}")
    return messages.TypeSpecProto(
        type_spec_class=kind,
        type_state=encoded(state),
        type_spec_class_name=type(spec).__name__,
        num_flat_components=1 if isinstance(spec, TensorSpec) else len(spec._component_specs),
    )


def function_spec(signature: inspect.Signature, input_signature: Sequence[Any] | None) -> Any:
    """A FunctionSpec: the parameters of the Python function, by which a loader binds a call."""
    kinds = inspect.Parameter

    def of(*wanted: Any) -> list[inspect.Parameter]:
        return [each for each in signature.parameters.values() if each.kind in wanted]

    positional = of(kinds.POSITIONAL_ONLY, kinds.POSITIONAL_OR_KEYWORD)
    keywords = of(kinds.KEYWORD_ONLY)
    parameters = FullArgSpec(
        [each.name for each in positional],
        next((each.name for each in of(kinds.VAR_POSITIONAL)), None),
        next((each.name for each in of(kinds.VAR_KEYWORD)), None),
        tuple(each.default for each in positional if each.default is not kinds.empty) or None,
        [each.name for each in keywords],
        {each.name: each.default for each in keywords if each.default is not kinds.empty} or None,
        {},
    )
    return messages.FunctionSpec(
        fullargspec=encoded(parameters), input_signature=encoded(input_signature)
    )
