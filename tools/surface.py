"""Describes all that is public: modules, classes with their members, signatures, and the command.

A description is `module`, `value`, `attribute`, `class` with its public bases, or `flag` with how
it is parsed; that of a function or a constructor is its parameters, in brackets.
"""

import argparse
import enum
import functools
import importlib
import inspect
import re
from pathlib import Path

import headrace
from headrace._src.cli.main import _parser

# Users get instances of these classes, but cannot import them. Each is named by its source.
RESULTS = {
    "load()": "model.model:Model",
    "load().profile()": "engine.profile:Profile",
    "function()": "function.polymorphic:PolymorphicFunction",
    "function().get_concrete_function()": "function.concrete:ConcreteFunction",
    "compat.v1.wrap_function()": "session.wrapping:WrappedFunction",
    "train.Checkpoint().restore()": "saved.objects.checkpoint:RestoreStatus",
    "train.load_checkpoint()": "api.checkpoints:CheckpointReader",
    "cluster.connect()": "devices.cluster.connecting:Cluster",
    "cluster.connect().workers[]": "devices.cluster.tasks:Worker",
    "saved_model.load()": "saved.reviving.graphs:LoadedGraph",
    "monitoring.collect()[]": "base.monitoring:Collected",
    "monitoring.collect()[].cells[]": "base.histograms:Histogram",
    "extend.register_op()": "base.registration:Registration",
    "extend.register_device()": "devices.custom:DeviceRegistration",
    "extend.register_filesystem()": "fs.registry:FilesystemRegistration",
    "extend.register_tracing_engine(function)": "function.description:TracedFunction",
    **{
        f"monitoring.{kind}().get_cell()": f"base.monitoring:{kind}Cell"
        for kind in ("Counter", "IntGauge", "BoolGauge", "StringGauge", "Sampler")
    },
}
_VERSIONS = ("__version__", "__headrace_version__")
_SPECIAL = "bool call contains enter exit getitem iter len matmul add array dlpack index"


def modules():
    """Each module outside `_src`, by its name below `headrace`, whether or not it is exported."""
    root = Path(headrace.__file__).parent
    for path in sorted(root.rglob("*.py")):
        parts = [
            part for part in path.relative_to(root).with_suffix("").parts if part != "__init__"
        ]
        if not any(part.startswith("_") for part in parts):
            yield ".".join(parts), importlib.import_module(".".join(["headrace", *parts]))


def exported(module):
    if vars(module).get("_leave_out"):
        return []  # Any name below it can be imported, and then shows in it.
    return [name for name in vars(module).get("__all__") or dir(module) if name[0] != "_"]


def strays():
    """What a public module holds but does not export, such as something that it only imported."""
    return sorted(
        f"{module.__name__}.{name}"
        for _, module in list(modules())
        for name, value in list(vars(module).items())
        if name[0] != "_"
        and name not in exported(module)
        and getattr(value, "__name__", None) != f"{module.__name__}.{name}"
    )


def _is_ours(kind):
    return str(kind.__module__).startswith("headrace")  # A message class has None.


