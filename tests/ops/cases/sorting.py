import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import FLOATS, INTEGERS
from tests.ops.table import Case, Rejects, extremes, rand, values

ONE = [dtypes.float32]
TIED = [dtypes.float32, dtypes.int32, dtypes.uint8]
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
]
