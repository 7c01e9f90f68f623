"""Connectionist temporal classification: its loss, and decoders. Logits are time, batch, class."""

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.base.errors import failed_precondition
from headrace._src.opkit import (
    Array,
    Dimensions,
    Shape,
    Spec,
    dtypes,
    invalid,
    op,
    raw,
    unimplemented,
)
from headrace._src.opkit.recurrence import check_lengths
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import WIDE_FLOATS

_FLOAT_32 = WIDE_FLOATS.default(dtypes.float32)
_NEVER = -math.inf


def _logit_dims(inputs: Spec, sequence_length: Spec) -> Dimensions:
    steps, batch, classes = inputs.dims(3, "inputs")
    if 0 in (steps, classes):
        raise invalid(f"inputs must have a step and a class, got {steps} and {classes}")
    return (
        steps,
        merge(batch, sequence_length.dims(1, "sequence_length")[0], "the batch sizes"),
        classes,
    )


def _check_decoded_lengths(lengths: Array, steps: int) -> None:
    if (longest := lengths.max(initial=0)) > steps:
        raise failed_precondition(f"each sequence's length must be at most {steps}, got {longest}")


def _log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _packed_left(counts: Array) -> tuple[Array, list[int]]:
    """The indices and shape of a sparse matrix whose rows start with so many elements."""
    longest = int(counts.max(initial=0))
    return np.argwhere(np.arange(longest) < counts[:, None]), [len(counts), longest]


@op(
    "inputs: T, sequence_length: int32 -> decoded_indices: int64, decoded_values: int64, "
    "decoded_shape: int64, log_probability: T",
    T=_FLOAT_32,
)
def CTCGreedyDecoder(
    inputs: Array, sequence_length: Array, *, merge_repeated: bool = False, blank_index: int = -1
) -> tuple[Any, ...]:
    """The best class at each step. Despite its name, the score is minus the sum of their logits."""
    _check_decoded_lengths(sequence_length, len(inputs))
    logits = inputs.swapaxes(0, 1)
    best = logits.max(2)
    if np.isnan(best).any():  # A NaN never beats another logit, nor is beaten as the first.
        logits = np.concatenate([logits[..., :1], np.fmax(logits[..., 1:], _NEVER)], 2)
        best = logits.max(2)
    classes = logits.argmax(2)
    within = np.arange(len(inputs)) < sequence_length[:, None]
    kept = within & (classes != blank_index % inputs.shape[2])
    if merge_repeated:
        kept[:, 1:] &= classes[:, 1:] != classes[:, :-1]
    indices, shape = _packed_left(kept.sum(1))
    return indices, classes[kept], shape, -best.sum(1, where=within, keepdims=True)


@CTCGreedyDecoder.shape
def _greedy_shape(inputs: Spec, sequence_length: Spec, *, blank_index: int) -> tuple[Shape, ...]:
    _, batch, classes = _logit_dims(inputs, sequence_length)
    if classes is not None and not -classes <= blank_index < classes:
        raise invalid(f"blank_index must be in [{-classes}, {classes}), got {blank_index}")
    return (None, 2), (None,), (2,), (batch, 1)


def _log_add(first: float, second: float) -> float:
    low, high = (first, second) if first < second else (second, first)
    return high if low == _NEVER else high + math.log1p(math.exp(low - high))


class _Prefix:
    """A labelling, and the log probabilities of its paths: all, and those that end either way."""

    __slots__ = ("children", "in_blank", "in_label", "label", "parent", "total")

    def __init__(self, parent: "_Prefix | None", label: int) -> None:
        self.parent, self.label = parent, label
        self.children: dict[int, _Prefix] = {}
        self.total = self.in_blank = self.in_label = _NEVER

    def labels(self, merge_repeated: bool) -> list[int]:
        found, prefix = [], self
        while prefix.parent:
            found.append(prefix.label)
            prefix = prefix.parent
        return (
            [label for label, _ in itertools.groupby(found[::-1])]
            if merge_repeated
            else found[::-1]
        )


