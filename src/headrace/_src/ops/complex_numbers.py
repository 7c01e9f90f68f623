"""Making complex numbers, and taking them apart."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.opkit import Array, DType, dtypes, invalid, op, raw
from headrace._src.opkit.elementwise import broadcast_inputs, unary
from headrace._src.opkit.gradients import add_gradients, differentiates, unbroadcast
from headrace._src.opkit.shapes import same_as_first
from headrace._src.opkit.types import COMPLEX, WIDE_FLOATS

_WHOLE = COMPLEX.default(dtypes.complex64)
_PART = WIDE_FLOATS.default(dtypes.float32)


def _same_precision(*, T: DType, Tout: DType) -> None:
    whole, part = (T, Tout) if T.is_complex else (Tout, T)
    if whole.size != 2 * part.size:
        raise invalid(f"T and Tout must have one precision, got {T.name} and {Tout.name}")


@op("real: T, imag: T -> out: Tout", T=_PART, Tout=_WHOLE)
def Complex(real: Array, imag: Array, *, Tout: DType) -> Array:
    # `real + 1j * imag` would turn an infinite imaginary part into a NaN real one.
    result = np.empty(np.broadcast(real, imag).shape, Tout.as_numpy_dtype)
    result.real, result.imag = real, imag
    return result


Complex.shape(broadcast_inputs)
Complex.check(_same_precision)


def _part(
    name: str, kernel: Callable[[Array], Array], signature: str = "input: T -> output: Tout"
) -> None:
    defined = op(signature, name=name, T=_WHOLE, Tout=_PART)(kernel)
    defined.shape(same_as_first)
    defined.check(_same_precision)


_part("Real", lambda z: z.real)
_part("Imag", lambda z: z.imag)
_part("Angle", lambda z: np.arctan2(z.imag, z.real))
_part("ComplexAbs", lambda z: np.abs(z), "x: T -> y: Tout")
unary("Conj", np.conj, _WHOLE, signature="input: T -> output: T")


Complex.gradient("real")(
    lambda grad, like_real, *, T: unbroadcast(raw.Real(grad, Tout=T), like_real)
)
Complex.gradient("imag")(
    lambda grad, like_imag, *, T: unbroadcast(raw.Imag(grad, Tout=T), like_imag)
)
add_gradients(
    "input",
    Real=lambda grad, *, T: Complex(grad, 0, Tout=T),
    Imag=lambda grad, *, T: Complex(0, grad, Tout=T),
    Angle=lambda grad, input, *, T: Complex(0, grad, Tout=T) * raw.Conj(raw.Reciprocal(input)),
    Conj=lambda grad: raw.Conj(grad),
)


@differentiates("ComplexAbs", "x")
def _magnitude_gradient(grad: Any, x: Any, y: Any, *, T: DType) -> Any:
    return Complex(raw.DivNoNan(grad, y), 0, Tout=T) * x
