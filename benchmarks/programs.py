"""The training and eager workloads, written once for each engine, from the same starting numbers.

`build` gives a function that does one step and returns its loss, or its sum.
"""

import importlib
import itertools
import math
from typing import NamedTuple

import networks
import numpy as np

RATE = 0.01
ADDITIONS = 100  # In one step of eager_op.

TRAINING_PEERS = ["tensorflow", "tensorflow-xla", "torch", "jax"]
EAGER_PEERS = ["tensorflow", "torch"]
PEERS = dict.fromkeys(["train_mlp", "train_cnn", "train_pinn"], TRAINING_PEERS)
PEERS |= dict.fromkeys(["eager_op", "eager_tape"], EAGER_PEERS)
PEERS |= dict.fromkeys(networks.NETWORKS, TRAINING_PEERS[:2])


class Problem(NamedTuple):
    weights: list  # Each matrix or filter, and then its bias.
    x: np.ndarray
    labels: np.ndarray


def problem(name):
    filters, widths, shape = {
        "train_mlp": ([], [784, 256, 256, 10], (128, 784)),
        "train_cnn": ([(3, 3, 1, 32), (3, 3, 32, 64)], [3136, 128, 10], (64, 28, 28, 1)),
        "train_pinn": ([], [1, 32, 32, 32, 1], (256, 1)),
        "eager_tape": ([], [16, 32, 32, 10], (8, 16)),
    }[name]
    random, weights = np.random.default_rng(0), []
    for each in [*filters, *itertools.pairwise(widths)]:
        weights.append(random.normal(0, math.prod(each[:-1]) ** -0.5, each).astype(np.float32))
        weights.append(np.zeros(each[-1], np.float32))
    x = random.normal(size=shape).astype(np.float32)
    return Problem(weights, x, random.integers(0, 10, shape[0]))


def network(x, weights, activation, convolved, reshape):
    """`convolved` is a convolution with its bias, ReLU and pooling."""
    *hidden, (last, last_bias) = zip(weights[::2], weights[1::2], strict=True)
    for weight, bias in hidden:
        if len(weight.shape) == 4:
            x = convolved(x, weight, bias)
        else:
            x = reshape(x, (x.shape[0], -1)) if len(x.shape) == 4 else x
            x = activation(x @ weight + bias)
    return x @ last + last_bias


def additions(constant):
    term = constant([1.0, 2.0, 3.0, 4.0])

    def step():
        total = term
        for _ in range(ADDITIONS):
            total = total + term
        return total.numpy()

    return step


def on_tensorflow(name, module, **options):
    """Headrace runs the same source."""
    tf = importlib.import_module(module)
    if name == "eager_op":
        return additions(tf.constant)
    weights, *batch = problem(name)
    weights, batch = list(map(tf.Variable, weights)), list(map(tf.constant, batch))

    def convolved(x, filters, bias):
        return tf.nn.max_pool2d(
            tf.nn.relu(tf.nn.conv2d(x, filters, 1, "SAME") + bias), 2, 2, "VALID"
        )

    def mistakes(x, labels):
        logits = network(x, weights, tf.nn.relu, convolved, tf.reshape)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def residuals(x, labels):
        """Of the equation u'' + u = sin x."""
        with tf.GradientTape() as second:
            second.watch(x)
            with tf.GradientTape() as first:
                first.watch(x)
                u = network(x, weights, tf.tanh, None, None)
            slope = first.gradient(u, x)
        return tf.square(second.gradient(slope, x) + u - tf.sin(x))

    def update(x, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((residuals if name == "train_pinn" else mistakes)(x, labels))
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(RATE * gradient)
        return loss

    step = update if name == "eager_tape" else tf.function(update, **options)
    return lambda: step(*batch).numpy()


def on_torch(name):
    import torch
    from torch.nn import functional

    if name == "eager_op":
        return additions(torch.tensor)
    weights, x, labels = problem(name)
    weights = [torch.tensor(weight, requires_grad=True) for weight in weights]
    x, labels = torch.tensor(x, requires_grad=name == "train_pinn"), torch.tensor(labels)

    def convolved(x, filters, bias):
        y = functional.conv2d(x.permute(0, 3, 1, 2), filters.permute(3, 2, 0, 1), bias, padding=1)
        return functional.max_pool2d(y.relu(), 2).permute(0, 2, 3, 1)

    def derivative(y):
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0]

    def step():
        if name == "train_pinn":
            u = network(x, weights, torch.tanh, None, None)
            loss = (derivative(derivative(u)) + u - x.sin()).square().mean()
        else:
            logits = network(x, weights, torch.relu, convolved, torch.reshape)
            loss = functional.cross_entropy(logits, labels)
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            torch._foreach_add_(weights, gradients, alpha=-RATE)
        return loss.item()

    return step


def on_jax(name):
    import jax
    import jax.numpy as jnp

    weights, *batch = jax.device_put(tuple(problem(name)))

    def convolved(x, filters, bias):
        formats, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)
        y = jax.lax.conv_general_dilated(x, filters, (1, 1), "SAME", dimension_numbers=formats)
        y = jax.nn.relu(y + bias)
        return jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, window, window, "VALID")

    def derivative(function):
        return jax.grad(lambda x: function(x).sum())

    def loss_of(weights, x, labels):
        def u(x):
            return network(x, weights, jnp.tanh, None, None)

        if name == "train_pinn":
            return jnp.square(derivative(derivative(u))(x) + u(x) - jnp.sin(x)).mean()
        scores = jax.nn.log_softmax(network(x, weights, jax.nn.relu, convolved, jnp.reshape))
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    @jax.jit
    def update(weights, x, labels):
        loss, gradients = jax.value_and_grad(loss_of)(weights, x, labels)
        return loss, [old - RATE * each for old, each in zip(weights, gradients, strict=True)]

    def step():
        loss, weights[:] = update(weights, *batch)
        return np.asarray(loss)

    return step


def build(engine, name):
    if engine in ("torch", "jax"):
        return (on_torch if engine == "torch" else on_jax)(name)
    module, _, xla = engine.partition("-")
    make = networks.build if name in networks.NETWORKS else on_tensorflow
    return make(name, module, **{"jit_compile": True} if xla else {})
