"""ApiDefs: descriptions of ops, from which wrappers generate their functions."""

import re
from typing import Any

from headrace._src.base.errors import failed_precondition, invalid
from headrace._src.capi.native import ffi
from headrace._src.capi.values import new_buffer, parse
from headrace._src.formats import messages

_HERE_DOCUMENT = re.compile(r": *<<(\w+)\n(.*?)\n\1\b", re.DOTALL)


class ApiDefMap:
    def __init__(self, op_list: Any) -> None:
        self.definitions = {each.name: _described(each) for each in parse("OpList", op_list).op}
        self.is_read = False


def _described(op_def: Any) -> Any:
    def named(each: Any) -> dict[str, str]:
        return {"name": each.name, "rename_to": each.name, "description": each.description}

    made = messages.ApiDef(
        graph_op_name=op_def.name,
        visibility="VISIBLE",
        endpoint=[{"name": op_def.name}],
        in_arg=map(named, op_def.input_arg),
        out_arg=map(named, op_def.output_arg),
        arg_order=[each.name for each in op_def.input_arg],
        summary=op_def.summary,
        description=op_def.description,
    )
    for each in op_def.attr:
        default = each.default_value if each.HasField("default_value") else None
        made.attr.add(**named(each), default_value=default)
    return made


def _override(base: Any, given: Any) -> None:
    for side in ("in_arg", "out_arg", "attr"):
        known = {each.name: each for each in getattr(base, side)}
        for each in getattr(given, side):
            if each.name not in known:
                raise failed_precondition(
                    f"the op {base.graph_op_name} has no {side} {each.name!r}"
                )
            if side == "attr" and each.HasField("default_value"):
                known[each.name].ClearField("default_value")
            known[each.name].MergeFrom(each)
    if given.arg_order and sorted(given.arg_order) != sorted(base.arg_order):
        raise failed_precondition(f"arg_order must name each input of {base.graph_op_name} once")
    if given.endpoint:
        del base.endpoint[:]
        base.endpoint.extend(given.endpoint)
    base.arg_order[:] = given.arg_order or list(base.arg_order)
    base.visibility, base.summary = (
        given.visibility or base.visibility,
        given.summary or base.summary,
    )
    parts = (
        given.description_prefix,
        given.description or base.description,
        given.description_suffix,
    )
    base.description = "\n".join(filter(None, parts))


TF_NewApiDefMap = ApiDefMap


def TF_ApiDefMapPut(known: ApiDefMap, text: bytes) -> None:
    from google.protobuf import text_encoding, text_format

    if known.is_read:
        raise failed_precondition("an ApiDef map takes no overrides once it has been read")
    plain = _HERE_DOCUMENT.sub(
        lambda x: f': "{text_encoding.CEscape(x[2].encode(), False)}"', text.decode()
    )
    try:
        overrides = text_format.Parse(plain, messages.ApiDefs())
    except text_format.ParseError as error:
        raise invalid(f"the text is not a valid ApiDefs: {error}") from None
    for each in overrides.op:
        if each.graph_op_name in known.definitions:
            _override(known.definitions[each.graph_op_name], each)


def TF_ApiDefMapGet(known: ApiDefMap, name: bytes) -> Any:
    known.is_read = True
    found = known.definitions.get(name.decode())
    return ffi.NULL if found is None else new_buffer(found)
