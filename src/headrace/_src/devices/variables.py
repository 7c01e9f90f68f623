"""Variables that a device other than the host keeps."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from headrace._src.base.errors import OpError, invalid
from headrace._src.core import placement
from headrace._src.core.cpus import HOST_DEVICE, home_of
from headrace._src.core.devices import Device, DeviceTensor
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.trackable import VARIABLE_VALUE
from headrace._src.core.variable import ANONYMOUS, VariableState
from headrace._src.state.variable import Variable


class _DevicePart(DeviceTensor):
    """A slice of a variable, which can also be assigned to."""

    __slots__ = ("assign",)


class _StoredValue(Mapping[str, Tensor]):
    """Reads the variable only when its value is wanted. A restore asks for just the names."""

    def __init__(self, variable: "PlacedVariable") -> None:
        self._variable = variable

    def __getitem__(self, name: str) -> Tensor:
        if name != VARIABLE_VALUE:
            raise KeyError(name)
        return home_of(self._variable._handle).stored_form(self._variable._read_there())

    def __iter__(self) -> Iterator[str]:
        return iter([VARIABLE_VALUE])

    def __len__(self) -> int:
        return 1


class PlacedVariable(Variable):
    """Every use of it is an op on its handle, which goes to the device."""

    _unplaced: type[Variable] = Variable

    @property
    def device(self) -> str:
        """Where the value is kept."""
        return self._handle.device

    def read_value(self) -> Tensor:
        """The value now, as a tensor that later assignments leave alone."""
        value = super().read_value()
        if not isinstance(value, DeviceTensor):
            return value
        if value._home.is_remote and self._shape.is_fully_defined():
            value._shape = self._dims  # So that asking for it need not wait.
        is_moved = value._home.is_host_memory and not placement.scope.request
        return raw.Identity(value) if is_moved else value

    value = read_value

    def _part_like(self, part: Tensor) -> Any:
        if not isinstance(part, DeviceTensor):
            return super()._part_like(part)
        return _DevicePart(part._home, part._payload, part._dtype, part._shape)

    def _read_there(self) -> Tensor:
        with placement.asking_for(self._nearest()):
            return self.read_value()

    def _nearest(self) -> Device:
        """The device, or for packed handles the first."""
        return home_of(home_of(self._handle).members(self._handle)[0])

    def _checkpoint_tensors(self) -> Mapping[str, Tensor]:
        if current_trace():
            return super()._checkpoint_tensors()
        return _StoredValue(self)

    def _restore_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        if current_trace():
            super()._restore_tensors(tensors)
            return
        for member in home_of(self._handle).members(self._handle):
            with placement.asking_for(home_of(member)):
                self.assign(_as_constant(tensors[VARIABLE_VALUE]))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A copy is on the host."""
        with handled_by(None):
            value = self._checkpoint_tensors()[VARIABLE_VALUE]._array
        return object.__new__, (self._unplaced,), vars(self) | {"_state": value, "_handle": None}

    def __repr__(self) -> str:
        if current_trace():
            return super().__repr__()
        with handled_by(None):
            try:
                value = self._read_there()
            except OpError:
                value = self._handle  # Its summary says what has become of it.
            summary = home_of(value).summary(value) if isinstance(value, DeviceTensor) else None
        if summary is None:
            return super().__repr__()
        head = f"{self._name!r} shape={self._shape} dtype={self._dtype.name}"
        return f"<tf.Variable {head}, value={summary}>"


@functools.cache
def _placed_class(kind: Any) -> type[Variable]:
    bases = (PlacedVariable,) if kind is Variable else (kind, PlacedVariable)
    return type(kind.__name__, bases, {"_unplaced": kind})


def _as_constant(value: Tensor) -> Tensor:
    """A value from the host goes to the device that is asked for, as a constant does."""
    if isinstance(value, DeviceTensor) and not value._home.is_host_memory:
        return value
    return placement.constant(value._array.copy(), value.dtype)


def place(variable: Variable, value: Tensor | None) -> None:
    """Give a new variable its storage and first value, where the thread asks.

    A loaded variable may have no value yet.
    """
    device: Device = placement.requested()
    if value is not None and not placement.scope.request and home_of(value).draws_ops:
        device = home_of(value)
    if value is not None and device is HOST_DEVICE:
        variable._hold(value._array.copy())
        return
    with handled_by(None), placement.asking_for(device):
        dtype, shape = variable.dtype, variable.shape
        handle = raw.VarHandleOp(shared_name=ANONYMOUS, dtype=dtype, shape=shape)
        if value is not None:
            raw.AssignVariableOp(handle, placement.copied(_as_constant(value), device))
    adopt(variable, handle)


def adopt(variable: Variable, handle: Tensor) -> None:
    """Make the variable the one that this handle, on some device, leads to."""
    variable._handle = handle
    # A SavedModel knows a variable by its storage, which only the host's memory can give.
    is_near = home_of(handle).is_host_memory
    variable._state = handle._array.item() if is_near else VariableState("", variable.dtype)
    variable._state.name = variable.name.removesuffix(":0")
    if not isinstance(variable, PlacedVariable):
        kind: Any = type(variable)
        variable.__class__ = _placed_class(kind)


def packed(device: Device, values: Sequence[Any]) -> Any:
    """What the device packs handles into. For variables, a variable like the first."""
    handle = device.pack([getattr(each, "handle", each) for each in values])
    if not all(isinstance(each, Variable) for each in values):
        return handle
    if len({(each.dtype, each._dims) for each in values}) > 1:
        raise invalid("variables that are packed must have one dtype and one shape")
    twin = object.__new__(_placed_class(Variable))
    vars(twin).update(vars(values[0]))
    adopt(twin, handle)
    return twin
