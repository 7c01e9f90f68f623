"""Takes nested lists, tuples and dicts apart into leaves and a hashable layout, and back."""

import collections
from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any, TypeAlias

from headrace._src.core.composite import Composite, TypeSpec
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_operators import TensorOperators
from headrace._src.core.tensor_shape import TensorSpec

# None for a leaf. Else the container's class, what else it is made from, and its members' layouts.
Layout: TypeAlias = tuple[Any, Any, tuple[Any, ...]] | None

_NEVER_NESTED = {Tensor, int, float, bool, str, bytes, type(None)}


class Aside:
    """What rebuilding needs, and comparing layouts must ignore."""

    def __init__(self, *content: Any) -> None:
        self.content = content

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Aside)

    def __hash__(self) -> int:
        return 0


def opened(value: Any, expand: bool = False) -> tuple[Any, Any, Sequence[Any]] | None:
    """One level of a layout, with the members themselves; None for a leaf."""
    kind = type(value)
    if kind in _NEVER_NESTED or issubclass(kind, TensorOperators):
        return None
    if kind is list or kind is tuple:
        return kind, None, value
    if isinstance(value, Mapping):
        try:
            keys = tuple(sorted(value))
        except TypeError:
            raise TypeError(f"the keys of a dict must be sortable, got {list(value)}") from None
        aside = Aside(tuple(value), getattr(value, "default_factory", None))
        return kind, (keys, aside), [value[key] for key in keys]
    if isinstance(value, range | KeysView | ValuesView | ItemsView):
        return list, None, list(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray | memoryview):
        return kind, None, list(value)
    if hasattr(kind, "__attrs_attrs__"):
        return kind, None, [getattr(value, each.name) for each in kind.__attrs_attrs__]
    if hasattr(kind, "__tf_flatten__"):
        metadata, members = value.__tf_flatten__()
        return kind, metadata, members
    if expand and isinstance(value, Composite):
        return Composite, value._type_spec, value._components
    if expand and isinstance(value, TypeSpec) and not isinstance(value, TensorSpec):
        return Composite, value, value._component_specs
    return None


def closed(kind: Any, detail: Any, members: list[Any]) -> Any:
    """The container that `opened` took apart, with other members."""
    if kind is Composite:
        return detail._from_components(members)
    if issubclass(kind, Mapping):
        keys, aside = detail
        order, factory = aside.content
        found = dict(zip(keys, members, strict=True))
        pairs = {key: found[key] for key in order}
        return kind(factory, pairs) if issubclass(kind, collections.defaultdict) else kind(pairs)
    if hasattr(kind, "__tf_unflatten__"):
        return kind.__tf_unflatten__(detail, tuple(members))
    is_record = hasattr(kind, "_fields") or hasattr(kind, "__attrs_attrs__")
    return kind(*members) if is_record else kind(members)


def split(structure: Any, expand: bool = False) -> tuple[list[Any], Layout]:
    """The leaves in order, and the layout. With `expand`, composite tensors are taken apart too."""
    if type(structure) is Tensor:
        return [structure], None
    if type(structure) is list and all(isinstance(x, TensorOperators) for x in structure):
        return structure.copy(), (list, None, (None,) * len(structure))
    leaves: list[Any] = []

    def visit(value: Any) -> Layout:
        if (level := opened(value, expand)) is None:
            leaves.append(value)
            return None
        return level[0], level[1], tuple(map(visit, level[2]))

    return leaves, visit(structure)


def join(layout: Layout, leaves: Sequence[Any]) -> Any:
    if layout and layout[0] is list and not any(layout[2]) and len(leaves) == len(layout[2]):
        return list(leaves)
    return _joined(layout, iter(leaves))


def _joined(layout: Layout, leaves: Iterator[Any]) -> Any:
    if layout is None:
        return next(leaves)
    return closed(layout[0], layout[1], [_joined(member, leaves) for member in layout[2]])


def check_same(first: Layout, second: Layout, check_types: bool = True) -> None:
    """ValueError if the two nest differently; TypeError if only their containers' classes do."""
    if first is None or second is None:
        if first is not second:
            raise ValueError(f"the structures differ: {sketch(first)} and {sketch(second)}")
        return
    kinds = first[0], second[0]
    is_mapping = [issubclass(kind, Mapping) for kind in kinds]
    if Composite in kinds and type(first[1]) is not type(second[1]):
        raise ValueError(f"the structures differ: {sketch(first)} and {sketch(second)}")
    if check_types and not (all(is_mapping) or _is_same_kind(*kinds)):
        raise TypeError(f"the structures differ: a {kinds[0].__name__} and a {kinds[1].__name__}")
    has_other_keys = check_types and all(is_mapping) and first[1][0] != second[1][0]
    if has_other_keys or len(first[2]) != len(second[2]):
        raise ValueError(f"the structures differ: {sketch(first)} and {sketch(second)}")
    for pair in zip(first[2], second[2], strict=True):
        check_same(*pair, check_types)


def _is_same_kind(first: Any, second: Any) -> bool:
    if hasattr(first, "_fields") and hasattr(second, "_fields"):
        return (first.__name__, first._fields) == (second.__name__, second._fields)
    return first is second


def sketch(layout: Layout) -> str:
    """The layout as messages show it, with a dot for each leaf."""
    if layout is None:
        return "."
    kind, detail, members = layout
    parts = list(map(sketch, members))
    if issubclass(kind, Mapping):
        return f"{{{', '.join(map('{!r}: {}'.format, detail[0], parts))}}}"
    name = type(detail).__name__ if kind is Composite else kind.__name__
    return f"{name}({', '.join(parts)})"
