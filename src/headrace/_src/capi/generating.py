"""C text from the table: the headers, the shim's one source file and its version script."""

import contextlib
import io
from collections.abc import Mapping
from pathlib import Path

from headrace._src.capi import table
from headrace._src.capi.prototypes import Prototype, wrapped

SHIM = Path(__file__).with_name("shim")
# The symbol version of the library in TensorFlow's wheel, and that of its standalone library.
_VERSION, _OTHER_VERSION = "tensorflow", "VERS_1.0"
EMPTY_VERSIONS = f"{_VERSION} {{}};\n{_OTHER_VERSION} {{}};\n"  # A script that only names them.


def _declared(function: Prototype) -> str:
    return wrapped(f"TF_CAPI_EXPORT extern {function.declaration};")


def _for_cplusplus(*lines: str) -> list[str]:
    return ["#ifdef __cplusplus", *lines, "#endif"]


def header_text(header: table.Header) -> str:
    includes = [name if name[0] == "<" else f'"{name}"' for name in header.includes]
    body = [f"typedef struct {name} {name};" for name in header.handles]
    for entry in header.entries:
        if isinstance(entry, str):
            body.append(f"\n{entry}" if entry.startswith("//") else entry)
        elif not entry.mangled:
            body.append(_declared(entry))
    mangled = [_declared(each) for each in header.modules if each.mangled]
    parts = [
        ["// TensorFlow's C interface as Headrace implements it. Generated: do not edit."],
        [f"#ifndef {header.guard}", f"#define {header.guard}"],
        [f"#include {name}" for name in dict.fromkeys(includes)],
        body and _for_cplusplus('extern "C" {'),
        body,
        body and _for_cplusplus("}"),
        mangled and _for_cplusplus("namespace tensorflow {", *mangled, "}"),
        ["#endif"],
    ]
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def c_string(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    escaped = (chr(x) if 32 <= x < 127 and x not in b'"\\?' else f"\\{x:03o}" for x in data)
    return f'"{"".join(escaped)}"'


def _trampoline(function: Prototype, module: str, has_shortcut: bool) -> str:
    status = next((each.name for each in function.parameters if each.is_status), "NULL")
    arguments = ", ".join(each.name for each in function.parameters)
    call = f"(({function.pointer_type})binding_)({arguments})"
    lines, tried = ["static void* slot_;"], f"shortcut_{function.name}({arguments})"
    if function.result == "void":
        is_forgiving = "Delete" in function.name or status == "NULL"
        ended = (each.name for each in function.parameters if each.mark == "!" and is_forgiving)
        lines += [f"if (!{name}) {{ TF_SetStatus({status}, TF_OK, 0); return; }}" for name in ended]
        shortcut = f"if ({tried}) return;"
        last = f"if (binding_) {call};"
    else:
        shortcut = f"{function.result} result_ = {tried}; if (result_) return result_;"
        last = f"return binding_ ? {call} : ({function.result}){{{function.failure or 0}}};"
    found = f"find_binding(&slot_, {c_string(module)}, {c_string(function.text)}, {status})"
    if has_shortcut:
        lines.append(shortcut)
    lines += [f"void* binding_ = {found};", last]
    return "\n  ".join([f"{function.declaration} {{", *lines]) + "\n}"


def _types_module() -> str:
    """Python that makes cffi's view of the table. Parsing C at each start would take far longer."""
    from cffi import FFI, recompiler

    ffi, text = FFI(), io.StringIO()
    ffi.cdef(table.declarations())
    ffi.set_source("_headrace_types", None)
    with contextlib.redirect_stdout(io.StringIO()):
        recompiler.make_py_source(ffi, "_headrace_types", text)
    return text.getvalue()


def shim_source(python: str, libpython: str, facts: Mapping[str, object]) -> str:
    """`facts` become variables of `bootstrap.py.in`."""
    functions = table.functions()
    facts = {**facts, "TYPES": _types_module(), "HANDLES": sorted(table.handle_types())}
    script = "".join(f"{name} = {value!a}\n" for name, value in facts.items())
    script += (SHIM / "bootstrap.py.in").read_text(encoding="utf-8")
    lines = ["#define _GNU_SOURCE", *(f'#include "{each.path}"' for each in table.headers())]
    texts = {"PYTHON": python, "LIBPYTHON": libpython, "BOOTSTRAP": script}
    texts["TENSORFLOW_VERSION"] = str(facts["TENSORFLOW_VERSION"])
    lines += [f"static const char {name}[] = {c_string(text)};" for name, text in texts.items()]
    # Each function is defined under a private name, so that both versions can be its aliases.
    lines += [f'TF_CAPI_EXPORT {x.declaration} __asm__("own_{x.name}");' for x in functions]
    lines += [f"#include {c_string(path.name)}" for path in sorted(SHIM.glob("*.c"))]
    shortcuts = {name for header in table.headers() for name in header.shortcuts}
    for function, module in functions.items():
        name, symbol = function.name, function.mangled or function.name
        if module != table.IN_C:
            lines.append(_trampoline(function, module, name in shortcuts))
        lines += [
            f'TF_CAPI_EXPORT __typeof__({name}) other_{name} __attribute__((alias("own_{name}")));',
            f'__asm__(".symver own_{name}, {symbol}@@{_VERSION}");',
            f'__asm__(".symver other_{name}, {symbol}@{_OTHER_VERSION}");',
        ]
    return "\n".join(lines) + "\n"


def version_script() -> str:
    listed = " ".join(f"{each.mangled or each.name};" for each in table.functions())
    return (
        f"{_OTHER_VERSION} {{ global: {listed} }};\n{_VERSION} {{ global: {listed} local: *; }};\n"
    )
