"""An op's inputs, outputs and attributes: the part of it that TensorFlow calls the OpDef."""

import re
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core.spec import Shape
from headrace._src.core.weights import Weight

REQUIRED: Any = object()


class Body(Protocol):
    """A function attribute, as a kernel receives it."""

    def __call__(self, context: Any, arguments: Sequence[Array], /) -> list[Array]: ...


class Types:
    """The dtypes that a type attribute may take."""

    def __init__(self, *allowed: DType, default: Any = REQUIRED, is_list: bool = False) -> None:
        self.allowed = tuple(dict.fromkeys(allowed))
        self.default_value = default
        self.is_list = is_list

    def __or__(self, other: "Types | DType") -> "Types":
        return Types(*self.allowed, *(other.allowed if isinstance(other, Types) else [other]))

    def __sub__(self, other: "Types | DType") -> "Types":
        removed = other.allowed if isinstance(other, Types) else (other,)
        return Types(*(dtype for dtype in self.allowed if dtype not in removed))

    def default(self, dtype: DType | tuple[DType, ...]) -> "Types":
        return Types(*self.allowed, default=dtype, is_list=self.is_list)

    def listed(self) -> "Types":
        """For an attribute that holds one dtype for each tensor of a list."""
        return Types(*self.allowed, is_list=True)


class Attribute(NamedTuple):
    kind: str  # As TensorFlow spells it, but "bytes" is a string that kernels take undecoded.
    default: Any = REQUIRED
    allowed: tuple[Any, ...] = ()


class Argument(NamedTuple):
    """One input or output: a tensor, or a list of them."""

    name: str
    type: DType | str  # A fixed dtype, or the attribute that holds the dtype or dtypes.
    # The attribute that holds the length of a list with one dtype.
    count: str | None  # type: ignore[assignment]
    is_list: bool
    is_reference: bool  # A TF1 reference. It travels as a resource handle.

    def declared(self, attrs: Mapping[str, Any]) -> tuple[DType, ...]:
        """The dtype of each tensor, as TensorFlow sees it."""
        found = attrs[self.type] if isinstance(self.type, str) else self.type
        if isinstance(found, tuple):
            return found
        return (found,) * (attrs[self.count] if self.count else 1)

    def carried(self, attrs: Mapping[str, Any]) -> tuple[DType, ...]:
        """The dtype of each tensor, as it travels."""
        found = self.declared(attrs)
        return (dtypes.resource,) * len(found) if self.is_reference else found


_KINDS: dict[Any, str] = {
    int: "int",
    float: "float",
    bool: "bool",
    str: "string",
    bytes: "bytes",
    DType: "type",
    Shape: "shape",
    Array: "tensor",
    Body: "func",
    Weight: "weight",
    object: "object",  # Only in internal ops, which no file can name.
}
_ARGUMENT = re.compile(r"\s*(\w+): (Ref\()?(?:(\w+) \* )?(\w+)\)?\s*")
_LONGEST_LIST = 1 << 20


def _attribute_of(annotation: Any, default: Any) -> Attribute:
    if annotation in _KINDS:
        return Attribute(_KINDS[annotation], default)
    members = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return Attribute("string", default, members)
    return Attribute(f"list({_KINDS[members[0]]})", default)


def keywords_of(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of a function's keyword-only parameters."""
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


class Signature:
    """Parsed from text such as `values: N * T, axis: int32 -> output: T`, and from the kernel."""

    def __init__(
        self,
        text: str,
        kernel: Callable[..., Any],
        types: Mapping[str, Types],
        hints: Mapping[str, Any],
    ) -> None:
        attributes = {name: Attribute(_KINDS[type(value)], value) for name, value in hints.items()}
        defaults = kernel.__kwdefaults__ or {}
        for name in keywords_of(kernel):
            if name != "context":
                annotation = kernel.__annotations__[name]
                attributes[name] = _attribute_of(annotation, defaults.get(name, REQUIRED))
        for name, choice in types.items():
            default = defaults.get(name, choice.default_value)
            kind = "list(type)" if choice.is_list else "type"
            attributes[name] = Attribute(kind, default, choice.allowed)
        self.attributes = attributes
        self.inputs, self.outputs = (self._parse(side) for side in text.split("->"))

    def _parse(self, text: str) -> tuple[Argument, ...]:
        arguments = []
        for part in filter(str.strip, text.split(",")):
            match = _ARGUMENT.fullmatch(part)
            assert match, f"cannot read the argument {part!r}"
            name, reference, count, type_name = match.groups()
            if count:
                self.attributes.setdefault(count, Attribute("int"))
            attribute = self.attributes.get(type_name)
            kind = type_name if attribute else dtypes.as_dtype(type_name)
            is_list = bool(count or (attribute and attribute.kind == "list(type)"))
            arguments.append(Argument(name, kind, count, is_list, bool(reference)))
        return tuple(arguments)

    def complete(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """All attributes: the given ones, checked and in one form each, and the defaults."""
        if unknown := given.keys() - self.attributes.keys():
            raise unimplemented(f"the attribute {min(unknown)!r} is not known")
        attrs = {}
        for name, (kind, default, allowed) in self.attributes.items():
            value = given.get(name, default)
            if value is REQUIRED:
                raise invalid(f"the attribute {name!r} is missing")
            attrs[name] = value = _normalised(kind, value)
            for member in (value if kind == "list(type)" else (value,)) if allowed else ():
                if member in allowed:
                    continue
                if isinstance(member, DType):
                    names = ", ".join(dtype.name for dtype in allowed)
                    raise unimplemented(f"{name} may be {names}; got {member.name}")
                raise invalid(f"{name} must be one of {', '.join(allowed)}; got {member!r}")
        for argument in (*self.inputs, *self.outputs):
            if argument.count and not 0 <= attrs[argument.count] <= _LONGEST_LIST:
                count = attrs[argument.count]
                raise invalid(f"{argument.count} must be from 0 to {_LONGEST_LIST}, got {count}")
        return attrs


def _normalised(kind: str, value: Any) -> Any:
    if kind == "float":  # Files hold 32 bits, and kernels on float64 see that rounding.
        return float(np.float32(value))
    if kind == "bytes":
        return value.encode() if isinstance(value, str) else value
    if kind == "shape":
        return None if value is None else tuple(value)
    if kind.startswith("list("):
        return tuple(_normalised(kind[5:-1], member) for member in value)
    return value


def nest(arguments: Iterable[Argument], attrs: Mapping[str, Any], flat: Sequence[Any]) -> list[Any]:
    """One entry for each argument: a tensor, or a list of them."""
    nested, start = [], 0
    for argument in arguments:
        count = len(argument.declared(attrs)) if argument.is_list else 1
        nested.append(list(flat[start : start + count]) if argument.is_list else flat[start])
        start += count
    return nested


def flatten(arguments: Sequence[Argument], result: Any) -> list[Any]:
    """The tensors in what a kernel or rule returns: nothing, one entry, or a tuple of entries."""
    if len(arguments) == 1:
        return list(result) if arguments[0].is_list else [result]
    flat = []
    for argument, entry in zip(arguments, result or (), strict=True):
        flat += list(entry) if argument.is_list else [entry]
    return flat
