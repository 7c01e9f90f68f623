"""`saved_model.load`."""

import os
from collections.abc import Iterable
from typing import Any

from headrace._src.base import runtime_metrics
from headrace._src.base.errors import DataLossError, InvalidArgumentError, unimplemented
from headrace._src.core import placement
from headrace._src.fs.policy import allows_files
from headrace._src.saved.remote import GRAPH_FILES, graph_file_in, undisturbed
from headrace._src.saved.reviving.graphs import LoadedGraph
from headrace._src.saved.reviving.objects import ObjectReviver
from headrace._src.saved.reviving.owner import Owner
from headrace._src.saved.reviving.revived import LoadedObject, Signatures
from headrace._src.saved.stored import StoredModel


class LoadOptions:
    """How to load. With one device, the device and the policy for variables are only hints."""

    def __init__(
        self,
        allow_partial_checkpoint: bool = False,
        experimental_io_device: str | None = None,
        experimental_skip_checkpoint: bool = False,
        experimental_variable_policy: Any = None,
        experimental_load_function_aliases: bool = False,
    ) -> None:
        self.allow_partial_checkpoint = allow_partial_checkpoint
        self.experimental_io_device = experimental_io_device
        self.experimental_skip_checkpoint = experimental_skip_checkpoint
        self.experimental_variable_policy = experimental_variable_policy
        self.experimental_load_function_aliases = experimental_load_function_aliases


class _Stored(StoredModel):
    def _chosen(self, tags: str | Iterable[str] | None) -> int:
        try:
            return super()._chosen(tags)
        except InvalidArgumentError as error:
            raise _WrongTags(error.message) from None


class _WrongTags(ValueError, RuntimeError):
    """TensorFlow raises the first for a model from TF2, and the second for one from TF1."""


def contains_saved_model(export_dir: Any) -> bool:
    """Whether the folder has the file of a SavedModel. The file is not read."""
    return graph_file_in(os.fsdecode(export_dir)) is not None


@runtime_metrics.counted_as_load
def load(
    export_dir: Any,
    tags: str | Iterable[str] | None = None,
    options: LoadOptions | None = None,
    *,
    allow: str | Iterable[str] = (),
) -> Any:
    """The object that was saved in the folder, with its variables, functions and `signatures`.

    Its variables are put on the device that is asked for.

    allow: `["files"]` lets the model write files, and read them outside its folder.
    """
    may_use_files = allows_files(allow)
    options = options or LoadOptions()
    if options.experimental_load_function_aliases:
        raise unimplemented("experimental_load_function_aliases must be False")
    folder = os.fsdecode(export_dir)
    return undisturbed(folder, lambda: _revived(folder, tags, options, may_use_files))


def _revived(folder: str, tags: Any, options: LoadOptions, may_use_files: bool) -> Any:
    if (path := graph_file_in(folder)) is None:
        raise OSError(f"there is no {' or '.join(GRAPH_FILES)} in {folder}")
    try:
        stored = _Stored(path, tags)
    except DataLossError as error:
        raise OSError(error.message) from None
    if stored.kind != "SavedModel":
        raise OSError(f"{path} holds a {stored.kind}, not a SavedModel; read it with headrace.load")
    reads_checkpoint = not options.experimental_skip_checkpoint
    device = placement.requested()
    # It is made at once, even while a function is traced.
    with stored.blamed(), placement.beneath_devices():
        owner = Owner(stored, may_use_files, device)
        if stored.meta.object_graph_def.nodes:
            root = ObjectReviver(owner, reads_checkpoint, options.allow_partial_checkpoint).root()
        else:
            root = LoadedGraph(owner, reads_checkpoint)
    if isinstance(root, LoadedObject) or callable(root):
        vars(root).setdefault("signatures", Signatures({}))
        vars(root)["tensorflow_version"] = stored.meta.meta_info_def.tensorflow_version
        vars(root)["tensorflow_git_version"] = stored.meta.meta_info_def.tensorflow_git_version
    return root
