"""A computed value."""

import importlib
import itertools
import operator
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.core.tensor_operators import TensorOperators
from headrace._src.core.tensor_shape import TensorShape

HOST = "/job:localhost/replica:0/task:0/device:CPU:0"


class _LocalTask:
    """What this process is called. Joining a cluster may change that."""

    name, cpu = HOST.rpartition("/")[0], HOST


local_task = _LocalTask()

# Tapes know a tensor by this number, so they need not keep it alive.
new_identity = itertools.count().__next__
blank = object.__new__  # The shortest paths fill in a tensor themselves, in half the time.


class Tensor(TensorOperators):
    """An array and its dtype. It never changes.

    This exact class holds its array. Subclasses stand for values that are traced or not yet ready.
    """

    __slots__ = ("__weakref__", "_array", "_dtype", "_identity")

    def __init__(self, array: Array, dtype: DType) -> None:
        self._array = array
        self._dtype = dtype
        self._identity = new_identity()

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def _dims(self) -> Shape:
        return self._array.shape

    @property
    def _static_value(self) -> Array | None:
        return self._array

    @property
    def shape(self) -> TensorShape:
        """The size of each dimension, as far as it is known."""
        return TensorShape.of(self._dims)

    @property
    def ndim(self) -> int | None:
        """The number of dimensions."""
        return None if (dims := self._dims) is None else len(dims)

    @property
    def device(self) -> str:
        """Where the tensor was computed."""
        return local_task.cpu

    backing_device = device

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """State what the shape is. It must agree with what is known."""
        if not self.shape.is_compatible_with(shape):
            raise ValueError(f"a tensor of shape {self.shape} cannot have the shape {shape}")

    def numpy(self) -> Any:
        """A copy as a NumPy array; a scalar gives a NumPy scalar, or `bytes`."""
        array = self._array
        return array.copy() if array.ndim else array[()]

    def cpu(self) -> "Tensor":
        """The same value, on this process's CPU."""
        # By name, since placing is written with this class.
        placement = importlib.import_module("headrace._src.core.placement")
        with placement.asking_for(local_task.cpu):
            return raw.Identity(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy or (dtype is not None and dtype != self._array.dtype):
            return np.array(self._array, dtype)
        view = self._array.view()
        view.flags.writeable = False
        return view

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule that shares the memory, which must not be written to, or has a copy."""
        from headrace._src.core.dlpack import to_capsule  # Few programs need ctypes this early.

        if stream is not None:
            raise RuntimeError(f"the stream must be None for a tensor on the CPU, got {stream!r}")
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"a tensor can be exported only to the CPU, got {dl_device!r}")
        if copy is False and not self._array.flags.c_contiguous:
            raise BufferError("this tensor's memory is not row-major, so it needs a copy")
        return to_capsule(self._array.copy() if copy else self._array, self._dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        """DLPack's number for the CPU, and the index of the device."""
        return 1, 0

    def __bool__(self) -> bool:
        return self._array.size > 0 and bool(self._array)

    def __int__(self) -> int:
        return int(self._only())

    def __float__(self) -> float:
        return float(self._only())

    def __complex__(self) -> complex:
        return complex(self._only())

    def __index__(self) -> int:
        return operator.index(self._array[()])

    def _only(self) -> Any:
        if self._array.size != 1:
            raise TypeError(f"only one element can become a number, got the shape {self.shape}")
        return self._array.item()

    def __format__(self, format_spec: str) -> str:
        return format(self._array[()], format_spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self._array, self._dtype)

    def __copy__(self) -> "Tensor":
        return self

    def __deepcopy__(self, memo: Any) -> "Tensor":
        return self

    def __str__(self) -> str:
        head = f"shape={self._array.shape}, dtype={self._dtype.name}"
        return f"tf.Tensor({value_text(self._array, str)}, {head})"

    def __repr__(self) -> str:
        head = f"shape={self._array.shape}, dtype={self._dtype.name}"
        return f"<tf.Tensor: {head}, numpy={value_text(self._array, repr)}>"


def literal(array: Array, dtype: DType) -> Tensor:
    """A constant that is kept for many calls. It counts as being on any device that needs it."""
    tensor = Tensor(array, dtype)
    tensor._identity = ~tensor._identity
    return tensor


class _Captured(Tensor):
    __slots__ = ()


def captured(tensor: Tensor) -> Tensor:
    """A function's constant: to tapes the same tensor, and to devices a literal."""
    if type(tensor) is not Tensor or tensor._dtype._kind == "handle":
        return tensor
    same = _Captured(tensor._array, tensor._dtype)
    same._identity = tensor._identity
    return same


def is_literal(tensor: Tensor) -> bool:
    return tensor._identity < 0 or type(tensor) is _Captured


def value_text(array: Array, show: Any) -> str:
    """An array as a tensor's text has it: on lines of its own if it needs several."""
    text = show(array) if array.ndim else show(array[()] if show is str else array.item())
    return f"\n{text}" if "\n" in text else text


def array_of(tensor: Tensor) -> Array:
    """The tensor's own array, which must not be changed."""
    return tensor._array
