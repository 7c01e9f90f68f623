"""Losses over very many classes, which score only the true ones and a sample of the rest."""

from typing import Any

from headrace._src.api.idioms import cast
from headrace._src.api.nn import losses
from headrace._src.api.nn.embeddings import embedding_lookup
from headrace._src.api.random.candidates import (
    compute_accidental_hits,
    log_uniform_candidate_sampler,
)
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor


def _targets_and_logits(
    layer: tuple[Any, Any],
    labels: Any,
    inputs: Any,
    sampling: tuple[int, int, int],
    sampled_values: Any,
    hide_hits: bool,
    seed: int | None,
) -> tuple[Tensor, Tensor]:
    """A column for each true class and then each sample, less the log of its expected count."""
    x, labels, (num_true, num_sampled, num_classes) = (
        convert(inputs),
        cast(labels, dtypes.int64),
        sampling,
    )
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(
            labels, num_true, num_sampled, True, num_classes, seed
        )
    samples, true_counts, sampled_counts = map(raw.StopGradient, sampled_values)
    labels, samples = raw.Reshape(labels, [-1, num_true]), cast(samples, dtypes.int64)
    weights, biases = (cast(embedding_lookup(each, labels), x.dtype) for each in layer)
    true = raw.Sum(x[:, None] * weights, -1) + raw.Reshape(biases, [-1, num_true])
    weights, biases = (cast(embedding_lookup(each, samples), x.dtype) for each in layer)
    false = raw.MatMul(x, weights, transpose_b=True) + biases
    if hide_hits:
        rows, columns, lowest = compute_accidental_hits(labels, samples, num_true)
        places = raw.Pack([rows, cast(columns, dtypes.int32)], axis=1)
        false += raw.TensorScatterUpdate(raw.ZerosLike(false), places, cast(lowest, x.dtype))
    true -= cast(raw.Log(true_counts), x.dtype)
    false -= cast(raw.Log(sampled_counts), x.dtype)
    targets = [raw.Fill(shape_of(true), convert(1 / num_true, x.dtype)), raw.ZerosLike(false)]
    return raw.ConcatV2(targets, 1), raw.ConcatV2([true, false], 1)


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: str = "nce_loss",
) -> Tensor:
    """The loss of telling true classes from sampled noise, one at a time."""
    sampling = num_true, num_sampled, num_classes
    scored = _targets_and_logits(
        (weights, biases), labels, inputs, sampling, sampled_values, remove_accidental_hits, None
    )
    return raw.Sum(losses.sigmoid_cross_entropy_with_logits(*scored), 1)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str = "sampled_softmax_loss",
) -> Tensor:
    """The softmax cross entropy over the true classes and a sample of the rest."""
    sampling = num_true, num_sampled, num_classes
    scored = _targets_and_logits(
        (weights, biases), labels, inputs, sampling, sampled_values, remove_accidental_hits, seed
    )
    return losses.softmax_cross_entropy_with_logits(*scored)
