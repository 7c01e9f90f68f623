"""Counts of values in buckets."""

import array
import itertools
import math
import operator
import sys
import threading
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from headrace._src.base import forks
from headrace._src.base.errors import invalid

LARGEST = sys.float_info.max
_MOST_BUCKETS = 100_000
_BATCH = 2048

# For all the rare, longer work on metrics.
LOCK = forks.awaited(threading.RLock())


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


class Distribution:
    """A growing histogram. Values are counted in batches, so adding one takes no lock."""

    __slots__ = ("_counted", "_waiting")

    def __init__(self, buckets: ExplicitBuckets) -> None:
        limits = buckets._limits
        self._counted = Histogram(LARGEST, -LARGEST, 0, 0.0, 0.0, limits, (0,) * len(limits))
        self._waiting = array.array("d")

    def add(self, value: float) -> None:
        self._waiting.append(value)
        if len(self._waiting) >= _BATCH:
            self.histogram()

    def histogram(self) -> Histogram:
        with LOCK:
            if values := self._waiting[:]:
                del self._waiting[: len(values)]  # Other threads may have added more since.
                self._counted = _with_values(self._counted, values)
            return self._counted


def _with_values(old: Histogram, waiting: "array.array[float]") -> Histogram:
    values = np.sort(np.frombuffer(waiting))
    ends = [0, *np.searchsorted(values, old.bucket_limit[:-1]).tolist(), len(values)]
    with np.errstate(all="ignore"):
        total, squares = float(values.sum()), float(np.square(values).sum())
    return Histogram(
        min(old.min, float(values[0])),
        max(old.max, float(values[-1])),
        old.num + len(values),
        old.sum + total,
        old.sum_squares + squares,
        old.bucket_limit,
        tuple(map(operator.add, old.bucket, map(operator.sub, ends[1:], ends))),
    )
