"""A model as its files describe it, whatever their format. Nothing here runs it."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._src.base.errors import OpError, data_loss, exhausted, invalid
from headrace._src.formats import messages, wire
from headrace._src.formats.checkpoint import check_files, is_checkpoint
from headrace._src.formats.reading import read_graph_file
from headrace._src.fs import paths
from headrace._src.fs.policy import FilePolicy, is_special
from headrace._src.graph.source import GraphSource
from headrace._src.saved.discovery import GRAPH_SUFFIXES, checkpoint_beside, locate

INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


class StoredModel:
    """`kind` is GraphDef, MetaGraphDef or SavedModel. A bare graph has an empty `meta`."""

    def __init__(self, path: str, tags: str | Iterable[str] | None = None) -> None:
        location = locate(path)
        self.path = location.graph_file
        self.folder = paths.absolute(paths.parent(paths.without_query(self.path)))
        self._archive = location.archive
        is_named = self.path.endswith(GRAPH_SUFFIXES)  # Unlike /dev/stdin, which a caller may mean.
        if is_named and paths.is_local(self.path) and is_special(paths.local_path(self.path)):
            raise data_loss(f"{self.path} is a device or a pipe, not a file")
        with self.blamed():
            self._read(location.checkpoint, tags)

    def _read(self, checkpoint: str | None, tags: str | Iterable[str] | None) -> None:
        message = read_graph_file(self.path)
        self.kind: str = message.DESCRIPTOR.name
        self.tag_sets: list[list[str]] = []
        self.checkpoint = checkpoint
        if self.kind == "SavedModel":
            self.tag_sets = [list(each.meta_info_def.tags) for each in message.meta_graphs]
            self.meta = message.meta_graphs[self._chosen(tags)]
            prefix = paths.join(self.folder, "variables", "variables")
            self.checkpoint = prefix if is_checkpoint(prefix) else None
        elif tags:
            raise invalid(f"tags choose a graph in a SavedModel, and {self.path} is a {self.kind}")
        elif self.kind == "MetaGraphDef":
            self.meta = message
            self.checkpoint = self.checkpoint or checkpoint_beside(self.path)
        else:
            self.meta = messages.MetaGraphDef()
        if self.checkpoint:
            self.checkpoint = paths.absolute(self.checkpoint)
        graph_def = message if self.kind == "GraphDef" else self.meta.graph_def
        self.graph = GraphSource(graph_def, self.meta.meta_info_def.stripped_op_list.op)
        if not self.graph.nodes:
            raise data_loss(f"{self.path} holds a graph with no nodes")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """While the model is taken in, each failure is an OpError that names a file of it."""
        try:
            try:
                yield
            except MemoryError:
                raise exhausted("there is not enough memory for the model") from None
            except RecursionError:
                raise exhausted("the model is nested too deeply") from None
        except OpError as error:
            for path in (self.path, self._archive):
                if path and path not in error.message:
                    error._message += f"\n  file:   {path}"
            raise

    def policy(self, may_use_files: bool) -> FilePolicy:
        """The model's rights to files. Its checkpoint and its assets are held to them at once."""
        if may_use_files:
            return FilePolicy()
        policy = FilePolicy(self.folder, self.path)
        if self.checkpoint:
            check_files(self.checkpoint, policy)
        for path in self.assets.values():
            policy.readable(path)
        return policy

    def _chosen(self, tags: str | Iterable[str] | None) -> int:
        found = [set(each) for each in self.tag_sets]
        if not found:
            raise data_loss(f"{self.path} holds no graph")
        if tags is None:
            wanted = found[0] if len(found) == 1 else {"serve"}
        elif isinstance(tags, Iterable):
            wanted = set(filter(None, tags.split(",")) if isinstance(tags, str) else tags)
        else:
            raise invalid(f"tags must be names, got {tags!r}")
        if wanted not in found:
            problem = "several graphs" if tags is None else f"no graph tagged {sorted(wanted)}"
            listed = ", ".join(map(str, self.tag_sets))
            raise invalid(f"{self.path} holds {problem}; pass one of these as tags: {listed}")
        return found.index(wanted)

    @property
    def tags(self) -> list[str]:
        return list(self.meta.meta_info_def.tags)

    @property
    def signatures(self) -> dict[str, Any]:
        """The SignatureDefs that are meant for users."""
        found = self.meta.signature_def
        return {key: found[key] for key in sorted(found) if not key.startswith("__saved_model_")}

    @property
    def assets(self) -> dict[str, str]:
        """For each tensor that stands for an asset, the file's path."""
        found = list(self.meta.asset_file_def)
        if not found and "saved_model_assets" in self.meta.collection_def:
            packed = self.meta.collection_def["saved_model_assets"].any_list.value
            found = [self.parsed(messages.AssetFileDef, each.value) for each in packed]
        folder = paths.join(self.folder, "assets")
        return {each.tensor_info.name: paths.join(folder, each.filename) for each in found}

    @property
    def init_op(self) -> str | None:
        """The node that the model wants run once, after its variables are restored."""
        if INIT_SIGNATURE in self.meta.signature_def:
            return self.meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name
        for key in _INIT_COLLECTIONS:
            if key in self.meta.collection_def:
                return next(iter(self.meta.collection_def[key].node_list.value), None)
        return None

    def parsed(self, message_class: Any, data: bytes) -> Any:
        """A message that a collection holds as bytes."""
        if (message := wire.parsed(message_class, data)) is None:
            raise data_loss(f"{self.path} holds a damaged {message_class.DESCRIPTOR.name}")
        return message

    def variable_defs(self, collection: str) -> list[Any]:
        found = self.meta.collection_def
        listed = found[collection].bytes_list.value if collection in found else ()
        return [self.parsed(messages.VariableDef, data) for data in listed]
