"""From spec strings, such as `x: N * T` and `n: int >= 2 = 3`, to an OpDef and a signature."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import text_format

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import OpError, invalid, locate, unimplemented
from headrace._src.core.signature import REQUIRED, Argument, Attribute, Signature
from headrace._src.formats import messages
from headrace._src.graph import attributes
from headrace._src.opkit.types import NUMBERS, QUANTIZED, REALS

_OP_NAME = re.compile(r"[A-Z][A-Za-z0-9_>]*")
_ARGUMENT = re.compile(
    r"(?P<name>[a-z][a-z0-9_]*)\s*:\s*(?P<reference>Ref\s*\(\s*)?"
    r"((?P<count>\w+)\s*\*\s*)?(?P<type>\w+)(?(reference)\s*\))"
)
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_CHOICE = rf"\s*(?:{_QUOTED}|\w+)\s*"
_ATTRIBUTE = re.compile(
    r"(?P<name>[A-Za-z][A-Za-z0-9_]*)\s*:\s*(?P<list>list\s*\(\s*)?"
    rf"(?P<kind>\w+|\{{{_CHOICE}(,{_CHOICE})*\}})(?(list)\s*\))"
    r"(\s*>=\s*(?P<minimum>-?[0-9]{1,18}))?(\s*=\s*(?P<default>.+))?",
    re.DOTALL,
)
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"} | {
    kind: kind for kind in ("type", "shape", "tensor", "func")
}
_TYPE_SETS = {
    "numbertype": (NUMBERS | QUANTIZED).allowed,
    "realnumbertype": REALS.allowed,
    "quantizedtype": QUANTIZED.allowed,
}
# Handles hold the runtime's own objects, which a user's kernel must not see.
_DATA_TYPES = tuple(dtype for dtype in dtypes.ALL_DTYPES if dtype._kind != "handle")


def op_def_of(
    name: str, inputs: Sequence[str], outputs: Sequence[str], attrs: Sequence[str], **fields: Any
) -> Any:
    """`fields` are more of the OpDef: its flags and its deprecation."""
    if not isinstance(name, str) or not _OP_NAME.fullmatch(name):
        raise invalid(
            f"an op's name must be a capital letter and then letters, digits or _: {name!r}"
        )
    op_def = messages.OpDef(name=name, **fields)
    parts = (
        ("attrs", attrs, op_def.attr),
        ("inputs", inputs, op_def.input_arg),
        ("outputs", outputs, op_def.output_arg),
    )
    for label, specs, found in parts:
        if not isinstance(specs, list | tuple) or not all(isinstance(x, str) for x in specs):
            raise invalid(f"{name}: {label} must be a list of strings, got {specs!r:.80}")
        for spec in specs:
            try:
                if label == "attrs":
                    _read_attribute(spec.strip(), found.add())
                else:
                    _read_argument(spec.strip(), found.add(), op_def.attr)
            except OpError as error:
                raise locate(error, f"{name}: in {spec!r}, ", "") from None
    names = [each.name for _, _, found in parts for each in found]
    if twice := [each for each in names if names.count(each) > 1]:
        raise invalid(f"{name}: the name {twice[0]!r} is used twice")
    return op_def


def _dtype(name: str) -> DType:
    try:
        return dtypes.as_dtype(name)
    except TypeError:
        raise invalid(f"{name!r} names neither a dtype nor an attribute that holds one") from None


def _read_attribute(spec: str, found: Any) -> None:
    if not (match := _ATTRIBUTE.fullmatch(spec)):
        raise invalid("the form must be `name: kind`, then perhaps `>= minimum` and `= default`")
    kind = match["kind"]
    if kind.startswith("{") or kind in _TYPE_SETS:
        choices = [each.strip() for each in re.findall(_CHOICE, kind)]
        kind = "string" if choices[0][0] in "'\"" else "type"
        allowed = found.allowed_values.list
        for choice in choices:
            if (choice[0] in "'\"") != (kind == "string"):
                raise invalid("the choices must be all strings or all dtypes")
            if kind == "string":
                allowed.s.append(choice[1:-1].encode())
            else:
                members = _TYPE_SETS.get(choice) or [_dtype(choice)]
                allowed.type.extend(dtype.as_datatype_enum for dtype in members)
    if kind not in _FIELDS:
        raise invalid(f"the kind must be one of {', '.join(_FIELDS)}, or choices in braces")
    found.name, found.type = match["name"], f"list({kind})" if match["list"] else kind
    if match["minimum"]:
        found.has_minimum, found.minimum = True, int(match["minimum"])
        if (found.minimum < 0) if match["list"] else kind != "int":
            raise invalid("only an int, or the length of a list, can have this minimum")
    if match["default"]:
        text = f"{_FIELDS[kind]}: {match['default']}"
        try:
            text_format.Parse(f"list {{ {text} }}" if match["list"] else text, found.default_value)
        except text_format.ParseError:
            raise invalid(f"the default is no {found.type}") from None
        check_value(found, _decoded(found))


def _decoded(definition: Any) -> Any:
    return attributes.decode(definition.name, definition.default_value, definition.type, str)


def _read_argument(spec: str, found: Any, definitions: Sequence[Any]) -> None:
    if not (match := _ARGUMENT.fullmatch(spec)):
        raise invalid("the form must be `name: type` or `name: N * type`, with a lower-case name")
    found.name, found.is_ref = match["name"], bool(match["reference"])
    known = {each.name: each for each in definitions}
    kind = known[match["type"]].type if match["type"] in known else None
    length = None
    if kind == "type":
        found.type_attr = match["type"]
    elif kind == "list(type)" and not match["count"]:
        found.type_list_attr, length = match["type"], known[match["type"]]
    else:
        found.type = _dtype(match["type"]).as_datatype_enum
    if match["count"]:
        found.number_attr, length = match["count"], known.get(match["count"])
        if length is None or length.type != "int":
            raise invalid(f"{match['count']!r} must be an int attribute")
    if length is not None and not length.has_minimum:
        length.has_minimum, length.minimum = True, 1


def _allowed(definition: Any) -> tuple[Any, ...]:
    choices = definition.allowed_values.list
    return (*map(bytes.decode, choices.s), *map(dtypes.from_number, choices.type))


def check_value(definition: Any, value: Any) -> None:
    """Refuse a value that is below the attribute's minimum, or not among its choices."""
    is_list, name = definition.type.startswith("list"), definition.name
    size = len(value) if is_list else value
    if definition.has_minimum and size < definition.minimum:
        what = f"the length of {name}" if is_list else name
        raise invalid(f"{what} must be at least {definition.minimum}; it is {size}")
    allowed = _allowed(definition)
    for member in (value if is_list else [value]) if allowed else ():
        if member not in allowed:
            raise invalid(
                f"{name} must be one of {', '.join(map(repr, allowed))}; it is {member!r}"
            )


