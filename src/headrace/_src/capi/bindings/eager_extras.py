"""More of eager ops, contexts and handles."""

from typing import Any

from headrace._src.base.errors import not_found
from headrace._src.capi.bindings import eager_contexts
from headrace._src.capi.bindings.eager_contexts import Context
from headrace._src.capi.bindings.eager_handles import Handle, new_handle
from headrace._src.capi.bindings.eager_ops import EagerOp
from headrace._src.capi.bindings.functions import FunctionHandle
from headrace._src.capi.callbacks import freed_by_caller
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.values import fill_buffer, items_at, parse
from headrace._src.core import device_names
from headrace._src.core.cpus import home_of
from headrace._src.core.debug_strings import debug_string
from headrace._src.core.tensor import local_task
from headrace._src.formats import messages
from headrace._src.session.library import copy_of


def TFE_OpReset(op: EagerOp, name: str, device: str | None) -> None:
    op.reset(name, device_names.merged("", device or ""))
    op.cancellation = None


def TFE_OpAddAttrs(op: EagerOp, other: EagerOp) -> None:
    op.attrs = other.attrs | op.attrs
    op.is_remembered &= other.is_remembered


def TFE_OpAttrsSerialize(op: EagerOp, buffer: Any) -> None:
    """With the defaults of those that are not set."""
    declared = op.context.library.op_def(op.name).attr
    defaults = {x.name: x.default_value for x in declared if x.HasField("default_value")}
    fill_buffer(buffer, messages.NameAttrList(name=op.name, attr=defaults | op.messages()))


def TFE_OpSetAttrValueProto(op: EagerOp, name: str, proto: bytes) -> None:
    op.set_message(name, parse("AttrValue", proto))


TFE_ContextEnableGraphCollection = eager_contexts.TFE_ContextEnableRunMetadata
TFE_ContextDisableGraphCollection = eager_contexts.TFE_ContextDisableRunMetadata


def TFE_ContextGetFunction(context: Context, name: str) -> FunctionHandle:
    if (found := context.library.definitions.get(name)) is None:
        raise not_found(f"the context has no function named {name!r}")
    return FunctionHandle(copy_of(found, "FunctionDef"))


def TFE_ContextGetFunctionDef(context: Context, name: str, buffer: Any) -> None:
    fill_buffer(buffer, TFE_ContextGetFunction(context, name).definition)


def TFE_ContextSetSoftDevicePlacement(context: Context, enable: int) -> None:
    context.is_soft = bool(enable)
    context.cache.clear()


def TFE_HostAddressSpace(context: Context, buffer: Any) -> None:
    fill_buffer(buffer, local_task.name.encode())


def TFE_CreatePackedTensorHandle(context: Context, numbers: Any, count: Any) -> int:
    from headrace._src.devices.packing import COMPOSITE  # It brings all that variables need.

    handles = map(HANDLES["TFE_TensorHandle"].__getitem__, items_at(numbers, count[0], "handles"))
    tensors = [each.tensor for each in handles]
    packer = next((home for home in map(home_of, tensors) if home.is_custom), COMPOSITE)
    return new_handle(packer.pack(tensors))


def TFE_TensorHandleDeviceType(handle: Handle) -> str:
    return device_names.parts_of(handle.tensor.device)["type"]


def TFE_TensorHandleDeviceID(handle: Handle) -> int:
    return int(device_names.parts_of(handle.tensor.device)["index"])


def TFE_TensorHandleGetStatus(handle: Handle) -> None:
    """As in TensorFlow, any live handle is OK. Resolving it gives the error of its op."""


def TFE_TensorHandleDebugString(handle: Handle, length: Any) -> Any:
    return freed_by_caller(debug_string(handle.tensor), length)
