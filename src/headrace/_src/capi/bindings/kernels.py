"""The kernels that C has registered, and the choice among them."""

import ctypes
from collections.abc import Mapping
from typing import Any

from headrace._src.base.errors import invalid, not_found, unimplemented
from headrace._src.capi.bindings.registries import loaded_ops, opened_library
from headrace._src.capi.tensors import dtype_of
from headrace._src.capi.values import present
from headrace._src.core import registry
from headrace._src.formats import messages

_DEVICE_TYPES = ("CPU", "DEFAULT")  # Kernels for others are listed, and never run.


class Kernel:
    is_asynchronous = False

    def __init__(self, op: str, device: str, create: Any, compute: Any, delete: Any) -> None:
        self.definition = messages.KernelDef(op=op, device_type=device)
        self.create, self.compute, self.delete = create, present(compute, "compute_func"), delete

    def fits(self, attrs: Mapping[str, Any]) -> bool:
        for each in self.definition.constraint:
            if each.name not in attrs:
                raise invalid(f"a kernel constrains {each.name!r}, which is no attribute of the op")
            given = attrs[each.name] if isinstance(attrs[each.name], tuple) else [attrs[each.name]]
            if any(dtype is not dtype_of(each.allowed_values.list.type[0]) for dtype in given):
                return False
        return self.definition.device_type in _DEVICE_TYPES


class AsynchronousKernel(Kernel):
    is_asynchronous = True


registered: dict[str, list[Kernel]] = {}
_initialised: set[int] = set()


def chosen(name: str, attrs: Mapping[str, Any]) -> Kernel:
    def rank(kernel: Kernel) -> tuple[bool, int]:
        return kernel.definition.device_type == "CPU", kernel.definition.priority

    fitting = sorted((x for x in registered.get(name, ()) if x.fits(attrs)), key=rank, reverse=True)
    if not fitting:
        raise not_found("no kernel for the CPU has been registered for these attributes")
    if len(fitting) > 1 and rank(fitting[0]) == rank(fitting[1]):
        raise invalid("several kernels of the same priority fit these attributes")
    return fitting[0]


TF_NewKernelBuilder = Kernel
TF_NewAsyncKernelBuilder = AsynchronousKernel


def TF_KernelBuilder_TypeConstraint(kernel: Kernel, name: str, dtype: int) -> None:
    allowed = {"list": {"type": [dtype_of(dtype).as_datatype_enum]}}
    kernel.definition.constraint.add(name=name, allowed_values=allowed)


def TF_KernelBuilder_HostMemory(kernel: Kernel, name: str) -> None:
    kernel.definition.host_memory_arg.append(name)


def TF_KernelBuilder_Priority(kernel: Kernel, priority: int) -> None:
    kernel.definition.priority = priority


def TF_RegisterKernelBuilder(label: str | None, kernel: Kernel) -> None:
    name = kernel.definition.op
    op = registry.find(name) if kernel.definition.device_type in _DEVICE_TYPES else None
    if op is not None and not hasattr(op, "kernel_defs"):
        raise unimplemented(f"the op {name} has its own kernel, which C cannot replace")
    known = registered.setdefault(name, [])
    # A library that calls its own TF_InitKernel may have that called again.
    if all(vars(each) != vars(kernel) for each in known):
        known.append(kernel)


def initialise(library: ctypes.CDLL, path: str) -> None:
    """Let a library register its kernels, once."""
    if hasattr(library, "SE_InitPlugin") or hasattr(library, "TFNPD_InitPlugin"):
        raise unimplemented(f"{path} adds a pluggable device, and only kernels can be loaded")
    if hasattr(library, "TF_InitKernel") and library._handle not in _initialised:
        _initialised.add(library._handle)
        library.TF_InitKernel()


def TF_LoadPluggableDeviceLibrary(path: str) -> Any:
    def load() -> ctypes.CDLL:
        initialise(library := opened_library(path), path)
        return library

    return loaded_ops(load)
