import numpy as np

from tests.api.comparing import eager_only, fails, on, table

_numbers = np.random.default_rng(1)


def rand(*shape):
    return _numbers.normal(size=shape).astype(np.float32)


X1, X2, X3 = rand(2, 7, 2), rand(2, 6, 7, 2), rand(1, 4, 5, 4, 2)
W1, W2, W3 = rand(3, 2, 2), rand(3, 2, 2, 2), rand(2, 2, 3, 2, 2)
MIXER = rand(1, 1, 4, 3)
ONES, TWOS = [1, 1, 1, 1], [1, 2, 2, 1]
WIDTHS = [[0, 0], [1, 2], [0, 1], [0, 0]]

test_convolutions = table(
    on(X1, W1)(lambda tf, x, w: tf.nn.conv1d(x, w, 2, "SAME")),
    lambda tf: tf.nn.conv1d(X1, W1, [1, 1, 1], "VALID", dilations=2),
    on(X2, W1)(lambda tf, x, w: tf.nn.conv1d(x, w, [2], "VALID")),
    on(X2, W2)(lambda tf, x, w: tf.nn.conv2d(x, w, 1, "SAME")),
    lambda tf: [tf.nn.conv2d(X2, W2, steps, "VALID") for steps in ([2], (2, 1), TWOS)],
    lambda tf: tf.nn.conv2d(X2, W2, 1, WIDTHS, dilations=[2, 3]),
    lambda tf: tf.nn.conv2d(X2, W2[:, :, :1], 1, "SAME"),
    on(X3, W2)(lambda tf, x, w: tf.nn.conv2d(x, w, 1, "VALID")),
    fails(lambda tf: tf.nn.conv2d(X2, W2, [1, 1, 1], "SAME")),
    fails(lambda tf: tf.nn.conv2d(X2, W2, 1, "same")),
    fails(lambda tf: tf.nn.conv2d(X2, W2, 1, [[1, 1]])),
    fails(lambda tf: tf.nn.conv2d(X2, MIXER, 1, "SAME")),
    fails(lambda tf: tf.nn.conv2d(X2[0], W2, 1, "SAME")),
    on(X3, W3)(lambda tf, x, w: tf.nn.conv3d(x, w, [1, 1, 2, 1, 1], "SAME")),
    on(X1, W1)(lambda tf, x, w: tf.nn.convolution(x, w, padding="SAME", dilations=[2])),
    lambda tf: [tf.nn.convolution(X2, W2, [2, 1]), tf.nn.convolution(X3, W3, 2, "SAME")],
    lambda tf: tf.nn.convolution(X3, W3, padding="SAME", dilations=2),
    fails(lambda tf: tf.nn.convolution(X2, W2, 2, dilations=2)),
    lambda tf: [tf.nn.atrous_conv2d(X2, W2, 2, how) for how in ("SAME", "VALID")],
    on(X1, W1)(lambda tf, x, w: tf.nn.conv1d_transpose(x, w, [2, 14, 2], 2)),
    on(X2, W2)(lambda tf, x, w: tf.nn.conv2d_transpose(x, w, [2, 11, 14, 2], 2)),
    lambda tf: tf.nn.conv2d_transpose(X2, W2, (2, 8, 8, 2), ONES, "VALID"),
    lambda tf: tf.nn.conv2d_transpose(X2, W2, (2, 5, 7, 2), 1, WIDTHS),
    fails(lambda tf: tf.nn.conv2d_transpose(X2, W2, [2, 20, 14, 2], 2)),
    lambda tf: tf.nn.conv3d_transpose(X3, W3, [1, 8, 9, 8, 2], 2),
    lambda tf: tf.nn.conv_transpose(X1, W1, [2, 9, 2], 1, "VALID"),
    lambda tf: tf.nn.conv_transpose(X2, W2, tf.constant([2, 12, 7, 2]), [2, 1]),
    lambda tf: tf.nn.atrous_conv2d_transpose(X2, W2, [2, 6, 7, 2], 2, "SAME"),
    lambda tf: tf.nn.atrous_conv2d_transpose(X2, W2, [2, 10, 9, 2], 2, "VALID"),
    on(X2, W2)(lambda tf, x, w: tf.nn.depthwise_conv2d(x, w, TWOS, "SAME")),
    lambda tf: tf.nn.depthwise_conv2d(X2, W2, ONES, "SAME", dilations=[2, 3]),
    lambda tf: tf.nn.depthwise_conv2d(X2, W2, ONES, WIDTHS),
    lambda tf: tf.nn.separable_conv2d(X2, W2, MIXER, TWOS, "VALID"),
    lambda tf: tf.nn.depthwise_conv2d_backprop_input([2, 6, 7, 2], W2[..., :1], X2, ONES, "SAME"),
    lambda tf: tf.nn.depthwise_conv2d_backprop_filter(X2, [3, 2, 2, 1], X2, ONES, "SAME"),
    lambda tf: tf.nn.dilation2d(X2, W1, TWOS, "SAME", "NHWC", ONES),
    lambda tf: tf.nn.erosion2d(X2, W1, ONES, "VALID", "NHWC", TWOS),
)

