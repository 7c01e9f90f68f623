"""Compiles LLVM IR and loads the result. This is the only module that uses llvmlite."""

import functools
import hashlib
import os
import threading
from typing import Any, NamedTuple, Protocol

import llvmlite.binding as llvm

from headrace._src.base import runtime_metrics
from headrace._src.jit import cache
from headrace._src.jit.assembly import ENTRY, Code
from headrace._src.jit.target import Target

_LOCK = threading.Lock()
_LOADED: dict[str, int] = {}
if hasattr(os, "register_at_fork"):  # A child must not start with LLVM halfway through a change.
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


class Kernel(Protocol):
    """Everything that a kernel's code depends on, as a hashable value."""

    def emit(self, code: Code) -> None: ...

    def __hash__(self) -> int: ...


class Compiled(NamedTuple):
    address: int
    argument_names: list[str]


@functools.cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def _new_machine(target: Target) -> Any:
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, jit=True
    )


_machine = functools.cache(_new_machine)


@functools.cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(host()))
    # Never freed: a worker thread may still be in its code while the interpreter shuts down.
    engine._owned = True
    return engine


def object_code(text: str, target: Target) -> bytes:
    # The generators write the code they mean, so LLVM's optimiser would only add compile time.
    module = llvm.parse_assembly(text)
    module.triple = target.triple
    module.data_layout = str(_machine(target).target_data)
    module.verify()
    return _machine(target).emit_object(module)


def load(text: str, target: Target) -> int:
    """The address of the entry point in `text`."""
    key = hashlib.sha256(repr((text, target, llvm.llvm_version_info)).encode()).hexdigest()[:40]
    name = f"headrace_{key}"
    with _LOCK:
        if key not in _LOADED:
            if (content := cache.read(key)) is None:
                content = object_code(text.replace(ENTRY, name), target)
                cache.write(key, content)
                runtime_metrics.cache_misses.increase_by(1)
            else:
                runtime_metrics.cache_hits.increase_by(1)
            _engine().add_object_file(llvm.ObjectFileRef.from_data(content))
            _engine().finalize_object()
            _LOADED[key] = _engine().get_function_address(name)
        return _LOADED[key]


@functools.cache
def compiled(kernel: Kernel, target: Target) -> Compiled:
    code = Code(target)
    kernel.emit(code)
    return Compiled(load(code.text(), target), code.argument_names)
