"""Sessions that are given GraphDefs, and know tensors by their names."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base.errors import invalid, not_found
from headrace._src.capi.bindings import sessions
from headrace._src.capi.bindings.graphs import GraphHandle
from headrace._src.capi.bindings.sessions import SessionHandle, SessionOptions
from headrace._src.capi.values import parse
from headrace._src.graph.importer import tensor_key
from headrace._src.session.importing import import_nodes
from headrace._src.session.steps import Step

TF_CloseDeprecatedSession = sessions.TF_CloseSession
TF_DeleteDeprecatedSession = sessions.TF_DeleteSession
TF_DeprecatedSessionListDevices = sessions.TF_SessionListDevices


def TF_NewDeprecatedSession(options: SessionOptions) -> SessionHandle:
    return SessionHandle(GraphHandle(), options)


def TF_Reset(options: SessionOptions, containers: Sequence[str]) -> None:
    """In this process TensorFlow closes every session. On a server it empties the containers."""
    if not options.target:
        for session in list(sessions.live_sessions):
            session.close()
        return
    objects = SessionHandle(GraphHandle(), options).session._resources.objects
    for key in [each for each in list(objects) if each[1] in (containers or [""])]:
        del objects[key]


def TF_ExtendGraph(handle: SessionHandle, proto: bytes) -> None:
    import_nodes(handle.session.graph, parse("GraphDef", proto), extends=True)
    handle.graph.held_bytes += len(proto)
    handle.session._catch_up()


def _step(
    handle: SessionHandle, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]
) -> Step:
    graph = handle.session.graph
    if not graph.version:
        raise invalid("the session has not been given a graph")

    def tensor(name: str) -> Any:
        node, index = tensor_key(name)
        if node not in graph._by_name or index >= len(graph._by_name[node]._outputs):
            raise invalid(f"the graph has no tensor named {name!r}")
        return graph._by_name[node]._outputs[index]

    for name in targets:
        if name not in graph._by_name:
            raise not_found(f"the graph has no node named {name!r}")
    operations = [graph._by_name[name] for name in targets]
    return Step(handle.session, list(map(tensor, feeds)), list(map(tensor, fetches)), operations)


def TF_Run(
    handle: SessionHandle,
    options: Any,
    feeds: Sequence[str],
    values: Sequence[Any],
    fetches: Sequence[str],
    results: Any,
    targets: Sequence[str],
    metadata: Any,
) -> None:
    sessions.clear_results(results, len(fetches))
    step, timeout = _step(handle, feeds, fetches, targets), sessions.timeout_of(options)
    sessions.give_results(step, step(sessions.fed_arrays(step, values), timeout), results)


def TF_PRunSetup(
    session: SessionHandle,
    feeds: Sequence[str],
    fetches: Sequence[str],
    targets: Sequence[str],
    handle: Any,
) -> None:
    sessions.clear_results(handle, 1)
    sessions.start_partial_run(_step(session, feeds, fetches, targets), handle)


def TF_PRun(
    session: SessionHandle,
    handle: str,
    feeds: Sequence[str],
    values: Sequence[Any],
    fetches: Sequence[str],
    results: Any,
    targets: Sequence[str],
) -> None:
    sessions.clear_results(results, len(fetches))
    step = _step(session, feeds, fetches, targets)
    sessions.give_results(step, step.go_on(handle, sessions.fed_arrays(step, values)), results)
