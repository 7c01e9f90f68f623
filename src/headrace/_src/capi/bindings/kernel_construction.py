"""A kernel as one node has it: made on the node's first run, and deleted with the node's state."""

from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import OpError, invalid, not_found
from headrace._src.capi.bindings import attributes
from headrace._src.capi.bindings.kernel_calls import Call
from headrace._src.capi.bindings.kernels import Kernel
from headrace._src.capi.callbacks import lent, string_view
from headrace._src.capi.native import ffi
from headrace._src.capi.values import Texts, error_of, new_buffer
from headrace._src.graph import encoding


class Instance:
    """It stands in for a graph's node, so that the same functions read its attributes."""

    _delete: Any = None

    def __init__(self, op: Any, kernel: Kernel, name: str, attrs: Mapping[str, Any]) -> None:
        self.name, self.op_def, self.texts = name, op.op_def, Texts()
        self.node_def = encoding.node_def(op, name, [], attrs)
        self._stored = self.node_def.attr
        self.dtypes = op.input_dtypes(attrs), op.output_dtypes(attrs)
        self.error: OpError | None = None
        self._kernel, self._state = kernel, ffi.NULL
        if kernel.create:
            with lent("TF_OpKernelConstruction", self) as number:
                self._state = kernel.create(number)
        self._delete = kernel.delete  # As in TensorFlow, it is called after a failure too.
        if (error := self.error) is not None:
            self.error = None  # Its traceback will hold this instance.
            raise error

    @property
    def operation(self) -> "Instance":
        return self

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        call = Call(self, arrays)
        with lent("TF_OpKernelContext", call) as number:
            if self._kernel.is_asynchronous:
                with lent("TF_AsyncOpKernelDoneCallback", call) as done:
                    self._kernel.compute(self._state, number, done)
                    call.wait()
            else:
                self._kernel.compute(self._state, number)
        return call.results()

    def __del__(self) -> None:
        if self._delete:
            self._delete(self._state)


def TF_OpKernelConstruction_Failure(node: Instance, status: Any) -> None:
    node.error = node.error or error_of(status)


def TF_OpKernelConstruction_GetName(node: Instance) -> tuple[Any, int]:
    return string_view(node, node.name)


def TF_OpKernelConstruction_GetNodeDef(node: Instance) -> Any:
    return new_buffer(node.node_def)


def TF_OpKernelConstruction_HasAttr(node: Instance, name: str) -> bool:
    return name in node.node_def.attr


def TF_OpKernelConstruction_GetAttrSize(node: Any, name: str, length: Any, total: Any) -> None:
    length[0] = total[0] = -1
    _, length[0], _, total[0] = attributes.TF_OperationGetAttrMetadata(node, name)


def TF_OpKernelConstruction_GetAttrString(node: Any, name: str, value: Any, room: int) -> None:
    attributes._attribute(node, name, not_found)
    attributes.TF_OperationGetAttrString(node, name, value, room)


def TF_OpKernelConstruction_GetAttrStringList(node: Any, name: str, *room: Any) -> None:
    attributes._attribute(node, name, not_found)
    attributes.TF_OperationGetAttrStringList(node, name, *room)


def _int32(number: int) -> int:
    if not -(1 << 31) <= number < 1 << 31:
        raise invalid(f"the attribute must fit an int32, got {number}")
    return number


TF_OpKernelConstruction_GetAttrInt32, TF_OpKernelConstruction_GetAttrInt32List = (
    attributes._getters("int", _int32)
)
TF_OpKernelConstruction_GetAttrInt64 = attributes.TF_OperationGetAttrInt
TF_OpKernelConstruction_GetAttrInt64List = attributes.TF_OperationGetAttrIntList
TF_OpKernelConstruction_GetAttrFloat = attributes.TF_OperationGetAttrFloat
TF_OpKernelConstruction_GetAttrFloatList = attributes.TF_OperationGetAttrFloatList
TF_OpKernelConstruction_GetAttrBool = attributes.TF_OperationGetAttrBool
TF_OpKernelConstruction_GetAttrBoolList = attributes.TF_OperationGetAttrBoolList
TF_OpKernelConstruction_GetAttrType = attributes.TF_OperationGetAttrType
TF_OpKernelConstruction_GetAttrTypeList = attributes.TF_OperationGetAttrTypeList
TF_OpKernelConstruction_GetAttrTensor = attributes.TF_OperationGetAttrTensor
TF_OpKernelConstruction_GetAttrTensorList = attributes.TF_OperationGetAttrTensorList
