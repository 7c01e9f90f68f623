"""A graph with its collections and its saver, to and from a MetaGraphDef."""

import functools
import numbers
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import headrace
from headrace._src.api.v1.collecting import GraphKeys
from headrace._src.api.v1.feeding.runners import QueueRunner, parts_of
from headrace._src.api.v1.variables import GraphVariable
from headrace._src.base.errors import InvalidArgumentError, unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.formats import messages
from headrace._src.formats.reading import read_message
from headrace._src.fs import durable, files
from headrace._src.session.graph import Graph, get_default_graph
from headrace._src.session.importing import import_nodes
from headrace._src.session.library import copy_of
from headrace._src.session.operation import is_in_body

# These hold a description of each variable. Any other collection holds only a variable's name.
_OF_VARIABLES = {key for name, key in vars(GraphKeys).items() if name.endswith("VARIABLES")}
_OF_VARIABLES.add(GraphKeys.GLOBAL_STEP)
# These describe nodes in messages that we keep as bytes, so they cannot follow to new names.
_OPAQUE = (GraphKeys.COND_CONTEXT, GraphKeys.WHILE_CONTEXT)
_DESCRIBED = {*_OF_VARIABLES, GraphKeys.SAVERS, GraphKeys.QUEUE_RUNNERS}


def _stored(key: str, member: Any) -> tuple[str, Any]:
    """The field of a CollectionDef that takes the member, and what goes there."""
    if key in _DESCRIBED and hasattr(member, "to_proto"):
        return "bytes_list", member.to_proto().SerializeToString()
    if isinstance(member, str | bytes):
        return "bytes_list", member.encode() if isinstance(member, str) else member
    if isinstance(member, numbers.Real):
        is_whole = isinstance(member, numbers.Integral)
        return ("int64_list", int(member)) if is_whole else ("float_list", float(member))  # type: ignore[call-overload]
    if hasattr(member, "type_url"):
        return "any_list", {"type_url": member.type_url, "value": member.value}
    if hasattr(member, "graph") and hasattr(member, "name") and not is_in_body(member):
        return "node_list", member.name
    return "", None


def _add_collection(meta: Any, key: str, members: Sequence[Any]) -> None:
    fields, values = zip(*(_stored(key, member) for member in members), strict=True)
    if set(fields) == {"int64_list", "float_list"}:
        fields = ("float_list",)
    if len(set(fields)) > 1 or not fields[0]:
        warnings.warn(f"the collection {key!r} holds what a meta graph cannot", stacklevel=3)
    else:
        meta.collection_def[key].CopyFrom(messages.CollectionDef(**{fields[0]: {"value": values}}))


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Sequence[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
    **kwargs: Any,
) -> Any:
    """A MetaGraphDef of the graph and its collections, which is also written if there is a name."""
    if export_scope or kwargs:
        raise unimplemented(f"export_meta_graph has no option {min(kwargs or ['export_scope'])!r}")
    if graph is None and graph_def is None and current_trace() is None:
        raise RuntimeError("there is no Graph to export: ops are running eagerly")
    graph, meta = graph or get_default_graph(), messages.MetaGraphDef()
    if graph_def is None and graph._handles:
        raise unimplemented("the graph uses a table or a variable that lives outside it")
    meta.graph_def.CopyFrom(copy_of(graph_def, "GraphDef") if graph_def else graph.as_graph_def())
    for node in meta.graph_def.node if clear_devices else ():
        node.device = ""
    meta.meta_info_def.tensorflow_version = headrace.__version__
    for field, given in ((meta.meta_info_def, meta_info_def), (meta.saver_def, saver_def)):
        if given is not None:
            field.MergeFromString(given.SerializeToString())
    for key in graph.get_all_collection_keys() if collection_list is None else collection_list:
        if members := graph.get_collection(key):
            _add_collection(meta, key, members)
    if filename:
        durable.replace(os.fsdecode(filename), serialised(meta, as_text))
    return meta


def serialised(message: Any, as_text: bool) -> bytes:
    if not as_text:
        return message.SerializeToString(deterministic=True)
    from google.protobuf import text_format

    return text_format.MessageToString(message, descriptor_pool=messages.whole_pool()).encode()


def read(source: Any) -> Any:
    """A MetaGraphDef of our own, from a message or from a file."""
    if hasattr(source, "SerializeToString"):
        return copy_of(source, "MetaGraphDef")
    if not files.exists(path := os.fsdecode(source)):
        raise OSError(f"there is no meta graph at {path}")
    return read_message(path, messages.MetaGraphDef)


def add_to(
    graph: Graph,
    meta: Any,
    scope: str | None,
    input_map: Mapping[str, Any] | None,
    clears_devices: bool,
    saver_of: Callable[[Any, Callable[[str], Any]], Any],
) -> Callable[[str], Any]:
    """Add the nodes and the collections. Gives a function that finds a node by its old name."""
    graph_def = copy_of(meta.graph_def, "GraphDef")
    for node in graph_def.node if clears_devices else ():
        node.device = ""
    with graph.as_default():
        mapped = {key: graph._tensor_for(convert(x)) for key, x in (input_map or {}).items()}
        stem = graph.unique_name(scope, mark_as_used=False) if scope else graph.get_name_scope()
        names = {node.name for node in graph_def.node}
        if unused := [key for key in mapped if key.partition(":")[0] not in names]:
            raise ValueError(f"the input_map names {', '.join(unused)}, which the graph lacks")
        try:
            imported = import_nodes(graph, graph_def, stem and f"{stem}/", mapped, uniquifies=True)
        except InvalidArgumentError as error:
            raise ValueError(error.message) from None

    def find(name: str) -> Any:
        node, colon, index = name.partition(":")
        if node not in imported.operations:
            raise KeyError(f"the meta graph refers to {name!r}, which its graph lacks")
        operation = imported.operations[node]
        return operation.outputs[int(index)] if colon else operation

    @functools.cache  # A variable is one object in all its collections.
    def variable(data: bytes) -> GraphVariable:
        return GraphVariable._adopted(messages.VariableDef.FromString(data), find)

    for key, collection in sorted(meta.collection_def.items()):
        if (field := collection.WhichOneof("kind")) is None or (stem and key in _OPAQUE):
            continue
        members = list(getattr(collection, field).value)
        if field == "node_list":
            members = [_found_if_known(find, name) for name in members]
        elif field == "bytes_list" and key in _OF_VARIABLES:
            members = list(map(variable, members))
        elif field == "bytes_list" and key == GraphKeys.SAVERS:
            members = [saver_of(messages.SaverDef.FromString(each), find) for each in members]
        elif field == "bytes_list" and key == GraphKeys.QUEUE_RUNNERS:
            described = map(messages.QueueRunnerDef.FromString, members)
            members = [QueueRunner(*parts_of(each, find)) for each in described]
        graph.get_collection_ref(key).extend(each for each in members if each is not None)
    for each in graph.get_collection(GraphKeys.TRAINABLE_VARIABLES):
        if isinstance(each, GraphVariable):
            each._trainable = True  # Old files say so only through the collection.
    return find


def _found_if_known(find: Callable[[str], Any], name: str) -> Any:
    try:
        return find(name)
    except IndexError:  # An op that we lack may have no outputs here.
        return None
