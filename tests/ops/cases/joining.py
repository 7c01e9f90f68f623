import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, rand

ONE = [dtypes.float32]


def in_a_graph(tf, values, shape):
    return tf.function(lambda: tf.raw_ops.ParallelConcat(values=values, shape=shape))()


# TensorFlow's Python wrappers rename `split_dim`.
def split(tf, axis, x, num_split):
    return tf.raw_ops.Split(axis=axis, value=x, num_split=num_split)


def split_sizes(tf, x, sizes, axis, num_split):
    return tf.raw_ops.SplitV(value=x, size_splits=sizes, axis=axis, num_split=num_split)


CASES = [
    Case("ConcatV2", [rand(2, 3), rand(2, 1), rand(2, 2)], -1),
    Case("ConcatV2", [rand(0, 3), rand(2, 3)], np.int64(0), only=ONE),
    Case("ConcatV2", [rand(2), rand(3)], [0], only=ONE),
    Rejects("ConcatV2", [rand(), rand()], 0, match="axis"),
    Rejects("ConcatV2", [rand(2, 3), rand(3, 3)], 1, match="apart from"),
    Rejects("ConcatV2", [rand(2, 3), rand(0)], 0, match="ranks"),
    Rejects("ConcatV2", [rand(), rand(2)], 0, match="ranks"),
    Rejects("ConcatV2", [rand(2), rand()], 0, match="ranks"),
    Rejects("ConcatV2", [rand(2), rand(3)], 1, match="axis"),
    Case("Concat", 1, [rand(2, 3), rand(2, 1)]),
    Case("Concat", -2, [rand(2, 3), rand(1, 3)], only=ONE),
    Case("ConcatOffset", -1, [[2, 3], [2, 0], [2, 5]]),
    Case("ConcatOffset", 0, [np.int64([2, 3]), np.int64([4, 3])]),
    Rejects("ConcatOffset", 0, [[2, 3], [2, 4]], match="apart from"),
    Case("ParallelConcat", [rand(1, 3), rand(1, 3)], shape=[2, 3], oracle=in_a_graph, only=ONE),
    Case("Pack", [rand(2, 3), rand(2, 3)], axis=-1),
    Case("Pack", [rand(), rand(), rand()]),
    Case("Pack", [rand(2, 3)], axis=1, only=ONE),
    Case("Pack", [rand(0), rand(0)], only=ONE),
    Rejects("Pack", [rand(2), rand(3)], match="equal"),
    Rejects("Pack", [rand(2), rand(2)], axis=2, match="axis"),
    Case("Unpack", rand(2, 3, 2), num=3, axis=-2),
    Case("Unpack", rand(2), num=2),
    Case("Unpack", rand(2, 0), num=2, only=ONE),
    Case("Unpack", rand(1, 2), num=1, only=ONE),
    Rejects("Unpack", rand(2, 3), num=3, match="num"),
    Case("Split", -1, rand(2, 6), num_split=3, oracle=split),
    Case("Split", 0, rand(2, 6), num_split=1, only=ONE, oracle=split),
    Case("Split", 0, rand(0, 6), num_split=2, only=ONE, oracle=split),
    Rejects("Split", 0, rand(5), num_split=2, match="divide", oracle=split),
    Rejects("Split", 1, rand(4), num_split=2, match="axis", oracle=split),
    Rejects("Split", [0], rand(4), num_split=2, match="rank 0", oracle=split),
    Case("SplitV", rand(2, 6), [1, -1, 2], -1, num_split=3, oracle=split_sizes),
    Case(
        "SplitV", rand(4, 2), np.int32([0, 4, -1]), [0], num_split=3, only=ONE, oracle=split_sizes
    ),
    Case("SplitV", rand(4), np.int8([4]), 0, num_split=1, only=ONE, oracle=split_sizes),
    Rejects("SplitV", rand(4), [1, 2], 0, num_split=2, match="add up", oracle=split_sizes),
    Rejects("SplitV", rand(4), [5, -1], 0, num_split=2, match="add up", oracle=split_sizes),
    Rejects("SplitV", rand(4), [-1, -1], 0, num_split=2, match="one -1", oracle=split_sizes),
    Rejects("SplitV", rand(4), [1, 3], 0, num_split=3, match="length", oracle=split_sizes),
]
