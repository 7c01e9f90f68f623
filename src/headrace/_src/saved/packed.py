"""Finds the model in an archive."""

import os

from headrace._src.base.errors import invalid, not_found
from headrace._src.fs import archives, mistakes
from headrace._src.saved.remote import GRAPH_FILES

_NO_GRAPHS = ("fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb")


def model_in(archive: str) -> str:
    """The path, once unpacked, of its SavedModel, or else its frozen graph or its checkpoint."""
    root = archives.cached(archive)
    found, others = [], []
    for folder, folders, names in os.walk(root):
        names = [name for name in names if not name.startswith("._") and name not in _NO_GRAPHS]
        others += names
        if set(GRAPH_FILES).intersection(names):
            found.append((0, folder))
            folders.clear()
            continue
        if any(name.endswith(".meta") for name in names):
            found.append((2, folder))  # Its state file may choose among several checkpoints.
        for rank, suffix in ((1, ".pb"), (3, ".pbtxt")):
            found += [(rank, os.path.join(folder, x)) for x in names if x.endswith(suffix)]
    if not found:
        hint = mistakes.by_names(others) or f"it is now in {root}"
        raise not_found(f"{archive} holds no SavedModel, graph or .meta file; {hint}")
    best = sorted(path for rank, path in found if rank == min(found)[0])
    if len(best) > 1:
        raise invalid(f"{archive} holds several models; load one of these: {', '.join(best)}")
    return best[0]
