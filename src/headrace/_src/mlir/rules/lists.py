"""TensorLists, as buffers with a row for each element."""

import dataclasses
import functools
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import invalid
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape, Spec
from headrace._src.mlir import forms, hlo
from headrace._src.mlir.forms import Dense, Form, Listed, Refused, length_of
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.rules.indexing import put, take
from headrace._src.mlir.terms import Mark, Refusal, Term
from headrace._src.opkit.sequences import check_dtype, check_element, full_shape
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.variants import check_length

_list_rule = functools.partial(rule, is_structural=True)


def _form(handle: Term, dtype: DType | None = None) -> Listed:
    if not isinstance(handle.usable().form, Listed):
        raise Refusal("its list was not made inside the function")
    check_dtype(handle.form.dtype, dtype or handle.form.dtype)
    return handle.form


def _buffers(handle: Term) -> list[Term]:
    return list(handle.parts[len(forms.layout(handle.form.length)) :])


def _made(form: Listed, length: Term, buffers: list[Term], **changes: Any) -> Term:
    form = dataclasses.replace(form, length=forms.form_of(length), **changes)
    return forms.term_of(form, iter([*forms.parts_of(length), *buffers]), dtypes.variant)


def _changed(handle: Term, **changes: Any) -> Term:
    """The same list in a wider form."""
    form = dataclasses.replace(handle.form, **changes)
    if isinstance(form.element, Refused):
        raise form.element.refusal
    return forms.term_of(form, iter(forms.parts_as(handle, form)), dtypes.variant)


def _integer(value: int) -> Term:
    return hlo.constant(value, dtypes.int32)


def _declared(shape: Term) -> Shape:
    sizes = shape.ints() if shape.rank == 1 else None
    return None if sizes is None else tuple(None if n is None or n < 0 else n for n in sizes)


def shape_term(shape: Shape) -> Term:
    sizes = -1 if shape is None else [-1 if size is None else size for size in shape]
    return hlo.constant(sizes, dtypes.int32)


def _reserved(dtype: DType, declared: Shape, length: int) -> Term:
    check_length(length)
    return _made(Listed(dtype, declared, None, None, length, length), _integer(length), [])


def _holding(handle: Term, element: Form) -> Term:
    """The list in a form that has room for such elements, beside unset ones."""
    if isinstance(element, Dense):
        check_element(handle.form.declared, element.shape)
    return _changed(handle, element=forms.loosened(forms.joined(handle.form.element, element)))


def _readable(handle: Term, dtype: DType, declared: Shape) -> Term:
    """The list with a buffer, if it has none because no element was ever set."""
    if (form := _form(handle, dtype)).element is not None:
        return handle
    shape = merge_shapes(form.declared, declared, what="the shapes of the elements")
    return _holding(handle, Dense(dtype, full_shape(shape)))


def _rows(handle: Term, dtype: DType, declared: Shape) -> Term:
    """The one buffer of a list of plain tensors."""
    handle = _readable(handle, dtype, declared)
    if not isinstance(handle.form.element, Dense):
        raise Refusal("its list holds lists")
    check_element(declared, handle.form.element.shape)
    return _buffers(_holding(handle, None))[0]


def _item(handle: Term, index: Term) -> Term:
    form, parts = handle.form, []
    for buffer in _buffers(handle):
        shape = buffer.static[1:]
        row = (
            hlo.box(buffer, [index], (1, *shape)) if form.room else hlo.full(shape, 0, buffer.dtype)
        )
        parts.append(hlo.reshape(row, shape))
    return forms.term_of(form.element, iter(parts), form.dtype)


def _with_item(handle: Term, index: Term, item: Term) -> list[Term]:
    if not handle.form.room:
        return _buffers(handle)
    pairs = zip(_buffers(handle), forms.parts_as(item, handle.form.element), strict=True)
    return [hlo.with_box(rows, [index], hlo.reshape(x, (1, *x.static))) for rows, x in pairs]


def _checked(handle: Term, indices: Term) -> Term:
    length = length_of(handle)
    limit = length if length.constant is None else int(length.constant)
    active().fail_if(hlo.is_outside(indices.usable(), limit))
    return indices


@_list_rule("EmptyTensorList")
def _empty(shape: Term, capacity: Term, *, element_dtype: DType) -> Term:
    handle = _reserved(element_dtype, _declared(shape), 0)
    return _changed(handle, capacity=int(capacity.known()))


