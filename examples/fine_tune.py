"""Fine-tune a frozen graph without its source code, and save it as a SavedModel.

The demo's model reads light digits on a dark ground. This teaches it dark ones on a light ground.

    python examples/fine_tune.py FOLDER
"""

import sys

import numpy as np

import headrace as tf

# Only the demo's data comes from inside the package. Use a model and data of your own.
from headrace._src.cli.demo.digits import draw
from headrace._src.cli.demo.show import MODEL

random = np.random.default_rng(0)
model = tf.load(MODEL, trainable=True)
(output,) = model.outputs
velocities = [tf.Variable(tf.zeros_like(weight)) for weight in model.trainable_variables]


def examples(count: int) -> tuple[np.ndarray, np.ndarray]:
    labels = random.integers(0, 10, count)
    return 1 - draw(labels, random), labels


def accuracy(images: np.ndarray, labels: np.ndarray) -> float:
    return np.mean(model(images)[output].numpy().argmax(axis=1) == labels)


@tf.function
def step(images: tf.Tensor, labels: tf.Tensor) -> None:
    with tf.GradientTape() as tape:
        chosen = tf.gather(model(images)[output], labels, batch_dims=1)
        loss = -tf.reduce_mean(tf.math.log(chosen + 1e-30))
    gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, model.trainable_variables), 1.0)
    for weight, velocity, gradient in zip(
        model.trainable_variables, velocities, gradients, strict=True
    ):
        weight.assign_sub(0.03 * velocity.assign(0.9 * velocity + gradient))


held_out, (images, labels) = examples(200), examples(800)
print(f"accuracy before: {accuracy(*held_out):.3f}")
for _ in range(250):
    batch = random.integers(0, len(labels), 32)
    step(images[batch], labels[batch])
print(f"accuracy after: {accuracy(*held_out):.3f}")
model.save(sys.argv[1])
