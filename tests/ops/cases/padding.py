import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, rand

ONE = [dtypes.float32]
NO_AXES = np.zeros((0, 2), np.int32)

CASES = [
    Case("Pad", rand(2, 3), [[1, 0], [2, 1]]),
    Case("Pad", rand(0, 3), np.int64([[1, 1], [0, 0]]), only=ONE),
    Case("Pad", rand(2), [[0, 0]], only=ONE),
    Case("Pad", rand(), NO_AXES, only=ONE),
    Rejects("Pad", rand(2), [[-1, 0]], match="negative"),
    Rejects("Pad", rand(2, 3), [[1, 0]], match="number of paddings"),
    Rejects("Pad", rand(), [[1, 0]], match="number of paddings"),
    Rejects("Pad", rand(2), [1, 0], match="rank 2"),
    Case("PadV2", rand(2, 3), [[1, 0], [2, 1]], rand()),
    Case("PadV2", rand(2, 1), [[0, 1], [1, 0]], -np.inf, only=ONE),
    Rejects("PadV2", rand(2), [[1, 0]], rand(1), match="rank 0"),
    Case("MirrorPad", rand(3, 4), [[2, 1], [0, 3]], mode="REFLECT"),
    Case("MirrorPad", rand(3, 4), [[3, 1], [2, 4]], mode="SYMMETRIC"),
    Case("MirrorPad", rand(1, 2, 2), np.int64([[0, 0], [0, 1], [1, 0]]), mode="REFLECT", only=ONE),
    Case("MirrorPad", rand(2, 2), [[0, 2], [0, 0]], mode="SYMMETRIC", only=ONE),
    Case("MirrorPad", rand(0, 2), [[0, 0], [1, 1]], mode="SYMMETRIC", only=ONE),
    Case("MirrorPad", rand(), NO_AXES, mode="REFLECT", only=ONE),
    Rejects("MirrorPad", rand(3), [[3, 0]], mode="REFLECT", match="at most 2"),
    Rejects("MirrorPad", rand(3), [[0, 4]], mode="SYMMETRIC", match="at most 3"),
    Rejects("MirrorPad", rand(0, 2), [[0, 0], [1, 1]], mode="REFLECT", match="at most"),
    Case("MirrorPadGrad", rand(6, 7), [[2, 1], [0, 3]], mode="REFLECT"),
    Case("MirrorPadGrad", rand(7, 10), [[3, 1], [2, 4]], mode="SYMMETRIC", only=ONE),
    Rejects("MirrorPadGrad", rand(4), [[2, 0]], mode="REFLECT", match="at most"),
]
