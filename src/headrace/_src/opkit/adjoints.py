"""What the gradient rules of windowed, matrix, sparse and random ops share."""

from collections.abc import Mapping
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.opkit.gradients import conjugate, convert, dims_of, shape_of, unbroadcast


def call_with(op: Op, attrs: Mapping[str, Any], *inputs: Any) -> Any:
    """Call an op with those attributes of a related op that it has too, but for the dtypes."""
    own = op.signature.attributes
    shared = {name: attrs[name] for name in own if name in attrs and own[name].kind != "type"}
    return op(*inputs, **shared)


def as_dtype(x: Any, dtype: DType) -> Any:
    return x if x.dtype is dtype else raw.Cast(x, DstT=dtype)


def product(x: Any, y: Any, adj_x: bool = False, adj_y: bool = False) -> Any:
    return raw.BatchMatMulV2(x, y, adj_x=adj_x, adj_y=adj_y)


def adjoint(x: Any) -> Any:
    return conjugate(raw.Einsum([x], equation="...ij->...ji"))


def lower_part(x: Any) -> Any:
    return raw.MatrixBandPart(x, -1, 0)


def upper_part(x: Any) -> Any:
    return raw.MatrixBandPart(x, 0, -1)


def real_part(x: Any) -> Any:
    """In the dtype of `x`."""
    return (x + raw.Conj(x)) * 0.5 if x.dtype.is_complex else x


def size_of(like: Any, axis: int) -> Any:
    """One dimension: an int where it is known, else an int32 scalar."""
    dims = dims_of(like)
    return shape_of(like)[axis] if dims is None or dims[axis] is None else dims[axis]


def identity(size: Any, dtype: DType) -> Any:
    return raw.MatrixDiag(raw.Fill([size], convert(1, dtype)))


def as_number(x: Any, dtype: DType) -> Any:
    """A size or a truth value, known or not, as a scalar of this dtype."""
    if isinstance(x, int):
        return convert(int(x), dtype)
    return as_dtype(as_dtype(x, dtypes.float64), dtype)


def require(condition: Any, message: str) -> None:
    """Refuse a gradient that is not defined: now if the shapes tell, else when it runs."""
    if not isinstance(condition, bool):
        raw.Assert(condition, [message])
    elif not condition:
        raise NotImplementedError(message)


def positions_in(like: Any) -> Any:
    """0, 1, ... along the first axis. An op that only moves values shows, on these, where to."""
    return raw.Range(0, size_of(like, 0), 1)


def moved_back(grad: Any, positions: Any, like: Any) -> Any:
    """The gradient of `like`, of which the rows at `positions` were taken. -1 stands for none."""
    return raw.UnsortedSegmentSum(grad, positions, size_of(like, 0))


def gamma_gradient(grad: Any, alpha: Any, output: Any) -> Any:
    """A sample moves with `alpha` so as to keep its place in the cumulative distribution."""
    shape, sample = as_dtype(alpha, dtypes.float64), as_dtype(output, dtypes.float64)
    inverse_density = raw.Exp(sample + raw.Lgamma(shape) - raw.Xlogy(shape - 1, sample))
    slope = raw.MulNoNan(inverse_density, -raw.IgammaGradA(shape, sample))
    return unbroadcast(grad * as_dtype(slope, grad.dtype), alpha)
