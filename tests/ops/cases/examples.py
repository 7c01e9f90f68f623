import numpy as np
import tensorflow as tf

from headrace._src.base import dtypes
from tests.ops.examples import example, texts
from tests.ops.table import Case, Rejects

FULL = example(f=[1.5, 2.0], i=[1, -(2**63), 3, 4], s=[b"a\0"], other=[1])
BATCH = [FULL, b"", example(f=None, i=[5, 6], s=None), FULL + example(i=int, s=[b"last"])]
TYPES = [dtypes.float32, dtypes.int64, dtypes.string]
KEYS = ["f", "i", "s"]
DEFAULTS = [np.float32([7, 8]), np.int64(-1), np.array(b"none", object)]
SHAPES = [[2], [None, 2], []]
REQUIRED = [np.float32([])]


def second(row, serialized, sparse=0, dense=(), ragged=0, defaults=(), shapes=(), **more):
    return row(
        "ParseExampleV2",
        serialized,
        texts(),
        texts(*KEYS[:sparse]),
        texts(*dense),
        texts(*KEYS[:ragged]),
        defaults,
        num_sparse=sparse,
        sparse_types=TYPES[:sparse],
        ragged_value_types=TYPES[:ragged],
        ragged_split_types=[dtypes.int32, dtypes.int64, dtypes.int64][:ragged],
        dense_shapes=shapes,
        **more,
    )


def dense_only(serialized, key, defaults, shape, match):
    return second(Rejects, serialized, dense=[key], defaults=defaults, shapes=[shape], match=match)


CASES = [
    *(
        row
        for batch in (BATCH, texts())
        for row in (
            Case("ParseExample", batch, texts(), KEYS, [], [], sparse_types=TYPES, dense_shapes=[]),
            Case(
                "ParseExample",
                batch,
                texts(),
                [],
                KEYS,
                DEFAULTS,
                sparse_types=[],
                dense_shapes=SHAPES,
            ),
        )
    ),
    Rejects(
        "ParseExample",
        FULL,
        texts(),
        KEYS,
        [],
        [],
        sparse_types=TYPES,
        dense_shapes=[],
        match="rank 1",
    ),
    *(
        row
        for serialized in (BATCH, texts(), *BATCH)
        for row in (
            second(Case, serialized, sparse=3),
            second(Case, serialized, ragged=3),
            second(Case, serialized, dense=KEYS, defaults=DEFAULTS, shapes=SHAPES),
        )
    ),
    second(Case, [FULL], dense=["f"], defaults=REQUIRED, shapes=[[1, 2]]),
    dense_only(BATCH, "f", REQUIRED, [2], "required"),
    dense_only([FULL], "f", REQUIRED, [3], "must have 3 values"),
    dense_only([example(f=float)], "f", [np.float32([1])], [1], "must have 1 values"),
    dense_only([FULL], "i", REQUIRED, [4], "must be a float_list"),
    dense_only([FULL], "f", [np.float32(0)], [None, 3], "multiple of 3"),
    dense_only([FULL], "f", [np.float32([1, 2])], [None], "pad with"),
    dense_only([FULL], "f", [np.float32([1, 2, 3])], [2], "shapes of a default"),
    second(Rejects, [example(f=[1])], sparse=1, match="must be a float_list"),
    second(Rejects, [example(f=[2.0])[:-3]], sparse=1, match="serialized Example"),
    second(Rejects, [[FULL]], sparse=1, match="scalar or a vector"),
    *(
        Case(
            "ParseSingleExample",
            serialized,
            DEFAULTS,
            num_sparse=1,
            sparse_keys=["other"],
            dense_keys=KEYS,
            sparse_types=[dtypes.int64],
            dense_shapes=SHAPES,
        )
        for serialized in BATCH
    ),
    Case(
        "DecodeJSONExample",
        [
            "{}",
            '{"features": {"feature": {"a": {"int64List": {"value": ["1", 2]}}}}}',
            '{"features": {"feature": {"b": {"bytes_list": {"value": ["YQ=="]}}}}}',
        ],
        # TensorFlow does not pack repeated numbers here, which changes nothing for a parser.
        canonical=lambda binary: [np.array([str(tf.train.Example.FromString(x)) for x in binary])],
    ),
    Rejects("DecodeJSONExample", '{"other": 1}', match="JSON"),
]
