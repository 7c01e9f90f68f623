"""What a device is, and a tensor that one keeps."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import OpError, unimplemented
from headrace._src.core import device_names
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor, local_task, new_identity
from headrace._src.core.tensor_shape import TensorShape


class Device:
    """Keeps tensors and runs ops on them. `placement` says which ops come to it.

    A call of a function or of a model arrives as one op, whose attribute `f` is a `Function`. A
    variable is a resource tensor from VarHandleOp, and every op on it goes to its device.
    """

    # No copy policy holds for it, it gets ops on others' resources, and no op mixes two of them.
    is_custom = False
    draws_ops = False  # Whether an op that asks for no device comes here when an input is here.
    # Whether its ops take the host's variables and tables. If not, ops on those run on the host,
    # and a function that has such ops is cut in pieces.
    takes_host_handles = False
    is_queued = False  # Whether it defers ops itself under an asynchronous executor.
    is_remote = False  # Whether it is in another process.
    is_host_memory = False  # Whether it is one of this process's CPU devices.

    def __init__(self, name: str) -> None:
        """The name is full, or is only `/device:TYPE:N` for a device of this process."""
        self._name = name

    @property
    def name(self) -> str:
        """The full name."""
        return self._name if self._name.startswith("/job:") else local_task.name + self._name

    @property
    def device_type(self) -> str:
        return device_names.parts_of(self._name)["type"]

    def copy_in(self, tensor: Tensor) -> Tensor:
        """A tensor here with the value of one elsewhere, whose `_array` is that value."""
        raise NotImplementedError

    def copy_out(self, tensor: "DeviceTensor", target: str) -> Array:
        """The value of a tensor that is here. `target` names the device that it is wanted on."""
        raise NotImplementedError

    def execute(self, op: Any, inputs: Sequence[Tensor], attrs: Any) -> Sequence[Tensor]:
        """The op's outputs. The inputs are here, but for handles that `reaches` allows."""
        raise NotImplementedError

    def receive(
        self, op: Any, inputs: Sequence[Tensor], attrs: Any, is_requested: bool
    ) -> Sequence[Tensor]:
        """What a custom device has in place of `execute`. The inputs may be anywhere."""
        raise NotImplementedError

    def constant(self, array: Array, dtype: DType) -> Tensor:
        """A tensor for a value that the program writes down while this device is asked for."""
        return self.copy_in(Tensor(array, dtype))

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        """One tensor here that stands for several."""
        raise unimplemented(f"the device {self.name} cannot pack tensors")

    def reaches(self, home: "Device") -> bool:
        """Whether ops here can use a resource on that device."""
        return home is self or (self.takes_host_handles and home.is_host_memory)

    def members(self, tensor: Any) -> Sequence[Tensor]:
        """The handles that one here stands for."""
        return [tensor]

    def member_for(self, tensor: Tensor, device: "Device") -> Tensor:
        """What an op on `device` gets for a resource that is here."""
        return tensor

    def has_kernel(self, op: Any) -> bool:
        """An op with none here runs on the host, if placement is soft."""
        return True

    def dims_of(self, tensor: "DeviceTensor") -> Shape:
        """The shape of a tensor that was made with none."""
        return tensor._array.shape

    def known_value(self, tensor: "DeviceTensor") -> Array | None:
        """The value, if it can be had without a copy or a wait."""
        return None

    def stored_form(self, tensor: Tensor) -> Tensor:
        """What a checkpoint keeps for a variable here that has this value."""
        return tensor

    def backing_name(self, tensor: "DeviceTensor") -> str:
        """The device whose memory has the value."""
        return self.name

    def summary(self, tensor: "DeviceTensor") -> str | None:
        """A text to print in place of the value."""
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class DeviceTensor(Tensor):
    """A tensor that a device keeps. `payload` is whatever that device needs to find its value."""

    __slots__ = ("_home", "_payload", "_shape")

    def __init__(self, home: Device, payload: Any, dtype: DType, shape: Shape = None) -> None:
        self._home, self._payload, self._shape = home, payload, shape
        self._dtype = dtype
        self._identity = new_identity()

    @property
    def _array(self) -> Array:  # type: ignore[override]
        return self._home.copy_out(self, local_task.cpu)

    @property
    def _dims(self) -> Shape:
        if self._shape is None:
            self._shape = self._home.dims_of(self)
        return self._shape

    @property
    def shape(self) -> TensorShape:
        if (dims := self._dims) is None:
            raise unimplemented(f"the parts of a tensor on {self.device} have different ranks")
        return TensorShape.of(dims)

    @property
    def _static_value(self) -> Array | None:
        return self._home.known_value(self)

    @property
    def device(self) -> str:
        return self._home.name

    @property
    def backing_device(self) -> str:
        return self._home.backing_name(self)

    def __dlpack__(self, **options: Any) -> Any:
        if not self._home.is_host_memory:
            raise unimplemented(f"a tensor on {self.device} cannot be shared; copy it to the CPU")
        return super().__dlpack__(**options)

    def __str__(self) -> str:
        if (summary := self._home.summary(self)) is None:
            return super().__str__()
        return f"tf.Tensor({summary}, {self._head()})"

    def __repr__(self) -> str:
        if (summary := self._home.summary(self)) is None:
            return super().__repr__()
        return f"<tf.Tensor: {self._head()}, value={summary}>"

    def _head(self) -> str:
        try:
            dims = self._dims
        except OpError:  # Its device is gone, which the summary says.
            dims = None
        return f"shape={TensorShape.of(dims)}, dtype={self._dtype.name}, device={self.device}"


def asks_for_devices(attrs: Any) -> bool:
    """Whether a function among an op's attributes has nodes that ask for devices."""
    values = (*attrs.values(), *attrs.get("branches", ()))
    return any(getattr(value, "is_placed", False) for value in values)
