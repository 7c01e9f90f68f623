"""What the linear algebra ops share. Every array here is a batch of matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.core import registry
from headrace._src.core.op import Op
from headrace._src.core.spec import Dimension, Shape, Spec
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import COMPLEX, WIDE_FLOATS

SOLVABLE = WIDE_FLOATS | COMPLEX

_LARGEST_BLOCK = 64


def with_batch_ancestor(*ops: Op) -> None:
    """Define the names that these ops had before producer version 13."""
    for each in ops:
        ancestor = Op(f"Batch{each.name}", each.signature, each.kernel, widen=each.widen)
        ancestor.shape_rule = each.shape_rule
        registry.register(ancestor)


def matrix_dims(x: Spec, what: str = "the input") -> tuple[Shape, Dimension, Dimension]:
    """The batch shape, the rows and the columns."""
    if (shape := x.at_least(2, what)) is None:
        return None, None, None
    return shape[:-2], shape[-2], shape[-1]


def square_dims(x: Spec, what: str = "the input") -> tuple[Shape, Dimension]:
    batch, rows, columns = matrix_dims(x, what)
    return batch, merge(rows, columns, f"the rows and columns of {what}")


def batched(batch: Shape, *sizes: Dimension) -> Shape:
    return None if batch is None else batch + sizes


def square_shape(x: Spec) -> Shape:
    batch, size = square_dims(x)
    return batched(batch, size, size)


def adjoint_of(x: Array) -> Array:
    return x.conj().swapaxes(-1, -2)


def all_finite(x: Array) -> Array:
    """A flag for each matrix, shaped to broadcast against it."""
    return np.logical_and.reduce(np.isfinite(x), (-2, -1), keepdims=True)


def each_matrix(function: Callable[[Array], Any], x: Array) -> Array:
    """Apply a function that keeps one matrix's shape. NaN stands where it fails."""
    result = np.empty(x.shape, x.dtype)
    for index in np.ndindex(x.shape[:-2]):
        try:
            result[index] = function(x[index])
        except np.linalg.LinAlgError:
            result[index] = np.nan
    return result


def solve_triangular(matrix: Array, rhs: Array, *, lower: bool) -> Array:
    """Only one triangle is read. A zero on the diagonal gives infinities, not an error."""
    if lower:
        flipped = solve_triangular(matrix[..., ::-1, ::-1], rhs[..., ::-1, :], lower=False)
        return flipped[..., ::-1, :]
    matrix = np.triu(matrix)
    is_regular = np.isfinite(matrix).all() and matrix.diagonal(0, -2, -1).all()
    return _substitute(matrix, rhs, _LARGEST_BLOCK if is_regular else 1)


def _substitute(upper: Array, rhs: Array, block: int) -> Array:
    size = upper.shape[-1]
    if size == 1:
        return rhs / upper
    if size <= block:
        # NumPy has no triangular solver, but its general one finds nothing to pivot or eliminate.
        # NumPy 1 would take a right-hand side of lower rank for a batch of vectors.
        return np.linalg.solve(upper, rhs[(None,) * (upper.ndim - rhs.ndim)])
    half = size // 2
    bottom = _substitute(upper[..., half:, half:], rhs[..., half:, :], block)
    rest = rhs[..., :half, :] - upper[..., :half, half:] @ bottom
    return np.concatenate([_substitute(upper[..., :half, :half], rest, block), bottom], -2)
