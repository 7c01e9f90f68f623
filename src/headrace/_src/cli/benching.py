"""`headrace bench`."""

import time
from argparse import Namespace
from collections.abc import Callable

import numpy as np

from headrace._src.base import limits, settings
from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.base.durations import duration
from headrace._src.base.errors import invalid
from headrace._src.base.progress import progress
from headrace._src.cli import terminal
from headrace._src.cli.opening import dense_spec, open_model, read_feeds
from headrace._src.cli.placing import caller
from headrace._src.core.spec import Spec
from headrace._src.model.model import Model

_WARM_UP_CALLS = 3  # By default, small work is compiled on its third call.
_FEWEST_TIMED_CALLS = 3
_SECONDS_BETWEEN_UPDATES = 0.1


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def steady_times(call: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    with progress("timing", seconds) as advance:
        start = shown = now = time.perf_counter()
        while len(times) < _FEWEST_TIMED_CALLS or now < start + seconds:
            times.append(timed(call))
            if (now := time.perf_counter()) - shown > _SECONDS_BETWEEN_UPDATES:
                advance(now - shown)
                shown = now
    return times


def feeds_to_time(options: Namespace, model: Model) -> dict[str, Array]:
    feeds = read_feeds(options, model)
    if options.input:
        return feeds
    return {key: _made_up(key, dense_spec(key, spec)) for key, spec in model.inputs.items()}


def execute(options: Namespace) -> None:
    start = time.perf_counter()
    model = open_model(options)
    loading = time.perf_counter() - start
    call = caller(options, model, feeds_to_time(options, model))
    first, *warm_up = (timed(call) for _ in range(1 + _WARM_UP_CALLS))
    times = steady_times(call, options.seconds)
    low, median, high = map(duration, np.percentile(times, [10, 50, 90]))
    split = f"loading {duration(loading)}, first call {duration(first)}"
    spread = f"median of {len(times):,} calls; 80% took from {low} to {high}"
    terminal.say_table(
        [
            ("first result", duration(loading + first), split),
            ("warm-up", duration(sum(warm_up)), f"the next {_WARM_UP_CALLS} calls together"),
            ("steady call", median, spread),
            ("threads", str(settings.thread_count()), f"compiling: {settings.compile_mode()}"),
        ]
    )


def _made_up(name: str, spec: Spec) -> Array:
    """Something to time the model on, where its size leaves no doubt but for the batch."""
    held = numpy_dtype(spec.dtype)
    if spec.shape is None or None in spec.shape[1:] or held.hasobject:
        raise invalid(f"no value can be made up for {name!r}, of {spec}; give --input NAME=VALUE")
    shape = tuple(1 if size is None else size for size in spec.shape)
    limits.check_tensor_size(shape, held.itemsize)
    what = "random numbers from 0 to 1" if spec.dtype.is_floating else "zeros"
    terminal.note(f"{name}: {Spec(spec.dtype, shape)} of {what}, as there is no --input")
    if spec.dtype.is_floating:
        return np.random.default_rng(0).random(shape, np.float32).astype(held)
    return np.zeros(shape, held)
