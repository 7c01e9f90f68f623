"""The functions that work on the default graph, and on GraphDefs."""

import os
import types
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.api.tapes import UnconnectedGradients
from headrace._src.autodiff.splitting import call
from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.fs import durable, files, paths
from headrace._src.graph.tracing import SymbolicTensor, refine
from headrace._src.session.gradients import add_gradients, trace_gradients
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


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _source(value: Any) -> Tensor:
    """A variable's gradient is that of its handle."""
    return value.handle if hasattr(value, "handle") else convert(value)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """Add nodes for the gradient of the sum of `ys` with respect to each of `xs`.

    grad_ys: the gradient to start from for each of `ys`, in place of ones.
    stop_gradients: tensors to take for constants.
    """
    if (trace := current_trace()) is None:
        raise RuntimeError("gradients works in a graph or a traced function; use a GradientTape")
    wants_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    targets, given = list(map(convert, _listed(ys))), _listed(xs)
    seeds = [None] * len(targets) if grad_ys is None else _listed(grad_ys)
    if len(seeds) != len(targets):
        raise ValueError(f"there are {len(targets)} ys, but {len(seeds)} grad_ys")
    sources = list(map(_source, given))
    stops = list(map(_source, [] if stop_gradients is None else _listed(stop_gradients)))
    if not trace.is_graph:
        seeds = list(map(_seed, seeds, targets))
        found = trace_gradients(trace, targets, seeds, sources, stops)
        return list(map(_zeros_for_none, found, given)) if wants_zeros else found
    homes = (x.trace for x in targets if isinstance(x, SymbolicTensor) and x.trace.is_graph)
    graph: Any = next(homes, trace)
    with graph.as_default(), graph.name_scope(name or "gradients"):
        own = [list(map(graph._tensor_for, each)) for each in (targets, sources, stops)]
        seeds = list(map(_seed, seeds, targets))
        found = add_gradients(graph, own[0], seeds, own[1], own[2], _retraced)
        for gradient, each in zip(found, given, strict=True):
            if isinstance(gradient, Tensor) and each.dtype is gradient.dtype:
                refine(gradient, each._dims)
        return list(map(_zeros_for_none, found, given)) if wants_zeros else found


def _retraced(function: Any, arguments: Sequence[Tensor]) -> list[Tensor]:
    from headrace._src.saved.reviving.retracing import Retracer  # Only imported TF1 frames need it.

    owner: Any = types.SimpleNamespace(variables={})  # Handles come only as arguments.
    return Retracer(owner).run(function, *arguments)


def _seed(seed: Any, target: Tensor) -> Any:
    if seed is None and target.dtype.is_complex:
        raise TypeError("the gradient of a complex tensor needs an entry in grad_ys")
    if seed is None or isinstance(seed, IndexedSlices):
        return seed
    if (tensor := convert(seed, hint=target.dtype)).dtype is not target.dtype:
        raise TypeError(f"grad_ys must have dtype {target.dtype.name}, got {tensor.dtype.name}")
    return tensor


def _zeros_for_none(gradient: Any, source: Any) -> Any:
    return filled_like(convert(source), 0) if gradient is None else gradient
