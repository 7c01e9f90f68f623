"""Moving averages of variables and tensors."""

from collections.abc import Iterable
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.arrays import filling
from headrace._src.api.idioms import number
from headrace._src.api.v1 import collecting
from headrace._src.api.v1.optimizers import slot_for
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.registry import raw
from headrace._src.session.defaults import current_graph
from headrace._src.state.variable import Variable

NAMES_ITS_NODES = True


class ExponentialMovingAverage:
    """Keeps a shadow of each value. A variable's starts at its value, and a tensor's at zero."""

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        if zero_debias:
            raise unimplemented("a moving average cannot correct for starting at zero")
        self._decay, self._num_updates, self._name = decay, num_updates, name
        self._shadows: dict[int, tuple[Any, Any]] = {}

    @property
    def name(self) -> str:
        """What the names of the shadows end in."""
        return self._name

    def apply(self, var_list: Iterable[Any] | None = None) -> Any:
        """Move each shadow towards its value. The default is the trainable variables."""
        values = collecting.trainable_variables() if var_list is None else list(var_list)
        for value in values:
            if not value.dtype.is_floating:
                raise TypeError(f"only floats have a moving average, got {value!r}")
            if id(value) not in self._shadows:
                self._shadows[id(value)] = value, self._shadow(value)
        with scopes.name_scope(self._name) as scope:
            decay = number(self._decay, dtypes.float32)
            if self._num_updates is not None:
                count = number(self._num_updates, dtypes.float32)
                decay = raw.Minimum(decay, (1 + count) / (10 + count))
            steps = []
            for value in values:
                change = ((shadow := self.average(value)) - value) * number(1 - decay, value.dtype)
                steps.append(shadow.assign_sub(change, read_value=False))
            return scopes.group(*steps, name=scope)

    def _shadow(self, value: Any) -> Any:
        if not isinstance(value, Variable):
            return slot_for(value, self._name, lambda: filling.zeros(value.shape, value.dtype))
        if current_graph():
            collecting.add_to_collection(collecting.GraphKeys.MOVING_AVERAGE_VARIABLES, value)
        return slot_for(value, self._name, lambda: value)

    def average(self, var: Any) -> Any:
        """The shadow of a value, or None before `apply`."""
        return self._shadows.get(id(var), (None, None))[1]

    def average_name(self, var: Any) -> str:
        """The name under which a checkpoint holds the shadow."""
        if (shadow := self.average(var)) is not None:
            return shadow.name.removesuffix(":0")
        return f"{var.name.removesuffix(':0')}/{self._name}"

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, Any]:
        """A `var_list` for a Saver that gives these variables the values of their shadows."""
        if moving_avg_variables is None:
            moving_avg_variables = collecting.trainable_variables()
            moving_avg_variables += collecting.moving_average_variables()
        found = {self.average_name(each): each for each in moving_avg_variables}
        others = [x for x in collecting.global_variables() if x not in moving_avg_variables]
        return {each.op.name: each for each in others} | found
