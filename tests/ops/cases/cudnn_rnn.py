"""TensorFlow has no CPU kernels for these ops, so its Keras cells stand in."""

import functools

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from tests.ops.table import Case, Gradient, Rejects

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
STEPS, BATCH, WIDTH, UNITS = 4, 3, 2, 5


class Network:
    """Random weights: for each layer and direction, input and state matrices and their biases."""

    def __init__(self, mode, layers=1, directions=1, projection=0):
        self.random = np.random.default_rng(7)
        self.mode, self.directions, self.size = mode, directions, projection or UNITS
        self.sizes = (layers, UNITS, WIDTH)
        self.attrs = {"rnn_mode": mode, "direction": ("uni", "bi")[directions - 1] + "directional"}
        self.attrs |= {"num_proj": projection} if projection else {}
        gates, self.parts = GATES[mode], []
        for width in [WIDTH] * directions + [directions * self.size] * directions * (layers - 1):
            matrices = self.draw(gates, UNITS, width), self.draw(gates, UNITS, self.size)
            projected = [self.draw(projection, UNITS)] if projection else []
            self.parts.append((*matrices, projected, self.draw(2, gates, UNITS)))
        self.weights = [each for part in self.parts for group in part[:3] for each in group]
        self.biases = [each for part in self.parts for each in part[3].reshape(-1, UNITS)]
        self.params = np.concatenate([each.ravel() for each in self.weights + self.biases])

    def draw(self, *shape):
        return self.random.uniform(-0.7, 0.7, shape).astype(np.float32)

    def cell(self, tf, part):
        """A function from the input and both states to the next states."""
        kernel, recurrent, projected, biases = part
        order = [1, 0, 2] if self.mode == "gru" else slice(None)  # Keras has z before r.
        kernel, recurrent = (np.concatenate(each[order]).T for each in (kernel, recurrent))
        biases = biases[:, order].reshape(2, -1)
        layers = tf.keras.layers
        if self.mode == "gru":
            cell = layers.GRUCell(UNITS, reset_after=True)
        elif self.mode == "lstm":
            cell, biases = layers.LSTMCell(UNITS), biases.sum(0)
        else:
            cell, biases = layers.SimpleRNNCell(UNITS, activation=self.mode[4:]), biases.sum(0)
        cell.build((None, len(kernel)))
        # Keras has no projection, so a projected state is padded to the size that it expects.
        spare = [(0, UNITS - self.size), (0, 0)]
        cell.set_weights([kernel, np.pad(recurrent, spare), biases])

        def step(x, h, c):
            h = np.pad(h, spare[::-1])
            h, states = cell(x, [h, c] if self.mode == "lstm" else [h])
            return np.asarray(h) @ projected[0].T if projected else np.asarray(h), np.asarray(
                states[-1]
            )

        return step

    def run(self, tf, x, h, c, lengths):
        """One sequence at a time, with no padding to get wrong."""
        cells = [self.cell(tf, part) for part in self.parts]
        output = np.zeros((STEPS, BATCH, self.directions * self.size), np.float32)
        h, c = h.copy(), c.copy()
        for row, length in enumerate(lengths):
            sequence = x[:length, row]
            for first in range(0, len(cells), self.directions):
                results = np.zeros((length, self.directions, self.size), np.float32)
                for backward, place in enumerate(range(first, first + self.directions)):
                    for step in range(length)[:: -1 if backward else 1]:
                        states = cells[place](
                            sequence[step, None], h[place, row, None], c[place, row, None]
                        )
                        h[place, row, None], c[place, row, None] = states
                        results[step, backward] = h[place, row]
                sequence = results.reshape(length, output.shape[2])
            output[:length, row] = sequence
        return output, h, c if self.mode == "lstm" else np.float32(0)

    def forward(self, name, lengths=None, kind=Case, params=None, **options):
        count = len(self.parts)
        x, h = self.draw(STEPS, BATCH, WIDTH), self.draw(count, BATCH, self.size)
        c = self.draw(count, BATCH, UNITS)
        time_major = options.get("time_major", True)

        def state(each):
            return each if time_major or not each.ndim else each.reshape(BATCH, count, -1)

        def sequence(each):
            return each if time_major else each.swapaxes(0, 1)

        def oracle(tf, *inputs, **attrs):
            output, *states = self.run(tf, x, h, c, lengths or [STEPS] * BATCH)
            unused = [np.float32(0)] if name == "CudnnRNN" else [np.float32(0), np.int8(0)]
            return [sequence(output), *map(state, states), *unused]

        inputs = [sequence(x), state(h), state(c) if self.mode == "lstm" else np.float32(0)]
        inputs += [self.params if params is None else params, *([lengths] if lengths else [])]
        gradient = Gradient(unlike_tensorflow="it has none on a CPU")
        return kind(name, *inputs, oracle=oracle, gradient=gradient, **self.attrs | options)

    def backward(self, lengths):
        """The oracle is central differences of the forward op, in float64."""
        inputs = [np.float64(each) for each in self.forward("CudnnRNNV3", lengths).inputs[:4]]
        forward = functools.partial(raw.CudnnRNNV3.kernel, **self.attrs)
        grads = [
            np.float64(self.draw(*np.shape(y))) for y in forward(*inputs, np.int32(lengths))[:3]
        ]

        def loss(place, index, step):
            moved = [np.array(each) for each in inputs]
            moved[place][index] += step
            return sum(map(np.vdot, forward(*moved, np.int32(lengths)), grads))

        def oracle(tf, *_, **__):
            return [
                np.reshape(
                    [loss(at, i, 1e-5) - loss(at, i, -1e-5) for i in np.ndindex(x.shape)], x.shape
                )
                / 2e-5
                for at, x in enumerate(inputs)
            ]

        rest = (lengths, *grads, *grads, np.float64(0), np.int8(0))
        return Case("CudnnRNNBackpropV3", *inputs, *rest, oracle=oracle, **self.attrs)

    def conversions(self, version):
        counts = {"num_params": len(self.weights)}
        if version:
            counts = {
                "num_params_weights": len(self.weights),
                "num_params_biases": len(self.biases),
            }

        def row(name, result, *inputs, **attrs):
            return Case(
                f"CudnnRNN{name}",
                *self.sizes,
                *inputs,
                oracle=lambda *_, **__: result,
                **self.attrs | attrs,
            )

        return [
            row("ParamsSize", np.int64([self.params.size]), T=dtypes.float32, S=dtypes.int64),
            row(f"CanonicalToParams{version}", self.params, self.weights, self.biases),
            row(f"ParamsToCanonical{version}", self.weights + self.biases, self.params, **counts),
        ]


