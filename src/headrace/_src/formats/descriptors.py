"""Turns the `.proto` text in `schema/` into descriptors, so that nobody needs `protoc`.

It reads only what those files use: one statement to a line, and no options.
"""

import os
from collections.abc import Iterator
from typing import TypeAlias

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

_Statements: TypeAlias = Iterator[list[str]]

_SINGLE = FieldDescriptorProto.LABEL_OPTIONAL
_REPEATED = FieldDescriptorProto.LABEL_REPEATED
_FOLDER = os.path.join(os.path.dirname(__file__), "schema")
_PUNCTUATION = str.maketrans('<>,=;{"', "       ")
_SCALARS = {name[5:].lower(): number for name, number in FieldDescriptorProto.Type.items()}


def describe(file_name: str) -> FileDescriptorProto:
    """The descriptor of one file of the schema."""
    with open(os.path.join(_FOLDER, file_name), encoding="utf-8") as source:
        lines = source.read().translate(_PUNCTUATION).splitlines()
    statements = (words for line in lines if (words := line.partition("//")[0].split()))
    file = FileDescriptorProto(name=file_name)
    for keyword, name in statements:
        if keyword == "message":
            _read_message(file.message_type.add(name=name), statements)
        elif keyword == "enum":
            _read_enum(file.enum_type.add(name=name), statements)
        elif keyword == "import":
            file.dependency.append(name)
        else:  # The syntax or the package.
            setattr(file, keyword, name)
    return file


def _block(statements: _Statements) -> _Statements:
    return iter(statements.__next__, ["}"])


def _read_enum(enum: EnumDescriptorProto, statements: _Statements) -> None:
    for name, number in _block(statements):
        enum.value.add(name=name, number=int(number))


def _read_message(message: DescriptorProto, statements: _Statements) -> None:
    for words in _block(statements):
        match words:
            case ["message", name]:
                _read_message(message.nested_type.add(name=name), statements)
            case ["enum", name]:
                _read_enum(message.enum_type.add(name=name), statements)
            case ["oneof", name]:
                for member in _block(statements):
                    _add_field(message, *member).oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=name)
            case ["map", key, value, name, number]:
                entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
                entry.options.map_entry = True
                _add_field(entry, key, "key", "1")
                _add_field(entry, value, "value", "2")
                _add_field(message, entry.name, name, number).label = _REPEATED
            case ["repeated", *field]:
                _add_field(message, *field).label = _REPEATED
            case _:
                _add_field(message, *words)


def _add_field(message: DescriptorProto, kind: str, name: str, number: str) -> FieldDescriptorProto:
    field = message.field.add(name=name, number=int(number), label=_SINGLE)
    if kind in _SCALARS:
        field.type = _SCALARS[kind]
    else:
        field.type_name = kind  # The pool finds its scope, and whether it is an enum.
    return field
