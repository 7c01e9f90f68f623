"""Fused LSTM and GRU cells, an LSTM over a whole sequence, and the gradients of each.

The short names are those of the ops' outputs: i, f and o are the gates, ci the candidate,
cs the cell state and co its tanh.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.opkit import Array, Dimension, Op, Shape, Spec, Types, dtypes, op
from headrace._src.opkit.recurrence import ON_ARRAYS, TRACED, Functions, check_lengths
from headrace._src.opkit.shapes import merge, merge_shapes, product, total

_GRU_TYPES = Types(dtypes.float32)
_LSTM_TYPES = _GRU_TYPES | dtypes.float16


def _typed(names: str) -> str:
    return ", ".join(f"{name}: T" for name in names.split())


_LSTM_INPUTS = _typed("x cs_prev h_prev w wci wcf wco b")
_LSTM_OUTPUTS = _typed("i cs f o ci co h")
_SEQUENCE = f"seq_len_max: int64, {_LSTM_INPUTS} -> {_LSTM_OUTPUTS}"
_SEQUENCE_GRADIENT = (
    f"seq_len_max: int64, {_LSTM_INPUTS}, {_LSTM_OUTPUTS}, cs_grad: T, h_grad: T -> "
    + _typed("x_grad cs_prev_grad h_prev_grad w_grad wci_grad wcf_grad wco_grad b_grad")
)
_GRU_INPUTS = _typed("x h_prev w_ru w_c b_ru b_c")


def _lstm_step(
    on: Functions,
    gates: Sequence[Any],
    cs_prev: Any,
    peepholes: Sequence[Any],
    forget_bias: float,
    cell_clip: float,
) -> tuple[Any, ...]:
    i, ci, f, o = gates
    f = f + forget_bias if forget_bias else f
    if peepholes:
        i, f = i + cs_prev * peepholes[0], f + cs_prev * peepholes[1]
    i, ci, f = on.sigmoid(i), on.tanh(ci), on.sigmoid(f)
    cs = i * ci + f * cs_prev
    cs = on.clip(cs, cell_clip) if cell_clip > 0 else cs
    o, co = on.sigmoid(o + cs * peepholes[2] if peepholes else o), on.tanh(cs)
    return i, cs, f, o, ci, co, o * co


def _lstm_cell(
    on: Functions, inputs: Sequence[Any], forget_bias: float, cell_clip: float, use_peephole: bool
) -> tuple[Any, ...]:
    x, cs_prev, h_prev, w, *peepholes, b = inputs
    gates = on.split(on.project(x, h_prev, w) + b, 4)
    return _lstm_step(on, gates, cs_prev, peepholes if use_peephole else (), forget_bias, cell_clip)


@op(f"{_LSTM_INPUTS} -> {_LSTM_OUTPUTS}", T=_LSTM_TYPES, widen=True)
def LSTMBlockCell(
    *inputs: Array, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> tuple[Array, ...]:
    """One step. The weights' columns are in the order i, ci, f, o."""
    return _lstm_cell(ON_ARRAYS, inputs, forget_bias, cell_clip, use_peephole)


@LSTMBlockCell.expand
def _lstm_expand(*inputs: Any, forget_bias: float, cell_clip: float, use_peephole: bool) -> Any:
    return _lstm_cell(TRACED, inputs, forget_bias, cell_clip, use_peephole)


def _state_shape(batch: Dimension, states: Sequence[Spec]) -> tuple[Dimension, Dimension]:
    shapes = [state.dims(2, "each state") for state in states]
    rows, cells = merge_shapes(*shapes, what="the states' shapes") or (None, None)
    return merge(batch, rows, "the batch sizes"), cells


def _check_layer(weights: Spec, bias: Spec, width: Dimension, cells: Dimension, gates: int) -> None:
    rows, columns = total([width, cells]), product([gates, cells])
    merge_shapes(weights.shape, (rows, columns), what="the weights' shape and the one needed")
    merge_shapes(bias.shape, (columns,), what="the bias's shape and the one needed")


