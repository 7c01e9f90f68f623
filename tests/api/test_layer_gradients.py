"""Gradients of functions that are made of several ops, at their kinks too."""

import numpy as np

from tests.api.comparing import Row, eager_only, table

_numbers = np.random.default_rng(5)


def rand(*shape):
    return _numbers.normal(size=shape).astype(np.float32)


KINKS = np.float32([-6, -1, 0, 0, 1, 6])
LABELS = np.float32([0, 1, 0, 0.3, 1, 0])
CUBE, MATRIX, WAVE = rand(2, 3, 4), np.float64(rand(3, 3)), rand(16)
IMAGES, OTHERS = _numbers.random((2, 2, 6, 7, 3), np.float32)


def slopes(code, *inputs):
    """For each input, of a sum that gives each element of the results its own weight."""

    def row(tf, *tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            total = 0
            for result in tf.nest.flatten(code(tf, *tensors)):
                flat = tf.reshape(tf.abs(result) if result.dtype.is_complex else result, [-1])
                weights = tf.cos(tf.cast(tf.range(tf.size(flat)), flat.dtype))
                total += tf.reduce_sum(flat * weights)
        return tape.gradient(total, tensors)

    row.__wrapped__ = code
    return Row(row, *inputs)


def of_table(tf):
    rows = tf.Variable(CUBE[0])
    with tf.GradientTape() as tape:
        found = tf.nn.embedding_lookup(rows, [2, 0, 2], max_norm=1.0)
    return tape.gradient(found, rows)


test_nn = table(
    slopes(lambda tf, x: [tf.nn.relu(x), tf.nn.relu6(x), tf.nn.leaky_relu(x)], KINKS),
    slopes(lambda tf, x: [tf.nn.gelu(x), tf.nn.gelu(x, True), tf.nn.crelu(x)], KINKS),
    slopes(lambda tf, x, beta: tf.nn.silu(x, beta), KINKS, 1.5),
    slopes(lambda tf, y, x: tf.nn.sigmoid_cross_entropy_with_logits(y, x), LABELS, KINKS),
    slopes(lambda tf, y, x: tf.nn.weighted_cross_entropy_with_logits(y, x, 2.0), LABELS, KINKS),
    slopes(lambda tf, y, x: tf.nn.softmax_cross_entropy_with_logits(y, x, 1), CUBE**2, CUBE),
    slopes(lambda tf, x: tf.nn.sparse_softmax_cross_entropy_with_logits([[0, 1, 3]] * 2, x), CUBE),
    slopes(
        lambda tf, x: tf.nn.batch_normalization(
            x, *tf.nn.moments(x, [1], keepdims=True), None, None, 1.0
        ),
        CUBE,
    ),
    slopes(lambda tf, x, w: tf.nn.weighted_moments(x, [0, 1], w), CUBE, CUBE[0] ** 2),
    slopes(lambda tf, x: tf.nn.experimental.stateless_dropout(x, 0.5, [1, 2]), CUBE),
    slopes(
        lambda tf, x, w: tf.nn.max_pool1d(tf.nn.conv1d(x, w, 1, "SAME"), 2, 1, "SAME"),
        CUBE,
        rand(2, 4, 2),
    ),
    slopes(lambda tf, x, w: tf.nn.atrous_conv2d(x, w, 2, "SAME"), IMAGES, rand(2, 2, 3, 2)),
    slopes(
        lambda tf, x, w: tf.nn.conv2d_transpose(x, w, [2, 12, 14, 1], 2), IMAGES, rand(3, 3, 1, 3)
    ),
    slopes(
        lambda tf, x: tf.nn.ctc_loss(tf.constant([[1, 2], [3, 0]]), x, [2, 0], [3, 2], False), CUBE
    ),
    slopes(lambda tf, x: tf.nn.isotonic_regression(x)[0], CUBE[0]),
    eager_only(of_table),
)

test_linalg = table(
    slopes(lambda tf, a: [tf.linalg.trace(a), tf.linalg.matvec(a, a[0], True)], MATRIX),
    slopes(lambda tf, a: [tf.linalg.pinv(a), tf.linalg.expm(a)], MATRIX),
    slopes(lambda tf, a: tf.linalg.logdet(a @ tf.linalg.adjoint(a)), MATRIX),
    slopes(lambda tf, a, b: tf.linalg.lstsq(a, b, 0.5), MATRIX[:, :2], MATRIX),
    slopes(lambda tf, a: tf.linalg.tridiagonal_solve(a, a[0], "matrix"), MATRIX),
    slopes(lambda tf, a: tf.linalg.normalize(a, axis=0), MATRIX),
)

test_signal = table(
    slopes(lambda tf, x: tf.signal.stft(x, 6, 3, pad_end=True), WAVE),
    slopes(lambda tf, x: tf.signal.overlap_and_add(tf.signal.frame(x, 5, 2), 3), WAVE),
    slopes(lambda tf, x: [tf.signal.dct(x, type) for type in (1, 2, 3, 4)], WAVE),
    slopes(lambda tf, x: tf.signal.inverse_mdct(tf.signal.mdct(x, 8)), WAVE),
)

test_image = table(
    slopes(
        lambda tf, x: [tf.image.resize(x, [4, 9], how) for how in ("bilinear", "gaussian")], IMAGES
    ),
    slopes(lambda tf, x: [tf.image.rot90(x), tf.image.resize_with_crop_or_pad(x, 3, 9)], IMAGES),
    slopes(lambda tf, x: [tf.image.per_image_standardization(x), tf.image.sobel_edges(x)], IMAGES),
    slopes(lambda tf, x: [tf.image.total_variation(x), tf.image.rgb_to_grayscale(x)], IMAGES),
    slopes(
        lambda tf, x, y: [tf.image.psnr(x, y, 1.0), tf.image.ssim(x, y, 1.0, 3)], IMAGES, OTHERS
    ),
)

test_random = table(
    slopes(lambda tf, a, b: tf.random.stateless_normal([4], [1, 2], a, b), 0.0, 1.0),
    slopes(lambda tf, a, b: tf.random.stateless_uniform([4], [1, 2], a, b), 0.0, 1.0),
    slopes(lambda tf, a, b: tf.random.stateless_gamma([4], [1, 2], a, b), 2.0, 1.0),
)
