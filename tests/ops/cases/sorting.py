import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import FLOATS, INTEGERS, WIDE_FLOATS
from tests.ops.table import Case, Rejects, extremes, rand, values

ONE = [dtypes.float32]
TIED = [dtypes.float32, dtypes.int32, dtypes.uint8]
KEYS = [dtypes.float32, dtypes.int64, dtypes.string]
NAN, INF = np.nan, np.inf
SCORES = [[1, 3, 3, 0], [1, 3, 3, 0], [1, NAN, 0, 0], [-INF, 1, 0, 0], [4, 3, 2, 1], [4, 3, 2, 1]]
ROWS = np.sort(np.random.default_rng(0).integers(0, 9, (130, 6)))


def successor(tf, x, k):
    return tf.raw_ops.TopKV2(input=x, k=k)


CASES = [
    Case("TopKV2", rand(2, 3, 7), 3),
    Case("TopKV2", rand(3, 100), 5),
    Case("TopKV2", rand(2, 90), 90, only=TIED),
    Case("TopKV2", rand(4, 9), 1, only=TIED),
    Case("TopKV2", extremes(2, 80), 20, only=INTEGERS),
    Case("TopKV2", values([-0.0, INF, 0, -INF, -0.0]), 4, only=FLOATS),
    Case("TopKV2", rand(5), np.int64(2), index_type=dtypes.int64, only=ONE),
    Case("TopKV2", rand(5), np.int16(2), index_type=dtypes.int16, only=ONE),
    Case("TopKV2", rand(3, 9), 4, sorted=False),
    *(Case("TopKV2", rand(5, 70), k, sorted=False, only=TIED) for k in (1, 2, 7, 16, 69, 70)),
    Case("TopKV2", rand(2, 3), 0, only=ONE),
    Case("TopKV2", rand(0, 3), 2, only=ONE),
    Rejects("TopKV2", rand(3), 4, match="at most"),
    Rejects("TopKV2", rand(3), -1, match="negative"),
    Rejects("TopKV2", rand(3), [1], match="rank 0"),
    Rejects("TopKV2", rand(), 1, match="rank 1"),
    Case("TopK", rand(2, 5), k=2, oracle=successor, only=TIED),
    Case("ApproxTopK", rand(2, 9), k=3, xla=True, only=ONE),
    Case(
        "ApproxTopK", rand(9, 2, 3), k=2, reduction_dimension=0, is_max_k=False, xla=True, only=ONE
    ),
    Case("ApproxTopK", values([1, NAN, 3, 2]), k=2, xla=True, only=ONE),
    Case("ApproxTopK", values([1, NAN, 3, 2]), k=2, is_max_k=False, xla=True, only=ONE),
    Rejects(
        "ApproxTopK",
        rand(9),
        k=3,
        aggregate_to_topk=False,
        match="aggregate",
        error="UnimplementedError",
    ),
    Case("InTopK", SCORES, [2, 0, 0, 1, 4, -1], k=1),
    Case("InTopKV2", SCORES, np.int64([2, 0, 0, 1, 2, 3]), np.int64(3)),
    Case("InTopKV2", np.zeros((2, 0), np.float32), [0, 0], 1),
    Rejects("InTopKV2", SCORES, [0], 1, match="numbers"),
    Case("NthElement", rand(2, 7), 2),
    Case("NthElement", rand(7), 0, reverse=True, only=TIED),
    Case("NthElement", rand(0, 3), 1, only=ONE),
    Rejects("NthElement", rand(3), 3, match="position"),
    Rejects("NthElement", rand(3), -1, match="position"),
    *(
        row
        for name in ("LowerBound", "UpperBound")
        for row in (
            Case(name, values(ROWS[:3]), rand(3, 8, low=0, high=9)),
            Case(name, values(ROWS), rand(130, 4, low=0, high=9), only=TIED),
            Case(name, values([[1, 2, 3], [1, 2, NAN]]), values([[NAN, 2], [5, 2]]), only=ONE),
            Case(name, rand(2, 0), rand(2, 3), out_type=dtypes.int64, only=ONE),
            Case(name, rand(0, 2), rand(0, 3), only=ONE),
            Rejects(name, rand(2, 2), rand(3, 2), match="batch"),
        )
    ),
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
