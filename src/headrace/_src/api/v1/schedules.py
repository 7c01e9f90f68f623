"""Learning rates that fall with the step. Run eagerly, each gives a function of no arguments."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from headrace._src.api.idioms import number
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


def _schedule(function: Function) -> Function:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        rate = functools.partial(function, *args, **kwargs)
        return rate() if current_trace() else rate

    return wrapper  # type: ignore[return-value]


def _alike(learning_rate: Any, global_step: Any, *others: Any) -> list[Tensor]:
    if global_step is None:
        raise ValueError("a decay needs a global_step")
    rate = convert(learning_rate)
    return [rate, *(number(each, rate.dtype) for each in (global_step, *others))]


@_schedule
def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """Multiplied by `decay_rate` every `decay_steps`."""
    rate, step, period, factor = _alike(learning_rate, global_step, decay_steps, decay_rate)
    return rate * factor ** (raw.Floor(step / period) if staircase else step / period)


@_schedule
def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """Multiplied by `exp(-decay_rate)` every `decay_steps`."""
    rate, step, period, speed = _alike(learning_rate, global_step, decay_steps, decay_rate)
    return rate * raw.Exp(-speed) ** (raw.Floor(step / period) if staircase else step / period)


@_schedule
def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """Divided by a number that grows from 1 by `decay_rate` every `decay_steps`."""
    rate, step, period, growth = _alike(learning_rate, global_step, decay_steps, decay_rate)
    return rate / (1 + growth * (raw.Floor(step / period) if staircase else step / period))


@_schedule
def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Any:
    """Falls to `end_learning_rate`. With `cycle`, the end moves on whenever it is passed."""
    rate, step, period, end, power = _alike(
        learning_rate, global_step, decay_steps, end_learning_rate, power
    )
    if cycle:
        period *= raw.Maximum(raw.Ceil(step / period), 1)
    return (rate - end) * (1 - raw.Minimum(step, period) / period) ** power + end


@_schedule
def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Falls along half a cosine to `alpha` times its start."""
    rate, step, period, alpha = _alike(learning_rate, global_step, decay_steps, alpha)
    wave = 0.5 * (1 + raw.Cos(math.pi * (raw.Minimum(step, period) / period)))
    return rate * ((1 - alpha) * wave + alpha)


@_schedule
def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Half a cosine again and again, each `t_mul` times as long and `m_mul` times as high."""
    rate, step, first, longer, higher, floor = _alike(
        learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha
    )
    done, is_steady = step / first, raw.Equal(longer, number(1, rate.dtype))
    grown = raw.Floor(raw.Log(1 - done * (1 - longer)) / raw.Log(longer))
    restarts = raw.SelectV2(is_steady, raw.Floor(done), grown)
    before = raw.SelectV2(is_steady, restarts, (1 - longer**restarts) / (1 - longer))
    wave = 0.5 * higher**restarts * (1 + raw.Cos(math.pi * ((done - before) / longer**restarts)))
    return rate * ((1 - floor) * wave + floor)


@_schedule
def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Any:
    """A falling line, raised by `alpha`, times a cosine, plus `beta`."""
    rate, step, period, waves, alpha, beta = _alike(
        learning_rate, global_step, decay_steps, num_periods, alpha, beta
    )
    done = raw.Minimum(step, period) / period
    return rate * ((alpha + 1 - done) * 0.5 * (1 + raw.Cos(2 * math.pi * waves * done)) + beta)


@_schedule
def piecewise_constant(x: Any, boundaries: Any, values: Any, name: str | None = None) -> Any:
    """The value whose position is the number of boundaries below `x`."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(f"{len(boundaries)} boundaries need one more value, got {len(values)}")
    step, choices = convert(x), convert_alike(*values)
    chosen = choices[0]
    for boundary, value in zip(boundaries, choices[1:], strict=True):
        chosen = raw.SelectV2(step > convert(boundary, hint=step.dtype), value, chosen)
    return chosen
