"""What a shape function in C works with."""

import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace._src.base.dtypes import DType
from headrace._src.base.errors import invalid, not_found
from headrace._src.core.spec import Shape, describe


@dataclasses.dataclass
class Inference:
    inputs: Sequence[Shape]
    outputs: list[Shape]
    attrs: Mapping[str, Any]


@dataclasses.dataclass
class ShapeHandle:
    dims: Shape = None


@dataclasses.dataclass
class DimensionHandle:
    size: int | None = None


TF_NewShapeHandle = ShapeHandle
TF_NewDimensionHandle = DimensionHandle


def TF_DimensionHandleValueKnown(handle: DimensionHandle) -> bool:
    return handle.size is not None


def TF_DimensionHandleValue(handle: DimensionHandle) -> int:
    return -1 if handle.size is None else handle.size


def TF_ShapeInferenceContextNumInputs(context: Inference) -> int:
    return len(context.inputs)


def _checked_index(index: int, shapes: Sequence[Shape], side: str) -> int:
    if not 0 <= index < len(shapes):
        raise invalid(f"the op has {len(shapes)} {side}, so none at {index}")
    return index


def TF_ShapeInferenceContextGetInput(context: Inference, index: int, handle: ShapeHandle) -> None:
    handle.dims = context.inputs[_checked_index(index, context.inputs, "inputs")]


def TF_ShapeInferenceContextSetOutput(context: Inference, index: int, handle: ShapeHandle) -> None:
    context.outputs[_checked_index(index, context.outputs, "outputs")] = handle.dims


def TF_ShapeInferenceContextSetUnknownShape(context: Inference) -> None:
    context.outputs = [None] * len(context.outputs)


def TF_ShapeInferenceContextScalar(context: Inference) -> ShapeHandle:
    return ShapeHandle(())


def TF_ShapeInferenceContextVectorFromSize(context: Inference, size: int) -> ShapeHandle:
    return ShapeHandle((None if size >> 63 else size,))  # An unknown size, -1, comes unsigned.


def TF_ShapeInferenceContext_GetAttrType(context: Inference, name: str, value: Any) -> None:
    if name not in context.attrs:
        raise not_found(f"the node has no attribute {name!r}")
    if not isinstance(dtype := context.attrs[name], DType):
        raise invalid(f"the attribute {name!r} is no type")
    value[0] = dtype.as_datatype_enum


def TF_ShapeInferenceContextRank(context: Inference, handle: ShapeHandle) -> int:
    return -1 if handle.dims is None else len(handle.dims)


def TF_ShapeInferenceContextRankKnown(context: Inference, handle: ShapeHandle) -> bool:
    return handle.dims is not None


def _rank_check(holds: Callable[[int, int], bool], words: str) -> Callable[..., None]:
    def check(context: Inference, handle: ShapeHandle, rank: int, result: ShapeHandle) -> None:
        if (dims := handle.dims) is None and holds is operator.eq:
            if not 0 <= rank <= 254:
                raise invalid(f"no shape has the rank {rank}")
            dims = (None,) * rank
        if dims is not None and not holds(len(dims), rank):
            raise invalid(f"the rank must be {words}{rank}, got the shape {describe(dims)}")
        result.dims = dims

    return check


TF_ShapeInferenceContextWithRank = _rank_check(operator.eq, "")
TF_ShapeInferenceContextWithRankAtLeast = _rank_check(operator.ge, "at least ")
TF_ShapeInferenceContextWithRankAtMost = _rank_check(operator.le, "at most ")


def TF_ShapeInferenceContextDim(
    context: Inference, handle: ShapeHandle, index: int, result: DimensionHandle
) -> None:
    dims = handle.dims or ()
    result.size = dims[index] if -len(dims) <= index < len(dims) else None


def TF_ShapeInferenceContextSubshape(
    context: Inference, handle: ShapeHandle, start: int, end: int, result: ShapeHandle
) -> None:
    if (dims := handle.dims) is not None:
        first, last, _ = slice(start, end).indices(len(dims))
        if min(start, end) < -len(dims) or first > last:
            raise invalid(f"the shape {describe(dims)} has no part from {start} to {end}")
        dims = dims[first:last]
    result.dims = dims


def TF_ShapeInferenceContextConcatenateShapes(
    context: Inference, first: ShapeHandle, second: ShapeHandle, result: ShapeHandle
) -> None:
    result.dims = None if first.dims is None or second.dims is None else first.dims + second.dims
