"""The `with` blocks that say how a graph's new nodes are named, ordered and placed."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from headrace._src.base.errors import unimplemented
from headrace._src.core import device_names
from headrace._src.core.handlers import current, current_trace, handled_by
from headrace._src.graph.encoding import encode
from headrace._src.graph.tracing import SymbolicTensor
from headrace._src.session.defaults import current_graph, entered
from headrace._src.session.naming import check_name
from headrace._src.session.operation import Operation, operation_of

_NO_OVERRIDES = (
    "gradient_override_map does not reach into a function, a branch or a loop; use custom_gradient"
)


class _Open(threading.local):
    """One thread's open blocks."""

    scope = ""  # Only while the graph is not the default. Then it is the thread's own scope.
    devices: tuple[Any, ...] = ()
    colocated: tuple[Operation, ...] = ()
    # The operations to wait for, each group with the operations that already do.
    controls: tuple[tuple[list[Operation], set[Operation]], ...] = ()
    hoisted: tuple[Operation, ...] = ()  # What the branch or loop being traced must wait for.
    overrides: Mapping[str, str] = {}  # For an op, the name of the gradient that it is to have.


@contextlib.contextmanager
def _set(holder: Any, field: str, value: Any) -> Iterator[None]:
    before = getattr(holder, field)
    setattr(holder, field, value)
    try:
        yield
    finally:
        setattr(holder, field, before)


class Contexts:
    def __init__(self) -> None:
        self._open = _Open()

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        raise NotImplementedError

    def _scope_holder(self) -> Any:
        trace = current_trace()
        return current if trace is not None and trace.root is self else self._open

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Any]:
        """Send this thread's ops to the graph."""
        with contextlib.ExitStack() as stack:
            if self._scope_holder() is not current:  # Else a tape or a branch may be open.
                if (outer := current_graph()) is not None:
                    stack.enter_context(_set(outer._open, "scope", current.scope))
                stack.enter_context(_set(current, "scope", self._open.scope))
                stack.enter_context(handled_by(self))
            entered.graphs.append(self)
            stack.callback(entered.graphs.pop)
            yield self

    def get_name_scope(self) -> str:
        """The scopes that are open, joined by slashes."""
        return self._scope_holder().scope.removesuffix("/")

    def _scope_for(self, name: str | None) -> str:
        if not name:
            return ""
        check_name(name, is_inner=bool(self._scope_holder().scope))
        return name if name.endswith("/") else f"{self.unique_name(name)}/"

    @contextlib.contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Put new nodes below a scope that is not yet in use.

        A name that ends in a slash is taken whole and as it is. None or "" leaves all scopes.
        """
        with _set(self._scope_holder(), "scope", scope := self._scope_for(name)):
            yield scope

    def control_dependencies(self, control_inputs: Any) -> contextlib.AbstractContextManager[None]:
        """Make new nodes wait for these operations or tensors. None leaves the outer blocks."""
        if control_inputs is None:
            return _set(self._open, "controls", ())
        found = []
        for item in map(operation_of, control_inputs):
            if isinstance(item, Operation):
                found.append(self.as_graph_element(item))  # type: ignore[attr-defined]
            # A body keeps the program's order, and a check that is settled already gives None.
            elif not (item is None or isinstance(item, SymbolicTensor) or hasattr(item, "handle")):
                raise TypeError(f"a node can wait for an operation or a tensor, got {item!r}")
        if current_trace() is not self and self._scope_holder() is current:
            self._open.hoisted += tuple(found)
        return _set(self._open, "controls", (*self._open.controls, (found, set())))

    def device(self, device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
        """Ask for a device for new nodes: by name, or by a function of the operation.

        What a name leaves open comes from the outer blocks. None leaves those.
        """
        wanted = device_name_or_function
        if wanted is None:
            return _set(self._open, "devices", ())
        if not callable(wanted):
            wanted = wanted.to_string() if hasattr(wanted, "to_string") else wanted
            device_names.parts_of(wanted)
        return _set(self._open, "devices", (*self._open.devices, wanted))

    @contextlib.contextmanager
    def colocate_with(self, op: Any, ignore_existing: bool = False) -> Iterator[None]:
        """Keep new nodes on the device of this operation, tensor or variable."""
        if op is None and not ignore_existing:
            raise ValueError("op may be None only with ignore_existing=True")
        found = operation_of(getattr(op, "handle", op))
        added = (found,) if isinstance(found, Operation) else ()
        outer = () if ignore_existing else self._open.colocated
        with _set(self._open, "colocated", outer + added), self.device(None):
            yield

    def gradient_override_map(
        self, op_type_map: dict[str, str]
    ) -> contextlib.AbstractContextManager[None]:
        """Give new nodes of these ops the gradients that `RegisterGradient` has by these names."""
        if not isinstance(op_type_map, dict):
            raise TypeError(f"op_type_map must be a dict of strings, got {op_type_map!r:.60}")
        if current_trace() not in (None, self):
            raise unimplemented(_NO_OVERRIDES)
        return _set(self._open, "overrides", {**self._open.overrides, **op_type_map})

    def _override_gradient(self, operation: Operation) -> None:
        if self._open.overrides and operation._op and operation._op.takes_functions:
            raise unimplemented(_NO_OVERRIDES)
        # TF1 adds with Add, where we have AddV2.
        label = self._open.overrides.get(operation.type)
        if label := label or self._open.overrides.get(operation.type.removesuffix("V2")):
            operation._stored["_gradient_op_type"] = encode("string", label.encode())

    def _controls_for(self, operation: Operation) -> list[Operation]:
        """What it must wait for, and does not yet through its inputs."""
        sources, found = {tensor.op for tensor in operation._inputs}, []
        for controls, waiting in self._open.controls:
            if waiting.isdisjoint(sources):
                found += [each for each in controls if each not in sources]
            waiting.add(operation)
        if operation._op and operation._op.takes_functions:
            found += self._open.hoisted
            self._open.hoisted = ()
        return found

    def _place(self, operation: Operation) -> None:
        self._override_gradient(operation)
        for wanted in reversed(self._open.devices):
            if callable(wanted):
                chosen = wanted(operation) or ""
                operation._device = chosen.to_string() if hasattr(chosen, "to_string") else chosen
            else:
                operation._device = device_names.merged(wanted, operation._device)
        groups = {name for each in self._open.colocated for name in each.colocation_groups()}
        if groups:
            operation._stored["_class"] = encode("list(string)", sorted(groups))
            pinned = (each.device for each in reversed(self._open.colocated) if each.device)
            operation._device = next(pinned, operation._device)
