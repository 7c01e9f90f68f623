"""Metrics of yes-or-no predictions, from the counts of the four outcomes."""

from typing import Any

from headrace._src.api import scopes
from headrace._src.api.idioms import cast, require
from headrace._src.api.v1.collecting import last_effect
from headrace._src.api.v1.metrics.means import (
    Metric,
    Total,
    metric_scope,
    paired,
    reported,
    running,
    total_of,
    weights_for,
)
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

NAMES_ITS_NODES = True
# The label and the prediction of each.
_OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}
_TINY, _SMALL = 1e-7, 1e-6  # TensorFlow's guards against dividing by zero, which show in results.


def _weighed(outcome: str, y: Tensor, x: Tensor, weights: Tensor) -> Tensor:
    label, prediction = _OUTCOMES[outcome]
    return cast(raw.Equal(y, label) & raw.Equal(x, prediction), dtypes.float32) * weights


def _count(outcome: str, labels: Any, predictions: Any, weights: Any) -> Total:
    y, x = paired(cast(labels, dtypes.bool_), cast(predictions, dtypes.bool_))
    return running("count", total_of(_weighed(outcome, y, x, weights_for(x, weights))))


def _counts(outcomes: Any, labels: Any, predictions: Any, cuts: Any, weights: Any) -> list[Total]:
    """For each outcome, its count at each threshold. A score above one is a yes."""
    y, x = paired(cast(labels, dtypes.bool_), cast(predictions, dtypes.float32))
    is_share = raw.All(raw.Reshape((x >= 0) & (x <= 1), [-1]), 0)
    raw.Assert(is_share, ["the predictions must be from 0 to 1"])
    with scopes.control_dependencies([last_effect()]):
        y, x, each = (raw.Reshape(z, [1, -1]) for z in (y, x, weights_for(x, weights)))
    is_yes = x > raw.Reshape(convert(list(cuts), dtypes.float32), [-1, 1])
    return [running(z, raw.Sum(_weighed(z, y, is_yes, each), 1), [len(cuts)]) for z in outcomes]


def _share(part: Tensor, rest: Tensor, guard: float = _TINY) -> Tensor:
    return raw.DivNoNan(part, part + rest + guard)


