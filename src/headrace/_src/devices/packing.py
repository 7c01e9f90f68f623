"""Several variables on different devices as one. Each op gets the one that is on its own device."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.cpus import home_of
from headrace._src.core.devices import Device, DeviceTensor
from headrace._src.core.tensor import Tensor
from headrace._src.devices import variables
from headrace._src.devices.placing import Packed
from headrace._src.state.variable import Variable


class _Composite(Device):
    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        homes = list(map(home_of, tensors))
        if not tensors or any(tensor.dtype is not dtypes.resource for tensor in tensors):
            raise invalid("only variables or their handles can be packed, and at least one")
        if len(set(homes)) < len(homes) or any(x is self or x.is_custom for x in homes):
            names = ", ".join(home.name for home in homes)
            raise invalid(f"each handle must be on a physical device of its own, got {names}")
        return DeviceTensor(self, tuple(tensors), dtypes.resource, ())

    def members(self, tensor: Any) -> Sequence[Tensor]:
        return tensor._payload

    def member_for(self, tensor: Any, device: Device) -> Tensor:
        return tensor._payload[homes_of(tensor).choice(device)]

    def copy_out(self, tensor: DeviceTensor, target: str) -> Array:
        raise invalid("packed handles have no one value")

    def summary(self, tensor: DeviceTensor) -> str:
        return f"<handles on {', '.join(each.device for each in tensor._payload)}>"


COMPOSITE = _Composite("/device:COMPOSITE:0")


def homes_of(handle: Any) -> Any:
    """The handle's device, or those of packed ones."""
    home = home_of(handle)
    return Packed(tuple(map(home_of, handle._payload))) if home is COMPOSITE else home


def pack(values: Sequence[Any]) -> Any:
    """One variable for several of one dtype and shape, each on a device of its own.

    An op on it uses the one on the op's device. For their handles, it gives a handle.
    """
    values = list(values)
    if not all(isinstance(each, Variable | Tensor) for each in values):
        raise invalid(f"only variables or their handles can be packed, got {values!r:.80}")
    return variables.packed(COMPOSITE, values)
