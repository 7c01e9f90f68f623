"""Some rows of a tensor whose other rows are zero: the gradient of a gather."""

from collections.abc import Hashable, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.composite import Composite, TypeSpec
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import static_value
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape, TensorSpec


class IndexedSlices(Composite):
    """`values[i]` belongs to row `indices[i]`. Rows that are named twice add up."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self._values = convert(values)
        self._indices = convert(indices)
        self._dense_shape = None if dense_shape is None else convert(dense_shape)

    @property
    def values(self) -> Tensor:
        """The rows."""
        return self._values

    @property
    def indices(self) -> Tensor:
        """Where each row belongs."""
        return self._indices

    @property
    def dense_shape(self) -> Tensor | None:
        """The shape of the whole tensor, or None."""
        return self._dense_shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._values.dtype

    @property
    def device(self) -> str:
        """Where the values are."""
        return self._values.device

    @property
    def shape(self) -> TensorShape:
        """The shape of the whole tensor, as far as it is known."""
        known = None if self._dense_shape is None else static_value(self._dense_shape)
        return TensorShape(None if known is None else known.tolist())

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        if self._dense_shape is None:
            raise ValueError("IndexedSlices need a dense_shape to become a tensor")
        known = static_value(self._dense_shape)
        rows = self._dense_shape[0] if known is None else known[0]
        return raw.UnsortedSegmentSum(self._values, self._indices, rows)

    def __neg__(self) -> "IndexedSlices":
        return IndexedSlices(-self._values, self._indices, self._dense_shape)

    def __repr__(self) -> str:
        shape = "" if self._dense_shape is None else f", dense_shape={self._dense_shape!s}"
        return f"IndexedSlices(indices={self._indices!s}, values={self._values!s}{shape})"

    @property
    def _components(self) -> list[Any]:
        return [x for x in (self._values, self._indices, self._dense_shape) if x is not None]

    @property
    def _type_spec(self) -> "IndexedSlicesSpec":
        rank = self._values.ndim
        shape = None if rank is None else [None, *self._values.shape[1:]]
        shape_dtype = None if self._dense_shape is None else self._dense_shape.dtype
        return IndexedSlicesSpec(
            shape, self.dtype, self._indices.dtype, shape_dtype, self._indices.shape
        )


class IndexedSlicesSpec(TypeSpec):
    """What is fixed about an IndexedSlices."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
        indices_shape: Any = None,
    ) -> None:
        whole, count = TensorShape(shape), TensorShape(indices_shape)[0]
        rows = None if whole.rank is None else [count, *whole[1:]]
        self._specs = [TensorSpec(rows, dtype), TensorSpec([count], indices_dtype)]
        if dense_shape_dtype is not None:
            self._specs.append(TensorSpec([whole.rank], dense_shape_dtype))

    @property
    def _component_specs(self) -> list[Any]:
        return self._specs

    def _from_components(self, tensors: Sequence[Any]) -> IndexedSlices:
        return IndexedSlices(*tensors)

    def _key(self) -> Hashable:
        return tuple(self._specs)
