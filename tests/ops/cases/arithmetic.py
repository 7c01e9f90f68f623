import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import FLOATS, INEXACT, INTEGERS, REALS, SIGNED, WIDE_FLOATS
from tests.ops.table import Case, Gradient, Rejects, extremes, rand, values

TOTAL = [
    *("Add", "AddV2", "Sub", "Mul", "RealDiv"),
    *("Maximum", "Minimum", "SquaredDifference", "Atan2", "NextAfter"),
]
GUARDED = ["DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py"]
DIVISIONS = ["Div", "FloorDiv", "TruncateDiv", "FloorMod", "Mod", "TruncateMod"]
NUMERATORS, DIVISORS = values([[-7], [-6], [0], [5], [7]]), values([-3, -1, 2, 7])
# Nothing is broadcast, so no sum hides one pair's gradient behind another's NaN.
PAIRS = list(map(values, np.meshgrid(*[[np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, 2]] * 2)))
CROSSED = Gradient(not_derivative="where the bounds cross, the upper one has a share all the same")


def accumulated(tf, inputs, shape):
    return tf.add_n(inputs)  # AccumulateNV2 has no kernel: a graph pass rewrites it.


CASES = [
    *(Case(name, rand(2, 1, 3), rand(4, 1, low=1)) for name in TOTAL + GUARDED + DIVISIONS),
    *(Case(name, extremes(10, 1), extremes(10), only=REALS) for name in TOTAL + GUARDED),
    *(Case(name, rand(), rand(low=1)) for name in TOTAL + GUARDED + DIVISIONS),
    *(Case(name, values([0, 0, 2]), values([0, 3, 0])) for name in ["DivNoNan", "MulNoNan"]),
    *(Case(name, *PAIRS, only=WIDE_FLOATS) for name in [*TOTAL, *GUARDED, *DIVISIONS, "Pow"]),
    Case("AddV2", rand(0, 3), rand(3)),
    Case("Add", [b"a\0", b""], [[b"b"], [b"\xff"]]),
    Rejects("Mul", rand(2), rand(3), match="broadcast"),
    *(Case(name, NUMERATORS, DIVISORS) for name in DIVISIONS),
    *(Case(name, extremes(10, 1), extremes(10), only=FLOATS) for name in DIVISIONS),
    *(Case(name, extremes(6, 1), values([1, 2, 7]), only=INTEGERS) for name in DIVISIONS),
    *(
        # For the two truncating ops, TensorFlow reports the same mistake as an internal error.
        Rejects(
            name, np.int32([1, 2]), np.int32([1, 0]), match="zero", error="InvalidArgumentError"
        )
        for name in DIVISIONS
    ),
    Case("FloorDiv", np.int32([-(2**31)]), np.int32([-1])),
    Case("FloorDiv", np.int32([]), np.int32([0])),
    Case("FloorDiv", values([1, 7]), values([0.1, 0.7]), only=WIDE_FLOATS),
    Case("Pow", rand(2, 3, low=0.5), rand(3), only=INEXACT),
    Case("Pow", extremes(10, 1), extremes(10), only=FLOATS),
    Case("Pow", values([[-3], [0], [11]]), values([0, 1, 5, 30]), only=SIGNED),
    *(Case("Pow", rand(5), values(exponent)) for exponent in (1, 2, 3)),
    *(Case("Pow", extremes(10), values(each), only=FLOATS) for each in (-1, 0, 0.5, 1, 2, 3)),
    Case("Pow", rand(), values([[2]])),
    Rejects("Pow", np.int32([1, 2]), np.int32([2, -1]), match="negative"),
    *(Case("AddN", [rand(2, 3)] * count) for count in (1, 2, 5)),
    Case("AddN", [rand(), rand(), rand()]),
    Case("AddN", [extremes(10), extremes(10), extremes(10)], only=INTEGERS),
    Rejects("AddN", [rand(1), rand()], match="equal"),
    Case("AccumulateNV2", [rand(2, 3)] * 3, shape=(None, 3), oracle=accumulated),
    Case("ClipByValue", rand(3, 4), values(0), values(2)),
    Case("ClipByValue", rand(3, 4), rand(3, 4, high=-1), rand(3, 4, low=1)),
    Case("ClipByValue", values([-1, 0, 1, 2, 3]), values(0), values(2), only=REALS),
    Case("ClipByValue", rand(3, 4), rand(3, 4), rand(3, 4), gradient=CROSSED),
    Case("ClipByValue", rand(), rand(), rand(), gradient=CROSSED),
    Case("ClipByValue", rand(0), values(0), rand(0)),
    Case("ClipByValue", extremes(60), extremes(60), extremes(60), only=REALS),
    Case("ClipByValue", rand(4), values(np.nan), rand(4), only=[dtypes.float32]),
    Rejects("ClipByValue", rand(3), rand(1), rand(), match="bound"),
    Case("Cross", rand(2, 4, 3), rand(2, 4, 3)),
    Case("Cross", rand(0, 3), rand(0, 3)),
    Rejects("Cross", rand(2), rand(2), match="must be 3"),
    Rejects("Cross", rand(2, 3), rand(3), match="equal"),
]

for case in CASES:
    if case.name in ("SquaredDifference", *GUARDED[1:]):
        case.gradient = Gradient(not_complex_derivative="TensorFlow's rule is the one for reals")
