"""Metrics that are ratios of running totals, which are kept in local variables."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.api.arrays import filling
from headrace._src.api.constants import identity
from headrace._src.api.idioms import all_axes, cast, joined, require
from headrace._src.api.v1.collecting import GraphKeys, add_to_collections
from headrace._src.api.v1.variable_scopes import variable_scope
from headrace._src.api.v1.variables import GraphVariable
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.session.defaults import current_graph

NAMES_ITS_NODES = True
Metric = tuple[Tensor, Tensor]
Total = tuple[Any, Tensor]  # A variable, and its value after this batch.


@contextlib.contextmanager
def metric_scope(name: str | None, default: str) -> Iterator[None]:
    if current_graph() is None:
        raise RuntimeError("TF1's metrics work only in a Graph")
    with variable_scope(name, default):
        yield


def running(name: str, amount: Tensor, shape: Any = ()) -> Total:
    keys = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    variable = GraphVariable(
        lambda: filling.zeros(shape, amount.dtype), False, name=name, collections=keys
    )
    return variable, variable.assign_add(amount)


def kept(value: Tensor, update: Tensor, metrics: Any, updates: Any) -> Metric:
    add_to_collections(metrics or (), value)
    add_to_collections(updates or (), update)
    return value, update


def reported(formula: Callable[..., Any], totals: list[Total], *collections: Any) -> Metric:
    """The formula on the totals as they are, and as they are after the batch."""
    before, after = zip(*totals, strict=True)
    value = identity(formula(*map(convert, before)), "value")
    return kept(value, identity(formula(*after), "update_op"), *collections)


def paired(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    """With one shape. Either may come with one more axis, of size 1, at its end."""
    y, x = convert(labels), convert(predictions)
    if y.ndim is None or x.ndim is None:
        return raw.Reshape(y, raw.Shape(x)), x
    if x.ndim == y.ndim + 1 and x.shape[-1] in (1, None):
        x = raw.Squeeze(x, squeeze_dims=(-1,))
    elif y.ndim - 1 == x.ndim and y.shape[-1] in (1, None):
        y = raw.Squeeze(y, squeeze_dims=(-1,))
    x.shape.assert_is_compatible_with(y.shape)
    return y, x


def weights_for(values: Tensor, weights: Any, dtype: dtypes.DType = dtypes.float32) -> Tensor:
    """A weight for each value. Their axes line up from the first, and not from the last."""
    given, rank = cast(1.0 if weights is None else weights, dtype), raw.Rank(values)
    if given.ndim != 0:
        fits = raw.Equal(raw.Rank(given), 0) | (abs(raw.Rank(given) - rank) <= 1)
        require(fits, "the weights must be a scalar, or have the rank of the values", ValueError)
        given = raw.Reshape(given, joined(raw.Shape(given), raw.Fill([rank], 1))[:rank])
    return raw.BroadcastTo(given, raw.Shape(values))


def total_of(x: Tensor) -> Tensor:
    return raw.Sum(x, all_axes(x))


def _mean(
    values: Any, weights: Any, name: str | None, *collections: Any, finish: Any = lambda x: x
) -> Metric:
    with metric_scope(name, "mean"):
        each = weights_for(x := cast(values, dtypes.float32), weights)
        totals = [running("total", total_of(x * each)), running("count", total_of(each))]
        return reported(lambda *pair: finish(raw.DivNoNan(*pair)), totals, *collections)


def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of all the values."""
    return _mean(values, weights, name, metrics_collections, updates_collections)


