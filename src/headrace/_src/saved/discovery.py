"""Finds the graph and the checkpoint behind the path that a user gives."""

import contextlib
import re
from typing import NamedTuple

from headrace._src.base.errors import PermissionDeniedError, invalid, not_found
from headrace._src.formats import state_file
from headrace._src.formats.bundle import data_files
from headrace._src.formats.checkpoint import is_checkpoint
from headrace._src.fs import files, mistakes, paths
from headrace._src.saved.remote import GRAPH_FILES, graph_file_in

GRAPH_SUFFIXES = (".pb", ".pbtxt", ".meta")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_ARCHIVE_STARTS = (b"PK\x03\x04", b"\x1f\x8b\x08")
_CHECKPOINT_SUFFIX = re.compile(r"(\.index|(\.data)?-\d{5}-of-\d{5})$")


class Location(NamedTuple):
    graph_file: str
    checkpoint: str | None = None  # Only where the user's path chose it.
    archive: str | None = None  # What the files were unpacked from.


def locate(path: str) -> Location:
    name = paths.without_query(path)
    is_graph, is_archive = name.endswith(GRAPH_SUFFIXES), name.lower().endswith(_ARCHIVE_SUFFIXES)
    if paths.is_web(path) and (is_graph or is_archive or name != path):
        return _in_file(path, is_archive)
    if _is_folder(path):
        return _in_folder(path)
    prefix = _CHECKPOINT_SUFFIX.sub("", path)
    if not is_graph and is_checkpoint(prefix):
        return Location(_meta_file_for(prefix), prefix)
    if not is_graph and (prefix != path or not files.exists(path)):
        _refuse_lost_index(prefix)
    if files.exists(path):
        return _in_file(path, is_archive)
    if path.rpartition("/")[2] == GRAPH_FILES[0]:
        before = graph_file_in(paths.parent(path))  # A save may have stopped.
        if before is not None and before.endswith(GRAPH_FILES[0]):
            return Location(before)
    raise not_found(f"there is no file, folder or checkpoint at {path}")


def _is_folder(path: str) -> bool:
    if not paths.is_web(path):
        return files.is_directory(path)
    with contextlib.suppress(PermissionDeniedError):  # Many servers hide folders, and show files.
        if graph_file_in(path) or files.exists(state_file.path_in(path)):
            return True
    with contextlib.suppress(PermissionDeniedError):
        return files.is_directory(path)
    return False


def _in_file(path: str, is_archive: bool) -> Location:
    is_known = is_archive or paths.without_query(path).endswith((*GRAPH_SUFFIXES, ".keras"))
    if not is_known and files.size(path) >= 4:  # A download often has no suffix.
        files.read_into(path, 0, start := memoryview(bytearray(4)))
        is_archive = bytes(start).startswith(_ARCHIVE_STARTS)
    if not is_archive:
        return Location(path)
    from headrace._src.saved.packed import model_in  # It brings in the decompressors.

    return locate(model_in(path))._replace(archive=path)


def _names_in(folder: str) -> list[str]:
    """None on the web, where a folder cannot be listed."""
    names = [] if paths.is_web(folder) else files.list_directory(folder or ".")
    return [name for name in names if not name.startswith("._")]


def checkpoint_beside(meta_file: str) -> str | None:
    """The checkpoint that belongs to a meta graph: its namesake, or the only one in its folder."""
    if paths.without_query(meta_file) != meta_file:
        return None
    if is_checkpoint(prefix := meta_file.removesuffix(".meta")):
        return prefix
    _refuse_lost_index(prefix)
    found = _prefixes_in(paths.parent(meta_file) or ".")
    if len(found) > 1:
        raise invalid(
            f"{meta_file} has no checkpoint of its own name, and several lie beside it; "
            f"load one of these: {', '.join(found)}"
        )
    return found[0] if found else None


def _in_folder(folder: str) -> Location:
    if graph_file := graph_file_in(folder):
        return Location(graph_file)
    found = _prefixes_in(folder)
    if recorded := state_file.recorded_prefix(folder):
        # The state file often holds a path on the machine that did the training.
        moved = paths.join(folder, re.split(r"[/\\]", recorded)[-1])
        if moved in found or (paths.is_web(folder) and is_checkpoint(moved)):
            found = [moved]
        else:
            _refuse_lost_index(moved)
    if len(found) == 1:
        return Location(_meta_file_for(found[0]), found[0])
    if found:
        raise invalid(f"{folder} holds several checkpoints; load one of these: {', '.join(found)}")
    problem, hint = f"{folder} holds no saved_model.pb and no checkpoint", _hint_for(folder)
    raise not_found(f"{problem}; {hint}" if hint else problem)


def _hint_for(folder: str) -> str | None:
    """What the user may have meant, among the files and folders in it."""
    near = []
    for name in (names := _names_in(folder)):
        path = paths.join(folder, name)
        with contextlib.suppress(PermissionDeniedError):
            inside = _names_in(path) if files.is_directory(path) else []
            holds_model = any(each in GRAPH_FILES or each.endswith(".meta") for each in inside)
            near += [path] * (holds_model or name.endswith(GRAPH_SUFFIXES))
    return f"load one of these: {', '.join(near)}" if near else mistakes.by_names(names)


def _refuse_lost_index(prefix: str) -> None:
    """For a prefix that is no checkpoint. Another in its folder would give other weights."""
    if not paths.is_web(prefix) and data_files(prefix):
        raise not_found(f"the checkpoint {prefix} has its data, but {prefix}.index is missing")


def _prefixes_in(folder: str) -> list[str]:
    stems = {_CHECKPOINT_SUFFIX.sub("", name).removesuffix(".meta") for name in _names_in(folder)}
    found = (paths.join(folder, stem) for stem in sorted(stems))
    return [path for path in found if is_checkpoint(path)]


def _meta_file_for(prefix: str) -> str:
    if files.exists(f"{prefix}.meta"):
        return f"{prefix}.meta"
    folder = paths.parent(prefix) or "."
    found = [name for name in _names_in(folder) if name.endswith(".meta")]
    if len(found) == 1:
        return paths.join(folder, found[0])
    raise not_found(
        f"the checkpoint {prefix} holds weights but no graph, as there is no {prefix}.meta. "
        "To read the weights alone, use headrace.train.load_checkpoint."
    )
