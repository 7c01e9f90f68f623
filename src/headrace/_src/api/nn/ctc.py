"""Connectionist temporal classification: labelling sequences that are not aligned."""

from typing import Any

from headrace._src.api.idioms import cast, size_at, vector, widened
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor
from headrace._src.structures.sparse import SparseTensor


def _within(lengths: Any, width: Any) -> Tensor:
    return raw.Range(0, width, 1) < raw.ExpandDims(cast(lengths, dtypes.int32), 1)


def ctc_loss(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """Minus the log of the chance of each sequence of labels. `unique` is only a hint."""
    is_empty = None
    if isinstance(labels, SparseTensor):
        if blank_index is None:
            raise ValueError("blank_index must be given with sparse labels")
        places, values = labels.indices, labels.values
    else:
        labels = convert(labels)
        # The op wants a label in every row, so an empty row gets one, and is corrected below.
        lengths = cast(label_length, dtypes.int32)
        is_empty = raw.Equal(lengths, 0)
        labels = raw.SelectV2(is_empty[:, None], 0, raw.Pad(labels, [[0, 0], [0, 1]]))
        places = raw.Where(_within(raw.Maximum(lengths, 1), size_at(labels, 1)))
        values = raw.GatherNd(labels, places)
    logits = convert(logits)
    scores = widened(logits if logits_time_major else raw.Transpose(logits, [1, 0, 2]))
    # The op takes the last class for the blank.
    blank = cast(0 if blank_index is None else blank_index, dtypes.int32) % size_at(scores, 2)
    parts = scores[:, :, :blank], scores[:, :, blank + 1 :], scores[:, :, blank : blank + 1]
    values = cast(values, dtypes.int32)
    values = raw.SelectV2(values < blank, values, raw.Relu(values - 1))
    steps = cast(logit_length, dtypes.int32)
    scores = raw.ConcatV2(parts, 2)
    loss = raw.CTCLoss(scores, places, values, steps)[0]
    if is_empty is not None:
        blanks = raw.Transpose(raw.LogSoftmax(scores)[:, :, -1], [1, 0])
        silence = raw.Sum(raw.SelectV2(_within(steps, size_at(scores, 0)), blanks, 0), 1)
        loss = raw.SelectV2(is_empty, -silence, loss)
    return cast(loss, logits.dtype)


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True, blank_index: int | None = None
) -> tuple[list[SparseTensor], Tensor]:
    """The likeliest class at each step, less the blanks, and minus the sum of their logits."""
    *parts, scores = raw.CTCGreedyDecoder(
        inputs, sequence_length, merge_repeated=merge_repeated, blank_index=blank_index
    )
    return [SparseTensor(*parts)], scores


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """The likeliest sequences of labels, and the logs of their chances."""
    *parts, scores = raw.CTCBeamSearchDecoder(
        inputs, sequence_length, beam_width=beam_width, top_paths=top_paths, merge_repeated=False
    )
    return list(map(SparseTensor, *parts)), scores


def _packed(labels: Tensor, is_kept: Tensor, width: Any) -> Tensor:
    """The kept labels at the start of each row, and then zeros."""
    lengths = raw.Sum(cast(is_kept, dtypes.int32), 1)
    places = cast(raw.Where(_within(lengths, width)), dtypes.int32)
    values = raw.GatherNd(labels, raw.Where(is_kept))
    return raw.ScatterNd(places, values, vector([size_at(labels, 0), width]))


def collapse_repeated(labels: Any, seq_length: Any, name: str | None = None) -> Any:
    """Each row with runs of one label merged, and the new lengths."""
    labels, lengths = convert(labels), convert(seq_length)
    starts = raw.PadV2(raw.NotEqual(labels[:, 1:], labels[:, :-1]), [[0, 0], [1, 0]], True)
    is_kept = starts & _within(lengths, size_at(labels, 1))
    counts = raw.Sum(cast(is_kept, dtypes.int32), 1)
    return _packed(labels, is_kept, raw.Max(counts, 0)), cast(counts, lengths.dtype)


def ctc_unique_labels(labels: Any, name: str | None = None) -> list[Tensor]:
    """The distinct labels of each row, padded with zeros, and each label's place among them."""
    labels = cast(labels, dtypes.int64)
    width = shape_of(labels)[1]
    matches = cast(raw.Equal(labels[:, :, None], labels[:, None, :]), dtypes.int32)
    firsts = raw.ArgMax(matches, 2, output_type=dtypes.int32)
    is_first = raw.Equal(firsts, raw.Range(0, width, 1))
    places = raw.Cumsum(cast(is_first, dtypes.int32), 1, exclusive=True)
    return [_packed(labels, is_first, width), raw.GatherV2(places, firsts, 1, batch_dims=1)]
