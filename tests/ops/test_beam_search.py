"""GatherTree, which today's TensorFlow lacks. TensorFlow 1.15 gave the figures."""

import numpy as np
import pytest

import headrace as tf


def gathered(parents_from=0):
    draw = np.random.RandomState(1).randint
    return tf.raw_ops.GatherTree(
        step_ids=np.int32(draw(0, 6, (5, 3, 2))),
        parent_ids=np.int32(draw(0, 2, (5, 3, 2))) + parents_from,
        max_sequence_lengths=[5, 3, 0],
        end_token=5,
    )


def test_beams_are_traced_back_and_filled_up_with_the_end():
    wanted = [[3, 3, 4, 4, 5, 5], [5, 5, 1, 1, 5, 5], [5, 5, 2, 4, 5, 5], [5] * 6, [5] * 6]
    assert gathered().numpy().reshape(5, 6).tolist() == wanted


def test_a_parent_outside_the_beam_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="parents"):
        gathered(parents_from=2)
