"""The recurrent networks that TensorFlow runs only through cuDNN, and their packed weights.

The buffer holds every matrix and then every bias, each part ordered by layer and then direction.
Within those come the input's gates, the state's gates and, for matrices, any projection.
The gates are i, f, c, o for an LSTM and r, z, h for a GRU. A matrix has a row for each output.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from headrace._src.opkit import Array, Dimension, Shape, Spec, invalid, op, raw, unimplemented
from headrace._src.opkit.adjoints import call_with, size_of
from headrace._src.opkit.recurrence import check_lengths, sigmoid, split_columns
from headrace._src.opkit.shapes import merge, merge_shapes, product
from headrace._src.opkit.types import FLOATS, INDICES

Mode = Literal["rnn_relu", "rnn_tanh", "lstm", "gru"]
InputMode = Literal["linear_input", "skip_input", "auto_select"]
Direction = Literal["unidirectional", "bidirectional"]

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
_SEEDS = {"seed": 0, "seed2": 0}  # They serve only dropout.
_MOST_LAYERS = 4096


class _Network(NamedTuple):
    mode: str
    directions: int
    layers: int
    units: int
    input_size: int
    projection: int

    def matrices(self, stacked: bool = False) -> list[tuple[int, ...]]:
        """The shapes in order: one for each gate, or with each group's gates stacked."""
        gates, state = _GATES[self.mode], self.projection or self.units
        rows, count = (gates * self.units, 1) if stacked else (self.units, gates)
        shapes: list[tuple[int, ...]] = []
        for width in [self.input_size] + [self.directions * state] * (self.layers - 1):
            one = [(rows, width)] * count + [(rows, state)] * count
            shapes += (one + [(state, self.units)] * bool(self.projection)) * self.directions
        return shapes

    def biases(self) -> list[tuple[int, ...]]:
        return [(self.units,)] * (2 * _GATES[self.mode] * self.layers * self.directions)

    def size(self) -> int:
        return sum(map(math.prod, self.matrices() + self.biases()))

    def check_buffer(self, params: Spec) -> None:
        # Programs that size the buffer themselves may make it too long, which cuDNN allows.
        if (length := params.size) is not None and length < self.size():
            raise invalid(f"params must have {self.size()} elements, got {length}")


def _directions(direction: str) -> int:
    return 2 if direction == "bidirectional" else 1


def _network(sizes: Sequence[Any], attrs: dict[str, Any]) -> _Network:
    """From the count of layers, the units and the input's size."""
    layers, units, input_size = map(int, sizes)
    projection = attrs.get("num_proj", 0)
    if not 0 < layers <= _MOST_LAYERS or min(units, input_size) < 1:
        got = f"{layers} layers of {units} units on {input_size} inputs"
        raise invalid(f"sizes must be positive, with at most {_MOST_LAYERS} layers; got {got}")
    if projection and not (attrs["rnn_mode"] == "lstm" and 0 < projection < units):
        raise invalid(f"num_proj must be for an LSTM and under its {units} units, got {projection}")
    mode = attrs["input_mode"]
    if mode == "skip_input" or (mode == "auto_select" and input_size == units):
        raise unimplemented(f"the first layer must have input weights, got input_mode {mode!r}")
    return _Network(
        attrs["rnn_mode"], _directions(attrs["direction"]), layers, units, input_size, projection
    )


def _pieces(params: Array, shapes: Sequence[tuple[int, ...]]) -> Iterator[Array]:
    start, params = 0, params.reshape(-1)
    for shape in shapes:
        end = start + math.prod(shape)
        yield params[start:end].reshape(shape)
        start = end


def _step(
    mode: str, from_input: Array, from_state: Array, h: Array, c: Array
) -> tuple[Array, Array]:
    if mode == "gru":
        edge = 2 * h.shape[1]
        reset, update = split_columns(sigmoid(from_input[:, :edge] + from_state[:, :edge]), 2)
        candidate = np.tanh(from_input[:, edge:] + reset * from_state[:, edge:])
        return candidate + update * (h - candidate), c
    summed = from_input + from_state
    if mode != "lstm":
        return np.maximum(summed, 0) if mode == "rnn_relu" else np.tanh(summed), c
    admit, forget, _, emit = split_columns(sigmoid(summed), 4)
    c = forget * c + admit * np.tanh(split_columns(summed, 4)[2])
    return emit * np.tanh(c), c


