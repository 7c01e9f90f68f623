"""Puts the page's parts into one file."""

import base64
import hashlib
import json
import string
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.cli.page.content import content_of
from headrace._src.fs import files, paths
from headrace._src.saved.stored import StoredModel

_SCRIPTS = ("tree.js", "layout.js", "drawing.js", "panels.js")


def _part(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


def write_page(stored: StoredModel, facts: Mapping[str, Any], path: str) -> None:
    if not path or paths.real(path) == paths.real(stored.path):
        raise invalid(f"--html needs the name of a file other than the model's, got {path!r}")
    files.write_bytes(path, _page_of(content_of(stored, facts)).encode())


def _page_of(content: Mapping[str, Any]) -> str:
    """The model's text is only in a block of JSON, from which the scripts make text nodes."""
    library = _part("dagre/dagre-3.1.5.min.js").partition("\n/*! For license")[0]
    ours = "\n".join(map(_part, _SCRIPTS))
    script = f"/* dagre 3.1.5, with graphlib 4.1.0\n{_part('dagre/LICENSE')}*/\n{library}\n{ours}"
    return string.Template(_part("page.html")).substitute(
        style=_part("page.css"),
        data=json.dumps(content, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
