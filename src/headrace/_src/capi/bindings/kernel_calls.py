"""One run of a kernel in C. It gets copies, so nothing that it writes or keeps can do harm."""

import itertools
import threading
from collections.abc import Sequence
from typing import Any

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import OpError, failed_precondition, internal, invalid, out_of_range
from headrace._src.capi import tensors
from headrace._src.capi.bindings.handle_memory import allocated
from headrace._src.capi.boundary import set_status
from headrace._src.capi.callbacks import string_view
from headrace._src.capi.native import lib
from headrace._src.capi.values import error_of, present
from headrace._src.session.describing import length_of

_next_step = itertools.count(1).__next__


class Call:
    def __init__(self, node: Any, arrays: Sequence[Array]) -> None:
        self.node, self.step = node, _next_step()
        self.input_dtypes, self.output_dtypes = node.dtypes
        pairs = zip(arrays, self.input_dtypes, strict=True)
        self.inputs = [tensors.owned(tensors.new_tensor(*pair)) for pair in pairs]
        self.outputs: list[Any] = [None] * len(self.output_dtypes)
        self.error: OpError | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def wait(self) -> None:
        """Until an asynchronous kernel says that it is done."""
        self._running.acquire()

    def results(self) -> list[Array]:
        if (error := self.error) is not None:
            self.error = None  # Its traceback will hold this call.
            raise error
        for index, (tensor, dtype) in enumerate(zip(self.outputs, self.output_dtypes, strict=True)):
            if tensor is None:
                raise internal(f"the kernel has not set output {index}")
            if (found := tensors.dtype_of(tensor.type)) is not dtype:
                raise internal(f"output {index} must be {dtype.name}, got {found.name}")
        return [tensors.borrowed(each).copy() for each in self.outputs]


def _at(items: Sequence[Any], index: int, side: str) -> Any:
    if not 0 <= index < len(items):
        raise out_of_range(f"the op has {len(items)} {side}, so none at {index}")
    return items[index]


def TF_OpKernelContext_Failure(call: Call, status: Any) -> None:
    call.error = call.error or error_of(status)


def TF_RunAsyncOpKernelDoneCallback(call: Call) -> None:
    call._running.release()


def TF_GetStream(call: Call) -> None:
    raise failed_precondition("a kernel on the CPU has no stream")


def TF_NumInputs(call: Call) -> int:
    return len(call.inputs)


def TF_NumOutputs(call: Call) -> int:
    return len(call.outputs)


def TF_GetInput(call: Call, index: int, tensor: Any) -> None:
    present(tensor, "tensor")[0] = tensors.share(_at(call.inputs, index, "inputs"))


def TF_InputRange(call: Call, name: str, found: Any) -> None:
    found[0].start = found.stop = 0
    for argument in call.node.op_def.input_arg:
        found.start, found.stop = found.stop, found.stop + length_of(argument, call.node._stored)
        if argument.name == name:
            lib.TF_SetStatus(found.status, 0, b"")
            return
    found.start = found.stop = -1
    set_status(found.status, invalid(f"the op has no input named {name!r}"))


def TF_InputDatatype(call: Call, index: int) -> int:
    return _at(call.input_dtypes, index, "inputs").as_datatype_enum


def TF_ExpectedOutputDataType(call: Call, index: int) -> int:
    return _at(call.output_dtypes, index, "outputs").as_datatype_enum


def TF_SetOutput(call: Call, index: int, tensor: Any) -> None:
    _at(call.outputs, index, "outputs")
    call.outputs[index] = tensors.owned(tensors.share(tensor))


def TF_GetMutableOutput(call: Call, index: int) -> Any:
    if (tensor := _at(call.outputs, index, "outputs")) is None:
        raise failed_precondition(f"output {index} has not been set")
    return tensors.share(tensor)


def _new_output(call: Call, index: int, dims: list[int]) -> Any:
    call.outputs[index] = tensors.owned(allocated(TF_ExpectedOutputDataType(call, index), dims))
    return tensors.share(call.outputs[index])


def TF_AllocateOutput(call: Call, index: int, dtype: int, dims: list[int], length: int) -> Any:
    """As in TensorFlow, the op and the shape alone decide the dtype and the length."""
    return _new_output(call, index, dims)


def TF_ForwardInputOrAllocateOutput(
    call: Call, candidates: Any, count: int, index: int, dims: list[int], forwarded: Any
) -> Any:
    """A kernel must be ready for no input to be forwarded, and none is."""
    if forwarded:
        forwarded[0] = -1
    return _new_output(call, index, dims)


def TF_AllocateTemp(call: Call, dtype: int, dims: list[int], attributes: Any) -> Any:
    return allocated(dtype, dims)


def TF_StepId(call: Call) -> int:
    return call.step


TF_GetStepId = TF_StepId


def TF_GetOpKernelName(call: Call) -> tuple[Any, int]:
    return string_view(call.node, call.node.name)
