"""`headrace convert`."""

import os
from argparse import Namespace

from headrace._src.base.errors import invalid
from headrace._src.base.progress import stages
from headrace._src.cli import terminal
from headrace._src.model.loading import load

_GRAPH_SUFFIXES = (".pb", ".pbtxt")


def execute(options: Namespace) -> None:
    target: str = options.target
    is_frozen = target.endswith(_GRAPH_SUFFIXES)
    if is_frozen and os.path.basename(target).startswith("saved_model.pb"):
        raise invalid("to write a SavedModel, name its folder; a frozen graph needs another name")
    inputs, outputs = (_names(text) for text in (options.inputs, options.outputs))
    allow = options.allow or ()
    with stages("converting", 2) as finish_stage:
        model = load(options.source, inputs, outputs, options.signature, options.tags, allow=allow)
        finish_stage()
        if is_frozen:
            model._save_frozen(target)
        else:
            model.save(target)
    terminal.note(f"wrote {'the frozen graph' if is_frozen else 'the SavedModel'} {target}")


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
