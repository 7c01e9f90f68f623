"""The passes that users register. Each sees a GraphDef, and never the IR."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.base.errors import OpError, invalid, locate
from headrace._src.base.registration import Registration
from headrace._src.core.handlers import handled_by
from headrace._src.core.tensor import local_task
from headrace._src.graph.ir import Function

STAGES = ("pre_placement", "post_placement", "post_rewrite", "post_partitioning")


class _Pass(NamedTuple):
    function: Callable[[Any], Any]
    stage: int
    phase: int
    name: str


class _Thread(threading.local):
    is_in_pass = False  # What a pass itself runs gets no passes, or it would never end.


_passes: dict[object, _Pass] = {}
_thread = _Thread()


def register_pass(
    function: Callable[[Any], Any], stage: str, phase: int = 0, name: str | None = None
) -> Registration:
    """Have `function(graph_def)` see each graph that is prepared to run from now on.

    It changes the GraphDef and returns None, or returns another. Passes run by stage, then by
    phase, then as they were registered. `name` is for error messages.
    """
    if not callable(function):
        raise invalid(f"a pass must be a function, got {function!r:.80}")
    if stage not in STAGES:
        raise invalid(f"the stage must be one of {', '.join(STAGES)}; got {stage!r:.80}")
    if type(phase) is not int:
        raise invalid(f"the phase must be an integer, got {phase!r:.80}")
    label = getattr(function, "__name__", repr(function)) if name is None else name
    _passes[key := object()] = _Pass(function, STAGES.index(stage), phase, label)
    return Registration(lambda: _passes.pop(key))


def are_due() -> bool:
    return bool(_passes) and not _thread.is_in_pass


@contextlib.contextmanager
def withheld() -> Iterator[None]:
    """No passes for the graphs that this thread prepares meanwhile."""
    outer, _thread.is_in_pass = _thread.is_in_pass, True
    try:
        yield
    finally:
        _thread.is_in_pass = outer


def after_passes(function: Function, stages: Sequence[str] = STAGES) -> Function:
    """What the passes make of the function. If they change nothing, that is the same object."""
    if not are_due():
        return function
    from headrace._src.engine.presenting import Presentation

    shown = Presentation(function)
    graph, is_placed = shown.graph_def(), False
    for each in sorted(_passes.copy().values(), key=lambda each: (each.stage, each.phase)):
        if STAGES[each.stage] not in stages:
            continue
        if each.stage and not is_placed:
            is_placed = True
            for node in graph.node:
                node.device = node.device or local_task.cpu
        before = graph.SerializeToString(deterministic=True)
        try:
            graph = _run(each, graph)
            if graph.SerializeToString(deterministic=True) != before:
                function = shown.function_of(graph)
        except OpError as error:
            raise locate(error, f"the pass {each.name!r}: ", "") from None
        except Exception as error:
            error.add_note(f"in the pass {each.name!r}")
            raise
    return function


def _run(each: _Pass, graph: Any) -> Any:
    with withheld(), handled_by(None):
        result = each.function(graph)
    if result is None or result is graph:
        return graph
    if getattr(getattr(result, "DESCRIPTOR", None), "full_name", None) != "tensorflow.GraphDef":
        raise invalid(f"it must return a GraphDef or None, got {result!r:.80}")
    return type(graph).FromString(result.SerializeToString())  # It may be of TensorFlow's class.
