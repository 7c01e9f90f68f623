"""The public surface: every name resolves, and takes the parameters that TensorFlow's does."""

import ast
import enum
import inspect
from pathlib import Path

import pytest

import headrace
from headrace._src.core import registry
from tools.public_api import modules, public_names, shared

MODULES = {path: (ours, theirs) for path, ours, theirs in modules()}
# Deliberate additions, after TensorFlow's own.
OUR_PARAMETERS = {"tf.function": {"engine"}, "tf.saved_model.load": {"allow"}}
OUR_PARAMETERS |= {
    "tf.compat.v1.function": {"engine"},
    "tf.compat.v1.saved_model.load_v2": {"allow"},
}
MADE_BY_OPS = {"Tensor"}  # Users never call these classes.


def _plain(default):
    """A default that compares equal across the two libraries."""
    if isinstance(default, enum.Enum):
        return type(default).__name__, default.name
    if inspect.isroutine(default) or inspect.isclass(default):
        return default.__name__
    is_marker = type(default).__repr__ is object.__repr__  # Private; it says what None says.
    is_marker = is_marker or type(default).__name__ == "KeywordRequired"
    return repr(None if is_marker else default)


def _parameters(function, added=()):
    """Each parameter as text, or None if introspection says nothing about them."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None
    words = []
    for each in parameters:
        if each.name in ("self", "cls", "_cls", "instance") or each.name in added:
            continue
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            words.append("*" if each.kind is each.VAR_POSITIONAL else "**")
            continue
        kind = "" if each.kind is each.POSITIONAL_OR_KEYWORD else f" ({each.kind.description})"
        default = "" if each.default is each.empty else f"={_plain(each.default)}"
        words.append(f"{each.name}{default}{kind}")
    return words


def _keywords(function):
    """The names and defaults. An attribute is the same as text or bytes, and as 1 or 1.0."""

    def stored(value):
        if isinstance(value, list | tuple):
            return tuple(map(stored, value))
        if hasattr(value, "tolist") or hasattr(value, "int_val"):  # An array, or a TensorProto.
            return stored(value.tolist() if hasattr(value, "tolist") else list(value.int_val))
        if type(value) is int:
            return repr(float(value))
        return _plain(value.decode() if isinstance(value, bytes) else value)

    return {
        f"{x.name}={stored(x.default)}" for x in inspect.signature(function).parameters.values()
    }


def _differences(path, ours, theirs):
    if inspect.isclass(theirs) and not issubclass(theirs, enum.Enum):
        if theirs.__name__ not in MADE_BY_OPS:
            yield from _differences(f"{path}()", _constructor(ours), _constructor(theirs))
        for name, mine, other in shared(ours, theirs):
            if not inspect.isclass(other):
                yield from _differences(f"{path}.{name}", mine, other)
    elif inspect.isdatadescriptor(theirs) and inspect.isroutine(ours) and callable(ours):
        yield f"{path} is a method, but a property in TensorFlow"
    elif path.startswith("tf.raw_ops."):  # Both take only keywords, whatever TensorFlow's say.
        mine, other = (_keywords(each) for each in (ours, theirs))
        if mine != other:
            yield f"{path} takes {sorted(mine - other)}, but {sorted(other - mine)} in TensorFlow"
    elif callable(theirs) and not inspect.isclass(theirs):
        mine, other = _parameters(ours, OUR_PARAMETERS.get(path, ())), _parameters(theirs)
        if other not in (None, ["*", "**"]) and mine != other:
            yield f"{path} takes {mine}, but {other} in TensorFlow"


def _constructor(kind):
    return kind.__new__ if kind.__init__ is object.__init__ else kind.__init__


@pytest.mark.parametrize("path", [path for path, pair in MODULES.items() if pair[1] is not None])
def test_signatures_are_tensorflows(path):
    found = [
        line
        for name, ours, theirs in shared(*MODULES[path])
        for line in _differences(f"{path}.{name}", ours, theirs)
    ]
    assert not found, "\n".join(found)


def test_each_kind_of_difference_is_seen():
    others = (
        lambda x, z=1: 0,
        lambda x, y=1.0: 0,
        lambda x, y: 0,
        lambda x, *, y=1: 0,
        lambda x: 0,
        property(),
    )
    assert all(any(_differences("f", lambda x, y=1: 0, other)) for other in others)
    assert not any(_differences("f", lambda x, y=1: 0, lambda x, y=1: 1))


@pytest.mark.parametrize("path", MODULES)
def test_every_exported_name_resolves(path):
    module = MODULES[path][0]
    names = public_names(module)
    assert names
    assert [name for name in names if not hasattr(module, name)] == []


def test_every_raw_op_in_the_source_exists():
    named = {
        (node.attr, path.name)
        for path in Path(headrace.__file__).parent.rglob("*.py")
        if "raw." in (text := path.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "raw"
    }
    assert len(named) > 500
    assert sorted(pair for pair in named if registry.find(pair[0]) is None) == []
