"""Compiles routines, and calls them from Python."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.jit import native
from headrace._src.jit.routines import machine
from headrace._src.jit.routines.forms import Form as Form
from headrace._src.jit.routines.forms import GaveUp as GaveUp
from headrace._src.jit.routines.language import HELD, NEEDS_CONVERSION, Definition
from headrace._src.jit.routines.translator import translated

BYTES, FLAGS, FLOATS, INTS, TEXTS = HELD.values()
_SIGNATURE = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_void_p)
_IMPORTS = machine.imports()


def routine(function: Callable[..., Any]) -> Callable[..., int]:
    """The function as native code, compiled by its first call. It may return a count.

    Arrays that it reads are converted if need be. Those that it writes must be made to fit.
    """
    definition = Definition(function)

    @functools.cache
    def entry() -> Any:
        return _SIGNATURE(native.load(translated(definition), native.host(), optimises=True))

    def call(*arguments: Any) -> int:
        if (outcome := entry()(arguments, _IMPORTS)) >= 0:
            return outcome
        if outcome == NEEDS_CONVERSION:
            kinds = [kind for _, kind in definition.parameters]
            if (outcome := entry()(tuple(map(_converted, arguments, kinds)), _IMPORTS)) >= 0:
                return outcome
        raise GaveUp

    return call


def _converted(argument: Any, kind: str) -> Any:
    if (held := HELD.get(kind)) is None:
        return argument
    array = np.ascontiguousarray(argument, held)
    return array if array.dtype is held else array.view(held)


def sized(count: int) -> int:
    """A number of elements that came from data. The NumPy kernel refuses one that is too large."""
    if not 0 <= count <= limits.TENSOR_BYTES >> 5:
        raise GaveUp
    return count
