"""The table that the headers, the trampolines and the bindings all come from: `tables/*.txt`.

An entry begins at the left margin, and its further lines are indented or begin with `}`.

    @header PATH GUARD    starts a header; several files may add to one, in the order of their names
    @include NAME         `<stddef.h>`, or the PATH of another header
    @handles TYPE ...     opaque types whose pointers stand for Python objects
    @in MODULE            where the next functions are: in `bindings/`, or `c` for `shim/*.c`
    @lacks NAME ...       functions of TensorFlow's header that the library does not have
    @shortcuts NAME ...   functions that try `shortcut_NAME`, in `shim/*.c`, before their binding
    typedef ...;          a type, for the header and for cffi; so are `struct` and `enum`
    #..., //..., static   for the header alone
    anything else         a function: see `prototypes.py`
"""

import dataclasses
import functools
import graphlib
import re
from pathlib import Path

from headrace._src.capi.prototypes import Prototype, parsed, with_numbered_handles

IN_C = "c"
PRIVATE_HEADER = "shim.h"  # What the shim and the bindings share. It is not installed.


@dataclasses.dataclass
class Header:
    path: str
    guard: str
    includes: list[str] = dataclasses.field(default_factory=list)
    handles: list[str] = dataclasses.field(default_factory=list)
    entries: list[str | Prototype] = dataclasses.field(default_factory=list)
    modules: dict[Prototype, str] = dataclasses.field(default_factory=dict)
    lacking: list[str] = dataclasses.field(default_factory=list)
    shortcuts: list[str] = dataclasses.field(default_factory=list)


@functools.cache
def headers() -> list[Header]:
    """Each comes after those that it includes."""
    found: dict[str, Header] = {}
    for path in sorted(Path(__file__).with_name("tables").glob("*.txt")):
        _read(path.read_text(encoding="utf-8"), found)
    order = graphlib.TopologicalSorter({path: each.includes for path, each in found.items()})
    return [found[path] for path in order.static_order() if not path.startswith("<")]


def _read(text: str, found: dict[str, Header]) -> None:
    module = IN_C
    for entry in re.split(r"\n+(?=[^\s}])", text.strip()):
        match entry.split():
            case ["@header", path, guard]:
                header = found.setdefault(path, Header(path, guard))
            case ["@include", *names]:
                header.includes += names
            case ["@handles", *names]:
                header.handles += names
            case ["@in", name]:
                module = name
            case ["@lacks", *names]:
                header.lacking += names
            case ["@shortcuts", *names]:
                header.shortcuts += names
            case _ if entry.startswith(("typedef ", "struct ", "enum ", "static ", "#", "//")):
                header.entries.append(entry)
            case words:
                header.entries.append(function := parsed(" ".join(words).replace("( ", "(")))
                header.modules[function] = module


def functions() -> dict[Prototype, str]:
    """Every function, with the module that has it."""
    return {each: module for header in headers() for each, module in header.modules.items()}


def handle_types() -> frozenset[str]:
    return frozenset(name for header in headers() for name in header.handles)


def declarations() -> str:
    """The types, and the functions that have C linkage, for cffi."""
    types = [
        entry
        for header in headers()
        for entry in header.entries
        if isinstance(entry, str) and entry.startswith(("typedef ", "struct ", "enum "))
    ]
    listed = [f"{each.declaration};" for each in functions() if not each.mangled]
    text = "\n".join(["typedef unsigned char TF_Bool;", *types, *listed])
    text = re.sub(r" TF_BY_DEFAULT\(\w+\)", "", text)  # A member's initial value in C++.
    return with_numbered_handles(text, handle_types())
