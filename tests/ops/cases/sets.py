import numpy as np

from tests.ops.table import Case, Rejects, rand

INDICES = [[0, 0, 0], [0, 0, 1], [0, 0, 3], [1, 1, 0], [1, 1, 1], [2, 0, 2]]
SHAPE = [3, 2, 4]
SPARSE = (INDICES, rand(6, low=-1, high=2), SHAPE)
DENSE = rand(3, 2, 3, low=-1, high=2)
EMPTY = (np.empty((0, 3), np.int64), rand(0), SHAPE)

CASES = [
    *(
        Case(name, *operands, set_operation=operation)
        for name, operands in (
            ("DenseToDenseSetOperation", (DENSE, DENSE)),
            ("DenseToSparseSetOperation", (DENSE, *SPARSE)),
            ("SparseToSparseSetOperation", SPARSE * 2),
        )
        for operation in ("a-b", "b-a", "intersection", "UNION")
    ),
    Case("DenseToDenseSetOperation", rand(2, 0), rand(2, 2), set_operation="intersection"),
    Case("SparseToSparseSetOperation", *EMPTY, *EMPTY, set_operation="union"),
    Rejects("DenseToDenseSetOperation", DENSE, DENSE, set_operation="xor", match="set_operation"),
    Rejects("DenseToDenseSetOperation", DENSE, rand(3, 3, 3), set_operation="a-b", match="last"),
    Rejects("DenseToDenseSetOperation", rand(2), rand(2), set_operation="a-b", match="rank 2"),
    Case("SetSize", *SPARSE),
    Case("SetSize", *EMPTY),
    Rejects("SetSize", INDICES[::-1], rand(6), SHAPE, match="in order"),
]
