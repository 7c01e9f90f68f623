"""Compiles LLVM IR and loads the result. This is the only module that uses llvmlite."""

import contextlib
import functools
import hashlib
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import llvmlite.binding as llvm

from headrace._src.base import forks, runtime_metrics
from headrace._src.jit import cache
from headrace._src.jit.assembly import ENTRY, Code
from headrace._src.jit.target import Target

# A child must not start with LLVM halfway through a change. llvmlite has a lock of its own, which
# it also takes whenever one of its objects is collected.
_LOCK = forks.awaited(threading.Lock())
with contextlib.suppress(AttributeError):  # It is private, so a later release may move it.
    forks.awaited(llvm.ffi.lib._lock._lock)
_LOADED: dict[str, int] = {}


class Kernel(Protocol):
    """Everything that a kernel's code depends on, as a hashable value whose repr says it all."""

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


def object_code(text: str, target: Target, optimises: bool = False) -> bytes:
    module = llvm.parse_assembly(text)
    module.triple = target.triple
    module.data_layout = str(_machine(target).target_data)
    module.verify()
    if optimises:  # Not for kernels, whose generators write the code that they mean.
        builder = llvm.create_pass_builder(_machine(target), llvm.PipelineTuningOptions(2))
        builder.getModulePassManager().run(module, builder)
    return _machine(target).emit_object(module)


def _key(*parts: object) -> str:
    return hashlib.sha256(repr((*parts, llvm.llvm_version_info)).encode()).hexdigest()[:40]


def _linked(key: str, make: Callable[[], bytes] | None = None) -> int | None:
    """The address of the code with this key. None if there is none, and no way to make it."""
    with _LOCK:
        if key not in _LOADED:
            if (content := cache.read(key)) is not None:
                runtime_metrics.cache_hits.increase_by(1)
            elif make:
                cache.write(key, content := make())
                runtime_metrics.cache_misses.increase_by(1)
            else:
                return None
            _engine().add_object_file(llvm.ObjectFileRef.from_data(content))
            _engine().finalize_object()
            _LOADED[key] = _engine().get_function_address(f"headrace_{key}")
        return _LOADED[key]


def load(text: str, target: Target, optimises: bool = False) -> int:
    """The address of the entry point in `text`."""
    key = _key(text, target)
    named = text.replace(ENTRY, f"headrace_{key}")
    address = _linked(key, lambda: object_code(named, target, optimises))
    assert address
    return address


@functools.cache
def compiled(kernel: Kernel, target: Target) -> Compiled:
    """Writing a kernel's text takes longer than loading its code, so the cache notes its key."""
    note = (digest := cache.generators_digest()) and _key(kernel, target, digest)
    if note and (noted := cache.read(note)):
        key, *names = noted.decode().split("\n")
        if address := _linked(key):
            return Compiled(address, names)
    code = Code(target)
    kernel.emit(code)
    address = load(text := code.text(), target)
    if note:
        cache.write(note, "\n".join([_key(text, target), *code.argument_names]).encode())
    return Compiled(address, code.argument_names)
