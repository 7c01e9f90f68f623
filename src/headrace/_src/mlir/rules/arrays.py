"""TF1's TensorArrays. Each is a list in the state, with a count of the uses of each element."""

import dataclasses

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.context import box
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.mlir import hlo
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.rules.indexing import put, take
from headrace._src.mlir.rules.lists import shape_term
from headrace._src.mlir.terms import Refusal, Term


@dataclasses.dataclass(eq=False)
class _Array:
    """What a handle holds. It is the key of the list."""

    grows: bool
    clears: bool
    is_closed: bool = False

    @property
    def items(self) -> Term:
        return active().state[self]

    def count(self, use: str, indices: Term, step: int = 1) -> Term:
        """Add to the counts of reads or writes of these elements, and give them."""
        state = active().state
        counts = state[self, use]
        counts = hlo.pad_along(counts, 0, 0, self.items.form.room - counts.static[0])
        if step:
            state[self, use] = counts = put(
                counts, indices, hlo.constant(step, counts.dtype), "add"
            )
        return take(counts, indices)

    def written(self, items: Term, indices: Term) -> None:
        active().state[self] = items
        active().fail_if(self.count("writes", indices) + self.count("reads", indices, 0) > 1)

    def read(self, indices: Term) -> None:
        counts = self.count("reads", indices)
        if self.clears:
            active().fail_if(counts > 1)


def _array(handle: Term) -> _Array:
    if handle.usable().constant is None or (key := handle.known().item()) not in active().state:
        raise Refusal("its TensorArray was not made inside the function")
    if key.is_closed:
        raise Refusal("its TensorArray may have been closed")
    return key


@rule("TensorArrayV3", is_structural=True)
def _new(
    size: Term, *, dtype: DType, element_shape: Shape, dynamic_size: bool, clear_after_read: bool
) -> list[Term]:
    array, state = _Array(dynamic_size, clear_after_read), active().state
    state[array] = raw.TensorListReserve(shape_term(element_shape), size, element_dtype=dtype)
    for use in ("reads", "writes"):
        state[array, use] = hlo.full([int(size.known())], 0, dtypes.int32)
    return [active().constant(box(array), dtypes.resource), hlo.constant(0, dtypes.float32)]


@rule("TensorArrayWriteV3", is_structural=True)
def _write(handle: Term, index: Term, value: Term, flow: Term) -> Term:
    array = _array(handle)
    grows = {"resize_if_index_out_of_bounds": array.grows}
    array.written(raw.TensorListSetItem(array.items, index, value, **grows), index)
    return flow


@rule("TensorArrayScatterV3", is_structural=True)
def _scatter(handle: Term, indices: Term, value: Term, flow: Term) -> Term:
    if not (array := _array(handle)).grows:
        active().fail_if(indices >= raw.TensorListLength(array.items))
    array.written(raw.TensorListScatterIntoExistingList(array.items, value, indices), indices)
    return flow


@rule("TensorArraySplitV3", is_structural=True)
def _split(handle: Term, value: Term, lengths: Term, flow: Term) -> Term:
    anything = shape_term(None)
    parts = raw.TensorListSplit(value, anything, lengths)
    rows = raw.TensorListStack(parts, anything, element_dtype=value.dtype)
    active().fail_if(raw.TensorListLength(_array(handle).items) > rows.static[0])
    return _scatter(handle, hlo.constant(np.arange(rows.static[0]), dtypes.int32), rows, flow)


@rule("TensorArrayReadV3", is_structural=True)
def _read(handle: Term, index: Term, flow: Term, *, dtype: DType) -> Term:
    (array := _array(handle)).read(index)
    return raw.TensorListGetItem(array.items, index, -1, element_dtype=dtype)


@rule("TensorArrayGatherV3", is_structural=True)
def _gather(handle: Term, indices: Term, flow: Term, *, dtype: DType, element_shape: Shape) -> Term:
    (array := _array(handle)).read(indices)
    shape = shape_term(element_shape)
    return raw.TensorListGather(array.items, indices, shape, element_dtype=dtype)


@rule("TensorArrayConcatV3", is_structural=True)
def _concat(handle: Term, flow: Term, *, dtype: DType, element_shape_except0: Shape) -> list[Term]:
    if (array := _array(handle)).items.form.element is None:
        raise Refusal("its TensorArray has no element")
    array.read(hlo.iota([int(raw.TensorListLength(array.items).known())], 0))
    shape = None if element_shape_except0 is None else (None, *element_shape_except0)
    no_lengths = hlo.full([0], 0, dtypes.int64)
    return list(
        raw.TensorListConcatV2(array.items, shape_term(shape), no_lengths, element_dtype=dtype)
    )


@rule("TensorArraySizeV3", is_structural=True)
def _size(handle: Term, flow: Term) -> Term:
    return raw.TensorListLength(_array(handle).items)


@rule("TensorArrayCloseV3", is_structural=True)
def _close(handle: Term) -> list[Term]:
    _array(handle).is_closed = True
    return []
