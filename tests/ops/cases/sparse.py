import numpy as np

from tests.ops.table import Case, Rejects, rand, values

INDICES = [[0, 1], [0, 3], [2, 0], [4, 2]]
SHUFFLED = [[2, 3], [0, 3], [4, 2], [2, 0]]
SHAPE = [5, 4]
NONE = np.empty((0, 2), np.int64)

CASES = [
    Case("SparseToDense", INDICES, SHAPE, rand(4), rand()),
    Case("SparseToDense", values([1, 3]), values([5]), 2.0, -1.0),
    Case("SparseToDense", 2, [3], "a", ""),
    Case("SparseToDense", [[0, 0], [1, 0], [2, 0]], [3, 1], rand(3), rand()),
    Rejects("SparseToDense", [[0, 0], [1, 1]], [2, 1], [1, 2], 0, match="inside"),
    Case("SparseFillEmptyRows", [[0, 1], [1, 0], [2, 3]], rand(3), [3, 4], rand()),
    Case("SparseToDense", NONE, [0, 3], np.float32([]), 1.0),
    Case("SparseToDense", [3, 1, 3], [4], [1, 2, 3], 0, validate_indices=False),
    Rejects("SparseToDense", SHUFFLED, SHAPE, 1, 0, match="in order"),
    Rejects("SparseToDense", [1, 1], [2], 1, 0, match="repeated"),
    Rejects("SparseToDense", [-1], [2], 1, 0, validate_indices=False, match="inside"),
    Rejects("SparseToDense", [0, 1], [2], [1], 0, match="counts"),
    *(Case("SparseReshape", SHUFFLED, SHAPE, new) for new in ([-1], [2, -1, 5], [5, 4], [10, 2])),
    Case("SparseReshape", NONE, [0, 4], [-1, 2]),
    Case("SparseReshape", [[0, 0]], [1, 1], []),
    *(
        Rejects("SparseReshape", INDICES, SHAPE, new, match="must hold 20")
        for new in ([3, -1], [-1, -1], [21], [0, -1], [-2, -10])
    ),
    Case("SparseFillEmptyRows", INDICES, rand(4), [6, 4], rand()),
    Case("SparseFillEmptyRows", SHUFFLED, [1, 2, 3, 4], SHAPE, 9),
    Case("SparseFillEmptyRows", [[0, 1], [1, 0]], [1, 2], [2, 2], 9),
    Case("SparseFillEmptyRows", [[1], [0]], [1, 2], [2], 9),
    Case("SparseFillEmptyRows", NONE, np.int32([]), [2, 0], 9),
    Case("SparseFillEmptyRows", NONE, np.int32([]), [0, 3], 9),
    Rejects("SparseFillEmptyRows", INDICES, [1, 2, 3, 4], [4, 4], 9, match="inside"),
    Case("RaggedFillEmptyRows", [0, 0, 3, 2], rand(4), 5, rand()),
    Case("SparseFillEmptyRowsGrad", [0, 3, 2], rand(5)),
    Rejects("SparseFillEmptyRowsGrad", [5], rand(5), match="inside"),
    Case("RaggedFillEmptyRowsGrad", [1], rand(3)),
    Case("SparseReorder", SHUFFLED, rand(4), SHAPE),
    Case("SparseReorder", NONE, np.int32([]), SHAPE),
    *(
        Case(
            "SparseConcat",
            [INDICES, NONE, SHUFFLED],
            [rand(4), rand(0), rand(4)],
            [SHAPE] * 3,
            concat_dim=axis,
        )
        for axis in (0, -1)
    ),
    Rejects(
        "SparseConcat", [INDICES] * 2, [rand(4)] * 2, [SHAPE, [5, 5]], concat_dim=0, match="differ"
    ),
    Case("SparseSlice", SHUFFLED, rand(4), SHAPE, [1, 1], [9, 3]),
    Case("SparseSlice", INDICES, [1, 2, 3, 4], SHAPE, [7, 0], [1, 2]),
    Rejects("SparseSlice", INDICES, [1, 2, 3, 4], SHAPE, [0], [1], match="length"),
    Case("SparseSplit", 0, SHUFFLED, rand(4), SHAPE, num_split=3),
    Case("SparseSplit", -1, INDICES, [1, 2, 3, 4], SHAPE, num_split=4),
    Rejects("SparseSplit", 1, INDICES, [1, 2, 3, 4], SHAPE, num_split=5, match="num_split"),
]
