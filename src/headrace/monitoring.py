"""Counters, gauges and samplers for the whole process, and their export to Prometheus."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.monitoring": "CounterReader collect prometheus_text register_prometheus",
        "base.histograms": "ExplicitBuckets ExponentialBuckets",
        "base.monitoring": "BoolGauge Counter IntGauge Sampler StringGauge",
    },
)