def _metrics(public_name: str, text: str, *outcomes: str) -> tuple[Any, Any]:
    """The count of one outcome, or its share of two: of yes-or-no predictions, and of scores."""
    is_share, outcomes = bool(outcomes), outcomes or (public_name,)

    def plain(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        def counted(outcome: str) -> Total:
            with metric_scope(None if is_share else "", outcome):
                return _count(outcome, labels, predictions, weights)

        with metric_scope(name, public_name):
            formula: Any = (lambda *pair: _share(*pair, guard=0.0)) if is_share else convert  # type: ignore[misc]
            totals = list(map(counted, outcomes))
            return reported(formula, totals, metrics_collections, updates_collections)

    def at_thresholds(
        labels: Any,
        predictions: Any,
        thresholds: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with metric_scope(name, at_thresholds.__name__ if is_share else public_name):
            totals = _counts(outcomes, labels, predictions, thresholds, weights)
            formula: Any = _share if is_share else convert
            return reported(formula, totals, metrics_collections, updates_collections)

    plain.__name__ = plain.__qualname__ = public_name
    at_thresholds.__name__ = at_thresholds.__qualname__ = f"{public_name}_at_thresholds"
    plain.__doc__, at_thresholds.__doc__ = f"{text}.", f"{text}, at each threshold."
    return plain, at_thresholds


true_positives, true_positives_at_thresholds = _metrics("true_positives", "How often yes was right")
true_negatives, true_negatives_at_thresholds = _metrics("true_negatives", "How often no was right")
false_positives, false_positives_at_thresholds = _metrics(
    "false_positives", "How often yes was wrong"
)
false_negatives, false_negatives_at_thresholds = _metrics(
    "false_negatives", "How often no was wrong"
)
precision, precision_at_thresholds = _metrics(
    "precision", "The share of yeses that were right", "true_positives", "false_positives"
)
recall, recall_at_thresholds = _metrics(
    "recall", "The share of true labels that were found", "true_positives", "false_negatives"
)


def _evenly(count: int) -> list[float]:
    return [step / (count - 1) for step in range(1, count - 1)]


def _area_under_interpolated(hits: Tensor, misses: Tensor, _: Tensor, alarms: Tensor) -> Tensor:
    """Between two thresholds the counts are linear, so that precision is not (Davis, Goadrich)."""
    yeses, gained = hits + alarms, hits[:-1] - hits[1:]
    slope = raw.DivNoNan(gained, raw.Relu(yeses[:-1] - yeses[1:]))
    growth = raw.SelectV2((yeses[:-1] > 0) & (yeses[1:] > 0), yeses[:-1] / yeses[1:], 1)
    strips = slope * (gained + (hits[1:] - slope * yeses[1:]) * raw.Log(growth))
    return total_of(raw.DivNoNan(strips, raw.Relu(hits[1:] + misses[1:])))


def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Any = None,
) -> Metric:
    """The area under the "ROC" or the "PR" curve, as a sum of strips between thresholds."""
    heights = {"minoring": raw.Minimum, "majoring": raw.Maximum}
    heights |= dict.fromkeys(["trapezoidal", "careful_interpolation"], lambda a, b: (a + b) / 2)
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be 'ROC' or 'PR', got {curve!r}")
    if summation_method not in heights:
        raise ValueError(f"summation_method must be one of {[*heights]}, got {summation_method!r}")

    def area(hits: Tensor, misses: Tensor, rejections: Tensor, alarms: Tensor) -> Tensor:
        found = _share(hits + _SMALL, misses, 0.0)
        if curve == "ROC":
            x, y = _share(alarms, rejections, _SMALL), found
        elif summation_method == "careful_interpolation":
            return _area_under_interpolated(hits, misses, rejections, alarms)
        else:
            x, y = found, _share(hits + _SMALL, alarms, 0.0)
        return total_of((x[:-1] - x[1:]) * heights[summation_method](y[:-1], y[1:]))

    with metric_scope(name, "auc"):
        inner = _evenly(num_thresholds) if thresholds is None else sorted(thresholds)
        totals = _counts(_OUTCOMES, labels, predictions, [-_TINY, *inner, 1 + _TINY], weights)
        return reported(area, totals, metrics_collections, updates_collections)


def sensitivity_at_specificity(
    labels: Any,
    predictions: Any,
    specificity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The sensitivity at the lowest threshold whose specificity is nearest to the one given."""
    require(0 <= specificity <= 1, "specificity must be from 0 to 1", ValueError)

    def formula(hits: Tensor, misses: Tensor, rejections: Tensor, alarms: Tensor) -> Tensor:
        return _share(hits, misses)[raw.ArgMin(abs(_share(rejections, alarms) - specificity), 0)]

    with metric_scope(name, "sensitivity_at_specificity"):
        cuts = [-_TINY, *_evenly(num_thresholds), 1 + _TINY]
        totals = _counts(_OUTCOMES, labels, predictions, cuts, weights)
        return reported(formula, totals, metrics_collections, updates_collections)


def specificity_at_sensitivity(
    labels: Any,
    predictions: Any,
    sensitivity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The specificity at the highest threshold whose sensitivity is nearest to the one given."""
    require(0 <= sensitivity <= 1, "sensitivity must be from 0 to 1", ValueError)

    def formula(hits: Tensor, misses: Tensor, rejections: Tensor, alarms: Tensor) -> Tensor:
        nearest = raw.ArgMin(abs(_share(hits, misses) - sensitivity)[::-1], 0)
        return _share(rejections, alarms)[::-1][nearest]

    with metric_scope(name, "specificity_at_sensitivity"):
        cuts = [-_TINY, *_evenly(num_thresholds), 1 - _TINY]
        totals = _counts(_OUTCOMES, labels, predictions, cuts, weights)
        return reported(formula, totals, metrics_collections, updates_collections)
