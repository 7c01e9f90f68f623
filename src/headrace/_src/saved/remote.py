"""SavedModels on a filesystem that cannot swap several files in one step, such as an object store.

A model is there once its graph file is, so that is written last. To replace a model, a saver copies
it to the subfolder `previous.saving` and deletes its graph file. Until the new graph file is in
place, readers find none and take the copy.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from headrace._src.base.errors import AbortedError, NotFoundError, UnavailableError
from headrace._src.fs import files, paths
from headrace._src.fs.registry import filesystem_of

GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
PREVIOUS = "previous.saving"
_INDEX = "variables/variables.index"
_PAUSES = (0.01, 0.1, 0.3, 1.0, 3.0)

Result = TypeVar("Result")


def graph_file_in(folder: str) -> str | None:
    """That of the folder's SavedModel, or of the one before a save that has not finished."""
    for place in [folder] if paths.is_web(folder) else [folder, paths.join(folder, PREVIOUS)]:
        for name in GRAPH_FILES:
            if files.exists(path := paths.join(place, name)):
                return path
    return None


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
        status, index = filesystem_of(graph).stat(graph), paths.join(paths.parent(graph), _INDEX)
        return graph, status, files.exists(index) and files.read_bytes(index)
    except NotFoundError:
        return object()
