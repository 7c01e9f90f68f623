"""What whole programs lean on: maps and callbacks on composites, printing, and copies."""

import copy

import numpy as np
import pytest

import headrace
from tests.api.comparing import eager_only, fails, on, table

VALUES, LENGTHS = np.float32([1, -2, 3, 4, 0.5]), [3, 0, 2]
TABLE = np.arange(10, dtype=np.float32).reshape(5, 2) / 4


def rows(tf, values):
    return tf.RaggedTensor.from_row_lengths(values, LENGTHS)


def ragged_spec(tf, shape, dtype="float32", **options):
    return tf.RaggedTensorSpec(shape, dtype, **options)


def with_gradient(tf, function, values):
    with tf.GradientTape() as tape:
        tape.watch(values)
        result = function(rows(tf, values))
        total = tf.reduce_sum(result * result)
    return result, tf.convert_to_tensor(tape.gradient(total, values))


def ranges(tf, counts, **options):
    spec = ragged_spec(tf, [None], "int32", **options)
    return tf.map_fn(tf.range, counts, fn_output_signature=spec)


test_maps = table(
    on(VALUES)(lambda tf, x: with_gradient(tf, lambda r: tf.map_fn(tf.cumsum, r), x)),
    on([2, 2])(ranges),
    on([1, 0, 3])(lambda tf, counts: ranges(tf, counts, row_splits_dtype=tf.int32)),
    on(np.int32([]))(ranges),
    on([[1, 2], [0, 3]])(
        lambda tf, x: tf.map_fn(
            tf.ragged.range, x, fn_output_signature=ragged_spec(tf, [None, None], "int32")
        )
    ),
    on(VALUES)(lambda tf, x: tf.map_fn(lambda row: row * 2.0, rows(tf, x).to_sparse())),
    on([2, 3])(
        lambda tf, x: tf.map_fn(tf.sparse.eye, x, fn_output_signature=tf.SparseTensorSpec())
    ),
    fails(lambda tf: tf.map_fn(tf.range, tf.constant([1]), ragged_spec(tf, [None]))),
)


def steep(tf):
    return tf.custom_gradient(lambda x: (x * 2, lambda gradient: gradient * 9))


def images(tf):
    return tf.ragged.stack([TABLE.reshape(5, 2, 1), TABLE.reshape(2, 5, 1)])


test_ragged_arguments = table(
    on(VALUES)(lambda tf, x: with_gradient(tf, steep(tf), x)),
    on(VALUES)(lambda tf, x: tf.py_function(abs, [rows(tf, x)], ragged_spec(tf, [None, None]))),
    on(VALUES)(lambda tf, x: tf.py_function(tf.reduce_sum, [rows(tf, x)], tf.float32)),
    on(VALUES * 30)(lambda tf, x: tf.reduce_logsumexp(rows(tf, x), 1)),
    on(TABLE)(lambda tf, x: tf.matmul(rows(tf, x), rows(tf, x), transpose_b=True)),
    lambda tf: tf.matmul(rows(tf, TABLE), rows(tf, TABLE), transpose_a=True),
    lambda tf: [tf.image.resize(images(tf), [3, 3], x) for x in ("bilinear", "nearest")],
)


def texts(tf):
    scalars = [tf.constant(x) for x in (0.1, np.float64(0.1), np.float16(0.1), 3, True, "a", 1j)]
    slices = tf.IndexedSlices(tf.constant([0.5]), tf.constant([1]), tf.constant([2]))
    return [*map(str, scalars), *map(repr, scalars), repr(tf.Variable(0.1)), str(slices)]


def copies(tf):
    variable = tf.Variable(1.0)
    shallow, deep = copy.copy(variable), copy.deepcopy(variable)
    variable.assign(2.0)
    return shallow, deep, variable.initializer, variable.experimental_ref() == variable.ref()


def scattered_by_batch(tf):
    delta = tf.IndexedSlices(tf.constant(TABLE[:4].reshape(2, 2, 2)), tf.constant([[2, 0], [1, 2]]))
    return tf.Variable(tf.ones([2, 3, 2])).batch_scatter_update(delta)


def narrowed(tf):
    variable = tf.Variable([[1.0]], shape=[None, None])
    variable.set_shape([None, 1])
    return variable.shape


def queued(tf):
    queue = tf.queue.FIFOQueue(3, tf.float32, [()])
    queue.enqueue_many([VALUES[:3]])
    return queue.dequeue(), queue.size()