def refused(network, error, match, **options):
    return network.forward(
        "CudnnRNNV3", options.pop("lengths", [4] * 3), Rejects, error=error, match=match, **options
    )


CASES = [
    *(Network(mode).forward("CudnnRNN") for mode in GATES),
    Network("lstm", 2).forward("CudnnRNNV2", dropout=0.5, is_training=False),
    Network("gru").forward("CudnnRNNV2", input_mode="auto_select"),
    Network("gru", 2, 2).forward("CudnnRNNV3", [4, 1, 3]),
    Network("lstm", 1, 2).forward("CudnnRNNV3", [2, 0, 3], time_major=False),
    Network("lstm", 2, 2, projection=3).forward("CudnnRNNV3", [2, 4, 1]),
    Network("lstm").backward([2, 4, 1]),
    *Network("gru", 2, 2).conversions(""),
    *Network("lstm", 2, 2, projection=3).conversions("V2"),
    refused(Network("gru"), "InvalidArgumentError", "135 elements", params=np.zeros(9, np.float32)),
    refused(Network("gru"), "InvalidArgumentError", "0 to 4", lengths=[5, 1, 1]),
    refused(Network("gru"), "UnimplementedError", "input weights", input_mode="skip_input"),
    refused(Network("gru", 2), "UnimplementedError", "dropout", dropout=0.5),
]
