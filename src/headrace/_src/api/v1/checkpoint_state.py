"""The file that names a folder's checkpoints, and the files of one checkpoint."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from headrace._src.api.checkpoints import CheckpointReader
from headrace._src.base.errors import OpError, unimplemented
from headrace._src.formats import bundle_writer, state_file
from headrace._src.formats.checkpoint import is_checkpoint
from headrace._src.fs import files, managing, paths


def write_state(folder: str, prefixes: Sequence[str], name: Any, is_relative: bool) -> None:
    """A relative prefix is stored as seen from the folder, so that it still leads to its files."""
    stored = [
        paths.relative(x, folder) if is_relative or not (os.path.isabs(x) or "://" in x) else x
        for x in prefixes
    ]
    state_file.write(folder, stored, filename=name)


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: str,
    all_model_checkpoint_paths: Sequence[str] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Any = None,
    last_preserved_timestamp: Any = None,
) -> None:
    """Write a folder's state file."""
    if all_model_checkpoint_timestamps or last_preserved_timestamp:
        raise unimplemented("only a CheckpointManager writes timestamps into a state file")
    older = [each for each in all_model_checkpoint_paths or () if each != model_checkpoint_path]
    write_state(os.fsdecode(save_dir), [*older, model_checkpoint_path], latest_filename, False)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The CheckpointState in a folder's state file, with paths from here; None if it has none."""
    folder = os.fsdecode(checkpoint_dir)
    try:
        state = state_file.read(folder, latest_filename)
    except OpError as error:
        warnings.warn(error.message, stacklevel=2)
        return None
    if state is None:
        return None
    if not state.model_checkpoint_path:
        raise ValueError(f"{state_file.path_in(folder, latest_filename)} names no checkpoint")
    stored = [state.model_checkpoint_path, *state.all_model_checkpoint_paths]
    found = [paths.join(folder, each) for each in stored]
    state.model_checkpoint_path, state.all_model_checkpoint_paths[:] = found[0], found[1:]
    return state


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    """Whether there is a checkpoint with this prefix."""
    return is_checkpoint(os.fsdecode(checkpoint_prefix))


def remove_checkpoint(
    checkpoint_prefix: Any, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    """Delete a checkpoint's files, and its meta graph."""
    if checkpoint_format_version != 2:
        raise unimplemented("only a checkpoint of the format V2 can be removed")
    bundle_writer.remove_bundle(prefix := os.fsdecode(checkpoint_prefix))
    if files.exists(path := f"{prefix}.{meta_graph_suffix}"):
        managing.remove_file(path)


def NewCheckpointReader(filepattern: Any) -> CheckpointReader:
    """A reader for the checkpoint with this prefix."""
    return CheckpointReader(filepattern)
