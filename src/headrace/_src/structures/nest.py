"""Working on every leaf of nested lists, tuples and dicts. A dict's leaves go by sorted key."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.structures.layout import check_same, join, opened, split


def is_nested(seq: Any) -> bool:
    """Whether the value is a container of leaves, and not a leaf."""
    return isinstance(seq, dict) or opened(seq) is not None


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves, in order."""
    return split(structure, expand_composites)[0]


def pack_sequence_as(
    structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False
) -> Any:
    """The same nesting as `structure`, with these leaves."""
    if not is_nested(flat_sequence):
        raise TypeError(f"flat_sequence must be a sequence, got a {type(flat_sequence).__name__}")
    leaves, layout = split(structure, expand_composites)
    if len(leaves) != len(flat_sequence):
        raise ValueError(f"the structure has {len(leaves)} leaves, got {len(flat_sequence)}")
    return join(layout, flat_sequence)


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise ValueError if the two nest differently, and TypeError if their containers differ."""
    check_same(split(nest1, expand_composites)[1], split(nest2, expand_composites)[1], check_types)


def map_structure(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """`func` of the leaves that have the same place in each structure, nested like the first."""
    if not callable(func):
        raise TypeError(f"func must be callable, got {func!r}")
    if not structure:
        raise ValueError("there must be at least one structure")
    check_types, expand = kwargs.pop("check_types", True), kwargs.pop("expand_composites", False)
    if kwargs:
        raise ValueError(f"only check_types and expand_composites may be given, got {min(kwargs)}")
    parts = [split(each, expand) for each in structure]
    for _, layout in parts[1:]:
        check_same(parts[0][1], layout, check_types)
    columns = zip(*(leaves for leaves, _ in parts), strict=True)
    return join(parts[0][1], [func(*leaves) for leaves in columns])
