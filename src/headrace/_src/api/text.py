"""`compat`'s conversions between bytes and text, and its groups of types."""

import numbers
import os
from typing import Any

import numpy as np

bytes_or_text_types = (bytes, str)
integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    """Text encoded, or bytes as they are."""
    if isinstance(bytes_or_text, bytearray):
        return bytes(bytes_or_text)
    checked = _checked(bytes_or_text)
    return checked.encode(encoding) if isinstance(checked, str) else checked


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    """Bytes decoded, or text as it is."""
    checked = _checked(bytes_or_text)
    return checked.decode(encoding) if isinstance(checked, bytes) else checked


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    """Bytes decoded, and `str` of anything else."""
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    """A path object as text. Anything else stays as it is."""
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


def _checked(value: Any) -> bytes | str:
    if not isinstance(value, bytes | str):
        raise TypeError(f"expected bytes or text, got {value!r:.80}")
    return value
