import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import FLOATS, INTEGERS, REALS
from tests.ops.table import Case, Gradient, Rejects, extremes, rand, values

NAMES = ["Sum", "Prod", "Max", "Min", "Mean", "EuclideanNorm", "All", "Any"]
POSITIONS = ["ArgMax", "ArgMin"]
REPEATS = [[2, 0, 3, 3], [0, 0, 1, 2], [2, 2, 2, 2]]
TIES = [[np.nan, 1, 1, np.nan], [np.nan] * 4, [np.nan, np.inf, -np.inf, np.nan], [-np.inf] * 4]

CASES = [
    *(Case(name, rand(2, 3, 2), [-1, 0]) for name in NAMES),
    *(Case(name, rand(2, 3, 4), np.int64(1), keep_dims=True) for name in NAMES),
    *(Case(name, rand(2, 3), []) for name in NAMES),
    *(Case(name, rand(0, 3), 0) for name in NAMES),
    *(Case(name, extremes(12, 2), 1, only=FLOATS) for name in NAMES[:6]),
    *(Case(name, extremes(12, 3), 1, only=INTEGERS) for name in NAMES[:5]),
    *(Case(name, values(REPEATS), axis) for name in NAMES[1:4] for axis in (1, [0, 1])),
    Case("Sum", rand(), []),
    Case("Sum", rand(2, 3), [[0], [1]]),
    Case("Max", rand(0, 3), 1),
    Case("Mean", rand(300, 2, low=100, high=120), 0, only=INTEGERS | dtypes.float32),
    Rejects("Sum", rand(2, 3), [0, -2], match="twice"),
    Rejects("Mean", rand(2, 3), 2, match="axis"),
    Rejects("Max", rand(), 0, match="axis"),
    *(Case(name, rand(3, 4, 5), axis) for name in POSITIONS for axis in (0, -1)),
    *(Case(name, extremes(8, 4), 1, only=REALS) for name in POSITIONS),
    *(Case(name, values(TIES), 1, only=FLOATS, output_type=dtypes.int32) for name in POSITIONS),
    Case("ArgMax", rand(5), 0, output_type=dtypes.uint16),
    Case("ArgMin", rand(0, 2), np.int64(1)),
    Rejects("ArgMax", rand(0, 2), 0, match="empty"),
    Rejects("ArgMax", rand(2), [0], match="rank 0"),
    Rejects("ArgMin", rand(), 0, match="rank 1"),
]


def reducing(name):  # The Python wrappers rename `reduction_indices`.
    return lambda tf, x, axis, **attrs: getattr(tf.raw_ops, name)(input=x, axis=axis, **attrs)


for case in CASES:
    if case.name in NAMES:
        case.oracle = reducing(case.name)
    if case.name in ("EuclideanNorm", "Prod"):
        case.gradient = Gradient(not_complex_derivative="TensorFlow's rule is the one for reals")