def sorts(tf):
    def both_ways(x):
        return sorted(x), sorted(x, key=tf.square), sorted(x, reverse=True)

    return tf.function(both_ways)(tf.constant([2.0, -3, 1]))


test_objects = table(
    *map(eager_only, [texts, copies, scattered_by_batch, narrowed, queued, sorts]),
    eager_only(lambda tf: [tf.constant(VALUES).cpu(), bool(tf.constant([]))]),
    eager_only(lambda tf: tf.config.experimental.get_synchronous_execution()),
    fails(lambda tf: tf.constant([1]) + 1.5),
    fails(lambda tf: 1.5 + tf.constant([1])),
    fails(lambda tf: tf.function(lambda x: x + 1.5)(tf.constant([1]))),
)


def test_keras_at_the_top_level_says_that_it_is_out_of_scope():
    assert headrace.optimizers.Adam is headrace.keras.optimizers.Adam
    with pytest.raises(headrace.errors.UnimplementedError, match="keras is out of scope"):
        headrace.losses.MeanSquaredError()


def test_each_new_checkpoint_is_given_once(tmp_path):
    checkpoint, waits = headrace.train.Checkpoint(step=headrace.Variable(1)), []

    def has_ended():
        waits.append(checkpoint.save(str(tmp_path / "c")))
        return len(waits) == 3

    found = headrace.train.checkpoints_iterator(tmp_path, timeout=0, timeout_fn=has_ended)
    assert list(found) == waits[:2]


def test_signatures_as_text():
    weight = headrace.Variable(2.0)
    function = headrace.function(lambda x, scale=3: {"y": x * weight * scale})
    function(headrace.ones([2]))
    assert function.pretty_printed_concrete_signatures().splitlines() == [
        "Input Parameters:",
        "  x: TensorSpec(shape=(2,), dtype=tf.float32, name='x')",
        "  scale: 3",
        "Output Type:",
        "  {'y': TensorSpec(shape=(2,), dtype=tf.float32, name=None)}",
        "Captures:",
        "  TensorSpec(shape=(), dtype=tf.resource, name=None)",
    ]


def verdicts(tf):
    case, x, ragged = tf.test.TestCase(), tf.constant([1.0, 2.0]), rows(tf, VALUES)
    calls = {
        "AllGreater": [(x, 0), (x, 1)],
        "AllGreaterEqual": [(x, 1), (x, 2)],
        "AllLess": [(x, 3), (x, 2)],
        "AllLessEqual": [(x, 2), (x, 1)],
        "AllInRange": [(x, 1, 2), (x, 1, 2, True), (x, 1, 2, False, True), (x * np.nan, 0, 1)],
        "AllInSet": [(x, {1, 2}), (x, [1])],
        "NotAllClose": [(x, x + 1), (x, x)],
        "NotAllEqual": [(x, x + 1), (x, x)],
        "AllCloseAccordingToType": [(np.float16([1]), [1.001]), (np.float32([1]), [1.001])],
        "ArrayNear": [([1, 2], [1, 2.1], 0.2), ([1, 2], [1, 3], 0.2)],
        "NDArrayNear": [(VALUES, VALUES + 0.1, 1), (VALUES, VALUES + 0.1, 0.2)],
        "DTypeEqual": [(x, np.float32), (x, np.int32)],
        "ShapeEqual": [(np.ones(2), x), (np.ones(3), x)],
        "AllEqual": [(ragged, ragged.to_list()), (ragged, ragged * 2)],
    }

    def passes(name, arguments):
        try:
            getattr(case, f"assert{name}")(*arguments)
        except AssertionError:
            return False
        return True

    return {name: [passes(name, each) for each in found] for name, found in calls.items()}


test_assertions_of_test_cases = table(eager_only(verdicts))


def cropped_with_open_sizes(tf):
    crop = tf.function(
        lambda x: [tf.image.central_crop(x, share) for share in (0.6, 0.8, 0.9)],
        input_signature=[tf.TensorSpec([None, None, 1])],
    )
    return [each.shape for each in crop(tf.ones([20, 30, 1]))]


def ends_of_a_trace(tf):
    concrete = tf.function(lambda x: (x + 1, x * 2)).get_concrete_function(tf.TensorSpec([2]))
    return [(each.name, each.op.name, each.shape) for each in concrete.inputs + concrete.outputs]


