"""Traces branches whose results are nested structures."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.composite import Composite
from headrace._src.core.conversion import convert, convert_beside, dtype_within
from headrace._src.core.eager import active_handler
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like, full_dims
from headrace._src.core.tensor import Tensor
from headrace._src.graph import control
from headrace._src.graph.tracing import Trace, refine
from headrace._src.opkit.shapes import common_shape
from headrace._src.structures.layout import Layout, check_same, join, split


class Unused:
    """Stands for a result that nothing will read. It takes the form of another branch's."""


UNUSED: Any = Unused()


def as_predicate(value: Any, what: str = "the condition") -> Tensor:
    tensor = convert(value)
    if tensor.dtype is not dtypes.bool_ or any(
        size not in (1, None) for size in tensor._dims or ()
    ):
        found = f"{tensor.dtype.name} of shape {tensor.shape}"
        raise ValueError(f"{what} must be a bool scalar, got {found}")
    return tensor if tensor._dims == () else raw.Reshape(tensor, [])


def stand_in(like: Tensor) -> Tensor:
    """A tensor that nothing will read, made without reference to `like`."""
    if full_dims(like) is not None and (like.dtype.is_floating or like.dtype.is_integer):
        return filled_like(like, 0)
    tensor = raw.FakeParam(dtype=like.dtype, shape=like._dims)
    refine(tensor, like._dims)
    return tensor


def merged_layout(first: Layout, second: Layout) -> Layout:
    """The first, with what the second knows of its composite tensors."""
    if first is None or second is None:
        return first
    detail = first[1]._merged(second[1]) if first[0] is Composite else first[1]
    return first[0], detail, tuple(map(merged_layout, first[2], second[2]))


class Branches:
    """Trace each branch with `add`, line up their results with `result`, and then `run`."""

    def __init__(self) -> None:
        self._traces: list[Trace] = []
        self._columns: list[list[Any]] = []
        self._layouts: list[tuple[Layout, list[bool]]] = []

    def add(self, function: Callable[[], Any]) -> Any:
        self._traces.append(Trace("branch", active_handler()))
        with self._traces[-1].active():
            return function()

    def result(self, values: Sequence[Any]) -> None:
        """One value from each branch. TypeError or ValueError if they cannot be one result."""
        parts = [None if value is UNUSED else split(value, expand=True) for value in values]
        given = [part for part in parts if part is not None]
        layout = given[0][1]
        for _, other in given[1:]:
            check_same(layout, other, check_types=False)
            if _keys(layout) != _keys(other):
                raise ValueError("the branches must give dicts with the same keys")
            layout = merged_layout(layout, other)
        rows = [[UNUSED] * len(given[0][0]) if part is None else part[0] for part in parts]
        columns = [self._column(leaves) for leaves in zip(*rows, strict=True)]
        self._columns += filter(None, columns)
        self._layouts.append((layout, [not column for column in columns]))

    def _column(self, leaves: Sequence[Any]) -> list[Any]:
        given = [leaf for leaf in leaves if leaf is not UNUSED]
        if all(leaf is None for leaf in given):
            return []
        if any(leaf is None for leaf in given):
            raise ValueError("one branch gives None where another gives a value")
        hint = dtype_within(given)
        column: list[Any] = []
        for trace, leaf in zip(self._traces, leaves, strict=True):
            with trace.active():
                column.append(leaf if leaf is UNUSED else convert_beside(leaf, hint))
        if len(found := {leaf.dtype.name for leaf in column if leaf is not UNUSED}) > 1:
            raise TypeError(f"the branches must agree in dtype, got {' and '.join(sorted(found))}")
        return column

    def run(self, selector: Tensor, is_case: bool = False) -> list[Any]:
        """The value of each result."""
        bodies = [control.Body(trace, []) for trace in self._traces]
        for column in self._columns:
            like = next(leaf for leaf in column if leaf is not UNUSED)
            for body, leaf in zip(bodies, column, strict=True):
                with body.trace.active():
                    body.results.append(stand_in(like) if leaf is UNUSED else leaf)
        tensors = control.branch(selector, bodies, is_case)
        for tensor, column in zip(tensors, self._columns, strict=True):
            refine(tensor, common_shape(*(leaf._dims for leaf in column if leaf is not UNUSED)))
        found = iter(tensors)
        return [
            join(layout, [None if gap else next(found) for gap in gaps])
            for layout, gaps in self._layouts
        ]


def _keys(layout: Layout) -> list[Any]:
    if layout is None:
        return []
    own = [layout[1][0]] if issubclass(layout[0], dict) else []
    return own + [keys for member in layout[2] for keys in _keys(member)]


def chosen(selector: Tensor, functions: Sequence[Callable[[], Any]], is_case: bool = False) -> Any:
    """The result of the function that the selector picks when the trace runs."""
    branches = Branches()
    branches.result([branches.add(function) for function in functions])
    return branches.run(selector, is_case)[0]
