import tempfile

import numpy as np

from tests.ops.table import Case, Rejects, Scenario

# A step runs in TensorFlow first, so our ops find the files that its ops wrote.
SCRATCH = tempfile.TemporaryDirectory()


def plain_files(tf):
    raw, folder = tf.raw_ops, tempfile.mkdtemp(dir=SCRATCH.name)
    names = ["b.txt", "a.txt", ".c.txt", "deep/er/d.bin"]
    return [
        [raw.WriteFile(filename=f"{folder}/{n}", contents=b"\0\xff" + n.encode()) for n in names],
        *([raw.ReadFile(filename=f"{folder}/{name}")] for name in [*names, "absent", "deep"]),
        [raw.MatchingFiles(pattern=f"{folder}/*.txt")],
        [raw.MatchingFiles(pattern=[f"{folder}/*/e?/*", f"{folder}/[ab].txt", f"{folder}/a.txt"])],
        [raw.MatchingFiles(pattern=f"{folder}/absent/*")],
    ]


TENSORS = {"w": np.arange(12, dtype=np.float32).reshape(4, 3), "s": np.array([b"a", b""], object)}


def saved(tf, save):
    prefix = f"{tempfile.mkdtemp(dir=SCRATCH.name)}/model"
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        session.run(save(prefix, list(TENSORS), list(map(tf.constant, TENSORS.values()))))
    return prefix


def restores(tf):
    raw = tf.raw_ops
    old = saved(tf, lambda p, names, data: raw.Save(filename=p, tensor_names=names, data=data))
    new = saved(
        tf,
        lambda p, names, data: raw.SaveV2(
            prefix=p, tensor_names=names, shape_and_slices=["", ""], tensors=data
        ),
    )
    requests = [
        (["w", "s"], ["", ""], [tf.float32, tf.string]),
        (["w"], ["4 3 1,2:-"], [tf.float32]),
        (["w"], ["5 3 1,2:-"], [tf.float32]),
        (["w"], [""], [tf.int32]),
        (["absent"], [""], [tf.float32]),
    ]
    return [
        raw.RestoreV2(prefix=prefix, tensor_names=names, shape_and_slices=slices, dtypes=types)
        for prefix in (new, old, f"{new}-absent")
        for names, slices, types in requests
    ] + [
        [raw.Restore(file_pattern=f"{old}*", tensor_name="s", dt=tf.string)],
        [raw.Restore(file_pattern=old, tensor_name="absent", dt=tf.string)],
        [
            raw.RestoreSlice(
                file_pattern=old, tensor_name="w", shape_and_slice="4 3 -:2,1", dt=tf.float32
            )
        ],
    ]


CASES = [
    Scenario("ReadFile WriteFile MatchingFiles", plain_files),
    Scenario("RestoreV2 Restore RestoreSlice", restores),
    Case("ShardedFilename", "model", 3, 123456),
    Case("ShardedFilespec", "model", 12),
    Rejects("ShardedFilename", ["model"], 3, 4, match="rank 0"),
]
