"""Arrays to and from DLPack capsules.

NumPy makes and consumes the capsules, so that deleters are C code, which is safe to run at any
time. We check what it takes on trust, and add what it lacks: bfloat16 and explicit strides.
"""

import ctypes
import math
import sys
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import invalid, unimplemented

CPU = 1
_GPU = 2
_UNSIGNED = 1
_MOST_DIMENSIONS = 32  # NumPy 1's limit.
_CODES = {
    "int": (0, (8, 16, 32, 64)),
    "uint": (_UNSIGNED, (8, 16, 32, 64)),
    "float": (2, (16, 32, 64)),
    "bfloat": (4, (16,)),
    "complex": (5, (64, 128)),
}
_DTYPES = {
    (code, bits): dtypes.as_dtype(f"{kind}{bits}")
    for kind, (code, widths) in _CODES.items()
    for bits in widths
} | {(6, 8): dtypes.bool_}
_CODE_OF = {dtype: code for (code, _), dtype in _DTYPES.items()}


class Header(ctypes.Structure):
    """A DLTensor, with which a capsule's DLManagedTensor begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_rename = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)
_FRESH, _USED = b"dltensor", b"used_dltensor"  # A capsule does not copy its name.


def capsule_at(address: int) -> Any:
    """A capsule for a DLManagedTensor. Only its consumer calls the deleter."""
    return _new_capsule(address, _FRESH, None)


def released(capsule: Any) -> int:
    """The address of its DLManagedTensor, whose deleter the caller must now call."""
    address = _pointer_in(capsule, _FRESH)
    _rename(capsule, _USED)
    return address


def header_of(capsule: Any) -> Header:
    if type(capsule).__name__ != "PyCapsule":
        raise TypeError(f"a DLPack capsule is needed, got a {type(capsule).__name__}")
    try:
        return Header.from_address(_pointer_in(capsule, _FRESH))
    except ValueError:
        raise invalid(
            f'the capsule must be named "dltensor", and can be used only once; got {capsule!r}'
        ) from None


class _Memory:
    """A contiguous array's memory, which NumPy sees as writable and which keeps `held` alive."""

    def __init__(self, array: Array, held: Any = None) -> None:
        self._held = array, held
        self.__array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (array.ctypes.data, False),
        }


class _Producer:
    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def _row_major(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def to_capsule(array: Array, dtype: DType) -> Any:
    """It shares the array's memory, unless that is not row-major."""
    if dtype not in _CODE_OF:
        raise invalid(f"DLPack has no type for {dtype.name}")
    array = np.require(array, requirements=["C", "A"])
    strides = (ctypes.c_int64 * array.ndim)(*_row_major(array.shape))
    plain = array.view(np.uint16) if dtype is dtypes.bfloat16 else array
    capsule = np.asarray(_Memory(plain, strides)).__dlpack__()
    header = header_of(capsule)
    header.code, header.strides = _CODE_OF[dtype], strides
    return capsule


def from_capsule(capsule: Any) -> tuple[Array, DType]:
    """It shares the capsule's memory, unless that is not aligned. A refusal consumes nothing."""
    header = header_of(capsule)
    dtype = _checked_dtype(header)
    _check_layout(header)
    code = header.code
    if dtype is dtypes.bfloat16:
        header.code = _UNSIGNED
    try:
        array = np.from_dlpack(_Producer(capsule))
    finally:
        header.code = code
    # It must not look read-only: a variable would then keep it, although its owner may write to it.
    array = np.asarray(_Memory(array)) if array.flags.aligned and array.size else array.copy()
    return array.view(numpy_dtype(dtype)), dtype


def _checked_dtype(header: Header) -> DType:
    if header.device_type != CPU:
        refusal = unimplemented if header.device_type == _GPU else invalid
        raise refusal(f"the memory must be the CPU's, got the device type {header.device_type}")
    if header.lanes != 1 or (header.code, header.bits) not in _DTYPES:
        raise invalid(
            f"there is no dtype for DLPack's type code {header.code} with {header.bits} bits and "
            f"{header.lanes} lanes"
        )
    return _DTYPES[header.code, header.bits]


def _check_layout(header: Header) -> None:
    if not 0 <= header.ndim <= _MOST_DIMENSIONS:
        raise invalid(f"the rank must be from 0 to {_MOST_DIMENSIONS}, got {header.ndim}")
    if header.ndim and not header.shape:
        raise invalid(f"the capsule has rank {header.ndim} but no shape")
    shape = tuple(header.shape[axis] for axis in range(header.ndim))
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) * header.bits // 8 > sys.maxsize:
        raise invalid(f"no tensor can have the shape {list(shape)}")
    if 0 in shape:
        return
    if not header.data:
        raise invalid(f"the capsule has the shape {list(shape)} but no memory")
    strides = header.strides[: header.ndim] if header.strides else _row_major(shape)
    for size, stride, wanted in zip(shape, strides, _row_major(shape), strict=True):
        if size > 1 and stride != wanted:
            raise invalid(
                f"the memory must be row-major with no gaps, got the strides {strides} for the "
                f"shape {list(shape)}"
            )
