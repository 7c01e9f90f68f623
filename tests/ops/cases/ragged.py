import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import WIDE_FLOATS
from tests.ops.table import Case, Rejects, Scenario, rand, values

OUTER, INNER = np.int64([0, 2, 2, 3]), np.int64([0, 3, 3, 5])
IDS = np.int64([0, 0, 0, 2, 2])
BY_SPLITS, BY_IDS = ["ROW_SPLITS"], ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
FIVE = [1, 2, 3, 4, 5]


def dense(row, shape, flat, default, partitions, kinds, **more):
    return row(
        "RaggedTensorToTensor", shape, flat, default, partitions, row_partition_types=kinds, **more
    )


def variants(tf):
    def through(splits, flat, batched, input_rank, output_rank, shape=None):
        encoded = tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=splits, rt_dense_values=flat, batched_input=batched
        )
        splits, flat = tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=encoded if shape is None else tf.reshape(encoded, shape),
            input_ragged_rank=input_rank,
            output_ragged_rank=output_rank,
            Tvalues=flat.dtype,
        )
        return [*splits, flat]

    pairs = tf.constant(np.arange(10.0).reshape(5, 2))
    return [
        through([OUTER, INNER], pairs, False, 2, 2),
        through([OUTER, INNER], pairs, True, 1, 2),
        through([OUTER, INNER], pairs, True, -1, 3, [3, 1]),
        through([INNER], tf.constant(list("abcde")), True, 0, 1),
        through([], pairs, False, 0, 0),
        through([np.int64([0])], tf.zeros([0]), True, 0, 1),
    ]


CASES = [
    Case("RaggedRange", values([0, 5, 3, 9]), values([4, 5, 1, 2]), values([1, 1, 1, -3])),
    Case("RaggedRange", values(0), values([3, 0, 7]), values(2), Tsplits=dtypes.int32),
    Case("RaggedRange", 1, 4, 1),
    Case("RaggedRange", np.int32([]), 4, 1),
    Case("RaggedRange", values([0.1, 1]), values([9, 0]), values([0.1, -0.3]), only=WIDE_FLOATS),
    Case("RaggedRange", np.int32([-(2**31)]), 2**31 - 1, 2**30),
    Rejects("RaggedRange", 0, 1, 0, match="zero"),
    Rejects("RaggedRange", [0, 0], [1, 2, 3], 1, match="lengths"),
    dense(Case, -1, rand(5), rand(), [INNER], BY_SPLITS),
    *(
        dense(Case, shape, FIVE, 9, partitions, kinds)
        for shape in (-1, [-1, -1], [2, 2], [5, 4], [-1, 0])
        for partitions, kinds in (([INNER], BY_SPLITS), ([np.int64(4), IDS], BY_IDS))
    ),
    dense(Case, [-1, 1, 4], FIVE, 0, [OUTER, INNER], BY_SPLITS * 2),
    dense(Case, -1, FIVE, 0, [np.int64(2), np.int64([0, 1, 1]), IDS], [*BY_IDS, "VALUE_ROWIDS"]),
    dense(Case, [-1, 2, -1], rand(5, 2), rand(2), [np.int32(INNER)], BY_SPLITS),
    dense(Case, -1, np.int32([]), 1, [np.int64([0, 0])], BY_SPLITS),
    dense(Case, [-1, 2], np.int32([]), 1, [np.int64(2), np.int64([])], BY_IDS),
    dense(Rejects, [1, 2, 3], FIVE, 0, [INNER], BY_SPLITS, match="shape"),
    dense(Rejects, -1, FIVE, [0, 0], [INNER], BY_SPLITS, match="broadcast"),
    dense(Rejects, -1, FIVE, 0, [IDS], ["VALUE_ROWIDS"], match="FIRST_DIM_SIZE"),
    Case("RaggedTensorToSparse", [INNER], rand(5)),
    Case("RaggedTensorToSparse", [np.int32(OUTER), np.int32(INNER)], np.ones((5, 2, 3), "f")),
    Case("RaggedTensorToSparse", [np.int64([0])], np.ones((0, 2), "f")),
    Rejects("RaggedTensorToSparse", [OUTER], FIVE, match="row splits"),
    Case("RaggedGather", [INNER], rand(5, 2), [2, 1, 0, 2], OUTPUT_RAGGED_RANK=1),
    Case("RaggedGather", [OUTER, INNER], FIVE, values([[2, 0], [1, 0]]), OUTPUT_RAGGED_RANK=3),
    Case("RaggedGather", [np.int32(INNER)], FIVE, np.int32([]), OUTPUT_RAGGED_RANK=1),
    Rejects("RaggedGather", [INNER], FIVE, [-1], OUTPUT_RAGGED_RANK=1, match="inside"),
    Scenario("RaggedTensorToVariant RaggedTensorFromVariant", variants),
]
