"""A context of eager execution with functions, named resources and settings of its own.

Python programs share one implicit context. A program that uses the C API makes as many as it likes.
"""

import collections
import contextlib
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from headrace._src.base import forks
from headrace._src.base.errors import OpError, UnimplementedError, invalid, locate, not_found
from headrace._src.core import device_registry, eager, executors, placement
from headrace._src.core.context import OWNER_ATTR, Resources
from headrace._src.core.cpus import HOST_DEVICE
from headrace._src.core.devices import Device
from headrace._src.core.executors import Executor
from headrace._src.core.op import Op
from headrace._src.core.tensor import Tensor, local_task
from headrace._src.engine.eager import executables
from headrace._src.formats import messages
from headrace._src.graph import exporter
from headrace._src.graph.importer import find_op
from headrace._src.graph.ir import Function, Node
from headrace._src.graph.missing import _lacking, refuse_missing
from headrace._src.passes.structure import structured
from headrace._src.session.describing import as_refusal
from headrace._src.session.library import GraphLibrary

_serial_number = itertools.count().__next__


class _OwnResources(Resources):
    """An eager op's state goes by the text of its attributes, so this one's is never used twice."""

    def __init__(self) -> None:
        super().__init__()
        self._text = f"<context {_serial_number()}>"

    def __repr__(self) -> str:
        return self._text


class _Thread(threading.local):
    executor: Executor | None = None
    policy: str | None = None


def _structured(function: Function) -> Function:
    """Its nodes still ask for their devices, which the copies that passes make do not."""
    devices = {node.name: node.device for node in function.walk() if node.device}
    function = structured(function)
    for node in function.walk() if devices else ():
        node.device = devices.get(node.name, "")
    return function


