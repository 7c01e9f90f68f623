"""SavedModels as TF1 has them: loaded into a session, and written from one."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from headrace._src.api import saved_model_constants as constants
from headrace._src.api.v1 import meta_graphs
from headrace._src.api.v1.collecting import GraphKeys
from headrace._src.api.v1.saver import Saver, import_meta_graph
from headrace._src.base.errors import InvalidArgumentError, NotFoundError, unimplemented
from headrace._src.core.context import OWNER_ATTR, Resources
from headrace._src.formats import messages
from headrace._src.fs import durable, files, paths
from headrace._src.fs.policy import allows_files
from headrace._src.graph.encoding import from_shape
from headrace._src.graph.ir import Function
from headrace._src.saved.remote import graph_file_in, unchanged
from headrace._src.saved.stored import StoredModel
from headrace._src.session.library import copy_of
from headrace._src.structures.sparse import SparseTensor

LEGACY_INIT_OP_KEY, MAIN_OP_KEY = "legacy_init_op", "saved_model_main_op"
_MODEL_FILES = (constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT)


def maybe_saved_model_directory(export_dir: Any) -> bool:
    """Whether the folder has the file that a SavedModel begins with."""
    return graph_file_in(os.fsdecode(export_dir)) is not None


def load(
    sess: Any,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    **saver_kwargs: Any,
) -> Any:
    """Add the graph with these tags to the session's, restore it, and give its MetaGraphDef.

    The model's nodes may read only its own folder and write nothing, unless `allow=["files"]`.
    """
    if not maybe_saved_model_directory(folder := os.fsdecode(export_dir)):
        raise OSError(f"there is no SavedModel in {folder}: it has no {_MODEL_FILES[0]}")
    if isinstance(tags, str):
        raise TypeError(f"tags must be a list, got the string {tags!r}")
    is_trusted = allows_files(saver_kwargs.pop("allow", ()))
    with unchanged(folder):
        try:
            stored = StoredModel(folder, list(tags))
        except InvalidArgumentError as error:
            raise RuntimeError(error.message) from None
        graph, start = sess.graph, sess.graph.version
        prefix = f"{graph.unique_name(import_scope, mark_as_used=False)}/" if import_scope else ""
        saver = import_meta_graph(
            stored.meta, import_scope=import_scope, graph=graph, **saver_kwargs
        )
        added = graph.get_operations()[start:]
        if not is_trusted:
            _confine(added, Resources(stored.policy(False)))
        if saver is not None and stored.checkpoint:
            saver.restore(sess, stored.checkpoint)
        elif saver is not None and any(each.type.startswith("Var") for each in added):
            raise NotFoundError(None, None, f"{folder} has variables, but no checkpoint of them")
    if stored.init_op:
        sess.run(prefix + stored.init_op, {prefix + x: path for x, path in stored.assets.items()})
    return stored.meta


def _confine(operations: Iterable[Any], owner: Resources) -> None:
    """Give the model's file policy to the nodes that take paths."""
    for operation in operations:
        held = operation._attrs.values()
        members = (x for each in held for x in (each if isinstance(each, tuple) else [each]))
        for node in (x for each in members if isinstance(each, Function) for x in each.walk()):
            if _takes_paths(node.op):
                node.attrs = node.attrs | {OWNER_ATTR: owner}
        if operation._op and _takes_paths(operation._op):
            operation._attrs = operation._attrs | {OWNER_ATTR: owner}


def _takes_paths(op: Any) -> bool:
    """A path is a string, an attribute, or in a reader's queue. A resource's name is none."""
    inputs, attributes = op.signature.inputs, op.signature.attributes
    has_text = any(getattr(x.type, "name", "") == "string" and not x.is_reference for x in inputs)
    has_text = has_text or any("file" in name for name in attributes)
    has_text = has_text or any(each.name == "reader_handle" for each in inputs)
    return op.takes_context and has_text and "shared_name" not in attributes


def build_tensor_info(tensor: Any) -> Any:
    """A TensorInfo with the name, dtype and shape of a graph's tensor."""
    info = messages.TensorInfo(
        dtype=tensor.dtype.as_datatype_enum, tensor_shape=from_shape(tensor.shape._dims)
    )
    if not isinstance(tensor, SparseTensor):
        info.name = tensor.name
        return info
    for part in ("values", "indices", "dense_shape"):
        setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    return info


