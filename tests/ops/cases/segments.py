import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import REALS
from tests.ops.table import Case, Gradient, Rejects, extremes, rand, values

KINDS = ["Sum", "Prod", "Max", "Min"]
SORTED = [f"Segment{kind}" for kind in (*KINDS, "Mean")]
UNSORTED = [f"UnsortedSegment{kind}" for kind in KINDS]
SPARSE = [f"SparseSegment{kind}" for kind in ("Sum", "Mean", "SqrtN")]
IDS, ROWS, NONE = [1, 1, 1, 3, 4, 4], [3, 0, 3, 2, 1, 0], np.int32([])
# Enough wide segments to be reduced in blocks of one length.
MANY = np.random.default_rng(0).integers(0, 200, 600).astype(np.int32)
REPEATS = values([[2, 0], [2, 0], [3, 1], [0, 1], [0, 4], [5, 4]])
FEW_TYPES = [dtypes.float32, dtypes.int32]
UNSET = Gradient(unlike_tensorflow="with no indices, its gradient is whatever memory held")

CASES = [
    *(Case(name, rand(6, 2), IDS) for name in SORTED),
    *(Case(name, extremes(6, 5), np.int64(IDS), only=REALS) for name in SORTED),
    *(Case(name, rand(600, 4, 8), np.sort(MANY), only=FEW_TYPES) for name in SORTED),
    *(Case(name, REPEATS, IDS, only=FEW_TYPES) for name in SORTED),
    *(Case(name, REPEATS, IDS[::-1], 5, only=FEW_TYPES) for name in UNSORTED),
    Case("SegmentSum", rand(3), [0, 1, 1]),
    Case("SegmentMax", rand(0, 2), NONE),
    Case("SegmentMean", rand(2, 0), [0, 2]),
    Rejects("SegmentSum", rand(2), [1, 0], match="decrease"),
    Rejects("SegmentSum", rand(2), [-1, 0], match="negative"),
    Rejects("SegmentSum", rand(3), [0, 1], match="counts"),
    Rejects(
        "SegmentSum", rand(1), np.int64([2**50]), match="limit", error="ResourceExhaustedError"
    ),
    *(Case(name, rand(2, 3, 2), [[3, 0, -1], [3, 3, 1]], 5) for name in UNSORTED),
    *(Case(name, extremes(12, 2), [*range(10), 0, 1], 11, only=REALS) for name in UNSORTED),
    *(Case(name, extremes(12), [*range(10), 0, -1], 11, only=REALS) for name in UNSORTED),
    *(Case(name, rand(600, 32), MANY, np.int64(210), only=FEW_TYPES) for name in UNSORTED),
    Case("UnsortedSegmentSum", rand(3, 1), [65536, 0, 65536], 65537, only=FEW_TYPES),
    Case("UnsortedSegmentSum", rand(2), np.int16(1), 2),
    Case("UnsortedSegmentSum", rand(2, 2), [-1, -1], 2),
    Case("UnsortedSegmentMax", rand(0, 2), NONE, 2),
    Rejects("UnsortedSegmentSum", rand(1), [2], 2, match="segment ids"),
    Rejects("UnsortedSegmentSum", rand(1), [0], -1, match="negative"),
    Rejects("UnsortedSegmentSum", rand(2, 3), [0, 0, 0], 2, match="shape of the ids"),
    *(Case(f"Segment{k}V2", rand(6, 2), IDS, 4, only=FEW_TYPES, xla=True) for k in KINDS),
    *(Case(name, rand(4, 2), ROWS, IDS) for name in SPARSE),
    *(Case(name, rand(200, 32), MANY, np.sort(MANY), only=FEW_TYPES) for name in SPARSE),
    *(Case(f"{name}WithNumSegments", rand(4), np.int64(ROWS), IDS, 7) for name in SPARSE),
    *(Case(name, rand(5, 2), ROWS, IDS, sparse_gradient=True) for name in SPARSE),
    *(Case(name, rand(4, 2), [3, 0, 3], [0, 1, 2]) for name in SPARSE),
    Case("SparseSegmentMean", rand(4, 2), NONE, NONE, gradient=UNSET),
    Case("SparseSegmentSumWithNumSegments", rand(4, 2), NONE, NONE, 2, sparse_gradient=True),
    *(Rejects("SparseSegmentSum", rand(2), [row], [0], match="indices") for row in (-1, 2)),
    Rejects("SparseSegmentSum", rand(2), [0, 1], [1, 0], match="decrease"),
    Rejects("SparseSegmentSum", rand(2), [0, 1], [0], match="counts"),
    Rejects("SparseSegmentSumWithNumSegments", rand(2), [0], [3], 3, match="segment ids"),
    *(
        Case(f"{name}{version}", rand(5, 2), ROWS, IDS, 6)
        for name in SPARSE
        for version in ("Grad", "GradV2")
    ),
    Case("SparseSegmentMeanGradV2", rand(5, 2), NONE, NONE, 6),
    Rejects("SparseSegmentSumGradV2", rand(3), [5], [0], 4, match="indices"),
    Rejects("SparseSegmentMeanGrad", rand(3), [1], [3], 4, match="segment ids"),
]

for case in CASES:
    if case.name.endswith("Prod"):
        case.gradient = Gradient(
            not_complex_derivative="TensorFlow's rule is the one for reals",
            not_second_derivative="it misses the terms in two zeros"
            if case.inputs[0] is REPEATS
            else "",
        )
