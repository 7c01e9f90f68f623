import numpy as np

from tests.ops.table import Scenario


def drained(tf, dataset, count):
    """Steps that start an iterator and take `count` elements, the last of them past the end."""
    options = tf.data.Options()  # TensorFlow's own rewrites fail on the oldest of these ops.
    options.experimental_optimization.apply_default_optimizations = False
    options.autotune.enabled = False
    iterator = tf.compat.v1.data.make_initializable_iterator(dataset.with_options(options))
    element = tf.nest.flatten(iterator.get_next())
    return [[iterator.initializer], *[element] * count]


def all_drained(tf, *pairs):
    return [step for dataset, count in pairs for step in drained(tf, dataset, count)]


def like(tf, dataset, op, **inputs):
    """The dataset that a raw op makes, with elements like those of `dataset`."""
    made = op(**inputs, **dataset._flat_structure)
    return tf.data.experimental.from_variant(made, dataset.element_spec)


def sources(tf):
    data = tf.data.Dataset
    return all_drained(
        tf,
        (data.from_tensors(([1.5, 2], "a")), 2),
        (data.from_tensor_slices(([[1, 2], [3, 4]], ["a\0", "b"])), 3),
        (data.from_tensor_slices(np.zeros((0, 2))), 1),
        (data.range(5, 0, -2, output_type=tf.int32), 4),
        (data.zip(data.range(2), data.from_tensor_slices(["a", "b", "c"])), 3),
        (data.range(2).concatenate(data.range(7, 8)), 4),
    )


def functions(tf):
    numbers, captured = tf.data.Dataset.range(4), tf.constant(3, tf.int64) + 1
    mapped = numbers.map(lambda x: (x * captured, tf.strings.as_string(x)))
    older = like(
        tf,
        mapped,
        tf.raw_ops.ParallelMapDataset,
        input_dataset=numbers._variant_tensor,
        other_arguments=mapped._map_func.function.captured_inputs,
        f=mapped._map_func.function,
        num_parallel_calls=2,
    )
    return all_drained(
        tf,
        (mapped, 5),
        (older, 2),
        (numbers.map(lambda x: tf.range(x), num_parallel_calls=2), 5),
        (numbers.filter(lambda x: x * 2 >= captured), 3),
        (numbers.flat_map(lambda x: tf.data.Dataset.range(x)), 7),
        (numbers.map(lambda x: captured // (x - 1)), 3),
    )


def batches(tf):
    numbers = tf.data.Dataset.range(5)
    rows = numbers.map(lambda x: (tf.range(x), tf.strings.as_string(x)))
    plain = like(
        tf,
        numbers.batch(2),
        tf.raw_ops.BatchDataset,
        input_dataset=numbers._variant_tensor,
        batch_size=2,
    )
    padded = tf.raw_ops.PaddedBatchDataset(
        input_dataset=rows._variant_tensor,
        batch_size=3,
        padded_shapes=[[-1], np.zeros(0, np.int64)],
        padding_values=[tf.constant(9, tf.int64), ""],
        output_shapes=[[None, None], [None]],
    )
    return all_drained(
        tf,
        (plain, 4),
        (numbers.batch(2), 4),
        (numbers.batch(2, drop_remainder=True), 3),
        (numbers.batch(3).unbatch(), 6),
        (numbers.map(tf.strings.as_string).batch(4), 3),
        (rows.batch(2), 1),
        (rows.padded_batch(2, drop_remainder=True), 3),
        (rows.padded_batch(3, ([3], []), (np.int64(-1), "")), 2),
        (tf.data.experimental.from_variant(padded, rows.padded_batch(3).element_spec), 3),
    )


def counts(tf):
    numbers = tf.data.Dataset.range(3)
    return all_drained(
        tf,
        (numbers.repeat(2), 7),
        (numbers.repeat().skip(2).take(3), 4),
        (numbers.take(0).repeat(), 1),
        (numbers.take(-1), 4),
        (numbers.skip(-1), 1),
    )


def tuning(tf):
    options = tf.data.Options()
    options.deterministic = True
    dataset = tf.data.Dataset.range(2).prefetch(1).with_options(options)
    none = tf.constant([], tf.string)
    choices = {f"optimizations_{kind}": none for kind in ("enabled", "disabled", "default")}
    for op, inputs in (
        (tf.raw_ops.MaxIntraOpParallelismDataset, {"max_intra_op_parallelism": 1}),
        (tf.raw_ops.OptimizeDataset, {"optimizations": none}),
        (tf.raw_ops.OptimizeDatasetV2, choices),
        (tf.raw_ops.ModelDataset, {}),
        (tf.raw_ops.FinalizeDataset, {}),
    ):
        dataset = like(tf, dataset, op, input_dataset=dataset._variant_tensor, **inputs)
    return drained(tf, dataset, 3)


CASES = [
    Scenario(
        "TensorDataset TensorSliceDataset RangeDataset ZipDataset ConcatenateDataset", sources
    ),
    Scenario(
        "MapDataset ParallelMapDataset ParallelMapDatasetV2 FilterDataset FlatMapDataset", functions
    ),
    Scenario(
        "BatchDataset BatchDatasetV2 PaddedBatchDataset PaddedBatchDatasetV2 UnbatchDataset",
        batches,
    ),
    Scenario("RepeatDataset TakeDataset SkipDataset", counts),
    Scenario(
        "PrefetchDataset OptionsDataset MaxIntraOpParallelismDataset OptimizeDataset "
        "OptimizeDatasetV2 ModelDataset FinalizeDataset",
        tuning,
    ),
]
