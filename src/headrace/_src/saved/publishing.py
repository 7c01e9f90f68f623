"""Replaces a SavedModel that is not local, in the steps that `remote` expects."""

import contextlib
from collections.abc import Sequence

from headrace._src.base.errors import NotFoundError, OpError
from headrace._src.fs import durable, files, managing, paths
from headrace._src.saved.remote import GRAPH_FILES, PREVIOUS, graph_file_in


def publish(source: str, names: Sequence[str], folder: str) -> None:
    """Give `folder` these files of the local folder `source`. The graph file is the last."""
    previous = paths.join(folder, PREVIOUS)
    if (current := graph_file_in(folder)) is None:
        _copy(source, names, folder)
        return
    # The upload is the slow part, and leaves the old model as every other reader knows it too.
    stage = paths.join(folder, durable.stage_name())
    _copy(source, names, stage)
    if is_in_place := current in [paths.join(folder, name) for name in GRAPH_FILES]:
        _remove_model(previous)
        _copy(folder, old := _model_files(folder), previous)
    else:
        old = _model_files(previous)
    try:
        outdated = [name for name in old if not name.startswith("assets/") and name not in names]
        for name in dict.fromkeys([*reversed(GRAPH_FILES), *outdated]):
            with contextlib.suppress(NotFoundError):
                managing.remove_file(paths.join(folder, name))
        _copy(stage, names, folder)
    except OpError:
        with contextlib.suppress(OpError):
            if is_in_place and graph_file_in(folder) != paths.join(folder, names[-1]):
                _copy(previous, old, folder)
        raise
    with contextlib.suppress(OpError):  # The save is whole, and the next one will try again.
        _remove_model(previous)
        for name in filter(durable.STAGE.fullmatch, files.list_directory(folder)):
            managing.remove_tree(paths.join(folder, name))


def _copy(source: str, names: Sequence[str], target: str) -> None:
    for name in names:
        durable.send(paths.join(source, name), paths.join(target, name))


def _model_files(folder: str) -> list[str]:
    """The graph files are the last."""
    present = files.list_directory(folder)
    inner = [
        f"{part}/{name}"
        for part in ("variables", "assets")
        if part in present
        for name in managing.files_below(paths.join(folder, part))
        if part == "assets" or name.startswith("variables.")
    ]
    return inner + [name for name in ("fingerprint.pb", *GRAPH_FILES) if name in present]


def _remove_model(folder: str) -> None:
    """The graph goes first, so that what is left is never taken for a model."""
    if files.exists(folder):
        for name in set(GRAPH_FILES).intersection(files.list_directory(folder)):
            managing.remove_file(paths.join(folder, name))
        with contextlib.suppress(NotFoundError):
            managing.remove_tree(folder)
