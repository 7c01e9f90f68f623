import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, rand

ONE = [dtypes.float32]


# TensorFlow's Python wrappers rename an argument of these two to `axis`.
def expand_dims(tf, x, dim):
    return tf.raw_ops.ExpandDims(input=x, axis=dim)


def squeeze(tf, x, squeeze_dims=()):
    return tf.raw_ops.Squeeze(input=x, axis=squeeze_dims)


CASES = [
    Case("Shape", rand(2, 0, 3)),
    Case("Shape", rand(), out_type=dtypes.int64, only=ONE),
    Case("ShapeN", [rand(2, 3), rand(), rand(4)], only=ONE),
    Case("ShapeN", [rand(2)], out_type=dtypes.int64, only=ONE),
    Case("Size", rand(2, 3)),
    Case("Size", rand(2, 0), out_type=dtypes.int64, only=ONE),
    Case("Rank", rand(2, 3)),
    Case("Rank", rand(), only=ONE),
    Case("Reshape", rand(2, 6), [3, -1, 2]),
    Case("Reshape", rand(1, 1), []),
    Case("Reshape", rand(2, 3), np.int64([-1]), only=ONE),
    Case("Reshape", rand(2, 3), 6, only=ONE),
    Case("Reshape", rand(2, 3), -1, only=ONE),
    Case("Reshape", rand(0, 6), [-1, 4], only=ONE),
    Case("Reshape", rand(0, 6), [0, -1, 2], only=ONE),
    Case("Reshape", rand(0, 6), [0, -1, 4], only=ONE),
    Case("Reshape", rand(0, 6), [5, 0], only=ONE),
    Rejects("Reshape", rand(2, 3), [4, -1], match="6 elements"),
    Rejects("Reshape", rand(2, 3), [0, -1], match="6 elements"),
    Rejects("Reshape", rand(2, 3), [5], match="6 elements"),
    Rejects("Reshape", rand(2, 3), [-1, -1], match="one -1"),
    Rejects("Reshape", rand(2, 3), [-2, 3], match="negative"),
    Rejects("Reshape", rand(2, 3), [[2, 3]], match="rank 1"),
    Case("ExpandDims", rand(2, 3), -1, oracle=expand_dims),
    Case("ExpandDims", rand(), np.int64(0), only=ONE, oracle=expand_dims),
    Case("ExpandDims", rand(2, 0), [-3], only=ONE, oracle=expand_dims),
    Rejects("ExpandDims", rand(2, 3), 3, match="axis", oracle=expand_dims),
    Rejects("ExpandDims", rand(2, 3), [0, 1], match="one element", oracle=expand_dims),
    Case("Squeeze", rand(1, 2, 1), oracle=squeeze),
    Case("Squeeze", rand(1, 1), only=ONE, oracle=squeeze),
    Case("Squeeze", rand(1, 0, 1, 1), squeeze_dims=[-1, 0, 3], only=ONE, oracle=squeeze),
    Rejects("Squeeze", rand(1, 2), squeeze_dims=[1], match="size 1", oracle=squeeze),
    Rejects("Squeeze", rand(1, 2), squeeze_dims=[2], match="axis", oracle=squeeze),
    Case("Transpose", rand(2, 3, 4), [2, 0, 1]),
    Case("Transpose", rand(2, 3, 4), np.int64([-1, 0, -2]), only=ONE),
    Case("Transpose", rand(2, 0), [1, 0], only=ONE),
    Case("Transpose", rand(), [], only=ONE),
    Rejects("Transpose", rand(2, 3), [1, 1], match="once"),
    Rejects("Transpose", rand(2, 3), [0, 2], match="axis"),
    Rejects("Transpose", rand(2, 3), [0], match="length"),
    Case("ConjugateTranspose", rand(2, 3, 4), [2, 0, 1]),
    Case("ConjugateTranspose", rand(3), [0], only=[dtypes.complex64]),
    Case("InvertPermutation", [3, 0, 1, 2]),
    Case("InvertPermutation", np.int64([])),
    Rejects("InvertPermutation", [0, 0], match="once"),
    Rejects("InvertPermutation", [-1, 0], match="entries"),
    Case("BroadcastTo", rand(3, 1), [2, 3, 4]),
    Case("BroadcastTo", rand(), [], only=ONE),
    Case("BroadcastTo", rand(1, 2), np.int64([0, 2]), only=ONE),
    Rejects("BroadcastTo", rand(3), [2, 1], match="broadcast"),
    Rejects("BroadcastTo", rand(1, 3), [3], match="broadcast"),
    Rejects("BroadcastTo", rand(1), [-1], match="negative"),
    Case("BroadcastArgs", [2, 1, 0], [3, 1]),
    Case("BroadcastArgs", np.int64([]), np.int64([])),
    Rejects("BroadcastArgs", [2], [3], match="broadcast"),
    Case("BroadcastGradientArgs", [2, 1, 4], [3, 1]),
    Case("BroadcastGradientArgs", [1, 2, 1], [1, 2, 1]),
    Case("BroadcastGradientArgs", [1, 2, 1], [2, 1]),
    Case("BroadcastGradientArgs", [1, 1, 3], [1, 2, 3]),
    Case("BroadcastGradientArgs", np.int64([]), np.int64([1, 0])),
    Rejects("BroadcastGradientArgs", [2], [3], match="broadcast"),
]
