import numpy as np

from tests.ops.table import Case, Rejects, rand

INDICES = [[0, 0], [0, 1], [0, 3], [2, 0], [2, 1]]
VECTOR = [[0], [1], [2], [4], [5]]
VALUES = [1, 4, 1, 0, 7]
SPLITS = [0, 3, 3, 5]
WEIGHTINGS = [(rand(0), False), (rand(5), False), (rand(0), True)]
LENGTHS = [{}, {"minlength": 10}, {"maxlength": 4}]

CASES = [
    *(
        Case(name, *inputs, 5, weights, binary_output=binary)
        for name, inputs in (
            ("SparseBincount", (INDICES, VALUES, [4, 4])),
            ("SparseBincount", (VECTOR, VALUES, [6])),
            ("RaggedBincount", (SPLITS, VALUES)),
        )
        for weights, binary in WEIGHTINGS
    ),
    Case("RaggedBincount", [0, 0], np.int64([]), 0, rand(0)),
    Rejects("RaggedBincount", [0, 1], [-1], 2, rand(0), match="negative"),
    Rejects("SparseBincount", VECTOR, VALUES, [6], -1, rand(0), match="size"),
    *(
        Case(f"{kind}CountSparseOutput", *inputs, weights, binary_output=binary, **lengths)
        for kind, inputs in (
            ("Dense", (VALUES,)),
            ("Sparse", (INDICES, VALUES, [4, 4])),
            ("Sparse", (VECTOR, VALUES, [6])),
            ("Ragged", (SPLITS, VALUES)),
        )
        for (weights, binary), lengths in zip(WEIGHTINGS, LENGTHS, strict=True)
    ),
    Case("DenseCountSparseOutput", [[1, 1], [3, 0]], rand(2, 2), binary_output=False),
    Case("DenseCountSparseOutput", np.int32([]), rand(0), binary_output=False),
    Rejects("DenseCountSparseOutput", VALUES, rand(2), binary_output=False, match="weights"),
]
