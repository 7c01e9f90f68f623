"""TensorArrays and stacks: what TF1 loops collect tensors in.

Each belongs to one call and dies with its handle. A `flow` is a number that only orders the ops.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    DType,
    Shape,
    Spec,
    describe,
    invalid,
    op,
    unbox,
    unimplemented,
)
from headrace._src.opkit.gradients import no_gradients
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
from headrace._src.opkit.types import ANY
from headrace._src.opkit.variants import check_length

_NO_FLOW = np.zeros((), np.float32)
_NO_FLOW.flags.writeable = False


class TensorArray:
    """Each element is written once and then read. In a gradient's array, writes add up."""

    def __init__(
        self, dtype: DType, size: int, shape: Shape, grows: bool, clears: bool, is_uniform: bool
    ) -> None:
        check_length(size)
        self.dtype, self.size, self.element_shape = dtype, size, shape
        self.grows, self.clears, self.is_uniform = grows, clears, is_uniform
        self.is_gradient = self.is_closed = self.has_sums = False
        self.gradients: dict[str, TensorArray] = {}
        # How many elements were split or unpacked into it: its gradient joins just those.
        self.marked_size = 0
        self._values: dict[int, Array] = {}
        self._shapes: dict[int, tuple[int, ...]] = {}  # Of each element written, cleared or not.
        self._read: set[int] = set()

    def write(self, index: int, value: Array) -> None:
        if not 0 <= index < self.size:
            if index < 0 or not self.grows:
                raise invalid(f"the index must be in [0, {self.size}), got {index}")
            check_length(index + 1)
            self.size = index + 1
        shape = value.shape
        if shape != self.element_shape:
            check_element(self.element_shape, shape)
            if self.is_uniform:
                self.element_shape = shape
        if index in self._shapes:
            if not self.is_gradient or index in self._read:
                raise invalid(f"the element {index} has been written or read already")
            check_element(self._shapes[index], shape)
            if index in self._values:
                value = np.asarray(self._values[index] + value)
                self.has_sums = True
        self._shapes[index] = shape
        self._values[index] = value

    def read(self, index: int) -> Array:
        value = self._values.pop(index, None) if self.clears else self._values.get(index)
        if value is None:
            value = self._unset(index)
        self._read.add(index)
        return value

    def _unset(self, index: int) -> Array:
        if index < 0 or (index >= self.size and not self.is_gradient):
            raise invalid(f"the index must be in [0, {self.size}), got {index}")
        if self.clears and index in self._read:
            raise invalid(f"the element {index} was cleared when it was first read")
        if index not in self._shapes:
            self._shapes[index] = full_shape(self.element_shape)
            self.size = max(self.size, index + 1)
        return blank(self._shapes[index], self.dtype)

    def gradient(self, source: str, batch: tuple[int, ...]) -> "TensorArray":
        """The array for one computation of gradients, with `batch` before each shape."""
        if self.has_sums:
            raise invalid("an array in which writes have added up has no gradient")
        self.grows = False
        if source not in self.gradients:
            shape = None if self.element_shape is None else batch + self.element_shape
            made = TensorArray(self.dtype, self.size, shape, False, True, self.is_uniform)
            made.is_gradient, made.marked_size = True, self.marked_size
            made._shapes = {index: batch + each for index, each in self._shapes.items()}
            self.gradients[source] = made
        return self.gradients[source]

    def fill(self, items: list[Array]) -> None:
        """Write every element."""
        if len(items) < self.size or (len(items) > self.size and not self.grows):
            raise invalid(f"there must be {self.size} elements, got {len(items)}")
        if not self.is_gradient:
            self.marked_size = len(items)
        for index, item in enumerate(items):
            self.write(index, item)

    def all_indices(self) -> range:
        return range(self.marked_size if self.is_gradient else self.size)

    def close(self) -> None:
        self.is_closed = True
        self._values.clear()


def _open(handle: Array, dtype: DType | None = None) -> TensorArray:
    array = unbox(handle, TensorArray)
    if array.is_closed:
        raise invalid("the TensorArray is closed")
    if dtype is not None and dtype is not array.dtype:
        check_dtype(array.dtype, dtype)
    return array


def _make(
    size: Array,
    *,
    dtype: DType,
    element_shape: Shape = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
) -> TensorArray:
    return TensorArray(dtype, int(size), element_shape, dynamic_size, clear_after_read, False)


_MAKER: dict[str, Any] = {
    "dtype": ANY,
    "hints": {"tensor_array_name": ""},
    "stateful": True,
    "removable": True,
}
for _name, _handle in (("TensorArray", "Ref(string)"), ("TensorArrayV2", "string")):
    _define = op(f"size: int32 -> handle: {_handle}", name=_name, **_MAKER)
    _define(_make).shape(lambda size: size.dims(0, "the size"))