test_traces = table(eager_only(cropped_with_open_sizes), eager_only(ends_of_a_trace))


def shapes_after_padding(tf):
    def padded(x):
        return tf.image.resize_with_pad(x, 4, 6), tf.image.pad_to_bounding_box(x, 1, 1, 8, 8)

    concrete = tf.function(padded).get_concrete_function(tf.TensorSpec([2, None, None, 3]))
    return [each.shape for each in concrete.outputs]


def joined_sparse(tf):
    parts = [rows(tf, VALUES).to_sparse(), tf.sparse.eye(2)]
    return tf.sparse.concat(tf.constant(1), parts, expand_nonconcat_dims=True)


IMAGES, FILTERS = np.ones((1, 5, 5, 1), "float32"), np.ones((2, 2, 1, 1), "float32")
test_other_kinds_of_argument = table(
    eager_only(shapes_after_padding),
    eager_only(joined_sparse),
    lambda tf: tf.image.central_crop(IMAGES, tf.constant(0.6)),
    lambda tf: tf.signal.kaiser_window(6, -4.0),
    lambda tf: tf.clip_by_global_norm([VALUES], tf.constant(1)),
    lambda tf: tf.nn.atrous_conv2d_transpose(IMAGES, FILTERS, np.array(IMAGES.shape), 2, "SAME"),
    lambda tf: tf.strings.ngrams([["a", "b", "c"]], np.int64(2)),
    lambda tf: tf.ragged.cross_hashed([tf.ragged.constant([["a"]])], hash_key=np.int64(5)),
)


def built_in_a_step(initial, is_nested=False):
    """A variable is made after another has been updated, and is at once changed itself."""

    def run(tf):
        weights, made = tf.Variable([1.0, 2.0]), []
        generator = tf.random.Generator.from_seed(1)

        @tf.function
        def step(x):
            weights.assign_sub(x)
            if not made:
                made.append(tf.Variable(initial(tf, weights, x, generator)))
                if initial is not drawn:
                    made[0].assign_add([100.0, 100.0])
            return made[0].assign_add(x) + 0

        call = tf.function(lambda x: step(x) + step(x)) if is_nested else step
        return [call(tf.constant([x, 4.0])) for x in (3.0, 5.0, 6.0)], weights, generator.state

    return eager_only(run)


def drawn(tf, weights, x, generator):
    return generator.normal([2])


test_variables_made_in_the_first_call = table(
    built_in_a_step(lambda tf, weights, *_: weights),
    built_in_a_step(lambda tf, weights, *_: weights, is_nested=True),
    built_in_a_step(lambda tf, weights, x, _: x * 2),
    built_in_a_step(lambda tf, weights, *_: tf.zeros_like(weights)),
    built_in_a_step(lambda tf, weights, x, _: tf.zeros_like(x)),
    built_in_a_step(lambda tf, weights, x, _: tf.ones(tf.shape(x))),
    built_in_a_step(drawn),
)


def test_a_checkpoint_wins_over_the_first_call(tmp_path):
    class Centred(headrace.Module):
        centre = None

        @headrace.function
        def __call__(self, x):
            if self.centre is None:
                self.centre = headrace.Variable(x * 2)
                self.centre.assign_add(1.0)
            return x - self.centre

    trained, restored = Centred(), Centred()
    assert float(trained(headrace.constant(1.0))) == -2
    path = headrace.train.Checkpoint(model=trained).save(str(tmp_path / "c"))
    headrace.train.Checkpoint(model=restored).restore(path)
    assert float(restored(headrace.constant(10.0))) == 7


@pytest.mark.parametrize("is_scaled_by_argument", [False, True])
def test_variables_made_from_one_draw_agree(is_scaled_by_argument):
    made = []

    @headrace.function
    def difference(x):
        if not made:
            noise = headrace.random.normal([4])
            made.append(headrace.Variable(noise))
            made.append(headrace.Variable(noise * (x if is_scaled_by_argument else 2.0)))
        return made[0] * 2 - made[1]

    assert not difference(headrace.constant(2.0)).numpy().any()
    assert made[0].numpy().all()


def seeded_in_a_trace(tf):
    made = []

    @tf.function
    def build():
        if not made:
            made.extend(tf.Variable(tf.random.uniform([3], seed=seed)) for seed in (1, 1, 2))

    build()
    return made


test_seeded_initial_values = table(eager_only(seeded_in_a_trace))
