import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, Scenario, rand

INDICES = np.int64([[0, 1], [0, 3], [2, 0]])
SHAPE = np.int64([4, 4])


def packed(*parts):
    return [tf.make_tensor_proto(part).SerializeToString() for part in parts]


FIRST = packed(INDICES, [1.0, 2.0, 3.0], SHAPE)
SECOND = packed(np.int64([[0, 6]]), [4.0], np.int64([1, 7]))


def contents(serialized):
    """A TensorProto can hold strings in either of two fields."""
    protos = [TensorProto.FromString(each) for each in serialized.ravel()]
    if all(proto.dtype != tf.string for proto in protos):
        return [serialized]
    return [tf.io.parse_tensor(x.SerializeToString(), x.dtype).numpy() for x in protos]


def variants(tf):
    parts = {"sparse_indices": INDICES, "sparse_values": ["a", "b", "c"], "sparse_shape": SHAPE}
    return [
        list(tf.raw_ops.DeserializeSparse(serialized_sparse=serialized, dtype=tf.string))
        for serialize in (tf.raw_ops.SerializeSparse, tf.raw_ops.SerializeManySparse)
        for serialized in [serialize(**parts, out_type=tf.variant)]
    ]


CASES = [
    Case("SerializeSparse", INDICES, rand(3), SHAPE, canonical=contents),
    Case("SerializeManySparse", INDICES, rand(3), SHAPE, canonical=contents),
    Rejects("SerializeManySparse", INDICES[::-1], rand(3), SHAPE, match="in order"),
    Case("DeserializeSparse", FIRST, dtype=dtypes.float32),
    Case("DeserializeSparse", [[FIRST, SECOND], [SECOND, FIRST]], dtype=dtypes.float32),
    Case("DeserializeManySparse", [FIRST, SECOND], dtype=dtypes.float32),
    Rejects("DeserializeSparse", FIRST, dtype=dtypes.int32, match="must be int32"),
    Rejects("DeserializeSparse", FIRST[:2], dtype=dtypes.float32, match="last dimension"),
    Scenario("SerializeSparse SerializeManySparse DeserializeSparse", variants),
]
