import os
import tempfile

import numpy as np

from tests.ops.table import Scenario

SCRATCH = tempfile.TemporaryDirectory()
WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)


def saves(tf):
    """A step runs in TensorFlow first, so one that reads back must also do the writing."""
    raw, folder = tf.raw_ops, tempfile.mkdtemp(dir=SCRATCH.name)
    parts, whole = [os.path.join(folder, name) for name in "ab"], os.path.join(folder, "whole")

    def save(prefix, names, slices, *tensors):
        return raw.SaveV2(
            prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=tensors
        )

    def restore(prefix, name, dtype):
        return raw.RestoreV2(
            prefix=prefix, tensor_names=[name], shape_and_slices=[""], dtypes=[dtype]
        )

    first = save(parts[0], ["w", "s"], ["4 3 0,1:-", ""], WEIGHTS[:1], tf.constant([b"a", b""]))
    with tf.control_dependencies([first, save(parts[1], ["w"], ["4 3 1,3:-"], WEIGHTS[1:])]):
        merged = raw.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=whole)
    with tf.control_dependencies([merged]):
        restored = restore(whole, "w", tf.float32) + restore(whole, "s", tf.string)
    return [
        restored,
        restore(parts[0], "s", tf.string),
        [raw.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=whole)],
        [save(whole, ["w", "w"], ["", ""], WEIGHTS, WEIGHTS)],
        [save(whole, ["w"], ["4 3 0,1:-"], WEIGHTS)],
        restore(whole, "w", tf.float32),
    ]


CASES = [Scenario("SaveV2 MergeV2Checkpoints", saves)]
