"""TensorFlow's private tools that freeze, cut and inspect graphs and checkpoints."""

import os
from collections.abc import Sequence
from typing import Any

import headrace as tf
from headrace._src.api.v1 import graph_util, meta_graphs
from headrace._src.formats import messages
from headrace._src.formats.reading import read_message
from headrace._src.fs import durable
from headrace._src.graph.order import reachable
from headrace._src.session.library import copy_of
from headrace._src.session.operation import operation_of
from headrace._src.session.wrapping import WrappedFunction

NAMES_ITS_NODES = True
v1 = tf.compat.v1


def _names(text: str | None) -> list[str]:
    return text.replace(",", " ").split() if text else []


def freeze_graph(
    input_graph: Any,
    input_saver: Any,
    input_binary: bool,
    input_checkpoint: Any,
    output_node_names: str,
    restore_op_name: str | None,
    filename_tensor_name: str | None,
    output_graph: Any,
    clear_devices: bool,
    initializer_nodes: str,
    variable_names_whitelist: str = "",
    variable_names_denylist: str = "",
    input_meta_graph: Any = None,
    input_saved_model_dir: Any = None,
    saved_model_tags: str = "serve",
    checkpoint_version: int = 2,
    variable_names_blacklist: str = "",
) -> Any:
    """As `freeze_graph_with_def_protos`, from files that are binary or text."""

    def read(path: Any, kind: Any) -> Any:
        return read_message(os.fsdecode(path), kind) if path and not input_saved_model_dir else None

    return freeze_graph_with_def_protos(
        read(input_graph, messages.GraphDef),
        read(input_saver, messages.SaverDef),
        input_checkpoint,
        output_node_names,
        restore_op_name,
        filename_tensor_name,
        output_graph,
        clear_devices,
        initializer_nodes,
        variable_names_whitelist,
        variable_names_denylist or variable_names_blacklist,
        read(input_meta_graph, messages.MetaGraphDef),
        input_saved_model_dir,
        _names(saved_model_tags),
    )


def freeze_graph_with_def_protos(
    input_graph_def: Any,
    input_saver_def: Any,
    input_checkpoint: Any,
    output_node_names: str,
    restore_op_name: str | None,
    filename_tensor_name: str | None,
    output_graph: Any,
    clear_devices: bool,
    initializer_nodes: str,
    variable_names_whitelist: str = "",
    variable_names_denylist: str = "",
    input_meta_graph_def: Any = None,
    input_saved_model_dir: Any = None,
    saved_model_tags: Sequence[str] | None = None,
    checkpoint_version: int = 2,
    variable_names_blacklist: str = "",
) -> Any:
    """The graph with a checkpoint's values as constants. Names are separated by commas."""
    if not (outputs := _names(output_node_names)):
        raise ValueError("output_node_names must name at least one node")
    if not (input_saved_model_dir or v1.train.checkpoint_exists(input_checkpoint)):
        raise ValueError(f"there is no checkpoint at {input_checkpoint}")
    config = v1.ConfigProto(allow_soft_placement=True)
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        if input_saved_model_dir:
            meta = v1.saved_model.load(session, saved_model_tags or [], input_saved_model_dir)
        else:
            meta = _restored(
                session, input_meta_graph_def, input_graph_def, input_saver_def, input_checkpoint
            )
        if names := _names(initializer_nodes):
            session.run(names)
        kept = _names(variable_names_denylist or variable_names_blacklist)
        frozen = graph_util.convert_variables_to_constants(
            session, meta.graph_def, outputs, _names(variable_names_whitelist) or None, kept
        )
    for node in frozen.node if clear_devices else ():
        node.device = ""
    if output_graph:
        durable.replace(os.fsdecode(output_graph), meta_graphs.serialised(frozen, as_text=False))
    return frozen


