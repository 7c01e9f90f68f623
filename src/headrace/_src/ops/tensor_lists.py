"""TensorLists: the variants that TF2 loops collect tensors in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.opkit import Array, DType, Shape, Spec, describe, invalid, op, raw, unbox
from headrace._src.opkit.elements import lone_element
from headrace._src.opkit.gradients import filled_like, shape_of
from headrace._src.opkit.sequences import (
    blank,
    check_dtype,
    check_element,
    check_rows,
    concatenated,
    full_shape,
    is_full,
    split,
    stacked,
    unstacked,
)
from headrace._src.opkit.shapes import merge, merge_shapes
from headrace._src.opkit.types import ANY, INDEX_32, INDICES
from headrace._src.opkit.variants import Item, TensorList

_TYPES: dict[str, Any] = {"element_dtype": ANY, "shape_type": INDICES}
_WHAT = "the shapes of the elements"


def _list_of(handle: Array, dtype: DType) -> TensorList:
    found = unbox(handle, TensorList)
    check_dtype(found.dtype, dtype)
    return found


def _partial(sizes: Any) -> Shape:
    """The shape in a list with -1 for each unknown size, or in a lone -1 for an unknown rank."""
    if sizes == -1:
        return None
    if not isinstance(sizes, list) or not all(type(size) is int and size >= -1 for size in sizes):
        raise invalid(f"an element shape must be -1 or a vector of sizes from -1 up, got {sizes}")
    return tuple([None if size < 0 else size for size in sizes])


def _declared(element_shape: Spec) -> Shape:
    sizes = element_shape.ints() if element_shape.rank == 1 else None
    return None if sizes is None else _partial([-1 if size is None else size for size in sizes])


def _element_shape(source: TensorList, given: Array, items: Sequence[Item] = ()) -> Shape:
    """All that the list, the op's input and some items say of the elements' shape."""
    shapes = {item.shape for item in items if item is not None}
    return merge_shapes(source.element_shape, _partial(given.tolist()), *shapes, what=_WHAT)


def _check_scalars(**inputs: Spec) -> Shape:
    for name, each in inputs.items():
        each.dims(0, name)
    return ()


@op("element_shape: shape_type, max_num_elements: int32 -> handle: variant", **_TYPES)
def EmptyTensorList(element_shape: Array, capacity: Array, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, _partial(element_shape.tolist()), int(capacity))


@op("element_shape: shape_type, num_elements: int32 -> handle: variant", **_TYPES)
def TensorListReserve(element_shape: Array, length: Array, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, _partial(element_shape.tolist())).resized(int(length))


@op("input_handle: variant, size: int32 -> output_handle: variant")
def TensorListResize(handle: Array, size: Array) -> TensorList:
    return unbox(handle, TensorList).resized(int(size))


for _op in (EmptyTensorList, TensorListReserve, TensorListResize):
    _op.shape(lambda first, size: _check_scalars(size=size))


@op("tensor: element_dtype, element_shape: shape_type -> output_handle: variant", **_TYPES)
def TensorListFromTensor(
    tensor: Array, element_shape: Array, *, element_dtype: DType
) -> TensorList:
    shape = _partial(element_shape.tolist())
    check_element(shape, tensor.shape[1:])
    return TensorList(element_dtype, shape).with_items(unstacked(tensor))


@TensorListFromTensor.shape
def _from_tensor_shape(tensor: Spec, element_shape: Spec) -> Shape:
    tensor.at_least(1, "the tensor")
    return ()


@op("input_handle: variant -> length: int32")
def TensorListLength(handle: Array) -> int:
    return unbox(handle, TensorList).length


TensorListLength.shape(lambda handle: ())


@op("input_handle: variant -> element_shape: shape_type", shape_type=INDICES)
def TensorListElementShape(handle: Array) -> Array:
    shape = unbox(handle, TensorList).element_shape
    return np.array(-1 if shape is None else [-1 if size is None else size for size in shape], int)


TensorListElementShape.shape(lambda handle: None)


@op(
    "input_handle: variant, index: int32, element_shape: Tshape -> item: element_dtype",
    element_dtype=ANY,
    Tshape=INDEX_32,
)
def TensorListGetItem(
    handle: Array, index: Array, element_shape: Array, *, element_dtype: DType
) -> Array:
    source = _list_of(handle, element_dtype)
    if (item := source.item(index.item())) is not None:
        return item
    shape = _element_shape(source, element_shape)
    if not is_full(shape):
        shape = _element_shape(source, element_shape, source.items())
    return blank(shape, element_dtype)


@TensorListGetItem.shape
def _get_item_shape(handle: Spec, index: Spec, element_shape: Spec) -> None:
    lone_element(index, "the index")  # An item that is set is not held to `element_shape`.


@op(
    "input_handle: variant, index: int32, item: element_dtype -> output_handle: variant",
    element_dtype=ANY,
)
def TensorListSetItem(
    handle: Array,
    index: Array,
    item: Array,
    *,
    element_dtype: DType,
    resize_if_index_out_of_bounds: bool = False,
) -> TensorList:
    source, position = _list_of(handle, element_dtype), index.item()
    check_element(source.element_shape, item.shape)
    if resize_if_index_out_of_bounds and position >= source.length:
        source = source.resized(position + 1)
    return source.with_item(position, item)


@TensorListSetItem.shape
def _set_item_shape(handle: Spec, index: Spec, item: Spec) -> Shape:
    lone_element(index, "the index")
    return ()


def _pushed(source: TensorList, item: Array) -> TensorList:
    check_element(source.element_shape, item.shape)
    return source.resized(source.length + 1).with_item(source.length, item)


@op("input_handle: variant, tensor: element_dtype -> output_handle: variant", element_dtype=ANY)
def TensorListPushBack(handle: Array, item: Array, *, element_dtype: DType) -> TensorList:
    source = _list_of(handle, element_dtype)
    if 0 <= source.capacity <= source.length:
        raise invalid(f"the list is full: it may have {source.capacity} elements")
    return _pushed(source, item)


TensorListPushBack.shape(lambda handle, item: ())


def _lists(shape: tuple[int, ...], lists: Sequence[TensorList]) -> Array:
    return np.fromiter(lists, object, len(lists)).reshape(shape)


@op("input_handles: variant, tensor: element_dtype -> output_handles: variant", element_dtype=ANY)
def TensorListPushBackBatch(handles: Array, tensor: Array, *, element_dtype: DType) -> Array:
    pairs = zip(unstacked(handles), unstacked(tensor), strict=True)
    return _lists(handles.shape, [_pushed(_list_of(h, element_dtype), item) for h, item in pairs])


@TensorListPushBackBatch.shape
def _push_back_batch_shape(handles: Spec, tensor: Spec) -> Shape:
    return (_row_count(tensor, handles, "the lists"),)


def _row_count(tensor: Spec, vector: Spec, what: str) -> int | None:
    """The length of a vector that has an entry for each row of `tensor`."""
    shape = tensor.at_least(1, "the tensor") or (None,)
    return merge(shape[0], vector.dims(1, what)[0], f"the lengths of the tensor and {what}")


@op(
    "input_handle: variant, element_shape: int32 -> output_handle: variant, tensor: element_dtype",
    element_dtype=ANY,
)
def TensorListPopBack(
    handle: Array, element_shape: Array, *, element_dtype: DType
) -> tuple[TensorList, Array]:
    source = _list_of(handle, element_dtype)
    if not source.length:
        raise invalid("the list must not be empty")
    if (item := source.item(source.length - 1)) is None:
        item = blank(_element_shape(source, element_shape), element_dtype)
    return source.resized(source.length - 1), item


TensorListPopBack.shape(lambda handle, element_shape: ((), None))


def _stack(source: TensorList, element_shape: Array, items: Any) -> Array:
    shape = full_shape(_element_shape(source, element_shape, items))
    if not items:
        return blank((0, *shape), source.dtype)
    if any(item is None for item in items):
        unset = blank(shape, source.dtype)
        items = [unset if item is None else item for item in items]
    return stacked(items)


def _stacked_shape(count: int | None, element_shape: Spec) -> Shape:
    shape = _declared(element_shape)
    return None if shape is None else (count, *shape)


@op(
    "input_handle: variant, element_shape: int32 -> tensor: element_dtype",
    element_dtype=ANY,
    reads=["element_shape"],
)
def TensorListStack(
    handle: Array, element_shape: Array, *, element_dtype: DType, num_elements: int = -1
) -> Array:
    source = _list_of(handle, element_dtype)
    if num_elements not in (-1, source.length):
        raise invalid(f"the list must have {num_elements} elements, got {source.length}")
    return _stack(source, element_shape, source.items())


@TensorListStack.shape
def _stack_shape(handle: Spec, element_shape: Spec, *, num_elements: int) -> Shape:
    return _stacked_shape(None if num_elements < 0 else num_elements, element_shape)


@op(
    "input_handle: variant, indices: int32, element_shape: int32 -> values: element_dtype",
    element_dtype=ANY,
    reads=["element_shape"],
)
def TensorListGather(
    handle: Array, indices: Array, element_shape: Array, *, element_dtype: DType
) -> Array:
    source = _list_of(handle, element_dtype)
    return _stack(source, element_shape, list(map(source.item, indices.ravel().tolist())))


@TensorListGather.shape
def _gather_shape(handle: Spec, indices: Spec, element_shape: Spec) -> Shape:
    return _stacked_shape(indices.size, element_shape)


def _scattered(source: TensorList, tensor: Array, indices: Array) -> TensorList:
    positions = indices.tolist()
    if min(positions, default=0) < 0:
        raise invalid(f"indices must not be negative, got {min(positions)}")
    source = source.resized(max(source.length, max(positions, default=-1) + 1))
    if len(positions) * 64 < source.length:  # A loop may fill a long list a little at a time.
        for position, item in zip(positions, unstacked(tensor), strict=True):
            source = source.with_item(position, item)
        return source
    items = source.items()
    for position, item in zip(positions, unstacked(tensor), strict=True):
        items[position] = item
    return source.with_items(items)


@op(
    "input_handle: variant, tensor: element_dtype, indices: int32 -> output_handle: variant",
    element_dtype=ANY,
)
def TensorListScatterIntoExistingList(
    handle: Array, tensor: Array, indices: Array, *, element_dtype: DType
) -> TensorList:
    return _scattered(_list_of(handle, element_dtype), tensor, indices)


def _scatter(
    tensor: Array, indices: Array, element_shape: Array, *size: Array, element_dtype: DType
) -> TensorList:
    result = TensorList(element_dtype, _partial(element_shape.tolist()))
    if size and (length := int(size[0])) != -1:
        result = result.resized(length)
        if (indices >= length).any():
            raise invalid(f"indices must be below {length}, got {indices.max()}")
    return _scattered(result, tensor, indices)


def _scatter_shape(tensor: Spec, indices: Spec, element_shape: Any = None, *size: Spec) -> Shape:
    _row_count(tensor, indices, "the indices")
    return _check_scalars(num_elements=size[0]) if size else ()


TensorListScatterIntoExistingList.shape(lambda handle, *inputs: _scatter_shape(*inputs))
for _name, _more in (("TensorListScatter", ""), ("TensorListScatterV2", ", num_elements: int32")):
    _inputs = f"tensor: element_dtype, indices: int32, element_shape: shape_type{_more}"
    op(f"{_inputs} -> output_handle: variant", name=_name, **_TYPES)(_scatter).shape(_scatter_shape)


def _first_and_inner(shape: Shape) -> tuple[int | None, Shape]:
    if shape == ():
        raise invalid("the elements must have rank 1 or more, got scalars")
    return (None, None) if shape is None else (shape[0], shape[1:])


@op(
    "tensor: element_dtype, element_shape: shape_type, lengths: int64 -> output_handle: variant",
    **_TYPES,
)
def TensorListSplit(
    tensor: Array, element_shape: Array, lengths: Array, *, element_dtype: DType
) -> TensorList:
    shape = _partial(element_shape.tolist())
    check_rows(_first_and_inner(shape)[1], [tensor])
    return TensorList(element_dtype, shape).with_items(split(tensor, lengths))


@TensorListSplit.shape
def _split_shape(tensor: Spec, element_shape: Spec, lengths: Spec) -> Shape:
    tensor.at_least(1, "the tensor")
    lengths.dims(1, "the lengths")
    return ()


def _concat(
    source: TensorList, first: int | None, declared: Shape, lengths: Sequence[int]
) -> tuple[Array, Array]:
    """An item that is not set has the rows that `lengths` says, or `first`, or all the others."""
    items = source.items()
    present = [item for item in items if item is not None]
    inner = full_shape(check_rows(declared, present))
    if not items:
        return blank((0, *inner), source.dtype), np.zeros(0, np.int64)
    if first is None and len(found := {len(item) for item in present}) == 1:
        first = found.pop()
    filled = []
    for position, item in enumerate(items):
        if item is None:
            rows = lengths[position] if position < len(lengths) else first
            item = blank((rows, *inner), source.dtype)
        filled.append(item)
    return concatenated(filled)


@op("input_handle: variant -> tensor: element_dtype, lengths: int64", element_dtype=ANY)
def TensorListConcat(
    handle: Array, *, element_dtype: DType, element_shape: Shape = None
) -> tuple[Array, Array]:
    return _concat(_list_of(handle, element_dtype), None, _first_and_inner(element_shape)[1], ())


@op(
    "input_handle: variant, element_shape: shape_type, leading_dims: int64"
    " -> tensor: element_dtype, lengths: int64",
    reads=["element_shape"],
    **_TYPES,
)
def TensorListConcatV2(
    handle: Array, element_shape: Array, leading_dims: Array, *, element_dtype: DType
) -> tuple[Array, Array]:
    source = _list_of(handle, element_dtype)
    first, inner = _first_and_inner(_element_shape(source, element_shape))
    return _concat(source, first, inner, leading_dims.ravel().tolist())


@TensorListConcat.shape
def _concat_shape(*inputs: Spec, element_shape: Shape) -> tuple[Shape, Shape]:
    _, inner = _first_and_inner(element_shape)
    return None if inner is None else (None, *inner), (None,)


TensorListConcatV2.shape(
    lambda handle, shape, leading: _concat_shape(element_shape=_declared(shape))
)


@op("input_a: variant, input_b: variant -> output: variant", element_dtype=ANY)
def TensorListConcatLists(fronts: Array, backs: Array, *, element_dtype: DType) -> Array:
    joined = []
    for pair in zip(unstacked(fronts.ravel()), unstacked(backs.ravel()), strict=True):
        front, back = (_list_of(handle, element_dtype) for handle in pair)
        if front.element_shape != back.element_shape:
            shapes = f"{describe(front.element_shape)} and {describe(back.element_shape)}"
            raise invalid(f"{_WHAT} must be declared alike, got {shapes}")
        joined.append(front.with_items(front.items() + back.items()))
    return _lists(fronts.shape, joined)


TensorListConcatLists.shape(lambda fronts, backs: merge_shapes(fronts.shape, backs.shape))


# The gradient of a list is a list of the same length, in which an unset item stands for zeros.


def _unset_like(handle: Any, dtype: DType) -> Any:
    return TensorListReserve(-1, TensorListLength(handle), element_dtype=dtype)


@TensorListFromTensor.gradient("tensor")
def _from_tensor_gradient(grad: Any, like_tensor: Any) -> Any:
    return TensorListStack(grad, shape_of(like_tensor)[1:], element_dtype=like_tensor.dtype)


@TensorListGetItem.gradient("input_handle")
def _get_item_gradient(grad: Any, input_handle: Any, index: Any) -> Any:
    return TensorListSetItem(_unset_like(input_handle, grad.dtype), index, grad)


@TensorListSetItem.gradient("item")
def _set_item_gradient(grad: Any, index: Any, like_item: Any) -> Any:
    return TensorListGetItem(grad, index, shape_of(like_item), element_dtype=like_item.dtype)


@TensorListSetItem.gradient("input_handle")
def _set_list_gradient(
    grad: Any, input_handle: Any, index: Any, like_item: Any, **attrs: Any
) -> Any:
    grad = TensorListSetItem(grad, index, filled_like(like_item, 0))
    has_grown = attrs["resize_if_index_out_of_bounds"]
    return _resize_gradient(grad, input_handle) if has_grown else grad


@TensorListResize.gradient("input_handle")
def _resize_gradient(grad: Any, input_handle: Any) -> Any:
    return TensorListResize(grad, TensorListLength(input_handle))


@TensorListPushBack.gradient("input_handle", "tensor")
def _push_back_gradient(grad: Any, like_tensor: Any) -> Any:
    return TensorListPopBack(grad, shape_of(like_tensor), element_dtype=like_tensor.dtype)


@TensorListGather.gradient("input_handle")
def _gather_gradient(grad: Any, input_handle: Any, indices: Any) -> Any:
    distinct, positions = raw.Unique(raw.Reshape(indices, [-1]))
    sums = raw.UnsortedSegmentSum(grad, positions, raw.Size(distinct))
    return TensorListScatterIntoExistingList(_unset_like(input_handle, grad.dtype), sums, distinct)


def _scatter_gradient(grad: Any, indices: Any, like_tensor: Any) -> Any:
    shape = shape_of(like_tensor)[1:]
    return TensorListGather(grad, indices, shape, element_dtype=like_tensor.dtype)


@TensorListScatterIntoExistingList.gradient("input_handle")
def _scatter_list_gradient(grad: Any, input_handle: Any, indices: Any, like_tensor: Any) -> Any:
    grad = TensorListScatterIntoExistingList(grad, filled_like(like_tensor, 0), indices)
    return _resize_gradient(grad, input_handle)


@TensorListSplit.gradient("tensor")
def _split_gradient(grad: Any, lengths: Any, like_tensor: Any) -> Any:
    shape = raw.ConcatV2([[-1], shape_of(like_tensor)[1:]], 0)
    return TensorListConcatV2(grad, shape, lengths, element_dtype=like_tensor.dtype)[0]


TensorListStack.gradient("input_handle")(lambda grad: TensorListFromTensor(grad, -1))
TensorListPopBack.gradient("input_handle")(
    lambda grad, grad_tensor: TensorListPushBack(grad, grad_tensor)
)
for _op in (TensorListConcat, TensorListConcatV2):
    _op.gradient("input_handle")(lambda grad, lengths: TensorListSplit(grad, -1, lengths))
for _op in (raw.TensorListScatter, raw.TensorListScatterV2, TensorListScatterIntoExistingList):
    _op.gradient("tensor")(_scatter_gradient)
for _op in (EmptyTensorList, TensorListReserve, TensorListPushBackBatch, TensorListConcatLists):
    _op.no_gradient()
