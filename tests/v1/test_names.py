"""TF1's functions: their parameters, and what they compute."""

import inspect

import numpy as np
import pytest

import headrace
from headrace._src.api.v1 import spelling
from tests.api.comparing import assert_same, described
from tests.v1.comparing import in_graph, numbers, ours, theirs

X, IMAGES, FILTER = numbers(3, 4), numbers(2, 4, 6, 2), numbers(2, 2, 2, 3)
ONES, TWOS, LABELS = [1, 1, 1, 1], [1, 2, 2, 1], np.eye(4, dtype=np.float32)[[0, 3, 1]]
SHARDS = [numbers(3, 2), numbers(2, 2, seed=1)]
SAMPLES = [0, 2], np.full((3, 1), 0.5, np.float32), [0.25, 0.5]
LOGITS = numbers(5, 2, 3)


def sparse(tf, values=(1, 0, 1)):
    return tf.SparseTensor([[0, 0], [0, 1], [1, 0]], list(values), [2, 2])


def sampled(loss):
    return loss(SHARDS, numbers(5), np.array([[1], [3], [4]]), numbers(3, 2), 2, 5, 1, SAMPLES)


ROWS = [
    lambda tf: [tf.log(abs(X)), tf.matrix_inverse(X[:, :3]), tf.diag([1, 2]), tf.mod(7, 4)],
    lambda tf: [tf.to_float([1]), tf.to_int32([1.5]), tf.to_int64([1]), tf.to_double([1])],
    lambda tf: [tf.reduce_sum(X, reduction_indices=1, keep_dims=True), tf.reduce_max(X, 0, True)],
    lambda tf: [tf.argmax(X, dimension=1), tf.argmin(X), tf.arg_max(X, 1), tf.arg_min(X, 0)],
    lambda tf: [tf.expand_dims(X, dim=1), tf.squeeze(X[None], squeeze_dims=[0])],
    lambda tf: [tf.shape(X, "s", tf.int64), tf.size(X, "s"), tf.transpose(X, None, "t")],
    lambda tf: [tf.gather(X, [1], None, "g", 1), tf.batch_gather(X, [[1], [0], [3]])],
    lambda tf: [tf.pad([1], [[1, 1]], "CONSTANT", "p", 7), tf.boolean_mask(X, X > 0, "m")],
    lambda tf: [tf.zeros_like(tensor=X), tf.ones_like(X, tf.int32), tf.norm(X, keep_dims=True)],
    lambda tf: [tf.count_nonzero(X > 0, reduction_indices=0), tf.bincount([1, 1, 3])],
    lambda tf: tf.confusion_matrix([0, 1], [1, 1], 2, tf.float32, "c", [0.5, 2.0]),
    lambda tf: [tf.where([True, False, True], X[:, :3], -X[:, :3]), tf.where(X > 0)],
    lambda tf: [tf.div(-7, 2), tf.div(7.0, 2), tf.floor_div(7.0, 2.0)],
    lambda tf: [tf.constant([1, 2], shape=[2, 1]), tf.constant(2.0, shape=[2]), tf.constant("a")],
    lambda tf: tf.batch_to_space(tf.space_to_batch(IMAGES, [[0, 0]] * 2, 2), [[0, 1]] * 2, 2),
    lambda tf: [tf.depth_to_space(tf.space_to_depth(IMAGES, 2, "s"), 2, "d")],
    lambda tf: [*tf.setdiff1d([1, 2, 3], [2]), tf.sparse_to_dense([1], [3], 5.0, 1.0)],
    lambda tf: tf.reverse_sequence(X, [1, 3, 2], seq_dim=1, batch_dim=0),
    lambda tf: [tf.string_split(["a b,c", ""], " ,"), tf.strings.split(["a, b,c"], ", ")],
    lambda tf: [tf.string_to_number("1.5"), tf.reduce_join([["a", "b"]], 1, True, "-")],
    lambda tf: [tf.strings.substr("abc", 1, 1), tf.decode_raw("ab", tf.uint8)],
    lambda tf: tf.cond(tf.constant(True), fn1=lambda: [tf.ones(2)], fn2=lambda: [tf.zeros(2)]),
    lambda tf: tf.cond(tf.constant(False), lambda: [tf.ones(2)], lambda: [tf.zeros(2)], True),
    lambda tf: tf.while_loop(lambda i: i < 3, lambda i: i + 1, [tf.constant(0)]),
    lambda tf: tf.scan(lambda a, b: a + b, tf.map_fn(tf.square, X)),
    lambda tf: [tf.py_func(np.negative, [X], tf.float32), tf.Print(X, [], first_n=0)],
    lambda tf: [tf.sparse_reduce_sum(sparse(tf), reduction_axes=1), tf.nn.softmax(X, dim=0)],
    lambda tf: tf.sparse_split(sp_input=sparse(tf), num_split=2, axis=1),
    lambda tf: tf.sparse_segment_sum(X, [0, 2], [0, 0], "s", 2),
    lambda tf: [tf.nn.xw_plus_b(X, X.T, X[:, 0]), tf.nn.relu_layer(X, X.T, X[:, 0])],
    lambda tf: tf.nn.conv2d(IMAGES, filter=FILTER, strides=TWOS, padding="SAME"),
    lambda tf: tf.nn.conv2d(IMAGES, FILTER, ONES, "VALID", False, "NHWC", TWOS),
    lambda tf: tf.nn.conv1d(IMAGES[0], FILTER[0], 2, "SAME"),
    lambda tf: tf.nn.convolution(IMAGES, FILTER, "SAME", dilation_rate=[2, 2]),
    lambda tf: tf.nn.depthwise_conv2d(IMAGES, FILTER, ONES, "SAME", [2, 2]),
    lambda tf: tf.nn.conv2d_transpose(IMAGES, numbers(2, 2, 3, 2), [2, 8, 12, 3], TWOS),
    lambda tf: [tf.nn.max_pool(IMAGES, TWOS, TWOS, "SAME"), tf.nn.avg_pool(IMAGES, 2, 1, "VALID")],
    lambda tf: tf.nn.pool(IMAGES, [2, 2], "MAX", "VALID", [2, 1]),
    lambda tf: tf.nn.dilation2d(IMAGES, FILTER[..., 0], ONES, TWOS, "SAME"),
    lambda tf: tf.nn.erosion2d(IMAGES, FILTER[..., 0], ONES, ONES, "SAME"),
    lambda tf: [*tf.nn.moments(tf.constant(X), [0], keep_dims=True), tf.nn.crelu(X, "c", 0)],
    lambda tf: tf.nn.in_top_k(X, [0, 1, 2], 2),
    lambda tf: [tf.nn.dropout(X, 1.0), tf.nn.dropout(X, rate=0.0)],
    lambda tf: tf.reduce_max(tf.nn.dropout(tf.ones(100), 0.8)),
    lambda tf: tf.nn.softmax_cross_entropy_with_logits(labels=LABELS, logits=X, dim=0),
    lambda tf: tf.nn.softmax_cross_entropy_with_logits_v2(LABELS, X),
    lambda tf: tf.nn.weighted_cross_entropy_with_logits(targets=LABELS, logits=X, pos_weight=2),
    lambda tf: [tf.nn.embedding_lookup(SHARDS, [1, 2, 4], way) for way in ("mod", "div")],
    lambda tf: tf.nn.embedding_lookup_sparse(SHARDS, sparse(tf, (1, 2, 3)), None, combiner="sum"),
    lambda tf: [sampled(tf.nn.nce_loss), sampled(tf.nn.sampled_softmax_loss)],
    lambda tf: tf.nn.fused_batch_norm(IMAGES, [1.0, 2.0], [0.0, 1.0]),
    lambda tf: tf.nn.ctc_loss(sparse(tf), LOGITS, [5, 4]),
    lambda tf: tf.nn.ctc_beam_search_decoder(LOGITS, [5, 4], 4),
    lambda tf: [tf.image.resize_images(IMAGES, [5, 3], way, way == 2) for way in range(4)],
    lambda tf: [tf.image.resize(IMAGES[0], [3, 3], preserve_aspect_ratio=True)],
    lambda tf: tf.image.resize(np.ones((2, 2, 1), np.uint8), [2, 2]),
    lambda tf: tf.image.resize_bilinear(IMAGES, [5, 3], half_pixel_centers=True),
    lambda tf: tf.extract_image_patches(IMAGES, TWOS, ONES, ONES, "VALID"),
    lambda tf: [
        tf.losses.mean_squared_error(LABELS, X, weights, reduction=reduction)
        for weights in (2.0, 0.0, [[1.0], [0.0], [3.0]])
        for name, reduction in sorted(vars(ours.losses.Reduction).items())
        if name.isupper()
    ],
    lambda tf: [tf.losses.absolute_difference(LABELS, X), tf.losses.hinge_loss(LABELS, X)],
    lambda tf: [tf.losses.huber_loss(LABELS, X, delta=0.5), tf.losses.log_loss(LABELS, X**2 / 9)],
    lambda tf: tf.losses.mean_pairwise_squared_error(LABELS, X, abs(X[:, :1])),
    lambda tf: tf.nn.conv2d_backprop_input([2, 4, 6, 2], FILTER, numbers(2, 2, 3, 3), TWOS, "SAME"),
    lambda tf: tf.nn.conv2d_backprop_filter(IMAGES, [2, 2, 2, 2], IMAGES, ONES, "SAME"),
    lambda tf: tf.nn.depthwise_conv2d_native(IMAGES, FILTER, TWOS, "SAME"),
    lambda tf: tf.nn.safe_embedding_lookup_sparse(SHARDS, sparse(tf, (1, -2, 3))),
    lambda tf: tf.nn.ctc_loss_v2(sparse(tf), LOGITS, None, [5, 4], blank_index=2),
    lambda tf: tf.losses.cosine_distance(LABELS, X, axis=1),
    lambda tf: tf.losses.sigmoid_cross_entropy(LABELS, X, label_smoothing=0.2),
    lambda tf: tf.losses.softmax_cross_entropy(LABELS, X, [1.0, 0.0, 2.0], 0.2),
    lambda tf: tf.losses.sparse_softmax_cross_entropy([[0], [3], [1]], X, [[1.0], [0.0], [2.0]]),
    lambda tf: [tf.zeros_initializer()([2]), tf.ones_initializer(tf.int32)([2])],
    lambda tf: [tf.constant_initializer([1, 2])([1, 2]), tf.initializers.identity(2.0)([2, 3])],
]
SEEDED = """glorot_normal glorot_uniform he_normal he_uniform lecun_normal lecun_uniform orthogonal
    random_normal random_uniform truncated_normal uniform_unit_scaling variance_scaling"""


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"line{row.__code__.co_firstlineno}")
def test_functions_agree_eagerly(row):
    assert_same(described(row(ours)), described(row(theirs)))


