"""Sessions."""

import dataclasses
import sys
import weakref
from collections.abc import Sequence
from typing import Any

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, not_found, unimplemented
from headrace._src.capi.bindings.device_lists import DeviceList
from headrace._src.capi.bindings.graphs import GraphHandle, Node, Port, tensor_at
from headrace._src.capi.native import ffi
from headrace._src.capi.tensors import borrowed, dtype_of, new_tensor
from headrace._src.capi.values import fill, fill_buffer, parse, present, text_at
from headrace._src.core.context import Resources
from headrace._src.session.session import Session
from headrace._src.session.steps import Step

_NULL = ffi.NULL

live_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()
served: dict[str, Resources] = {}  # The state of each running server, by its target.
_partial_runs: dict[Any, tuple[Any, "weakref.ref[Session]"]] = {}  # By the text's address.


@dataclasses.dataclass
class SessionOptions:
    target: str = ""
    config: Any = None


class SessionHandle:
    def __init__(self, graph: GraphHandle, options: SessionOptions) -> None:
        if (target := options.target) and target not in served:
            if not target.startswith("grpc://"):
                raise not_found(f"no kind of session has a target such as {target!r}")
            raise unimplemented(f"a session runs in this process, so it cannot reach {target}")
        self.session = Session(graph=graph.graph, config=options.config)
        self.session._is_soft = bool(
            target or (options.config and options.config.allow_soft_placement)
        )
        if target:
            self.session._resources = served[target]
        self.steps: dict[bytes, Any] = {}  # What TF_SessionRun has prepared.
        self.graph = graph
        live_sessions.add(self.session)

    def close(self) -> None:
        if self.session._resources not in served.values():
            self.session._resources.reset_nodes()  # Kernels in C are deleted now, not by chance.
        self.session.close()
        self.steps = {}

    def step(self, feeds: Sequence[Port], fetches: Sequence[Port], targets: Sequence[Node]) -> Step:
        sides = [list(map(tensor_at, each)) for each in (feeds, fetches)]
        return Step(self.session, sides[0], sides[1], [each.operation for each in targets])


TF_NewSessionOptions = SessionOptions
TF_CloseSession = SessionHandle.close


def TF_NewSession(graph: GraphHandle, options: SessionOptions) -> SessionHandle:
    handle = SessionHandle(graph, options)
    graph.add_user()
    return handle


def TF_DeleteSession(handle: SessionHandle) -> None:
    handle.close()
    del handle.session  # First, so that the graph's end frees both.
    handle.graph.release()


def TF_SetTarget(options: SessionOptions, target: str) -> None:
    options.target = target


def TF_SetConfig(options: SessionOptions, proto: bytes) -> None:
    options.config = parse("ConfigProto", proto)


def timeout_of(options: Any) -> int:
    """In milliseconds. Nothing else in a RunOptions changes a result."""
    return 0 if options is None else parse("RunOptions", options).timeout_in_ms


def TF_LoadSessionFromSavedModel(
    options: SessionOptions,
    run_options: Any,
    folder: str,
    tags: Sequence[str],
    graph: GraphHandle,
    meta_graph: Any,
) -> SessionHandle:
    from headrace._src.saved.into_session import load_into  # A frozen graph needs none of it.

    if graph.graph.version:
        raise invalid("a SavedModel can be loaded only into an empty graph")
    handle = SessionHandle(graph, options)
    graph.held_bytes = sys.maxsize  # Its variables may be of any size.
    meta = load_into(handle.session, folder, tags, timeout_of(run_options))
    if meta_graph is not None:
        fill_buffer(meta_graph, meta)
    graph.add_user()
    return handle


def fed_arrays(step: Step, tensors: Sequence[Any]) -> list[Array]:
    step.check_dtypes([dtype_of(present(each, "a fed tensor").type) for each in tensors])
    return list(map(borrowed, tensors))


def give_results(step: Step, arrays: Sequence[Array], results: Any) -> None:
    for index, tensor in enumerate(step.fetches):
        results[index] = new_tensor(arrays[index], tensor._dtype)


def clear_results(results: Any, count: int) -> None:
    fill(results, [_NULL] * count)


def start_partial_run(step: Step, handle: Any) -> None:
    handle[0] = text = ffi.new("char[]", step.start_partial().encode())
    _partial_runs[ffi.cast("char*", text)] = text, weakref.ref(step.session)


def TF_SessionPRunSetup(
    session: SessionHandle,
    feeds: Sequence[Port],
    fetches: Sequence[Port],
    targets: Sequence[Node],
    handle: Any,
) -> None:
    handle[0] = _NULL
    start_partial_run(session.step(feeds, fetches, targets), handle)


def TF_SessionPRun(
    session: SessionHandle,
    handle: str,
    feeds: Sequence[Port],
    values: Sequence[Any],
    fetches: Sequence[Port],
    results: Any,
    targets: Sequence[Node],
) -> None:
    clear_results(results, len(fetches))
    step = session.step(feeds, fetches, targets)
    give_results(step, step.go_on(handle, fed_arrays(step, values)), results)


def TF_DeletePRunHandle(handle: Any) -> None:
    text, reference = _partial_runs.pop(handle)
    if (session := reference()) is not None:
        session._partial_runs.pop(text_at(text, "handle"), None)


def TF_SessionListDevices(handle: SessionHandle) -> DeviceList:
    return DeviceList(each.name for each in handle.session.list_devices())


def TF_ExtendSession(handle: SessionHandle) -> None:
    handle.session._catch_up()
