"""The Python half of the eager ops that the shim only notes, as `shim/drafts.c` describes."""

import functools
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._src.base.errors import OpError
from headrace._src.capi.bindings import eager_ops
from headrace._src.capi.bindings.eager_contexts import Context
from headrace._src.capi.bindings.eager_handles import new_handle
from headrace._src.capi.bindings.eager_ops import EagerOp
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import address_of, ffi, lib
from headrace._src.core import registry
from headrace._src.core.tensor import Tensor

_OPS, _HANDLES = HANDLES["TFE_Op"], HANDLES["TFE_TensorHandle"]
_INPUT = "x"
_taking_over = threading.RLock()


def _scalar(code: str) -> Callable[[bytes], Any]:
    return lambda data: struct.unpack(code, data)[0]


# For a note's letter: the binding that the call would have gone to, and how to read its value.
_SETTERS: dict[str, tuple[Callable[..., None], Callable[[bytes], Any]]] = {
    "i": (eager_ops.TFE_OpSetAttrInt, _scalar("q")),
    "f": (eager_ops.TFE_OpSetAttrFloat, _scalar("f")),
    "b": (eager_ops.TFE_OpSetAttrBool, _scalar("B")),
    "t": (eager_ops.TFE_OpSetAttrType, _scalar("I")),
    "s": (eager_ops.TFE_OpSetAttrString, bytes),
    "l": (eager_ops.TFE_OpSetAttrIntList, lambda data: memoryview(data).cast("q")),
}


class _Draft:
    """Views of one of the shim's few drafts, which are far cheaper to read than its fields."""

    def __init__(self, address: int) -> None:
        fields = ffi.cast("Draft*", address)
        self.notes = ffi.buffer(fields.notes)
        self.inputs = memoryview(ffi.buffer(fields.inputs)).cast("P")
        self.outputs = memoryview(ffi.buffer(fields.outputs)).cast("P")
        self.key: tuple[Any, ...] = ()  # Of its last run: the notes, and the inputs' dtypes.


_draft_at = functools.cache(_Draft)


def _replayed(context: Context, notes: bytes, add_input: Callable[[EagerOp], None]) -> EagerOp:
    name, _, notes = notes.partition(b"\0")
    op = EagerOp(context, name.decode())
    while notes:
        letter, (name, _, notes) = chr(notes[0]), notes[1:].partition(b"\0")
        value, notes = notes[1 : 1 + notes[0]], notes[1 + notes[0] :]
        try:
            if letter == _INPUT:
                add_input(op)
            else:
                setter, read = _SETTERS[letter]
                setter(op, name.decode(errors="surrogateescape"), read(value))
        except OpError as error:
            op.defer(error)
    return op


def _without_inputs(context: Context, key: tuple[Any, ...]) -> EagerOp:
    """The op of a draft's key, as a run leaves it: with the attributes that its inputs gave it."""
    numbers: Iterator[int] = iter(key[1:])
    op = _replayed(context, key[0], lambda op: op.infer_from(next(numbers)))
    op.drop_inputs()
    return op


def _taken_over(number: int) -> EagerOp | None:
    """The op of a draft, which ends here."""
    with _taking_over:
        if not (fields := lib.headrace_find_draft(number)):
            return _OPS.get(number)  # Another thread may have been first.
        context, draft = HANDLES["TFE_Context"][fields.context], _draft_at(address_of(fields))
        if fields.has_run:
            op = _without_inputs(context, draft.key)
        else:
            notes, inputs = draft.notes[: fields.length], iter(draft.inputs)
            op = _replayed(context, notes, lambda op: op.add_input(_HANDLES[next(inputs)]))
        _OPS[number] = op
        lib.TFE_DeleteOp(number)
        return op


_OPS.find_elsewhere = _taken_over


def TFE_NewOp(context: Context, name: str) -> EagerOp:
    op = EagerOp(context, name)
    if name in registry.families():  # Functions and users' ops may go away.
        lib.headrace_allow_drafts(context.number, name.encode())
    return op


def _prepared(context: Context, key: tuple[Any, ...], inputs: Sequence[Tensor]) -> Any:
    return context.remember(key, _without_inputs(context, key).prepared(inputs))


def headrace_run_draft(context: Context, address: int, length: int, count: int, room: int) -> int:
    """The number of outputs."""
    if context.custom_devices:  # Their callbacks get the op itself.
        return lib.HEADRACE_DECLINED
    draft, inputs = _draft_at(address), []
    key: tuple[Any, ...] = (draft.notes[:length],)
    for number in draft.inputs[:count]:
        inputs.append(tensor := _HANDLES[number].tensor)
        key += (tensor._dtype._number,)
    op, attrs = context.cache.get(key) or _prepared(context, key, inputs)
    if room < len(attrs.dtypes):
        return lib.HEADRACE_DECLINED
    draft.key, count = key, 0
    for tensor in context.execute(op, inputs, attrs, ""):
        draft.outputs[count] = new_handle(tensor)
        count += 1
    return count
