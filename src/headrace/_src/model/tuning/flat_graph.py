"""A model as one GraphDef, with a node for each input, output, variable and table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import unimplemented
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph.encoding import node_def
from headrace._src.graph.exporter import BodyWriter, LibraryWriter, empty_graph
from headrace._src.graph.tracing import Trace
from headrace._src.model.interface import Interface, tensors_of
from headrace._src.model.tuning.tuner import Tuner
from headrace._src.opkit.tables import DenseTable, Table


class FlatGraph:
    """inputs, outputs: by the old name of each tensor, its new name and what it holds.
    variables: the name of each variable's node.
    initialisers: the nodes that fill the tables.
    """

    def __init__(
        self, tuner: Tuner, interface: Interface, defaults: Sequence[Array | None]
    ) -> None:
        self.graph_def = empty_graph()
        self.inputs: dict[str, tuple[str, Spec]] = {}
        self.outputs: dict[str, tuple[str, Spec]] = {}
        self.variables: dict[VariableState, str] = {}
        self.initialisers: list[str] = []
        self._body = body = BodyWriter(LibraryWriter(self.graph_def.library), self.graph_def.node)
        self._written = tuner.network.written
        trace = Trace("graph")
        arguments = [trace.parameter(x.dtype, x.shape) for x in tuner.network.function.parameters]
        with trace.active():
            results = tuner.traced(*arguments)
        captures = trace.captures(results)
        function = trace.finish(results, captures).pruned()
        fed, fetched = tensors_of(interface.inputs), tensors_of(interface.outputs)
        inputs, outputs = (self._claimed(ports) for ports in (interface.inputs, interface.outputs))
        for old, value, default in zip(fed, function.parameters, defaults, strict=False):
            self._add_input(inputs[old], value, default)
            body.edges[value], self.inputs[old] = inputs[old], (f"{inputs[old]}:0", value)
        assets = function.parameters[len(fed) : len(arguments)]
        if any(value in assets for node in function.nodes for value in node.inputs):
            raise unimplemented(
                "the model reads an asset on each call, so it cannot be written out"
            )
        for tensor, value in zip(captures, function.parameters[len(arguments) :], strict=True):
            body.edges[value] = self._add_capture(tensor._array, value)
        body.add_all(function)
        for old, value in zip(fetched, function.results, strict=True):
            body.result(value, outputs[old])
            self.outputs[old] = f"{outputs[old]}:0", value

    def _claimed(self, ports: Mapping[str, Any]) -> dict[str, str]:
        """A node name for each tensor: the name that callers know it by, as far as it can be."""
        names: dict[str, str] = {}
        for key, port in ports.items():
            for tensor in port.tensors:
                if tensor not in names:
                    names[tensor] = self._body.names.node(key.removesuffix(":0"))
        return names

    def add(self, op: Any, name: str, inputs: Sequence[str] = (), **attrs: Any) -> str:
        """Add a node under this name or one like it, and give that name."""
        name = self._body.names.node(name)
        self.graph_def.node.append(node_def(op, name, inputs, op.complete(attrs)))
        return name

    def add_table_initialiser(self) -> str:
        """The node that fills every table."""
        return self.add(raw.NoOp, "init_all_tables", [f"^{name}" for name in self.initialisers])

    def constant(self, name: str, array: Array, dtype: DType) -> str:
        return self.add(raw.Const, name, value=array, dtype=dtype)

    def _add_input(self, name: str, spec: Spec, default: Array | None) -> None:
        op = raw.Placeholder if default is None else raw.PlaceholderWithDefault
        inputs = [] if default is None else [self.constant(f"{name}/default", default, spec.dtype)]
        attrs = {"dtype": spec.dtype, "shape": spec.shape}
        self.graph_def.node.append(node_def(op, name, inputs, attrs))

    def _add_capture(self, array: Array, value: Any) -> str:
        if value.dtype is not dtypes.resource:
            return self.constant("constant", array, value.dtype)
        if isinstance(target := array.item(), Table):
            return self._add_table(target)
        shape = None if target in self._written else target.read().shape
        name = self._body.names.node(target.name)
        attrs = raw.VarHandleOp.complete(
            {"shared_name": name, "dtype": target.dtype, "shape": shape}
        )
        self.graph_def.node.append(node_def(raw.VarHandleOp, name, [], attrs))
        self._body.handles[value], self.variables[target] = Spec(target.dtype, shape), name
        return name

    def _add_table(self, table: Table) -> str:
        """With its entries as they are now, so that it needs no asset."""
        if isinstance(table, DenseTable):
            raise unimplemented("a model with a dense hash table cannot be written out")
        types: dict[str, Any] = {"key_dtype": table.key_dtype, "value_dtype": table.value_dtype}
        with table.lock:
            keys, values = table.export()
        if table.value_shape:
            op, types = raw.MutableHashTableOfTensorsV2, types | {"value_shape": table.value_shape}
        else:
            is_fixed = len(keys) and table not in self._written
            op = raw.HashTableV2 if is_fixed else raw.MutableHashTableV2
        name = self.add(op, "table", use_node_name_sharing=True, **types)
        entries = [
            self.constant(f"{name}/keys", np.asarray(keys), table.key_dtype),
            self.constant(f"{name}/values", np.asarray(values), table.value_dtype),
        ]
        kinds = {"Tin": table.key_dtype, "Tout": table.value_dtype}
        filling = self.add(raw.LookupTableImportV2, f"{name}/fill", [name, *entries], **kinds)
        self.initialisers.append(filling)
        return name
