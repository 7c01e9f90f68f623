"""A computed value."""

from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.core.tensor_shape import TensorShape


class Tensor:
    """An array and its dtype. It never changes."""

    __slots__ = ("_array", "_dtype")

    def __init__(self, array: Array, dtype: DType) -> None:
        self._array = array
        self._dtype = dtype

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        """The size of each dimension."""
        return TensorShape(self._array.shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._array.ndim

    def numpy(self) -> Any:
        """A copy as a NumPy array; a scalar gives a NumPy scalar, or `bytes`."""
        array = self._array
        return array.copy() if array.ndim else array[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy or (dtype is not None and dtype != self._array.dtype):
            return np.array(self._array, dtype)
        view = self._array.view()
        view.flags.writeable = False
        return view

    def __len__(self) -> int:
        return len(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __int__(self) -> int:
        return int(self._array)

    def __float__(self) -> float:
        return float(self._array)

    def __repr__(self) -> str:
        value = repr(self._array) if self._array.ndim else str(self._array[()])
        separator = "\n" if "\n" in value else ""
        head = f"shape={self._array.shape}, dtype={self._dtype.name}"
        return f"<tf.Tensor: {head}, numpy={separator}{value}>"


def array_of(tensor: Tensor) -> Array:
    """The tensor's own array, which must not be changed."""
    return tensor._array
