"""Arrays that stay the same from call to call: constants, variables and what follows from them.

A weight is a recipe. It is computed when first wanted, and again after one of its variables has
changed. Equal recipes are one object, so all plans share one folded and packed copy.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.core.variable import VariableState

_SMALL = 64  # Up to this many elements, equal constants are found by content.
_ALIVE: "weakref.WeakValueDictionary[Hashable, Weight]" = weakref.WeakValueDictionary()


def identity_of(array: Array) -> Hashable:
    """A key that two arrays share only if they are equal. Keep the array alive while it is used."""
    if array.size > _SMALL:
        return id(array)
    if array.dtype.hasobject:
        items = tuple(array.flat)
        return (array.shape, items) if all(type(each) is bytes for each in items) else id(array)
    return array.dtype, array.shape, array.tobytes()


class Weight:
    def __init__(
        self,
        compute: Callable[..., Array],
        operands: Sequence["Weight"],
        variables: Sequence[VariableState],
    ) -> None:
        self._compute = compute
        self._operands = operands
        self.variables = variables
        self._kept: tuple[list[int], Array] | None = None

    @staticmethod
    def fixed(array: Array) -> "Weight":
        return _ALIVE.setdefault(identity_of(array), Weight(lambda: array, (), ()))

    @staticmethod
    def of_variable(variable: VariableState) -> "Weight":
        return _ALIVE.setdefault(id(variable), Weight(variable.read, (), (variable,)))

    @staticmethod
    def derived(key: Hashable, compute: Callable[..., Array], *operands: "Weight") -> "Weight":
        """`compute` of the operands' arrays. `key` stands for what `compute` does."""
        variables = tuple(dict.fromkeys(v for operand in operands for v in operand.variables))
        return _ALIVE.setdefault((key, *map(id, operands)), Weight(compute, operands, variables))

    def _current(self) -> Array | None:
        kept = self._kept
        if kept is None or (self.variables and kept[0] != [v.version for v in self.variables]):
            return None
        return kept[1]

    def get(self) -> Array:
        """The array. Only weights asked for here are kept; the steps on the way are not."""
        if (array := self._current()) is None:
            versions = [variable.version for variable in self.variables]
            with np.errstate(all="ignore"):
                array = self._evaluate()
            self._kept = versions, array
        return array

    def _evaluate(self) -> Array:
        done: dict[Weight, Array] = {}
        pending = [self]
        while pending:
            weight = pending[-1]
            if weight in done:
                pending.pop()
            elif (array := weight._current()) is not None:
                done[weight] = array
            elif waiting := [operand for operand in weight._operands if operand not in done]:
                pending += waiting
            else:
                done[weight] = weight._compute(*(done[operand] for operand in weight._operands))
        return done[self]
