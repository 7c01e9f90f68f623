"""The losses of `contrib.seq2seq`, and the plain parts of `contrib.legacy_seq2seq`."""

from collections.abc import Sequence
from typing import Any

import headrace.compat.v1 as tf

NAMES_ITS_NODES = True
_NOT_ZERO = 1e-12  # Added to a sum of weights that divides.


def _each_loss(function: Any, labels: Any, logits: Any) -> Any:
    return (function or tf.nn.sparse_softmax_cross_entropy_with_logits)(
        labels=labels, logits=logits
    )


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    *,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """The cross entropy of a batch of sequences, or its weighted mean along the axes named."""
    with tf.name_scope(name, "sequence_loss"):
        rows = tf.reshape(logits, [-1, tf.shape(logits)[2]])
        losses = _each_loss(softmax_loss_function, tf.reshape(targets, [-1]), rows)
        losses = tf.reshape(losses, tf.shape(targets)) * weights
        if not (axes := [0] * average_across_batch + [1] * average_across_timesteps):
            return losses
        return tf.div_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(weights, axes))


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """The cross entropy of each sequence, from lists with an item for each step."""
    with tf.name_scope(name, "sequence_loss_by_example"):
        steps = []
        for scores, labels, weight in zip(logits, targets, weights, strict=True):
            given = labels if softmax_loss_function else tf.reshape(labels, [-1])
            steps.append(_each_loss(softmax_loss_function, given, scores) * weight)
        total = tf.add_n(steps)
        return total / (tf.add_n(list(weights)) + _NOT_ZERO) if average_across_timesteps else total


def rnn_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    cell: Any,
    loop_function: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """Runs the cell on each input or, after the first, on `loop_function` of the last output."""
    outputs: list[Any] = []
    state = initial_state
    with tf.variable_scope(scope or "rnn_decoder") as opened:
        for step, x in enumerate(decoder_inputs):
            if step and loop_function:
                with tf.variable_scope("loop_function", reuse=True):
                    x = loop_function(outputs[-1], step)
            if step:
                opened.reuse_variables()
            output, state = cell(x, state)
            outputs.append(output)
    return outputs, state
