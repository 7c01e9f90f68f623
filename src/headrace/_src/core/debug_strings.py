"""A tensor as the runtime's messages show it."""

from collections.abc import Callable

from headrace._src.base.dtypes import DType
from headrace._src.core.devices import DeviceTensor
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

_LONGEST_VALUE = 100
_ENUM_NAMES = {"float16": "half", "float32": "float", "float64": "double"}


def enum_name(dtype: DType) -> str:
    """The dtype as files and spec strings name it, such as DT_FLOAT."""
    return f"DT_{_ENUM_NAMES.get(dtype.name, dtype.name).upper()}"


def debug_string(tensor: Tensor) -> str:
    """It never fails. A tensor that is still being computed is waited for."""
    is_traced = hasattr(tensor, "trace")
    value = "" if is_traced else _part(_value, tensor, "computing value") + ", "
    head = f"{value}shape={_part(_shape, tensor, 'computing shape')}"
    device = _part(lambda each: each.device, tensor, "fetching device name")
    # Full types, which say what a handle holds, are not tracked.
    tail = 'type=""' if is_traced else f'device="{device}"'
    return f"TensorHandle({head}, dtype={enum_name(tensor.dtype)}, {tail})"


def _part(describe: Callable[[Tensor], str], tensor: Tensor, work: str) -> str:
    try:
        return describe(tensor)
    except Exception:
        return f"<error {work}>"


def summary_of(tensor: Tensor) -> str:
    """The value, with long axes cut short; or what its device shows in place of that."""
    if isinstance(tensor, DeviceTensor) and (text := tensor._home.summary(tensor)) is not None:
        return text
    summary = raw.StringFormat.kernel([tensor._array], T=(tensor.dtype,))
    return summary.decode(errors="backslashreplace")


def _value(tensor: Tensor) -> str:
    text = summary_of(tensor)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]} [...]"


def _shape(tensor: Tensor) -> str:
    if (dims := tensor._dims) is None:
        return "<unknown>"
    return f"[{','.join('?' if size is None else str(size) for size in dims)}]"