@op("size: int32 -> handle: resource, flow: float32", **_MAKER)
def TensorArrayV3(
    size: Array,
    *,
    dtype: DType,
    element_shape: Shape = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
) -> tuple[TensorArray, Array]:
    flags = dynamic_size, clear_after_read, identical_element_shapes
    return TensorArray(dtype, int(size), element_shape, *flags), _NO_FLOW


TensorArrayV3.shape(lambda size: (size.dims(0, "the size"), ()))

_VERSIONS = {"": "Ref(string)", "V2": "string", "V3": "resource"}


def _method(
    name: str, text: str, rule: Callable[..., Any], versions: Any = _VERSIONS, **options: Any
) -> Callable[[Any], Any]:
    """Define each version of an op from one kernel. They differ in the type of the handle."""

    def define(kernel: Any) -> Any:
        for version in versions:
            signature = f"handle: {_VERSIONS[version]}, {text}"
            full_name = f"TensorArray{name}{version}"
            op(signature, name=full_name, stateful=True, **options)(kernel).shape(rule)
        return kernel

    return define


def _write_shape(handle: Spec, index: Spec, value: Spec, flow: Spec) -> Shape:
    index.dims(0, "the index")
    return flow.shape


@_method(
    "Write", "index: int32, value: T, flow_in: float32 -> flow_out: float32", _write_shape, T=ANY
)
def _write(handle: Array, index: Array, value: Array, flow: Array, *, T: DType) -> Array:
    _open(handle, T).write(index.item(), value)
    return flow


def _read_shape(handle: Spec, index: Spec, flow: Spec) -> None:
    index.dims(0, "the index")


_READS: dict[str, Any] = {"dtype": ANY, "removable": True}


@_method("Read", "index: int32, flow_in: float32 -> value: dtype", _read_shape, **_READS)
def _read(handle: Array, index: Array, flow: Array, *, dtype: DType) -> Array:
    return _open(handle, dtype).read(index.item())


@_method("Size", "flow_in: float32 -> size: int32", lambda handle, flow: (), removable=True)
def _size(handle: Array, flow: Array) -> int:
    return _open(handle).size


@_method("Close", "->", lambda handle: None)
def _close(handle: Array) -> None:
    unbox(handle, TensorArray).close()


def _empty(inner: Shape, dtype: DType) -> Array:
    if inner is None or not is_full(inner):
        raise unimplemented(f"with no elements, their shape must be known, got {describe(inner)}")
    return blank((0, *inner), dtype)


def _gathered(array: TensorArray, indices: Any, shape: Shape) -> Array:
    what = "the shapes of the elements"
    array.element_shape = merge_shapes(array.element_shape, shape, what=what)
    if not indices:
        return _empty(shape, array.dtype)
    result = stacked(list(map(array.read, indices)))
    check_element(shape, result.shape[1:])
    return result


def _gather_shape(handle: Spec, indices: Spec, flow: Spec, *, element_shape: Shape) -> Shape:
    count = indices.dims(1, "the indices")
    return None if element_shape is None else count + element_shape


@_method("Gather", "indices: int32, flow_in: float32 -> value: dtype", _gather_shape, **_READS)
def _gather(
    handle: Array, indices: Array, flow: Array, *, dtype: DType, element_shape: Shape = None
) -> Array:
    return _gathered(_open(handle, dtype), indices.tolist(), element_shape)


def _pack_shape(handle: Spec, flow: Spec, *, element_shape: Shape) -> Shape:
    return None if element_shape is None else (None, *element_shape)


@_method("Pack", "flow_in: float32 -> value: dtype", _pack_shape, [""], **_READS)
def _pack(handle: Array, flow: Array, *, dtype: DType, element_shape: Shape = None) -> Array:
    array = _open(handle, dtype)
    return _gathered(array, array.all_indices(), element_shape)


def _concat_shape(handle: Spec, flow: Spec, *, element_shape_except0: Shape) -> tuple[Shape, Shape]:
    return _pack_shape(handle, flow, element_shape=element_shape_except0), (None,)


@_method("Concat", "flow_in: float32 -> value: dtype, lengths: int64", _concat_shape, **_READS)
def _concat(
    handle: Array, flow: Array, *, dtype: DType, element_shape_except0: Shape = None
) -> tuple[Array, Array]:
    array = _open(handle, dtype)
    if not (items := list(map(array.read, array.all_indices()))):
        return _empty(element_shape_except0, dtype), np.zeros(0, np.int64)
    check_rows(element_shape_except0, items)
    return concatenated(items)


def _scatter_shape(handle: Spec, indices: Spec, value: Spec, flow: Spec) -> Shape:
    shape = value.at_least(1, "the value") or (None,)
    merge(shape[0], indices.dims(1, "the indices")[0], "the lengths of the value and the indices")
    return flow.shape


