"""Three training steps on an XLA device, beside the same steps written in JAX on that device.

    gpu.py [--device GPU|XLA_CPU] [--seconds SECONDS]

Both keep all of float32 in products, and both fetch the loss after each step. They take turns in
one process, and a time is the tenth percentile. Where there is no GPU, this says so and ends.
"""

import argparse
import itertools
import sys
import time

import numpy as np

import headrace as tf

TARGET, RATE, ROUNDS = 0.9, 0.01, 4
# The shape of a batch, and of each layer's weights.
PROBLEMS = {
    "mlp": ((128, 784), list(itertools.pairwise([784, 256, 256, 10]))),
    "cnn": ((64, 28, 28, 1), [(3, 3, 1, 32), (3, 3, 32, 64), (3136, 128), (128, 10)]),
    "pinn": ((256, 1), list(itertools.pairwise([1, 32, 32, 32, 1]))),
}


def numbers_for(name):
    batch, shapes = PROBLEMS[name]
    random = np.random.default_rng(0)
    weights = [random.normal(size=shape) / np.sqrt(np.prod(shape[:-1])) for shape in shapes]
    layers = [(w.astype(np.float32), np.zeros(w.shape[-1], np.float32)) for w in weights]
    return layers, random.normal(size=batch).astype(np.float32), random.integers(0, 10, batch[0])


def forward(x, layers, activation, convolve, pool, reshape):
    for number, (w, b) in enumerate(layers, 1):
        if len(w.shape) == 4:
            x = pool(activation(convolve(x, w) + b))
        else:
            x = reshape(x, (x.shape[0], -1)) @ w + b
            x = activation(x) if number < len(layers) else x
    return x


def headrace_step(name, device):
    layers, x, labels = numbers_for(name)
    with tf.device(device):
        layers = tf.nest.map_structure(tf.Variable, layers)
        x, labels = tf.constant(x), tf.constant(labels)
    weights = tf.nest.flatten(layers)
    parts = (
        lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"),
        lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"),
        tf.reshape,
    )

    def slope(function, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x)

    def loss_of(x, labels):
        if name != "pinn":
            logits = forward(x, layers, tf.nn.relu, *parts)
            return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

        def u(x):
            return forward(x, layers, tf.tanh, *parts)

        return tf.reduce_mean((slope(lambda x: slope(u, x), x) + u(x) - tf.sin(x)) ** 2)

    @tf.function
    def train(x, labels):
        with tf.GradientTape() as tape:
            loss = loss_of(x, labels)
        for w, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            w.assign_sub(RATE * gradient)
        return loss

    return lambda: train(x, labels).numpy()


def jax_step(name, device):
    import jax
    from jax import lax
    from jax import numpy as jnp

    layers, x, labels = jax.device_put(numbers_for(name), device)
    layout, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)
    parts = (
        lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout),
        lambda x: lax.reduce_window(x, -np.inf, lax.max, window, window, "VALID"),
        jnp.reshape,
    )

    def slope(function):
        return jax.grad(lambda x: function(x).sum())

    def loss_of(layers, x, labels):
        if name != "pinn":
            scores = jax.nn.log_softmax(forward(x, layers, jax.nn.relu, *parts))
            return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

        def u(x):
            return forward(x, layers, jnp.tanh, *parts)

        return ((slope(slope(u))(x) + u(x) - jnp.sin(x)) ** 2).mean()

    @jax.jit
    def train(layers, x, labels):
        with jax.default_matmul_precision("highest"):
            loss, gradients = jax.value_and_grad(loss_of)(layers, x, labels)
        return loss, jax.tree.map(lambda w, gradient: w - RATE * gradient, layers, gradients)

    def step():
        loss, layers[:] = train(layers, x, labels)
        return np.asarray(loss)

    return step


def times_of(step, seconds):
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 3:
        step()
        times.append(time.perf_counter() - start)
    return times


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--device", choices=["GPU", "XLA_CPU"], default="GPU")
    parser.add_argument("--seconds", type=float, default=4.0, help="for each engine and step")
    options = parser.parse_args()
    if not tf.config.list_physical_devices(options.device):
        print("skipped: JAX finds no GPU. To time the same code on the CPU: --device XLA_CPU")
        return 0
    import jax

    ours, theirs = f"/device:{options.device}:0", jax.devices(options.device[-3:].lower())[0]
    print(f"{theirs.device_kind}, JAX {jax.__version__}; the target is {TARGET} of JAX's speed")
    for name in PROBLEMS:
        steps = headrace_step(name, ours), jax_step(name, theirs)
        with tf.device(ours):
            losses = [[float(step()) for _ in range(4)] for step in steps]
            if not np.allclose(*losses, rtol=1e-3):
                sys.exit(f"{name}: the losses differ: {losses}")
            rounds = [[times_of(x, options.seconds / ROUNDS) for x in steps] for _ in range(ROUNDS)]
        own, peer = (np.percentile(np.concatenate(x), 10) for x in zip(*rounds, strict=True))
        print(f"{name:5} {own * 1e3:9.3f} ms   JAX {peer * 1e3:9.3f} ms   speed {peer / own:.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
