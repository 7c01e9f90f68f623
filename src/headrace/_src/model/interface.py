"""Settles a model's inputs and outputs, from its signatures, the caller's names or its graph."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core.spec import Shape
from headrace._src.formats.tensors import to_array, to_shape
from headrace._src.graph.importer import source_name, tensor_key
from headrace._src.model.endpoints import likely_inputs, likely_outputs
from headrace._src.saved.stored import StoredModel

_DEFAULT_SIGNATURE = "serving_default"
_COMPOSITES = {"SPARSE_TENSOR_SPEC": "sparse", "RAGGED_TENSOR_SPEC": "ragged"}


class Port(NamedTuple):
    """One input or output, and the tensors of the graph that it is made of.

    A sparse one has indices, values and dense shape. A ragged one has its flat values and then its
    row splits, outermost first.
    """

    kind: str  # dense, sparse or ragged
    tensors: tuple[str, ...]  # Each as `node:index`.
    shape: Shape = None  # What a signature says.
    default: Array | None = None


class Interface(NamedTuple):
    signature: str | None
    inputs: dict[str, Port]
    outputs: dict[str, Port]


def canonical(name: str) -> str:
    return "{}:{}".format(*tensor_key(name))


def interface_of(
    stored: StoredModel,
    inputs: str | Iterable[str] | None = None,
    outputs: str | Iterable[str] | None = None,
    signature: str | None = None,
) -> Interface:
    input_names, output_names = _names(inputs, "inputs"), _names(outputs, "outputs")
    signature = _chosen_signature(stored, signature, input_names, output_names)
    known_inputs, known_outputs = _ports_of(stored.signatures[signature]) if signature else ({}, {})
    fed = None if input_names is None else _named(stored, input_names, known_inputs)
    if output_names is None and not signature:
        fed_tensors = None if fed is None else tensors_of(fed)
        output_names = likely_outputs(stored.graph, fed_tensors)
    fetched = known_outputs if output_names is None else _named(stored, output_names, known_outputs)
    if fed is None and not signature:
        fed = _named(stored, likely_inputs(stored.graph, tensors_of(fetched)), {})
    return Interface(signature, known_inputs if fed is None else fed, fetched)


def tensors_of(ports: Mapping[str, Port]) -> list[str]:
    """The tensors behind the ports, each once."""
    return list(dict.fromkeys(name for port in ports.values() for name in port.tensors))


def _names(given: str | Iterable[str] | None, what: str) -> list[str] | None:
    if given is None:
        return None
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise invalid(f"{what} must be names, got {names!r}")
    if what == "outputs" and not names:
        raise invalid("outputs must name at least one tensor, or be None")
    if controls := [name for name in names if name.startswith("^")]:
        raise invalid(f"{controls[0]!r} is not the name of a tensor")
    return names


def _chosen_signature(
    stored: StoredModel, wanted: str | None, inputs: list[str] | None, outputs: list[str] | None
) -> str | None:
    found = stored.signatures
    listed = ", ".join(found) or "none"
    if wanted is not None:
        if wanted not in found:
            raise invalid(f"{stored.path} has no signature {wanted!r}; it has: {listed}")
        return wanted
    if outputs is not None:
        # A key that is a tensor's name too needs no signature, so it chooses none.
        keys = {name for name in inputs or () if source_name(name) not in stored.graph.nodes}
        found = {
            name: each
            for name, each in found.items()
            if any(key in each.outputs for key in outputs) or not keys.isdisjoint(each.inputs)
        }
        if not found:
            return None  # The caller names tensors of the graph.
        listed = ", ".join(found)
    if len(found) == 1:
        return next(iter(found))
    if _DEFAULT_SIGNATURE in found:
        return _DEFAULT_SIGNATURE
    if found:
        raise invalid(f"{stored.path} has several signatures; pass one as signature: {listed}")
    if stored.meta.object_graph_def.nodes:
        raise unimplemented(
            f"{stored.path} was saved with no signature, so it does not say what to run. "
            "Save it again with tf.saved_model.save(model, folder, signatures=function)."
        )
    return None


def _named(stored: StoredModel, names: list[str], known: Mapping[str, Port]) -> dict[str, Port]:
    ports = {}
    for name in names:
        if name in known:
            ports[name] = known[name]
            continue
        if known and source_name(name) not in stored.graph.nodes:
            raise invalid(f"{name!r} is no tensor, nor one of the signature's: {', '.join(known)}")
        stored.graph.node(tensor_key(name)[0])
        ports[name] = Port("dense", (canonical(name),))
    return ports


def _ports_of(signature: Any) -> tuple[dict[str, Port], dict[str, Port]]:
    inputs = {key: _port(key, signature.inputs[key]) for key in sorted(signature.inputs)}
    for key in inputs.keys() & signature.defaults.keys():
        inputs[key] = inputs[key]._replace(default=to_array(signature.defaults[key]))
    # An output with no dtype is an operation, such as a training step, and has no value.
    keys = [key for key in sorted(signature.outputs) if not _is_operation(signature.outputs[key])]
    return inputs, {key: _port(key, signature.outputs[key]) for key in keys}


def _is_operation(info: Any) -> bool:
    return bool(info.name) and not info.dtype and ":" not in info.name


def _port(key: str, info: Any) -> Port:
    shape = to_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
    if info.HasField("coo_sparse"):
        parts = info.coo_sparse
        names = parts.indices_tensor_name, parts.values_tensor_name, parts.dense_shape_tensor_name
        return Port("sparse", tuple(map(canonical, names)), shape)
    if not info.HasField("composite_tensor"):
        return Port("dense", (canonical(info.name),), shape)
    spec = info.composite_tensor.type_spec
    class_name = type(spec).TypeSpecClass.Name(spec.type_spec_class)
    tensors = tuple(canonical(each.name) for each in info.composite_tensor.components)
    kind = _COMPOSITES.get(class_name)
    if kind is None or len(tensors) < 2 or (kind == "sparse" and len(tensors) != 3):
        found = spec.type_spec_class_name or class_name
        raise unimplemented(f"{key!r} is a {found}; only dense, sparse and ragged ones can be used")
    state = spec.type_state.tuple_value.values
    return Port(kind, tensors, to_shape(state[0].tensor_shape_value) if state else None)
