"""Checkpoints in which variables go by name, and the meta graphs beside them."""

import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.v1 import checkpoint_state, meta_graphs
from headrace._src.api.v1.assigning import global_step as step_of
from headrace._src.api.v1.collecting import GraphKeys, global_variables, last_effect
from headrace._src.api.v1.optimizers import graph_of
from headrace._src.api.v1.variables import GraphVariable, add_node
from headrace._src.base.errors import UnimplementedError, unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.formats import messages
from headrace._src.formats.checkpoint import is_checkpoint
from headrace._src.fs import files, managing, paths
from headrace._src.session.graph import get_default_graph
from headrace._src.session.library import copy_of
from headrace._src.state.variable import Variable

NAMES_ITS_NODES = True
_Entry = tuple[str, str, Any]  # The name, the shape and slice, and the variable.


def _slice_text(variable: Any) -> str:
    if (part := getattr(variable, "_slice", None)) is None:
        return ""
    extents = zip(part.var_offset, part.var_shape, strict=True)
    return " ".join([*map(str, part.full_shape), ":".join(f"{at},{n}" for at, n in extents)])


def _entries(var_list: Any) -> list[_Entry]:
    if isinstance(var_list, Mapping):
        groups = {key: x if isinstance(x, list | tuple) else [x] for key, x in var_list.items()}
        pairs = [(key, each) for key, members in groups.items() for each in members]
    else:
        pairs = [("", each) for each in {id(x): x for x in var_list}.values()]
    found = {}
    for key, variable in pairs:
        if not isinstance(variable, Variable):
            raise TypeError(f"a Saver saves variables, got {variable!r:.80}")
        part = getattr(variable, "_slice", None)
        name = key or (part.full_name if part else variable.name.removesuffix(":0"))
        if (name, text := _slice_text(variable)) in found:
            raise ValueError(f"At least two variables have the same name: {name}")
        found[name, text] = variable
    return [(*key, found[key]) for key in sorted(found)]