def _default(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__
    if type(value).__repr__ is object.__repr__:  # A private marker, which says what None says.
        return "None"
    return " ".join(repr(value.tolist() if hasattr(value, "tolist") else value).split())


def parameters(function, skip=0):
    """They are parted by semicolons, since a default may hold commas."""
    words, before = [], None
    for each in list(inspect.signature(function).parameters.values())[skip:]:
        if before is each.POSITIONAL_ONLY and each.kind is not before:
            words.append("/")
        if each.kind is each.KEYWORD_ONLY and before not in (each.kind, each.VAR_POSITIONAL):
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = "" if each.default is each.empty else f"={_default(each.default)}"
        words.append(stars + each.name + default)
        before = each.kind
    return f"({'; '.join(words + ['/'] * (before is inspect.Parameter.POSITIONAL_ONLY))})"


def assigned(kind):
    """The attributes that a class's own constructor sets."""
    constructor = inspect.unwrap(vars(kind).get("__init__"))
    if not inspect.isfunction(constructor) or constructor.__code__.co_filename.startswith("<"):
        return []
    return re.findall(
        r"self\.(\w+)(?=(?:, self\.\w+)*(?:: [^=\n]+)? = )", inspect.getsource(constructor)
    )


@functools.cache
def _own_members(kind):
    found = dict.fromkeys([*inspect.get_annotations(kind), *assigned(kind)], "attribute")
    for name, member in vars(kind).items():
        if inspect.isfunction(member):
            found[name] = parameters(member, skip=1)
        elif isinstance(member, staticmethod | classmethod) and inspect.isfunction(member.__func__):
            found[name] = parameters(getattr(kind, name))
        else:
            found[name] = "attribute"
    special = [f"__{name}__" for name in _SPECIAL.split()]
    return {
        name: "(...)" if name in special else text  # Python passes these their arguments.
        for name, text in found.items()
        if name[0] != "_" or name in special
    }


def members(kind):
    """What we gave a class and its instances. What other libraries give changes with them."""
    if hasattr(kind, "DESCRIPTOR"):
        return dict.fromkeys(kind.DESCRIPTOR.fields_by_name, "attribute")
    if issubclass(kind, enum.Enum):
        return dict.fromkeys(kind.__members__, "attribute")
    found = {}
    for base in reversed(kind.__mro__):
        found |= _own_members(base) if _is_ours(base) else {}
    return found


def _class(path, kind, public_classes):
    bases = [x for x in kind.__mro__[1:-1] if x in public_classes or x.__module__ == "builtins"]
    yield path, " ".join(["class", *sorted({base.__name__ for base in bases})])
    for name, text in members(kind).items():
        yield f"{path}.{name}", text


def _constructor(kind):
    if not issubclass(kind, enum.Enum):
        for method in (kind.__init__, kind.__new__):
            if inspect.isfunction(method) and _is_ours(kind):
                return parameters(method, skip=1)
    return "()"


def _command(path, parser):
    yield path, "command"
    for place, action in enumerate(parser._get_positional_actions()):
        if isinstance(action, argparse._SubParsersAction):
            for name, below in action.choices.items():
                yield from _command(f"{path} {name}", below)
        else:
            yield from _flag(f"{path} <{place}>", action)
    for action in parser._get_optional_actions():
        for name in {*action.option_strings} - {"-h", "--help"}:
            yield from _flag(f"{path} {name}", action)


def _flag(path, action):
    kind = type(action).__name__.strip("_").removesuffix("Action").lower()
    is_needed = action.required and action.nargs != "*"
    default = "__version__" if action.default == headrace.__version__ else repr(action.default)
    needed = "required" if is_needed else f"default={default}"
    yield path, f"flag {kind} nargs={action.nargs} {needed}"
    for choice in action.choices or ():
        yield f"{path} {choice}", "value"


def describe():
    """The description of each public name."""
    found, values = dict(_command("$ headrace", _parser())), {}
    for path, module in list(modules()):
        found[path or "headrace"] = "module"
        for name in [*exported(module), *(_VERSIONS if module is headrace else ())]:
            value = getattr(module, name)
            if path != "compat.v2" or value is not getattr(headrace, name, None):
                values[f"{path}.{name}".lstrip(".")] = value
    classes = {value for value in values.values() if inspect.isclass(value)}
    for path, value in values.items():
        if inspect.ismodule(value):
            found[path] = "module"
        elif inspect.isclass(value):
            found |= _class(path, value, classes)
            found[f"{path}.__init__"] = _constructor(value)
        elif inspect.isfunction(value) and value.__module__.startswith("absl"):
            found[path] = "(...)"
        elif inspect.isroutine(value) or isinstance(value, functools.partial):
            found[path] = parameters(value)
        else:
            found[path] = "value"
    for path, place in RESULTS.items():
        module, name = place.split(":")
        found |= _class(
            path, getattr(importlib.import_module(f"headrace._src.{module}"), name), classes
        )
    return found
