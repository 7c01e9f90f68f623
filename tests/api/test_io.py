import gzip
import io
import zlib

import numpy as np
import PIL.Image
import pytest
import tensorflow

import headrace
from tests.api.comparing import assert_same, described, fails, on, table

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8)
SOUND = np.float32([[0, 0.5], [-1, 0.25], [1, 0]])


def saved(kind, **options):
    PIL.Image.fromarray(PIXELS).save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


JPEG, PNG, GIF, BMP, WEBP = map(saved, ("JPEG", "PNG", "GIF", "BMP", "WEBP"))


def feature(tf, values):
    kind, holder = {
        int: ("int64_list", tf.train.Int64List),
        float: ("float_list", tf.train.FloatList),
        bytes: ("bytes_list", tf.train.BytesList),
    }[type(values[0])]
    return tf.train.Feature(**{kind: holder(value=values)})


def features(tf, named):
    return tf.train.Features(feature={key: feature(tf, x) for key, x in named.items()})


def example(tf=tensorflow, **named):
    return tf.train.Example(features=features(tf, named)).SerializeToString(deterministic=True)


def sequence(context, tf=tensorflow, **steps):
    lists = {
        key: tf.train.FeatureList(feature=[feature(tf, x) for x in each])
        for key, each in steps.items()
    }
    return tf.train.SequenceExample(
        context=features(tf, context), feature_lists=tf.train.FeatureLists(feature_list=lists)
    ).SerializeToString(deterministic=True)


_CUTS = {"splits": [0, 1, 1, 4], "lengths": [1, 0, 3], "starts": [0, 1, 1], "limits": [1, 1, 4]}
_WHOLE = {"splits": [0, 2], "lengths": [2], "starts": [0], "limits": [2]}
BATCH = [
    example(n=[1, 2, 3, 4], x=[0.5], s=[b"a"], at=[5, 2, 7, 0], ids=[0, 2, 2, 2], **_CUTS),
    example(n=[5, 6], s=[b"b"], at=[1, 0], ids=[0, 0], **_WHOLE),
]
JSON = '{"features": {"feature": {"s": {"bytesList": {"value": ["YQ=="]}}}}}'
SEQUENCES = [
    sequence(
        {"n": [1], "v": [7, 8]},
        x=[[1.0, 2.0], [3.0, 4.0]],
        w=[[1], [2, 3]],
        k=[[1], [0, 2]],
        u=[[4, 5], [6]],
    ),
    sequence({"n": [2]}, x=[[5.0, 6.0]]),
]


def plain(tf):
    return {
        "s": tf.io.FixedLenFeature([], tf.string),
        "x": tf.io.FixedLenFeature([1], tf.float32, default_value=-1.0),
        "absent": tf.io.FixedLenFeature([2, 1], tf.int64, [7, 8]),
        "n": tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True, default_value=9),
        "ids": tf.io.VarLenFeature(tf.int64),
        "at": tf.io.RaggedFeature(tf.int64),
    }


def scattered(tf):
    return {
        "one": tf.io.SparseFeature("at", "n", tf.int64, 8),
        "two": tf.io.SparseFeature(["ids", "at"], "n", tf.int64, [3, 8], already_sorted=True),
    }


def divided(tf):
    kind = tf.io.RaggedFeature
    ways = {
        "splits": [kind.RowSplits("splits")],
        "lengths": [kind.RowLengths("lengths")],
        "starts": [kind.RowStarts("starts")],
        "limits": [kind.RowLimits("limits")],
        "ids": [kind.ValueRowIds("ids")],
        "pairs": [kind.UniformRowLength(2)],
        "both": [kind.UniformRowLength(1), kind.RowLengths("lengths")],
    }
    return {f"by_{key}": kind(tf.int64, "n", way, tf.int64) for key, way in ways.items()}


def context_and_steps(tf):
    kind = tf.io.RaggedFeature
    return {"n": tf.io.FixedLenFeature([], tf.int64), "v": kind(tf.int64)}, {
        "x": tf.io.FixedLenSequenceFeature([2], tf.float32),
        "absent": tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
        "u": tf.io.VarLenFeature(tf.int64),
        "rows": kind(tf.int64, "w"),
        "cut": kind(tf.int64, "w", [kind.RowLengths("k")]),
    }


test_examples = table(
    lambda tf: tf.constant([example(tf, a=[1], b=[b"x"]), sequence({"a": [0.5]}, tf, b=[[1]])]),
    *(
        on(BATCH)(
            lambda tf, x, spec=spec: [
                tf.io.parse_example(x, spec(tf)),
                tf.io.parse_single_example(x[0], spec(tf)),
            ]
        )
        for spec in (plain, scattered, divided)
    ),
    on(SEQUENCES)(lambda tf, x: tf.io.parse_sequence_example(x, *context_and_steps(tf))),
    on(SEQUENCES[0])(lambda tf, x: tf.io.parse_single_sequence_example(x, *context_and_steps(tf))),
    lambda tf: tf.io.parse_sequence_example(SEQUENCES, context_and_steps(tf)[0]),
    lambda tf: tf.io.parse_example(tf.io.decode_json_example([JSON]), plain(tf)),
    fails(lambda tf: tf.io.parse_example(BATCH, {})),
    fails(lambda tf: tf.io.parse_example(BATCH, {"x": tf.io.FixedLenFeature([], tf.float32)})),
    fails(lambda tf: tf.io.parse_example(BATCH, {"n": tf.io.FixedLenFeature([None], tf.int64)})),
    fails(
        lambda tf: tf.io.parse_example(BATCH, {"n": tf.io.FixedLenSequenceFeature([], tf.int64)})
    ),
    fails(lambda tf: tf.io.parse_example(BATCH, {"n": tf.int64})),
    fails(lambda tf: tf.io.parse_example([b"junk"], plain(tf))),
    fails(lambda tf: tf.io.parse_single_example(BATCH, plain(tf))),
    fails(lambda tf: tf.io.RaggedFeature(tf.int32)),
)

