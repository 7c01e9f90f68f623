"""From what a run is given and asked for to flat lists, and back."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core.arrays import to_array
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.spec import describe
from headrace._src.core.tensor import Tensor
from headrace._src.graph.tracing import SymbolicTensor
from headrace._src.session.operation import GraphTensor, Operation
from headrace._src.structures.sparse import SparseTensor

SparseTensorValue = collections.namedtuple("SparseTensorValue", "indices values dense_shape")
IndexedSlicesValue = collections.namedtuple("IndexedSlicesValue", "values indices dense_shape")

Rebuild = Callable[[Mapping[GraphTensor, Array]], Any]


class Fetches:
    """The tensors and the operations in a nested structure, each once."""

    def __init__(self, graph: Any, structure: Any) -> None:
        self._graph = graph
        self._found: dict[Any, None] = {}
        self._rebuild = self._visit(structure)
        self.tensors = tuple(each for each in self._found if isinstance(each, GraphTensor))
        self.targets = tuple(each for each in self._found if isinstance(each, Operation))

    def structured(self, arrays: Sequence[Array]) -> Any:
        """The structure with a value for each tensor, and None for each operation."""
        return self._rebuild(dict(zip(self.tensors, arrays, strict=False)))

    def _each(self, members: Any, make: Callable[[list[Any]], Any]) -> Rebuild:
        parts = list(map(self._visit, members))
        return lambda found: make([part(found) for part in parts])

    def _parts(self, tensors: Any, make: Callable[[list[Any]], Any]) -> Rebuild:
        """A part that was known in advance, such as a shape, may be no node of the graph."""
        parts = [self._visit(x) if isinstance(x, SymbolicTensor) else _known(x) for x in tensors]
        return lambda found: make([part(found) for part in parts])

    def _visit(self, item: Any) -> Rebuild:
        kind: Any = type(item)
        if isinstance(item, list | tuple):
            is_named = hasattr(item, "_fields")
            return self._each(item, kind._make if is_named else kind)
        if isinstance(item, Mapping):
            keys = list(item)
            head = [item.default_factory] if isinstance(item, collections.defaultdict) else []
            return self._each(item.values(), lambda x: kind(*head, zip(keys, x, strict=True)))
        if isinstance(item, SparseTensor):
            parts = item.indices, item.values, item.dense_shape
            return self._parts(parts, SparseTensorValue._make)
        if isinstance(item, IndexedSlices):
            held = [x for x in (item.values, item.indices, item.dense_shape) if x is not None]
            return self._parts(held, lambda x: IndexedSlicesValue(*[*x, None][:3]))
        if dataclasses.is_dataclass(item):
            return self._each(
                [getattr(item, x.name) for x in dataclasses.fields(item)], lambda x: kind(*x)
            )
        element = element_of(self._graph, item, "fetch")
        element = getattr(element, "_fetched_as", element)  # A variable's name means its value.
        if not self._graph.is_fetchable(element):
            raise invalid(f"{element.name!r} is marked as one that cannot be fetched")
        self._found[element] = None
        if isinstance(element, Operation):
            return lambda found: None
        return lambda found: _result(found[element])


def _known(tensor: Tensor) -> Rebuild:
    return lambda found: _result(tensor._array)


def _result(array: Array) -> Any:
    """A copy, as the array may be a variable's, a constant's or a feed."""
    return array.copy() if array.ndim else array[()]


def element_of(graph: Any, item: Any, verb: str) -> Any:
    try:
        return graph.as_graph_element(item, allow_operation=verb == "fetch")
    except (TypeError, ValueError, KeyError) as error:
        is_about_value = verb == "fetch" and not isinstance(error, TypeError)
        kind = ValueError if is_about_value else TypeError
        raise kind(f"cannot {verb} {item!r:.80}: {error.args[0]}") from None


def _pairs(key: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(key, SparseTensor):
        key, value = (key.indices, key.values, key.dense_shape), tuple(value)
    elif isinstance(key, IndexedSlices):
        key = tuple(x for x in (key.values, key.indices, key.dense_shape) if x is not None)
        value = tuple(value)[: len(key)]
    if not isinstance(key, tuple):
        yield key, value
        return
    if len(key) != len(value):
        raise ValueError(f"a key of {len(key)} tensors needs as many values, got {len(value)}")
    for pair in zip(key, value, strict=True):
        yield from _pairs(*pair)


def fed_arrays(graph: Any, feed_dict: Any) -> dict[GraphTensor, Array]:
    """The feeds by tensor, with the dtypes of those."""
    arrays = {}
    for entry in (feed_dict or {}).items():
        for key, value in _pairs(*entry):
            tensor = element_of(graph, key, "feed")
            for each in tensor._fed_as() if hasattr(tensor, "_fed_as") else [tensor]:
                arrays[each] = fed_array(each, value)
    return arrays


def fed_array(tensor: GraphTensor, value: Any) -> Array:
    array = fitted_array(tensor, value)
    known: Any = tensor.value.constant
    if not tensor.graph.is_feedable(tensor) and not np.array_equal(array, known):
        raise ValueError(f"{tensor.name!r} cannot be fed: the graph was built on its known value")
    return array


def fitted_array(tensor: GraphTensor, value: Any) -> Array:
    """The value with the tensor's dtype, if it has that one's shape."""
    if isinstance(value, Tensor):
        raise TypeError(
            f"the value for {tensor.name!r} must be a Python or NumPy one, not a tensor"
        )
    held = dtypes.numpy_dtype(tensor.dtype)
    if tensor.dtype is dtypes.string:
        array = to_array(value, dtypes.string)[0]
    else:
        if isinstance(value, int) and held.kind in "iu" and np.array(value).astype(held) != value:
            raise TypeError(f"{value} does not fit {tensor.name!r}, which is {tensor.dtype.name}")
        array = np.asarray(value, held, order="C")
    if not tensor.value.admits(array.shape):
        raise ValueError(
            f"{tensor.name!r} has the shape {describe(tensor._dims)}, so it cannot be fed a value "
            f"of shape {describe(array.shape)}"
        )
    return array
