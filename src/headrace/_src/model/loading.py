"""From a path to a model that is ready to call."""

import functools
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._src.base import dtypes, runtime_metrics
from headrace._src.base.collector import collector_paused
from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.base.errors import invalid
from headrace._src.core.context import Resources, box
from headrace._src.core.spec import Spec
from headrace._src.engine.program import Program
from headrace._src.formats.tensors import check_shape
from headrace._src.fs.policy import allows_files
from headrace._src.graph.importer import PLACEHOLDERS, source_name
from headrace._src.graph.ir import Function
from headrace._src.model.casting import as_feed
from headrace._src.model.interface import Interface, canonical, interface_of, tensors_of
from headrace._src.model.model import Model
from headrace._src.model.tuning.origins import origins_of
from headrace._src.saved.remote import undisturbed
from headrace._src.saved.restoring import refuse_unset, restore
from headrace._src.saved.stored import StoredModel


@runtime_metrics.counted_as_load
def load(
    path: str | os.PathLike[str],
    inputs: str | Iterable[str] | None = None,
    outputs: str | Iterable[str] | None = None,
    signature: str | None = None,
    tags: str | Iterable[str] | None = None,
    trainable: bool = False,
    allow: str | Iterable[str] = (),
) -> Model:
    """Load a GraphDef, a SavedModel, a `.meta` file, or a checkpoint by its prefix or folder.

    path: a local path or a URI, of the model or of a `.zip` or `.tar.gz` that holds it.
    inputs, outputs: names of tensors, or keys of the signature. They are found if left out.
    signature, tags: which signature and which graph of a SavedModel, if it has no default.
    trainable: make variables of the weights, and let gradients flow through calls.
    allow: `["files"]` lets the model write files, and read them outside its folder.
    """
    may_use_files = allows_files(allow)

    def read() -> Model:
        stored = StoredModel(os.fsdecode(path), tags)
        with stored.blamed():
            interface = interface_of(stored, inputs, outputs, signature)
            return model_of(stored, interface, may_use_files, bool(trainable))

    return undisturbed(os.fsdecode(path), read)


@collector_paused()
def model_of(
    stored: StoredModel, interface: Interface, may_use_files: bool, is_trainable: bool = False
) -> Model:
    graph = stored.graph
    graph.library.guards_gradients = True
    specs = {name: graph.feed_spec(name) for name in tensors_of(interface.inputs)}
    for spec in specs.values():
        check_shape(_smallest(spec), spec.dtype)
    assets = {canonical(name): path for name, path in stored.assets.items()}
    defaults = {name: box(os.fsencode(path)) for name, path in assets.items() if name not in specs}
    specs |= dict.fromkeys(defaults, Spec(dtypes.string, ()))
    function = graph.extract(specs, tensors_of(interface.outputs))
    resources = Resources(stored.policy(may_use_files))
    restore(stored, function, resources)
    program = Program(function, resources)
    # Only now is it known which branches are never taken, and so need no inputs.
    if unfed := [node.name for node in program.function.nodes if node.op.name in PLACEHOLDERS[:2]]:
        raise invalid(f"the outputs also need these as inputs: {', '.join(unfed)}")
    refuse_unset(stored, program.function, resources)
    defaults = (
        _stand_ins(interface, function, specs) | _defaults(stored, interface, specs) | defaults
    )
    tuner_for = functools.cache(functools.partial(_tuner, function, resources, origins_of(stored)))
    if is_trainable:
        program = Program(tuner_for(True).network.function, resources)
    return Model(interface, program, resources, specs, defaults, tuner_for, is_trainable)


def _tuner(*arguments: Any) -> Any:
    from headrace._src.model.tuning.tuner import Tuner  # It brings in all of tracing.

    return Tuner(*arguments)


def _smallest(spec: Spec) -> tuple[int, ...]:
    return tuple(size or 0 for size in spec.shape or ())


def _stand_ins(
    interface: Interface, function: Function, specs: dict[str, Spec]
) -> dict[str, Array]:
    """A value for each dense input that no output depends on, so that it need not be fed."""
    used = {*function.results, *(value for node in function.nodes for value in node.inputs)}
    dense = {port.tensors[0] for port in interface.inputs.values() if port.kind == "dense"}
    return {
        name: np.broadcast_to(
            np.array(b"", object)
            if x.dtype is dtypes.string
            else np.zeros((), numpy_dtype(x.dtype)),
            _smallest(x),
        )
        for name, x in zip(specs, function.parameters, strict=True)
        if name in dense and x not in used
    }


def _defaults(
    stored: StoredModel, interface: Interface, specs: dict[str, Spec]
) -> dict[str, Array]:
    """A value for each input that the model has a default for."""
    defaults = {}
    for key, port in interface.inputs.items():
        name = port.tensors[0]
        node = stored.graph.node(source_name(name))
        if port.kind != "dense":
            continue
        if port.default is not None:
            default = as_feed(key, port.default, specs[name].dtype)
        elif node.op == "PlaceholderWithDefault" and node.input:
            if stored.graph.node(source_name(node.input[0])).op != "Const":
                continue
            default = stored.graph.extract({}, node.input[:1]).results[0].constant  # type: ignore[assignment]
        else:
            continue
        if default is not None and specs[name].admits(default.shape):
            defaults[name] = default
    return defaults
