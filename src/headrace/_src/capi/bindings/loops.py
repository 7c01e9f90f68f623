"""While loops and gradients."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base.errors import OutOfRangeError, invalid
from headrace._src.capi.bindings.graphs import GraphHandle, Port, tensor_at
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import ffi
from headrace._src.capi.values import fill, present, text_at
from headrace._src.session.derivatives import add_derivatives
from headrace._src.session.loops import Loop
from headrace._src.session.operation import GraphTensor

_GRAPHS = HANDLES["TF_Graph"]
_UNSET = 0, -1
# By the handle of its condition's graph, with its parent and the arrays that C points to.
_open_loops: dict[int, tuple[Loop, GraphHandle, list[Any]]] = {}


def TF_NewWhile(graph: GraphHandle, inputs: Sequence[Port]) -> tuple[Any, ...]:
    loop = Loop(graph.graph, list(map(tensor_at, inputs)))
    numbers, arrays = [], []
    for part in (loop.condition, loop.body):
        numbers.append(_GRAPHS.add(handle := GraphHandle(part.graph)))
        arrays.append(ffi.new("TF_Output[]", list(map(handle.numbers.port, part.inputs))))
    arrays.append(ffi.new("TF_Output[]", [_UNSET] * len(inputs)))
    _open_loops[numbers[0]] = loop, graph, arrays
    return len(inputs), numbers[0], arrays[0], _UNSET, numbers[1], arrays[1], arrays[2], ffi.NULL


def _chosen(output: Any, what: str) -> GraphTensor:
    if not output.oper:
        raise invalid(f"the loop's {what} is not set")
    try:
        return tensor_at((HANDLES["TF_Operation"][output.oper], output.index))
    except OutOfRangeError as error:
        raise invalid(error.message) from None


def TF_FinishWhile(pointer: Any, outputs: Any) -> None:
    params = pointer[0]
    if params.cond_graph not in _open_loops:
        raise invalid("the loop has been finished or aborted, or was never started")
    loop, graph, arrays = _open_loops[params.cond_graph]
    try:
        condition = _chosen(params.cond_output, "cond_output")
        results = [_chosen(x, f"body_outputs[{index}]") for index, x in enumerate(arrays[2])]
        present(outputs, "outputs")
        ends = loop.finish(text_at(params.name, "the loop's name"), condition, results)
        fill(outputs, list(map(graph.numbers.port, ends)))
    finally:
        TF_AbortWhile(pointer)


def TF_AbortWhile(pointer: Any) -> None:
    if _open_loops.pop(pointer[0].cond_graph, None):
        _GRAPHS.take(pointer.cond_graph).release()
        _GRAPHS.take(pointer.body_graph).release()


def _retraced(function: Any, arguments: Any) -> Any:
    from headrace._src.api import graph_gradients  # Only loops and branches need it.

    return graph_gradients._retraced(function, arguments)


def TF_AddGradientsWithPrefix(
    graph: GraphHandle,
    prefix: str | None,
    targets: Sequence[Port],
    sources: Sequence[Port],
    seeds: Sequence[Port] | None,
    gradients: Any,
) -> None:
    sides = [list(map(tensor_at, each)) for each in (targets, sources, seeds or ())]
    found = add_derivatives(graph.graph, prefix, sides[0], sides[1], sides[2] or None, _retraced)
    fill(gradients, [_UNSET if each is None else graph.numbers.port(each) for each in found])


def TF_AddGradients(graph: GraphHandle, *arguments: Any) -> None:
    TF_AddGradientsWithPrefix(graph, None, *arguments)
