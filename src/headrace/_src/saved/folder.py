"""Writes a SavedModel's files. The model that was in the folder stays whole until they all are."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.base.errors import exhausted
from headrace._src.formats import bundle
from headrace._src.fs import durable, files, paths
from headrace._src.saved import publishing

_PREFIX = os.path.join("variables", "variables")
_LARGEST_MESSAGE = 2**31 - 1
_OUTDATED = ("saved_model.pbtxt", "fingerprint.pb")  # They would describe the earlier model.


def serialized(message: Any) -> bytes:
    from google.protobuf.message import EncodeError

    try:
        if len(data := message.SerializeToString(deterministic=True)) <= _LARGEST_MESSAGE:
            return data
    except (EncodeError, ValueError):
        pass
    raise exhausted("a model's graph and constants must be under 2 GiB; keep weights in variables")


def write_folder(
    folder: str, model: Any, write_variables: Callable[[str], Any], assets: Mapping[Any, str]
) -> None:
    """`write_variables` gets a checkpoint's prefix. `assets` has a name for each file to copy."""
    data = serialized(model)
    with durable.staging(folder) as stage:
        new = os.path.join(stage, "new")
        write_variables(os.path.join(new, _PREFIX))
        names = [f"{_PREFIX}.data-00000-of-00001", f"{_PREFIX}.index"]
        files.make_directories(os.path.join(new, "assets"))
        for path, name in assets.items():
            names.append(os.path.join("assets", name))
            durable.copy_new(os.fsdecode(path), os.path.join(new, names[-1]))
        durable.write_new(os.path.join(new, "saved_model.pb"), [data])
        if not paths.is_local(folder):
            names = [name.replace(os.sep, "/") for name in names]
            publishing.publish(new, [*names, "saved_model.pb"], folder)
            return
        folder = os.path.dirname(stage)
        shards = bundle.data_files(os.path.join(folder, _PREFIX))
        old = [*_OUTDATED, *(os.path.relpath(path, folder) for path in shards)]
        dropped = [x for x in old if x not in names and files.exists(os.path.join(folder, x))]
        files.make_directories(os.path.join(folder, "assets"))
        durable.switch(stage, [*names, "saved_model.pb"], dropped)
