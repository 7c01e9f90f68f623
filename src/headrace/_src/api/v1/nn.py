"""The layers that only TF1 has, or that meant something else there."""

from typing import Any

from headrace._src.api.idioms import size_at
from headrace._src.api.nn import activations, convolutions, ctc, embeddings, losses, sampled
from headrace._src.api.nn import dropout as dropping
from headrace._src.api.v1.spelling import either
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.structures.sparse import SparseTensor


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """The product of two matrices, plus a vector."""
    return activations.bias_add(raw.MatMul(x, weights), biases)


def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """The positive part of `xw_plus_b`."""
    return raw.Relu(xw_plus_b(x, weights, biases))


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """Keep each element with the chance `keep_prob`, or drop it with the chance `rate`."""
    rate = either("keep_prob", None if keep_prob is None else 1.0 - keep_prob, "rate", rate)
    if rate is None:
        raise ValueError("dropout needs a rate or a keep_prob")
    return dropping.dropout(x, rate, noise_shape, seed)


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    """The cross entropy, with gradients for both the labels and the logits."""
    axis = either("dim", dim, "axis", axis)
    return losses.softmax_cross_entropy_with_logits(labels, logits, -1 if axis is None else axis)


def softmax_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, dim: Any = -1, name: str | None = None, axis: Any = None
) -> Tensor:
    """The cross entropy, with no gradient for the labels."""
    if labels is None or logits is None:
        raise ValueError("both labels and logits must be given")
    axis = either("dim", None if dim == -1 else dim, "axis", axis)
    return softmax_cross_entropy_with_logits_v2(raw.StopGradient(labels), logits, axis)


def _table(params: Any, strategy: str) -> Any:
    """Shards that were dealt rows in turn ("mod") become one table; "div" is TF2's own way."""
    if not isinstance(params, list | tuple) or len(params) < 2 or strategy == "div":
        return params
    if strategy != "mod":
        raise ValueError(f"partition_strategy must be 'mod' or 'div', got {strategy!r}")
    shards, count = list(map(convert, params)), len(params)
    rows = [raw.Range(0, size_at(x, 0), 1) * count + first for first, x in enumerate(shards)]
    return raw.DynamicStitch(rows, shards)


def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Any:
    """The row for each id. A list of tables is one table, dealt out as the strategy says."""
    return embeddings.embedding_lookup(_table(params, partition_strategy), ids, max_norm)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: Any = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """The weighted "sum", "mean" or "sqrtn" of the embeddings for each row of ids."""
    table = _table(params, partition_strategy)
    return embeddings.embedding_lookup_sparse(table, sp_ids, sp_weights, combiner, max_norm)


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
    partition_strategy: str = "mod",
    name: str = "nce_loss",
) -> Tensor:
    """The loss of telling true classes from sampled noise, one at a time."""
    layer = (_table(each, partition_strategy) for each in (weights, biases))
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    return sampled.nce_loss(next(layer), next(layer), labels, inputs, *sampling)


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
    partition_strategy: str = "mod",
    name: str = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """The softmax cross entropy over the true classes and a sample of the rest."""
    layer = (_table(each, partition_strategy) for each in (weights, biases))
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    return sampled.sampled_softmax_loss(next(layer), next(layer), labels, inputs, *sampling, seed)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalised images, and the running mean and variance."""
    if (not is_training or exponential_avg_factor != 1.0) and (mean is None or variance is None):
        raise ValueError("mean and variance are needed unless the batch alone gives them")
    moments = [convert([], dtypes.float32) if each is None else each for each in (mean, variance)]
    results = raw.FusedBatchNormV3(
        x,
        scale,
        offset,
        *moments,
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
    )
    return results[0], results[1], results[2]


def dilation2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """The largest sum of a pixel and the filter in each window."""
    filters = either("filter", filter, "filters", filters)
    rates = either("rates", rates, "dilations", dilations)
    return convolutions.dilation2d(input, filters, strides, padding, "NHWC", rates)


def erosion2d(
    value: Any, kernel: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """The smallest difference of a pixel and the filter in each window."""
    return convolutions.erosion2d(value, kernel, strides, padding, "NHWC", rates)


def ctc_loss(
    labels: Any,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: Any = None,
) -> Tensor:
    """The CTC loss for sparse labels. The last class is the blank."""
    if not isinstance(labels, SparseTensor):
        raise TypeError(f"labels must be a SparseTensor, got {type(labels).__name__}")
    logits = either("inputs", inputs, "logits", logits)
    return raw.CTCLoss(
        logits if time_major else raw.Transpose(logits, [1, 0, 2]),
        labels.indices,
        labels.values,
        sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )[0]


def ctc_beam_search_decoder(
    inputs: Any,
    sequence_length: Any,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Tensor]:
    """The likeliest label sequences, and their log probabilities."""
    *parts, scores = raw.CTCBeamSearchDecoder(
        inputs,
        sequence_length,
        beam_width=beam_width,
        top_paths=top_paths,
        merge_repeated=merge_repeated,
    )
    return list(map(SparseTensor, *parts)), scores


def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any = None,
    out_backprop: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """The gradient of conv2d for its input."""
    filters = either("filter", filter, "filters", filters)
    settings = strides, padding, data_format, dilations
    return convolutions.conv2d_transpose(out_backprop, filters, input_sizes, *settings)


def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> Tensor:
    """The gradient of conv2d for its filter."""
    attrs = convolutions._attrs(2, strides, padding, data_format, dilations)
    return raw.Conv2DBackpropFilter(input, filter_sizes, out_backprop, **attrs)


def depthwise_conv2d_native(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> Tensor:
    """Correlate each channel with its own filters."""
    return convolutions.depthwise_conv2d(input, filter, strides, padding, data_format, dilations)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = "mean",
    default_id: Any = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: Any = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """As `embedding_lookup_sparse`, less negative ids. An empty row gets zeros or `default_id`."""
    table, rest = _table(embedding_weights, partition_strategy), (combiner, default_id, max_norm)
    return embeddings.safe_embedding_lookup_sparse(table, sparse_ids, sparse_weights, *rest)


def ctc_loss_v2(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """The CTC loss for dense or sparse labels, as TF2 has it."""
    lengths = label_length, logit_length
    return ctc.ctc_loss(labels, logits, *lengths, logits_time_major, unique, blank_index)