def _lstm_state_shape(
    batch: Dimension, width: Dimension, inputs: Sequence[Spec], *others: Spec
) -> tuple[Dimension, Dimension]:
    """Check everything after x, and any further tensors that are shaped like a state."""
    cs_prev, h_prev, w, *peepholes, b = inputs
    batch, cells = _state_shape(batch, [cs_prev, h_prev, *others])
    _check_layer(w, b, width, cells, 4)
    merge_shapes(*(each.shape for each in peepholes), (cells,), what="the peepholes' shapes")
    return batch, cells


@LSTMBlockCell.shape
def _lstm_shape(x: Spec, *others: Spec) -> tuple[Shape, ...]:
    batch, width = x.dims(2, "x")
    return (_lstm_state_shape(batch, width, others),) * 7


def _lstm_sequence(
    inputs: Sequence[Array],
    order: tuple[int, ...],
    use_peephole: bool,
    forget_bias: float,
    cell_clip: float,
) -> tuple[Array, ...]:
    """`order` tells where i, ci, f and o are among the weights' groups of columns."""
    seq_len_max, x, cs, h, w, *peepholes, b = inputs
    check_lengths(seq_len_max, len(x), "seq_len_max")
    steps, (_, batch, width) = int(seq_len_max), x.shape
    outputs = np.zeros((7, len(x), *cs.shape), np.float32)
    from_inputs = x[:steps].reshape(steps * batch, width) @ w[:width] + b
    recurrent, peepholes = w[width:], peepholes if use_peephole else []
    for step, from_input in enumerate(from_inputs.reshape(steps, batch, len(b))):
        groups = ON_ARRAYS.split(from_input + h @ recurrent, 4)
        gates = [groups[place] for place in order]
        results = _lstm_step(ON_ARRAYS, gates, cs, peepholes, forget_bias, cell_clip)
        outputs[:, step] = results
        cs, h = results[1], results[6]
    return tuple(outputs)


_FIRST_ORDER, _SECOND_ORDER = (0, 1, 2, 3), (0, 2, 1, 3)


@op(_SEQUENCE, T=_LSTM_TYPES, widen=True)
def BlockLSTM(
    *inputs: Array, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False
) -> tuple[Array, ...]:
    """LSTMBlockCell at each step of x's first axis. Steps from seq_len_max on are zeros."""
    return _lstm_sequence(inputs, _FIRST_ORDER, use_peephole, forget_bias, cell_clip)


@op(_SEQUENCE, T=_LSTM_TYPES, widen=True)
def BlockLSTMV2(
    *inputs: Array, cell_clip: float = 0.0, use_peephole: bool = False
) -> tuple[Array, ...]:
    """As BlockLSTM, with columns in the order i, f, ci, o and no extra forget bias."""
    return _lstm_sequence(inputs, _SECOND_ORDER, use_peephole, 0, cell_clip)


@BlockLSTM.shape
@BlockLSTMV2.shape
def _sequence_shape(seq_len_max: Spec, x: Spec, *others: Spec) -> tuple[Shape, ...]:
    seq_len_max.dims(0, "seq_len_max")
    steps, batch, width = x.dims(3, "x")
    return ((steps, *_lstm_state_shape(batch, width, others)),) * 7


def _lstm_step_gradient(
    cs_prev: Array,
    peepholes: Sequence[Array],
    outputs: Sequence[Array],
    cs_grad: Array,
    h_grad: Array,
) -> tuple[Array, list[Array], Array]:
    """For cs_prev, for the gates i, ci, f and o, and for the peepholes. Clipping is passed over."""
    i, cs, f, o, ci, co = outputs
    o_grad = h_grad * co * o * (1 - o)
    cs_grad = cs_grad + h_grad * o * (1 - co * co)
    if peepholes:
        cs_grad += o_grad * peepholes[2]
    i_grad, f_grad = cs_grad * ci * i * (1 - i), cs_grad * cs_prev * f * (1 - f)
    gate_grads = [i_grad, cs_grad * i * (1 - ci * ci), f_grad, o_grad]
    if not peepholes:
        return cs_grad * f, gate_grads, np.zeros((3, cs.shape[1]), np.float32)
    previous = cs_grad * f + i_grad * peepholes[0] + f_grad * peepholes[1]
    return previous, gate_grads, np.sum([i_grad * cs_prev, f_grad * cs_prev, o_grad * cs], 1)


