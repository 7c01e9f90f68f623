"""Train a small convolutional network to tell four kinds of stroke apart in noisy images."""

import numpy as np

import headrace as tf

SIZE, BATCH, EPOCHS, LEARNING_RATE, MOMENTUM = 16, 64, 6, 0.05, 0.9
STROKES = [(0, 1), (1, 0), (1, 1), (1, -1)]  # Across, down and the two diagonals.


def make_images(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    images = random.normal(0, 0.25, (count, SIZE, SIZE, 1)).astype(np.float32)
    labels = random.integers(len(STROKES), size=count)
    steps = np.arange(-3, 4)
    for image, label in zip(images, labels, strict=True):
        (row, column), (down, across) = random.integers(3, SIZE - 3, size=2), STROKES[label]
        image[row + down * steps, column + across * steps] += 1
    return images, labels


def weights(*shape: int) -> tf.Variable:
    return tf.Variable(tf.random.normal(shape, stddev=(2 / np.prod(shape[:-1])) ** 0.5))


class Network(tf.Module):
    def __init__(self) -> None:
        super().__init__()
        self.filters = [weights(3, 3, 1, 8), weights(3, 3, 8, 16)]
        self.biases = [tf.Variable(tf.zeros([8])), tf.Variable(tf.zeros([16]))]
        self.dense = weights(16, len(STROKES))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        for filters, bias in zip(self.filters, self.biases, strict=True):
            x = tf.nn.relu(tf.nn.conv2d(x, filters, strides=1, padding="SAME") + bias)
            x = tf.nn.max_pool2d(x, ksize=2, strides=2, padding="VALID")
        return tf.reduce_max(x, axis=[1, 2]) @ self.dense


def main() -> None:
    tf.random.set_seed(0)
    random = np.random.default_rng(0)
    images, labels = make_images(16 * BATCH, random)
    network = Network()
    variables = network.trainable_variables
    velocities = [tf.Variable(tf.zeros_like(each), trainable=False) for each in variables]

    @tf.function
    def step(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, network(images))
            loss = tf.reduce_mean(losses)
        gradients = tape.gradient(loss, variables)
        for variable, velocity, gradient in zip(variables, velocities, gradients, strict=True):
            velocity.assign(MOMENTUM * velocity + gradient)
            variable.assign_sub(LEARNING_RATE * velocity)
        return loss

    for epoch in range(1, EPOCHS + 1):
        batches = random.permutation(len(images)).reshape(-1, BATCH)
        losses = [float(step(images[batch], labels[batch])) for batch in batches]
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}")

    images, labels = make_images(512, random)
    guesses = tf.argmax(network(images), axis=1).numpy()
    print(f"accuracy on new images: {np.mean(guesses == labels):.3f}")


if __name__ == "__main__":
    main()