@_list_rule("TensorListReserve")
def _reserve(shape: Term, length: Term, *, element_dtype: DType) -> Term:
    return _reserved(element_dtype, _declared(shape), int(length.known()))


@_list_rule("TensorListFromTensor")
def _from_tensor(tensor: Term, shape: Term) -> Term:
    length, *sizes = tensor.usable().static
    check_element(_declared(shape), tuple(sizes))
    handle = _reserved(tensor.dtype, _declared(shape), length)
    return _made(handle.form, _integer(length), [tensor], element=Dense(tensor.dtype, tuple(sizes)))


@_list_rule("TensorListLength")
def _length(handle: Term) -> Term:
    _form(handle)
    return length_of(handle)


@_list_rule("TensorListElementShape")
def _element_shape(handle: Term, *, shape_type: DType) -> Term:
    return raw.Cast(shape_term(_form(handle).declared), DstT=shape_type)


@_list_rule("TensorListResize")
def _resize(handle: Term, size: Term) -> Term:
    old = _length(handle)
    may_be_fixed = size.usable().origins and size.origins.isdisjoint([Mark.LOOP, Mark.DATA])
    if size.constant is None and not may_be_fixed and not isinstance(handle.form.element, Listed):
        return _cut(_holding(handle, None), size)
    check_length(new := int(size.known()))
    handle = _holding(handle, None)
    if old.constant is None:
        handle = _cut(handle, raw.Minimum(old, size))
    kept = min(handle.form.room if old.constant is None else int(old.constant), new)
    cut = (hlo.along(buffer, 0, range(kept)) for buffer in _buffers(handle))
    buffers = [hlo.pad_along(buffer, 0, 0, new - kept) for buffer in cut]
    return _made(handle.form, size, buffers, room=new, most=new)


def _cut(handle: Term, size: Term) -> Term:
    """A new length that the list has room for, as in the gradient of a loop that made it grow."""
    active().fail_if(hlo.is_outside(size, handle.form.room + 1))
    kept = raw.Minimum(length_of(handle), size)
    buffers = [hlo.each("select", hlo.iota(x.static, 0) < kept, x, 0) for x in _buffers(handle)]
    return _made(handle.form, size, buffers, most=handle.form.room)


@_list_rule("TensorListGetItem")
def _get_item(handle: Term, index: Term, shape: Term, *, element_dtype: DType) -> Term:
    handle = _readable(handle, element_dtype, declared := _declared(shape))
    element = handle.form.element
    if isinstance(element, Dense) and not Spec(element_dtype, declared).admits(element.shape):
        raise Refusal("the elements of its list differ in shape")  # An unset one has the other.
    return _item(handle, _checked(handle, hlo.reshape(index, ())))


@_list_rule("TensorListSetItem")
def _set_item(
    handle: Term, index: Term, item: Term, *, resize_if_index_out_of_bounds: bool
) -> Term:
    _form(handle, item.dtype)
    index = hlo.reshape(index, ())
    if resize_if_index_out_of_bounds and index.known() >= length_of(handle).known():
        handle = _resize(handle, index + 1)
    handle = _holding(handle, forms.form_of(item))
    return _made(handle.form, length_of(handle), _with_item(handle, _checked(handle, index), item))


@_list_rule("TensorListPushBack")
def _push(handle: Term, item: Term) -> Term:
    form, element = _form(handle, item.dtype), forms.form_of(item)
    if isinstance(element, Dense):
        check_element(form.declared, element.shape)
    # A loop's gradient gets its shapes through such lists, so equal constants stay constants.
    element = forms.joined(form.element, element)
    if form.element is None and form.most:
        element = forms.loosened(element)
    handle = _changed(handle, element=element, room=max(form.room, form.most + 1))
    length = length_of(handle)
    if form.capacity >= 0:
        active().fail_if(length >= form.capacity)
    return _made(handle.form, length + 1, _with_item(handle, length, item), most=form.most + 1)


@_list_rule("TensorListPopBack")
def _pop(handle: Term, shape: Term, *, element_dtype: DType) -> list[Term]:
    if element_dtype is not dtypes.variant:
        handle = _readable(handle, element_dtype, _declared(shape))
    last = _length(handle) - 1
    active().fail_if(last < 0)
    rest = _made(handle.form, last, _buffers(handle), most=max(handle.form.most - 1, 0))
    return [rest, _item(handle, last)]


