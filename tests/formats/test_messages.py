import importlib
import os
import subprocess
import sys

import pytest
from google.protobuf import descriptor_pool

from headrace._src.formats import messages

FILES = ["tensor", "graph", "standard", "checkpoint", "objects", "model", "example", "session"]


def field_facts(field):
    target = field.message_type or field.enum_type
    is_repeated = field.is_repeated if hasattr(field, "is_repeated") else field.label == 3
    oneof = field.containing_oneof
    return field.name, field.type, is_repeated, target and target.full_name, oneof and oneof.name


def assert_same(ours, theirs):
    from google.protobuf.descriptor_pb2 import DescriptorProto

    theirs.CopyToProto(description := DescriptorProto())
    retired = {n for span in description.reserved_range for n in range(span.start, span.end)}
    assert {f.number: field_facts(f) for f in ours.fields if f.number not in retired} == {
        f.number: field_facts(f) for f in theirs.fields
    }, ours.full_name
    assert ours.GetOptions().map_entry == theirs.GetOptions().map_entry
    for field in theirs.fields:
        if field.enum_type:
            values = ours.fields_by_number[field.number].enum_type.values
            assert {v.name: v.number for v in values} == {
                v.name: v.number for v in field.enum_type.values
            }
    for nested in theirs.nested_types:
        assert_same(ours.nested_types_by_name[nested.name], nested)


@pytest.mark.parametrize("name", [*FILES, "summary"])
def test_every_field_is_as_in_tensorflow(name):
    for module in ("protobuf.tensor_bundle_pb2", "util.saved_tensor_slice_pb2"):
        importlib.import_module(f"tensorflow.core.{module}")
    ours = messages.whole_pool().FindFileByName(f"{name}.proto").message_types_by_name
    assert ours
    for message in ours.values():
        assert_same(message, descriptor_pool.Default().FindMessageTypeByName(message.full_name))


def test_an_unknown_message_is_no_attribute():
    assert not hasattr(messages, "Missing")


@pytest.mark.parametrize("backend", ["upb", "python"])
def test_a_graph_builds_only_its_part_of_the_schema(backend):
    script = """
import sys
from headrace._src.formats import messages
assert "google.protobuf" not in sys.modules
graph = messages.GraphDef(node=[{"name": "x", "attr": {"a": {"list": {"i": [3]}}}}])
assert messages.GraphDef.FromString(graph.SerializeToString()).node[0].attr["a"].list.i == [3]
print(*messages._built)
assert messages.SavedModel(meta_graphs=[{"graph_def": graph}]).meta_graphs[0].graph_def == graph
"""
    environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": backend}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["tensor.proto", "graph.proto"]
