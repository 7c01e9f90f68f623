"""The functions that work on the default graph, and on GraphDefs."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.autodiff.splitting import call
from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.fs import durable, files, paths
from headrace._src.session.graph import Graph, add_operation, get_default_graph
from headrace._src.session.importing import import_nodes
from headrace._src.session.library import copy_of
from headrace._src.session.operation import operation_of
from headrace._src.session.wrapping import function_between

NAMES_ITS_NODES = True


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that each run must be fed a value for."""
    if current_trace() is None:
        raise RuntimeError(
            "a placeholder belongs in a graph: call disable_eager_execution() first, or use "
            "`with tf.Graph().as_default():`"
        )
    made = add_operation(raw.Placeholder, dtype=dtype, shape=TensorShape(shape), name=name)
    return made.outputs[0]


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that has the value of `input` unless a run is fed another."""
    trace, shape = current_trace(), TensorShape(shape)
    if trace is None or not trace.is_graph:
        return raw.PlaceholderWithDefault(input, shape=shape)
    return add_operation(raw.PlaceholderWithDefault, input, shape=shape, name=name).outputs[0]


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Add a GraphDef's nodes to the default graph, below `name` ("import"), or to a trace.

    input_map: for names of the GraphDef's tensors, the tensors to take their place.
    return_elements: the names of the tensors (`add:0`) and operations (`add`) to return.
    """
    if not hasattr(graph_def, "node") or not hasattr(graph_def, "SerializeToString"):
        raise TypeError(f"graph_def must be a GraphDef, got {graph_def!r:.60}")
    if not isinstance(input_map or {}, Mapping):
        raise TypeError(f"input_map must be a dict, got {input_map!r:.60}")
    mapped = {_text(key): value for key, value in (input_map or {}).items()}
    returns = list(map(_text, return_elements or ()))
    if (trace := current_trace()) is not None and not trace.is_graph:
        found = _import_into_trace(graph_def, mapped, returns)
    else:
        found = _import(get_default_graph(), graph_def, mapped, returns, name)
    return None if return_elements is None else found


def _text(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(f"a node or a tensor is given by its name, got {name!r:.60}")
    return name.decode() if isinstance(name, bytes) else name


def _import(
    graph: Graph, graph_def: Any, mapped: dict[str, Any], returns: list[str], name: str | None
) -> list[Any]:
    with graph.as_default():
        for key, value in mapped.items():
            is_control = key.startswith("^")
            value = operation_of(value) if is_control else graph._tensor_for(convert(value))
            mapped[key] = graph.as_graph_element(value)
        prefix = "import" if name is None else name
        if prefix and not prefix.endswith("/"):
            prefix = f"{graph.unique_name(prefix, mark_as_used=False)}/"
        copy = copy_of(graph_def, "GraphDef")
        try:
            done = import_nodes(
                graph, copy, prefix, mapped, returns, uniquifies=True, maps_all=True
            )
        except InvalidArgumentError as error:
            raise ValueError(error.message) from None
    return done.returned


def _import_into_trace(graph_def: Any, mapped: dict[str, Any], returns: list[str]) -> list[Any]:
    """A trace has no named nodes, so it gets what the returned elements need, as a function."""
    arguments, graph = list(map(convert, mapped.values())), Graph()
    with graph.as_default():
        feeds: Any = [placeholder(each.dtype, each.shape) for each in arguments]
    found = _import(graph, graph_def, dict(zip(mapped, feeds, strict=True)), returns, None)
    tensors: Any = [each for each in found if isinstance(each, Tensor)]
    targets = [each for each in found if not isinstance(each, Tensor)]
    results = iter(call(function_between(graph, feeds, tensors, targets, "import")[0], arguments))
    return [next(results) if isinstance(each, Tensor) else None for each in found]


def write_graph(graph_or_graph_def: Any, logdir: Any, name: str, as_text: bool = True) -> str:
    """Write a graph or a GraphDef to a file in `logdir`, whole or not at all. Gives the path."""
    from google.protobuf import text_format  # Slow to import.

    message = graph_or_graph_def
    message = message.as_graph_def() if isinstance(message, Graph) else message
    if as_text:
        data = text_format.MessageToString(message).encode()
    else:
        data = message.SerializeToString(deterministic=True)
    files.make_room(logdir := os.fspath(logdir))
    path = paths.join(logdir, os.fspath(name))
    durable.replace(path, data)
    return path
