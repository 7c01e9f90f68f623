import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import INEXACT, SIGNED
from tests.ops.table import Case, Gradient, Rejects, extremes, rand

ONE = [dtypes.float32]

CASES = [
    Case("Fill", [2, 3], rand()),
    Case("Fill", [], rand(), only=ONE),
    Case("Fill", np.int64([2, 0]), rand(), only=ONE),
    Case("Fill", 3, rand(1), only=ONE, gradient=Gradient(unlike_tensorflow="its shape is wrong")),
    Rejects("Fill", [-1], rand(), match="negative"),
    Rejects("Fill", [2], rand(2), match="scalar"),
    Case("Empty", [2, 3], dtype=dtypes.float32, init=True),
    Case("Empty", [2], dtype=dtypes.string, init=True),
    Case("Empty", [0, 3], dtype=dtypes.int64),
    Case("ZerosLike", rand(2, 3)),
    Case("ZerosLike", extremes(10), only=ONE),
    Case("ZerosLike", rand(), only=ONE),
    Case("OnesLike", rand(2, 3)),
    Case("OnesLike", rand(0), only=ONE),
    Case("OneHot", [[0, -1], [3, 2]], 3, rand(), rand()),
    Case("OneHot", np.int32([[0, 1], [2, 2]]), 3, np.float32(np.inf), np.float32(0), axis=1),
    Case("OneHot", np.uint8([255, 4]), 300, 1.0, 0.0, axis=0),
    Case("OneHot", np.int8([-1, 4] * 15), 300, 1.0, 0.0),
    Case("OneHot", 1, 2, 1.0, 0.0),
    Case("OneHot", [1], 0, 1.0, 0.0),
    Case("OneHot", [], 2, 1.0, 0.0),
    Rejects("OneHot", [1], -1, 1.0, 0.0, match="negative"),
    Rejects("OneHot", [1], 2, 1.0, 0.0, axis=-2, match="axis"),
    Rejects("OneHot", [1], [2], 1.0, 0.0, match="rank 0"),
    Case("Tile", rand(2, 1, 3), [2, 3, 1], only=SIGNED | INEXACT | dtypes.bool_ | dtypes.string),
    Case("Tile", rand(2, 3), np.int64([2, 2]), only=ONE),
    Case("Tile", rand(2, 0), [0, 2], only=ONE),
    Case("Tile", rand(1), [1], only=ONE),
    Case("Tile", rand(), [], only=ONE),
    Rejects("Tile", rand(2), [-1], match="negative"),
    Rejects("Tile", rand(2, 3), [2], match="length"),
    Case(
        "TileGrad",
        rand(4, 9),
        [2, 3],
        only=[dtypes.float32, dtypes.int32],
        oracle=lambda tf, x, multiples: tf.reduce_sum(tf.reshape(x, [2, 2, 3, 3]), [0, 2]),
    ),
    Rejects("TileGrad", rand(4), [3], match="divide", error="InvalidArgumentError"),
]