class Saver:
    """Saves and restores variables. In a graph, it adds the operations that do so."""

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        """`var_list` is a list of variables, or a dict of them by the names to store them under."""
        if builder is not None:
            raise unimplemented("a Saver takes no builder")
        self._write_version = write_version
        if defer_build and var_list:
            raise ValueError("with defer_build, the variables are found later: give no var_list")
        self._var_list, self._reshape, self._name = var_list, reshape, name
        self._allow_empty, self._filename = allow_empty, filename
        self._pad_step_number, self._save_relative_paths = pad_step_number, save_relative_paths
        self._eager_entries: list[_Entry] | None = None
        self._kept: dict[str, float] = {}  # When each checkpoint was written, oldest first.
        self._is_built = saver_def is not None
        self.saver_def = (
            copy_of(saver_def, "SaverDef")
            if self._is_built
            else messages.SaverDef(
                max_to_keep=max_to_keep or 0,
                keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
                version="V2",
            )
        )
        self._next_to_preserve = time.time() + self._preserving_period()
        if not defer_build:
            self.build()

    def _preserving_period(self) -> float:
        return self.saver_def.keep_checkpoint_every_n_hours * 3600 or float("inf")

    def build(self) -> None:
        """Add the operations, if `defer_build` held them back."""
        if self._is_built:
            return
        if self._var_list is None and scopes.executing_eagerly():
            raise RuntimeError("when ops run eagerly, a Saver must be given its var_list")
        entries = _entries(global_variables() if self._var_list is None else self._var_list)
        if not entries and not self._allow_empty:
            raise ValueError("No variables to save")
        self._is_built = True
        if not entries or not isinstance(entries[0][2], GraphVariable):
            self._eager_entries = entries
            return
        graph = entries[0][2].graph
        with graph_of(entries[0][2]), graph._outermost(), graph.name_scope(self._name or "save"):
            default = convert(self._filename or "model")
            (prefix,) = add_node(
                graph, "PlaceholderWithDefault", [default], "Const", shape=()
            ).outputs
            self._write(prefix, entries)
            with graph.control_dependencies([last_effect()]):
                saved = add_node(graph, "Identity", [prefix], "control_dependency")
            restored = scopes.group(*self._read(prefix, entries), name="restore_all")
        self.saver_def.filename_tensor_name = prefix.name
        self.saver_def.save_tensor_name = saved.outputs[0].name
        self.saver_def.restore_op_name = restored.name

    @staticmethod
    def _write(prefix: Any, entries: Sequence[_Entry]) -> None:
        names, slices, variables = map(list, zip(*entries, strict=True))
        raw.SaveV2(prefix, names, slices, [each.read_value() for each in variables])

    def _read(self, prefix: Any, entries: Sequence[_Entry]) -> list[Any]:
        names, slices, variables = map(list, zip(*entries, strict=True))
        stored = raw.RestoreV2(prefix, names, slices, dtypes=[x.dtype for x in variables])
        # Every shape is checked before any variable changes.
        values = [
            raw.Reshape(value, x.shape) if self._reshape else raw.EnsureShape(value, shape=x.shape)
            for x, value in zip(variables, stored, strict=True)
        ]
        return [x.assign(y, read_value=False) for x, y in zip(variables, values, strict=True)]

    def as_saver_def(self) -> Any:
        """A SaverDef with the names of its operations."""
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        """The same as `as_saver_def`."""
        if export_scope:
            raise unimplemented("a Saver cannot be described relative to an export_scope")
        return self.saver_def

    @property
    def last_checkpoints(self) -> list[str]:
        """The prefixes of the checkpoints that it may still delete, oldest first."""
        return list(self._kept)

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Any) -> None:
        """Take over checkpoints, as pairs of a prefix and a time."""
        self._kept = dict(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Sequence[str]) -> None:
        """Take over those of these checkpoints that exist."""
        present = [path for path in checkpoint_paths if files.exists(f"{path}.index")]
        self._kept = {path: managing.status(f"{path}.index").mtime_nsec / 1e9 for path in present}

    def _check_built(self) -> None:
        if not self._is_built:
            raise RuntimeError("a Saver with defer_build needs a call to build() first")

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Write a checkpoint and give its prefix. Older ones go only once it is whole."""
        self._check_built()
        if self._write_version != 2:  # Scripts that only restore ask for the old format too.
            raise unimplemented("a Saver writes only the format V2; leave write_version out")
        prefix, state_name = os.fsdecode(save_path), latest_filename or "checkpoint"
        if os.path.dirname(state_name):
            raise ValueError(f"latest_filename must be a bare name, got {state_name!r}")
        if global_step is not None:
            prefix += f"-{step_of(sess, global_step):0{8 if self._pad_step_number else 1}}"
        elif os.path.basename(prefix) == state_name:
            raise ValueError(f"the checkpoint and its state file cannot both be {state_name!r}")
        if self._eager_entries == []:
            return None
        if self._eager_entries:
            self._write(prefix, self._eager_entries)
        elif not hasattr(sess, "run"):
            raise TypeError(f"sess must be a Session, got {sess!r:.60}")
        else:
            sess.run(self.saver_def.save_tensor_name, {self.saver_def.filename_tensor_name: prefix})
            if write_meta_graph:
                self._write_meta_graph(sess.graph, f"{prefix}.{meta_graph_suffix}")
        if write_state:
            self._record(prefix, state_name, meta_graph_suffix)
        return prefix

    def _write_meta_graph(self, graph: Any, path: str) -> None:
        try:
            meta_graphs.export_meta_graph(path, saver_def=self.saver_def, graph=graph)
        except UnimplementedError as error:  # The weights are what training must not lose.
            warnings.warn(f"{path} was not written: {error.message}", stacklevel=3)

    def _record(self, prefix: str, state_name: str, suffix: str) -> None:
        # An older entry may spell this prefix another way, and dropping it would delete this save.
        real = paths.real(prefix)
        kept = {path: when for path, when in self._kept.items() if paths.real(path) != real}
        kept[prefix] = time.time()
        if not (limit := self.saver_def.max_to_keep):
            kept = {prefix: kept[prefix]}
        dropped = {path: kept.pop(path) for path in list(kept)[: -limit or 0]}
        folder = paths.parent(prefix)
        checkpoint_state.write_state(folder, list(kept), state_name, self._save_relative_paths)
        self._kept = kept if limit else {}
        for path, when in dropped.items():
            if when > self._next_to_preserve:
                self._next_to_preserve += self._preserving_period()
            else:
                checkpoint_state.remove_checkpoint(path, meta_graph_suffix=suffix)

    def restore(self, sess: Any, save_path: Any) -> None:
        """Give the variables the values in the checkpoint with this prefix."""
        self._check_built()
        if self._eager_entries == []:
            return
        if save_path is None:
            raise ValueError("there is no checkpoint to restore: save_path is None")
        if not is_checkpoint(prefix := os.fsdecode(save_path)):
            raise ValueError(f"{prefix} is not a valid checkpoint: give its prefix, with no suffix")
        if self._eager_entries:
            self._read(prefix, self._eager_entries)
        else:
            sess.run(self.saver_def.restore_op_name, {self.saver_def.filename_tensor_name: prefix})

    def export_meta_graph(
        self,
        filename: Any = None,
        collection_list: Sequence[str] | None = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> Any:
        """`train.export_meta_graph`, with this saver."""
        return meta_graphs.export_meta_graph(
            filename,
            saver_def=self.saver_def,
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
        )


def saver_of(described: Any, find: Callable[[str], Any]) -> Saver:
    """The saver in an imported graph, whose nodes may have new names."""
    saver = Saver(saver_def=described)
    for field in ("filename_tensor_name", "save_tensor_name", "restore_op_name"):
        if name := getattr(described, field):
            setattr(saver.saver_def, field, find(name).name)
    return saver


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    **kwargs: Any,
) -> Saver | None:
    """Add a meta graph's nodes and collections to the default graph, and give a Saver for it.

    It also takes `input_map`, as `import_graph_def` does, and `graph`.
    """
    graph, input_map = kwargs.pop("graph", None), kwargs.pop("input_map", None)
    if kwargs:
        raise unimplemented(f"import_meta_graph has no option {min(kwargs)!r}")
    if graph is None and scopes.executing_eagerly():
        raise RuntimeError("a meta graph needs a Graph to go into, and ops are running eagerly")
    graph, meta = graph or get_default_graph(), meta_graphs.read(meta_graph_or_file)
    before = set(graph.get_collection(GraphKeys.GLOBAL_VARIABLES))
    find = meta_graphs.add_to(graph, meta, import_scope, input_map, clear_devices, saver_of)
    if meta.saver_def.restore_op_name:
        return saver_of(meta.saver_def, find)
    added = [x for x in graph.get_collection(GraphKeys.GLOBAL_VARIABLES) if x not in before]
    stored = {find(each.name).name: each.name for each in meta.graph_def.node}
    if any(each._slice for each in added):
        return Saver(added)
    return Saver({stored[each.op.name]: each for each in added}) if added else None
