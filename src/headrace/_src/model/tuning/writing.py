"""Writes a model as a SavedModel of one graph, or as a frozen graph."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import unimplemented
from headrace._src.core.context import box
from headrace._src.core.registry import raw
from headrace._src.formats import messages
from headrace._src.formats.bundle_writer import Item, write_bundle
from headrace._src.formats.tensors import from_array
from headrace._src.fs import durable
from headrace._src.graph.encoding import from_shape
from headrace._src.model.interface import Interface, Port, tensors_of
from headrace._src.model.tuning.flat_graph import FlatGraph
from headrace._src.model.tuning.network import frozen
from headrace._src.model.tuning.tuner import Tuner
from headrace._src.saved.folder import serialized, write_folder

Defaults = Sequence[Array | None]


def write_frozen(tuner: Tuner, interface: Interface, defaults: Defaults, path: str) -> None:
    """As text if the name ends in .pbtxt. The node `init_all_tables` fills its tables."""
    from google.protobuf import text_format

    tuner = copy.copy(tuner)
    tuner.network = frozen(tuner.network)
    flat = FlatGraph(tuner, interface, defaults)
    if any(node.op.startswith("MutableHashTable") for node in flat.graph_def.node):
        raise unimplemented("the model has a mutable table, so it cannot be frozen")
    if flat.initialisers:
        flat.add_table_initialiser()
    is_text = path.endswith(".pbtxt")
    graph = flat.graph_def
    data = text_format.MessageToString(graph).encode() if is_text else serialized(graph)
    durable.replace(path, data)


def write_saved_model(tuner: Tuner, interface: Interface, defaults: Defaults, folder: str) -> None:
    """It has no objects, so that the signature's keys can be any names, such as `x:0`."""
    flat = FlatGraph(tuner, interface, defaults)
    saved = messages.SavedModel(saved_model_schema_version=1)
    meta = saved.meta_graphs.add(meta_info_def={"tags": ["serve"]})
    signature = meta.signature_def["serving_default"]
    signature.method_name = "tensorflow/serving/predict"
    given = dict(zip(tensors_of(interface.inputs), defaults, strict=False))
    for key, port in interface.inputs.items():
        _describe(signature.inputs[key], port, flat.inputs)
        if (default := given[port.tensors[0]]) is not None:
            signature.defaults[key].CopyFrom(from_array(default))
    for key, port in interface.outputs.items():
        _describe(signature.outputs[key], port, flat.outputs)
    if flat.initialisers:
        main = flat.add_table_initialiser()
        meta.collection_def["saved_model_main_op"].node_list.value.append(main)
    if flat.variables:
        _add_saver(flat, meta, tuner)
    meta.graph_def.CopyFrom(flat.graph_def)
    items = [Item(name, state.dtype, state.read()) for state, name in flat.variables.items()]
    write_folder(folder, saved, lambda prefix: write_bundle(prefix, items), {})


def _describe(info: Any, port: Port, tensors: dict[str, Any]) -> None:
    parts = [tensors[name] for name in port.tensors]
    if port.kind == "ragged":
        raise unimplemented("a model with a ragged input or output cannot be written out")
    if port.kind == "sparse":
        coo, (_, spec) = info.coo_sparse, parts[1]
        coo.indices_tensor_name, coo.values_tensor_name, coo.dense_shape_tensor_name = (
            name for name, _ in parts
        )
    else:
        info.name, spec = parts[0]
    info.dtype = spec.dtype.as_datatype_enum
    info.tensor_shape.CopyFrom(from_shape(port.shape if port.kind == "sparse" else spec.shape))


def _add_saver(flat: FlatGraph, meta: Any, tuner: Tuner) -> None:
    """The nodes and collections through which TensorFlow's loaders find and fill the variables."""
    names, kinds = list(flat.variables.values()), [state.dtype for state in flat.variables]
    text = dtypes.string
    prefix = flat.constant("save/prefix", box(b"model"), text)
    keys = flat.constant("save/keys", np.array([name.encode() for name in names], object), text)
    slices = flat.constant("save/slices", np.full(len(names), b"", object), text)
    restored = flat.add(raw.RestoreV2, "save/restored", [prefix, keys, slices], dtypes=kinds)
    reads, assignments = [], []
    for index, (state, name) in enumerate(flat.variables.items()):
        value = f"{restored}:{index}"
        reads.append(flat.add(raw.ReadVariableOp, f"{name}/read", [name], dtype=state.dtype))
        assignments.append(
            flat.add(raw.AssignVariableOp, f"{name}/assign", [name, value], dtype=state.dtype)
        )
        trainable = tuner.network.variables[state].trainable
        described = messages.VariableDef(
            variable_name=f"{name}:0",
            initializer_name=assignments[-1],
            initial_value_name=value,
            snapshot_name=f"{reads[-1]}:0",
            is_resource=True,
            trainable=trainable,
        )
        for key in ["variables", "trainable_variables"][: 1 + trainable]:
            meta.collection_def[key].bytes_list.value.append(described.SerializeToString())
    saving = flat.add(raw.SaveV2, "save/save", [prefix, keys, slices, *reads], dtypes=kinds)
    meta.saver_def.filename_tensor_name = f"{prefix}:0"
    done = flat.add(raw.Identity, "save/saved", [prefix, f"^{saving}"], T=text)
    meta.saver_def.save_tensor_name = f"{done}:0"
    controls = [f"^{name}" for name in assignments]
    meta.saver_def.restore_op_name = flat.add(raw.NoOp, "save/restore_all", controls)
    meta.saver_def.version = meta.saver_def.V2
