"""SavedModels on a filesystem that cannot swap several files in one step, such as an object store.

A model is there once its graph file is, so that is written last. To replace a model, a saver copies
it to the subfolder `previous.saving` and deletes its graph file. Until the new graph file is in
place, readers find none and take the copy.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from headrace._src.base.errors import AbortedError, NotFoundError, OpError, UnavailableError
from headrace._src.fs import durable, files, managing, paths

GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_PREVIOUS = "previous.saving"
_INDEX = "variables/variables.index"
_PAUSES = (0.01, 0.1, 0.3, 1.0, 3.0)

Result = TypeVar("Result")


def graph_file_in(folder: str) -> str | None:
    """That of the folder's SavedModel, or of the one before a save that has not finished."""
    for place in [folder] if paths.is_web(folder) else [folder, paths.join(folder, _PREVIOUS)]:
        for name in GRAPH_FILES:
            if files.exists(path := paths.join(place, name)):
                return path
    return None


def publish(source: str, names: Sequence[str], folder: str) -> None:
    """Give `folder` these files of the local folder `source`. The graph file is the last."""
    previous = paths.join(folder, _PREVIOUS)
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


@contextlib.contextmanager
def unchanged(path: str) -> Iterator[None]:
    """Raises AbortedError at the end, if the model at `path` was saved again meanwhile."""
    if paths.is_local(path) or paths.is_web(path):
        yield
        return
    folder = paths.parent(path) if path.rpartition("/")[2] in GRAPH_FILES else path
    before = _stamp(folder)
    try:
        yield
    except Exception as error:  # A mix of two saves can fail in any way.
        if isinstance(error, UnavailableError) or _stamp(folder) == before:
            raise
    else:
        if _stamp(folder) == before:
            return
    raise AbortedError(None, None, f"{path} was saved again while it was being read")


def undisturbed(path: str, read: Callable[[], Result]) -> Result:
    """What `read` makes of the model at `path`. It runs again if a save came in between."""
    for seconds in () if paths.is_local(path) else _PAUSES:
        with contextlib.suppress(AbortedError), unchanged(path):
            return read()
        time.sleep(seconds)
    with unchanged(path):
        return read()


def _stamp(folder: str) -> Any:
    """The index has a checksum of each variable, so it differs where times are too coarse to."""
    try:
        if not files.is_directory(folder) or (graph := graph_file_in(folder)) is None:
            return None
        status, index = managing.status(graph), paths.join(paths.parent(graph), _INDEX)
        return graph, status, files.exists(index) and files.read_bytes(index)
    except NotFoundError:
        return object()
