import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects

INDICES = [[[0, 0], [0, 1], [2, 0]], [[0, 0], [1, 0], [2, 0], [2, 5]]]
VALUES = [["a", "b\0", ""], np.int64([1, -2, 2**40 + 3, 4])]
SHAPES = [[3, 2], [3, 6]]
DENSE = [np.int64([[1, -5], [2, 3], [2**50, 4]]), [["x"], ["y"], ["z"]]]
COLUMNS = [
    (INDICES, VALUES, SHAPES, DENSE),
    (INDICES, VALUES, SHAPES, []),
    ([], [], [], DENSE[:1]),
    ([], [], [], [np.empty((0, 2), object)]),
]


def options(out_type, buckets):
    return {
        "hashed_output": out_type is dtypes.int64,
        "num_buckets": buckets,
        "hash_key": 956888297470,
    }


def cross(row, columns, out_type, buckets=0, **more):
    types = {"out_type": out_type, "internal_type": dtypes.int64}
    return row("SparseCross", *columns, **options(out_type, buckets), **types, **more)


def ragged(row, order, out_type, buckets=0, **more):
    return row(
        "RaggedCross",
        [["p", "q", "r", "s"], np.int64([7, 8, 9])],
        [np.int64([0, 2, 3, 4]), np.int64([0, 1, 1, 3])],
        *COLUMNS[0],
        input_order=order,
        out_values_type=out_type,
        out_row_splits_type=dtypes.int64,
        **options(out_type, buckets),
        **more,
    )


OUTPUTS = [(dtypes.string, 0), (dtypes.int64, 0), (dtypes.int64, 100)]
CASES = [
    *(cross(Case, columns, *output) for columns in COLUMNS for output in OUTPUTS),
    cross(Rejects, ([], [], [], [[["a"]], DENSE[0]]), dtypes.string, match="batch sizes"),
    *(Case("SparseCrossV2", *columns, "-") for columns in COLUMNS),
    *(Case("SparseCrossHashed", *columns, 0, False, [-1, 2]) for columns in COLUMNS),
    # TensorFlow crashes on a strong hash of dense integers.
    Case("SparseCrossHashed", INDICES, VALUES, SHAPES, DENSE[1:], 1000, True, [-1, 2]),
    *(ragged(Case, "SRDDRS", *output) for output in OUTPUTS),
    ragged(Rejects, "SRDDRX", dtypes.string, match="input_order"),
]
