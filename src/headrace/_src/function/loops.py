"""Traces loops whose state is a list of nested structures."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.composite import Composite, TypeSpec
from headrace._src.core.conversion import convert, convert_beside
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.function.arguments import is_within
from headrace._src.function.branches import as_predicate, merged_layout
from headrace._src.graph import control
from headrace._src.structures import nest
from headrace._src.structures.layout import Layout, check_same, join, split
from headrace._src.structures.shaped_spec import ShapedSpec


class _Variable:
    """One entry of the state: its tensors before the loop, and the shapes that they keep to."""

    def __init__(self, name: str, value: Any, invariant: Any) -> None:
        self.name = name
        leaves, self.layout = split(value, expand=True)
        if any(leaf is None for leaf in leaves):
            raise ValueError(f"{name} must have a value before the loop, got None")
        try:
            self.tensors = list(map(convert, leaves))
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{name} changes in the loop, so it must hold tensors: {error}"
            ) from None
        members = nest.flatten(join(self.layout, self.tensors))
        bounds = [None] * len(members) if invariant is None else nest.flatten(invariant)
        if len(bounds) != len(members):
            raise ValueError(f"{name} needs {len(members)} shape invariants, got {len(bounds)}")
        self.shapes = [
            shape for pair in zip(members, bounds, strict=True) for shape in _shapes(*pair)
        ]
        self._check_shapes(self.tensors, "enters the loop with")
        self.layout = _without_sizes(self.layout)

    def after_step(self, value: Any) -> list[Tensor]:
        leaves, layout = split(value, expand=True)
        try:
            check_same(self.layout, layout, check_types=False)
            pairs = zip(leaves, self.tensors, strict=True)
            tensors = [convert_beside(leaf, before.dtype) for leaf, before in pairs]
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.name} must keep its form in the loop: {error}") from None
        self.layout = merged_layout(self.layout, layout)
        for before, after in zip(self.tensors, tensors, strict=True):
            if before.dtype is not after.dtype:
                raise TypeError(
                    f"{self.name} is {before.dtype.name} before the loop, "
                    f"but {after.dtype.name} after one step"
                )
        self._check_shapes(tensors, "has, after one step,")
        return tensors

    def _check_shapes(self, tensors: Sequence[Tensor], when: str) -> None:
        for tensor, bound in zip(tensors, self.shapes, strict=True):
            if not is_within(tensor.shape, bound):
                raise ValueError(
                    f"{self.name} must keep the shape {bound}, but {when} the shape "
                    f"{tensor.shape}; to let it vary, give it a shape invariant"
                )


def _without_sizes(layout: Layout) -> Layout:
    """A step may change a sparse or ragged tensor's sizes, so its trace must not assume them."""
    if layout is None:
        return None
    detail = layout[1]._without_sizes() if isinstance(layout[1], ShapedSpec) else layout[1]
    return layout[0], detail, tuple(map(_without_sizes, layout[2]))


def _shapes(member: Any, bound: Any) -> list[TensorShape]:
    if isinstance(member, Composite) and not isinstance(bound, TypeSpec):
        specs = member._type_spec._component_specs
        is_open = bound is not None and len(specs) > 1
        return [
            TensorShape([None] * x.shape.rank) if is_open and x.shape else x.shape for x in specs
        ]
    if isinstance(bound, TypeSpec):
        return [spec.shape for spec in bound._component_specs]
    return [member.shape if bound is None else TensorShape(bound)]


def looped(
    condition: Callable[..., Any],
    step: Callable[..., Sequence[Any]],
    initial: Sequence[Any],
    names: Sequence[str],
    invariants: Sequence[Any],
) -> list[Any]:
    """The state once `condition(*state)` is false. An invariant of None means the first shape."""
    variables = list(map(_Variable, names, initial, invariants))
    start = [tensor for variable in variables for tensor in variable.tensors]
    shapes = [shape._dims for variable in variables for shape in variable.shapes]

    def packed(tensors: Sequence[Tensor]) -> list[Any]:
        found = iter(tensors)
        return [join(each.layout, [next(found) for _ in each.tensors]) for each in variables]

    def flat_step(*state: Tensor) -> list[Tensor]:
        pairs = zip(variables, step(*packed(state)), strict=True)
        return [tensor for variable, value in pairs for tensor in variable.after_step(value)]

    test = control.traced(
        "condition", lambda *state: [as_predicate(condition(*packed(state)))], start, shapes
    )
    return packed(control.loop(test, control.traced("step", flat_step, start, shapes), start))
