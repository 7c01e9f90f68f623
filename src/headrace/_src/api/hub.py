"""`hub`: models by the handles and the cache of `tensorflow_hub`."""

import hashlib
import os
import tempfile
import urllib.parse
from collections.abc import Iterable
from typing import Any

from headrace._src.fs import archives, files, paths

_FORMAT = "tf-hub-format=compressed"
_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip")


def resolve(handle: str) -> str:
    """The folder of a model. A URL or an archive is unpacked once, into `TFHUB_CACHE_DIR`."""
    source = handle = os.fsdecode(handle)
    if paths.is_web(handle):
        parts = urllib.parse.urlsplit(handle)
        if _FORMAT not in parts.query.split("&"):
            source = parts._replace(query="&".join(filter(None, [parts.query, _FORMAT]))).geturl()
    elif not handle.endswith(_ARCHIVE_SUFFIXES) or files.is_directory(handle):
        if not files.exists(handle):
            raise OSError(f"there is no model at {handle}")
        return handle
    elif paths.is_local(handle):  # Its name says little: it may be relative, or be written again.
        return archives.cached(handle, _cache())
    folder = os.path.join(_cache(), hashlib.sha1(os.fsencode(handle)).hexdigest())
    archives.unpack_once(source, folder)
    return folder


def _cache() -> str:
    chosen = os.environ.get("TFHUB_CACHE_DIR")
    return paths.local_path(chosen or os.path.join(tempfile.gettempdir(), "tfhub_modules"))


def load(
    handle: str,
    tags: str | Iterable[str] | None = None,
    options: Any = None,
    *,
    allow: str | Iterable[str] = (),
) -> Any:
    """What `saved_model.load` makes of the folder that `resolve` gives."""
    from headrace._src.saved.reviving import loading

    if not isinstance(handle, str):
        raise ValueError(f"a handle must be a string, got {handle!r}")
    folder = resolve(handle)
    if not loading.contains_saved_model(folder):
        raise ValueError(f"{handle} is no SavedModel: there is no saved_model.pb in {folder}")
    if tags is None and files.exists(paths.join(folder, "tfhub_module.pb")):
        tags = []  # A TF1 module's graph for inference has no tags.
    return loading.load(folder, tags, options, allow=allow)