_FLOWS = "flow_in: float32 -> flow_out: float32"


@_method("Scatter", f"indices: int32, value: T, {_FLOWS}", _scatter_shape, T=ANY)
def _scatter(handle: Array, indices: Array, value: Array, flow: Array, *, T: DType) -> Array:
    array, positions = _open(handle, T), indices.tolist()
    if not array.grows and max(positions, default=-1) >= array.size:
        raise invalid(f"indices must be below {array.size}, got {max(positions)}")
    for index, item in zip(positions, unstacked(value), strict=True):
        array.write(index, item)
    return flow


def _unpack_shape(handle: Spec, value: Spec, flow: Spec) -> Shape:
    value.at_least(1, "the value")
    return flow.shape


@_method("Unpack", f"value: T, {_FLOWS}", _unpack_shape, [""], T=ANY)
def _unpack(handle: Array, value: Array, flow: Array, *, T: DType) -> Array:
    _open(handle, T).fill(unstacked(value))
    return flow


def _split_shape(handle: Spec, value: Spec, lengths: Spec, flow: Spec) -> Shape:
    lengths.dims(1, "the lengths")
    return _unpack_shape(handle, value, flow)


@_method("Split", f"value: T, lengths: int64, {_FLOWS}", _split_shape, T=ANY)
def _split(handle: Array, value: Array, lengths: Array, flow: Array, *, T: DType) -> Array:
    _open(handle, T).fill(split(value, lengths))
    return flow


def _old_gradient(handle: Array, flow: Array, *, source: str) -> TensorArray:
    return _open(handle).gradient(source, ())


def _gradient(handle: Array, flow: Array, *batch: Array, source: str) -> tuple[TensorArray, Array]:
    sizes = tuple(batch[0].ravel().tolist()) if batch else ()
    return _open(handle).gradient(source, sizes), flow


for _version in ("", "V2"):
    _text = f"handle: string, flow_in: float32 -> grad_handle: {_VERSIONS[_version]}"
    _define = op(_text, name=f"TensorArrayGrad{_version}", stateful=True)
    _define(_old_gradient).shape(lambda handle, flow: ())

for _version, _more in (("V3", ""), ("WithShape", ", shape_to_prepend: int32")):
    _text = f"handle: resource, flow_in: float32{_more} -> grad_handle: resource, flow_out: float32"
    _define = op(_text, name=f"TensorArrayGrad{_version}", stateful=True)
    _define(_gradient).shape(lambda handle, flow, *batch: ((), flow.shape))


class Stack:
    """Carries the values of a loop's steps to the loop that computes its gradient."""

    def __init__(self, dtype: DType, capacity: int) -> None:
        self.dtype = dtype
        self.capacity = capacity  # Negative: no limit.
        self.items: list[Array] | None = []


def _items(stack: Stack, dtype: DType) -> list[Array]:
    check_dtype(stack.dtype, dtype)
    if stack.items is None:
        raise invalid("the stack is closed")
    return stack.items


def _make_stack(*capacity: Array, elem_type: DType) -> Stack:
    return Stack(elem_type, int(capacity[0]) if capacity else -1)


def _push(handle: Array, item: Array, *, T: DType) -> Array:
    stack = unbox(handle, Stack)
    items = _items(stack, T)
    if len(items) == stack.capacity:
        raise invalid(f"the stack is full: it may have {stack.capacity} elements")
    items.append(item)
    return item


def _pop(handle: Array, *, elem_type: DType) -> Array:
    if not (items := _items(unbox(handle, Stack), elem_type)):
        raise invalid("the stack must not be empty")
    return items.pop()


def _close_stack(handle: Array) -> None:
    unbox(handle, Stack).items = None


def _define_stack(version: str, inputs: str, handle: str) -> None:
    def define(name: str, text: str, **options: Any) -> Any:
        return op(text, name=f"Stack{name}{version}", stateful=True, **options)

    make = define(
        "", f"{inputs} -> {handle}", elem_type=ANY, hints={"stack_name": ""}, removable=True
    )
    make(_make_stack).shape(lambda *size: size[0].dims(0, "max_size") if size else ())
    push = define("Push", f"{handle}, elem: T -> output: T", T=ANY, hints={"swap_memory": False})
    push(_push).shape(lambda handle, item: item.shape)
    define("Pop", f"{handle} -> elem: elem_type", elem_type=ANY)(_pop).shape(lambda handle: None)
    define("Close", f"{handle} ->")(_close_stack).shape(lambda handle: None)


_define_stack("", "", "handle: Ref(string)")
_define_stack("V2", "max_size: int32", "handle: resource")

no_gradients("StackPush StackPop")
