"""Batches of matrices as objects. All but the diagonal ones work through their dense form."""

import functools
from collections.abc import Sequence
from typing import Any

from headrace._src.api.arrays.filling import ones
from headrace._src.api.idioms import size_at, with_last
from headrace._src.api.linalg import decompositions, matrices, solving
from headrace._src.api.module import Module
from headrace._src.api.products import matmul
from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.state.variable import Variable

Hint = bool | None


def _held(value: Any, least_rank: int) -> Any:
    """A variable is kept, so that the operator follows its changes and gives it gradients."""
    value = value if isinstance(value, Variable) else convert(value)
    if value.shape.rank is not None and value.shape.rank < least_rank:
        raise ValueError(f"the operator needs at least {least_rank} axes, got {value.shape}")
    return value


class Operator(Module):
    """What every operator can do. A subclass gives `_dense`, and what it can do more cheaply."""

    def __init__(self, dtype: DType, hints: Sequence[Hint], name: str | None) -> None:
        super().__init__(name or type(self).__name__)
        self._dtype = dtype
        is_non_singular, is_self_adjoint, is_positive_definite, is_square = hints
        if is_positive_definite and is_non_singular is False:
            raise ValueError("a positive definite operator cannot be singular")
        is_non_singular = is_positive_definite or is_non_singular
        if is_square is False and (is_non_singular or is_self_adjoint):
            raise ValueError("an operator that is non-singular or self-adjoint must be square")
        is_square = is_non_singular or is_self_adjoint or is_square
        self._hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square

    def _dense(self) -> Tensor:
        raise NotImplementedError

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return matmul(self._dense(), x, adjoint_a=adjoint)

    def _solved(self, rhs: Tensor, adjoint: bool) -> Tensor:
        matrix = self._dense()
        batch = raw.BroadcastArgs(shape_of(matrix)[:-2], shape_of(rhs)[:-2])
        pair = (
            raw.BroadcastTo(x, raw.ConcatV2([batch, shape_of(x)[-2:]], 0)) for x in (matrix, rhs)
        )
        return raw.MatrixSolve(*pair, adjoint=adjoint)

    def _determinant(self) -> Tensor:
        return decompositions.det(self._dense())

    def _log_abs_determinant(self) -> Tensor:
        return decompositions.slogdet(self._dense())[1]

    def _require_square(self) -> None:
        if self.is_square is False:
            raise NotImplementedError(f"the operator must be square, got the shape {self.shape}")

    def _operand(self, value: Any) -> Tensor:
        tensor = convert(value)
        if tensor.dtype is not self._dtype:
            raise TypeError(f"the operator takes {self._dtype.name}, got {tensor.dtype.name}")
        return tensor

    def _columns(self, value: Any, is_adjoint: bool, rows: int | None) -> Tensor:
        tensor = self._operand(value)
        tensor = matrices.adjoint(tensor) if is_adjoint else tensor
        found = size_at(tensor, -2)
        if rows is not None and isinstance(found, int) and found != rows:
            raise ValueError(f"the argument must have {rows} rows, got the shape {tensor.shape}")
        return tensor

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        """The shape of the dense form."""
        return self._dense().shape

    @property
    def batch_shape(self) -> TensorShape:
        """The shape without its last two axes."""
        return self.shape[:-2]

    @property
    def tensor_rank(self) -> int | None:
        """The rank of the dense form."""
        return self.shape.rank

    @property
    def is_non_singular(self) -> Hint:
        """What the operator's maker promised."""
        return self._hints[0]

    @property
    def is_self_adjoint(self) -> Hint:
        """What the operator's maker promised."""
        return self._hints[1]

    @property
    def is_positive_definite(self) -> Hint:
        """What the operator's maker promised."""
        return self._hints[2]

    @property
    def is_square(self) -> Hint:
        """As promised, or else as the shape shows."""
        if self._hints[3] is not None:
            return self._hints[3]
        rows, columns = self.shape[-2], self.shape[-1]
        return None if None in (rows, columns) else rows == columns

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        """The shape of the dense form, as a tensor."""
        return convert(shape_of(self._dense()))

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        """The shape without its last two axes, as a tensor."""
        return self.shape_tensor()[:-2]

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        """The number of columns."""
        return self.shape_tensor()[-1]

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        """The number of rows."""
        return self.shape_tensor()[-2]

    def tensor_rank_tensor(self, name: str = "tensor_rank_tensor") -> Tensor:
        """The rank of the dense form, as a tensor."""
        return raw.Size(self.shape_tensor())

    def to_dense(self, name: str = "to_dense") -> Tensor:
        """The matrices."""
        return self._dense()

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul"
    ) -> Any:
        """The product with matrices, or with another operator. Batch axes broadcast."""
        if isinstance(x, Operator):
            return LinearOperatorComposition(
                [self.H if adjoint else self, x.H if adjoint_arg else x]
            )
        return self._times(
            self._columns(x, adjoint_arg, self.shape[-2 if adjoint else -1]), adjoint
        )

    def __matmul__(self, other: Any) -> Any:
        return self.matmul(other)

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Tensor:
        """The product with vectors."""
        return self.matmul(self._operand(x)[..., None], adjoint)[..., 0]

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve"
    ) -> Any:
        """The x whose product with the operator is `rhs`."""
        self._require_square()
        if self.is_non_singular is False:
            raise NotImplementedError("an operator that is said to be singular cannot solve")
        if isinstance(rhs, Operator):
            return self.inverse().matmul(rhs, adjoint, adjoint_arg)
        return self._solved(self._columns(rhs, adjoint_arg, self.shape[-1]), adjoint)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Tensor:
        """`solve` for vectors."""
        return self.solve(self._operand(rhs)[..., None], adjoint)[..., 0]

    def determinant(self, name: str = "det") -> Tensor:
        """The determinant of each matrix."""
        self._require_square()
        return self._determinant()

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        """The logarithm of the size of each determinant."""
        self._require_square()
        return self._log_abs_determinant()

    def diag_part(self, name: str = "diag_part") -> Tensor:
        """The diagonal of each matrix."""
        return matrices.diag_part(self._dense())

    def trace(self, name: str = "trace") -> Tensor:
        """The sum of each diagonal."""
        return raw.Sum(self.diag_part(), -1)

    def add_to_tensor(self, x: Any, name: str = "add_to_tensor") -> Tensor:
        """The dense form plus x."""
        return self._dense() + self._operand(x)

    def adjoint(self, name: str = "adjoint") -> "Operator":
        """The conjugate transpose."""
        return self if self.is_self_adjoint else _Derived(matrices.adjoint, self, self._hints)

    H = property(adjoint)

    def inverse(self, name: str = "inverse") -> "Operator":
        """The operator that undoes this one."""
        if self.is_square is False or self.is_non_singular is False:
            raise ValueError("only a square operator that is not singular has an inverse")
        return _Derived(solving.inv, self, (True, *self._hints[1:]))

    def cholesky(self, name: str = "cholesky") -> "Operator":
        """The lower triangular factor."""
        if not (self.is_self_adjoint and self.is_positive_definite):
            raise ValueError("the operator must be said to be self-adjoint and positive definite")
        return _Derived(decompositions.cholesky, self, (True, False, None, True))


