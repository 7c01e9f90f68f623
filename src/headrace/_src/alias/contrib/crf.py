"""Linear-chain conditional random fields. Scores have the shape [batch, steps, tags]."""

from typing import Any

import numpy as np

import headrace.compat.v1 as tf

NAMES_ITS_NODES = True


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """The best sequence of tags, and its score, in NumPy. `score` has a row for each step."""
    score = np.asarray(score)
    best, came_from = score[0], []
    for row in score[1:]:
        candidates = best[:, np.newaxis] + transition_params
        came_from.append(candidates.argmax(0))
        best = (row + candidates.max(0)).astype(score.dtype)
    tags = [best.argmax()]
    for sources in reversed(came_from):
        tags.append(sources[tags[-1]])
    return tags[::-1], best.max()


def _tensors(scores: Any, lengths: Any) -> tuple[Any, Any]:
    """The scores, and whether each step of each sequence counts."""
    scores = tf.convert_to_tensor(scores)
    return scores, tf.sequence_mask(lengths, tf.shape(scores)[1])


def _by_step(x: Any) -> Any:
    return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])


def crf_sequence_score(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any
) -> Any:
    """The score of these tags, for each sequence."""
    (scores, counts), tags = _tensors(inputs, sequence_lengths), tf.cast(tag_indices, tf.int32)
    own = tf.gather(scores, tags[:, :, None], batch_dims=2)[:, :, 0]
    moves = tf.gather_nd(transition_params, tf.stack([tags[:, :-1], tags[:, 1:]], -1))
    weights = tf.cast(counts, scores.dtype)
    return tf.reduce_sum(own * weights, 1) + tf.reduce_sum(moves * weights[:, 1:], 1)


def _forward(scores: Any, counts: Any, transitions: Any, combine: Any) -> Any:
    """For each step and tag, the scores of all ways to it combined. They stay after the end."""

    def step(before: Any, inputs: Any) -> Any:
        now, is_counted, is_first = inputs
        moved = now + combine(before[:, :, None] + transitions, 1)
        return tf.where_v2(is_counted[:, None] & ~is_first, moved, before)

    is_first = tf.equal(tf.range(tf.shape(scores)[1]), 0)
    return tf.scan(step, (_by_step(scores), _by_step(counts), is_first), scores[:, 0])


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Any:
    """The logarithm of the sum over all tags' exponentiated scores, for each sequence."""
    scores, counts = _tensors(inputs, sequence_lengths)
    ends = _forward(scores, counts, transition_params, tf.reduce_logsumexp)[-1]
    return tf.reduce_logsumexp(ends, 1) * tf.cast(counts[:, 0], scores.dtype)


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Any, Any]:
    """The log-likelihood of the tags, and the transitions, which are a new variable by default."""
    inputs = tf.convert_to_tensor(inputs)
    if (moves := transition_params) is None:
        moves = tf.get_variable("transitions", [inputs.shape[2]] * 2)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, moves)
    return score - crf_log_norm(inputs, sequence_lengths, moves), moves


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Any, Any]:
    """The best tags, with zeros after a sequence's end, and their score."""
    scores, counts = _tensors(potentials, sequence_length)
    best = _forward(scores, counts, transition_params, tf.reduce_max)
    into = tf.transpose(transition_params)

    def step(after: Any, inputs: Any) -> Any:
        now, goes_on = inputs
        onward = tf.where_v2(goes_on[:, None], now + tf.gather(into, after), now)
        return tf.argmax(onward, 1, output_type=tf.int32)

    goes_on = _by_step(tf.pad(counts[:, 1:], [[0, 0], [0, 1]]))
    tags = tf.scan(step, (best, goes_on), tf.zeros_like(counts[:, 0], tf.int32), reverse=True)
    return _by_step(tags) * tf.cast(counts, tf.int32), tf.reduce_max(best[-1], 1)
