"""Metrics. The functions of each kind differ only in how many labels they take."""

import re
from collections.abc import Callable
from typing import Any

from headrace._src.base import monitoring
from headrace._src.base.histograms import ExponentialBuckets
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import lib

_FOR_ANY_LABELS = re.compile(r"TFE_Monitoring(New|Delete|GetCell)(\w+)\d")


class MetricHandle:
    def __init__(self, kind: str, *arguments: Any) -> None:
        self._metric = getattr(monitoring, kind)(*arguments)
        self._handles = HANDLES[f"TFE_Monitoring{kind}Cell"]
        self._cells: dict[tuple[str, ...], int] = {}

    def cell(self, *labels: str) -> int:
        """Always the same handle for the same labels."""
        if labels not in self._cells:
            added = self._handles.add(self._metric.get_cell(*labels))
            if self._cells.setdefault(labels, added) != added:  # Another thread was first.
                del self._handles[added]
        return self._cells[labels]

    def delete(self) -> None:
        self._metric.delete()
        for number in self._cells.values():
            del self._handles[number]


def __getattr__(name: str) -> Callable[..., Any]:
    if not (match := _FOR_ANY_LABELS.fullmatch(name)):
        raise AttributeError(name)
    if match[1] == "New":
        return lambda *arguments: MetricHandle(match[2], *arguments)
    return MetricHandle.delete if match[1] == "Delete" else MetricHandle.cell


def _replace(buffer: Any, data: bytes) -> None:
    """As in TensorFlow, the buffer need not be empty."""
    if not lib.headrace_fill_buffer(buffer, data, len(data)):
        raise MemoryError


TFE_MonitoringCounterCellIncrementBy = monitoring.CounterCell.increase_by
TFE_MonitoringCounterCellValue = monitoring.CounterCell.value
TFE_MonitoringIntGaugeCellSet = monitoring.IntGaugeCell.set
TFE_MonitoringIntGaugeCellValue = monitoring.IntGaugeCell.value
TFE_MonitoringBoolGaugeCellSet = monitoring.BoolGaugeCell.set
TFE_MonitoringBoolGaugeCellValue = monitoring.BoolGaugeCell.value
TFE_MonitoringStringGaugeCellSet = monitoring.StringGaugeCell.set
TFE_MonitoringSamplerCellAdd = monitoring.SamplerCell.add
TFE_MonitoringNewExponentialBuckets = ExponentialBuckets
TFE_MonitoringNewCounterReader = monitoring.CounterReader
TFE_MonitoringReadCounter0 = TFE_MonitoringReadCounter1 = monitoring.CounterReader.read


def TFE_MonitoringStringGaugeCellValue(cell: monitoring.StringGaugeCell, buffer: Any) -> None:
    _replace(buffer, cell.value().encode(errors="surrogateescape"))


def TFE_MonitoringSamplerCellValue(cell: monitoring.SamplerCell, buffer: Any) -> None:
    _replace(buffer, cell.value().SerializeToString())
