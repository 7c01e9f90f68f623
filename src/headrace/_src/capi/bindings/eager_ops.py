"""Eager ops: described piece by piece, and then run."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.base.errors import invalid, not_found
from headrace._src.capi.attribute_values import encoded, kind_of, shape_of, shapes_of, tensor_proto
from headrace._src.capi.bindings.eager_contexts import Context
from headrace._src.capi.bindings.eager_handles import Handle, end_handle, new_handle
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.values import Texts, byte_strings
from headrace._src.core import device_names
from headrace._src.core.tensor import Tensor
from headrace._src.formats import messages
from headrace._src.graph.importer import find_op
from headrace._src.session.describing import argument_length

_LONGEST_KEY = 4096  # Bytes of one attribute. An op with a longer one is not remembered.
_HANDLES = HANDLES["TFE_TensorHandle"]


class EagerOp:
    """`attrs` holds each value with its kind, in a form that can be part of a key.

    As in TensorFlow, an attribute keeps the first value that it is given.
    """

    cancellation: Any = None  # The CancellationManager for its runs.
    error: BaseException | None = None  # From a call that had no status.
    is_remembered = True
    _lent: tuple[int, ...] = ()
    _texts: Texts | None = None

    def __init__(self, context: Context, name: str) -> None:
        self.context = context
        self.reset(name)

    def reset(self, name: str, device: str = "") -> None:
        if (op := find_op(name)) is None:
            self.context.check_known(name)
        self.name, self.device = name, device
        self.attrs: dict[str, tuple[str, Any]] = {}
        self.inputs: list[Handle] = []
        # The arguments whose dtypes and lengths may still be inferred, last first.
        self._coming = [*reversed(op.signature.inputs)] if op else []
        self.error, self.is_remembered = None, True

    def defer(self, error: BaseException) -> None:
        self.error = self.error or error

    def text(self, text: str) -> Any:
        self._texts = Texts() if self._texts is None else self._texts
        return self._texts[text]

    def add_input(self, handle: Handle) -> None:
        self.inputs.append(handle)
        self.infer_from(handle.tensor._dtype._number)

    def infer_from(self, dtype: int) -> None:
        """Take what the dtype of the next input says about the attributes."""
        if self._coming:
            argument = self._coming.pop()
            if argument.is_list:  # Its members come one by one, so its end is not known.
                self._coming = []
            elif type(argument.type) is str and argument.type not in self.attrs:
                self.attrs[argument.type] = "type", dtype

    def add_inputs(self, handles: Sequence[Handle]) -> None:
        self.inputs += handles
        if not self._coming:
            return
        argument = self._coming.pop()
        numbers = tuple([each.tensor._dtype._number for each in handles])
        if not argument.is_list:
            raise invalid(f"{self.name}: {argument.name} is one tensor, and got a list")
        if not argument.count:
            self.attrs.setdefault(str(argument.type), ("list(type)", numbers))
            return
        self.attrs.setdefault(argument.count, ("int", len(handles)))
        if isinstance(argument.type, str) and numbers:
            self.attrs.setdefault(argument.type, ("type", numbers[0]))

    def set_message(self, name: str, value: Any) -> None:
        """Set an attribute from an AttrValue."""
        data = value.SerializeToString(deterministic=True)
        self.is_remembered &= len(data) <= _LONGEST_KEY
        self.attrs.setdefault(name, ("message", data))

    def messages(self) -> dict[str, Any]:
        """The attributes as AttrValues."""
        return {
            name: messages.AttrValue.FromString(x) if kind == "message" else encoded(kind, x)
            for name, (kind, x) in self.attrs.items()
        }

    def lend(self, handle: Handle) -> int:
        """A number for an input, even if the caller has deleted its own. The op keeps it."""
        if handle.number not in _HANDLES:
            handle.number = _HANDLES.add(handle)
            self._lent += (handle.number,)
        return handle.number

    def __del__(self) -> None:
        for number in self._lent:
            end_handle(number)

    def prepared(self, inputs: Sequence[Tensor]) -> Any:
        op, attrs = self.context.prepared(self.name, self.messages(), self.device)
        wanted, found = op.input_dtypes(attrs), [each._dtype for each in inputs]
        if len(wanted) != len(found):
            raise invalid(f"{self.name} takes {len(wanted)} inputs, got {len(found)}")
        for position, (dtype, given) in enumerate(zip(wanted, found, strict=True)):
            if dtype is not given:
                raise invalid(
                    f"{self.name}: input {position} must be {dtype.name}, got {given.name}"
                )
        return op, attrs

    def run(self, room: int | None = None) -> Sequence[Tensor]:
        """The outputs. As in TensorFlow, it then has no inputs, and may be given new ones."""
        if self.error is not None:
            raise self.error
        context, inputs = self.context, [each.tensor for each in self.inputs]
        key = self.name, self.device, *self.attrs.items(), *[x._dtype._number for x in inputs]
        # An op that was registered again under the same name is another one.
        if (known := context.cache.get(key)) is None or known[0] is not find_op(self.name):
            known = find_op(self.name), *self.prepared(inputs)
            if self.is_remembered:
                context.remember(key, known)
        _, op, attrs = known
        if room is not None and room < len(attrs.dtypes):
            raise invalid(f"{self.name} has {len(attrs.dtypes)} outputs, and room for {room}")
        device = context.destination(self) if context.custom_devices else self.device
        if self.cancellation is None:
            outputs = context.execute(op, inputs, attrs, device)
        else:
            with self.cancellation:
                outputs = context.execute(op, inputs, attrs, device)
        self.drop_inputs()
        return outputs

    def drop_inputs(self) -> None:
        self.inputs, self._coming = [], []


TFE_OpAddInput = EagerOp.add_input
TFE_OpAddInputList = EagerOp.add_inputs


def TFE_OpGetName(op: EagerOp) -> Any:
    return op.text(op.name)


def TFE_OpGetContext(op: EagerOp) -> int:
    return op.context.number


def TFE_OpSetDevice(op: EagerOp, name: str | None) -> None:
    if name and not name.startswith("/"):
        raise invalid(f"{name!r} is not the name of a device: write it as in /device:CPU:0")
    op.device = device_names.merged("", name or "")


def TFE_OpGetDevice(op: EagerOp) -> Any:
    return op.text(op.device)


def TFE_OpGetFlatInputCount(op: EagerOp) -> int:
    return len(op.inputs)


def TFE_OpGetFlatInput(op: EagerOp, index: int) -> int:
    if not 0 <= index < len(op.inputs):
        raise invalid(f"the op has {len(op.inputs)} inputs, so none at {index}")
    return op.lend(op.inputs[index])


def TFE_OpNameGetAttrType(context: Context, op_name: str, name: str, is_list: Any) -> int:
    if op_name in context.library.definitions:
        op_def = messages.OpDef(attr=[{"name": x, "type": "string"} for x in _CALL_ATTRIBUTES])
    else:
        op_def = context.library.op_def(op_name)
    if (found := kind_of(op_def, name)) is None:
        raise invalid(f"{op_name} has no attribute {name!r}")
    is_list[0] = found[1]
    return found[0]


_CALL_ATTRIBUTES = ("executor_type", "config_proto")  # What the call of any function takes.


def TFE_OpGetAttrType(op: EagerOp, name: str, is_list: Any) -> int:
    return TFE_OpNameGetAttrType(op.context, op.name, name, is_list)


def _length(op: EagerOp, side: str, name: str) -> int:
    op_def, attrs = op.context.library.op_def(op.name), op.messages()
    for argument in getattr(op_def, f"{side}_arg"):
        if (needed := argument.number_attr or argument.type_list_attr) and needed not in attrs:
            raise not_found(f"{op.name} has no value yet for the attribute {needed!r}")
    return argument_length(op_def, side, name, attrs)


def TFE_OpGetInputLength(op: EagerOp, name: str) -> int:
    return _length(op, "input", name)


def TFE_OpGetOutputLength(op: EagerOp, name: str) -> int:
    return _length(op, "output", name)


def TFE_Execute(op: EagerOp, results: Any, count: Any) -> None:
    outputs = op.run(count[0] if results else 0)
    for index, tensor in enumerate(outputs):
        results[index] = new_handle(tensor)
    count[0] = len(outputs)


def _setter(kind: str, convert: Callable[..., Any]) -> Callable[..., None]:
    def set_attribute(op: EagerOp, name: str, *given: Any) -> None:
        op.attrs.setdefault(name, (kind, convert(*given)))

    return set_attribute


TFE_OpSetAttrInt = _setter("int", int)
TFE_OpSetAttrBool = _setter("bool", bool)
TFE_OpSetAttrType = _setter("type", int)
TFE_OpSetAttrShape = _setter("shape", shape_of)
TFE_OpSetAttrIntList = _setter("list(int)", tuple)
TFE_OpSetAttrBoolList = _setter("list(bool)", lambda values: tuple(map(bool, values)))
TFE_OpSetAttrTypeList = _setter("list(type)", tuple)
TFE_OpSetAttrShapeList = _setter("list(shape)", shapes_of)


def TFE_OpSetAttrString(op: EagerOp, name: str, value: bytes) -> None:
    op.is_remembered &= len(value) <= _LONGEST_KEY
    op.attrs.setdefault(name, ("bytes", value))


def TFE_OpSetAttrStringList(op: EagerOp, name: str, starts: Any, lengths: Any) -> None:
    op.set_message(name, encoded("list(bytes)", byte_strings(starts, lengths)))


# Floats go as messages, since in a key -0.0 would equal 0.0.
def TFE_OpSetAttrFloat(op: EagerOp, name: str, value: float) -> None:
    op.set_message(name, messages.AttrValue(f=value))


def TFE_OpSetAttrFloatList(op: EagerOp, name: str, values: list[float]) -> None:
    op.set_message(name, encoded("list(float)", values))


def TFE_OpSetAttrTensor(op: EagerOp, name: str, tensor: Any) -> None:
    op.set_message(name, messages.AttrValue(tensor=tensor_proto(tensor)))


def _reference(function: EagerOp) -> Any:
    return messages.NameAttrList(name=function.name, attr=function.messages())


def TFE_OpSetAttrFunction(op: EagerOp, name: str, function: EagerOp) -> None:
    op.set_message(name, messages.AttrValue(func=_reference(function)))


def TFE_OpSetAttrFunctionName(op: EagerOp, name: str, function: bytes) -> None:
    op.set_message(name, messages.AttrValue(func={"name": function.decode()}))


def TFE_OpSetAttrFunctionList(op: EagerOp, name: str, functions: list[EagerOp]) -> None:
    op.set_message(name, messages.AttrValue(list={"func": list(map(_reference, functions))}))
