"""The text file, usually called `checkpoint`, that names the checkpoints in a folder."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.formats import messages
from headrace._src.formats.reading import read_message
from headrace._src.fs import durable, files, paths


def path_in(folder: str, filename: str | None = None) -> str:
    return paths.join(folder, filename or "checkpoint")


def read(folder: str, filename: str | None = None) -> Any:
    """The CheckpointState, or None if there is no such file. That of an empty file is blank."""
    path = path_in(folder, filename)
    if not files.exists(path) or files.is_directory(path):
        return None
    if not files.size(path):
        return messages.CheckpointState()
    return read_message(path, messages.CheckpointState)


def recorded_prefix(folder: str, filename: str | None = None) -> str | None:
    """The newest prefix, if the folder has the file. The folder may have moved since."""
    if (state := read(folder, filename)) is None:
        return None
    if not state.model_checkpoint_path:
        raise invalid(f"{path_in(folder, filename)} names no checkpoint")
    return paths.join(folder, state.model_checkpoint_path)


def write(
    folder: str,
    prefixes: Sequence[str],
    timestamps: Sequence[float] = (),
    last_preserved: float = 0.0,
    filename: str | None = None,
) -> None:
    """The newest prefix is the last. Each is stored as it is given."""
    from google.protobuf import text_format

    state = messages.CheckpointState(
        model_checkpoint_path=prefixes[-1],
        all_model_checkpoint_paths=prefixes,
        all_model_checkpoint_timestamps=timestamps,
        last_preserved_timestamp=last_preserved,
    )
    text = text_format.MessageToString(state, as_utf8=False)
    durable.replace(path_in(folder, filename), text.encode())
