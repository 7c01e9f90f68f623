"""`headrace convert`."""

import os
from argparse import Namespace

from headrace._src.base.errors import invalid
from headrace._src.base.progress import stages
from headrace._src.cli import terminal
from headrace._src.cli.opening import read_feeds
from headrace._src.fs import durable
from headrace._src.model.loading import load
from headrace._src.model.model import Model

_GRAPH_SUFFIXES = (".pb", ".pbtxt")


def execute(options: Namespace) -> None:
    target: str = options.target
    is_frozen, is_module = target.endswith(_GRAPH_SUFFIXES), target.endswith(".mlir")
    if (options.shape or options.input) and not is_module:
        raise invalid("--shape and --input are for a .mlir target, whose sizes are fixed")
    if is_frozen and os.path.basename(target).startswith("saved_model.pb"):
        raise invalid("to write a SavedModel, name its folder; a frozen graph needs another name")
    inputs, outputs = (_names(text) for text in (options.inputs, options.outputs))
    allow = options.allow or ()
    with stages("converting", 2) as finish_stage:
        model = load(options.source, inputs, outputs, options.signature, options.tags, allow=allow)
        finish_stage()
        if is_frozen:
            model._save_frozen(target)
        elif is_module:
            from headrace._src.model.exporting import as_stablehlo

            durable.replace(target, as_stablehlo(model, _shapes(options, model)).encode())
        else:
            model.save(target)
    kind = "frozen graph" if is_frozen else "StableHLO module" if is_module else "SavedModel"
    terminal.note(f"wrote the {kind} {target}")


def _shapes(options: Namespace, model: Model) -> dict[str, tuple[int, ...]]:
    """From each --shape, and from the example in each --input."""
    shapes = {key: array.shape for key, array in read_feeds(options, model).items()}
    for entry in options.shape:
        name, _, text = entry.rpartition("=")
        known = list(model.inputs)
        key = next(
            (x for x in known if x in (name, f"{name}:0") or (not name and [x] == known)), None
        )
        sizes = [size.strip() for size in text.strip("[]() ").replace("x", ",").split(",")]
        sizes = sizes[:-1] if sizes[-1] == "" else sizes
        if key is None or not all(size.isdecimal() and len(size) < 19 for size in sizes):
            listed = ", ".join(map(repr, known)) or "none"
            raise invalid(
                f"write --shape NAME=SIZE,..., not {entry!r:.60}; the inputs are {listed}"
            )
        if key in shapes:
            raise invalid(f"the shape of {key!r} was given twice")
        shapes[key] = tuple(map(int, sizes))
    return shapes


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
