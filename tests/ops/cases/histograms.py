import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import WIDE_FLOATS
from tests.ops.table import Case, Rejects, extremes, rand, values

COUNTED = np.int32([[1, 5, 1], [0, 2, 1]])

CASES = [
    *(Case("Bincount", COUNTED, 4, rand(*shape)) for shape in [(0,), (2, 3), (6,)]),
    Case("Bincount", COUNTED, 0, rand(0)),
    Case("Bincount", np.int32([]), 2, rand(0)),
    Rejects("Bincount", [1, -1], 3, rand(0), match="negative"),
    Rejects("Bincount", [1], -1, rand(0), match="negative"),
    Rejects("Bincount", [1, 1], 2, rand(1), match="weights"),
    *(
        Case("DenseBincount", counted, 4, rand(*shape), binary_output=binary)
        for counted in (COUNTED, np.int64(COUNTED[0]))
        for shape in [(0,), counted.shape]
        for binary in (False, True)
    ),
    Case("DenseBincount", 1, 3, rand(0)),
    Case("DenseBincount", np.zeros((0, 2), np.int32), 3, rand(0)),
    Rejects("DenseBincount", [[[1]]], 3, rand(0), match="rank 2"),
    Rejects("DenseBincount", [[1, 1]], 3, rand(2), match="weights"),
    *(Case("HistogramFixedWidth", rand(5, 9), values([-2, 2]), count) for count in (1, 3, 4)),
    Case("HistogramFixedWidth", values(np.arange(21) / 10), values([0.3, 1.7]), 7),
    Case("HistogramFixedWidth", rand(0), values([0, 1]), 2, dtype=dtypes.int64),
    Case("HistogramFixedWidth", values([np.inf, -np.inf]), values([0, 2]), 3, only=WIDE_FLOATS),
    Rejects("HistogramFixedWidth", values([np.nan]), values([0, 2]), 2, match="NaN"),
    Rejects("HistogramFixedWidth", rand(2), values([1, 1]), 2, match="rise"),
    Rejects("HistogramFixedWidth", rand(2), values([0, np.inf]), 2, match="finite"),
    Rejects("HistogramFixedWidth", rand(2), values([0, 1]), 0, match="positive"),
    Case("Bucketize", extremes(2, 5), boundaries=[0.0, 1.0, 1.0, 2.0]),
    Case("Bucketize", values([0.1, 2**24 + 3, 2**24 + 1]), boundaries=[0.1, 2.0**24 + 4]),
    Case("Bucketize", rand(), boundaries=[]),
    Rejects("Bucketize", rand(2), boundaries=[2.0, 1.0], match="sorted"),
]
