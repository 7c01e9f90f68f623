"""Every call into JAX, which is how XLA is reached. It is imported only when it is needed.

JAX's own settings stay as the user has them: 64-bit types are allowed just while an array is sent.
"""

import functools
import importlib
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import OpError, exhausted, internal, unimplemented

Buffer: TypeAlias = Any  # An array in a device's memory. It has a `shape`, and never changes.
Executable: TypeAlias = Callable[[Sequence[Buffer]], list[Buffer]]

_MOST_EXECUTABLES = 256
_OPTIONS = {
    "xla_allow_excess_precision": False,  # Or a cast to bfloat16 and back would round nothing.
    "xla_cpu_enable_fast_math": False,
    "xla_cpu_enable_fast_min_max": False,  # These two would lose NaN.
    "xla_gpu_enable_fast_min_max": False,
}


def _module(name: str = "jax") -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        remedy = "install it with: pip install 'headrace[xla]'"
        raise unimplemented(f"running StableHLO needs JAX ({error}); {remedy}") from None


@functools.cache
def gpu_count() -> int:
    """JAX reaches GPUs through plug-ins, so without one there is no need to import it."""
    if importlib.util.find_spec("jax_plugins") is None:
        return 0
    try:
        return len(_module().local_devices(backend="gpu"))
    except (OpError, RuntimeError):
        return 0


class Backend:
    """One of XLA's devices."""

    def __init__(self, platform: str, index: int) -> None:
        self._jax = _module()
        try:
            self._device = self._jax.local_devices(backend=platform)[index]
        except RuntimeError as error:
            raise unimplemented(f"JAX cannot start its {platform} backend: {error}") from None
        self.description: str = self._device.device_kind
        self.compile = functools.lru_cache(_MOST_EXECUTABLES)(self._compile)

    def _compile(self, text: str) -> Executable:
        assignment = np.array([[self._device.id]])
        options = _module("jax.extend.backend").get_compile_options(
            1, 1, assignment, env_options_overrides=dict(_OPTIONS)
        )
        try:
            loaded = self._device.client.compile_and_load(text, [self._device], options)
        except RuntimeError as error:
            raise _explained(error) from None
        return functools.partial(_execute, loaded)

    def send(self, array: Array) -> Buffer:
        """The buffer may share the array's memory, so nobody may change that afterwards."""
        jax = self._jax
        try:
            with jax.enable_x64(True), jax.transfer_guard("allow"), jax.ensure_compile_time_eval():
                return jax.device_put(array, self._device)
        except RuntimeError as error:
            raise _explained(error) from None


@functools.cache
def backend(platform: str = "cpu", index: int = 0) -> Backend:
    return Backend(platform, index)


def _execute(loaded: Any, buffers: Sequence[Buffer]) -> list[Buffer]:
    try:
        return loaded.execute(buffers)
    except RuntimeError as error:
        raise _explained(error) from None


def fetch(buffer: Buffer) -> Array:
    """The value as a read-only array, once it is ready."""
    try:
        return np.asarray(buffer)
    except RuntimeError as error:
        raise _explained(error) from None


def _explained(error: Exception) -> OpError:
    return (exhausted if "RESOURCE_EXHAUSTED" in str(error) else internal)(f"XLA: {error}")


def verify(text: str) -> None:
    """Have MLIR parse and verify a module."""
    ir = _module("jaxlib.mlir.ir")
    with _module("jax.interpreters.mlir").make_ir_context():
        try:
            ir.Module.parse(text).operation.verify()
        except ir.MLIRError as error:
            raise internal(f"MLIR refuses the module: {error}") from None
