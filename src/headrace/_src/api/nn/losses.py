"""Losses that are computed from logits without overflow."""

import math
from typing import Any

from headrace._src.api.idioms import (
    all_axes,
    cast,
    known,
    moved_last,
    require,
    size_at,
    widened,
)
from headrace._src.api.overrides import elementwise
from headrace._src.base.errors import invalid
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import dims_of, full_dims, shape_of
from headrace._src.core.tensor import Tensor


def _of_one_shape(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError("both labels and logits must be given")
    labels, logits = convert(labels), convert(logits)
    if dims_of(labels) != dims_of(logits) and not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(
            f"labels and logits must have one shape, got {labels.shape} and {logits.shape}"
        )
    return labels, logits


def _as_rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else raw.Reshape(x, [-1, size_at(x, -1)])


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return raw.L2Loss(t)


def softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, axis: int = -1, name: str | None = None
) -> Tensor:
    """The cross entropy between distributions along `axis` and the softmax of the logits."""
    logits = convert(logits)
    scores = widened(logits)
    labels = cast(labels, scores.dtype)
    if axis not in (-1, None):
        scores, labels = moved_last(scores, axis), moved_last(labels, axis)
    loss = raw.SoftmaxCrossEntropyWithLogits(_as_rows(scores), _as_rows(labels))[0]
    if scores.ndim != 2 or labels.ndim != 2 or dims_of(scores) != dims_of(labels):
        loss = raw.Reshape(loss, shape_of(scores)[:-1])
    return cast(loss, logits.dtype)


def sparse_softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """Minus the log of the softmax along the last axis, at each label."""
    labels, logits = convert(labels), convert(logits)
    wanted, dims = dims_of(labels), dims_of(logits)
    if dims == ():
        raise ValueError("logits must have an axis of classes, got a scalar")
    if dims is not None and wanted != dims[:-1] and not labels.shape.is_compatible_with(dims[:-1]):
        raise ValueError(
            "labels must have the shape of logits less its last axis, "
            f"got {labels.shape} and {logits.shape}"
        )
    if dims is not None and len(dims) == 2:
        loss = raw.SparseSoftmaxCrossEntropyWithLogits(widened(logits), labels)[0]
        return cast(loss, logits.dtype)
    if full_dims(labels) is None or full_dims(logits) is None:
        agree = raw.Equal(shape_of(labels), shape_of(logits)[:-1])
        require(agree, "labels must have the shape of logits less its last axis")
    rows, flat = _as_rows(widened(logits)), raw.Reshape(labels, [-1])
    loss = raw.SparseSoftmaxCrossEntropyWithLogits(rows, flat)[0]
    return cast(raw.Reshape(loss, shape_of(labels)), logits.dtype)


@elementwise
def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """The cross entropy of each label with the sigmoid of its logit."""
    labels, x = _of_one_shape(labels, logits)
    # Choices, not relu and abs, so that the gradient is right at zero too.
    zero = convert(0, x.dtype)
    is_high = x >= zero
    softened = raw.Log1p(raw.Exp(raw.SelectV2(is_high, -x, x)))
    return raw.SelectV2(is_high, x, zero) - x * labels + softened


def weighted_cross_entropy_with_logits(
    labels: Any, logits: Any, pos_weight: Any, name: str | None = None
) -> Tensor:
    """The sigmoid cross entropy, with its term for positive labels multiplied by `pos_weight`."""
    labels, x = _of_one_shape(labels, logits)
    weight = 1 + labels * (convert(pos_weight, hint=labels.dtype) - 1)
    return (1 - labels) * x + weight * (raw.Log1p(raw.Exp(-raw.Abs(x))) + raw.Relu(-x))


def log_poisson_loss(
    targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """Minus the Poisson log likelihood. The full loss adds Stirling's estimate of log(targets!)."""
    counts, log_rate = _of_one_shape(targets, log_input)
    loss = raw.Exp(log_rate) - log_rate * counts
    if not compute_full_loss:
        return loss
    stirling = counts * raw.Log(counts) - counts + 0.5 * raw.Log(2 * math.pi * counts)
    return loss + raw.SelectV2((counts >= 0) & (counts <= 1), convert(0, loss.dtype), stirling)


def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Tensor:
    """The weighted sum of the losses over the size of the batch."""
    losses = convert(per_example_loss)
    if sample_weight is not None:
        losses = cast(_weighted(losses, convert(sample_weight)), losses.dtype)
    size = size_at(losses, 0) if global_batch_size is None else known(global_batch_size)
    if isinstance(size, float) or (isinstance(size, Tensor) and not size.dtype.is_integer):
        raise TypeError(f"global_batch_size must be an integer, got {global_batch_size}")
    if isinstance(size, Tensor) and size.ndim:
        raise invalid(f"global_batch_size must be a scalar, got the shape {size.shape}")
    require(size >= 0, "global_batch_size must not be negative")
    return raw.DivNoNan(raw.Sum(losses, all_axes(losses)), cast(size, losses.dtype))


def _weighted(losses: Tensor, weights: Tensor) -> Tensor:
    """Weights may have one last axis more or less than the losses."""
    if weights.ndim and losses.ndim is not None:
        if weights.ndim == losses.ndim + 1:
            weights = raw.Squeeze(weights, squeeze_dims=(-1,))
        elif weights.ndim == losses.ndim - 1:
            weights = raw.ExpandDims(weights, -1)
    scores = widened(losses)
    return scores * cast(weights, scores.dtype)


def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    """The sum of the losses over the number of replicas, which is one."""
    losses = convert(regularization_loss)
    return raw.Sum(losses, all_axes(losses)) / 1
