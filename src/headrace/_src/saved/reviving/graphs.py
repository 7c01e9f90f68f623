"""A SavedModel without objects, as TF1 and Estimators write them."""

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.composite import TypeSpec
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape, TensorSpec
from headrace._src.formats.tensors import to_shape
from headrace._src.graph.importer import PLACEHOLDERS, source_name, tensor_key
from headrace._src.graph.ir import Function
from headrace._src.opkit.tables import Table
from headrace._src.passes.variables import variable_behind
from headrace._src.saved.restoring import restore
from headrace._src.saved.reviving import revived
from headrace._src.saved.reviving.functions import LoadedConcreteFunction, StoredTrace
from headrace._src.saved.reviving.gradients import FaithfulRetracer, Overrides
from headrace._src.saved.reviving.owner import Owner
from headrace._src.saved.reviving.values import type_spec
from headrace._src.structures.layout import join, split
from headrace._src.structures.sparse import SparseTensorSpec

_VARIABLES = ("VarHandleOp", "VariableV2", "Variable")


class _Parts:
    """A sparse or ragged result, by the names of its tensors."""

    def __init__(self, spec: TypeSpec, names: Sequence[str]) -> None:
        self.spec, self.names = spec, names


class LoadedGraph(revived.LoadedObject):
    """The root of a SavedModel from TF1. It has `signatures`, `variables` and `prune`."""

    __slots__ = ("_graph", "_overrides", "_owner")

    def __init__(self, owner: Owner, reads_checkpoint: bool) -> None:
        self._owner, self._overrides = owner, Overrides(owner, lambda name: None)
        stored = owner.stored
        self._graph: Any = None
        self.variables = _restored_variables(owner, reads_checkpoint)
        self.asset_paths = list(map(owner.asset, stored.assets.values()))
        found = owner.resources.objects.values()
        tables = [owner.handle_of(each) for each in found if isinstance(each, Table)]
        self._tables = list(map(revived.LoadedResource, tables))
        functions = {key: self._signature(key, each) for key, each in stored.signatures.items()}
        self.signatures = revived.Signatures(functions)

    @property
    def graph(self) -> Any:
        """A copy of the stored graph, in which to find the tensors to give to `prune`."""
        from headrace._src.session.graph import Graph
        from headrace._src.session.importing import import_nodes

        if self._graph is None:
            with Graph().as_default() as graph:
                import_nodes(graph, copy.deepcopy(self._owner.stored.meta.graph_def))
            self._graph = graph
        return self._graph

    def prune(
        self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None
    ) -> LoadedConcreteFunction:
        """The part of the graph from `feeds` to `fetches`, tensors or names, nested in any way."""
        if input_signature is not None:
            raise ValueError("input_signature must be None: the feeds say what the function takes")
        graph = self._owner.graph
        fed = [self._known(each) for each in split(feeds)[0]]
        leaves, layout = split(fetches)
        fetched = [self._known(each) for each in leaves]
        if nodes := [each for each in fed if ":" not in each]:
            raise ValueError(f"only a tensor can be fed, such as {nodes[0]}:0; got {nodes[0]!r}")
        roots = [each if ":" in each else f"^{each}" for each in fetched]
        needed = graph.needed([*fed, *self._owner.stored.assets], roots)
        if unfed := [each.name for each in needed if each.op in PLACEHOLDERS[:2]]:
            raise ValueError(f"the fetches also need these as feeds: {', '.join(unfed)}")
        specs = tuple(self._spec(each, source_name(each)) for each in fed)
        trace = self._trace(name or "pruned", (specs, {}), fed, join(layout, fetched))
        return LoadedConcreteFunction(trace, None)

    def _known(self, element: Any) -> str:
        name = getattr(element, "name", element)
        if not isinstance(name, str):
            raise TypeError(f"a feed or a fetch must be a tensor or a name, got {element!r:.80}")
        try:
            self._owner.graph.node(tensor_key(name)[0])
        except InvalidArgumentError as error:
            raise KeyError(error.message) from None
        return name

    def _spec(self, name: str, label: str, info: Any = None) -> TensorSpec:
        """A signature states a dtype, which the graph cannot for an op that we lack."""
        graph = self._owner.graph
        node = graph.nodes.get(source_name(name))
        if info is not None and info.dtype and (node is None or node.op not in PLACEHOLDERS):
            return TensorSpec(None, dtypes.from_number(info.dtype), label)
        spec = graph.feed_spec(name)
        return TensorSpec(spec.shape, spec.dtype, label)

    def _signature(self, key: str, signature: Any) -> LoadedConcreteFunction:
        specs, fed = {}, {}
        for name, info in signature.inputs.items():
            for label, tensor in _labelled(name, info).items():
                specs[label] = self._spec(tensor, label, info if info.name else None)
                fed[label] = tensor
        labels = sorted(specs)
        fetches = {name: _fetch(signature.outputs[name]) for name in sorted(signature.outputs)}
        arguments: Any = (), {label: specs[label] for label in labels}
        trace = self._trace(key, arguments, [fed[label] for label in labels], fetches)
        return LoadedConcreteFunction(trace, None, labels, int(len(labels) == 1))

    def _trace(self, name: str, arguments: Any, feeds: list[str], fetches: Any) -> StoredTrace:
        body = functools.partial(self._body, feeds, fetches)
        return StoredTrace(name, arguments, body, self._owner.lock, NotImplemented)

    def _body(self, feeds: list[str], fetches: Any, *arguments: Tensor) -> Any:
        assets = zip(self._owner.stored.assets, self.asset_paths, strict=True)
        given: dict[tuple[str, int], Tensor] = {}
        for name, tensor in zip(feeds, arguments, strict=True):
            if (first := given.setdefault(tensor_key(name), tensor)) is not tensor:
                _require_equal(name, first, tensor)
        given = {tensor_key(name): convert(each.asset_path) for name, each in assets} | given
        leaves, layout = split(fetches)
        names = [x for leaf in leaves for x in (leaf.names if isinstance(leaf, _Parts) else [leaf])]
        function = self._owner.graph.extract(
            {"{}:{}".format(*key): Spec(x.dtype, x._dims) for key, x in given.items()},
            [name for name in names if ":" in name],
            [name for name in names if ":" not in name],
        )
        retracer = FaithfulRetracer(self._overrides)
        results = iter(retracer.run(self._owner.prepared(function), *given.values()))

        def result(leaf: Any) -> Any:
            if isinstance(leaf, _Parts):
                return leaf.spec._from_components([next(results) for _ in leaf.names])
            return next(results) if ":" in leaf else None

        return join(layout, list(map(result, leaves)))