class _Derived(Operator):
    def __init__(self, function: Any, operator: Operator, hints: Sequence[Hint]) -> None:
        super().__init__(operator.dtype, hints, operator.name)
        self._function, self._operator = function, operator

    def _dense(self) -> Tensor:
        return self._function(self._operator._dense())


class LinearOperatorFullMatrix(Operator):
    """Any matrices."""

    def __init__(
        self,
        matrix: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorFullMatrix",
    ) -> None:
        self._matrix = _held(matrix, 2)
        if not (self._matrix.dtype.is_floating or self._matrix.dtype.is_complex):
            raise TypeError(f"the matrix must be float or complex, got {self._matrix.dtype.name}")
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        super().__init__(self._matrix.dtype, hints, name)

    def _dense(self) -> Tensor:
        return convert(self._matrix)

    @property
    def matrix(self) -> Any:
        """The tensor or variable that it was made from."""
        return self._matrix


class _Triangular(Operator):
    """Its determinant is the product of its diagonal."""

    def _determinant(self) -> Tensor:
        return raw.Prod(self.diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return raw.Cast(raw.Sum(raw.Log(abs(self.diag_part())), -1), DstT=self._dtype)


class LinearOperatorLowerTriangular(_Triangular):
    """The lower triangles of square matrices."""

    def __init__(
        self,
        tril: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        if is_square is False:
            raise ValueError("a triangular operator must be square")
        self._tril = _held(tril, 2)
        hints = is_non_singular, is_self_adjoint, is_positive_definite, True
        super().__init__(self._tril.dtype, hints, name)

    @property
    def tril(self) -> Any:
        """The tensor or variable that it was made from."""
        return self._tril

    def _dense(self) -> Tensor:
        return matrices.band_part(self._tril, -1, 0)

    def _solved(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return solving.triangular_solve(self._dense(), rhs, adjoint=adjoint)


class LinearOperatorDiag(_Triangular):
    """Diagonal matrices, by their diagonals."""

    def __init__(
        self,
        diag: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorDiag",
    ) -> None:
        self._diag = _held(diag, 1)
        is_real = not self._diag.dtype.is_complex
        if is_square is False or (is_real and is_self_adjoint is False):
            raise ValueError("a diagonal operator is square, and self-adjoint if it is real")
        hints = is_non_singular, is_real or is_self_adjoint, is_positive_definite, True
        super().__init__(self._diag.dtype, hints, name)

    @property
    def shape(self) -> TensorShape:
        """The shape of the dense form."""
        return self._diag.shape + self._diag.shape[-1:]

    @property
    def diag(self) -> Any:
        """The tensor or variable that it was made from."""
        return self._diag

    def diag_part(self, name: str = "diag_part") -> Tensor:
        """The diagonals."""
        return convert(self._diag)

    def _dense(self) -> Tensor:
        return matrices.diag(self._diag)

    def _factors(self, adjoint: bool) -> Tensor:
        column = self.diag_part()[..., None]
        return raw.Conj(column) if adjoint and self._dtype.is_complex else column

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._factors(adjoint) * x

    def _solved(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return rhs / self._factors(adjoint)


class LinearOperatorIdentity(LinearOperatorDiag):
    """Identity matrices."""

    def __init__(
        self,
        num_rows: Any,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: Hint = True,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = True,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        if not (is_non_singular and is_self_adjoint and is_positive_definite and is_square):
            raise ValueError("each of the hints is true of an identity")
        sizes = [*(() if batch_shape is None else batch_shape), num_rows]
        super().__init__(ones(sizes, dtype or dtypes.float32), True, True, True, True, name)

    def add_to_tensor(self, mat: Any, name: str = "add_to_tensor") -> Tensor:
        """`mat` with one added to each diagonal. It keeps its own batch shape."""
        return matrices.set_diag(mat, matrices.diag_part(mat) + 1)


class _Combination(Operator):
    """Several operators, joined two at a time by `_pair`."""

    def __init__(
        self,
        operators: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self.operators = list(operators)
        if not self.operators:
            raise ValueError("there must be at least one operator")
        if len({each.dtype for each in self.operators}) > 1:
            raise TypeError("the operators must have one dtype")
        if all(each.is_non_singular for each in self.operators):
            is_non_singular = True
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        super().__init__(self.operators[0].dtype, hints, name)

    def _pair(self, left: Tensor, right: Tensor) -> Tensor:
        raise NotImplementedError

    def _dense(self) -> Tensor:
        return functools.reduce(self._pair, (each.to_dense() for each in self.operators))


class LinearOperatorComposition(_Combination):
    """The product of operators."""

    def _pair(self, left: Tensor, right: Tensor) -> Tensor:
        return matmul(left, right)


class LinearOperatorKronecker(_Combination):
    """The Kronecker product of operators."""

    def _pair(self, left: Tensor, right: Tensor) -> Tensor:
        blocks = left[..., :, None, :, None] * right[..., None, :, None, :]
        sizes = [size_at(left, axis) * size_at(right, axis) for axis in (-2, -1)]
        return with_last(blocks, 4, sizes)
