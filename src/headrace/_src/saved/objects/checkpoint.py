"""`train.Checkpoint`, and what a restore reports."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Self

from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.core.registry import raw
from headrace._src.core.trackable import AutoTrackable, Trackable
from headrace._src.formats import bundle_writer, state_file
from headrace._src.fs import paths
from headrace._src.saved.objects.functions import is_saved
from headrace._src.saved.objects.restoration import Restoration, catch_up
from headrace._src.saved.objects.walking import ObjectGraph, children_of, is_followed
from headrace._src.saved.remote import graph_file_in
from headrace._src.state.variable import Variable

_OWN = ("_root", "_save_counter")


class CheckpointOptions:
    """Hints about where and how to write. Every save is whole when it returns."""

    def __init__(
        self,
        experimental_io_device: str | None = None,
        experimental_enable_async_checkpoint: bool = False,
        experimental_write_callbacks: list[Callable[..., Any]] | None = None,
        enable_async: bool = False,
        experimental_skip_slot_variables: bool = False,
        experimental_sharding_callback: Any = None,
    ) -> None:
        if experimental_write_callbacks or experimental_skip_slot_variables:
            raise unimplemented("write callbacks and skipping slot variables are not supported")
        self.experimental_io_device = experimental_io_device
        self.enable_async = enable_async or experimental_enable_async_checkpoint
        self.experimental_enable_async_checkpoint = self.enable_async
        self.experimental_sharding_callback = experimental_sharding_callback


def write_objects(graph: ObjectGraph, prefix: str) -> None:
    catch_up()
    tensors = graph.checkpoint()
    items = (bundle_writer.Item(key, each.dtype, each._array) for key, each in tensors.items())
    bundle_writer.write_bundle(prefix, items)


class Checkpoint(AutoTrackable):
    """Saves and restores the values of its attributes, and of `root`'s parts beside them."""

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        if root is not None:
            kwargs = kwargs | {"root": root}
        own = {} if root is None else children_of(root)
        self._root, self._save_counter = root, own.get("save_counter")
        for name, value in sorted(kwargs.items()):
            if not is_followed(value, is_saved):
                raise ValueError(
                    f"{name} must be a variable, a module, a table or the like, or a list or dict "
                    f"of them; got {value!r:.80}"
                )
            if own.get(name, value) is not value:
                raise ValueError(f"the root already has another part called {name!r}")
            setattr(self, name, value)

    def _trackable_children(self) -> Mapping[str, Any]:
        found = {name: value for name, value in vars(self).items() if name not in _OWN}
        return found | {"save_counter": vars(self).get("_save_counter")}

    def _graph(self) -> ObjectGraph:
        if self._root is None:
            return ObjectGraph(self)
        return ObjectGraph(
            self._root, lambda x: children_of(x) | (children_of(self) if x is self._root else {})
        )

    @property
    def save_counter(self) -> Variable:
        """How often `save` has been called. It is saved and restored too."""
        if self._save_counter is None:
            with handled_by(None):
                self._save_counter = Variable(0, False, name="save_counter", dtype=dtypes.int64)
        return self._save_counter

    def write(self, file_prefix: Any, options: CheckpointOptions | None = None) -> Any:
        """Write a checkpoint with exactly this prefix, and give that back. It can be traced."""
        if trace := current_trace():
            if trace.is_graph and not getattr(trace, "building_function", False):
                # A caller expects the files now, and would never run the node.
                raise unimplemented("a Checkpoint cannot be written in a Graph; use a Saver")
            prefix = os.fspath(file_prefix) if isinstance(file_prefix, os.PathLike) else file_prefix
            tensors = self._graph().checkpoint()
            raw.SaveV2(prefix, list(tensors), [""] * len(tensors), list(tensors.values()))
            return raw.Identity(prefix)
        write_objects(self._graph(), prefix := _text(file_prefix))
        return prefix

    def save(self, file_prefix: Any, options: CheckpointOptions | None = None) -> str:
        """Write `PREFIX-N` with the next number, and name it in the folder's state file."""
        if current_trace():
            raise NotImplementedError("save cannot be traced; use write, or save outside the trace")
        prefix: str = self.write(f"{_text(file_prefix)}-{int(self.save_counter.assign_add(1))}")
        state_file.write(paths.parent(prefix), [os.path.basename(prefix)])
        return prefix

    def read(self, save_path: Any, options: CheckpointOptions | None = None) -> "RestoreStatus":
        """Restore what `write` wrote. A part that is added later gets its value then."""
        if save_path is None:
            return RestoreStatus(self, None)
        if current_trace():
            raise unimplemented("a restore cannot be traced; restore outside the trace")
        restoration = Restoration(_text(save_path))
        if isinstance(self._root, Trackable):
            restoration.visit(self._root)
        elif self._root is not None:
            restoration.visit(stand_in := _Parts(self._root))
            vars(self)["_parts"] = lambda: stand_in  # Kept alive, and not a part itself.
        restoration.visit(self)
        return RestoreStatus(self, restoration)

    def restore(self, save_path: Any, options: CheckpointOptions | None = None) -> "RestoreStatus":
        """Restore what `save` wrote, or a SavedModel's variables. None restores nothing."""
        path = None if save_path is None else _text(save_path)
        if path and (graph_file := graph_file_in(path)):
            path = paths.join(paths.parent(graph_file), "variables", "variables")
        status = self.read(path)
        if not (status._restoration and status._restoration.is_by_name):
            _ = self.save_counter  # It is restored as it is made.
        return status

    def sync(self) -> None:
        """Wait for saves to finish, which they have: none runs in the background."""


class _Parts(Trackable):
    """Stands for a list or a dict that is the root."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def _trackable_children(self) -> Mapping[str, Any]:
        return children_of(self._container)


class RestoreStatus:
    """How much of a checkpoint and of the program have found each other so far."""

    def __init__(self, checkpoint: Checkpoint, restoration: Restoration | None) -> None:
        self._checkpoint, self._restoration = checkpoint, restoration

    def _current(self) -> Restoration:
        if self._restoration is None:
            raise AssertionError("nothing was restored, as the path was None")
        catch_up()
        return self._restoration

    def assert_consumed(self) -> Self:
        """Raise AssertionError unless every value and every object has found its match."""
        self.assert_existing_objects_matched()
        if unused := list(self._current().unused):
            raise AssertionError(f"no object has taken these values: {_listed(unused)}")
        return self

    def assert_existing_objects_matched(self) -> Self:
        """Raise AssertionError if an object that has a value got none from the checkpoint."""
        restored, graph = self._current().restored, self._checkpoint._graph()
        with handled_by(None):
            unmatched = [
                path
                for each, path in zip(graph.objects, graph.paths, strict=True)
                if isinstance(each, Trackable) and id(each) not in restored
                if each._checkpoint_tensors()
            ]
        if unmatched:
            raise AssertionError(f"the checkpoint has no value for these: {_listed(unmatched)}")
        return self

    def assert_nontrivial_match(self) -> Self:
        """Raise AssertionError if nothing but the root has found its match."""
        if not self._current().has_matched_a_part:
            raise AssertionError("nothing but the root matches an object in the checkpoint")
        return self

    def expect_partial(self) -> Self:
        """Give no warning about values that no object takes."""
        if self._restoration:
            self._restoration.is_partial = True
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """Nothing is left to run: values are restored as soon as they are matched."""

    initialize_or_restore = run_restore_ops


def _text(path: Any) -> str:
    return os.fsdecode(path.numpy() if hasattr(path, "numpy") else path)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