def _advance(
    beam: list[_Prefix], scores: list[float], ranked: list[int], width: int
) -> list[_Prefix]:
    """The beam after one more step, best first. `ranked` has the labels by falling score.

    The result depends on the order in which prefixes enter and leave, so that is TensorFlow's.
    """
    before = {prefix: (prefix.total, prefix.in_blank) for prefix in beam}
    rivals: dict[_Prefix | None, list[int]] = {}
    for prefix in beam:
        if parent := prefix.parent:
            rivals.setdefault(parent, []).append(prefix.label)
            if parent.total != _NEVER:
                inflow = before[parent][prefix.label == parent.label]
                prefix.in_label = _log_add(prefix.in_label, inflow)
            prefix.in_label += scores[prefix.label]
        prefix.in_blank = before[prefix][0] + scores[-1]
        prefix.total = _log_add(prefix.in_blank, prefix.in_label)
    arrival = itertools.count(0, -1)  # Among equals, the latest to come is the first to go.
    heap = [(prefix.total, next(arrival), prefix) for prefix in beam]
    heapq.heapify(heap)
    floor = heap[0][0] if len(heap) == width else _NEVER
    for prefix in beam:
        total, in_blank = before[prefix]
        if not total > floor:
            continue
        labels = set(rivals.get(prefix, ()))
        for label in ranked:
            if not total + scores[label] > floor:
                break
            labels.add(label)
        for label in sorted(labels):
            child = prefix.children.get(label)
            if child and child.total != _NEVER:
                continue
            score = (in_blank if label == prefix.label else total) + scores[label]
            if not score > floor:
                if child:  # It left the beam in this step and failed to return: it grows no more.
                    before[child] = _NEVER, _NEVER
                continue
            child = prefix.children[label] = child or _Prefix(prefix, label)
            child.in_blank, child.in_label, child.total = _NEVER, score, score
            heapq.heappush(heap, (score, next(arrival), child))
            if len(heap) > width:
                heapq.heappop(heap)[2].total = _NEVER
            floor = heap[0][0] if len(heap) == width else _NEVER
    return [prefix for _, _, prefix in sorted(heap, reverse=True)]


def _beam_search(logits: Array, width: int) -> list[_Prefix]:
    root = _Prefix(None, -1)
    root.total = root.in_blank = 0.0
    beam, scores = [root], _log_softmax(logits)
    for row, ranked in zip(scores.tolist(), np.argsort(-scores[:, :-1]).tolist(), strict=True):
        beam = _advance(beam, row, ranked, width)
    return beam


@op(
    "inputs: T, sequence_length: int32 -> decoded_indices: top_paths * int64, "
    "decoded_values: top_paths * int64, decoded_shape: top_paths * int64, log_probability: T",
    T=_FLOAT_32,
)
def CTCBeamSearchDecoder(
    inputs: Array,
    sequence_length: Array,
    *,
    beam_width: int,
    top_paths: int,
    merge_repeated: bool = True,
) -> tuple[Any, ...]:
    """The likeliest labellings. The last class is the blank."""
    _check_decoded_lengths(sequence_length, len(inputs))
    beams = []
    for row, length in enumerate(sequence_length.tolist()):
        beams.append(_beam_search(inputs[: max(length, 0), row], beam_width))
        if len(beams[-1]) < top_paths:
            raise invalid(f"the search must find {top_paths} paths, got {len(beams[-1])}")
    indices, values, shapes = [], [], []
    for rank in range(top_paths):
        paths = [beam[rank].labels(merge_repeated) for beam in beams]
        places, shape = _packed_left(np.array(list(map(len, paths)), np.int64))
        indices.append(places)
        shapes.append(shape)
        values.append(list(itertools.chain(*paths)))
    totals = [[prefix.total for prefix in beam[:top_paths]] for beam in beams]
    return indices, values, shapes, np.reshape(totals, (-1, top_paths))


@CTCBeamSearchDecoder.shape
def _beam_shape(
    inputs: Spec, sequence_length: Spec, *, beam_width: int, top_paths: int
) -> tuple[Any, ...]:
    if not 1 <= top_paths <= beam_width:
        raise invalid(f"top_paths must be from 1 to the beam width, {beam_width}; got {top_paths}")
    batch = _logit_dims(inputs, sequence_length)[1]
    return [(None, 2)] * top_paths, [(None,)] * top_paths, [(2,)] * top_paths, (batch, top_paths)


def _label_rows(indices: Array, values: Array, batch: int) -> list[Array]:
    if len(indices):
        rows, columns = np.diff(indices, axis=0).T
        if indices.min() < 0 or ((rows < 0) | ((rows == 0) & (columns <= 0))).any():
            raise invalid("the labels' indices must rise from 0 or more, without repeats")
        if indices[-1, 0] >= batch:
            raise invalid(f"the labels must be for {batch} sequences, got row {indices[-1, 0]}")
    edges = indices[:, 0].searchsorted(np.arange(batch + 1))
    return [values[start:end] for start, end in itertools.pairwise(edges)]


def _path_sums(emitted: Array, states: Array, blank: int, merge_repeated: bool) -> Array:
    """For each step and state, the log probability of arriving, before that step's own class."""
    is_label = states != blank
    stay = np.where(is_label & (not merge_repeated), _NEVER, 0)
    skip = np.where(is_label & ((states != np.roll(states, 2)) | (not merge_repeated)), 0, _NEVER)
    sums = np.full(emitted.shape, _NEVER)
    sums[0, :2] = 0
    padded = np.full(len(states) + 2, _NEVER)
    for step in range(1, len(sums)):
        np.add(sums[step - 1], emitted[step - 1], out=padded[2:])
        np.logaddexp(
            np.logaddexp(padded[2:] + stay, padded[1:-1]), padded[:-2] + skip, out=sums[step]
        )
    return sums


