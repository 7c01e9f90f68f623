import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import WIDE_FLOATS
from tests.ops.table import Case, Rejects, extremes, rand, values

ONE = [dtypes.float32]
KEYS = [dtypes.float32, dtypes.int64, dtypes.string]
NAN = np.nan

CASES = [
    Case("Unique", rand(12)),
    Case("Unique", rand(200), out_idx=dtypes.int64),
    # In half precision TensorFlow hashes the bits, which by accident keeps the two zeros apart.
    Case("Unique", extremes(30), only=WIDE_FLOATS),
    Case("Unique", extremes(200), only=ONE),
    Case("Unique", rand(0), only=KEYS),
    Rejects("Unique", rand(2, 2), match="rank 1"),
    Case("UniqueV2", rand(2, 9, 1, low=0, high=1), [-2]),
    Case("UniqueV2", rand(200, 2), np.int32([0]), only=KEYS),
    Case("UniqueV2", values([[NAN, 0], [NAN, 0], [0, 1], [-0.0, 1]]), [0], only=ONE),
    Case("UniqueV2", rand(9), [], only=KEYS),
    Case("UniqueV2", rand(3, 0), [0], only=ONE),
    Case("UniqueV2", rand(3, 0), [1], only=ONE),
    Rejects("UniqueV2", rand(2, 2), [], match="rank 1"),
    Rejects("UniqueV2", rand(2, 2), [2], match="axis"),
    Case("UniqueWithCounts", rand(12), only=KEYS),
    Case("UniqueWithCounts", rand(0), only=ONE),
    Case("UniqueWithCountsV2", rand(9, 2, low=0, high=1), [0], out_idx=dtypes.int64, only=KEYS),
    Case("ListDiff", rand(12), rand(3)),
    Case("ListDiff", rand(200), rand(3), out_idx=dtypes.int64, only=KEYS),
    Case("ListDiff", extremes(200), values([NAN, 0, 1] * 20), only=ONE),
    Case("ListDiff", extremes(10), values([NAN, 0, 1]), only=ONE),
    Case("ListDiff", rand(0), rand(0), only=ONE),
    Rejects("ListDiff", rand(2, 2), rand(2), match="rank 1"),
]
