"""From the flags of `run` and `bench` to a loaded model and its feeds."""

from argparse import Namespace
from collections.abc import Collection
from typing import Any

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.cli.values import arrays
from headrace._src.cli.values.reader import Reader
from headrace._src.core.spec import Spec
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.graph.importer import source_name
from headrace._src.model.interface import interface_of
from headrace._src.model.loading import model_of
from headrace._src.model.model import Model
from headrace._src.saved.remote import undisturbed
from headrace._src.saved.stored import StoredModel


def assignments(options: Namespace) -> list[tuple[str | None, str]]:
    """The name and the value in each --input. No name stands for the model's only input."""
    found: list[tuple[str | None, str]] = []
    for entry in options.input:
        name, equals, text = entry.partition("=")
        if equals:
            found.append((name, text))
        elif entry.lower().endswith(".npz") and len(names := arrays.names_in(entry)) > 1:
            found += [(name, entry) for name in names]
        else:
            found.append((None, entry))
    return found


def open_model(options: Namespace) -> Model:
    def read() -> Model:
        stored = StoredModel(options.model, options.tags)
        with stored.blamed():
            return _model_of(stored, options)

    return undisturbed(options.model, read)


def _model_of(stored: StoredModel, options: Namespace) -> Model:
    interface = interface_of(stored, None, options.fetch, options.signature)
    names = [name for name, _ in assignments(options) if name is not None]
    if others := [name for name in names if _key(name, interface.inputs) is None]:
        for name in others:
            if source_name(name) not in stored.graph.nodes:
                raise invalid(f"the model has no input {name!r}; {_listed(interface.inputs)}")
        # These are tensors in the middle of the graph, which is cut there.
        interface = interface_of(stored, names, options.fetch, options.signature)
    model = model_of(stored, interface, options.allow == "files")
    return model.with_options(timeout=options.timeout)


def read_feeds(options: Namespace, model: Model) -> dict[str, Array]:
    inputs, feeds, reader = model.inputs, {}, Reader(options.pixels)
    for name, text in assignments(options):
        key = next(iter(inputs)) if name is None and len(inputs) == 1 else _key(name, inputs)
        if key is None:
            raise invalid(f"write --input NAME=VALUE, not just {text!r:.60}; {_listed(inputs)}")
        if key in feeds:
            raise invalid(f"the input {key!r} was given twice")
        feeds[key] = reader.read(key, text, dense_spec(key, inputs[key]))
    if options.pixels and not reader.has_read_image:
        raise invalid("--pixels is for image files, and no input is one")
    return feeds


def dense_spec(name: str, spec: Any) -> Spec:
    if not isinstance(spec, TensorSpec):
        raise unimplemented(f"the input {name!r} is sparse or ragged; feed it with headrace.load")
    return Spec(spec.dtype, None if spec.shape.rank is None else tuple(spec.shape))


def _key(name: str | None, keys: Collection[str]) -> str | None:
    return next((key for key in (name, f"{name}:0") if name and key in keys), None)


def _listed(keys: Collection[str]) -> str:
    return f"its inputs are {', '.join(map(repr, keys))}" if keys else "it takes no inputs"
