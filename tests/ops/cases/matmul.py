import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import FLOATS, INTEGERS
from tests.ops.table import Case, Rejects, extremes, rand, values

CASES = [
    Case("MatMul", rand(2, 3), rand(3, 4)),
    Case("MatMul", rand(3, 2), rand(4, 3), transpose_a=True, transpose_b=True),
    Case("MatMul", rand(37, 19), rand(70, 19), transpose_b=True, only=[dtypes.float32]),
    Case("MatMul", rand(1, 33), rand(33, 130), only=[dtypes.float32]),
    Case("MatMul", rand(2, 0), rand(0, 4)),
    Case("MatMul", rand(0, 3), rand(3, 4)),
    Case("MatMul", extremes(3, 4), extremes(4, 2), only=INTEGERS),
    Case("MatMul", values([[np.inf, 1], [np.nan, 2]]), values([[0, 1], [1, 1]]), only=FLOATS),
    Rejects("MatMul", rand(2, 3), rand(4, 5), match="inner dimensions"),
    Rejects("MatMul", rand(3), rand(3, 5), match="rank 2"),
    Case("SparseMatMul", rand(2, 3), rand(4, 3), transpose_b=True, a_is_sparse=True),
    Case("BatchMatMul", rand(2, 2, 3), rand(2, 3, 4)),
    Case("BatchMatMul", rand(2, 3, 2), rand(2, 4, 3), adj_x=True, adj_y=True),
    Rejects("BatchMatMul", rand(2, 2, 3), rand(1, 3, 4), match="batch shapes"),
    Case("BatchMatMulV2", rand(2, 1, 2, 3), rand(3, 3, 4)),
    Case("BatchMatMulV2", rand(2, 7, 3), rand(3, 20)),
    Case("BatchMatMulV2", rand(7, 3), rand(2, 20, 3), adj_y=True),
    Case("BatchMatMulV2", rand(2, 3, 2), rand(2, 3, 4), adj_x=True),
    Case("BatchMatMulV2", rand(0, 2, 3), rand(1, 3, 4)),
    Rejects("BatchMatMulV2", rand(2, 2, 3), rand(3, 3, 4), match="broadcast"),
    Case("BatchMatMulV3", rand(2, 2, 3), rand(3, 4), only=[dtypes.float32], Tout=dtypes.float32),
    Case("BatchMatMulV3", np.int8([[100, -100]]), np.int8([[100], [7]]), Tout=dtypes.int32),
]