def _run_layers(
    network: _Network,
    x: Array,
    h: Array,
    c: Array,
    params: Array,
    lengths: Array,
    history: list[Any] | None = None,
) -> Array:
    """The last layer's outputs, steps first. The states are updated in place.

    `history` gets, for each direction of each layer, its input and what each step started from.
    """
    bias_shape = (len(h), 2, _GATES[network.mode] * network.units)
    *listed, biases = _pieces(params, [*network.matrices(stacked=True), bias_shape])
    matrices, (steps, batch, _), size = iter(listed), x.shape, h.shape[2]
    longest, shortest = int(lengths.max(initial=0)), int(lengths.min(initial=steps))
    for layer in range(network.layers):
        outputs = np.zeros((steps, batch, network.directions, size), x.dtype)
        for backward in range(network.directions):
            place = layer * network.directions + backward
            from_inputs = x.reshape(-1, x.shape[2]) @ next(matrices).T + biases[place, 0]
            from_inputs = from_inputs.reshape(steps, batch, bias_shape[2])
            recurrent = next(matrices).T
            projection = next(matrices).T if network.projection else None
            if history is not None:
                history.append((x, []))
            for step in range(longest)[:: -1 if backward else 1]:
                rows = slice(None) if step < shortest else lengths > step
                from_state = h[place, rows] @ recurrent + biases[place, 1]
                if history is not None:
                    states = h[place, rows].copy(), c[place, rows].copy()
                    history[-1][1].append(
                        (step, rows, from_inputs[step, rows], from_state, *states)
                    )
                state, c[place, rows] = _step(
                    network.mode,
                    from_inputs[step, rows],
                    from_state,
                    h[place, rows],
                    c[place, rows],
                )
                state = state if projection is None else state @ projection
                h[place, rows] = outputs[step, rows, backward] = state
        x = outputs.reshape(steps, batch, network.directions * size)
    return x


def _step_back(
    mode: str, start: Sequence[Array], for_h: Array, for_c: Array
) -> tuple[Array, Array, Any, Array]:
    """The gradients of `_step`'s four arrays, from those of its two results."""
    from_input, from_state, h, c = start
    summed = from_input + from_state
    if mode == "gru":
        edge = 2 * h.shape[1]
        reset, update = split_columns(sigmoid(summed[:, :edge]), 2)
        candidate = np.tanh(from_input[:, edge:] + reset * from_state[:, edge:])
        inner = for_h * (1 - update) * (1 - candidate * candidate)
        for_reset = inner * from_state[:, edge:] * reset * (1 - reset)
        gates = [for_reset, for_h * (h - candidate) * update * (1 - update)]
        return np.hstack([*gates, inner]), np.hstack([*gates, inner * reset]), for_h * update, for_c
    if mode != "lstm":
        for_sum = for_h * (summed > 0 if mode == "rnn_relu" else 1 - np.tanh(summed) ** 2)
        return for_sum, for_sum, 0, for_c
    admit, forget, _, emit = split_columns(sigmoid(summed), 4)
    candidate = np.tanh(split_columns(summed, 4)[2])
    squashed = np.tanh(forget * c + admit * candidate)
    for_c = for_c + for_h * emit * (1 - squashed * squashed)
    for_sum = np.hstack(
        [
            for_c * candidate * admit * (1 - admit),
            for_c * c * forget * (1 - forget),
            for_c * admit * (1 - candidate * candidate),
            for_h * squashed * emit * (1 - emit),
        ]
    )
    return for_sum, for_sum, 0, for_c * forget


