"""How MLIR spells types, constants and attributes."""

from collections.abc import Iterable

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.core.spec import Spec

ELEMENTS: dict[DType, str] = {
    dtypes.bool_: "i1",
    dtypes.int8: "i8",
    dtypes.int16: "i16",
    dtypes.int32: "i32",
    dtypes.int64: "i64",
    dtypes.uint8: "ui8",
    dtypes.uint16: "ui16",
    dtypes.uint32: "ui32",
    dtypes.uint64: "ui64",
    dtypes.float16: "f16",
    dtypes.bfloat16: "bf16",
    dtypes.float32: "f32",
    dtypes.float64: "f64",
    dtypes.complex64: "complex<f32>",
    dtypes.complex128: "complex<f64>",
}

_MOST_SPELLED_OUT = 16  # More elements than this are written as their bytes.


def type_of(spec: Spec) -> str:
    sizes = ["*"] if spec.shape is None else ["?" if n is None else str(n) for n in spec.shape]
    return f"tensor<{'x'.join([*sizes, ELEMENTS[spec.dtype]])}>"


def types_of(specs: Iterable[Spec]) -> str:
    return ", ".join(map(type_of, specs))


def quoted(text: str) -> str:
    """A string literal. Names come from users' files, so all but plain ASCII is escaped."""
    encoded = text.encode(errors="backslashreplace")
    kept = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in encoded)
    return f'"{"".join(kept)}"'


def integers(values: Iterable[int]) -> str:
    """An attribute that holds a vector of integers."""
    listed = ", ".join(map(str, values))
    return f"array<i64: {listed}>" if listed else "array<i64>"


def pairs(values: Iterable[Iterable[int]]) -> str:
    """An attribute that holds the padding before and after each axis."""
    rows = [list(pair) for pair in values]
    return f"dense<{rows}> : tensor<{len(rows)}x2xi64>"


def is_uniform(array: Array) -> bool:
    """Whether all elements have the same bits."""
    flat = array.reshape(-1)
    if flat[:1].tobytes() != flat[-1:].tobytes():
        return False
    return flat.tobytes() == flat[:1].tobytes() * flat.size


def literal(array: Array) -> str:
    if not array.size:
        return "dense<>"
    if is_uniform(array):
        return f"dense<{_elements(array.reshape(-1)[0])}>"
    # MLIR's versions differ on how bytes hold Booleans.
    if array.size <= _MOST_SPELLED_OUT or array.dtype.kind == "b":
        return f"dense<{_elements(array)}>"
    return f'dense<"0x{array.tobytes().hex()}">'


def _elements(array: Array) -> str:
    if array.ndim:
        return f"[{', '.join(map(_elements, array))}]"
    if array.dtype.kind in "biu":
        return str(array.item()).lower()
    if array.dtype.kind == "c":
        return f"({_elements(array.real)}, {_elements(array.imag)})"
    if np.isfinite(value := float(array)):
        return np.format_float_scientific(value, trim="0")
    return f"0x{np.asarray(array).view(f'u{array.itemsize}').item():X}"
