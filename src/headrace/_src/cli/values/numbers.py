"""From numbers as text to an array, without losing anything but precision."""

import cmath
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import invalid

_TRUTHS = {"false": 0, "true": 1}


def is_number(text: str) -> bool:
    try:
        complex(text)
    except ValueError:
        return text.strip().lower() in _TRUTHS
    return any(map(str.isdigit, text)) or "j" not in text.lower()  # Python reads "j" as 1j.


def array_of(cells: Sequence[str], dtype: DType, place: Callable[[int], str]) -> Array:
    """A vector. `place` says where the cell with some index lies, as the start of a message."""
    held = numpy_dtype(dtype)
    if held.hasobject:
        raise invalid(f"no {dtype.name} can be written as text")
    is_inexact = dtype.is_floating or dtype.is_complex
    parse = complex if dtype.is_complex else float if dtype.is_floating else _whole
    values: list[complex] = []
    try:
        for cell in cells:
            truth = _TRUTHS.get(cell.strip().lower())
            values.append(parse(cell) if truth is None else truth)
    except (ValueError, ArithmeticError):
        wanted = (
            "a number" if is_inexact else "true or false" if dtype.is_bool else "a whole number"
        )
        found = repr(cell[:40]) if cell.strip() else "nothing"
        raise invalid(f"{place(len(values))}{dtype.name} needs {wanted}, got {found}") from None
    with np.errstate(all="ignore"):
        if is_inexact:
            array = np.array(values).astype(held)
            suspects = np.flatnonzero(~np.isfinite(array)).tolist()
            # Only a word, such as nan or inf, may give a value that is not finite.
            wrong = [
                at for at in suspects if cmath.isfinite(values[at]) or "n" not in cells[at].lower()
            ]
        else:
            wrapped = np.array([int(each.real) % 2**64 for each in values], np.uint64)
            array = wrapped.astype(held[0] if dtype.is_quantized else held)
            wrong = [at for at, each in enumerate(array.tolist()) if each != values[at]]
    if wrong:
        raise invalid(f"{place(wrong[0])}{dtype.name} cannot hold {cells[wrong[0]]:.40}")
    return array.view(held)


def _whole(text: str) -> int:
    """Programs write whole numbers as 3.0 and 3e+00 too, and a float would round a long one."""
    number = Decimal(text)
    if number != number.to_integral_value():
        raise ValueError(text)
    return int(number) if number.copy_abs() < 2**64 else 2**64  # 1e999999 is slow to write out.
