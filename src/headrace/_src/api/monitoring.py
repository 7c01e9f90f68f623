"""Reading metrics, the runtime's own among them, and handing them to Prometheus."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from headrace._src.base import runtime_metrics  # noqa: F401  Importing it registers them.
from headrace._src.base.errors import unimplemented
from headrace._src.base.monitoring import Collected, CounterReader, collect
from headrace._src.base.registration import Registration

__all__ = ["CounterReader", "collect", "prometheus_text", "register_prometheus"]

# The endings that Prometheus gives to a metric's series, and the label that it adds.
_ENDINGS = {"counter": ("_total", "_created"), "sampler": ("_bucket", "_count", "_sum", "_created")}
_ADDED_LABEL = {"sampler": "le", "string_gauge": "value"}


def _client() -> Any:
    try:
        import prometheus_client.core
    except ImportError:
        raise unimplemented(
            "exporting metrics needs prometheus-client: install Headrace with its extra `metrics`"
        ) from None
    return prometheus_client


def register_prometheus(registry: Any = None) -> Registration:
    """Show every metric, present and future, in a registry: by default `prometheus_client`'s own.

    Returns a handle that undoes it.
    """
    client, collector = _client(), _Collector()
    registry = client.REGISTRY if registry is None else registry
    registry.register(collector)
    return Registration(lambda: registry.unregister(collector))


def prometheus_text() -> str:
    """Every metric, in Prometheus's text format."""
    return _client().generate_latest(_Collector()).decode()


class _Collector:
    def collect(self) -> Iterator[Any]:
        taken: set[str] = set()
        # The runtime's come first, so that they keep their names.
        for name, metric in sorted(collect().items(), key=lambda x: x[0][:10] != "/headrace/"):
            name = name.removesuffix("_total") if metric.kind == "counter" else name
            yield _family(_claimed(name, _ENDINGS.get(metric.kind, ()), taken), metric)


def _claimed(name: str, endings: tuple[str, ...], taken: set[str]) -> str:
    """A name that Prometheus accepts. One duplicate would make it drop the whole scrape."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    stem = stem if stem[:1].isalpha() else f"_{stem}"
    found, number = stem, 1
    while not taken.isdisjoint(wanted := [found + ending for ending in ("", *endings)]):
        number += 1
        found = f"{stem}_{number}"
    taken.update(wanted)
    return found


def _utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()  # A file's name may hold surrogates.


def _family(name: str, metric: Collected) -> Any:
    core, added = _client().core, _ADDED_LABEL.get(metric.kind, "")
    taken = {added}
    labels = [_claimed(label, (), taken) for label in metric.labels]
    kinds = {"counter": core.CounterMetricFamily, "sampler": core.HistogramMetricFamily}
    family = kinds.get(metric.kind, core.GaugeMetricFamily)(
        name,
        _utf8(metric.description),
        labels=[*labels, added] if metric.kind == "string_gauge" else labels,
    )
    for key, value in sorted(metric.cells.items()):
        values = list(map(_utf8, key))
        if metric.kind == "sampler":
            limits = [*map(repr, value.bucket_limit[:-1]), "+Inf"]
            buckets = zip(limits, itertools.accumulate(value.bucket), strict=True)
            family.add_metric(values, list(buckets), value.sum)
        elif metric.kind == "string_gauge":
            family.add_metric([*values, _utf8(value)], 1)
        else:
            family.add_metric(values, int(value))
    return family
