"""Process-wide metrics: counters, gauges and samplers, with a cell for each set of label values."""

import importlib
import math
import operator
import weakref
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from headrace._src.base import forks
from headrace._src.base.errors import already_exists, invalid, not_found
from headrace._src.base.histograms import LOCK, Distribution, ExplicitBuckets

Key = tuple[str, ...]

_INT64_END = 1 << 63
_metrics: "weakref.WeakValueDictionary[str, Metric]" = weakref.WeakValueDictionary()


class Metric:
    """It is collected until `delete`, or until nothing refers to it or to one of its cells."""

    _kind: ClassVar[str]
    _most_labels: ClassVar[int] = 2

    def __init__(self, name: str, description: str, *labels: str) -> None:
        self._name, self._description, *names = map(_text, (name, description, *labels))
        self._labels = tuple(names)
        if not self._name:
            raise invalid("a metric's name must not be empty")
        if len(labels) > self._most_labels:
            raise ValueError(f"{name!r} may have {self._most_labels} labels, got {len(labels)}")
        if len(set(names)) < len(names):
            raise ValueError(f"the labels of {name!r} must differ, got {names}")
        self._values: dict[Key, Any] = {}
        self._lock = forks.lock()
        with LOCK:
            if _metrics.setdefault(self._name, self) is not self:
                raise already_exists(f"there is a metric named {self._name!r} already")

    def delete(self) -> None:
        """Leave the collection, and free the name."""
        with LOCK:
            if _metrics.get(self._name) is self:
                del _metrics[self._name]

    def _key(self, values: tuple[Any, ...]) -> Key:
        if len(values) != len(self._labels):
            raise ValueError(
                f"{self._name!r} needs a value for each of the labels {list(self._labels)}, "
                f"got {len(values)} values"
            )
        return tuple(map(_text, values))

    def _opened(self, values: tuple[Any, ...]) -> Key:
        """The key of a cell, which exists from now on."""
        if values not in self._values:
            values = self._key(values)
            self._values.setdefault(values, self._initial())
        return values

    def _initial(self) -> Any:
        raise NotImplementedError

    def _snapshot(self) -> dict[Key, Any]:
        return self._values.copy()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name!r}>"


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if not isinstance(value, str):
        raise TypeError(f"a metric's names, labels and text must be strings, got {value!r:.80}")
    return value


class _Cell:
    __slots__ = ("_key", "_metric")

    def __init__(self, metric: Metric, labels: tuple[Any, ...]) -> None:
        self._metric, self._key = metric, metric._opened(labels)

    def value(self) -> Any:
        """What it holds now."""
        return self._metric._values[self._key]


class CounterCell(_Cell):
    __slots__ = ()

    def increase_by(self, value: int) -> None:
        """Add a whole number that is not negative."""
        metric, amount = self._metric, operator.index(value)
        if amount < 0:
            raise invalid(f"the counter {metric._name!r} cannot go down, got {amount}")
        with metric._lock:
            if (total := metric._values[self._key] + amount) >= _INT64_END:
                raise invalid(f"the counter {metric._name!r} must fit an int64, got {total}")
            metric._values[self._key] = total


class Counter(Metric):
    """Whole numbers that start at 0 and only grow."""

    _kind, _initial = "counter", staticmethod(int)

    def get_cell(self, *labels: str) -> CounterCell:
        """The cell for these values of the labels."""
        return CounterCell(self, labels)


class IntGaugeCell(_Cell):
    __slots__ = ()

    def set(self, value: int) -> None:
        """Replace the value."""
        if not -_INT64_END <= (number := int(operator.index(value))) < _INT64_END:
            raise invalid(f"the gauge {self._metric._name!r} must fit an int64, got {number}")
        self._metric._values[self._key] = number


class IntGauge(Metric):
    """The last whole number set, at first 0."""

    _kind, _initial = "int_gauge", staticmethod(int)

    def get_cell(self, *labels: str) -> IntGaugeCell:
        """The cell for these values of the labels."""
        return IntGaugeCell(self, labels)


