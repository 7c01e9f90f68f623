"""The graph and the session that a thread's code means when it names none."""

import threading
from collections.abc import Sequence
from typing import Any

from headrace._src.base.dtypes import Array, DType
from headrace._src.core.handlers import Handler, current_trace


class _Entered(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Any] = []
        self.sessions: list[Any] = []


entered = _Entered()


class GlobalGraph(Handler):
    """Stands for the process's default graph, which any thread may replace."""

    graph: Any = None

    @property
    def trace(self) -> Any:
        return self.graph

    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        return self.graph.apply(op, inputs, attrs)

    def constant(self, array: Array, dtype: DType) -> Any:
        return self.graph.constant(array, dtype)

    def accessed(self, variable: Any) -> None:
        self.graph.accessed(variable)


GLOBAL = GlobalGraph()


def current_graph() -> Any:
    """The Graph that this thread's ops go to, directly or in a branch or a loop; else None."""
    trace = current_trace()
    return trace.root if trace is not None and trace.root.is_graph else None


def get_default_session() -> Any:
    """The session that this thread entered last, or None."""
    return entered.sessions[-1] if entered.sessions else None


def session_for(graph: Any, session: Any) -> Any:
    """The session in which to run a part of `graph`: this one, or the default."""
    if session is None and (session := get_default_session()) is None:
        raise ValueError("there is no default session: pass session=, or use `with sess:`")
    if session.graph is not graph:
        raise ValueError("the session runs another graph than the one that this belongs to")
    return session
