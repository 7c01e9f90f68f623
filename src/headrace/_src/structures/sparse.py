"""A tensor that is zero except at listed places."""

import importlib
from collections.abc import Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape, TensorSpec
from headrace._src.structures.shaped_spec import NeverDense, ShapedSpec


def _sizes_in(vector: Any) -> Shape:
    """The shape that a vector holds, as far as it is known."""
    if (known := getattr(vector, "_static_value", None)) is not None:
        return tuple(size if size >= 0 else None for size in known.tolist())
    partial = getattr(getattr(vector, "value", None), "partial", None)
    if partial is not None:
        return tuple(None if size is None or size < 0 else int(size) for size in partial)
    return None if vector.shape[0] is None else (None,) * vector.shape[0]


def _merged(first: Shape, second: Shape) -> Shape:
    if first is None or second is None:
        return second if first is None else first
    return tuple(b if a is None else a for a, b in zip(first, second, strict=False))


class SparseTensor(NeverDense):
    """`values[i]` is the element at `indices[i]`, in a tensor of the shape `dense_shape`."""

    _remedy = "tf.sparse.to_dense gives one"

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        indices, values = convert(indices, dtypes.int64), convert(values)
        dense_shape = convert(dense_shape, dtypes.int64)
        parts = ("indices", indices, 2), ("values", values, 1), ("dense_shape", dense_shape, 1)
        for what, part, rank in parts:
            if part.ndim not in (None, rank):
                raise ValueError(f"{what} must have rank {rank}, got the shape {part.shape}")
        if not indices.shape.is_compatible_with([values.shape[0], dense_shape.shape[0]]):
            raise ValueError(
                "indices must have a row for each value and a column for each dimension, got the "
                f"shapes {indices.shape}, {values.shape} and {dense_shape.shape}"
            )
        self._parts: list[Any] = [indices, values, dense_shape]
        rank_only = None if indices.shape[1] is None else (None,) * indices.shape[1]
        self._stated: Shape = rank_only

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> "SparseTensor":
        """From anything with the same three attributes."""
        if not hasattr(value := sparse_tensor_value, "dense_shape"):
            raise TypeError(f"a SparseTensor is needed, got a {type(value).__name__}")
        return cls(value.indices, value.values, value.dense_shape)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Its SparseTensorValue, from a run of the session, or of the default one."""
        # Found by name: sessions are a layer above structures.
        defaults = importlib.import_module("headrace._src.session.defaults")
        return defaults.session_for(self.values.graph, session).run(self, feed_dict)

    @property
    def indices(self) -> Any:
        """An int64 matrix with the place of a value in each row."""
        return self._parts[0]

    @property
    def values(self) -> Any:
        """The elements that are listed."""
        return self._parts[1]

    @property
    def dense_shape(self) -> Any:
        """The shape, as an int64 vector."""
        return self._parts[2]

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        """The shape, as far as it is known."""
        return TensorShape.of(_merged(_sizes_in(self.dense_shape), self._stated))

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """State what the shape is. It must agree with what is known."""
        if not self.shape.is_compatible_with(shape):
            raise ValueError(f"a tensor of shape {self.shape} cannot have the shape {shape}")
        self._stated = _merged(self._stated, TensorShape(shape)._dims)

    def with_values(self, new_values: Any) -> "SparseTensor":
        """Other values in the same places."""
        result = SparseTensor(self.indices, new_values, self.dense_shape)
        result._stated = self._stated
        return result

    def _with_dense(self, op: Any, dense: Any, dtype: DType) -> "SparseTensor":
        values, dense = (
            x if x.dtype is dtype else raw.Cast(x, DstT=dtype)
            for x in (self.values, convert(dense, self.dtype))
        )
        return self.with_values(op(self.indices, values, self.dense_shape, dense))

    def __mul__(self, dense: Any) -> "SparseTensor":
        return self._with_dense(raw.SparseDenseCwiseMul, dense, self.dtype)

    __rmul__ = __mul__

    def __truediv__(self, dense: Any) -> "SparseTensor":
        wide = dtypes.float32 if self.dtype.size < 4 else dtypes.float64
        dtype = wide if self.dtype.is_integer else self.dtype
        return self._with_dense(raw.SparseDenseCwiseDiv, dense, dtype)

    def __repr__(self) -> str:
        parts = f"indices={self.indices!s}, values={self.values!s}"
        return f"SparseTensor({parts}, dense_shape={self.dense_shape!s})"

    @property
    def _components(self) -> list[Any]:
        return list(self._parts)

    @property
    def _type_spec(self) -> "SparseTensorSpec":
        return SparseTensorSpec(self.shape, self.dtype)


class SparseTensorSpec(ShapedSpec):
    """The shape and dtype of a SparseTensor that is expected or promised."""

    value_type = SparseTensor

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(shape, dtype)

    @classmethod
    def from_value(cls, value: SparseTensor) -> "SparseTensorSpec":
        """The spec that the value has."""
        return cls(value.shape, value.dtype)

    @property
    def _component_specs(self) -> list[Any]:
        rank = self._shape.rank
        return [
            TensorSpec([None, rank], dtypes.int64),
            TensorSpec([None], self._dtype),
            TensorSpec([rank], dtypes.int64),
        ]

    def _from_components(self, tensors: Sequence[Tensor]) -> SparseTensor:
        result = SparseTensor.__new__(SparseTensor)
        result._parts, result._stated = list(tensors), self._shape._dims
        return result