def build_signature_def(
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    method_name: str | None = None,
    defaults: Any = None,
) -> Any:
    """A SignatureDef, from a TensorInfo for each input and output."""
    if defaults:
        raise unimplemented("a signature cannot be built with defaults")
    return messages.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    """A SignatureDef for predictions, from tensors by name."""
    if not inputs or not outputs:
        raise ValueError("a signature for predictions needs both inputs and outputs")
    sides = [{key: build_tensor_info(x) for key, x in side.items()} for side in (inputs, outputs)]
    return build_signature_def(sides[0], sides[1], constants.PREDICT_METHOD_NAME)


class Builder:
    """Writes a SavedModel into a new or empty folder. It is no model until `save` returns."""

    def __init__(self, export_dir: Any) -> None:
        self._folder = os.fsdecode(export_dir)
        if files.exists(self._folder) and files.list_directory(self._folder):
            raise AssertionError(f"the folder {self._folder} exists already, and is not empty")
        self._model = messages.SavedModel(saved_model_schema_version=1)
        self._assets: dict[str, str] = {}  # Each file's name in the model, by its path.

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Add the session's graph under these tags, and write its variables."""
        if self._model.meta_graphs:
            raise AssertionError("the variables are written once; use add_meta_graph after that")
        with sess.graph.as_default():
            saver = saver or Saver(allow_empty=True)
            self._add(
                tags,
                signature_def_map,
                assets_collection,
                main_op or legacy_init_op,
                clear_devices,
                saver,
            )
        prefix = paths.join(self._folder, "variables", "variables")
        saver.save(sess, prefix, write_meta_graph=False, write_state=False)

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Add the default graph under these tags. It shares the variables that were written."""
        if not self._model.meta_graphs:
            raise AssertionError("add_meta_graph_and_variables must come first")
        saver = saver or Saver(allow_empty=True)
        self._add(
            tags,
            signature_def_map,
            assets_collection,
            main_op or legacy_init_op,
            clear_devices,
            saver,
        )

    def _add(
        self, tags: Any, signatures: Any, assets: Any, main_op: Any, clears: bool, saver: Saver
    ) -> None:
        described = saver.saver_def if saver.saver_def.restore_op_name else None
        meta = meta_graphs.export_meta_graph(saver_def=described, clear_devices=clears)
        meta.meta_info_def.tags.extend(tags)
        for key, signature in (signatures or {}).items():
            meta.signature_def[key].CopyFrom(copy_of(signature, "SignatureDef"))
        if main_op is not None:
            meta.collection_def[MAIN_OP_KEY].node_list.value[:] = [main_op.name]
        for tensor in assets or ():
            if tensor.op.type != "Const":
                raise TypeError(f"an asset must be a constant with a file's path, got {tensor!r}")
            path = os.fsdecode(tensor.value.constant.item())
            if (name := os.path.basename(path)) in self._assets.values():
                name = f"{len(self._assets)}_{name}"
            asset = messages.AssetFileDef(
                tensor_info={"name": tensor.name}, filename=self._assets.setdefault(path, name)
            )
            meta.collection_def[constants.ASSETS_KEY].any_list.value.add().Pack(asset)
        self._model.meta_graphs.append(meta)

    def save(
        self,
        as_text: bool = False,
        experimental_image_format: bool = False,
        experimental_image_writer_options: Any = None,
    ) -> bytes:
        """Write the assets and then the graphs. Gives the path of the graphs' file."""
        if experimental_image_format:
            raise unimplemented("a SavedModel cannot be written in the image format")
        for source, name in self._assets.items():
            files.make_room(folder := paths.join(self._folder, "assets"))
            if not files.exists(target := paths.join(folder, name)):
                durable.replace(target, files.read_bytes(source))
        path = paths.join(self._folder, _MODEL_FILES[as_text])
        durable.replace(path, meta_graphs.serialised(self._model, as_text))
        return os.fsencode(path)


def simple_save(
    session: Any,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Any = None,
) -> None:
    """Write a SavedModel for serving, with one signature from these inputs to these outputs."""
    builder = Builder(export_dir)
    builder.add_meta_graph_and_variables(
        session,
        [constants.SERVING],
        {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: predict_signature_def(inputs, outputs)},
        session.graph.get_collection(GraphKeys.ASSET_FILEPATHS),
        main_op=legacy_init_op,
        clear_devices=True,
    )
    builder.save()
