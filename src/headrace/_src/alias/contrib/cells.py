"""The cells of `contrib.rnn` that published models use most, with their variables' names."""

from typing import Any

import headrace.compat.v1 as tf
from headrace._src.alias.contrib.layers import layer_norm as normalized
from headrace._src.alias.contrib.rnn import LSTMBlockCell
from headrace._src.api.v1.rnn.cells import LSTMStateTuple, RNNCell, check_cell

NAMES_ITS_NODES = True


def _affine(x: Any, columns: int, has_bias: bool = True) -> Any:
    x = tf.matmul(x, tf.get_variable("kernel", [x.shape[1], columns], x.dtype))
    if not has_bias:
        return x
    return tf.nn.bias_add(x, tf.get_variable("bias", [columns], x.dtype, tf.zeros_initializer()))


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    """Restores an LSTM that was trained with cuDNN."""

    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, 0.0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class LSTMBlockFusedCell:
    """An LSTM over a whole sequence, whose first axis is time."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        self.num_units = num_units
        self._cell = LSTMBlockCell(
            num_units, forget_bias, cell_clip, use_peephole, dtype, reuse, name
        )

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None
    ) -> tuple[Any, Any]:
        is_list = isinstance(inputs, list)
        start = None if initial_state is None else LSTMStateTuple(*initial_state)
        outputs, state = tf.nn.dynamic_rnn(
            self._cell,
            tf.stack(inputs) if is_list else inputs,
            sequence_length,
            start,
            dtype,
            time_major=True,
            scope=tf.get_variable_scope(),
        )
        return tf.unstack(outputs) if is_list else outputs, state


class LayerNormBasicLSTMCell(RNNCell):
    """An LSTM that normalises each gate and its memory, and can drop part of what it adds."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._layer_norm, self._starts = layer_norm, {"gamma": norm_gain, "beta": norm_shift}
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _normalized(self, x: Any, name: str) -> Any:
        if not self._layer_norm:
            return x
        for part, start in self._starts.items():
            tf.get_variable(f"{name}/{part}", x.shape[1:], x.dtype, tf.constant_initializer(start))
        return normalized(x, reuse=True, scope=name)

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        memory, last = state
        mixed = _affine(tf.concat([inputs, last], 1), 4 * self._num_units, not self._layer_norm)
        names = "input", "transform", "forget", "output"
        write, fresh, keep, show = map(self._normalized, tf.split(mixed, 4, 1), names)
        fresh = tf.nn.dropout(self._activation(fresh), self._keep_prob, seed=self._seed)
        memory = memory * tf.sigmoid(keep + self._forget_bias) + tf.sigmoid(write) * fresh
        memory = self._normalized(memory, "state")
        output = self._activation(memory) * tf.sigmoid(show)
        return output, LSTMStateTuple(memory, output)


class OutputProjectionWrapper(RNNCell):
    """Puts a dense layer on a cell's output."""

    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(_reuse=reuse)
        check_cell("cell", cell)
        self._cell, self._output_size, self._activation = cell, output_size, activation

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        output, state = self._cell(inputs, state)
        output = _affine(output, self._output_size)
        return self._activation(output) if self._activation else output, state
