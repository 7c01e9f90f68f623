import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import NUMBERS
from tests.ops.table import Case, Rejects, extremes, rand

ONE = [dtypes.float32]


def where(tf, x):
    return tf.raw_ops.Where(condition=x)  # The Python wrapper renames the input.


CASES = [
    Case(
        "Where",
        rand(2, 3, 4, low=0, high=1),
        only=(NUMBERS | dtypes.bool_) - dtypes.float16,
        oracle=where,
    ),
    Case("Where", extremes(10), only=ONE, oracle=where),
    Case("Where", np.complex64([[1j, 0], [0, 1]]), oracle=where),
    Rejects("Where", True, oracle=where, match="rank 1"),
    Case("Where", rand(2, 0), only=ONE, oracle=where),
    Case("UnravelIndex", [0, 7, 23], [2, 3, 4]),
    Case("UnravelIndex", np.int64(5), np.int64([2, 3])),
    Case("UnravelIndex", 0, []),
    Rejects("UnravelIndex", [6], [2, 3], match="got 6"),
    Rejects("UnravelIndex", [-1], [2, 3], match="got -1"),
    Rejects("UnravelIndex", [0], [2, 0], match="positive"),
    Rejects("UnravelIndex", [], [2], match="elements"),
    Case("DynamicPartition", rand(2, 2, 3), [[2, 0], [2, 2]], num_partitions=3),
    Case("DynamicPartition", rand(3), 1, num_partitions=2, only=ONE),
    Case("DynamicPartition", rand(), 0, num_partitions=1, only=ONE),
    Case("DynamicPartition", rand(0, 2), [], num_partitions=2, only=ONE),
    Rejects("DynamicPartition", rand(2), [0, 2], num_partitions=2, match="got 2"),
    Rejects("DynamicPartition", rand(2), [0], num_partitions=2, match="leading"),
    Rejects("DynamicPartition", rand(2), [[0], [0]], num_partitions=2, match="leading"),
    Case("DynamicStitch", [2, [[0, 3], [1, 2]]], [rand(2), rand(2, 2, 2)]),
    Case("DynamicStitch", [1, 0], [rand(), rand()], only=[dtypes.string]),
    Case("DynamicStitch", [[], []], [rand(0, 2), rand(0, 2)], only=ONE),
    Rejects("DynamicStitch", [[-1, 0]], [rand(2)], match="got -1"),
    Rejects("DynamicStitch", [[0], [1]], [rand(1, 2), rand(1, 3)], match="slices"),
    Case("ParallelDynamicStitch", [[2], [1, 0]], [rand(1, 2), rand(2, 2)]),
]
