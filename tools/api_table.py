"""Write docs/api.md by comparing the public modules with TensorFlow's."""

import inspect
import textwrap
from pathlib import Path

import generated
from public_api import OUT_OF_SCOPE, modules, public_names, shared

import headrace

TARGET = Path(__file__).parent.parent / "docs/api.md"
TRACING_PROTOCOL = """cast experimental_as_proto experimental_from_proto experimental_type_proto
    flatten from_tensors placeholder_value to_tensors""".split()  # noqa: SIM905
INTRODUCTION = """\
# The TensorFlow API

<!-- tools/api_table.py writes this page by introspection: run `make generate`. -->

With `import headrace as tf`, the names below have the parameters, defaults, result dtypes and
exception classes of TensorFlow {version}. An argument that Headrace does not honour raises
`UnimplementedError`, unless it is only a hint, as `name` is. A name that is not there raises
`AttributeError`.

These modules are out of scope: {out_of_scope}.
Their names can be mentioned, and using one raises an error that says so.

Dtypes, shapes and specs lack the methods that only TensorFlow's own tracer calls, such as
`placeholder_value`; those are not listed.

| Module | There | Not there |
|---|---:|---:|
{counts}
"""


def listed(title, names):
    if not names:
        return ""
    text = f"**{title}:** {', '.join(f'`{name}`' for name in names)}"
    return f"\n{textwrap.fill(text, 100, break_long_words=False)}\n"


def sides(ours, theirs):
    """The names in both, those that only TensorFlow has, and those that only we have."""
    mine, other = ({*public_names(x)} - {*OUT_OF_SCOPE} for x in (ours, theirs))
    return sorted(mine & other), sorted(other - mine), sorted(mine - other)


def missing_members(ours, theirs):
    lines = []
    for name, mine, other in shared(ours, theirs):
        absent = sides(mine, other)[1] if inspect.isclass(other) else []
        if "placeholder_value" in absent:
            absent = [each for each in absent if each not in TRACING_PROTOCOL]
        if absent:
            line = f"- `{name}` lacks {', '.join(f'`{each}`' for each in absent)}"
            lines.append(textwrap.fill(line, 100, subsequent_indent="  ", break_long_words=False))
    return "\n" + "\n".join(lines) + "\n" if lines else ""


def section(path, ours, theirs):
    if path == "tf.raw_ops":
        return f"\n## {path}\n\nEach op in [the table of ops](ops.md) that TensorFlow has here.\n"
    there, absent, own = sides(ours, theirs)
    parts = listed("There", there), listed("Not there", absent), listed("Headrace's own", own)
    return f"\n## {path}\n{''.join(parts)}{missing_members(ours, theirs)}"


def page():
    found = list(modules())
    counts = []
    for path, ours, theirs in found:
        there, absent, _ = sides(ours, theirs)
        if theirs is not None:
            counts.append(
                f"| [`{path}`](#{path.replace('.', '').lower()}) | {len(there)} | {len(absent)} |"
            )
    introduction = INTRODUCTION.format(
        version=headrace.__version__.rpartition(".")[0],
        out_of_scope=", ".join(f"`tf.{name}`" for name in OUT_OF_SCOPE),
        counts="\n".join(counts),
    )
    return introduction + "".join(section(*each) for each in found)


if __name__ == "__main__":
    generated.main(__doc__, TARGET, page)
