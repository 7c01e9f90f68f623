"""Settings that tune TensorFlow and change no result here. Each is kept, to be read back."""

from collections.abc import Mapping
from typing import Any

from headrace._src.api.machine import list_physical_devices


class _Kept:
    tensor_float_32 = True
    is_synchronous = True
    jit = ""
    options: Mapping[str, Any] = {}


def get_memory_growth(device: Any) -> bool | None:
    """None for the CPU, whose memory is always taken as it is needed."""
    if device not in list_physical_devices():
        raise ValueError(f"there is no such device as {device!r}")
    return None


def set_memory_growth(device: Any, enable: bool) -> None:
    """For a GPU. As in TensorFlow, any other device is a ValueError."""
    get_memory_growth(device)
    if device.device_type == "CPU":
        raise ValueError(f"memory growth can be set only for a GPU, got {device!r}")


def get_device_details(device: Any) -> dict[str, Any]:
    """An empty dict: no more is known of a device than its name and type."""
    get_memory_growth(device)
    return {}


def enable_op_determinism() -> None:
    """A hint: with the same inputs, threads and engine, an op gives the same result."""


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """A hint: float32 always has its whole precision."""
    _Kept.tensor_float_32 = bool(enabled)


def tensor_float_32_execution_enabled() -> bool:
    """What `enable_tensor_float_32_execution` was last given."""
    return _Kept.tensor_float_32


def set_jit(enabled: bool | str) -> None:
    """A hint: `HEADRACE_COMPILE` says what is compiled."""
    _Kept.jit = "autoclustering" if enabled in (True, "autoclustering") else ""


def get_jit() -> str:
    """What `set_jit` was last given, as "autoclustering" or ""."""
    return _Kept.jit


def set_experimental_options(options: Mapping[str, Any]) -> None:
    """Hints for TensorFlow's graph optimiser."""
    _Kept.options = {**_Kept.options, **options}


def get_experimental_options() -> dict[str, Any]:
    """What `set_experimental_options` has been given."""
    return dict(_Kept.options)


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """A hint: the conversion of Python's control flow logs nothing."""


def get_synchronous_execution() -> bool:
    """What `set_synchronous_execution` was last given."""
    return _Kept.is_synchronous


def set_synchronous_execution(enable: bool | None) -> None:
    """A hint: ops run at once either way. `headrace.Executor` is what queues them."""
    _Kept.is_synchronous = enable is None or bool(enable)
