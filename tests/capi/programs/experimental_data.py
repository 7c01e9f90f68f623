import headrace as tf


def prepare(folder):
    tensors = [tf.constant([[1.0, 2], [3, 4]]), tf.constant(7, tf.int64), tf.constant(["a", "bc"])]
    tf.raw_ops.SaveV2(
        prefix=str(folder / "checkpoint"),
        tensor_names=["weights", "step", "names"],
        shape_and_slices=[""] * 3,
        tensors=tensors,
    )
