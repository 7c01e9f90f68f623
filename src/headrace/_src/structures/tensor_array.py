"""A list of tensors that a traced loop can fill."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import invalid, out_of_range, unimplemented
from headrace._src.core.composite import Composite, TypeSpec
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.core.static import static_value
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape, TensorSpec
from headrace._src.graph.tracing import refine
from headrace._src.opkit.shapes import common_shape, merge_shapes


class TensorArraySpec(TypeSpec):
    """What is fixed about a TensorArray."""

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self._dims = TensorShape(element_shape)._dims
        self._dtype = dtypes.as_dtype(dtype)
        self._dynamic_size, self._infer_shape = dynamic_size, infer_shape
        self._is_blank = False  # Nothing has been written, so any shape may still come.
        self._size: int | None = None

    def _with(self, **changes: Any) -> "TensorArraySpec":
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    @property
    def _component_specs(self) -> list[Any]:
        return [TensorSpec((), dtypes.variant)]

    def _from_components(self, tensors: Sequence[Any]) -> "TensorArray":
        array = TensorArray.__new__(TensorArray)
        array._spec, array._flow = self, tensors[0]
        return array

    def _merged(self, other: "TensorArraySpec") -> "TensorArraySpec":
        written = [each for each in (self, other) if not each._is_blank] or [self, other]
        return written[0]._with(
            _dims=common_shape(*(each._dims for each in written)),
            _size=self._size if self._size == other._size else None,
        )

    def _key(self) -> Hashable:
        return self._dims, self._dtype, self._dynamic_size, self._infer_shape, self._size


class TensorArray(Composite):
    """Use what `write` and its kin return: in a trace, the array itself never changes."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None:
            raise unimplemented("a TensorArray cannot be made from a TF1 handle")
        if (size is None) == (flow is None):
            raise ValueError("a TensorArray needs a size or a flow, and not both")
        self._spec = TensorArraySpec(element_shape, dtype, bool(dynamic_size), infer_shape)
        self._flow = flow
        if flow is None:
            size = _as_int32(size)
            known = None if dynamic_size else static_value(size)
            self._spec = self._spec._with(
                _is_blank=True, _size=None if known is None else int(known)
            )
            self._flow = raw.TensorListReserve(self._listed_shape(), size, element_dtype=self.dtype)

    @property
    def _type_spec(self) -> TensorArraySpec:
        return self._spec

    @property
    def _components(self) -> list[Any]:
        return [self._flow]

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._spec._dtype

    @property
    def element_shape(self) -> TensorShape:
        """What is known of each element's shape."""
        return TensorShape(self._spec._dims)

    @property
    def dynamic_size(self) -> bool:
        """Whether a write past the end makes it longer."""
        return self._spec._dynamic_size

    @property
    def flow(self) -> Tensor:
        """The variant tensor that holds the elements."""
        return self._flow

    def _listed_shape(self) -> Any:
        dims = self._spec._dims
        return convert(-1 if dims is None else [-1 if x is None else x for x in dims], dtypes.int32)

    def _changed(self, flow: Tensor, written: Shape, **changes: Any) -> "TensorArray":
        spec = self._spec
        if not self.element_shape.is_compatible_with(written):
            found = TensorShape(written)
            raise ValueError(f"the elements have the shape {self.element_shape}, got {found}")
        dims = merge_shapes(spec._dims, written) if spec._infer_shape else spec._dims
        changed = spec._with(_dims=dims, _is_blank=False, **changes)._from_components([flow])
        if current_trace() is not None:
            return changed
        vars(self).update(vars(changed))  # Eager programs count on this, as TensorFlow does it.
        return self

    def _checked_index(self, index: Any, may_grow: bool) -> Tensor:
        index = _as_int32(index)
        if current_trace() is None:
            size = int(self.size())
            if int(index) < 0 or (int(index) >= size and not may_grow):
                raise out_of_range(f"the index must be in [0, {size}), got {int(index)}")
        return index

    def size(self, name: str | None = None) -> Tensor:
        """The number of elements."""
        known = self._spec._size
        return raw.TensorListLength(self._flow) if known is None else convert(known)

    def write(self, index: Any, value: Any, name: str | None = None) -> "TensorArray":
        """The array with `value` at `index`."""
        value, grows = self._element(value), self.dynamic_size
        index = self._checked_index(index, grows)
        flow = raw.TensorListSetItem(self._flow, index, value, resize_if_index_out_of_bounds=grows)
        return self._changed(flow, value._dims)

    def _element(self, value: Any) -> Tensor:
        value = convert(value, hint=self.dtype)
        if value.dtype is not self.dtype:
            message = f"the elements must be {self.dtype.name}, got {value.dtype.name}"
            raise ValueError(message) if current_trace() else invalid(message)
        return value

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """The element at `index`; zeros if none was written there."""
        index, shape = self._checked_index(index, False), self._listed_shape()
        value = raw.TensorListGetItem(self._flow, index, shape, element_dtype=self.dtype)
        refine(value, self._spec._dims)
        return value

    def stack(self, name: str | None = None) -> Tensor:
        """All elements, along a new first axis."""
        if current_trace() is None and self._spec._dims is None and not int(self.size()):
            return convert([], self.dtype)
        size, shape = self._spec._size, self._listed_shape()
        count = -1 if size is None else size
        return raw.TensorListStack(self._flow, shape, element_dtype=self.dtype, num_elements=count)

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """The elements at `indices`, along a new first axis."""
        indices, shape = _as_int32(indices), self._listed_shape()
        return raw.TensorListGather(self._flow, indices, shape, element_dtype=self.dtype)

    def concat(self, name: str | None = None) -> Tensor:
        """All elements, joined along their first axis."""
        dims = self._spec._dims
        shape = -1 if not dims else [-1, *(-1 if size is None else size for size in dims[1:])]
        lengths = convert([], dtypes.int64)
        return raw.TensorListConcatV2(self._flow, shape, lengths, element_dtype=self.dtype)[0]

    def unstack(self, value: Any, name: str | None = None) -> "TensorArray":
        """The array of the slices along the first axis of `value`."""
        value = self._element(value)
        dims = value._dims
        size = dims[0] if dims and not self.dynamic_size else None
        return self._changed(raw.TensorListFromTensor(value, -1), dims and dims[1:], _size=size)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> "TensorArray":
        """The array with the slices of `value` at `indices`."""
        value = self._element(value)
        flow = raw.TensorListScatterIntoExistingList(self._flow, value, _as_int32(indices))
        return self._changed(flow, value._dims and value._dims[1:], _size=None)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> "TensorArray":
        """The array of consecutive runs of the rows of `value`."""
        value, lengths = self._element(value), raw.Cast(convert(lengths), DstT=dtypes.int64)
        dims = value._dims and (None, *value._dims[1:])
        return self._changed(raw.TensorListSplit(value, -1, lengths), dims, _size=None)

    def identity(self) -> "TensorArray":
        """An array with the same elements."""
        return self._spec._from_components([self._flow])

    def close(self, name: str | None = None) -> None:
        """Do nothing: the elements go when the array does."""

    def mark_used(self) -> None:
        """Do nothing: no warning is given for an array that is not used."""


def _as_int32(value: Any) -> Tensor:
    tensor = convert(value, hint=dtypes.int32)
    return raw.Cast(tensor, DstT=dtypes.int32) if tensor.dtype is dtypes.int64 else tensor