def _restored(session: Any, meta: Any, graph_def: Any, saver_def: Any, prefix: Any) -> Any:
    """Without a saver, each variable gets what the checkpoint has under the node's name."""
    if meta is None:
        meta = messages.MetaGraphDef(graph_def=copy_of(graph_def, "GraphDef"))
    meta = meta_graphs.read(meta)
    tf.import_graph_def(meta.graph_def, name="")
    if saver_def is not None or meta.HasField("saver_def"):
        v1.train.Saver(saver_def=saver_def or meta.saver_def).restore(session, prefix)
        return meta
    reader, graph, steps = tf.train.load_checkpoint(prefix), session.graph, []
    for node in meta.graph_def.node:
        if node.op in graph_util.VARIABLES and reader.has_tensor(node.name):
            handle, value = graph.as_graph_element(f"{node.name}:0"), reader.get_tensor(node.name)
            if node.op == "VarHandleOp":
                steps.append(tf.raw_ops.AssignVariableOp(resource=handle, value=value))
            else:
                steps.append(v1.assign(handle, value).op)
    session.run(steps)
    return meta


def strip_unused(
    input_graph_def: Any,
    input_node_names: Sequence[str],
    output_node_names: Sequence[str],
    placeholder_type_enum: Any,
) -> Any:
    """The part between these nodes, with placeholders of these dtypes for the inputs."""
    graph_def, kinds = copy_of(input_graph_def, "GraphDef"), placeholder_type_enum
    nodes = {node.name: node for node in graph_def.node}
    for position, name in enumerate(input_node_names):
        if ":" in name:
            raise ValueError(f"{name!r} is the name of a tensor; give that of its node")
        if (node := nodes.get(name)) is None:
            raise KeyError(f"the graph has no node named {name!r}")
        for key in set(node.attr) - {"shape", "_output_shapes"}:
            del node.attr[key]
        del node.input[:]
        node.op = "Placeholder"
        node.attr["dtype"].type = kinds[position] if isinstance(kinds, list) else kinds
    return graph_util.extract_sub_graph(graph_def, output_node_names)


def optimize_for_inference(
    input_graph_def: Any,
    input_node_names: Sequence[str],
    output_node_names: Sequence[str],
    placeholder_type_enum: Any,
    toco_compatible: bool = False,
) -> Any:
    """As `strip_unused`, without what only training needs. Folding is left to the compiler."""
    part = strip_unused(input_graph_def, input_node_names, output_node_names, placeholder_type_enum)
    return graph_util.remove_training_nodes(part, output_node_names)


def convert_variables_to_constants_v2(
    func: Any, lower_control_flow: bool = True, aggressive_inlining: bool = False
) -> Any:
    """A concrete function like this one, with its variables' values as constants in its graph."""
    graph = func.graph
    graph_def, nodes = graph.as_graph_def(), {}
    for stand_in, handle in graph._handles.items():
        variable = next((x for x in func.variables if x.handle._identity == handle._identity), None)
        if variable is None:
            raise ValueError("the function uses a table or another resource that cannot be frozen")
        nodes[stand_in.op.name] = variable.numpy(), variable.dtype
    graph_util.freeze(graph_def, nodes)
    ends: Any = func if isinstance(func, WrappedFunction) else graph
    imported = v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    feeds = [each.name for each in ends.inputs if each.op.name not in nodes]
    return imported.prune(feeds, [each.name for each in ends.outputs])


def get_backward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Any = None,
    stop_at_ts: Any = (),
    control_inputs: bool = False,
) -> list[Any]:
    """The operations that these operations or tensors are computed from."""
    stops = set(stop_at_ts)

    def is_within(each: Any) -> bool:
        return (not within_ops or each in within_ops) and (not within_ops_fn or within_ops_fn(each))

    def sources(operation: Any) -> list[Any]:
        found = [each.op for each in operation.inputs if each not in stops]
        return list(filter(is_within, found + operation.control_inputs * control_inputs))

    given = seed_ops if isinstance(seed_ops, list | tuple | set | frozenset) else [seed_ops]
    seeds = {operation_of(each) for each in given if each not in stops}
    found = reachable([each for each in seeds if not within_ops or each in within_ops], sources)
    return sorted(found if inclusive else found - seeds, key=lambda each: each._rank)


def print_tensors_in_checkpoint_file(
    file_name: Any, tensor_name: str | None, all_tensors: bool, all_tensor_names: bool = False
) -> None:
    """Print one tensor of a checkpoint, or all, or else only their names, dtypes and shapes."""
    reader = tf.train.load_checkpoint(file_name)
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    is_one = tensor_name and not (all_tensors or all_tensor_names)
    for name in [tensor_name] if is_one else sorted(shapes):
        print(f"tensor: {name} ({dtypes[name].name}) {shapes[name]}")
        if is_one or all_tensors:
            print(reader.get_tensor(name))
