"""Runs an op at once: the end of the chain of handlers when nothing is traced."""

import contextvars
import importlib
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import OpError
from headrace._src.core.context import Context, Resources, box
from headrace._src.core.devices import DeviceTensor, asks_for_devices
from headrace._src.core.handlers import Handler, current
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor, blank, new_identity

# What NumPy raises on values that no shape rule saw coming.
KERNEL_FAULTS = (OpError, ValueError, IndexError, OverflowError, MemoryError)
MOST_REMEMBERED = 512

resources = Resources()  # What eager ops and traced functions share.

_COMPILED = (
    "MatMul",
    "BatchMatMul",
    "Conv2D",
    "Conv3D",
    "DepthwiseConv2dNative",
    "MaxPool",
    "AvgPool",
)
_SMALL = 1 << 14  # Elements in all inputs. Up to this, a native call costs more than NumPy.


def _with_errstate(kernel: Callable[..., Any], *arrays: Array) -> Any:
    with np.errstate(all="ignore"):
        return kernel(*arrays)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.executor: Any = None  # Takes this thread's ops, if it is set: the queue or a placer.
        self.queue: Any = None  # Runs them later, under an asynchronous executor.
        self.quietly: Any = _with_errstate
        if int(np.__version__.partition(".")[0]) >= 2:  # Before, errstate is no context variable.
            context = contextvars.copy_context()
            context.run(np.seterr, all="ignore")
            self.quietly = context.run


thread = _Thread()


class Attrs(dict[str, Any]):
    """Complete attributes, with what eager runs of them have worked out. They never change."""

    __slots__ = ("dtypes", "held", "is_leaf", "is_placed", "kernels", "reads", "recorders")

    def __init__(self, op: Any, attrs: dict[str, Any]) -> None:
        super().__init__(attrs)
        self.dtypes: list[DType] = op.output_dtypes(attrs)
        self.reads: list[int] = op.read_positions(attrs)
        self.is_leaf = not op.takes_context
        self.is_placed = op.takes_functions and asks_for_devices(attrs)
        self.recorders: dict[Any, Any] = {}  # For tapes, by which inputs are watched.
        # By the inputs' shapes. With one output a kernel gives that alone, to be made a `held`.
        self.kernels: dict[Any, Callable[..., Any]] = {}
        self.held: Any = numpy_dtype(self.dtypes[0]) if op.has_one_output else None


def _prepared(op: Any, attrs: Attrs, key: Any, arrays: Sequence[Array]) -> Any:
    """Check inputs of these shapes, and give the kernel for them."""
    op.validate(arrays, attrs)
    is_large = sum(math.prod(array.shape) for array in arrays) > _SMALL
    is_listed = True
    if op.takes_functions or (is_large and op.name.startswith(_COMPILED)):
        # Found by name, as an op is: the engine is far above this layer.
        kernel = importlib.import_module("headrace._src.engine.eager").kernel_for(op, attrs, arrays)
    elif op.takes_context:
        kernel = _with_context(op, attrs)
    elif bare := op.bare(attrs):
        kernel, is_listed = bare, False
    else:
        kernel = op.bind(attrs)
    if is_listed and op.has_one_output:
        kernel = _only_result(kernel)
    if len(attrs.kernels) >= MOST_REMEMBERED:
        attrs.kernels.clear()
    attrs.kernels[key] = kernel
    return kernel


def kernel_of(op: Any, attrs: Attrs, arrays: Sequence[Array]) -> Callable[..., Any]:
    """The kernel that `run` takes for such numeric inputs."""
    key = *(array.shape for array in arrays), *(arrays[each].tobytes() for each in attrs.reads)
    return attrs.kernels.get(key) or _prepared(op, attrs, key, arrays)


def _only_result(kernel: Callable[..., list[Array]]) -> Callable[..., Array]:
    return lambda *arrays: kernel(*arrays)[0]


def _with_context(op: Any, attrs: Attrs) -> Callable[..., list[Array]]:
    # As in TensorFlow, ops with equal attributes are one node, so a seeded stream goes on.
    bound, node = op.bind(attrs), f"{op.name}{dict(attrs)}"
    return lambda *arrays: bound(*arrays, context=Context(resources, node=node))


def run(op: Any, inputs: Sequence[Tensor], attrs: Any) -> list[Tensor]:
    if type(attrs) is not Attrs:
        attrs = Attrs(op, attrs)
    arrays: Sequence[Array]
    key: tuple[Any, ...]
    count = 0 if attrs.is_placed else len(inputs)
    # The usual cases are spelled out: two comprehensions would cost as much as a small kernel.
    if count == 2 and type(x := inputs[0]) is Tensor and type(y := inputs[1]) is Tensor:
        first, second = arrays = x._array, y._array
        key = first.shape, second.shape
    elif count == 1 and type(x := inputs[0]) is Tensor:
        (first,) = arrays = (x._array,)
        key = (first.shape,)
    else:
        for x in inputs:
            if isinstance(x, DeviceTensor):
                return placed(op, inputs, attrs)
        if attrs.is_placed:
            return placed(op, inputs, attrs)
        arrays = [tensor._array for tensor in inputs]
        key = tuple([array.shape for array in arrays])
    for position in attrs.reads:
        array = arrays[position]
        key += (tuple(array.flat) if array.dtype.hasobject else array.tobytes(),)
    try:
        kernel = attrs.kernels.get(key) or _prepared(op, attrs, key, arrays)
        # `quietly` cannot be entered twice, and other kernels may call back into ops.
        result = (thread.quietly if attrs.is_leaf else _with_errstate)(kernel, *arrays)
        if (held := attrs.held) is None:
            return list(map(Tensor, result, attrs.dtypes))
        if type(result) is not ndarray or result.dtype is not held:
            result = as_held(result, held)
    except KERNEL_FAULTS as fault:
        raise explained(op, fault, inputs, attrs) from None
    tensor = blank(Tensor)
    tensor._array, tensor._dtype, tensor._identity = result, attrs.dtypes[0], new_identity()
    return [tensor]


def placed(op: Any, inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    """Run an op that involves other devices. Placement builds on this module, so goes by name."""
    return importlib.import_module("headrace._src.core.placement").execute(op, inputs, attrs)


def as_held(result: Any, held: np.dtype[Any]) -> Array:
    """What a kernel gave for one output, as an array of that output's type."""
    if isinstance(result, ndarray):
        return result if result.dtype is held else result.astype(held, copy=False)
    return box(result) if held.kind == "O" else np.asarray(result).astype(held, copy=False)


def explained(op: Any, fault: Exception, inputs: Sequence[Tensor], attrs: Any) -> OpError:
    return op.explain(fault, [Spec(tensor.dtype, tensor._dims) for tensor in inputs], attrs, "")


class _Host(Handler):
    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        executor = thread.executor
        return run(op, inputs, attrs) if executor is None else executor.submit(op, inputs, attrs)

    def constant(self, array: Array, dtype: DType) -> Tensor:
        executor = thread.executor
        return Tensor(array, dtype) if executor is None else executor.constant(array, dtype)

    def accessed(self, variable: Any) -> None:
        """Only tapes and traces need to know."""

    def _value_of(self, variable: Any) -> Tensor | None:
        is_now = thread.executor is None and type(variable._handle) is Tensor
        return Tensor(variable._state.read(), variable._dtype) if is_now else None


HOST = _Host()


def active_handler() -> Handler:
    return current.handler or HOST
