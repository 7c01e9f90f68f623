import itertools

import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import COMPLEX, WIDE_FLOATS
from tests.ops.cases._matrices import dominant, pivoting
from tests.ops.old_graphs import removed
from tests.ops.table import Case, Gradient, Rejects, rand, values

SINGULAR = values([[1, 2], [2, 4]])
FLAGS = [{"lower": a, "adjoint": b} for a, b in itertools.product([True, False], repeat=2)]
BANDS = values([[4, 5, 6, 5, 4], [1, -1, 0.5, 1, 2], [3, 4, -5, 3, 4]])
TRIDIAGONAL = values(
    [[[3, 4, 1, np.nan], [1, 0, 9, 5], [np.nan, 5, 2, 1]], [[1] * 4, [4] * 4, [2] * 4]]
)
FLOAT = [dtypes.float32]
UNCONJUGATED = Gradient(unlike_tensorflow="it leaves out a conjugate")


def real_and_complex(*call, **attrs):
    return [
        Case(*call, only=WIDE_FLOATS, **attrs),
        Case(*call, only=COMPLEX, gradient=UNCONJUGATED, **attrs),
    ]


CASES = [
    Case("MatrixInverse", pivoting(2, 4, 4)),
    Case("MatrixInverse", dominant(3, 3), adjoint=True),
    Case("MatrixInverse", rand(2, 0, 0)),
    Rejects("MatrixInverse", SINGULAR, match="not invertible"),
    Rejects("MatrixInverse", rand(2, 3), match="rows and columns"),
    Rejects("MatrixInverse", rand(2), match="rank 2"),
    Case("MatrixSolve", pivoting(2, 4, 4), rand(2, 4, 3)),
    Case("MatrixSolve", pivoting(3, 3), rand(3, 1), adjoint=True),
    Case("MatrixSolve", SINGULAR, rand(2, 0)),
    Rejects("MatrixSolve", SINGULAR, rand(2, 1), match="not invertible"),
    Rejects("MatrixSolve", dominant(2, 2), rand(3, 1), match="rows"),
    Rejects("MatrixSolve", dominant(1, 2, 2), rand(3, 2, 1), match="batch"),
    *(Case("MatrixTriangularSolve", dominant(2, 1, 4, 4), rand(3, 4, 2), **each) for each in FLAGS),
    Case("MatrixTriangularSolve", dominant(2, 150, 150), rand(150, 2), only=FLOAT),
    Case("MatrixTriangularSolve", values([[1, np.nan], [2, 0]]), rand(2, 2), only=WIDE_FLOATS),
    Case("MatrixTriangularSolve", rand(0, 0), rand(0, 2)),
    *(
        Case("MatrixSolveLs", dominant(2, rows, columns), rand(2, rows, 2), weight, fast=fast)
        for rows, columns in [(5, 3), (3, 5)]
        for weight, fast in [(0.0, True), (0.7, True), (0.7, False)]
        if rows < columns or not fast
    ),
    *real_and_complex("MatrixSolveLs", dominant(2, 5, 3), rand(2, 5, 2), 0.0),
    *real_and_complex("MatrixSolveLs", dominant(2, 5, 3), rand(2, 5, 2), 0.7),
    Case("MatrixSolveLs", SINGULAR, rand(2, 1), 0.0, fast=False),
    Case("MatrixSolveLs", rand(3, 0), rand(3, 2), 0.0),
    Rejects("MatrixSolveLs", values([[1, 0], [2, 0]]), rand(2, 1), 0.0, match="full rank"),
    Rejects("MatrixSolveLs", dominant(2, 2), rand(2, 1), -1.0, match="negative"),
    removed("BatchMatrixInverse", dominant(2, 3, 3), adjoint=True, only=FLOAT),
    removed("BatchMatrixSolve", dominant(2, 3, 3), rand(2, 3, 1), only=FLOAT),
    removed("BatchMatrixTriangularSolve", dominant(2, 3, 3), rand(2, 3, 1), only=FLOAT),
    removed("BatchMatrixSolveLs", dominant(2, 4, 3), rand(2, 4, 1), 0.1, only=FLOAT),
    *(Case("BandedTriangularSolve", BANDS, rand(2, 5, 2), **each) for each in FLAGS),
    Case("BandedTriangularSolve", rand(2, 2, 3, low=2), rand(3, 1), adjoint=True),
    Case(
        "BandedTriangularSolve",
        rand(1, 3, low=2),
        rand(3, 1),
        gradient=Gradient(unlike_tensorflow="its gradient for a single band lacks an axis"),
    ),
    Rejects("BandedTriangularSolve", BANDS, rand(4, 1), match="rows"),
    Case("TridiagonalMatMul", rand(2, 1, 4), rand(2, 1, 4), rand(2, 1, 4), rand(2, 4, 3)),
    Case("TridiagonalMatMul", rand(1, 1), rand(1, 1), rand(1, 1), rand(1, 3)),
    *real_and_complex("TridiagonalSolve", TRIDIAGONAL, rand(2, 4, 3)),
    *real_and_complex("TridiagonalSolve", TRIDIAGONAL, rand(2, 4, 1), partial_pivoting=False),
    *real_and_complex("TridiagonalSolve", rand(3, 1, low=1), rand(1, 2)),
    Case("TridiagonalSolve", values([[1, 0], [1, 1], [0, 1]]), rand(2, 1), only=WIDE_FLOATS),
    Case(
        "TridiagonalSolve",
        values([[1, 0], [0, 1], [0, 1]]),
        rand(2, 1),
        only=WIDE_FLOATS,
        partial_pivoting=False,
    ),
    Rejects("TridiagonalSolve", rand(2, 4), rand(4, 1), match="3 rows"),
    Rejects(
        "TridiagonalSolve",
        rand(3, 4),
        rand(4, 1),
        perturb_singular=True,
        match="perturb",
        error="UnimplementedError",
    ),
]
