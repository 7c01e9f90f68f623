"""Write docs/ops.md from the op registry."""

from pathlib import Path

import generated

from headrace._src.base import dtypes
from headrace._src.core import registry
from headrace._src.graph.importer import find_op
from headrace._src.jit import support
from headrace._src.jit.kernels.arithmetic import ELEMENTS
from headrace._src.opkit import types

TARGET = Path(__file__).parent.parent / "docs/ops.md"
GROUPS = {
    "floats": types.FLOATS.allowed,
    "integers": types.INTEGERS.allowed,
    "signed": types.SIGNED.allowed,
    "unsigned": types.UNSIGNED.allowed,
    "complex": types.COMPLEX.allowed,
    "quantized": types.QUANTIZED.allowed,
}
INTRODUCTION = """\
# Ops

<!-- tools/ops_table.py writes this page from the op registry: run `make generate`. -->

Headrace has {count} ops. {compiled} of them compile, and {gradients} have a gradient.
`headrace inspect MODEL` says whether a model needs any other.

- **Dtypes**: what each type attribute may be. An op with none shows the dtypes that it works on.
- **Compiles**: the op can become native code, for {native}.
  Some dtypes, attributes and shapes of such an op still run on its NumPy kernel, as every other op
  does, between the native steps. Ops that leave the graph before it is compiled, such as
  constants, `Shape` and calls, are not marked.

| Group | Dtypes |
|---|---|
{groups}
"""


def names(members):
    return ", ".join(sorted(dtype.name for dtype in members))


def described(allowed):
    left, words = set(allowed), []
    if not left or left >= set(dtypes.ALL_DTYPES):
        return "any"
    if len(absent := set(dtypes.ALL_DTYPES) - left) <= 3:
        return f"any but {names(absent)}"
    for word, members in GROUPS.items():
        if left >= set(members):
            left -= set(members)
            words.append(word)
    return ", ".join(filter(None, [*words, names(left)]))


def dtypes_of(op):
    signature = op.signature
    attributes = [
        f"`{name}`: {described(attribute.allowed)}"
        for name, attribute in signature.attributes.items()
        if attribute.kind in ("type", "list(type)")
    ]
    arguments = (*signature.inputs, *signature.outputs)
    return "; ".join(attributes) or names({argument.type for argument in arguments}) or "none"


def compiles(op):
    return support.has_lowering(op)


def has_gradient(op):
    return registry.gradient_of(op.name) is not None


def page():
    by_family = {}
    for name, family in sorted(registry.families().items(), key=lambda pair: pair[::-1]):
        if op := find_op(name):
            by_family.setdefault(family, []).append(op)
    ops = [op for members in by_family.values() for op in members]
    text = INTRODUCTION.format(
        count=len(ops),
        compiled=sum(map(compiles, ops)),
        gradients=sum(map(has_gradient, ops)),
        native=names(ELEMENTS),
        groups="\n".join(f"| {word} | {names(members)} |" for word, members in GROUPS.items()),
    )
    for family, members in by_family.items():
        text += f"\n## {family}\n\n| Op | Dtypes | Compiles | Gradient |\n|---|---|---|---|\n"
        for op in members:
            marks = " | ".join("yes" if test(op) else "no" for test in (compiles, has_gradient))
            text += f"| `{op.name}` | {dtypes_of(op)} | {marks} |\n"
    return text


if __name__ == "__main__":
    generated.main(__doc__, TARGET, page)
