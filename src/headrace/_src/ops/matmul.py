"""Products of matrices, and of batches of them."""

from typing import Any

import numpy as np

from headrace._src.opkit import Array, DType, Shape, Spec, Types, dtypes, op, raw
from headrace._src.opkit.adjoints import as_dtype, product
from headrace._src.opkit.gradients import conjugate, dims_of, unbroadcast
from headrace._src.opkit.shapes import broadcast, merge, merge_shapes
from headrace._src.opkit.types import NUMBERS

_BATCH_HINTS = {"grad_x": False, "grad_y": False}


def _matrix_shape(a: Shape, b: Shape, transpose_a: bool, transpose_b: bool) -> tuple[Any, Any]:
    rows, inner_a = (a or (None, None))[-2:][:: -1 if transpose_a else 1]
    inner_b, columns = (b or (None, None))[-2:][:: -1 if transpose_b else 1]
    merge(inner_a, inner_b, "inner dimensions")
    return rows, columns


@op("a: T, b: T -> product: T", T=NUMBERS, hints={"grad_a": False, "grad_b": False}, widen=True)
def MatMul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    """The product of two matrices, each optionally transposed first."""
    a, b = a.T if transpose_a else a, b.T if transpose_b else b
    # `dot` starts sooner, but takes a single element for a factor, and skips a factor of zero.
    return a.dot(b) if a.size > 1 and b.size > 1 else a @ b


_SPARSE_TYPES = Types(dtypes.float32, dtypes.bfloat16).default(dtypes.float32)
SparseMatMul = op(
    "a: Ta, b: Tb -> product: float32",
    name="SparseMatMul",
    Ta=_SPARSE_TYPES,
    Tb=_SPARSE_TYPES,
    hints={"a_is_sparse": False, "b_is_sparse": False},
    widen=True,
)(MatMul.kernel)


@MatMul.shape
@SparseMatMul.shape
def _matmul_shape(a: Spec, b: Spec, *, transpose_a: bool, transpose_b: bool) -> Shape:
    return _matrix_shape(a.dims(2, "a"), b.dims(2, "b"), transpose_a, transpose_b)


@MatMul.expand
def _matmul_expand(a: Any, b: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
    a = raw.Transpose(a, [1, 0]) if transpose_a else a
    return raw.BatchMatMulV2(a, raw.Transpose(b, [1, 0]) if transpose_b else b)


@MatMul.gradient("a")
def _matmul_da(grad: Any, b: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
    if transpose_a:
        return MatMul(conjugate(b), grad, transpose_a=transpose_b, transpose_b=True)
    return MatMul(grad, conjugate(b), transpose_b=not transpose_b)


@MatMul.gradient("b")
def _matmul_db(grad: Any, a: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
    if transpose_b:
        return MatMul(grad, conjugate(a), transpose_a=True, transpose_b=transpose_a)
    return MatMul(conjugate(a), grad, transpose_a=not transpose_a)


@SparseMatMul.gradient("a")
def _sparse_da(grad: Any, like_a: Any, b: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
    b = as_dtype(b, grad.dtype)
    found = _matmul_da(grad, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return as_dtype(found, like_a.dtype)


@SparseMatMul.gradient("b")
def _sparse_db(grad: Any, a: Any, like_b: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
    a = as_dtype(a, grad.dtype)
    found = _matmul_db(grad, a, transpose_a=transpose_a, transpose_b=transpose_b)
    return as_dtype(found, like_b.dtype)


def _adjoint(x: Array) -> Array:
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)


@op("x: T, y: T -> output: T", T=NUMBERS, hints=_BATCH_HINTS, widen=True)
def BatchMatMulV2(x: Array, y: Array, *, adj_x: bool = False, adj_y: bool = False) -> Array:
    """Matrix products over the last two axes; the others broadcast."""
    return (_adjoint(x) if adj_x else x) @ (_adjoint(y) if adj_y else y)


BatchMatMul = op(
    "x: T, y: T -> output: T", name="BatchMatMul", T=NUMBERS, hints=_BATCH_HINTS, widen=True
)(BatchMatMulV2.kernel)


@op("x: Ta, y: Tb -> output: Tout", Ta=NUMBERS, Tb=NUMBERS, Tout=NUMBERS, hints=_BATCH_HINTS)
def BatchMatMulV3(
    x: Array, y: Array, *, Tout: DType, adj_x: bool = False, adj_y: bool = False
) -> Array:
    """As BatchMatMulV2, with both operands first cast to the result's type."""
    wide = np.float32 if Tout.is_floating and Tout.size < 4 else Tout.as_numpy_dtype
    return BatchMatMulV2.kernel(x.astype(wide), y.astype(wide), adj_x=adj_x, adj_y=adj_y)


@BatchMatMulV2.shape
@BatchMatMulV3.shape
def _broadcasting_shape(x: Spec, y: Spec, *, adj_x: bool, adj_y: bool) -> Shape:
    matrix = _matrix_shape(x.at_least(2, "x"), y.at_least(2, "y"), adj_x, adj_y)
    batch = broadcast(x.shape and x.shape[:-2], y.shape and y.shape[:-2])
    return None if batch is None else batch + matrix


@BatchMatMul.shape
def _equal_batches_shape(x: Spec, y: Spec, *, adj_x: bool, adj_y: bool) -> Shape:
    matrix = _matrix_shape(x.at_least(2, "x"), y.at_least(2, "y"), adj_x, adj_y)
    batch = merge_shapes(x.shape and x.shape[:-2], y.shape and y.shape[:-2], what="batch shapes")
    return None if batch is None else batch + matrix


def _swapped(x: Any) -> Any:
    return raw.Transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


@BatchMatMul.expand
@BatchMatMulV3.expand
def _other_version_expand(x: Any, y: Any, **attrs: Any) -> Any:
    if not x.dtype is y.dtype is attrs.get("Tout", x.dtype):
        return None
    return raw.BatchMatMulV2(x, y, adj_x=attrs["adj_x"], adj_y=attrs["adj_y"])


@BatchMatMulV2.expand
def _adjoint_expand(x: Any, y: Any, *, adj_x: bool, adj_y: bool) -> Any:
    if x.dtype.is_complex or not (adj_x or adj_y):
        return None
    return raw.BatchMatMulV2(_swapped(x) if adj_x else x, _swapped(y) if adj_y else y)


def _batch_dx(grad: Any, like_x: Any, y: Any, *, adj_x: bool, adj_y: bool) -> Any:
    y = as_dtype(y, grad.dtype)
    found = product(y, grad, adj_y, True) if adj_x else product(grad, y, False, not adj_y)
    return as_dtype(unbroadcast(found, like_x), like_x.dtype)


def _batch_dy(grad: Any, x: Any, like_y: Any, *, adj_x: bool, adj_y: bool) -> Any:
    x, matrix = as_dtype(x, grad.dtype), dims_of(like_y)
    if matrix is not None and len(matrix) == 2 and all(matrix) and not adj_x:
        # One matrix serves the whole batch, so one product can sum over it too.
        inner, columns = matrix[:: -1 if adj_y else 1]
        x, grad = raw.Reshape(x, [-1, inner]), raw.Reshape(grad, [-1, columns])
    found = product(grad, x, True, adj_x) if adj_y else product(x, grad, not adj_x, False)
    return as_dtype(unbroadcast(found, like_y), like_y.dtype)


for _each in (BatchMatMul, BatchMatMulV2, BatchMatMulV3):
    _each.gradient("x")(_batch_dx)
    _each.gradient("y")(_batch_dy)
