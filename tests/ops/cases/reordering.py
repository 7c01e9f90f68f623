import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, rand

ONE = [dtypes.float32]

CASES = [
    Case("ReverseV2", rand(2, 3, 4), [-1, 0]),
    Case("ReverseV2", rand(2, 3), np.int64([]), only=ONE),
    Case("ReverseV2", rand(0, 3), [1], only=ONE),
    Case("ReverseV2", rand(), [], only=ONE),
    Rejects("ReverseV2", rand(2, 3), [1, -1], match="once"),
    Rejects("ReverseV2", rand(2, 3), [2], match="axis"),
    Rejects("ReverseV2", rand(2, 3), 0, match="rank 1"),
    Case("Reverse", rand(2, 3, 4), [True, False, True]),
    Case("Reverse", rand(2), [False], only=ONE),
    Rejects("Reverse", rand(2, 3), [True], match="length"),
    Case("ReverseSequence", rand(3, 4, 2), [0, 4, 3], seq_dim=1),
    Case("ReverseSequence", rand(4, 2, 3), np.int32([2, 1, 3]), seq_dim=0, batch_dim=2, only=ONE),
    Case("ReverseSequence", rand(2, 3), [3, 3], seq_dim=1, only=ONE),
    Case("ReverseSequence", rand(0, 3), [], seq_dim=1, only=ONE),
    Rejects("ReverseSequence", rand(2, 3), [4, 0], seq_dim=1, match="seq_lengths"),
    Rejects("ReverseSequence", rand(2, 3), [-1, 0], seq_dim=1, match="seq_lengths"),
    Rejects("ReverseSequence", rand(2, 3), [1], seq_dim=1, match="batch size"),
    Rejects("ReverseSequence", rand(2, 3), [1, 1], seq_dim=0, match="differ"),
    Case("Roll", rand(3, 5), [1, -7, 1], [0, -1, 0]),
    Case("Roll", rand(5), np.int64(2), np.int64(0), only=ONE),
    Case("Roll", rand(3), 3, 0, only=ONE),
    Case("Roll", rand(0, 3), [1, 1], [0, 1], only=ONE),
    Rejects("Roll", rand(3), [1], [1], match="axis"),
    Rejects("Roll", rand(3), [1], 0, match="shapes"),
]
