"""From the arguments of a call to an op to flat tensors and complete attributes."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import invalid
from headrace._src.core.arrays import to_array
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.handlers import current_trace
from headrace._src.core.signature import Argument, Attribute, Signature
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape


def flat_operands(signature: Signature, inputs: Sequence[Any], given: dict[str, Any]) -> list[Any]:
    """Tensors for the inputs. Adds to `given` the lengths and dtypes of lists."""
    if len(inputs) != len(signature.inputs):
        raise TypeError(f"the op takes {len(signature.inputs)} inputs, got {len(inputs)}")
    groups = []
    chosen: dict[Any, DType] = {}
    for argument, entry in zip(signature.inputs, inputs, strict=True):
        if argument.is_list and not isinstance(entry, list | tuple | Tensor | np.ndarray):
            raise TypeError(f"{argument.name} must be a list of tensors, got {entry!r:.60}")
        members = list(entry) if argument.is_list else [entry]
        groups.append((argument, members))
        if argument.count:
            given.setdefault(argument.count, len(members))
        if argument.type not in chosen and (found := dtype_within(members)):
            chosen[argument.type] = found
    flat = []
    for argument, members in groups:
        if argument.is_list and not argument.count:
            hints = given.get(str(argument.type)) or [None] * len(members)
            tensors = [convert(x, hint=hint) for x, hint in zip(members, hints, strict=True)]
            given.setdefault(str(argument.type), tuple(tensor.dtype for tensor in tensors))
            flat += tensors
            continue
        for member in members:
            if not isinstance(member, Tensor):
                member = _operand(signature, argument, member, chosen, given)
            flat.append(member)
    return flat


def _operand(
    signature: Signature,
    argument: Argument,
    value: Any,
    chosen: dict[Any, DType],
    given: dict[str, Any],
) -> Tensor:
    if not isinstance(argument.type, str):
        if argument.type is dtypes.resource and hasattr(value, "handle"):
            return value.handle
        return _as(value, argument.type)
    if (dtype := given.get(argument.type) or chosen.get(argument.type)) is not None:
        return _as(value, dtypes.as_dtype(dtype))
    tensor = convert(value, hint=_preferred(signature.attributes[argument.type], value))
    chosen[argument.type] = tensor.dtype
    return tensor


def _as(value: Any, dtype: DType) -> Tensor:
    """Tensors keep their own dtype, so that the op's check names the mismatch."""
    return convert(value) if dtype_within(value) else convert(value, dtype)


def _preferred(attribute: Attribute, value: Any) -> DType | None:
    """A value keeps its own dtype if the op takes it. Python's numbers follow the op's default."""
    default = attribute.default if isinstance(attribute.default, DType) else None
    if hasattr(value, "__tf_tensor__") or isinstance(value, TensorShape):
        return default
    if default and not isinstance(value, np.ndarray | np.generic):
        is_index = default in (dtypes.int32, dtypes.int64)
        if default.is_complex and np.iscomplexobj(value):
            return None  # Python's complex numbers are complex128.
        if not is_index or not np.size(value):
            return default
    array, found = to_array(value)
    if found in attribute.allowed:
        return default if found is dtypes.int32 and not hasattr(value, "dtype") else found
    if array.size and default is None and (found.is_floating or array.ndim):
        return None
    if array.size and found.is_floating and default is not None and default.is_integer:
        # Eager TensorFlow takes NumPy's floats for indices, such as the labels of `one_hot`.
        return default if isinstance(value, np.ndarray) and current_trace() is None else None
    return default or next(iter(attribute.allowed), None)


def typed_attrs(signature: Signature, flat: Sequence[Any], given: dict[str, Any]) -> dict[str, Any]:
    """The given attributes in our own forms, with the dtypes that the inputs imply."""
    attrs = {}
    for name, value in given.items():
        if name not in signature.attributes:
            raise TypeError(f"the op has no attribute {name!r}")
        if value is not None or signature.attributes[name].kind == "shape":
            attrs[name] = _plain(name, signature.attributes[name].kind, value)
    tensors = iter(flat)
    for argument in signature.inputs:
        if argument.is_list and not argument.count:
            wanted = attrs[str(argument.type)]
        else:
            wanted = [None] * (attrs[argument.count] if argument.count else 1)
        for dtype, tensor in zip(wanted, tensors, strict=False):
            if argument.is_reference and not getattr(tensor, "_is_reference", False):
                raise invalid(f"{argument.name} must be a TF1 reference, which only a graph has")
            kind = argument.type
            dtype = dtype or (
                attrs.setdefault(kind, tensor.dtype) if isinstance(kind, str) else kind
            )
            if tensor.dtype is not dtype:
                raise invalid(f"{argument.name} must be {dtype.name}, got {tensor.dtype.name}")
    return attrs


def _plain(name: str, kind: str, value: Any) -> Any:
    if kind.startswith("list("):
        if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
            raise TypeError(f"{name} must be a list, got {value!r:.60}")
        return tuple(_plain(name, kind[5:-1], member) for member in value)
    if kind == "type":
        return dtypes.as_dtype(value)
    if kind == "shape":
        is_listed = isinstance(value, list | tuple)
        return TensorShape([None if x == -1 else x for x in value] if is_listed else value)._dims
    if kind == "int":
        return operator.index(value)
    if kind == "bool":
        if not isinstance(value, int | np.bool_ | np.integer):
            raise TypeError(f"{name} must be True or False, got {value!r:.60}")
        return bool(value)
    if kind == "float":
        return float(value)
    if kind == "string":
        if not isinstance(value, str | bytes):
            raise TypeError(f"{name} must be a string, got {value!r:.60}")
        return value.decode() if isinstance(value, bytes) else value
    return value
