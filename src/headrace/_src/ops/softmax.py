"""Softmax, and the losses that have ops of their own."""

from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, describe, invalid, op, raw
from headrace._src.opkit.gradients import filled_like, unbroadcast
from headrace._src.opkit.shapes import broadcast, merge
from headrace._src.opkit.types import FLOATS, INDEX_64


def _shifted(logits: Array) -> Array:
    return logits - np.maximum.reduce(logits, -1, keepdims=True, initial=-np.inf)


def _row_sums(x: Array) -> Array:
    return np.add.reduce(x, -1, keepdims=True)


def _traced_parts(logits: Any) -> tuple[Any, Any, Any]:
    """The logits less their maximum, the exponentials of those, and each row's total."""
    last = [logits.rank - 1]
    shifted = logits - raw.Max(logits, last, keep_dims=True)
    powers = raw.Exp(shifted)
    return shifted, powers, raw.Sum(powers, last, keep_dims=True)


@op("logits: T -> softmax: T", T=FLOATS, widen=True)
def Softmax(logits: Array) -> Array:
    powers = _shifted(logits)
    np.exp(powers, out=powers)
    powers /= _row_sums(powers)
    return powers


@op("logits: T -> logsoftmax: T", T=FLOATS, widen=True)
def LogSoftmax(logits: Array) -> Array:
    shifted = _shifted(logits)
    shifted -= np.log(_row_sums(np.exp(shifted)))
    return shifted


@Softmax.shape
@LogSoftmax.shape
def _softmax_shape(logits: Spec) -> Shape:
    return logits.at_least(1, "logits")


@Softmax.expand
def _softmax_expand(logits: Any) -> Any:
    _, powers, totals = _traced_parts(logits)
    return powers * (1 / totals)


@LogSoftmax.expand
def _log_softmax_expand(logits: Any) -> Any:
    shifted, _, totals = _traced_parts(logits)
    return shifted - raw.Log(totals)


def _last_sums(x: Any) -> Any:
    return raw.Sum(x, -1, keep_dims=True)


@Softmax.gradient("logits")
def _softmax_gradient(grad: Any, softmax: Any) -> Any:
    return (grad - _last_sums(grad * softmax)) * softmax


@LogSoftmax.gradient("logits")
def _log_softmax_gradient(grad: Any, result: Any) -> Any:
    return grad - _last_sums(grad) * raw.Exp(result)


@op("features: T, labels: T -> loss: T, backprop: T", T=FLOATS, widen=True)
def SoftmaxCrossEntropyWithLogits(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Each row's cross-entropy, and its gradient with respect to the logits."""
    if logits.shape != labels.shape:
        logits, labels = np.broadcast_arrays(logits, labels)
    shifted = _shifted(logits)
    powers = np.exp(shifted)
    totals = _row_sums(powers)
    return np.add.reduce(labels * (np.log(totals) - shifted), -1), powers / totals - labels


@SoftmaxCrossEntropyWithLogits.shape
def _cross_entropy_shape(logits: Spec, labels: Spec) -> tuple[Shape, Shape]:
    shape = Spec(logits.dtype, broadcast(logits.shape, labels.shape)).dims(2, "logits and labels")
    return shape[:1], shape


@SoftmaxCrossEntropyWithLogits.expand
def _cross_entropy_expand(logits: Any, labels: Any) -> Any:
    if logits.static != (shape := broadcast(logits.static, labels.static)):
        logits = raw.BroadcastTo(logits, shape)
    shifted, powers, totals = _traced_parts(logits)
    return raw.Sum(labels * (raw.Log(totals) - shifted), [1]), powers / totals - labels


@op("features: T, labels: Tlabels -> loss: T, backprop: T", T=FLOATS, Tlabels=INDEX_64, widen=True)
def SparseSoftmaxCrossEntropyWithLogits(logits: Array, labels: Array) -> tuple[Array, Array]:
    """As SoftmaxCrossEntropyWithLogits, with each row's label given as a class number."""
    rows, classes = logits.shape
    if np.count_nonzero(outside := labels.astype(np.uint64) >= classes):  # Negative ones wrap.
        raise invalid(f"labels must be in [0, {classes}), got {labels[outside][0]}")
    chosen = np.arange(0, rows * classes, classes) + labels
    shifted = _shifted(logits)
    powers = np.exp(shifted, order="C")
    totals = _row_sums(powers)
    powers /= totals
    powers.ravel()[chosen] -= 1
    return np.log(totals.ravel()) - shifted.take(chosen), powers


@SparseSoftmaxCrossEntropyWithLogits.shape
def _sparse_cross_entropy_shape(logits: Spec, labels: Spec) -> tuple[Shape, Shape]:
    rows, classes = logits.dims(2, "logits")
    rows = merge(rows, labels.dims(1, "labels")[0], "the batch sizes of logits and labels")
    if classes == 0:
        raise invalid(f"logits must have a class, got shape {describe(logits.shape)}")
    return (rows,), (rows, classes)


@SparseSoftmaxCrossEntropyWithLogits.expand
def _sparse_cross_entropy_expand(logits: Any, labels: Any) -> Any:
    classes = np.arange(logits.static[1], dtype=np.int32)
    checked = raw.GatherV2(classes, raw.Reshape(labels, [-1, 1]), 0)  # Refuses a bad label.
    is_chosen = raw.Equal(checked, classes)
    shifted, powers, totals = _traced_parts(logits)
    loss = raw.Sum(raw.SelectV2(is_chosen, raw.Log(totals) - shifted, 0), [1])
    return loss, powers / totals - raw.Cast(is_chosen, DstT=logits.dtype)


@SoftmaxCrossEntropyWithLogits.gradient("features", takes_none=True)
@SparseSoftmaxCrossEntropyWithLogits.gradient("features", takes_none=True)
def _logits_gradient(grad: Any, grad_backprop: Any, features: Any, backprop: Any) -> Any:
    """As in TensorFlow, each row of labels is taken to sum to one."""
    direct = None if grad is None else raw.ExpandDims(grad, -1) * backprop
    if grad_backprop is not None:
        curvature = _softmax_gradient(grad_backprop, Softmax(features))
        direct = curvature if direct is None else direct + curvature
    return unbroadcast(direct, features)


@SoftmaxCrossEntropyWithLogits.gradient("labels")
def _labels_gradient(grad: Any, features: Any, like_labels: Any, like_backprop: Any) -> Any:
    """As in TensorFlow, nothing reaches the labels through the second output."""
    logits = features + filled_like(like_backprop, 0)
    return unbroadcast(raw.ExpandDims(-grad, -1) * LogSoftmax(logits), like_labels)


@op("t: T -> output: T", T=FLOATS, widen=True)
def L2Loss(x: Array) -> Array:
    """Half the sum of the squares."""
    return np.add.reduce(np.square(x), None) * 0.5


L2Loss.shape(lambda x: ())
L2Loss.expand(lambda x: raw.Sum(x * x, [*range(x.rank)]) * 0.5)


L2Loss.gradient("t")(lambda grad, t: t * grad)