test_decoding = table(
    on(['1,"a,b",2.5', "2,,"])(lambda tf, x: tf.io.decode_csv(x, [[0], ["?"], [-1.0]])),
    lambda tf: tf.io.decode_csv('1;NA;"x', [0, ""], ";", False, "NA", select_cols=[1, 2]),
    lambda tf: tf.io.decode_csv(["1,2"], [[], tf.constant([], tf.int64)]),
    fails(lambda tf: tf.io.decode_csv(["1,"], [[0], []])),
    fails(lambda tf: tf.io.decode_csv(["1,2"], [[0], [0]], select_cols=[1, 0])),
    on([b"abcd", b"efgh"])(
        lambda tf, x: [tf.io.decode_raw(x, tf.int16, way) for way in (True, False)]
    ),
    on([b"a", b"bcdef"])(lambda tf, x: tf.io.decode_raw(x, tf.uint8, fixed_length=3)),
    on([b"\xff\xfe", b"a"])(lambda tf, x: [tf.io.encode_base64(x), tf.io.encode_base64(x, True)]),
    lambda tf: tf.io.decode_base64(tf.ragged.constant([["YQ", "__4="], []])),
    lambda tf: tf.io.decode_compressed(gzip.compress(b"abc"), "GZIP"),
    lambda tf: tf.io.decode_compressed([zlib.compress(b"abc")], "ZLIB"),
    on(SOUND)(lambda tf, x: tf.io.serialize_tensor(x)),
    on(["a", ""])(lambda tf, x: tf.io.parse_tensor(tf.io.serialize_tensor(x), tf.string)),
    fails(lambda tf: tf.io.parse_tensor(tf.io.serialize_tensor(1), tf.float32)),
    on(SOUND)(lambda tf, x: tf.audio.encode_wav(x, 8000)),
    on(SOUND)(lambda tf, x: tf.audio.decode_wav(tf.audio.encode_wav(x, 8000), 1, 5)),
)

test_images = table(
    on(JPEG)(lambda tf, x: [tf.io.decode_jpeg(x), tf.io.decode_jpeg(x, 1), tf.io.is_jpeg(x)]),
    lambda tf: tf.io.decode_jpeg(JPEG, ratio=2, dct_method="INTEGER_ACCURATE"),
    lambda tf: [tf.io.decode_and_crop_jpeg(JPEG, [0, 0, 4, 16]), tf.io.extract_jpeg_shape(JPEG)],
    lambda tf: [
        tf.io.decode_png(PNG, 4),
        tf.io.decode_png(PNG, dtype=tf.uint16),
        tf.io.is_jpeg(PNG),
    ],
    lambda tf: [tf.io.decode_gif(GIF), tf.io.decode_bmp(BMP), tf.io.decode_webp(WEBP)],
    lambda tf: [tf.io.decode_image(x) for x in (JPEG, PNG, GIF, BMP)],
    lambda tf: [tf.io.decode_image(PNG, 3, dtype) for dtype in (tf.float32, tf.float64)],
    lambda tf: tf.io.decode_image(GIF, expand_animations=False),
    on(PIXELS)(lambda tf, x: tf.io.decode_png(tf.io.encode_png(x, 9))),
    on(PIXELS)(lambda tf, x: tf.io.extract_jpeg_shape(tf.io.encode_jpeg(x, quality=50))),
    fails(lambda tf: tf.io.decode_image(b"no image")),
)


def test_files_are_written_found_and_read(tmp_path):
    path = str(tmp_path / "new" / "é.txt")
    headrace.function(headrace.io.write_file)(headrace.constant(path), b"\xff\r\n")
    ours, theirs = (
        described([tf.io.read_file(path), tf.io.matching_files(str(tmp_path / "*" / "*.txt"))])
        for tf in (headrace, tensorflow)
    )
    assert_same(ours, theirs)
    with pytest.raises(headrace.errors.NotFoundError):
        headrace.io.read_file(str(tmp_path / "absent"))


def test_partitions_that_reach_into_the_next_example_are_refused():
    kind = headrace.io.RaggedFeature
    batch = [example(n=[1], k=[2]), example(n=[2, 3], k=[1])]
    with pytest.raises(headrace.errors.InvalidArgumentError, match="each record's values"):
        headrace.io.parse_example(batch, {"n": kind(headrace.int64, None, [kind.RowLengths("k")])})