@op(
    f"{_LSTM_INPUTS}, {_typed('i cs f o ci co cs_grad h_grad')} -> "
    + _typed("cs_prev_grad dicfo wci_grad wcf_grad wco_grad"),
    T=_LSTM_TYPES,
    widen=True,
)
def LSTMBlockCellGrad(*inputs: Array, use_peephole: bool) -> tuple[Array, ...]:
    """Goes back as far as the gates before their activations."""
    _, cs_prev, _, _, *peepholes, _ = inputs[:8]
    previous, gate_grads, peephole_grads = _lstm_step_gradient(
        cs_prev, peepholes if use_peephole else (), inputs[8:14], *inputs[14:]
    )
    return previous, np.concatenate(gate_grads, 1), *peephole_grads


@LSTMBlockCellGrad.shape
def _lstm_gradient_shape(x: Spec, *others: Spec) -> tuple[Shape, ...]:
    batch, width = x.dims(2, "x")
    batch, cells = _lstm_state_shape(batch, width, others[:7], *others[7:])
    return (batch, cells), (batch, product([4, cells])), *[(cells,)] * 3


def _sequence_gradient(
    inputs: Sequence[Array], order: tuple[int, ...], use_peephole: bool
) -> tuple[Array, ...]:
    seq_len_max, x, cs_first, h_first, w, *peepholes, b = inputs[:9]
    *outputs, h, cs_grads, h_grads = inputs[9:]
    check_lengths(seq_len_max, len(x), "seq_len_max")
    x_grad, cs_grad, h_grad, w_grad, b_grad = map(np.zeros_like, (x, cs_first, h_first, w, b))
    peephole_grads, width = np.zeros_like(peepholes), x.shape[2]
    for step in reversed(range(int(seq_len_max))):
        cs_prev, h_prev = (outputs[1][step - 1], h[step - 1]) if step else (cs_first, h_first)
        cs_grad, gate_grads, more = _lstm_step_gradient(
            cs_prev,
            peepholes if use_peephole else (),
            [each[step] for each in outputs],
            cs_grad + cs_grads[step],
            h_grad + h_grads[step],
        )
        joined = np.concatenate([gate_grads[order.index(place)] for place in range(4)], 1)
        x_grad[step], h_grad = joined @ w[:width].T, joined @ w[width:].T
        w_grad += np.concatenate((x[step], h_prev), 1).T @ joined
        b_grad += joined.sum(0)
        peephole_grads += more
    return x_grad, cs_grad, h_grad, w_grad, *peephole_grads, b_grad


@op(_SEQUENCE_GRADIENT, T=_LSTM_TYPES, widen=True)
def BlockLSTMGrad(*inputs: Array, use_peephole: bool) -> tuple[Array, ...]:
    """Backpropagation through time, for every input of BlockLSTM."""
    return _sequence_gradient(inputs, _FIRST_ORDER, use_peephole)


@op(_SEQUENCE_GRADIENT, T=_LSTM_TYPES, widen=True)
def BlockLSTMGradV2(*inputs: Array, use_peephole: bool) -> tuple[Array, ...]:
    """Backpropagation through time, for every input of BlockLSTMV2."""
    return _sequence_gradient(inputs, _SECOND_ORDER, use_peephole)


@BlockLSTMGrad.shape
@BlockLSTMGradV2.shape
def _sequence_gradient_shape(*inputs: Spec) -> tuple[Shape, ...]:
    shapes = [each.shape for each in inputs]
    merge_shapes(*_sequence_shape(*inputs[:9]), *shapes[9:], what="the outputs' shapes")
    return tuple(shapes[1:9])