def _run_back(
    network: _Network, history: list[Any], params: Array, grad: Array, for_h: Array, for_c: Array
) -> tuple[Array, Array]:
    """The gradients of the input and of `params`. Those of the states are updated in place."""
    for_params = np.zeros(params.shape, params.dtype)
    shapes = [
        *network.matrices(stacked=True),
        (len(for_h), 2, _GATES[network.mode] * network.units),
    ]
    (*matrices, _), (*sums, for_biases) = _pieces(params, shapes), _pieces(for_params, shapes)
    count = len(matrices) // len(for_h)
    for first in reversed(range(0, len(for_h), network.directions)):
        for_x = np.zeros_like(history[first][0])
        for place, for_outputs in enumerate(np.split(grad, network.directions, 2), first):
            kernel, recurrent, *projection = matrices[place * count :][:count]
            for_kernel, for_recurrent, *for_projection = sums[place * count :][:count]
            x, steps = history[place]
            for step, rows, *start in reversed(steps):
                for_state = for_h[place, rows] + for_outputs[step, rows]
                if projection:
                    for_projection[0] += for_state.T @ _step(network.mode, *start)[0]
                    for_state = for_state @ projection[0]
                for_input, for_sum, direct, for_c[place, rows] = _step_back(
                    network.mode, start, for_state, for_c[place, rows]
                )
                for_h[place, rows] = for_sum @ recurrent + direct
                for_x[step, rows] += for_input @ kernel
                for_kernel += for_input.T @ x[step, rows]
                for_recurrent += for_sum.T @ start[2]
                for_biases[place] += for_input.sum(0), for_sum.sum(0)
        grad = for_x
    return grad, for_params


def _layered(state: Array, time_major: bool) -> Array:
    """A copy, as [layer and direction, batch, size].

    Without time_major the states are declared batch first, but TensorFlow hands them to cuDNN
    unmoved, so their elements still lie layer first.
    """
    return state.copy().reshape(*state.shape[:2][:: 1 if time_major else -1], state.shape[2])


_INPUTS = "input: T, input_h: T, input_c: T, params: T"
_OUTPUTS = "output: T, output_h: T, output_c: T, reserve_space: T"
_forward = functools.partial(op, T=FLOATS, hints=_SEEDS, widen=True)


