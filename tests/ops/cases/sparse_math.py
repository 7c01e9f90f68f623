import numpy as np

from headrace._src.opkit.types import SIGNED
from tests.ops.table import Case, Gradient, Rejects, rand, values

INDICES = [[0, 1], [0, 3], [2, 0], [4, 2]]
OTHERS = [[0, 0], [0, 3], [4, 2]]
SHUFFLED = [[2, 3], [0, 3], [4, 2], [2, 0]]
CUBE = [[1, 0, 2], [0, 0, 0], [0, 1, 1], [1, 0, 0], [0, 1, 2]]
SHAPE = [5, 4]
NONE = np.empty((0, 2), np.int64)
FOUR = [1.0, -2.0, 3.0, 4.0]

CASES = [
    Case("SparseTensorDenseAdd", [*SHUFFLED, [2, 3]], rand(5), SHAPE, rand(5, 4)),
    Case("SparseTensorDenseAdd", NONE, rand(0), SHAPE, rand(5, 4)),
    Rejects("SparseTensorDenseAdd", INDICES, rand(4), SHAPE, rand(5, 3), match="shapes"),
    Rejects("SparseTensorDenseAdd", [[0, -1]], rand(1), SHAPE, rand(5, 4), match="inside"),
    Case("SparseTensorDenseMatMul", INDICES, rand(4), SHAPE, rand(4, 3)),
    Case(
        "SparseTensorDenseMatMul",
        SHUFFLED,
        rand(4),
        SHAPE,
        rand(3, 5),
        adjoint_a=True,
        adjoint_b=True,
    ),
    Case("SparseTensorDenseMatMul", NONE, rand(0), SHAPE, rand(4, 3)),
    Case("SparseTensorDenseMatMul", np.int32(INDICES), FOUR, SHAPE, np.full((4, 1), np.inf, "f")),
    Rejects("SparseTensorDenseMatMul", INDICES, rand(4), SHAPE, rand(5, 3), match="inner"),
    Rejects("SparseTensorDenseMatMul", [[0, 4]], rand(1), SHAPE, rand(4, 3), match="inside"),
    Case(
        "SparseAdd",
        INDICES,
        FOUR,
        SHAPE,
        OTHERS,
        [0.1, 2.0, -3.0],
        SHAPE,
        1.0,
        gradient=Gradient(not_derivative="a sum lies at the threshold"),
    ),
    Case("SparseAdd", INDICES, [1, 2, 3, 4], SHAPE, OTHERS, [0, -2, 1], SHAPE, 0),
    Case("SparseAdd", NONE, np.complex64([]), SHAPE, OTHERS, np.complex64([1, 2j, 0]), SHAPE, 1.0),
    Rejects("SparseAdd", INDICES, FOUR, SHAPE, INDICES, FOUR, [5, 5], 0.0, match="shapes"),
    *(
        Case(name, INDICES, rand(4), SHAPE, others, rand(len(others)), SHAPE)
        for name in ("SparseSparseMaximum", "SparseSparseMinimum")
        for others in (OTHERS, NONE)
    ),
    *(
        Case(f"SparseDenseCwise{name}", SHUFFLED, rand(4), SHAPE, rand(*shape, low=1))
        for name in ("Add", "Mul", "Div")
        for shape in ((5, 4), (4,), (5, 1), ())
    ),
    Case("SparseDenseCwiseDiv", OTHERS, values([-7, 7, -1]), SHAPE, values([2]), only=SIGNED),
    Rejects("SparseDenseCwiseMul", INDICES, rand(4), SHAPE, rand(5), match="broadcast"),
    *(
        Case(f"SparseReduce{name}", CUBE, rand(5), [3, 2, 3], axes, keep_dims=keep)
        for name in ("Sum", "Max", "SumSparse", "MaxSparse")
        for axes, keep in ((-1, False), ([0, 2], True), ([0, 1, 2], False), ([], False))
    ),
    Case("SparseReduceSum", NONE, np.float32([]), SHAPE, 0),
    Rejects("SparseReduceSum", INDICES, FOUR, SHAPE, 2, match="axis"),
    Case(
        "SparseSoftmax",
        CUBE,
        rand(5),
        [3, 2, 3],
        gradient=Gradient(unlike_tensorflow="it takes the entries to be in order"),
    ),
    Case("SparseSoftmax", INDICES, rand(4), SHAPE),
    Case("SparseSoftmax", INDICES, [1000.0, 999.0, -np.inf, 1.0], SHAPE),
    Case("SparseSoftmax", NONE, np.float32([]), SHAPE),
    Rejects("SparseSoftmax", [[0]], [1.0], [2], match="rank 2"),
]
