"""Weighted losses, which a graph also keeps in a collection."""

from typing import Any

from headrace._src.api.idioms import all_axes, cast, size_at
from headrace._src.api.nn import losses
from headrace._src.api.v1.collecting import GraphKeys, add_to_collection, get_collection
from headrace._src.api.v1.spelling import either
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.session.defaults import current_graph


class Reduction:
    """The ways to turn weighted losses into one."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


_REDUCTIONS = sorted({value for key, value in vars(Reduction).items() if key.isupper()})
_USUAL, _LOSSES = Reduction.SUM_BY_NONZERO_WEIGHTS, GraphKeys.LOSSES


def _total(x: Tensor) -> Tensor:
    return raw.Sum(x, all_axes(x))


def add_loss(loss: Any, loss_collection: str | None = _LOSSES) -> None:
    """Count a loss towards `get_total_loss`. Only a graph keeps it."""
    if loss_collection and current_graph():
        add_to_collection(loss_collection, loss)


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """Weigh and reduce losses. The weights are a scalar, or have the rank of the losses."""
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be one of {_REDUCTIONS}, got {reduction!r}")
    given = convert(losses)
    each, weights = cast(given, dtypes.float32), cast(weights, dtypes.float32)
    if weights.ndim != 0:
        if None not in (weights.ndim, each.ndim) and (
            weights.ndim != each.ndim
            or any(
                w not in (1, n, None) for w, n in zip(weights.shape, each.shape, strict=True) if n
            )
        ):
            raise ValueError(f"weights of shape {weights.shape} do not fit losses of {each.shape}")
        if None in (weights.ndim, each.ndim):  # Broadcasting would line up the wrong axes.
            fits = raw.Equal(raw.Rank(weights), raw.Rank(each)) | raw.Equal(raw.Rank(weights), 0)
            ranks = raw.Reshape(raw.Where([fits]), [1])  # It fails unless they fit.
            weights = weights + cast(ranks[0], dtypes.float32)
        weights = raw.BroadcastTo(weights, raw.Shape(each))
    loss = each * weights
    if reduction != Reduction.NONE:
        loss, ones = _total(loss), raw.OnesLike(each)
        if reduction == Reduction.MEAN:
            loss = raw.DivNoNan(loss, _total(ones * weights))
        elif reduction != Reduction.SUM:
            counted = cast(raw.NotEqual(weights, 0.0), dtypes.float32) if reduction == _USUAL else 1
            loss = raw.DivNoNan(loss, _total(ones * counted))
    add_loss(loss := cast(loss, given.dtype), loss_collection)
    return loss


def _pair(labels: Any, predictions: Any, dtype: Any = dtypes.float32) -> tuple[Tensor, Tensor]:
    if labels is None or predictions is None:
        raise ValueError("both labels and predictions must be given")
    predictions = convert(predictions) if dtype is None else cast(predictions, dtype)
    labels = cast(labels, predictions.dtype)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The size of each error."""
    y, x = _pair(labels, predictions)
    return compute_weighted_loss(abs(x - y), weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The square of each error."""
    y, x = _pair(labels, predictions)
    each = raw.SquaredDifference(x, y)
    return compute_weighted_loss(each, weights, scope, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
) -> Tensor:
    """The mean squared difference between two errors of one example, summed over the batch."""
    y, x = _pair(labels, predictions)
    weights, errors = cast(weights, dtypes.float32), raw.Reshape(x - y, [size_at(x, 0), -1])
    if weights.ndim is None or any(size != 1 for size in weights.shape.as_list()[1:]):
        raise ValueError(f"weights must be a scalar or one for each example, got {weights.shape}")
    weights, count = raw.Reshape(weights, [-1]), cast(size_at(errors, 1), dtypes.float32)
    spread = raw.Sum(raw.Square(errors - raw.Mean(errors, 1, keep_dims=True)), 1)
    add_loss(loss := _total(raw.DivNoNan(2 * spread, count - 1) * weights), loss_collection)
    return loss


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """Half the square of each error up to `delta`, and a straight line beyond."""
    y, x = _pair(labels, predictions)
    near = raw.Minimum(size := abs(x - y), delta)
    each = 0.5 * near * near + delta * (size - near)
    return compute_weighted_loss(each, weights, scope, loss_collection, reduction)


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: float = 1e-07,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross entropy of probabilities."""
    y, x = _pair(labels, predictions)
    each = -y * raw.Log(x + epsilon) - (1 - y) * raw.Log(1 - x + epsilon)
    return compute_weighted_loss(each, weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """How far each logit falls short of 1 for a label of 1, or of -1 for a label of 0."""
    y, x = _pair(labels, logits)
    each = raw.Relu(1 - (2 * y - 1) * x)
    return compute_weighted_loss(each, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: Any = None,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
    dim: Any = None,
) -> Tensor:
    """One less the dot product of vectors that have length 1."""
    if (axis := either("dim", dim, "axis", axis)) is None:
        raise ValueError("the axis must be given")
    y, x = _pair(labels, predictions)
    each = 1 - raw.Sum(x * y, axis, keep_dims=True)
    return compute_weighted_loss(each, weights, scope, loss_collection, reduction)


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross entropy of independent classes. Smoothing moves the labels towards a half."""
    y, x = _pair(multi_class_labels, logits, None)
    y = y * (1 - label_smoothing) + 0.5 * label_smoothing if label_smoothing > 0 else y
    each = losses.sigmoid_cross_entropy_with_logits(y, x)
    return compute_weighted_loss(each, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross entropy of exclusive classes. Smoothing moves the labels towards uniform."""
    y, x = _pair(onehot_labels, logits, None)
    if label_smoothing > 0:
        y = y * (1 - label_smoothing) + label_smoothing / cast(size_at(y, -1), y.dtype)
    each = losses.softmax_cross_entropy_with_logits(raw.StopGradient(y), x)
    return compute_weighted_loss(each, weights, scope, loss_collection, reduction)


def _squeezed_to(x: Tensor, rank: int | None) -> Tensor:
    has_spare = rank is not None and x.ndim == rank + 1 and x.shape[-1] in (1, None)
    return raw.Squeeze(x, squeeze_dims=(-1,)) if has_spare else x


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross entropy for class numbers. Labels and weights may have a last axis of size 1."""
    x = convert(logits)
    rank = None if x.ndim is None else x.ndim - 1
    each = losses.sparse_softmax_cross_entropy_with_logits(_squeezed_to(convert(labels), rank), x)
    weights = _squeezed_to(convert(weights), rank)
    return compute_weighted_loss(each, weights, scope, loss_collection, reduction)


def get_losses(scope: str | None = None, loss_collection: str = _LOSSES) -> list[Any]:
    """The losses that the graph has kept."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Any]:
    """What the variables' regularizers gave."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    """The sum of what the variables' regularizers gave."""
    found = get_regularization_losses(scope)
    return raw.AddN(found) if found else convert(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of the losses that the graph has kept."""
    found = get_losses(scope) + get_regularization_losses(scope) * add_regularization_losses
    if not found:
        raise ValueError("the graph has kept no losses")
    return raw.AddN(found)