@_forward(f"{_INPUTS}, sequence_lengths: int32 -> {_OUTPUTS}, host_reserved: int8")
def CudnnRNNV3(
    input: Array,
    input_h: Array,
    input_c: Array,
    params: Array,
    sequence_lengths: Array,
    *,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    dropout: float = 0.0,
    num_proj: int = 0,
    is_training: bool = True,
    time_major: bool = True,
) -> tuple[Any, ...]:
    """Outputs past a sequence's end are zeros. The last two outputs serve only cuDNN's gradient."""
    x = input if time_major else input.swapaxes(0, 1)
    check_lengths(sequence_lengths, len(x), "each sequence's length")
    cell = input_c if rnn_mode == "lstm" else input_h
    h, c = _layered(input_h, time_major), _layered(cell, time_major)
    directions = _directions(direction)
    network = _Network(rnn_mode, directions, len(h) // directions, c.shape[2], x.shape[2], num_proj)
    output = _run_layers(network, x, h, c, params, sequence_lengths)
    output_c = c.reshape(cell.shape) if rnn_mode == "lstm" else 0
    return output if time_major else output.swapaxes(0, 1), h.reshape(input_h.shape), output_c, 0, 0


@_forward(
    f"{_INPUTS}, sequence_lengths: int32, output: T, output_h: T, output_c: T, output_backprop: T,"
    " output_h_backprop: T, output_c_backprop: T, reserve_space: T, host_reserved: int8"
    " -> input_backprop: T, input_h_backprop: T, input_c_backprop: T, params_backprop: T"
)
def CudnnRNNBackpropV3(
    *inputs: Array,
    rnn_mode: Mode = "lstm",
    input_mode: InputMode = "linear_input",
    direction: Direction = "unidirectional",
    dropout: float = 0.0,
    num_proj: int = 0,
    time_major: bool = True,
) -> tuple[Array, ...]:
    """It runs the network again, and so reads neither the outputs nor the reserved space."""
    x, input_h, input_c, params, lengths, *_, grad, grad_h, grad_c, _, _ = inputs
    x, grad = (each if time_major else each.swapaxes(0, 1) for each in (x, grad))
    check_lengths(lengths, len(x), "each sequence's length")
    cells = (input_c, grad_c) if rnn_mode == "lstm" else (input_h, grad_h)
    h, for_h, c, for_c = (_layered(each, time_major) for each in (input_h, grad_h, *cells))
    directions = _directions(direction)
    network = _Network(rnn_mode, directions, len(h) // directions, c.shape[2], x.shape[2], num_proj)
    history: list[Any] = []
    _run_layers(network, x, h, c, params, lengths, history)
    for_x, for_params = _run_back(network, history, params, grad, for_h, for_c)
    for_c = for_c.reshape(input_c.shape) if rnn_mode == "lstm" else np.zeros_like(input_c)
    return (
        for_x if time_major else for_x.swapaxes(0, 1),
        for_h.reshape(input_h.shape),
        for_c,
        for_params,
    )


@CudnnRNNBackpropV3.shape
def _backward_shape(*inputs: Spec, **attrs: Any) -> tuple[Shape, ...]:
    shapes = _forward_shape(*inputs[:5], is_training=True, **attrs)
    for shape, grad in zip(shapes[: 2 + (attrs["rnn_mode"] == "lstm")], inputs[8:], strict=False):
        merge_shapes(shape, grad.shape, what="the shapes of an output and of its gradient")
    return tuple(each.shape for each in inputs[:4])


@CudnnRNNV3.gradient("input", "input_h", "input_c", "params")
def _gradient(
    grad: Any,
    grad_output_h: Any,
    grad_output_c: Any,
    input: Any,
    input_h: Any,
    input_c: Any,
    params: Any,
    sequence_lengths: Any,
    **attrs: Any,
) -> Any:
    inputs = input, input_h, input_c, params, sequence_lengths
    grads = grad, grad_output_h, grad_output_c
    attrs["dropout"] = 0.0  # The forward op has either refused it or had no use for it.
    return call_with(CudnnRNNBackpropV3, attrs, *inputs, *grads, *grads, 0, 0)


def _whole_gradient(
    grad: Any,
    grad_output_h: Any,
    grad_output_c: Any,
    input: Any,
    input_h: Any,
    input_c: Any,
    params: Any,
    **attrs: Any,
) -> Any:
    lengths = raw.Fill([size_of(input, 1)], size_of(input, 0))
    return _gradient(
        grad, grad_output_h, grad_output_c, input, input_h, input_c, params, lengths, **attrs
    )


def _whole_sequences(name: str, outputs: str) -> None:
    count = outputs.count(":")

    @_forward(f"{_INPUTS} -> {outputs}", name=name)
    def defined(
        *inputs: Array,
        rnn_mode: Mode = "lstm",
        input_mode: InputMode = "linear_input",
        direction: Direction = "unidirectional",
        dropout: float = 0.0,
        is_training: bool = True,
    ) -> tuple[Any, ...]:
        lengths = np.full(inputs[0].shape[1], len(inputs[0]))
        return CudnnRNNV3.kernel(*inputs, lengths, rnn_mode=rnn_mode, direction=direction)[:count]

    defined.shape(lambda *inputs, **attrs: _forward_shape(*inputs, **attrs)[:count])
    defined.gradient("input", "input_h", "input_c", "params")(_whole_gradient)


_whole_sequences("CudnnRNN", _OUTPUTS)
_whole_sequences("CudnnRNNV2", f"{_OUTPUTS}, host_reserved: int8")


@CudnnRNNV3.shape
def _forward_shape(
    input: Spec, input_h: Spec, input_c: Spec, params: Spec, *lengths: Spec, **attrs: Any
) -> tuple[Shape, ...]:
    order = 1 if attrs.get("time_major", True) else -1
    *leading, width = input.dims(3, "input")
    *stack, size = input_h.dims(3, "input_h")
    count, batch = stack[::order]
    for other in (leading[::order][1], *(each.dims(1, "sequence_lengths")[0] for each in lengths)):
        batch = merge(batch, other, "the batch sizes")
    units: Dimension = size
    if is_lstm := attrs["rnn_mode"] == "lstm":
        *cell_stack, units = input_c.dims(3, "input_c")
        merge_shapes(tuple(stack), tuple(cell_stack), what="the first dimensions of the states")
        merge(size, attrs.get("num_proj") or units, "input_h's size and the output's")
    directions = _directions(attrs["direction"])
    if count is not None and count % directions:
        raise invalid(f"there must be a state for each direction of each layer, got {count}")
    if attrs["is_training"] and attrs["dropout"] and count not in (None, directions):
        raise unimplemented(f"dropout between layers must be 0 in training, got {attrs['dropout']}")
    if count is not None and units is not None and width is not None:
        _network([count // directions, units, width], attrs).check_buffer(params)
    output = (*leading, product([directions, size]))
    return output, (*stack, size), (*stack, units) if is_lstm else (), (), ()


_SIZES = ("num_layers", "num_units", "input_size")


def _about_buffer(name: str, rest: str, **types: Any) -> Any:
    sizes = ", ".join(f"{each}: int32" for each in _SIZES)
    hints = _SEEDS | {"dropout": 0.0}
    return op(sizes + rest, name=f"CudnnRNN{name}", hints=hints, reads=_SIZES, T=FLOATS, **types)


def _known_network(sizes: Sequence[Spec], attrs: dict[str, Any]) -> _Network | None:
    known = [each.scalar(name) for each, name in zip(sizes, _SIZES, strict=True)]
    return None if None in known else _network(known, attrs)


def _taking_network(action: Any, projects: bool) -> Any:
    """A kernel with the attributes that describe a network, around `action(network, *rest)`."""

    def second(
        *inputs: Any,
        rnn_mode: Mode = "lstm",
        input_mode: InputMode = "linear_input",
        direction: Direction = "unidirectional",
        num_proj: int = 0,
    ) -> Any:
        layers, units, input_size = map(int, inputs[:3])
        network = _Network(rnn_mode, _directions(direction), layers, units, input_size, num_proj)
        return action(network, *inputs[3:])

    def first(
        *inputs: Any,
        rnn_mode: Mode = "lstm",
        input_mode: InputMode = "linear_input",
        direction: Direction = "unidirectional",
    ) -> Any:
        return second(*inputs, rnn_mode=rnn_mode, direction=direction)

    return second if projects else first


def _size_shape(*sizes: Spec, **attrs: Any) -> Shape:
    _known_network(sizes, attrs)
    return (1,)


_about_buffer("ParamsSize", " -> params_size: S", S=INDICES)(
    _taking_network(lambda network: [network.size()], projects=True)
).shape(_size_shape)


def _pack(network: _Network, weights: list[Array], biases: list[Array]) -> Array:
    return np.concatenate([each.reshape(-1) for each in weights + biases])


def _unpack(network: _Network, params: Array) -> tuple[list[Array], list[Array]]:
    matrices = network.matrices()
    pieces = list(_pieces(params, matrices + network.biases()))
    return pieces[: len(matrices)], pieces[len(matrices) :]


def _canonical_shapes(sizes: Sequence[Spec], attrs: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    counts: list[Any] = [
        attrs.get(f"num_params_{part}", attrs.get("num_params")) for part in ("weights", "biases")
    ]
    if (network := _known_network(sizes, attrs)) is None:
        return [(None, None)] * counts[0], [(None,)] * counts[1]
    shapes = network.matrices(), network.biases()
    if (needed := list(map(len, shapes))) != counts:
        raise invalid(f"the counts of weights and biases must be {needed}, got {counts}")
    return shapes


def _pack_shape(*inputs: Any, **attrs: Any) -> Shape:
    weights, biases = _canonical_shapes(inputs[:3], attrs)
    # Only sizes count: cuDNN is given each tensor's elements as they lie.
    for given, shape in zip(inputs[3] + inputs[4], weights + biases, strict=True):
        merge(given.size, product(shape), "a parameter's size and the one needed")
    network = _known_network(inputs[:3], attrs)
    return (None if network is None else network.size(),)


def _unpack_shape(*inputs: Spec, **attrs: Any) -> tuple[list[Any], list[Any]]:
    if network := _known_network(inputs[:3], attrs):
        network.check_buffer(inputs[3])
    return _canonical_shapes(inputs[:3], attrs)


for _version, _lists in (
    ("", "weights: num_params * T, biases: num_params * T"),
    ("V2", "weights: num_params_weights * T, biases: num_params_biases * T"),
):
    _about_buffer(f"CanonicalToParams{_version}", f", {_lists} -> params: T")(
        _taking_network(_pack, projects=bool(_version))
    ).shape(_pack_shape)
    _about_buffer(f"ParamsToCanonical{_version}", f", params: T -> {_lists}")(
        _taking_network(_unpack, projects=bool(_version))
    ).shape(_unpack_shape)