class BoolGaugeCell(_Cell):
    __slots__ = ()

    def set(self, value: bool) -> None:
        """Replace the value."""
        if value not in (False, True):
            raise TypeError(f"the gauge {self._metric._name!r} holds a bool, got {value!r:.80}")
        self._metric._values[self._key] = bool(value)


class BoolGauge(Metric):
    """The last truth value set, at first False."""

    _kind, _initial = "bool_gauge", staticmethod(bool)

    def get_cell(self, *labels: str) -> BoolGaugeCell:
        """The cell for these values of the labels."""
        return BoolGaugeCell(self, labels)


class StringGaugeCell(_Cell):
    __slots__ = ()

    def set(self, value: str) -> None:
        """Replace the value."""
        self._metric._values[self._key] = _text(value)


class StringGauge(Metric):
    """The last text set, at first empty."""

    _kind, _initial, _most_labels = "string_gauge", staticmethod(str), 4

    def get_cell(self, *labels: str) -> StringGaugeCell:
        """The cell for these values of the labels."""
        return StringGaugeCell(self, labels)


class SamplerCell(_Cell):
    __slots__ = ()

    def add(self, value: float) -> None:
        """Count one value. One that equals a bucket's limit goes in the next bucket."""
        if math.isnan(value):
            raise invalid(f"the sampler {self._metric._name!r} has no bucket for NaN")
        self._metric._values[self._key].add(float(value))

    def value(self) -> Any:
        """A HistogramProto of all the values so far."""
        messages = importlib.import_module("headrace._src.formats.messages")  # A layer above.
        return messages.HistogramProto(**super().value().histogram()._asdict())


class Sampler(Metric):
    """Histograms. `buckets` may also be just the limits."""

    _kind = "sampler"

    def __init__(
        self, name: str, buckets: ExplicitBuckets | Iterable[float], description: str, *labels: str
    ) -> None:
        is_ready = isinstance(buckets, ExplicitBuckets)
        self._buckets: Any = buckets if is_ready else ExplicitBuckets(buckets)  # type: ignore[arg-type]
        super().__init__(name, description, *labels)

    def get_cell(self, *labels: str) -> SamplerCell:
        """The cell for these values of the labels."""
        return SamplerCell(self, labels)

    def _initial(self) -> Distribution:
        return Distribution(self._buckets)

    def _snapshot(self) -> dict[Key, Any]:
        return {key: each.histogram() for key, each in super()._snapshot().items()}


class Collected(NamedTuple):
    """One metric at one moment. `cells` goes from the values of the labels to a cell's value."""

    kind: str
    description: str
    labels: Key
    cells: dict[Key, Any]


def collect() -> dict[str, Collected]:
    """Every metric as it is now, by name."""
    with LOCK:
        found = sorted(_metrics.items())
    return {
        name: Collected(each._kind, each._description, each._labels, each._snapshot())
        for name, each in found
    }


class CounterReader:
    """Reads how much the counter of this name has grown since the reader was made."""

    def __init__(self, name: str) -> None:
        self._name = _text(name)
        # The counter may come later, or be replaced by another of its name, which starts from 0.
        self._starts: weakref.WeakKeyDictionary[Metric, Any] = weakref.WeakKeyDictionary()
        if (counter := self._counter()) is not None:
            self._starts[counter] = counter._snapshot()

    def read(self, *labels: str) -> int:
        """The growth of the cell for these values of the labels."""
        if (counter := self._counter()) is None:
            raise not_found(f"there is no metric named {self._name!r}")
        key = counter._key(labels)
        return counter._snapshot().get(key, 0) - self._starts.get(counter, {}).get(key, 0)

    def _counter(self) -> Metric | None:
        found = _metrics.get(self._name)
        if found is not None and found._kind != Counter._kind:
            raise invalid(f"{self._name!r} must be a counter, got a {type(found).__name__}")
        return found