def _require_equal(name: str, first: Tensor, second: Tensor) -> None:
    """Two keys of a signature may stand for one tensor, which can have only one value."""
    message = convert(f"the inputs that stand for the tensor {name} must have equal values")
    flat = [raw.Reshape(each, [-1]) for each in (first, second)]
    same = raw.Equal(*flat, incompatible_shape_error=False)
    if first.dtype.is_floating:
        same = raw.LogicalOr(same, raw.LogicalAnd(*map(raw.IsNan, flat)))
    is_as_large = raw.Equal(raw.Size(first), raw.Size(second))
    raw.Assert(raw.LogicalAnd(is_as_large, raw.All(raw.Reshape(same, [-1]), 0)), [message])


def _tensor_name(info: Any) -> str:
    """Without a dtype, a name stands for an operation, such as a training step."""
    return f"{info.name}:0" if info.dtype and ":" not in info.name else info.name


def _fetch(info: Any) -> str | _Parts:
    if info.HasField("coo_sparse"):
        spec = SparseTensorSpec(to_shape(info.tensor_shape) or None, dtypes.from_number(info.dtype))
        return _Parts(spec, list(_labelled("", info).values()))
    if info.HasField("composite_tensor"):
        parts = info.composite_tensor
        return _Parts(type_spec(parts.type_spec), list(map(_tensor_name, parts.components)))
    return _tensor_name(info)


def _labelled(key: str, info: Any) -> dict[str, str]:
    """The keyword for each tensor of an input. A sparse or ragged one comes as its parts."""
    if info.HasField("coo_sparse"):
        parts = ("indices", "values", "dense_shape")
        return {f"{key}_{x}": getattr(info.coo_sparse, f"{x}_tensor_name") for x in parts}
    if info.HasField("composite_tensor"):
        components = enumerate(info.composite_tensor.components)
        return {f"{key}_component_{index}": each.name for index, each in components}
    return {key: info.name}


def _restored_variables(owner: Owner, reads_checkpoint: bool) -> list[Any]:
    """Restore and initialise the model, and give its variables in the order of its collections."""
    stored, nodes = owner.stored, owner.graph.nodes
    listed: Mapping[str, Any] = {
        source_name(each.variable_name): each
        for collection in ("variables", "local_variables")
        for each in stored.variable_defs(collection)
    }
    trained = {source_name(x.variable_name) for x in stored.variable_defs("trainable_variables")}
    names = [name for name in {**listed, **nodes} if name in nodes and nodes[name].op in _VARIABLES]
    # A table that the model itself does not initialise is filled only if it is asked for.
    tables = [] if stored.init_op else [k for k, x in nodes.items() if x.op.startswith("HashTable")]
    everything: Function = owner.graph.extract({}, [], [*names, *tables])
    if not reads_checkpoint:
        stored.checkpoint = None
    restore(stored, everything, owner.resources)
    handles = {node.name: node for node in everything.nodes}
    variables: dict[Any, Any] = {}
    for name in names:
        state = variable_behind(handles[name].outputs[0], owner.resources)
        if state is not None and state not in variables:
            shape = handles[name].attrs["shape"]
            if state.array is not None and not Spec(state.dtype, shape).admits(state.array.shape):
                shape = None
            is_trainable = name in trained or (name in listed and listed[name].trainable)
            is_shown = state.array is not None or not reads_checkpoint
            variable = owner.variable(state, TensorShape(shape), is_trainable)
            variables[state] = variable if is_shown else None
    return [each for each in variables.values() if each is not None]
