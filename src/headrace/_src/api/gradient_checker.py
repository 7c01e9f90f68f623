"""Jacobians from the gradient rules and from finite differences, to compare."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.api.tapes import GradientTape
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.core.conversion import convert
from headrace._src.core.tensor import Tensor
from headrace._src.structures import nest

_STEP = 2.0**-10  # A power of two, so that adding it to a round number loses nothing.

Outputs = Callable[[Sequence[Tensor]], list[Tensor]]


def compute_gradient(
    f: Callable[..., Any], x: Sequence[Any], delta: float | None = None
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The Jacobians of `f(*x)` for each argument: those from a tape, and central differences.

    Each has a row for every element of the outputs, in order, and a column for every element of
    the argument. A complex element counts as two: its real part and its imaginary part.
    """
    if not isinstance(x, list | tuple):
        raise ValueError(f"x must be a list or tuple of the arguments, got a {type(x).__name__}")
    if delta is not None and not 0 < abs(delta) < np.inf:
        raise ValueError(f"delta must be finite and not zero, got {delta}")
    arguments = list(map(convert, x))
    for index, argument in enumerate(arguments):
        if not _is_inexact(argument.dtype):
            raise AssertionError(
                f"argument {index} is {argument.dtype.name}, which has no gradient"
            )

    def outputs(inputs: Sequence[Tensor]) -> list[Tensor]:
        return list(map(convert, nest.flatten(f(*inputs))))

    # New identities, so that one tensor given twice counts as two arguments.
    arguments = [Tensor(argument._array, argument.dtype) for argument in arguments]
    taped = _taped(outputs, arguments)
    differenced = [
        _differenced(outputs, arguments, index, float(delta or _STEP), len(jacobian))
        for index, jacobian in enumerate(taped)
    ]
    return tuple(taped), tuple(differenced)


def _is_inexact(dtype: DType) -> bool:
    return dtype.is_floating or dtype.is_complex


def _reals(array: Array) -> Array:
    """A new vector of the elements, or of their real and imaginary parts in turn."""
    flat = array.flatten()
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def _shaped_like(tensor: Tensor, reals: Array) -> Tensor:
    array = reals.copy().view(numpy_dtype(tensor.dtype))
    return Tensor(array.reshape(tensor._array.shape), tensor.dtype)


def _taped(outputs: Outputs, arguments: list[Tensor]) -> list[Array]:
    with GradientTape(persistent=True) as tape:
        tape.watch(arguments)
        results = outputs(arguments)

    def gradients(result: Tensor, seed: Array) -> list[Array]:
        found = tape.gradient(result, arguments, _shaped_like(result, seed), "zero")
        found = list(map(convert, found))
        for gradient, argument in zip(found, arguments, strict=True):
            if gradient.shape != argument.shape:
                raise ValueError(
                    f"the gradient must have the shape {argument.shape}, got {gradient.shape}"
                )
        return [_reals(gradient._array) for gradient in found]

    rows = []
    for result in results:
        seed = np.zeros_like(_reals(result._array))
        if not seed.size and any(each.any() for each in gradients(result, seed)):
            raise ValueError("the result is empty, but its gradient is not zero")
        for position in range(seed.size):
            seed[position] = 1
            rows.append(gradients(result, seed))
            seed[position] = 0
    flat = [_reals(argument._array) for argument in arguments]
    return [
        np.array([row[index] for row in rows], each.dtype).reshape(len(rows), each.size)
        for index, each in enumerate(flat)
    ]


def _differenced(
    outputs: Outputs, arguments: list[Tensor], index: int, step: float, height: int
) -> Array:
    flat = _reals(arguments[index]._array)

    def at(position: int, value: Any) -> Array:
        moved, inputs = flat.copy(), arguments.copy()
        moved[position] = value
        inputs[index] = _shaped_like(arguments[index], moved)
        parts = [_reals(result._array).astype(np.float64) for result in outputs(inputs)]
        return np.concatenate([np.empty(0), *parts])

    jacobian = np.zeros((height, flat.size), flat.dtype)
    for position, value in enumerate(flat):
        low, high = np.array([float(value) - step, float(value) + step]).astype(flat.dtype)
        width = 2 * step
        if value in (low, high):  # The dtype is too coarse for the step, so take the next values.
            low, high = np.nextafter(value, np.array([-np.inf, np.inf]).astype(flat.dtype))
            width = float(high) - float(low)
        jacobian[:, position] = (at(position, high) - at(position, low)) / width
    return jacobian
