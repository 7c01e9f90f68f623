"""Elementary functions of one element, and the ops that give their derivatives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, op, raw
from headrace._src.opkit.elementwise import for_floats, unary
from headrace._src.opkit.gradients import (
    add_gradients,
    conjugate,
    filled_like,
    no_gradients,
    reshaped_like,
)
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import FLOATS, INEXACT, NUMBERS, SIGNED

unary("Neg", np.negative, INEXACT | SIGNED)
unary("Abs", np.abs, FLOATS | SIGNED)
unary("Square", np.square, NUMBERS, expand=lambda x: x * x)
unary("Sqrt", np.sqrt, INEXACT)
unary("Rsqrt", lambda x: 1 / np.sqrt(x), INEXACT, expand=lambda x: 1 / raw.Sqrt(x))
unary("Reciprocal", lambda x: 1 / x, INEXACT, expand=lambda x: 1 / x)
unary("Inv", lambda x: 1 / x, INEXACT, expand=lambda x: 1 / x)

unary("Floor", np.floor, FLOATS)
unary("Ceil", np.ceil, FLOATS)
unary("Round", lambda x: x if x.dtype.kind == "i" else np.rint(x), FLOATS | SIGNED)
unary("Rint", np.rint, FLOATS, expand=lambda x: raw.Round(x))

unary("Exp", np.exp, INEXACT)
unary("Expm1", np.expm1, INEXACT)
unary("Log", np.log, INEXACT)

unary("Sin", np.sin, INEXACT)
unary("Cos", np.cos, INEXACT)
unary("Tan", np.tan, INEXACT)
unary("Asin", np.arcsin, INEXACT)
unary("Acos", np.arccos, INEXACT)
unary("Atan", np.arctan, INEXACT)
unary("Sinh", np.sinh, INEXACT)
unary("Cosh", np.cosh, INEXACT)
unary("Tanh", np.tanh, INEXACT)
unary("Asinh", np.arcsinh, INEXACT)
unary("Acosh", np.arccosh, INEXACT)
unary("Atanh", np.arctanh, INEXACT)


def _sigmoid(x: Array) -> Array:
    result = np.asarray(-x)
    np.exp(result, out=result)
    result += 1
    return np.divide(1, result, out=result)


def _log1p(x: Array) -> Array:
    if x.dtype.kind != "c":
        return np.log1p(x)
    result = np.asarray(np.log1p(x))  # NumPy adds 1 first, which rounds a small real part away.
    near = np.log1p(x.real * (x.real + 2) + x.imag * x.imag) / 2
    result.real = np.where(np.abs(x) < 0.5, near, result.real)
    return result


def _sign(x: Array) -> Array:
    if x.dtype.kind != "c":
        return np.sign(x)
    return np.where(x == 0, 0, x / np.abs(x))  # NumPy 1 gives the sign of the real part.


def _sign_expand(x: Any) -> Any:
    if x.dtype.is_complex:
        return None
    return raw.SelectV2(x > 0, 1, raw.SelectV2(x < 0, -1, raw.Abs(x)))


unary("Log1p", _log1p, INEXACT)
unary("Sigmoid", _sigmoid, INEXACT)
unary("Sign", _sign, INEXACT | SIGNED, expand=_sign_expand)


def _derivative_shape(y: Spec, dy: Spec) -> Shape:
    merge(y.size, dy.size, "the sizes of y and dy")  # TensorFlow asks no more than this.
    return y.shape


def _derivative(
    name: str, slope: Callable[[Any], Any], bend: Callable[..., Any], *, has_pole: bool = False
) -> None:
    """Define the op that scales dy by a function's slope, given in terms of its result y.

    bend: from y and a factor, that factor times the derivative of `slope`.
    has_pole: a zero in dy stays zero where the slope is not finite. In TensorFlow these ops,
    and not the others, also conjugate a complex y.
    """

    def kernel(y: Array, dy: Array) -> Array:
        dy = dy.reshape(y.shape)
        if not has_pole:
            return dy * slope(y)
        return np.where(dy == 0, 0, dy * slope(y.conj() if y.dtype.kind == "c" else y))

    def expand(y: Any, dy: Any) -> Any:
        if dy.static != y.static:
            return None
        return raw.MulNoNan(slope(y), dy) if has_pole else slope(y) * dy

    defined = op("y: T, dy: T -> z: T", name=name, T=INEXACT, widen=True)(kernel)
    defined.shape(_derivative_shape)
    defined.expand(for_floats(expand))
    defined.gradient("dy")(
        lambda grad, y, like_dy: reshaped_like(defined(conjugate(y), grad), like_dy)
    )

    @defined.gradient("y")
    def y_gradient(grad: Any, y: Any, dy: Any) -> Any:
        scale = grad * conjugate(reshaped_like(dy, y))
        return bend(conjugate(y), conjugate(scale) if has_pole else scale)


_derivative("SigmoidGrad", lambda y: y * (1 - y), lambda y, k: k - 2 * k * y)
_derivative("TanhGrad", lambda y: 1 - y * y, lambda y, k: -2 * k * y)
_derivative("SqrtGrad", lambda y: 0.5 / y, lambda y, k: -0.5 * k / (y * y), has_pole=True)
_derivative("RsqrtGrad", lambda y: -0.5 * y * y * y, lambda y, k: -1.5 * k * y * y, has_pole=True)
for _name in ("ReciprocalGrad", "InvGrad"):
    _derivative(_name, lambda y: -y * y, lambda y, k: -2 * k * y, has_pole=True)

no_gradients("Floor Ceil Round Rint")
add_gradients(
    "x",
    Neg=lambda grad: -grad,
    Abs=lambda grad, x: grad * raw.Sign(x),
    Sign=lambda grad: filled_like(grad, 0),
    Square=lambda grad, x: grad * (2 * conjugate(x)),
    Sqrt=lambda grad, y: raw.SqrtGrad(y, grad),
    Rsqrt=lambda grad, y: raw.RsqrtGrad(y, grad),
    Reciprocal=lambda grad, y: raw.ReciprocalGrad(y, grad),
    Inv=lambda grad, y: raw.ReciprocalGrad(y, grad),
    Sigmoid=lambda grad, y: raw.SigmoidGrad(conjugate(y), grad),
    Exp=lambda grad, y: grad * conjugate(y),
    Expm1=lambda grad, x: grad * conjugate(raw.Exp(x)),
    Log=lambda grad, x: grad / conjugate(x),
    Log1p=lambda grad, x: grad / conjugate(x + 1),
    Sin=lambda grad, x: grad * conjugate(raw.Cos(x)),
    Cos=lambda grad, x: -grad * conjugate(raw.Sin(x)),
    Tan=lambda grad, x: grad / conjugate(raw.Square(raw.Cos(x))),
    Asin=lambda grad, x: grad / conjugate(raw.Sqrt(1 - x * x)),
    Acos=lambda grad, x: -grad / conjugate(raw.Sqrt(1 - x * x)),
    Atan=lambda grad, x: grad / conjugate(1 + x * x),
    Sinh=lambda grad, x: grad * conjugate(raw.Cosh(x)),
    Cosh=lambda grad, x: grad * conjugate(raw.Sinh(x)),
    Tanh=lambda grad, y: raw.TanhGrad(conjugate(y), grad),
    Asinh=lambda grad, y: grad / conjugate(raw.Cosh(y)),
    Acosh=lambda grad, y: grad / conjugate(raw.Sinh(y)),
    Atanh=lambda grad, x: grad / conjugate(1 - x * x),
)
