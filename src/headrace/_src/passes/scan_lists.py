"""What a loop's lists are while it is turned into a scan: tensors with a slice for each item."""

import dataclasses

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.core.spec import Shape, Spec
from headrace._src.graph.ir import Value


class NoPlan(Exception):
    """For these shapes, a part cannot be compiled whole: its loop is no _Scan, say."""


def require(condition: object) -> None:
    if not condition:
        raise NoPlan


@dataclasses.dataclass(eq=False)
class Items:
    """A TensorList or a TensorArray: either no item is set, or all are, as `tensor`."""

    dtype: DType
    length: int
    shape: Shape
    tensor: Value | None = None
    is_array: bool = False  # An array changes in place, and a list never does.
    clears: bool = False
    is_spent: bool = False
    same: Value | None = None  # What every item is, if they are all one value.
    is_zero: bool = False  # Whether every item that is set is zero.

    def filled(self, tensor: Value) -> "Items":
        require(self.tensor is None and tensor.size and tensor.dtype is self.dtype)
        require(tensor.rank and tensor.static[0] == self.length)
        require(Spec(self.dtype, self.shape).admits(tensor.static[1:]))
        target = self if self.is_array else dataclasses.replace(self)
        target.tensor, target.is_zero = tensor, False
        return target

    def unset(self, length: int | None = None) -> "Items":
        return Items(self.dtype, self.length if length is None else length, self.shape)

    def read(self, indices: Array, dtype: DType, shape: Shape = None) -> Value:
        """The tensor to take these items from."""
        require(dtype is self.dtype and not self.is_spent)
        require(indices.size and 0 <= indices.min() <= indices.max() < self.length)
        require(not self.clears or len(np.unique(indices)) == indices.size)
        self.is_spent = self.clears
        if self.tensor is None or not Spec(dtype, shape).admits(self.tensor.static[1:]):
            raise NoPlan
        return self.tensor


@dataclasses.dataclass(eq=False)
class Written:
    """A list after its one write in the round."""

    items: Items  # As they are before the loop, but for their values.
    indices: Array
    item: Value
    source: Items | None  # The list that it was made from. None for one made in the round.


@dataclasses.dataclass(eq=False)
class Popped:
    """A list after the round has taken its last item."""

    source: Items


def last_rounds(written: Written) -> Array:
    """For each item of a list, the last round that writes it."""
    items, indices = written.items, written.indices
    require(0 <= indices.min() <= indices.max() < items.length)
    require(len(indices) == items.length or not items.is_array)
    rounds = np.full(items.length, -1)
    np.maximum.at(rounds, indices, np.arange(len(indices)))
    require(rounds.min() >= 0)
    return rounds
