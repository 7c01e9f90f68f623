import itertools

import numpy as np

from tests.ops.table import Case, Gradient, Rejects, rand, values

LOGITS, LENGTHS = rand(9, 3, 4), [9, 5, 7]
SINGLE_SUMS = (2e-5, "TensorFlow adds probabilities in float32, whatever the dtype")
LOSS = Gradient(not_second_derivative="it is refused", objective=lambda tf, loss, gradient: loss)


def labels(*rows):
    indices = [(row, column) for row, each in enumerate(rows) for column in range(len(each))]
    return np.int64(indices).reshape(-1, 2), np.int32(list(itertools.chain(*rows)))


def loss(*inputs, **attrs):
    return Case("CTCLoss", LOGITS, *inputs, tolerance=SINGLE_SUMS, **{"gradient": LOSS} | attrs)


def beam(*inputs, **attrs):
    return Case("CTCBeamSearchDecoder", *inputs, tolerance=SINGLE_SUMS, **attrs)


def with_blank_last(tf, inputs, indices, labels, lengths):
    loss, gradient = tf.raw_ops.CTCLoss(
        inputs=tf.roll(inputs, -1, 2),
        labels_indices=indices,
        labels_values=labels - 1,
        sequence_length=lengths,
    )
    return loss, tf.roll(gradient, 1, 2)


TARGETS = labels([0, 1, 1, 2], [2], [1, 1, 0, 3, 7])

CASES = [
    Case("CTCGreedyDecoder", LOGITS, LENGTHS),
    Case("CTCGreedyDecoder", LOGITS, [9, 0, 4], merge_repeated=True, blank_index=1),
    Case("CTCGreedyDecoder", values([[[1, 1, 0]], [[0, np.nan, -1]], [[0, 2, np.nan]]]), [3]),
    Case("CTCGreedyDecoder", values([[[np.nan, 1, 0]]]), [1]),
    Case("CTCGreedyDecoder", rand(2, 1, 1), [2]),
    Rejects("CTCGreedyDecoder", LOGITS, [10, 1, 1], match="at most 9"),
    Rejects("CTCGreedyDecoder", LOGITS, LENGTHS, blank_index=4, match="blank_index"),
    Rejects("CTCGreedyDecoder", rand(0, 1, 3), [0], match="a step"),
    beam(LOGITS, LENGTHS, beam_width=1, top_paths=1),
    beam(LOGITS, [9, 0, 2], beam_width=100, top_paths=1),
    beam(rand(30, 8, 6), [30] * 8, beam_width=4, top_paths=4, merge_repeated=False),
    beam(rand(25, 4, 12, low=-1, high=1), [25] * 4, beam_width=20, top_paths=5),
    beam(values([[[0, -np.inf, 1]], [[-np.inf, 2, 0]]]), [2], beam_width=9, top_paths=2),
    Rejects("CTCBeamSearchDecoder", LOGITS, LENGTHS, beam_width=1, top_paths=2, match="width"),
    Rejects("CTCBeamSearchDecoder", LOGITS, [0, 1, 1], beam_width=2, top_paths=2, match="find 2"),
    loss(*TARGETS, LENGTHS),
    loss(*TARGETS, LENGTHS, preprocess_collapse_repeated=True),
    loss(*TARGETS, LENGTHS, ctc_merge_repeated=False),
    loss(*TARGETS, [4, 0, 3], ignore_longer_outputs_than_inputs=True),
    loss(*labels([3], [0], [1]), [2, 1, 1]),
    Rejects("CTCLoss", LOGITS, *TARGETS, [3, 5, 7], match="too few"),
    Rejects("CTCLoss", LOGITS, *TARGETS, [10, 5, 7], match="0 to 9"),
    Rejects("CTCLoss", LOGITS, *labels([0], [], [1]), LENGTHS, match="a label"),
    Rejects("CTCLoss", LOGITS, *labels([0], [3, 1], [1]), LENGTHS, match="padding last"),
    Rejects("CTCLoss", LOGITS, *labels([0], [-1], [1]), LENGTHS, match="padding last"),
    Rejects("CTCLoss", LOGITS, [[1, 0], [0, 0], [2, 0]], [0, 0, 0], LENGTHS, match="rise"),
    Case(
        "CTCLossV2",
        LOGITS,
        *labels([1, 2, 2], [3], [3, 1]),
        LENGTHS,
        oracle=with_blank_last,
        gradient=LOSS,
    ),
]
