"""What a trace depends on in a call's arguments, and whether another call fits it."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core.composite import Composite
from headrace._src.core.conversion import convert
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape, TensorSpec
from headrace._src.opkit import shapes
from headrace._src.state.variable import Variable
from headrace._src.structures.layout import Layout, join, opened, split
from headrace._src.structures.shaped_spec import ShapedSpec


class Held:
    """A Python value that a trace was made for. Objects are held weakly where they can be."""

    def __init__(self, value: Any) -> None:
        self._kind: Any = type(value)
        # By its text, so that NaN equals itself and -0.0 is not 0.0.
        self._plain = repr(value) if isinstance(value, float | complex) else None
        equality: Any = self._kind.__eq__
        self._is_by_identity = isinstance(value, Variable) or equality is object.__eq__
        is_weak = self._is_by_identity and hasattr(value, "__weakref__")
        self.get: Any = weakref.ref(value) if is_weak else lambda: value
        try:
            self._hash = id(value) if self._is_by_identity else hash(self._plain or value)
        except TypeError:  # It could change, and its trace would then be out of date.
            raise TypeError(
                "an argument of a traced function must be a tensor, a nest or hashable; "
                f"got {value!r:.80}"
            ) from None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Held) or self._kind is not other._kind:
            return False
        if self._hash != other._hash:  # One object, but changed since it was traced for.
            return False
        if self._plain:
            return self._plain == other._plain
        mine, theirs = self.get(), other.get()
        return mine is theirs or (not self._is_by_identity and bool(mine == theirs))

    def __hash__(self) -> int:
        return self._hash


class CallType(NamedTuple):
    """The nesting of the arguments, with a TensorSpec or a Held for each leaf."""

    layout: Layout
    leaves: tuple[TensorSpec | Held, ...]

    def admits(self, other: "CallType") -> bool:
        return _same_nesting(self.layout, other.layout) and all(
            map(_admits, self.leaves, other.leaves)
        )

    def with_open_counts(self) -> "CallType":
        """The type that admits any number of values in each sparse or ragged argument."""
        leaves = iter(self.leaves)

        def visit(layout: Layout) -> list[Any]:
            if layout is None:
                return [next(leaves)]
            own = [leaf for member in layout[2] for leaf in visit(member)]
            return layout[1]._component_specs if isinstance(layout[1], ShapedSpec) else own

        return CallType(self.layout, tuple(visit(self.layout)))

    def joined(self, other: "CallType") -> "CallType | None":
        """The narrowest type that admits both, if they differ only in their tensors' sizes."""
        if self.layout != other.layout:
            return None
        leaves: list[Any] = []
        for mine, theirs in zip(self.leaves, other.leaves, strict=True):
            if isinstance(mine, TensorSpec) and isinstance(theirs, TensorSpec):
                if mine.dtype is not theirs.dtype:
                    return None
                leaves.append(TensorSpec(common_shape(mine.shape, theirs.shape), mine.dtype))
            elif mine != theirs:
                return None
            else:
                leaves.append(mine)
        return CallType(self.layout, tuple(leaves))


def common_shape(first: TensorShape, second: TensorShape) -> TensorShape:
    return TensorShape.of(shapes.common_shape(first._dims, second._dims))


def is_within(shape: TensorShape, bound: TensorShape) -> bool:
    """Whether every tensor of `shape` is sure to fit `bound`."""
    return common_shape(shape, bound) == bound


def _admits(mine: Any, theirs: Any) -> bool:
    if isinstance(mine, TensorSpec) and isinstance(theirs, TensorSpec):
        return mine.dtype is theirs.dtype and is_within(theirs.shape, mine.shape)
    return mine == theirs


def _same_nesting(first: Layout, second: Layout) -> bool:
    """As equality, but a composite's shape is left to the leaves and to its spec."""
    if first is None or second is None:
        return first is second
    if first[0] is not second[0] or len(first[2]) != len(second[2]):
        return False
    if first[0] is Composite:
        shapes = [getattr(each[1], "shape", TensorShape(None)) for each in (second, first)]
        if type(first[1]) is not type(second[1]) or not is_within(*shapes):
            return False
    elif first[1] != second[1]:
        return False
    return all(map(_same_nesting, first[2], second[2]))


def type_of(arguments: Any) -> tuple[CallType, list[Any]]:
    """The type, and the leaves with each NumPy array made a tensor."""
    leaves, layout = split(arguments, expand=True)
    kinds: list[Any] = []
    for index, leaf in enumerate(leaves):
        if isinstance(leaf, np.ndarray | np.generic) or _is_foreign_array(leaf):
            leaf = leaves[index] = convert(leaf)
        if isinstance(leaf, Tensor | TensorSpec):
            kinds.append(TensorSpec(leaf.shape, leaf.dtype))
        else:
            kinds.append(Held(leaf))
    return CallType(layout, tuple(kinds)), leaves


def _is_foreign_array(leaf: Any) -> bool:
    return hasattr(leaf, "__array__") and not isinstance(leaf, Tensor | Variable | type)


def conformed(layout: Layout, specs: Sequence[Any], given: Any) -> Any:
    """`given`, with a tensor wherever the layout has a TensorSpec. TypeError if it does not fit."""
    remaining = iter(specs)

    def visit(wanted: Layout, value: Any) -> list[Any]:
        if wanted is None:
            return [_conformed_leaf(next(remaining), value)]
        level = opened(value, expand=True)
        is_same = level is not None and len(level[2]) == len(wanted[2])
        if level is None or not is_same or not _is_like(wanted, level):
            raise TypeError(f"an argument is not nested as the signature is: {value!r:.200}")
        return [leaf for pair in zip(wanted[2], level[2], strict=True) for leaf in visit(*pair)]

    return join(layout, visit(layout, given))


def _is_like(wanted: Any, level: Any) -> bool:
    if Composite in (wanted[0], level[0]):
        shapes = [getattr(each[1], "shape", TensorShape(None)) for each in (wanted, level)]
        return type(wanted[1]) is type(level[1]) and shapes[0].is_compatible_with(shapes[1])
    return wanted[1] == level[1]


def _conformed_leaf(spec: Any, value: Any) -> Any:
    if isinstance(spec, Held):
        if spec != Held(value):
            raise TypeError(f"the function was traced for {spec.get()!r}, got {value!r:.80}")
        return value
    try:
        found = value if isinstance(value, TensorSpec) else convert(value, hint=spec.dtype)
    except ValueError as error:
        raise TypeError(f"an argument must fit {spec}: {error}") from None
    if found.dtype is not spec.dtype or not spec.shape.is_compatible_with(found.shape):
        raise TypeError(f"an argument must fit {spec}, got {TensorSpec(found.shape, found.dtype)}")
    return found