class EagerContext:
    """`config` is a ConfigProto, and `policy` one of `placement.POLICIES`."""

    def __init__(self, config: Any, is_asynchronous: bool, policy: str) -> None:
        self.library = GraphLibrary()
        self.thread = _Thread()  # What a thread has chosen in place of the defaults.
        self.is_soft = bool(config and config.allow_soft_placement)
        self.cache: dict[Any, Any] = {}  # For callers: it is emptied when a function goes.
        self.called: dict[Function, None] | None = None  # While run metadata is collected.
        self.engines: dict[str, Any] = {}  # For a function's name, what is to run it.
        self._executor, self._policy = Executor(is_asynchronous), policy
        self._cpu_count = max(config.device_count.get("CPU", 1), 1) if config else 1
        self._resources = _OwnResources()
        self._registrations = collections.Counter[str]()
        self._lock = forks.reentrant_lock()
        if self._cpu_count > device_registry.state.cpu_count:
            device_registry.configure(cpu_count=self._cpu_count)

    @property
    def executor(self) -> Executor:
        return self.thread.executor or self._executor

    @property
    def policy(self) -> str:
        return self.thread.policy or self._policy

    def close(self) -> None:
        """Wait for its queued ops, and let go of its state. Tensors stay valid."""
        with contextlib.suppress(OpError):
            self._executor.wait()
        self.clear_caches()
        self._resources.objects.clear()

    def clear_caches(self) -> None:
        """Seeded random streams start again, as they do when TensorFlow drops its kernels."""
        self.cache.clear()
        states, label = eager.resources.node_states, repr(self._resources)
        for node in [each for each in list(states) if label in each]:
            states.pop(node, None)

    def _has(self, name: str) -> bool:
        """The process has the CPU devices of the context that asked for most."""
        stem, _, index = name.rpartition(":")
        return stem != f"{local_task.name}/device:CPU" or int(index) < self._cpu_count

    def device_names(self) -> list[str]:
        return list(filter(self._has, device_registry.names()))

    def device(self, name: str, is_exact: bool = True) -> Device:
        found = device_registry.resolve(name, is_exact)
        if self._has(found.name):
            return found
        if is_exact:
            there = ", ".join(self.device_names())
            raise invalid(f"there is no device {name!r}; the devices are {there}")
        return HOST_DEVICE

    def add_function(self, function: Any) -> None:
        """Each addition of the same FunctionDef needs its own removal."""
        with self._lock, self.library.extended([function]):
            self._registrations[function.signature.name] += 1

    def remove_function(self, name: str) -> None:
        with self._lock:
            if not self._registrations[name]:
                raise invalid(f"the context has no function named {name!r}")
            self._registrations[name] -= 1
            if not self._registrations[name]:
                del self._registrations[name]
                self.library.remove(name)
                self.engines.pop(name, None)
                self.cache.clear()

    def check_known(self, name: str) -> None:
        if not (find_op(name) or name in self.library.definitions or name in _lacking()):
            raise not_found(f"there is no op or function named {name!r}")

    def prepared(self, name: str, attrs: Mapping[str, Any], device: str) -> tuple[Op, eager.Attrs]:
        """What runs the op or function of this name with these AttrValues."""
        node_def = messages.NodeDef(name=name, op=name, attr=attrs)
        with self._lock:
            try:
                refuse_missing(self.library.reader.missing_ops([node_def]), can_cut=False)
            except UnimplementedError as error:  # TensorFlow's code for an op with no kernel.
                raise not_found(error.message) from None
            self.library.reader.keeps_devices = True
            try:
                op, known = self.library.decoded(node_def)
            except OpError as error:
                raise locate(as_refusal(error), f"{name}: ", "") from None
        if any(each.is_reference for each in (*op.signature.inputs, *op.signature.outputs)):
            raise UnimplementedError(None, None, f"{name} uses TF1 references, so needs a graph")
        whole = Node(op, (), known, name, specs=())
        whole.attrs = whole.map_functions(_structured)
        if self.device(device, not self.is_soft) is HOST_DEVICE:
            for node in (whole, *(x for each in whole.functions() for x in each.walk())):
                is_named = not {"shared_name", "seed"}.isdisjoint(node.attrs)
                has_state = node.op.takes_context and (is_named or hasattr(node.op, "kernel_defs"))
                if has_state and not device_registry.resolve(node.device).is_remote:
                    node.attrs = node.attrs | {OWNER_ATTR: self._resources}
        if name in self.engines and whole.attrs["f"] not in executables:
            self.engines[name](whole.attrs["f"])
        return op, eager.Attrs(op, whole.attrs)

    @contextlib.contextmanager
    def entered(self, device: str = "") -> Iterator[None]:
        """Give this thread's eager ops the context's executor and policy, and ask for a device."""
        thread, scope = eager.thread, placement.scope
        request = self.device(device, not self.is_soft) if device else ""
        queue, policy = thread.queue, scope.policy
        executors._switch_to(self.executor._queue)
        scope.policy = self.policy
        try:
            with placement.asking_for(request):
                yield
        finally:
            scope.policy = policy
            executors._switch_to(queue)

    def execute(
        self, op: Op, inputs: Sequence[Tensor], attrs: eager.Attrs, device: str
    ) -> Sequence[Tensor]:
        if self.called is not None and op.name.endswith("PartitionedCall"):
            self.called[attrs["f"]] = None
        is_plain = not (device or attrs.is_placed or self.executor._queue or eager.thread.executor)
        for tensor in inputs:
            is_plain = is_plain and type(tensor) is Tensor
        if is_plain:
            return eager.run(op, inputs, attrs)
        with self.entered(device):
            return eager.HOST.apply(op, inputs, attrs)

    def take_run_metadata(self) -> Any:
        """A RunMetadata with the graph of each function that was called since the last one."""
        self.executor.wait()
        metadata, called = messages.RunMetadata(), list(self.called or ())
        self.called = None if self.called is None else {}
        for function in called:
            feeds = [f"argument_{index}" for index in range(len(function.parameters))]
            fetches = [f"result_{index}" for index in range(len(function.results))]
            graph_def = exporter.graph_def(function, feeds, fetches)
            metadata.function_graphs.add(pre_optimization_graph=graph_def)
        return metadata

    def copy(self, tensor: Tensor, device: str) -> Tensor:
        target = self.device(device)
        with self.entered():
            return placement.copied(tensor, target)
