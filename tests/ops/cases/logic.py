import functools

import numpy as np

from headrace._src.opkit.types import REALS, WIDE_FLOATS
from tests.ops.table import Case, Rejects, extremes, rand, values

EQUALITIES = ["Equal", "NotEqual"]
COMPARISONS = ["Less", "LessEqual", "Greater", "GreaterEqual", *EQUALITIES]


def select(tf, condition, x, y):  # The Python wrapper renames the inputs.
    return tf.raw_ops.Select(condition=condition, x=x, y=y)


Selects = functools.partial(Case, "Select", oracle=select)
SelectRejects = functools.partial(Rejects, "Select", oracle=select)

CASES = [
    *(Case(name, rand(4, 1), rand(2, 1, 5)) for name in COMPARISONS),
    *(Case(name, extremes(10, 1), extremes(10), only=REALS) for name in COMPARISONS),
    *(Case(name, values(1), values(1)) for name in EQUALITIES),
    Case("Equal", [b"a", b"a\0", b""], b"a"),
    *(
        Case(name, rand(2), rand(*shape), incompatible_shape_error=False)
        for name in EQUALITIES
        for shape in [(3,), (2,), (3, 1), ()]
    ),
    Rejects("Equal", rand(2), rand(3), match="broadcast"),
    *(Case(name, extremes(10)) for name in ("IsNan", "IsInf", "IsFinite")),
    Case("ApproximateEqual", values([1, 1, 1]), values([1, 1.000001, 1.001]), only=WIDE_FLOATS),
    Case("ApproximateEqual", values([1, 1, np.inf]), values([1.5, 2, np.inf]), tolerance=0.5),
    Rejects("ApproximateEqual", rand(2), rand(), match="equal"),
    *(Case(name, [[True], [False]], [True, False]) for name in ("LogicalAnd", "LogicalOr")),
    Case("LogicalNot", [True, False]),
    Case("LogicalNot", True),
    Case("SelectV2", rand(3, 1), rand(4), rand(2, 1, 1)),
    Case("SelectV2", True, rand(), rand()),
    Case("SelectV2", rand(0), rand(), rand(2, 1)),
    Rejects("SelectV2", rand(2), rand(2, 3), rand(2, 3), match="broadcast"),
    *(Selects(rand(*shape), rand(3, 3), rand(3, 3)) for shape in [(), (3,), (3, 3)]),
    Selects([True, False], rand(2), rand(2)),
    Selects(False, rand(), rand()),
    Selects(rand(0), rand(0, 2), rand(0, 2)),
    SelectRejects(rand(3), rand(2, 3), rand(2, 3), match="rows"),
    SelectRejects(rand(2), rand(), rand(), match="condition"),
    SelectRejects(True, rand(2), rand(1), match="choices"),
]

_PADDED = np.array([b"", b"ab", bytes([97, 98]), b"a"] * 90, object).reshape(3, 120).T
CASES += [Case(name, _PADDED, text) for name in ("Equal", "NotEqual") for text in ("", "ab")]
