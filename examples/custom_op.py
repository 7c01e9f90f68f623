"""Define an op with a NumPy kernel and a gradient, check the gradient, and train through it."""

from typing import Any

import numpy as np

import headrace as tf


def shrink(x: np.ndarray, threshold: float) -> np.ndarray:
    """Moves each element towards zero by the threshold, and stops there."""
    limit = x.dtype.type(threshold)
    return x - np.clip(x, -limit, limit)


def shrink_gradient(op: Any, gradient: tf.Tensor) -> tf.Tensor:
    is_outside = tf.abs(op.inputs[0]) > op.get_attr("threshold")
    return tf.where(is_outside, gradient, tf.zeros_like(gradient))


tf.extend.register_op(
    "SoftShrink",
    inputs=["x: T"],
    outputs=["y: T"],
    attrs=["T: {float, double}", "threshold: float = 0.5"],
    kernel=shrink,
    shape=lambda x: x,
    gradient=shrink_gradient,
)


def main() -> None:
    x = tf.constant([-2.0, -0.25, 0.25, 2.0], tf.float64)
    print("SoftShrink:", tf.raw_ops.SoftShrink(x=x).numpy())

    taped, differenced = tf.test.compute_gradient(lambda x: tf.raw_ops.SoftShrink(x=x), [x])
    print(f"gradient error: {np.abs(taped[0] - differenced[0]).max():.1e}")

    weights, target = tf.Variable([-2.0, 2.0]), tf.constant([-3.0, 0.5])

    @tf.function
    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((tf.raw_ops.SoftShrink(x=weights, threshold=1.0) - target) ** 2)
        weights.assign_sub(0.25 * tape.gradient(loss, weights))
        return loss

    for _ in range(30):
        step()
    print("trained weights:", weights.numpy().round(3))


if __name__ == "__main__":
    main()
