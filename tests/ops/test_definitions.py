"""Our op definitions against TensorFlow's, and the table against the registry."""

import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from headrace._src.base import dtypes
from headrace._src.core import registry
from headrace._src.core.signature import REQUIRED
from tests.ops import table

NAMES = sorted(
    name
    for name, family in registry.families().items()
    if family in table.families() and not name.startswith("_")
)


def their_argument(argument):
    kind = argument.type_attr or argument.type_list_attr or tf.as_dtype(argument.type).name
    return argument.name, kind, argument.number_attr or None, argument.is_ref


def our_argument(argument):
    kind = getattr(argument.type, "name", argument.type)
    return argument.name, kind, argument.count, argument.is_reference


def their_default(attribute):
    if not attribute.HasField("default_value"):
        return REQUIRED
    is_list = attribute.type.startswith("list")
    kind = attribute.type[5:-1] if is_list else attribute.type
    field = {"int": "i", "float": "f", "bool": "b", "string": "s"}.get(kind, kind)
    convert = {
        "type": dtypes.from_number,
        "tensor": lambda tensor: tf.make_ndarray(tensor).tolist(),
        "shape": lambda shape: None if shape.unknown_rank else tuple(tf.TensorShape(shape)),
    }.get(kind, lambda value: value)
    if is_list:
        return tuple(map(convert, getattr(attribute.default_value.list, field)))
    return convert(getattr(attribute.default_value, field))


def our_default(value):
    if isinstance(value, tuple):
        return tuple(map(our_default, value))
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, float):
        return float(np.float32(value))
    return value.encode() if isinstance(value, str) else value


@pytest.mark.parametrize("name", NAMES)
def test_definition_is_tensorflows(name):
    op, theirs = registry.find(name), op_def_registry.get(name)
    ours = op.signature
    assert op.shape_rule is not None
    assert list(map(our_argument, ours.inputs)) == list(map(their_argument, theirs.input_arg))
    assert list(map(our_argument, ours.outputs)) == list(map(their_argument, theirs.output_arg))
    assert {
        key: (attribute.kind.replace("bytes", "string"), our_default(attribute.default))
        for key, attribute in ours.attributes.items()
    } == {attribute.name: (attribute.type, their_default(attribute)) for attribute in theirs.attr}
    for attribute in theirs.attr:
        if choices := attribute.allowed_values.list.s:
            allowed = ours.attributes[attribute.name].allowed
            assert not allowed or set(our_default(allowed)) == set(choices)

    # Every dtype with a CPU kernel, but for quantized arithmetic, narrow types and handles.
    declared = {each.name: set(each.allowed_values.list.type) for each in theirs.attr}
    for kernel in kernels.get_registered_kernels_for_op(name).kernel:
        for constraint in kernel.constraint if kernel.device_type == "CPU" else ():
            legal = declared.get(constraint.name)
            for number in constraint.allowed_values.list.type:
                dtype = dtypes.from_number(number)
                if dtype not in table.TESTED or dtype.is_quantized or legal is None:
                    continue
                allowed = ours.attributes[constraint.name].allowed
                if allowed and (not legal or number in legal):
                    assert dtype in allowed, f"{constraint.name} lacks {dtype.name}"


def test_every_op_has_a_row():
    kinds = (table.Case, table.Rejects, table.Scenario)
    covered = {name for kind in kinds for _, row in table.rows(kind) for name in row.ops}
    assert sorted(set(NAMES) - covered) == []


def test_every_op_that_the_source_names_exists():
    source = registry.INDEX_PATH.parent.parent
    named = {
        name
        for path in source.rglob("*.py")
        for name in re.findall(r"\braw\.(_?[A-Z]\w*)", path.read_text(encoding="utf-8"))
    }
    assert sorted(named - registry.families().keys()) == []