test_pools = table(
    on(X1)(lambda tf, x: [tf.nn.max_pool1d(x, 2, 2, "SAME"), tf.nn.avg_pool1d(x, 3, 2, "SAME")]),
    on(X2)(lambda tf, x: [tf.nn.max_pool2d(x, 2, 2, "VALID"), tf.nn.avg_pool2d(x, 3, 2, "SAME")]),
    on(X3)(lambda tf, x: [tf.nn.max_pool3d(x, 2, 2, "SAME"), tf.nn.avg_pool3d(x, 2, 1, "VALID")]),
    lambda tf: [tf.nn.max_pool(x, 2, 1, "VALID") for x in (X1, X2, X3)],
    lambda tf: [tf.nn.avg_pool(x, [2], 2, "SAME") for x in (X1, X2, X3)],
    lambda tf: [tf.nn.max_pool(X2, TWOS, (1, 2), "SAME"), tf.nn.max_pool2d(X2, 3, 1, WIDTHS)],
    lambda tf: tf.nn.max_pool1d(X1, 3, 1, [[0, 0], [1, 2], [0, 0]]),
    on(np.int32(X2 * 9))(lambda tf, x: tf.nn.max_pool2d(x, 2, 2, "SAME")),
    eager_only(lambda tf: tf.nn.max_pool2d(np.float64(X2), 2, 2, "SAME")),
    fails(lambda tf: tf.nn.max_pool(X2[0, 0], 2, 2, "SAME")),
    fails(lambda tf: tf.nn.max_pool(X2, [2, 2, 2], 2, "SAME")),
    fails(lambda tf: tf.nn.max_pool(X2, 0, 2, "SAME")),
    on(X2)(lambda tf, x: tf.nn.pool(x, [2, 2], "MAX", dilations=[2, 3])),
    lambda tf: [tf.nn.pool(X1, [3], "AVG", [2], "SAME"), tf.nn.pool(X3, [2, 1, 2], "MAX")],
    fails(lambda tf: tf.nn.pool(X1, [2], "AVG", [3])),
    fails(lambda tf: tf.nn.pool(X1, [2], "SUM")),
    lambda tf: tf.nn.max_pool_with_argmax(X2, 2, 2, "SAME"),
    lambda tf: tf.nn.max_pool_with_argmax(X2, 2, 1, "VALID", include_batch_in_index=True),
    eager_only(lambda tf: tf.nn.fractional_max_pool(X2, [1, 1.4, 1.7, 1], seed=4)),
    eager_only(lambda tf: tf.nn.fractional_avg_pool(X2, [1, 1.5, 1.5, 1], True, True, seed=5)),
)

test_blocks = table(
    lambda tf: tf.nn.depth_to_space(tf.nn.space_to_depth(X2[:, :, :6], 3)[..., :8], 2),
    lambda tf: tf.nn.space_to_batch(X2, [2, 4], [[0, 0], [1, 0]]),
    on(X2)(
        lambda tf, x: tf.nn.with_space_to_batch(
            x, [2, 3], "SAME", lambda y, _, how: tf.nn.conv2d(y, W2, 1, how), [3, 2]
        )
    ),
)


def test_channels_first_is_channels_last_transposed():
    import headrace as tf

    for x, w, name in [(X1, W1, "NCW"), (X2, W2, "NCHW"), (X3, W3, "NCDHW")]:
        for layer in (
            lambda x, name, w=w: tf.nn.convolution(x, w, 2, "SAME", name),
            lambda x, name, w=w: tf.nn.conv_transpose(x, w, x.shape, 1, "SAME", name),
            lambda x, name: tf.nn.max_pool(x, 2, 2, "SAME", name),
            lambda x, name: tf.nn.avg_pool(x, 3, 1, "VALID", name),
        ):
            first = layer(np.moveaxis(x, -1, 1), name).numpy()
            np.testing.assert_allclose(np.moveaxis(first, 1, -1), layer(x, None), 1e-5, 1e-5)
