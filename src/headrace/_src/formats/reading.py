"""Reads protobuf files, binary or text, and says what a file is when it is something else."""

import contextlib
import io
import itertools
import re
from typing import Any

from headrace._src.base import limits
from headrace._src.base.errors import OpError, data_loss
from headrace._src.formats import messages
from headrace._src.formats.wire import TABLE_ENDING, field_ends, first_field, parsed
from headrace._src.fs import files, mistakes, paths
from headrace._src.fs.handles import Reader
from headrace._src.fs.registry import filesystem_of

_HEAD_BYTES = 4096
FEWEST_BYTES_IN_PARTS, _PART_BYTES = 8 << 20, 1 << 18
_MOST_FIELDS = 50_000  # With more, finding their ends would take longer than it saves.
_CONTROL_BYTE = rb"[\x00-\x08\x0e-\x1f]"  # Most field tags are among these.
_OP_NAME = rb"[A-Za-z_][ -~]*"
_FIRST_FIELD = r"\A(?:\s|#[^\n]*+)*+(\w*)"
_NODE_STARTS = (b"node {", b"node{", b"node_def {")
_GRAPH_KINDS = ("GraphDef", "MetaGraphDef", "SavedModel")


def read_message(path: str, message_class: Any) -> Any:
    """The message in a binary or text file."""
    data = files.read_bytes(path)
    wanted = message_class.DESCRIPTOR.name
    if _is_text(data):
        return _parse_text(path, wanted, data, message_class)
    message = parsed(message_class, data)
    # Unknown fields may only come from a later TensorFlow, so they are not enough to refuse.
    if message is None or not message.ListFields() or (_has_unknown(message) and _mistake(data)):
        raise _refusal(path, wanted, data, "it is damaged, cut short or of another kind")
    return message


def read_graph_file(path: str) -> Any:
    """The GraphDef, MetaGraphDef or SavedModel in a binary or text file."""
    if (message := _large_graph_def(path)) is not None:
        return message
    data = files.read_bytes(path)
    wanted = "TensorFlow graph"
    if _is_text(data):
        return _parse_text(path, wanted, data, None)
    if kind := _kind_by_first_node(memoryview(data)):
        if (message := parsed(getattr(messages, kind), data)) is not None:
            return message
        raise _refusal(path, kind, data, "it is damaged, cut short or nested too deeply")
    for kind in _GRAPH_KINDS:  # With no node to go by, only an exact fit will do.
        message = parsed(getattr(messages, kind), data)
        if message is not None and not _has_unknown(message):
            return message
    raise _refusal(path, wanted, data, "it is damaged, or no GraphDef, meta graph or SavedModel")


def _large_graph_def(path: str) -> Any:
    """A sound frozen graph, a few nodes at a time: new memory for all of it would take longer."""
    from google.protobuf.message import DecodeError

    with contextlib.suppress(OpError, DecodeError, UnicodeDecodeError):
        size = files.size(path) if paths.is_local(path) else 0
        if FEWEST_BYTES_IN_PARTS <= size < 1 << 31:
            with filesystem_of(path).open_to_read(path) as reader:
                return _merged_parts(reader, size)
    return None


def _merged_parts(reader: Reader, size: int) -> Any:
    message, done, fields = messages.GraphDef(), 0, 0
    reader.fill(0, (buffer := memoryview(bytearray(_PART_BYTES)))[:size])
    if _is_text(bytes(buffer[:_HEAD_BYTES])) or _kind_by_first_node(buffer) != "GraphDef":
        return None
    while done < size:
        reader.fill(done, part := buffer[: size - done])
        is_last = done + len(part) == size
        ends = [len(part)] if is_last else list(itertools.islice(field_ends(part), _MOST_FIELDS))
        if (fields := fields + len(ends)) > _MOST_FIELDS:
            return None
        if ends[0] > len(part):  # One node is longer than the buffer.
            buffer = memoryview(bytearray(min(ends[0], size)))
            continue
        end = ends[-1] if ends[-1] <= len(part) else ends[-2]
        message.MergeFromString(part[:end])
        done += end
    return message


def _is_text(data: bytes) -> bool:
    return not re.search(_CONTROL_BYTE, data[:_HEAD_BYTES])


def _has_unknown(message: Any) -> bool:
    from google.protobuf.unknown_fields import UnknownFieldSet

    return len(UnknownFieldSet(message)) > 0


def _parse_text(path: str, wanted: str, data: bytes, message_class: Any) -> Any:
    from google.protobuf import text_format

    if len(data) > 6 * limits.NODE_COUNT:  # Parsing that many would take minutes.
        limits.check_node_count(sum(map(data.count, _NODE_STARTS)), f" in {path}")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise _refusal(path, wanted, data, "it is not UTF-8 text; save it as UTF-8") from None
    try:
        message = (message_class or _class_by_first_field(text))()
        pool = message.DESCRIPTOR.file.pool
        if message.DESCRIPTOR.name != "GraphDef":  # The others may hold an Any.
            pool = messages.whole_pool()
        text_format.Merge(text, message, descriptor_pool=pool)
    except RecursionError:
        raise _refusal(path, wanted, data, "it is nested too deeply") from None
    except (text_format.Error, ValueError, TypeError) as error:
        # The parser quotes the whole line, which may hold megabytes of weights.
        cause = str(error) if len(str(error)) < 300 else f"{error!s:.100} ... {str(error)[-150:]}"
        raise _refusal(path, wanted, data, f"as text, it fails at {cause}") from None
    if not message.ListFields():
        raise _refusal(path, wanted, data, "it is empty")
    return message


def _class_by_first_field(text: str) -> Any:
    first = re.findall(_FIRST_FIELD, text)[0]
    classes = (getattr(messages, kind) for kind in _GRAPH_KINDS)
    return next((x for x in classes if first in x.DESCRIPTOR.fields_by_name), messages.GraphDef)


def _kind_by_first_node(data: memoryview) -> str | None:
    """Each kind keeps the one before it in field 2, so see how deep the first node lies."""
    for kind in _GRAPH_KINDS:
        if re.fullmatch(_OP_NAME, first_field(first_field(data, 1), 2)):
            return kind
        data = first_field(data, 2)
    return None


def _mistake(data: bytes) -> str | None:
    if found := mistakes.by_content(data):
        return found
    first_onnx_node = first_field(first_field(memoryview(data), 7), 1)
    if data.startswith(b"\x08") and re.fullmatch(_OP_NAME, first_field(first_onnx_node, 4)):
        return f"it is {mistakes.ONNX}"
    if data.endswith(TABLE_ENDING):
        return "it is part of a checkpoint, which holds weights and no graph"
    return None


def stand_in_at(path: str) -> str | None:
    """What the file is, if it is what a failed download leaves in the place of weights."""
    with contextlib.suppress(OpError):
        if files.size(path) <= _HEAD_BYTES:
            data = files.read_bytes(path)
            return mistakes.by_content(data) if _is_text(data) else None
    return None


def _refusal(path: str, wanted: str, data: bytes, cause: str) -> OpError:
    return data_loss(f"{path} is not a readable {wanted}: {_mistake(data) or cause}")
