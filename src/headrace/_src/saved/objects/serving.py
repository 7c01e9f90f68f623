"""The graph of a SavedModel: what a session restores, initialises and runs, without objects."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.composite import Composite
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.core.trackable import Trackable
from headrace._src.function.concrete import ConcreteFunction
from headrace._src.graph.encoding import Names, from_shape
from headrace._src.graph.exporter import BodyWriter
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.passes.surgery import dtypes_of, make_node
from headrace._src.saved.objects.describing import Description, Written
from headrace._src.saved.objects.functions import keywords_of, traced, traces_of
from headrace._src.saved.objects.values import type_spec
from headrace._src.saved.stored import INIT_SIGNATURE
from headrace._src.structures.sparse import SparseTensor

_SPARSE_PARTS = ("indices", "values", "dense_shape")


class ServingGraph:
    """Fills a MetaGraphDef, whose library is that of `description`."""

    def __init__(self, description: Description, meta: Any) -> None:
        self._description, self._meta = description, meta
        self._body = BodyWriter(description.library, meta.graph_def.node)
        self._values: dict[int, Value] = {}  # By the object's number.
        self._asset_reads: dict[int, Value] = {}
        self._initialisers: list[Node] = []
        self._shared_names = Names()

    def write(self) -> None:
        nodes = self._description.proto.nodes
        for kind in ("variable", "constant", "asset", "resource"):
            for number in [n for n, node in enumerate(nodes) if node.WhichOneof("kind") == kind]:
                self._value(number)
        for key, concrete in self._description.signatures.items():
            self._signature(key, concrete)
        for number in [n for n, node in enumerate(nodes) if node.HasField("resource")]:
            if "_initialize" in self._description.graph.edges[number]:
                self._initialisers.append(self._call(self._own(number, "_initialize"), []))
        start = self._name(self._add(raw.NoOp, [], "initialize", self._initialisers))
        self._meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name = start
        self._meta.collection_def["saved_model_main_op"].node_list.value.append(start)
        self._saver()

    def _add(
        self, op: Op, inputs: Sequence[Value], name: str, *controls: Any, **attrs: Any
    ) -> Node:
        return self._emit([make_node(op, inputs, name, *controls, **attrs)])

    def _emit(self, nodes: list[Node]) -> Node:
        self._body.add_all(Function("graph", [], nodes, []), is_ordered=False)
        return nodes[-1]

    def _name(self, node: Node) -> str:
        return self._body.node_names[node]

    def _placeholder(self, name: str, dtype: Any, shape: Any) -> Value:
        return self._add(raw.Placeholder, [], name, dtype=dtype, shape=shape).outputs[0]

    def _variable(self, name: str, dtype: Any, shape: Any) -> Value:
        name = self._shared_names.node(name)
        return self._add(
            raw.VarHandleOp, [], name, dtype=dtype, shape=shape, shared_name=name
        ).outputs[0]

    def _value(self, number: int) -> Value:
        if number not in self._values:
            self._values[number] = self._made(number)
        return self._values[number]

    def _made(self, number: int) -> Value:
        held, node = self._description.graph.objects[number], self._description.proto.nodes[number]
        match node.WhichOneof("kind"):
            case "variable":
                return self._variable(node.variable.name, held.dtype, held._dims)
            case "constant":
                made = self._add(raw.Const, [], "Const", value=held._array, dtype=held.dtype)
                node.constant.operation = self._name(made)
                return made.outputs[0]
            case "asset":
                path = self._placeholder("asset_path_initializer", dtypes.string, ())
                entry = self._meta.asset_file_def.add()
                entry.filename = self._description.assets[held.asset_path._array.item()]
                entry.tensor_info.name = self._body.tensor_names[path]
                return path
        create = self._own(number, "_create_resource")
        if create.bound:
            return self._call(create, []).outputs[0]
        self._emit(create.function.nodes)
        return create.function.results[0]

    def _own(self, number: int, name: str) -> Written:
        graph = self._description.graph
        return self._description.written(traces_of(graph.objects[graph.edges[number][name]])[0])

    def _call(self, written: Written, arguments: Sequence[Value], name: str = "") -> Node:
        """A call with a `name` is one that users run, so no asset's path is fed to it."""
        bound = [self._bound(number, bool(name)) for number in written.bound]
        inputs, function = [*arguments, *bound], written.function
        attrs = {"f": function, "Tin": dtypes_of(inputs), "Tout": dtypes_of(function.results)}
        return self._add(raw.StatefulPartitionedCall, inputs, name or "call", **attrs)

    def _bound(self, number: int, is_served: bool) -> Value:
        if not (is_served and self._description.proto.nodes[number].HasField("asset")):
            return self._value(number)
        if number not in self._asset_reads:  # The path is fed only once, so a variable keeps it.
            handle, kind = self._variable("asset_path", dtypes.string, ()), dtypes.string
            assign = self._add(
                raw.AssignVariableOp, [handle, self._value(number)], "keep", dtype=kind
            )
            self._initialisers.append(assign)
            read = self._add(raw.ReadVariableOp, [handle], "asset_path/read", dtype=kind)
            self._asset_reads[number] = read.outputs[0]
        return self._asset_reads[number]

    def _signature(self, key: str, concrete: ConcreteFunction) -> None:
        entry = self._meta.signature_def[key]
        entry.method_name = "tensorflow/serving/predict"
        arguments = []
        for name, spec in zip(keywords_of(concrete), concrete._specs, strict=True):
            arguments.append(self._placeholder(f"{key}_{name}", spec.dtype, spec.shape._dims))
            self._describe(entry.inputs[name], arguments[-1])
        call = self._call(self._description.written(concrete), arguments, "StatefulPartitionedCall")
        values = iter(call.outputs)
        for name, result in sorted(concrete.structured_outputs.items()):
            info = entry.outputs[name]
            if isinstance(result, SparseTensor):
                info.dtype = result.dtype.as_datatype_enum
                info.tensor_shape.CopyFrom(from_shape(result.shape._dims))
                for part, value in zip(_SPARSE_PARTS, values, strict=False):
                    setattr(info.coo_sparse, f"{part}_tensor_name", self._body.tensor_names[value])
            elif isinstance(result, Composite):
                info.composite_tensor.type_spec.CopyFrom(type_spec(result._type_spec))
                for _ in result._components:
                    self._describe(info.composite_tensor.components.add(), next(values))
            else:
                self._describe(info, next(values))

    def _describe(self, info: Any, value: Value) -> None:
        info.name, info.dtype = self._body.tensor_names[value], value.dtype.as_datatype_enum
        info.tensor_shape.CopyFrom(from_shape(value.shape))

    def _saver(self) -> None:
        graph = self._description.graph

        def save(prefix: Tensor) -> Tensor:
            tensors = graph.checkpoint()
            raw.SaveV2(prefix, list(tensors), [""] * len(tensors), list(tensors.values()))
            return prefix

        def restore(prefix: Tensor) -> Tensor:
            owners = [(n, x) for n, x in enumerate(graph.objects) if isinstance(x, Trackable)]
            parts = [(n, x, x._checkpoint_tensors()) for n, x in owners]
            kinds = {graph.key(n, name): x.dtype for n, _, own in parts for name, x in own.items()}
            if kinds:
                read = raw.RestoreV2(
                    prefix, list(kinds), [""] * len(kinds), dtypes=[*kinds.values()]
                )
                found = iter(read)
                for _, owner, own in parts:
                    if own:
                        owner._restore_tensors({name: next(found) for name in own})
            return prefix

        prefix = self._placeholder("saver_filename", dtypes.string, ())
        saving, restoring = (
            self._call(
                self._description.internal(traced(each, TensorSpec((), dtypes.string))), [prefix]
            )
            for each in (save, restore)
        )
        saver = self._meta.saver_def
        saver.filename_tensor_name = self._body.tensor_names[prefix]
        saver.save_tensor_name = self._body.tensor_names[saving.outputs[0]]
        saver.restore_op_name, saver.version = self._name(restoring), saver.V2
