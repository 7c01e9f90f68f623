"""The activations and normalisations that `math` and `nn` share."""

from typing import Any

from headrace._src.api.casts import cast_dense
from headrace._src.api.integers import known, positive_axis, reduced_axes, swap_with_last
from headrace._src.api.maths.factories import unary
from headrace._src.api.overrides import elementwise, overridable
from headrace._src.base.errors import invalid
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of
from headrace._src.core.tensor import Tensor

sigmoid = unary("sigmoid", "Sigmoid", "1 / (1 + exp(-x)).")


@elementwise
def softplus(features: Any, name: str | None = None) -> Tensor:
    """log(1 + exp(x))."""
    return raw.Softplus(convert(features))


@elementwise
def softsign(features: Any, name: str | None = None) -> Tensor:
    """x / (1 + |x|)."""
    return raw.Softsign(convert(features))


@elementwise
def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """log(sigmoid(x)), without underflow."""
    return -raw.Softplus(-convert(x))


def _along(op: Any, logits: Any, axis: Any) -> Tensor:
    """An op of the last axis, applied to any."""
    logits, axis = convert(logits), -1 if axis is None else known(axis)
    if type(axis) is int and axis == -1:
        return op(logits)
    rank = rank_of(logits)
    if type(axis) is int and type(rank) is int:
        if not -rank <= axis < rank:
            raise invalid(f"the axis must be in [{-rank}, {rank}), got {axis}")
        if axis == rank - 1:
            return op(logits)
    order = swap_with_last(positive_axis(axis, rank), rank)
    result = raw.Transpose(op(raw.Transpose(logits, order)), order)
    result.set_shape(logits.shape)
    return result


@overridable
def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """exp(logits), scaled to sum to 1 along an axis, by default the last."""
    return _along(raw.Softmax, logits, axis)


@elementwise
def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """log(softmax(logits)), without underflow."""
    return _along(raw.LogSoftmax, logits, axis)


def l2_normalize(
    x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None
) -> Tensor:
    """x over its length along these axes. A squared length counts as at least `epsilon`."""
    if axis is not None and dim is not None:
        raise ValueError("dim is the old name of axis: give only one")
    x = convert(x)
    if x.dtype.is_complex:
        squares = raw.Real(x * raw.Conj(x), Tout=x.dtype.real_dtype)
    else:
        squares = raw.Square(x)
    total = raw.Sum(squares, reduced_axes(x, dim if axis is None else axis), keep_dims=True)
    return x * cast_dense(raw.Rsqrt(raw.Maximum.pair(total, epsilon)), x.dtype)