def _mean_of(public_name: str, measure: Any, text: str, **finish: Any) -> Any:
    def function(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        each, collections = (
            measure(*paired(labels, predictions)),
            (metrics_collections, updates_collections),
        )
        return _mean(each, weights, name or public_name, *collections, **finish)

    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = text
    return function


accuracy = _mean_of(
    "accuracy", lambda y, x: raw.Equal(cast(x, y.dtype), y), "The share of right predictions."
)
mean_absolute_error = _mean_of(
    "mean_absolute_error", lambda y, x: abs(x - y), "The mean size of the errors."
)
mean_squared_error = _mean_of(
    "mean_squared_error", raw.SquaredDifference, "The mean square of the errors."
)
root_mean_squared_error = _mean_of(
    "root_mean_squared_error",
    raw.SquaredDifference,
    "The root of the mean square of the errors.",
    finish=raw.Sqrt,
)


def mean_relative_error(
    labels: Any,
    predictions: Any,
    normalizer: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean size of the errors over their normalizers, or of 0 where one is 0."""
    y, x = paired(labels, predictions)
    scale, errors = paired(normalizer, abs(y - x))
    collections = metrics_collections, updates_collections
    return _mean(raw.DivNoNan(errors, scale), weights, name or "mean_relative_error", *collections)


def mean_cosine_distance(
    labels: Any,
    predictions: Any,
    dim: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """One less the mean dot product of vectors that have length 1."""
    products = raw.Sum(raw.Mul(*paired(labels, predictions)), dim, keep_dims=True)
    rest = name or "mean_cosine_distance", metrics_collections, updates_collections
    return _mean(products, weights, *rest, finish=lambda x: 1 - x)


def percentage_below(
    values: Any,
    threshold: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share of the values that are below the threshold, from 0 to 1."""
    rest = name or "percentage_below_threshold", metrics_collections, updates_collections
    return _mean(raw.Less(values, threshold), weights, *rest)


def mean_tensor(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean of each element by itself."""
    with metric_scope(name, "mean"):
        each = weights_for(x := cast(values, dtypes.float32), weights)
        shape = x.shape.as_list()
        totals = [running("total_tensor", x * each, shape), running("count_tensor", each, shape)]
        return reported(raw.DivNoNan, totals, metrics_collections, updates_collections)


def _classes(labels: Any, predictions: Any, weights: Any, dtype: dtypes.DType) -> list[Tensor]:
    y, x = (raw.Reshape(cast(each, dtypes.int64), [-1]) for each in (labels, predictions))
    y, x = paired(y, x)
    flat = None if weights is None else raw.Reshape(weights, [-1])
    return [y, x, weights_for(y, flat, dtype)]


def mean_per_class_accuracy(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean of the classes' accuracies. The update gives each class's."""
    with metric_scope(name, "mean_accuracy"):
        y, x, each = _classes(labels, predictions, weights, dtypes.float32)
        amounts = {"total": each, "count": each * cast(raw.Equal(y, x), dtypes.float32)}
        shape = convert([num_classes], dtypes.int64)
        totals = [
            running(key, raw.ScatterNd(y[:, None], amount, shape), [num_classes])
            for key, amount in amounts.items()
        ]
        shares, update = reported(lambda seen, right: raw.DivNoNan(right, seen), totals, (), ())
        value = identity(raw.Mean(shares, 0), "mean_accuracy")
        return kept(value, update, metrics_collections, updates_collections)


def mean_iou(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean intersection over union of the classes seen. The update is the confusion matrix."""
    with metric_scope(name, "mean_iou"):
        y, x, each = _classes(labels, predictions, weights, dtypes.float64)
        shape = [num_classes, num_classes]
        batch = raw.ScatterNd(raw.Pack([y, x], axis=1), each, convert(shape, dtypes.int64))
        matrix, update = running("total_confusion_matrix", batch, shape)
        common = raw.DiagPart(counts := cast(matrix, dtypes.float32))
        union = raw.Sum(counts, 0) + raw.Sum(counts, 1) - common
        seen = total_of(cast(raw.NotEqual(union, 0), dtypes.float32))
        value = identity(raw.DivNoNan(total_of(raw.DivNoNan(common, union)), seen), "mean_iou")
        return kept(value, update, metrics_collections, updates_collections)
