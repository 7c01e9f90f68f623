"""TF1's TensorArray ops as ops on lists, which have gradients.

The flow, a float that only orders the old ops, becomes the list itself. The handle is left idle.
"""

from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Function, Node, has_dead_values

_VERBS = ("", "Close", "Size", "Write", "Read", "Gather", "Scatter", "Split", "Concat")
_CONVERTED = {f"TensorArray{verb}V3" for verb in _VERBS}


def can_use_lists(function: Function) -> bool:
    """Whether every array's op has a counterpart, and lies where a retrace will reach it."""
    nodes = list(function.walk())
    names = {node.op.name for node in nodes if node.op.name.startswith("TensorArray")}
    inner = (each for node in nodes for each in node.functions())
    return bool(names) and names <= _CONVERTED and not any(map(has_dead_values, inner))


def _listed(shape: Shape) -> Tensor:
    return convert(-1 if shape is None else [-1 if x is None else x for x in shape], dtypes.int32)


def as_list_op(node: Node, inputs: Sequence[Tensor]) -> list[Any]:
    attrs = node.attrs
    if node.op.name == "TensorArrayV3":
        shape = _listed(attrs["element_shape"])
        return [convert(0), raw.TensorListReserve(shape, inputs[0], element_dtype=attrs["dtype"])]
    if node.op.name == "TensorArrayCloseV3":
        return []
    _, *arguments, flow = inputs
    typed = {"element_dtype": attrs.get("dtype")}
    match node.op.name if flow.dtype is dtypes.variant else None:
        case "TensorArraySizeV3":
            return [raw.TensorListLength(flow)]
        case "TensorArrayWriteV3":
            return [raw.TensorListSetItem(flow, *arguments, resize_if_index_out_of_bounds=True)]
        case "TensorArrayReadV3":
            return [raw.TensorListGetItem(flow, *arguments, -1, **typed)]
        case "TensorArrayGatherV3":
            return [
                raw.TensorListGather(flow, *arguments, _listed(attrs["element_shape"]), **typed)
            ]
        case "TensorArrayScatterV3":
            return [raw.TensorListScatterIntoExistingList(flow, *reversed(arguments))]
        case "TensorArraySplitV3":
            return [raw.TensorListSplit(arguments[0], -1, arguments[1])]
        case "TensorArrayConcatV3":
            inner = attrs["element_shape_except0"]
            shape = _listed(None if inner is None else (None, *inner))
            return list(raw.TensorListConcatV2(flow, shape, convert([], dtypes.int64), **typed))
    raise unimplemented(f'the {node.op.name} node "{node.name}" can only be run')
