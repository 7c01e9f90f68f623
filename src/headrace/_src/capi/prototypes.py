"""One function of the table: a C prototype, with marks that say how its arguments cross.

    const int64_t* dims[count]   a list (bytes, of `void` or `char`); `count` is not passed on
    const char* name?            may be null, which gives None; so does a negative count
    TF_Graph* graph!             the call ends this handle; deleting a null one does nothing
    ...) = -1                    the result on failure, if it is not zero
    ...) as _ZN10tensorflow...   the symbol of a C++ function of the namespace `tensorflow`

`TF_Status* status` is not passed on either: it gets what the binding raises.
"""

import re
from typing import NamedTuple

_FUNCTION = re.compile(r"(.+?) (\w+)\((.*)\)(?: = (\S+))?(?: as (\w+))?;")
_PARAMETER = re.compile(r"(.+) (\w+)(?:\[(\w+)\])?([?!]?)")
_CALLBACK = re.compile(r"(.+ \(\*)(\w+)(\)\(.*\))(\??)")
_OUTER_COMMA = re.compile(r", (?![^(]*\))")


class Parameter(NamedTuple):
    type: str
    name: str
    length: str | None = None
    mark: str = ""

    @property
    def declaration(self) -> str:
        if "(*)" in self.type:
            return self.type.replace("(*)", f"(*{self.name})", 1)
        return f"{self.type} {self.name}"

    @property
    def is_status(self) -> bool:
        return (self.type, self.name) == ("TF_Status*", "status")


class Prototype(NamedTuple):
    result: str
    name: str
    parameters: tuple[Parameter, ...]
    failure: str | None
    mangled: str | None
    text: str

    @property
    def declaration(self) -> str:
        listed = ", ".join(each.declaration for each in self.parameters)
        return f"{self.result} {self.name}({listed or 'void'})"

    @property
    def pointer_type(self) -> str:
        return f"{self.result} (*)({', '.join(each.type for each in self.parameters) or 'void'})"


def _parameter(text: str) -> Parameter:
    if match := _CALLBACK.fullmatch(text):
        return Parameter(match[1] + match[3], match[2], None, match[4])
    if match := _PARAMETER.fullmatch(text):
        return Parameter(*match.groups())
    raise ValueError(f"{text!r} is not a type and a name")


def parsed(text: str) -> Prototype:
    if (match := _FUNCTION.fullmatch(text)) is None:
        raise ValueError(f"{text!r} is not a prototype")
    result, name, listed, failure, mangled = match.groups()
    parts = [] if listed == "void" else _OUTER_COMMA.split(listed)
    return Prototype(result, name, tuple(map(_parameter, parts)), failure, mangled, text)


def wrapped(text: str) -> str:
    """A prototype on lines of at most 100 columns, broken only between parameters."""
    lines = [""]
    for part in re.split(r"(?<=,) ", text):
        if lines[-1] and len(lines[-1]) + len(part) >= 100:
            lines.append("   ")
        lines[-1] += f" {part}" if lines[-1] else part
    return "\n".join(lines)


def plain_type(text: str) -> str:
    """The type without its qualifiers."""
    return re.sub(r"const | const", "", text)


def with_numbered_handles(text: str, handles: frozenset[str]) -> str:
    """C text as cffi gets it: a pointer that stands for a Python object is only a number."""
    return re.sub(r"(?:const )?(\w+)\*", lambda x: "uintptr_t" if x[1] in handles else x[0], text)
