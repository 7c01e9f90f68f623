import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import NUMBERS
from tests.ops.table import Case, Rejects, rand

ONE = [dtypes.float32]


def vectorised(name):
    """TensorFlow runs NCHW_VECT_C only on a GPU, so go through the layout that it stands for."""

    def oracle(tf, x, block_size, data_format):
        batch, _, height, width, _ = x.shape
        plain = tf.reshape(tf.transpose(x, [0, 2, 3, 1, 4]), [batch, height, width, -1])
        moved = getattr(tf.raw_ops, name)(input=plain, block_size=block_size)
        return tf.transpose(tf.reshape(moved, [*moved.shape[:3], -1, 4]), [0, 3, 1, 2, 4])

    return {"block_size": 2, "data_format": "NCHW_VECT_C", "oracle": oracle, "only": ONE}


CASES = [
    Case("SpaceToDepth", rand(2, 4, 6, 3), block_size=2),
    Case("SpaceToDepth", rand(0, 3, 3, 1), block_size=3, only=ONE),
    Case("SpaceToDepth", rand(2, 3, 4, 6), block_size=2, data_format="NCHW", xla=True, only=ONE),
    Case("SpaceToDepth", rand(2, 3, 4, 6, 4), **vectorised("SpaceToDepth")),
    Rejects("SpaceToDepth", rand(1, 3, 4, 1), block_size=2, match="height"),
    Rejects("SpaceToDepth", rand(4, 4, 1), block_size=2, match="rank 4"),
    Case("DepthToSpace", rand(2, 2, 3, 12), block_size=2),
    Case("DepthToSpace", rand(1, 0, 1, 9), block_size=3, only=ONE),
    Case("DepthToSpace", rand(2, 12, 2, 3), block_size=2, data_format="NCHW", xla=True, only=ONE),
    Case("DepthToSpace", rand(2, 8, 2, 3, 4), **vectorised("DepthToSpace")),
    Rejects("DepthToSpace", rand(1, 2, 2, 6), block_size=2, match="depth"),
    Rejects("DepthToSpace", rand(1, 2, 2, 6), block_size=1, match="block_size"),
    Case("SpaceToBatchND", rand(2, 3, 5, 2), [2, 3], [[1, 0], [2, 2]], only=NUMBERS),
    Case("SpaceToBatchND", rand(2, 6, 2, 2), np.int64([3]), np.int64([[0, 0]]), only=ONE),
    Case("SpaceToBatchND", rand(1, 2, 2, 2), [1, 2, 2], [[0, 1], [0, 0], [1, 1]], only=ONE),
    Case("SpaceToBatchND", rand(2, 0), [2], [[1, 1]], only=ONE),
    Case("SpaceToBatchND", rand(2, 3), [], np.zeros((0, 2), np.int32), only=ONE),
    Rejects("SpaceToBatchND", rand(1, 3), [2], [[0, 0]], match="multiple"),
    Rejects("SpaceToBatchND", rand(1, 3), [0], [[0, 0]], match="positive"),
    Rejects("SpaceToBatchND", rand(1, 3), [2], [[-1, 0]], match="negative"),
    Rejects("SpaceToBatchND", rand(4), [2], [[0, 0]], match="rank 2"),
    Case("SpaceToBatch", rand(2, 3, 4, 2), [[1, 0], [2, 0]], block_size=2),
    Rejects("SpaceToBatch", rand(2, 4, 4), [[0, 0], [0, 0]], block_size=2, match="rank 4"),
    Case("BatchToSpaceND", rand(12, 2, 3, 2), [2, 3], [[1, 0], [2, 2]]),
    Case("BatchToSpaceND", rand(6, 2, 2, 2), np.int64([3]), np.int64([[0, 0]]), only=ONE),
    Case("BatchToSpaceND", rand(2, 1), [2], [[1, 1]], only=ONE),
    Rejects("BatchToSpaceND", rand(3, 2), [2], [[0, 0]], match="batch size"),
    Rejects("BatchToSpaceND", rand(2, 1), [2], [[2, 1]], match="fit"),
    Case("BatchToSpace", rand(8, 2, 3, 2), [[1, 0], [2, 1]], block_size=2),
    Case("DataFormatDimMap", [[0, 1, 2, 3], [-4, -1, 4, 2]]),
    Case("DataFormatDimMap", np.int64(1), src_format="NDHWC", dst_format="NCDHW"),
    Rejects("DataFormatDimMap", 1, src_format="NHWC", dst_format="NHWW", match="formats"),
    Case("DataFormatVecPermute", [5, 6, 7, 8]),
    Case("DataFormatVecPermute", np.int64([[1, 2], [3, 4]]), dst_format="NCWH"),
    Case("DataFormatVecPermute", [5, 6, 7], src_format="NDHWC", dst_format="WNCDH"),
    Rejects("DataFormatVecPermute", [5, 6, 7], match="entry"),
]
