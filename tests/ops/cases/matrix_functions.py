import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import COMPLEX, WIDE_FLOATS
from tests.ops.cases._matrices import dominant
from tests.ops.old_graphs import removed
from tests.ops.table import Case, Gradient, Rejects, rand, values

# One eigenvalue and one eigenvector, so that no eigendecomposition exists.
DEFECTIVE = values([[2, 1, 0], [0, 2, 1], [0, 0, 2]])
ROTATION = values([[0, -2], [2, 0]])
UNCONJUGATED = Gradient(unlike_tensorflow="it leaves out a conjugate")

CASES = [
    removed("MatrixExponential", rand(2, 3, 3, low=-1, high=1)),
    removed("MatrixExponential", DEFECTIVE),
    removed("MatrixExponential", rand(0, 0), only=[dtypes.float32]),
    *(
        Case(name, matrix, only=only, gradient=gradient)
        for name, only, gradient in [
            ("MatrixSquareRoot", WIDE_FLOATS, None),
            ("MatrixSquareRoot", COMPLEX, UNCONJUGATED),
            ("MatrixLogarithm", None, None),
        ]
        for matrix in (dominant(2, 5, 5), DEFECTIVE, ROTATION, values(np.eye(3)), rand(2, 0, 0))
    ),
    Case("MatrixSquareRoot", values([[4, 0], [0, 0]])),
    Case("MatrixSquareRoot", values([[-4, 1], [1, 3]]), only=WIDE_FLOATS),
    Case("MatrixSquareRoot", values([[-4, 1], [0, 3]]), only=COMPLEX, gradient=UNCONJUGATED),
    Case("MatrixLogarithm", values([[-4, 1], [0, 300]])),
    Rejects("MatrixSquareRoot", rand(2, 3), match="rows and columns"),
]
