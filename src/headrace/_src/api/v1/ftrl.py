"""The optimiser of TF1's linear models."""

from collections.abc import Sequence
from typing import Any

from headrace._src.api.arrays import filling
from headrace._src.api.v1.optimizers import Optimizer
from headrace._src.core.conversion import convert
from headrace._src.core.tensor import Tensor

NAMES_ITS_NODES = True


class FtrlOptimizer(Optimizer):
    """Follows the regularised leader. With an L1 strength, many weights are exactly zero."""

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float | None = None,
    ) -> None:
        super().__init__(use_locking, name)
        self._l1, self._l2 = l1_regularization_strength, l2_regularization_strength
        self._shrinkage, self._beta = l2_shrinkage_regularization_strength, beta or 0.0
        if min(initial_accumulator_value, self._l1, self._l2, self._shrinkage) < 0:
            raise ValueError("the accumulator's start and the strengths must not be negative")
        if learning_rate_power > 0:
            raise ValueError(f"learning_rate_power must not be above 0, got {learning_rate_power}")
        self._learning_rate, self._power = learning_rate, learning_rate_power
        self._start, self._labels = initial_accumulator_value, (accum_name, linear_name)

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        accumulator, linear = (label or self._name for label in self._labels)
        for each in var_list:
            first = filling.fill(each.shape, convert(self._start, each.dtype))
            self._get_or_make_slot(each, first, "accum", accumulator)
            self._zeros_slot(each, "linear", linear)

    def _dense(self, gradient: Tensor, variable: Any) -> Any:
        rate = self._call_if_callable(self._learning_rate)
        l2 = self._l2 + self._beta / (2 * rate) if self._beta else self._l2
        shrinkage = [self._shrinkage] if self._shrinkage else []
        inputs = [gradient, rate, self._l1, l2, *shrinkage, self._power]
        return self._apply("FtrlV2" if shrinkage else "Ftrl", variable, "accum linear", inputs)
