"""Cells that are made of other cells."""

import hashlib
import itertools
import numbers
from collections.abc import Sequence
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.idioms import known
from headrace._src.api.random.seeded import uniform
from headrace._src.api.v1 import nn
from headrace._src.api.v1.rnn.cells import LSTMStateTuple, RNNCell, batch_shape, check_cell
from headrace._src.api.v1.variable_scopes import variable_scope
from headrace._src.core.registry import raw
from headrace._src.structures import nest
from headrace._src.structures.tensor_array import TensorArray

NAMES_ITS_NODES = True


class MultiRNNCell(RNNCell):
    """A stack of cells, in which each takes the output of the one before."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not cells:
            raise ValueError("there must be at least one cell")
        if not nest.is_nested(cells):
            raise TypeError(f"cells must be a list or a tuple, got {cells!r:.80}")
        if not state_is_tuple and any(nest.is_nested(each.state_size) for each in cells):
            raise ValueError("a cell's state is a tuple, so state_is_tuple must be True")
        self._cells, self._state_is_tuple = cells, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(each.state_size for each in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with scopes.name_scope(f"{type(self).__name__}ZeroState"):
            if not self._state_is_tuple:
                return super().zero_state(batch_size, dtype)
            return tuple(each.zero_state(batch_size, dtype) for each in self._cells)

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        if not self._state_is_tuple:
            sizes = [each.state_size for each in self._cells]
            state = raw.SplitV(state, sizes, 1, num_split=len(sizes))
        elif not nest.is_nested(state) or len(state) < len(self._cells):
            raise ValueError(f"the state must be a tuple with a part for each cell, got {state!r}")
        states = []
        for position, cell in enumerate(self._cells):
            with variable_scope(f"cell_{position}"):
                inputs, after = cell(inputs, state[position])
            states.append(after)
        if self._state_is_tuple:
            return inputs, tuple(states)
        return inputs, raw.ConcatV2(states, 1) if len(states) > 1 else states[0]


class _Wrapper(RNNCell):
    """It opens no scope, so the variables have the same names with it and without."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_cell("cell", cell)
        self.cell = self._cell = cell

    @property
    def state_size(self) -> Any:
        return self.cell.state_size

    @property
    def output_size(self) -> Any:
        return self.cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with scopes.name_scope(f"{type(self).__name__}ZeroState"):
            return self.cell.zero_state(batch_size, dtype)


class ResidualWrapper(_Wrapper):
    """Adds a cell's input to its output, or joins the two with `residual_fn`."""

    def __init__(self, cell: Any, residual_fn: Any = None, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._residual_fn = residual_fn

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        def added(before: Any, after: Any) -> Any:
            after.shape.assert_is_compatible_with(before.shape)
            return before + after

        outputs, state = self.cell(inputs, state, scope=scope)
        if self._residual_fn:
            return self._residual_fn(inputs, outputs), state
        return nest.map_structure(added, inputs, outputs), state


class DeviceWrapper(_Wrapper):
    """Asks for a device for a cell's nodes."""

    def __init__(self, cell: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._device = device

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with scopes.device(self._device):
            return super().zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        with scopes.device(self._device):
            return self.cell(inputs, state, scope=scope)


def _all_but_memory(part: Any) -> Any:
    if isinstance(part, LSTMStateTuple):
        return LSTMStateTuple(False, True)
    return not isinstance(part, TensorArray)


def _chosen_leaves(part: Any, visitor: Any, is_wanted: bool = True) -> list[bool]:
    """For each leaf, whether the visitor lets it and every structure around it through."""
    verdict = is_wanted and visitor(part)
    if not verdict or not nest.is_nested(part):
        return [bool(verdict)] * len(nest.flatten(part))
    members = [part[key] for key in sorted(part)] if isinstance(part, dict) else part
    verdicts = nest.flatten(verdict) if nest.is_nested(verdict) else [True] * len(members)
    pairs = zip(members, verdicts, strict=True)
    return [x for member, each in pairs for x in _chosen_leaves(member, visitor, each)]


class DropoutWrapper(_Wrapper):
    """Dropout on a cell's input, output and state, but never on an LSTM's memory.

    variational_recurrent: a run uses one mask for all steps and the whole batch.
    """

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(cell, dtype=dtype, **kwargs)
        self._visitor, self._seed = dropout_state_filter_visitor or _all_but_memory, seed
        if not callable(self._visitor):
            raise TypeError("dropout_state_filter_visitor must be callable")
        given = {"input": input_keep_prob, "state": state_keep_prob, "output": output_keep_prob}
        self._chances: dict[str, Any] = {}
        for part, chance in given.items():
            chance = known(chance)
            if isinstance(chance, numbers.Real) and not 0 <= float(chance) <= 1:
                raise ValueError(f"{part}_keep_prob must be from 0 to 1, got {chance}")
            if not isinstance(chance, numbers.Real) or chance < 1:
                self._chances[part] = chance
        self._noise: dict[str, list[Any]] = {}
        if variational_recurrent:
            if dtype is None or (input_size is None and "input" in self._chances):
                raise ValueError("variational dropout needs a dtype, and input_size for the input")
            sizes = {"input": input_size, "state": cell.state_size, "output": cell.output_size}
            for part in self._chances:
                self._noise[part] = [
                    uniform(batch_shape(1, size), dtype=dtype, seed=self._seed_for(part, index))
                    for index, size in enumerate(nest.flatten(sizes[part]))
                ]

    @property
    def wrapped_cell(self) -> Any:
        """The cell inside."""
        return self.cell

    def _seed_for(self, part: str, index: int) -> int | None:
        """The seed that TensorFlow gives this mask, so that a seeded program draws the same."""
        if self._seed is None:
            return None
        digest = hashlib.md5(f"{self._seed}{part}_{index}".encode(), usedforsecurity=False)
        return int.from_bytes(digest.digest()[:4], "big") % 2**31

    def _dropped(self, part: str, values: Any) -> Any:
        if (chance := self._chances.get(part)) is None:
            return values
        flat = nest.flatten(values)
        chosen = _chosen_leaves(values, self._visitor) if part == "state" else [True] * len(flat)
        for index, x in itertools.compress(enumerate(flat), chosen):
            if self._noise:
                flat[index] = x / chance * raw.Floor(chance + self._noise[part][index])
                flat[index].set_shape(x.shape)
            else:
                flat[index] = nn.dropout(x, chance, seed=self._seed_for(part, index))
        return nest.pack_sequence_as(values, flat)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        outputs, state = self.cell(self._dropped("input", inputs), state, scope=scope)
        state = self._dropped("state", state)
        return self._dropped("output", outputs), state