@_list_rule("TensorListStack")
def _stack(handle: Term, shape: Term, *, element_dtype: DType, num_elements: int) -> Term:
    length = _length(handle)
    if num_elements >= 0:
        active().fail_if(raw.NotEqual(length, num_elements))
    count = num_elements if num_elements >= 0 else int(length.known())
    rows = _rows(handle, element_dtype, _declared(shape))
    return hlo.pad_along(rows, 0, 0, count - rows.static[0])


@_list_rule("TensorListGather")
def _gather(handle: Term, indices: Term, shape: Term, *, element_dtype: DType) -> Term:
    rows = _rows(handle, element_dtype, _declared(shape))
    indices = _checked(handle, hlo.reshape(indices, [indices.usable().size or 0]))
    return rows if _is_whole(indices, rows) else take(rows, indices)


def _is_whole(indices: Term, rows: Term) -> bool:
    return np.array_equal(indices.constant, np.arange(rows.static[0]))  # type: ignore[arg-type]


def _scattered(handle: Term, tensor: Term, indices: Term) -> Term:
    """The list grows to fit indices that are known. The others must fit as it is."""
    _form(handle, tensor.usable().dtype)
    needed = 0 if indices.constant is None else int(indices.constant.max(initial=-1)) + 1
    if needed and needed > length_of(handle).known():
        handle = _resize(handle, _integer(needed))
    handle = _holding(handle, Dense(tensor.dtype, tensor.static[1:]))
    (rows,), indices = _buffers(handle), _checked(handle, indices)
    rows = tensor if _is_whole(indices, rows) else put(rows, indices, tensor, None)
    return _made(handle.form, length_of(handle), [rows])


_list_rule("TensorListScatterIntoExistingList")(_scattered)


@_list_rule("TensorListScatter TensorListScatterV2")
def _scatter(tensor: Term, indices: Term, shape: Term, *size: Term) -> Term:
    if not size or (length := int(size[0].known())) == -1:
        length = int(indices.known().max(initial=-1)) + 1
    handle = _reserved(tensor.dtype, _declared(shape), length)
    return _scattered(handle, tensor, _checked(handle, indices))


def _concatenated(handle: Term, dtype: DType, declared: Shape) -> list[Term]:
    count = int(_length(handle).known())
    rows = hlo.along(_rows(handle, dtype, declared), 0, range(count))
    if len(rows.static) < 2:
        raise invalid("the elements must have rank 1 or more, got scalars")
    _, each, *inner = rows.static
    return [hlo.reshape(rows, [count * each, *inner]), hlo.constant([each] * count, dtypes.int64)]


@_list_rule("TensorListConcatV2")
def _concat(handle: Term, shape: Term, leading: Term, *, element_dtype: DType) -> list[Term]:
    found = _concatenated(handle, element_dtype, _declared(shape))
    if leading.size and not np.array_equal(leading.known(), found[1].known()):
        raise Refusal("the elements of its list differ in shape")
    return found


@_list_rule("TensorListSplit")
def _split(tensor: Term, shape: Term, lengths: Term) -> Term:
    sizes, (total, *inner) = lengths.known().tolist(), tensor.usable().static
    if len(set(sizes)) != 1 or sum(sizes) != total:
        raise Refusal("the elements of its list differ in shape")
    return _from_tensor(hlo.reshape(tensor, [len(sizes), sizes[0], *inner]), shape)


@_list_rule("ZerosLike")
def _zeros_like(x: Term) -> Term | None:
    if x.dtype is not dtypes.variant or x.constant is not None:
        return None
    if isinstance(element := _form(x).element, Listed):
        raise Refusal("its list holds lists")
    x = _changed(x, element=forms.loosened(element))
    return _made(x.form, length_of(x), [hlo.full(b.static, 0, b.dtype) for b in _buffers(x)])


@_list_rule("AddN")
def _add_lists(inputs: list[Term]) -> Term | None:
    if inputs[0].dtype is not dtypes.variant:
        return None
    total, *others = inputs
    for other in others:
        active().fail_if(raw.NotEqual(_length(total), _length(other)))
        if total.form.element is None or other.form.element is None:
            total = other if total.form.element is None else total
            continue
        room, length = max(total.form.room, other.form.room), length_of(total)
        total, other = (
            _changed(_holding(x, other.form.element), room=room) for x in (total, other)
        )
        first, second = (_rows(x, total.form.dtype, None) for x in (total, other))
        total = _made(total.form, length, [first + second])
    return total
