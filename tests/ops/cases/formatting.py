import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import INEXACT, INTEGERS
from tests.ops.table import Case, Rejects, extremes, rand, values

FLOATING = values([1.5, -2.25e4, 1e-7, np.nan, -np.nan, np.inf, -np.inf, -0.0, 1 / 3, 2.5])
LAYOUTS = [{}, {"width": 0}, *({"width": 9, "fill": fill} for fill in ("", *"0 +-#"))]
NOTATIONS = [{"precision": 0}, {"scientific": True}, {"shortest": True, "precision": 3}]
PLAIN = [dtypes.bool_, dtypes.string]

CASES = [
    *(Case("AsString", FLOATING, only=INEXACT, **options) for options in LAYOUTS + NOTATIONS),
    *(Case("AsString", extremes(6), only=INTEGERS, **options) for options in LAYOUTS),
    *(Case("AsString", rand(2, 2), only=PLAIN, **options) for options in LAYOUTS),
    Case("AsString", rand()),
    Case("AsString", rand(0, 2)),
    Rejects("AsString", 1, precision=2, match="floating-point"),
    Rejects("AsString", 1.0, scientific=True, shortest=True, match="both"),
    Rejects("AsString", 1.0, fill="x", match="fill"),
    Case("StringFormat", [rand(2, 3)]),
    Case("StringFormat", [FLOATING], only=INEXACT, summarize=-1),
    Case(
        "StringFormat", [[b"a\"'\n\xff\\\x01\x7f"], "b", 1.5], template="{} {}:{}", placeholder="{}"
    ),
    *(
        Case("StringFormat", [np.arange(np.prod(shape)).reshape(shape)], summarize=keep)
        for shape in ((7,), (3, 2, 7), (7, 2), (0, 2))
        for keep in (-1, 0, 1, 3)
    ),
    Case("StringFormat", [], template="plain"),
    Rejects("StringFormat", [1, 2], match="placeholders"),
    Case("Print", rand(2), [[1, 2], "a"], first_n=0),
    Case("PrintV2", "", end=""),
    Rejects("PrintV2", ["a"], match="rank 0"),
    Rejects("PrintV2", "a", output_stream="printer", match="output_stream"),
]
