"""Counts of values in buckets."""

import bisect
import importlib
import itertools
import math
import operator
import os
import sys
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

from headrace._src.base.errors import invalid

LARGEST = sys.float_info.max
_MOST_BUCKETS = 100_000
_BATCH = 256

_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child must not start with a batch half counted.
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


class ExplicitBuckets:
    """Buckets that end just below these rising limits, and one more for all larger values."""

    def __init__(self, limits: Iterable[float]) -> None:
        given = list(map(float, limits))
        if given and given[-1] >= LARGEST:
            given.pop()
        self._limits = (*given, LARGEST)
        for low, high in itertools.pairwise((-math.inf, *self._limits)):
            if not low < high:
                raise invalid(f"bucket limits must be finite and rise, got {high} after {low}")


class ExponentialBuckets(ExplicitBuckets):
    """Buckets whose limits are `scale * growth_factor ** n`, for n below `bucket_count`."""

    def __init__(self, scale: float, growth_factor: float, bucket_count: int) -> None:
        if not (0 < scale < math.inf and growth_factor > 1 and 0 < bucket_count <= _MOST_BUCKETS):
            raise invalid(
                "exponential buckets need a scale above 0, a growth factor above 1 and a count "
                f"from 1 to {_MOST_BUCKETS}, got {scale}, {growth_factor} and {bucket_count}"
            )
        factors = [float(growth_factor)] * (operator.index(bucket_count) - 1)
        super().__init__(itertools.accumulate([float(scale), *factors], operator.mul))


class Histogram(NamedTuple):
    """The fields of a HistogramProto."""

    min: float
    max: float
    num: int
    sum: float
    sum_squares: float
    bucket_limit: tuple[float, ...]
    bucket: tuple[int, ...]

    def message(self) -> Any:
        # Found by name: messages are a layer above.
        messages = importlib.import_module("headrace._src.formats.messages")
        return messages.HistogramProto(**self._asdict())


class Distribution:
    """A growing histogram. Values wait in a list, so that adding one takes no lock."""

    __slots__ = ("_counted", "_waiting")

    def __init__(self, buckets: ExplicitBuckets) -> None:
        limits = buckets._limits
        self._counted = Histogram(LARGEST, -LARGEST, 0, 0.0, 0.0, limits, (0,) * len(limits))
        self._waiting: list[float] = []

    def add(self, value: float) -> None:
        self._waiting.append(value)
        if len(self._waiting) >= _BATCH:
            self.histogram()

    def histogram(self) -> Histogram:
        with _LOCK:
            if values := self._waiting[:]:
                del self._waiting[: len(values)]  # Other threads may have added more since.
                self._counted = _with_values(self._counted, values)
            return self._counted


def _with_values(old: Histogram, values: list[float]) -> Histogram:
    values.sort()
    counts, limits, start = list(old.bucket), old.bucket_limit, 0
    last = len(limits) - 1
    while start < len(values):
        place = bisect.bisect_right(limits, values[start], hi=last)
        end = len(values) if place == last else bisect.bisect_left(values, limits[place], start)
        counts[place] += end - start
        start = end
    return Histogram(
        min(old.min, values[0]),
        max(old.max, values[-1]),
        old.num + len(values),
        sum(values, old.sum),
        sum(map(operator.mul, values, values), old.sum_squares),
        limits,
        tuple(counts),
    )
