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
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import ffi
from headrace._src.capi.tensors import borrowed, dtype_of, new_tensor
from headrace._src.capi.values import fill, fill_buffer, items_at, parse, present, text_at
from headrace._src.core.context import Resources
from headrace._src.session.session import Session
from headrace._src.session.steps import Step

_MOST_STEPS = 256
_NODES = HANDLES["TF_Operation"]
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
        self.steps: dict[Any, tuple[Step, list[int]]] = {}
        self.graph = graph
        live_sessions.add(self.session)

    def close(self) -> None:
        self.session.close()
        self.steps = {}

    def step(self, feeds: Sequence[Port], fetches: Sequence[Port], targets: Sequence[Node]) -> Step:
        sides = [list(map(tensor_at, each)) for each in (feeds, fetches)]
        return Step(self.session, sides[0], sides[1], [each.operation for each in targets])


TF_NewSessionOptions = SessionOptions
TF_NewSession = SessionHandle
TF_CloseSession = SessionHandle.close


def TF_DeleteSession(handle: SessionHandle) -> None:
    handle.close()
    del handle.session, handle.graph  # In this order, so that the graph's end frees both.


def TF_SetTarget(options: SessionOptions, target: str) -> None:
    options.target = target


def TF_SetConfig(options: SessionOptions, proto: bytes) -> None:
    options.config = parse("ConfigProto", proto)


def timeout_of(options: Any, metadata: Any) -> int:
    """In milliseconds. No run metadata is collected, so that buffer stays empty."""
    if metadata is not None and metadata.data:
        raise invalid("the buffer for the run's metadata must be empty")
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
    meta = load_into(handle.session, folder, tags, timeout_of(run_options, None))
    if meta_graph is not None:
        fill_buffer(meta_graph, meta)
    return handle


def fed_arrays(step: Step, tensors: Sequence[Any]) -> list[Array]:
    step.check_dtypes([dtype_of(present(each, "a fed tensor").type) for each in tensors])
    return list(map(borrowed, tensors))


def give_results(step: Step, arrays: Sequence[Array], results: Any) -> None:
    for index, tensor in enumerate(step.fetches):
        results[index] = new_tensor(arrays[index], tensor._dtype)


def clear_results(results: Any, count: int) -> None:
    fill(results, [_NULL] * count)


def _new_step(handle: SessionHandle, key: tuple[int, ...]) -> tuple[Step, list[int]]:
    """The key has the numbers of feeds and fetches, each one's node and index, and the targets."""
    feeds, fetches, *rest = key
    ports = [(_NODES[rest[2 * at]], rest[2 * at + 1]) for at in range(feeds + fetches)]
    step = handle.step(ports[:feeds], ports[feeds:], [_NODES[x] for x in rest[2 * len(ports) :]])
    if len(handle.steps) >= _MOST_STEPS:
        handle.steps.clear()
    handle.steps[key] = entry = step, [each.dtype.as_datatype_enum for each in step.feeds]
    return entry


def TF_SessionRun(
    handle: SessionHandle,
    options: Any,
    feeds: Any,
    values: Any,
    feed_count: int,
    fetches: Any,
    results: Any,
    fetch_count: int,
    targets: Any,
    target_count: int,
    metadata: Any,
) -> None:
    """It takes raw arrays, since all that a known step needs of them is a key."""
    if feed_count < 0 or fetch_count < 0:
        raise invalid("the numbers of inputs and outputs must not be negative")
    key = [feed_count, fetch_count]
    for index in range(fetch_count):
        results[index] = _NULL
    for index in range(feed_count):
        port = feeds[index]
        key += port.oper, port.index
    for index in range(fetch_count):
        port = fetches[index]
        key += port.oper, port.index
    if target_count:
        key += items_at(targets, target_count, "target_opers")
    step, numbers = handle.steps.get(frozen := tuple(key)) or _new_step(handle, frozen)
    arrays = []
    for index, number in enumerate(numbers):
        if not (tensor := values[index]) or tensor.type != number:
            fed_arrays(step, items_at(values, feed_count, "input_values"))
        arrays.append(borrowed(tensor))
    timeout = 0 if options is None and metadata is None else timeout_of(options, metadata)
    give_results(step, step(arrays, timeout), results)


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
