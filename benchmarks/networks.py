"""More training steps, with Adam. They are written for TensorFlow, and Headrace runs them too."""

import importlib
import math

import numpy as np

CLASSES, WORDS = 10, 1000


class Layers:
    """Each layer takes the next weights, which the first pass makes."""

    def __init__(self, tf):
        self.tf, self.random = tf, np.random.default_rng(0)
        self.weights, self.used = [], 0

    def weight(self, *shape, fill=None):
        if self.used == len(self.weights):
            drawn = self.random.normal(0, math.prod(shape[:-1]) ** -0.5, shape)
            start = drawn if fill is None else np.full(shape, fill)
            self.weights.append(self.tf.Variable(start.astype(np.float32)))
        self.used += 1
        return self.weights[self.used - 1]

    def dense(self, x, width):
        return x @ self.weight(x.shape[-1], width) + self.weight(width, fill=0)

    def convolved(self, x, depth, stride=1, side=3):
        return self.tf.nn.conv2d(x, self.weight(side, side, x.shape[-1], depth), stride, "SAME")

    def normalised(self, x, axes=(0, 1, 2)):
        mean, variance = self.tf.nn.moments(x, axes, keepdims=True)
        shift, scale = (self.weight(x.shape[-1], fill=fill) for fill in (0, 1))
        return self.tf.nn.batch_normalization(x, mean, variance, shift, scale, 1e-3)


def residual(tf, layers, x):
    x = tf.nn.relu(layers.normalised(layers.convolved(x, 32)))
    for depth, stride in [(32, 1), (64, 2), (128, 2)]:
        y = tf.nn.relu(layers.normalised(layers.convolved(x, depth, stride)))
        y = layers.normalised(layers.convolved(y, depth))
        x = tf.nn.relu(y + (x if stride == 1 else layers.convolved(x, depth, stride, 1)))
    return tf.reduce_mean(x, [1, 2])


def separable(tf, layers, x):
    x = tf.nn.relu6(layers.convolved(x, 32, 2))
    for depth, stride in [(64, 1), (128, 2), (128, 1)]:
        filters = layers.weight(3, 3, x.shape[-1], 1)
        x = tf.nn.depthwise_conv2d(x, filters, [1, stride, stride, 1], "SAME")
        x = layers.convolved(tf.nn.relu6(layers.normalised(x)), depth, 1, 1)
        x = tf.nn.relu6(layers.normalised(x))
    return tf.reduce_mean(x, [1, 2])


def upsampling(tf, layers, x):
    for depth in (32, 64):
        x = tf.nn.leaky_relu(layers.convolved(x, depth, 2, 4))
    x = tf.nn.relu(tf.nn.conv2d_transpose(x, layers.weight(4, 4, 32, 64), [32, 16, 16, 32], 2))
    x = layers.convolved(tf.image.resize(x, [32, 32]), 16)
    return tf.reshape(tf.nn.avg_pool2d(x, 4, 4, "VALID"), [32, -1])


def transformer(tf, layers, words):
    def by_head(x):
        return tf.transpose(tf.reshape(layers.dense(x, 128), [16, 64, 4, 32]), [0, 2, 1, 3])

    x = tf.gather(layers.weight(WORDS, 128), words) + layers.weight(64, 128)
    for _ in range(2):
        queries, keys, values = map(by_head, [layers.normalised(x, [-1])] * 3)
        mixed = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) * 32**-0.5) @ values
        x += layers.dense(tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), x.shape), 128)
        x += layers.dense(tf.nn.gelu(layers.dense(layers.normalised(x, [-1]), 512)), 128)
    return tf.reduce_mean(x, 1)


def recurrent(tf, layers, words):
    x = tf.gather(layers.weight(WORDS, 64), tf.transpose(words))
    inward, onward, bias = layers.weight(64, 512), layers.weight(128, 512), layers.weight(512)
    output = cell = tf.zeros([32, 128])
    for step in tf.range(x.shape[0]):
        admit, keep, update, show = tf.split(x[step] @ inward + output @ onward + bias, 4, 1)
        cell = tf.sigmoid(keep) * cell + tf.sigmoid(admit) * tf.tanh(update)
        output = tf.sigmoid(show) * tf.tanh(cell)
    return output


# Each network, and the shape of its batch: of images, or else of words.
NETWORKS = {
    "train_residual": (residual, (32, 32, 32, 3)),
    "train_separable": (separable, (16, 64, 64, 3)),
    "train_upsampling": (upsampling, (32, 32, 32, 3)),
    "train_transformer": (transformer, (16, 64)),
    "train_recurrent": (recurrent, (32, 40)),
}


def build(name, module, **options):
    tf, random = importlib.import_module(module), np.random.default_rng(1)
    (network, shape), layers = NETWORKS[name], Layers(tf)
    x = (
        random.normal(size=shape).astype("f4")
        if len(shape) == 4
        else random.integers(WORDS, size=shape)
    )
    batch = tf.constant(x), tf.constant(random.integers(CLASSES, size=shape[0]))

    def loss_of(x, labels):
        layers.used = 0
        logits = layers.dense(network(tf, layers, x), CLASSES)
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

    loss_of(*batch)
    moments = [[tf.Variable(tf.zeros_like(each)) for _ in range(2)] for each in layers.weights]

    @tf.function(**options)
    def step(x, labels):
        with tf.GradientTape() as tape:
            loss = loss_of(x, labels)
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, layers.weights))
        for weight, (mean, square), gradient in zip(
            layers.weights, moments, gradients, strict=True
        ):
            mean.assign_add((gradient - mean) * 0.1)
            square.assign_add((gradient * gradient - square) * 0.001)
            weight.assign_sub(1e-5 * mean / (tf.sqrt(square) + 1e-7))
        return loss

    return lambda: step(*batch).numpy()