def test_functions_agree_in_a_graph():
    def program(tf, session):
        return session.run([tf.constant([1, 2], shape=[2, 3]), *(row(tf) for row in ROWS)])

    assert_same(in_graph(ours, program), in_graph(theirs, program))


def test_pairwise_error_with_one_weight_is_the_same_eagerly_and_in_a_graph():
    def program(tf, session):
        return session.run(tf.losses.mean_pairwise_squared_error(LABELS, X, 2.0))

    # TensorFlow's own eager result differs from this one: it counts pairs across the whole batch.
    want = in_graph(theirs, program)
    assert_same(in_graph(ours, program), want)
    assert_same(described(ours.losses.mean_pairwise_squared_error(LABELS, X, 2.0).numpy()), want)


def test_seeded_initialisers_draw_the_same_numbers():
    def program(tf, session):
        made = [getattr(tf.initializers, name)(seed=3) for name in SEEDED.split()]
        return session.run([each(shape) for each in made for shape in ([2, 3, 4], [2, 5])])

    assert_same(in_graph(ours, program), in_graph(theirs, program))


@pytest.mark.parametrize(
    "row",
    [
        lambda tf: tf.reduce_sum(X, axis=0, reduction_indices=1),
        lambda tf: tf.nn.dropout(X, 0.5, rate=0.5),
        lambda tf: tf.where(X > 0, X, 0.0),
        lambda tf: tf.constant([1, 2, 3], shape=[2]),
        lambda tf: tf.constant([1, 2], shape=[1, 2], verify_shape=True),
        lambda tf: tf.losses.mean_squared_error(LABELS, X, [1.0, 2.0, 3.0, 4.0]),
        lambda tf: tf.losses.mean_squared_error(LABELS[0], X),
        lambda tf: tf.assert_equal(1, 2, [1]),
    ],
)
def test_mistakes_are_refused_alike(row):
    with pytest.raises(Exception) as wanted:
        row(theirs)
    with pytest.raises(Exception) as got:
        row(ours)
    assert got.type.__name__ == wanted.type.__name__


def test_every_parameter_of_a_respelled_function_has_a_place():
    lines = [x for module in spelling.table().values() for x in module.values() if len(x) == 2]
    assert len(lines) > 100
    for path, parameters in lines:
        taken = set(inspect.signature(spelling._resolved(path)).parameters)
        changes = dict(entry.partition("=")[::2] for entry in spelling.RESPELLED[path].split())
        given = set(spelling._signature(parameters).parameters)
        assert given - changes.keys() <= taken, path
        assert changes.keys() <= given | {"summarize"} and set(changes.values()) <= {"", *taken}


def test_unchanged_functions_are_the_same_objects():
    assert ours.matmul is headrace.matmul and ours.random_normal is headrace.random.normal
    assert not hasattr(ours.image, "resize_with_pad")
