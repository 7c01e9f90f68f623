"""Small parts of building a graph as TF1 programs do."""

import contextlib
from typing import Any

from headrace._src.api import graph_gradients, graphs, scopes
from headrace._src.api.lookup import tables
from headrace._src.api.nn import normalization
from headrace._src.api.tapes import UnconnectedGradients
from headrace._src.api.v1.spelling import either
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.session.defaults import current_graph
from headrace._src.structures.sparse import SparseTensor

NAMES_ITS_NODES = True


def device(device_name_or_function: Any) -> Any:
    """Ask for a device for new nodes: by name or, in a graph, by a function of the operation."""
    return scopes.device(device_name_or_function)


def executing_eagerly_outside_functions() -> bool:
    """Whether ops would run at once, were it not for the functions being traced."""
    return (graph := current_graph()) is None or graph.building_function


def colocate_with(op: Any, ignore_existing: bool = False) -> Any:
    """Keep new nodes on the device of this operation, tensor or variable."""
    graph = current_graph()
    return contextlib.nullcontext() if graph is None else graph.colocate_with(op, ignore_existing)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """Add nodes for the gradient of the sum of `ys` with respect to each of `xs`."""
    options = gate_gradients, aggregation_method, stop_gradients, unconnected_gradients
    return graph_gradients.gradients(ys, xs, grad_ys, name, *options)


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """A sparse tensor that each run must be fed a SparseTensorValue for."""
    known = TensorShape(None if shape is None else [None if x == -1 else x for x in shape])
    prefix = f"{name}/" if name else ""
    values = graphs.placeholder(dtype, [None], prefix and f"{prefix}values")
    label = prefix and f"{prefix}shape"
    if known.is_fully_defined():
        sizes = convert(known.as_list(), dtypes.int64)
        sizes = graphs.placeholder_with_default(sizes, [known.rank], label)
    else:
        sizes = graphs.placeholder(dtypes.int64, [known.rank], label)
    indices = graphs.placeholder(dtypes.int64, [None, known.rank], prefix and f"{prefix}indices")
    return SparseTensor(indices, values, sizes)


def moments(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> Any:
    """The mean and the variance. Checkpoints name their moving averages after these two nodes."""
    keeps = either("keep_dims", keep_dims, "keepdims", keepdims)
    with scopes.name_scope(name or "moments"):
        if keeps or not isinstance(axes, list | tuple) or not axes:
            return normalization.moments(x, axes, keepdims=bool(keeps))
        mean, variance = normalization.moments(x, axes, keepdims=True)
        return raw.Squeeze(mean, squeeze_dims=axes), raw.Squeeze(variance, squeeze_dims=axes)


def Print(
    input_: Any,
    data: Any,
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Any:
    """The same tensor. Computing it prints the message and the tensors in `data`."""
    given = {"message": message, "first_n": first_n, "summarize": summarize}
    return raw.Print(input_, list(data), **{key: x for key, x in given.items() if x is not None})


class _Filled:
    @property
    def initializer(self) -> Any:
        """An operation that does nothing: a table is filled as it is made."""
        return scopes.no_op()


class StaticHashTable(_Filled, tables.StaticHashTable):
    """A table that is filled once, as it is made."""


class StaticVocabularyTable(_Filled, tables.StaticVocabularyTable):
    """A table of ids, with buckets for the keys that it lacks."""