class DefinedSignature(Signature):
    """The signature that an OpDef states, if a kernel on NumPy arrays can serve it."""

    def __init__(self, op_def: Any) -> None:
        self._definitions = op_def.attr
        self.attributes = {each.name: _attribute(each) for each in op_def.attr}
        self.inputs = tuple(map(_argument, op_def.input_arg))
        self.outputs = tuple(map(_argument, op_def.output_arg))

    def complete(self, given: Mapping[str, Any]) -> dict[str, Any]:
        attrs = super().complete(given)
        for definition in self._definitions:
            check_value(definition, attrs[definition.name])
        return attrs


def _attribute(definition: Any) -> Attribute:
    if "func" in definition.type:
        raise unimplemented(f"a registered op cannot take a function, as {definition.name} does")
    default = _decoded(definition) if definition.HasField("default_value") else REQUIRED
    if "type" not in definition.type:
        return Attribute(definition.type, default)
    allowed = [each for each in _allowed(definition) or _DATA_TYPES if each in _DATA_TYPES]
    if not allowed:
        raise unimplemented(
            f"a registered op cannot take or give handles, as {definition.name} does"
        )
    return Attribute(definition.type, default, tuple(allowed))


def _argument(definition: Any) -> Argument:
    kind = definition.type_attr or definition.type_list_attr or dtypes.from_number(definition.type)
    if definition.is_ref or (isinstance(kind, DType) and kind not in _DATA_TYPES):
        raise unimplemented(
            f"a registered op cannot take or give references or handles, as {definition.name} does"
        )
    is_list = bool(definition.number_attr or definition.type_list_attr)
    return Argument(definition.name, kind, definition.number_attr or None, is_list, False)