def _gru_cell(on: Functions, inputs: Sequence[Any]) -> tuple[Any, ...]:
    x, h_prev, w_ru, w_c, b_ru, b_c = inputs
    reset, update = on.split(on.sigmoid(on.project(x, h_prev, w_ru) + b_ru), 2)
    candidate = on.tanh(on.project(x, h_prev * reset, w_c) + b_c)
    return reset, update, candidate, update * (h_prev - candidate) + candidate


@op(f"{_GRU_INPUTS} -> {_typed('r u c h')}", T=_GRU_TYPES)
def GRUBlockCell(*inputs: Array) -> tuple[Array, ...]:
    """One step. The reset gate applies before the candidate's weights."""
    return _gru_cell(ON_ARRAYS, inputs)


GRUBlockCell.expand(lambda *inputs: _gru_cell(TRACED, inputs))


@GRUBlockCell.shape
def _gru_shape(
    x: Spec, h_prev: Spec, w_ru: Spec, w_c: Spec, b_ru: Spec, b_c: Spec, *others: Spec
) -> tuple[tuple[Dimension, Dimension], ...]:
    batch, width = x.dims(2, "x")
    batch, cells = _state_shape(batch, [h_prev, *others])
    _check_layer(w_ru, b_ru, width, cells, 2)
    _check_layer(w_c, b_c, width, cells, 1)
    return ((batch, cells),) * 4


@op(
    f"{_GRU_INPUTS}, {_typed('r u c d_h')} -> {_typed('d_x d_h_prev d_c_bar d_r_bar_u_bar')}",
    T=_GRU_TYPES,
)
def GRUBlockCellGrad(*inputs: Array) -> tuple[Array, ...]:
    """For x and h_prev, and for the candidate and the gates before their activations."""
    x, h_prev, w_ru, w_c, _, _, reset, update, candidate, grad = inputs
    width = x.shape[1]
    candidate_grad = grad * (1 - update) * (1 - candidate * candidate)
    through_candidate = candidate_grad @ w_c.T
    reset_grad = through_candidate[:, width:] * h_prev * reset * (1 - reset)
    update_grad = grad * (h_prev - candidate) * update * (1 - update)
    gate_grads = np.concatenate((reset_grad, update_grad), 1)
    through_gates = gate_grads @ w_ru.T
    h_grad = through_gates[:, width:] + through_candidate[:, width:] * reset + grad * update
    x_grad = through_gates[:, :width] + through_candidate[:, :width]
    return x_grad, h_grad, candidate_grad, gate_grads


@GRUBlockCellGrad.shape
def _gru_gradient_shape(*inputs: Spec) -> tuple[Shape, ...]:
    batch, cells = state = _gru_shape(*inputs)[0]
    return (batch, inputs[0].dims(2)[1]), state, state, (batch, product([2, cells]))


def _add_sequence_gradient(forward: Op, backward: Op) -> None:
    @forward.gradient("x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b")
    def gradient(
        grad: Any, grad_cs: Any, grad_h: Any, seq_len_max: Any,
        x: Any, cs_prev: Any, h_prev: Any, w: Any, wci: Any, wcf: Any, wco: Any, b: Any,
        i: Any, cs: Any, f: Any, o: Any, ci: Any, co: Any, h: Any, *, use_peephole: bool,
    ) -> Any:  # fmt: skip
        """As in TensorFlow, only the two states pass a gradient back."""
        inputs, outputs = (x, cs_prev, h_prev, w, wci, wcf, wco, b), (i, cs, f, o, ci, co, h)
        return backward(seq_len_max, *inputs, *outputs, grad_cs, grad_h, use_peephole=use_peephole)


_add_sequence_gradient(BlockLSTM, BlockLSTMGrad)
_add_sequence_gradient(BlockLSTMV2, BlockLSTMGradV2)
