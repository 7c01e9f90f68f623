"""Finds the graph and the checkpoint behind the path that a user gives."""

import os
import re
from typing import NamedTuple

from headrace._src.base.errors import invalid, not_found
from headrace._src.formats.checkpoint import is_checkpoint, recorded_prefix
from headrace._src.fs import files

_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_CHECKPOINT_SUFFIX = re.compile(r"(\.index|(\.data)?-\d{5}-of-\d{5})$")


class Location(NamedTuple):
    graph_file: str
    checkpoint: str | None = None  # Only where the user's path chose it.


def locate(path: str) -> Location:
    if files.is_directory(path):
        return _in_folder(path)
    prefix = _CHECKPOINT_SUFFIX.sub("", path)
    if not path.endswith((".pb", ".pbtxt", ".meta")) and is_checkpoint(prefix):
        return Location(_meta_file_for(prefix), prefix)
    if not files.exists(path):
        raise not_found(f"there is no file, folder or checkpoint at {path}")
    return Location(path)


def checkpoint_beside(meta_file: str) -> str | None:
    """The checkpoint that belongs to a meta graph: its namesake, or the only one in its folder."""
    if is_checkpoint(prefix := meta_file.removesuffix(".meta")):
        return prefix
    found = _prefixes_in(os.path.dirname(meta_file) or ".")
    if len(found) > 1:
        raise invalid(
            f"{meta_file} has no checkpoint of its own name, and several lie beside it; "
            f"load one of these: {', '.join(found)}"
        )
    return found[0] if found else None


def _in_folder(folder: str) -> Location:
    names = files.list_directory(folder)
    for name in _SAVED_MODEL_FILES:
        if name in names:
            return Location(os.path.join(folder, name))
    found = _prefixes_in(folder)
    if recorded := recorded_prefix(folder):
        # The state file often holds a path on the machine that did the training.
        moved = os.path.join(folder, re.split(r"[/\\]", recorded)[-1])
        found = [moved] if moved in found else found
    if len(found) == 1:
        return Location(_meta_file_for(found[0]), found[0])
    if found:
        raise invalid(f"{folder} holds several checkpoints; load one of these: {', '.join(found)}")
    paths = [os.path.join(folder, name) for name in names]
    near = [
        path
        for path in paths
        if path.endswith((".pb", ".pbtxt", ".meta"))
        or any(files.exists(os.path.join(path, name)) for name in _SAVED_MODEL_FILES)
    ]
    hint = f"; load one of these: {', '.join(near)}" if near else ""
    raise not_found(f"{folder} holds no saved_model.pb and no checkpoint{hint}")


def _prefixes_in(folder: str) -> list[str]:
    names = [name for name in files.list_directory(folder) if not name.startswith("._")]
    stems = {_CHECKPOINT_SUFFIX.sub("", name).removesuffix(".meta") for name in names}
    paths = (os.path.join(folder, stem) for stem in sorted(stems))
    return [path for path in paths if is_checkpoint(path)]


def _meta_file_for(prefix: str) -> str:
    if files.exists(f"{prefix}.meta"):
        return f"{prefix}.meta"
    folder = os.path.dirname(prefix) or "."
    names = files.list_directory(folder)
    found = [name for name in names if name.endswith(".meta") and not name.startswith("._")]
    if len(found) == 1:
        return os.path.join(folder, found[0])
    raise not_found(
        f"the checkpoint {prefix} holds weights but no graph, as there is no {prefix}.meta. "
        "To read the weights alone, use headrace.train.load_checkpoint."
    )
