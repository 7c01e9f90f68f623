"""Buffers, and strided views of them. Reshapes, transposes, slices and windows only make views."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.core.weights import Weight

Axes = list[tuple[int, int]]  # The size and stride of each.


@dataclasses.dataclass(eq=False)
class Buffer:
    """Part of a call's arena or, with `weight`, an array that all calls share.

    A buffer with a `border` is filled once with the border's first item, and then only its
    interior is written. Only buffers with equal borders share memory. Within a nest whose rounds
    run side by side, each thread has its own copy of the buffers that the rounds make.
    """

    dtype: DType
    size: int
    weight: Weight | None = None
    border: tuple[Any, ...] | None = None
    copies: int = 1


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


@dataclasses.dataclass(eq=False)
class Motion:
    """How far a view moves in each round of a nest, in elements."""

    nest: object
    places: Array


class View(NamedTuple):
    """The offset and strides count elements."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    motions: tuple[Motion, ...] = ()

    @staticmethod
    def fresh(dtype: DType, shape: Sequence[int], **details: Any) -> "View":
        buffer = Buffer(dtype, math.prod(shape), **details)
        return View(buffer, 0, tuple(shape), dense_strides(shape))

    def with_axes(self, axes: Iterable[tuple[int, int]], shift: int = 0) -> "View":
        listed = list(axes)
        shape, strides = zip(*listed, strict=True) if listed else ((), ())
        return View(self.buffer, self.offset + shift, shape, strides, self.motions)

    def is_same(self, other: "View") -> bool:
        """Whether a view of the same shape holds the very same elements."""
        mine, theirs = (
            (each.buffer, each.offset, each.motions, [step for n, step in each.axes if n > 1])
            for each in (self, other)
        )
        return mine == theirs

    def moving(self, nest: object, places: Array) -> "View":
        motion = Motion(nest, np.ascontiguousarray(places, np.int32))
        return self._replace(motions=(*self.motions, motion))

    @property
    def axes(self) -> Axes:
        return list(zip(self.shape, self.strides, strict=True))

    @property
    def is_transposed(self) -> bool:
        return (
            bool(self.shape) and all(self.strides) and self.shape[-1] > 1 and self.strides[-1] != 1
        )

    def transposed(self, order: Iterable[int]) -> "View":
        axes = self.axes
        return self.with_axes(axes[axis] for axis in order)

    def broadcast(self, shape: Sequence[int]) -> "View":
        axes = [(1, 0)] * (len(shape) - len(self.shape)) + self.axes
        pairs = zip(shape, axes, strict=True)
        return self.with_axes((size, 0 if own == 1 else stride) for size, (own, stride) in pairs)

    def sliced(self, ranges: Sequence[range]) -> "View":
        pairs = list(zip(ranges, self.strides, strict=True))
        shift = sum(part.start * stride for part, stride in pairs)
        return self.with_axes(((len(part), part.step * stride) for part, stride in pairs), shift)

    def reshaped(self, shape: Sequence[int]) -> "View | None":
        """The same elements in another shape, or None if strides cannot say that."""
        runs = merged(self.axes)
        axes, (left, stride) = [], runs.pop()
        for size in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % size:
                return None
            axes.append((size, stride))
            left, stride = left // size, stride * size
        return self.with_axes(reversed(axes))


def merged_together(*operands: Axes) -> list[Axes]:
    """The fewest axes that visit the same elements, in the same order, in every operand."""
    results: list[Axes] = [[] for _ in operands]
    for column in zip(*operands, strict=True):
        if column[0][0] == 1:
            continue
        pairs = list(zip(results, column, strict=True))
        joins = all(axes and axes[-1][1] == size * stride for axes, (size, stride) in pairs)
        for axes, (size, stride) in pairs:
            axes.append((axes.pop()[0] * size if joins else size, stride))
    return [axes or [(1, 0)] for axes in results]


def merged(axes: Axes) -> Axes:
    return merged_together(axes)[0]


def grouped_axes(view: View, *sizes: int) -> list[Axes] | None:
    """The view's axes in groups with these numbers of elements, if it has such groups."""
    groups, axes = [], merged(view.axes)
    for wanted in sizes:
        group = []
        while wanted > 1:
            size, stride = axes.pop(0)
            if size > wanted and size % wanted == 0:
                axes.insert(0, (size // wanted, stride))
                size, stride = wanted, stride * (size // wanted)
            elif wanted % size:
                return None
            group.append((size, stride))
            wanted //= size
        groups.append(group or [(1, 0)])
    return groups


def offsets(axes: Axes) -> Array:
    """The offset of each element, in order."""
    table = np.zeros(1, np.int32)
    for size, stride in merged(axes):
        table = np.add.outer(table, np.arange(size, dtype=np.int32) * np.int32(stride)).ravel()
    return table
