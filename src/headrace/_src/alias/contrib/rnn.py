"""What `contrib.rnn` has beside TF1's own cells."""

from collections.abc import Sequence
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.api.v1.rnn.cells import LSTMCell

NAMES_ITS_NODES = True


class LSTMBlockCell(LSTMCell):
    """TensorFlow's fused LSTMCell, which has the same variables and results."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        clip = cell_clip if cell_clip is not None and cell_clip > 0 else None
        options = {"forget_bias": forget_bias, "reuse": reuse, "name": name, "dtype": dtype}
        super().__init__(num_units, use_peephole, clip, **options)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, Any, Any]:
    """Each layer reads both directions of the one below. It gives the last states as well."""
    starts = [each or [None] * len(cells_fw) for each in (initial_states_fw, initial_states_bw)]
    states = []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for index, (forward, backward, *start) in enumerate(
            zip(cells_fw, cells_bw, *starts, strict=True)
        ):
            with tf.variable_scope(f"cell_{index}"):
                outputs, ends = tf.nn.bidirectional_dynamic_rnn(
                    forward, backward, inputs, sequence_length, *start, dtype, time_major=time_major
                )
            inputs = tf.concat(outputs, 2)
            states.append(ends)
    return inputs, *zip(*states, strict=True)  # type: ignore[return-value]
