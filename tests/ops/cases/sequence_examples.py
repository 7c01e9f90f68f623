import numpy as np

from headrace._src.base import dtypes
from tests.ops.examples import sequence_example, texts
from tests.ops.table import Case, Rejects

BATCH = [
    sequence_example(
        {"c": [1, 2], "d": [b"x"], "r": [3]},
        t=[[b"p", b"q"], None, [b"r"]],
        f=[[1.0, 2.0], [3.0, 4.0]],
        s=[[b"a"], None, [b"b", b"c"]],
    ),
    b"",
    sequence_example({"c": None}, f=[[5.0, 6.0]], s=[bytes], w=[[b"a"]]),
]
DEFAULTS = [np.array([b"none"], object)]
KEYS = [["c"], ["d"], ["s"], ["f", "w"]]
TYPES = {
    "context_sparse_types": [dtypes.int64],
    "context_dense_shapes": [[1]],
    "feature_list_sparse_types": [dtypes.string],
    "feature_list_dense_types": [dtypes.float32, dtypes.string],
    "feature_list_dense_shapes": [[2], []],
}
COUNTS = {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 2}


def second(row, serialized, optional=(True, True), defaults=DEFAULTS, **more):
    return row(
        "ParseSequenceExampleV2",
        serialized,
        texts(),
        *KEYS[:2],
        ["r"],
        *KEYS[2:],
        ["t"],
        optional,
        defaults,
        context_ragged_value_types=[dtypes.int64],
        context_ragged_split_types=[dtypes.int32],
        feature_list_ragged_value_types=[dtypes.string],
        feature_list_ragged_split_types=[dtypes.int64],
        **COUNTS,
        **TYPES,
        **more,
    )


def with_outer_splits(tf, serialized, *inputs, **attrs):
    """For a scalar, TensorFlow leaves the outer row splits unwritten, so take a batch's."""
    parse = tf.raw_ops.ParseSequenceExampleV2.__wrapped__
    batched = parse(serialized[None], *inputs, **attrs)
    return parse(serialized, *inputs, **attrs)._replace(
        context_ragged_row_splits=batched.context_ragged_row_splits,
        feature_list_ragged_outer_splits=batched.feature_list_ragged_outer_splits,
    )


CASES = [
    *(second(Case, serialized) for serialized in (BATCH, texts())),
    *(second(Case, serialized, oracle=with_outer_splits) for serialized in BATCH),
    second(Rejects, BATCH, optional=[False, True], match="'f' is required"),
    second(Rejects, BATCH, defaults=[texts()], match="'d' is required"),
    second(Rejects, sequence_example({}, f=[[1.0], [1.0, 2.0, 3.0]]), match="2 values"),
    second(Rejects, sequence_example({}, s=[[1]]), match="bytes_list"),
    Case(
        "ParseSequenceExample",
        BATCH,
        texts(),
        DEFAULTS,
        feature_list_dense_missing_assumed_empty=KEYS[3],
        context_sparse_keys=KEYS[0],
        context_dense_keys=KEYS[1],
        feature_list_sparse_keys=KEYS[2],
        feature_list_dense_keys=KEYS[3],
        Ncontext_dense=1,
        **COUNTS,
        **TYPES,
    ),
    *(
        Case("ParseSingleSequenceExample", serialized, KEYS[3], *KEYS, DEFAULTS, "", **TYPES)
        for serialized in BATCH
    ),
]