def _sequence_loss(
    logits: Array, labels: Array, blank: int, merge_repeated: bool
) -> tuple[Any, Array]:
    """The forward-backward algorithm. A state is a label, or one of the blanks around them."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    limits.check_tensor_size((len(logits), len(states)), 8)
    scores = _log_softmax(logits)
    emitted = scores[:, states]
    backward = _path_sums(emitted[::-1, ::-1], states[::-1], blank, merge_repeated)[::-1, ::-1]
    through = _path_sums(emitted, states, blank, merge_repeated) + emitted + backward
    likelihood, gradient = np.logaddexp.reduce(through[0]), np.exp(scores)
    if likelihood != _NEVER:
        np.subtract.at(gradient.T, states, np.exp(through - likelihood).T)
    return -likelihood, gradient


def _batch_loss(
    inputs: Array, targets: Sequence[Array], lengths: Array, blank: int, merge_repeated: bool
) -> tuple[Array, Array]:
    loss, gradient = np.zeros(len(targets)), np.zeros(inputs.shape, inputs.dtype)
    for row, (labels, length) in enumerate(zip(targets, lengths.tolist(), strict=True)):
        if length:
            loss[row], gradient[:length, row] = _sequence_loss(
                inputs[:length, row], labels, blank, merge_repeated
            )
    return loss, gradient


def _target(labels: Array, blank: int, collapse: bool) -> Array:
    """The labels up to any padding, which is the blank or above."""
    count = np.count_nonzero(labels < blank)
    if not ((labels[:count] >= 0) & (labels[:count] < blank)).all():
        raise invalid(
            f"labels must be in [0, {blank}), with any padding last; got {labels.tolist()}"
        )
    labels = labels[:count]
    return labels[np.diff(labels, prepend=-1) != 0] if collapse else labels


_LABELS = "labels_indices: int64, labels_values: int32, sequence_length: int32"


@op(f"inputs: T, {_LABELS} -> loss: T, gradient: T", T=_FLOAT_32)
def CTCLoss(
    inputs: Array,
    labels_indices: Array,
    labels_values: Array,
    sequence_length: Array,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Array, Array]:
    """The last class is the blank. Labels that no path can spell give an infinite loss."""
    check_lengths(sequence_length, len(inputs), "each sequence's length")
    rows, blank = _label_rows(labels_indices, labels_values, inputs.shape[1]), inputs.shape[2] - 1
    counts = np.array(list(map(len, rows)))
    if not counts.all():
        raise invalid(f"each sequence must have a label, got none for sequence {counts.argmin()}")
    if (too_long := counts > sequence_length).any() and not ignore_longer_outputs_than_inputs:
        raise invalid(
            f"each label needs a step, got too few in sequence {too_long.argmax()}; "
            "ignore_longer_outputs_than_inputs skips such sequences"
        )
    targets = [_target(labels, blank, preprocess_collapse_repeated) for labels in rows]
    lengths = np.where(too_long, 0, sequence_length)
    return _batch_loss(inputs, targets, lengths, blank, ctc_merge_repeated)


@op(f"inputs: float32, {_LABELS} -> loss: float32, gradient: float32")
def CTCLossV2(
    inputs: Array,
    labels_indices: Array,
    labels_values: Array,
    sequence_length: Array,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Array, Array]:
    """The form that TensorFlow runs through cuDNN: the first class is the blank."""
    check_lengths(sequence_length, len(inputs), "each sequence's length")
    if (outside := (labels_values < 1) | (labels_values >= inputs.shape[2])).any():
        raise invalid(f"labels must be in [1, {inputs.shape[2]}), got {labels_values[outside][0]}")
    rows = _label_rows(labels_indices, labels_values, inputs.shape[1])
    return _batch_loss(inputs, rows, sequence_length, 0, merge_repeated=True)


@CTCLossV2.check
def _defaults_only(
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> None:
    if preprocess_collapse_repeated or ignore_longer_outputs_than_inputs or not ctc_merge_repeated:
        raise unimplemented("the attributes must keep their defaults, as cuDNN has no other mode")


@CTCLoss.shape
@CTCLossV2.shape
def _loss_shape(
    inputs: Spec, labels_indices: Spec, labels_values: Spec, sequence_length: Spec
) -> tuple[Shape, Shape]:
    count, rank = labels_indices.dims(2, "labels_indices")
    merge(rank, 2, "the labels' rank and 2")
    merge(count, labels_values.dims(1, "labels_values")[0], "the counts of indices and labels")
    shape = _logit_dims(inputs, sequence_length)
    return shape[1:2], shape


@CTCLoss.gradient("inputs")
@CTCLossV2.gradient("inputs")
def _loss_gradient(grad: Any, gradient: Any) -> Any:
    message = "the CTC loss has no second derivative"
    return raw.ExpandDims(grad, -1) * raw.PreventGradient(gradient, message=message)


CTCGreedyDecoder.no_gradient()
CTCBeamSearchDecoder.no_gradient()
