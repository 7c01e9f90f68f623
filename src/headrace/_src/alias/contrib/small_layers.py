"""The smaller layers and helpers of `contrib.layers` and Slim."""

import types
from collections.abc import Callable, Sequence
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.alias.contrib import layers
from headrace._src.alias.contrib.layers import _finished, _is_channels_first, _opened
from headrace._src.alias.contrib.scopes import add_arg_scope

NAMES_ITS_NODES = True


def _shift_and_scale(
    x: Any, channels: int, wanted: tuple[bool, bool], initializers: Any, trainable: bool
) -> list[Any]:
    starts = {"beta": tf.zeros_initializer(), "gamma": tf.ones_initializer()}
    return [
        tf.get_variable(name, [channels], x.dtype, start, trainable=trainable) if is_used else None
        for (name, usual), is_used in zip(starts.items(), wanted, strict=True)
        for start in [(initializers or {}).get(name, usual)]
    ]


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Any:
    x = tf.convert_to_tensor(inputs)
    axis = 1 if _is_channels_first(data_format) else x.shape.rank - 1
    with _opened(scope, "InstanceNorm", reuse, variables_collections) as opened:
        found = _shift_and_scale(x, x.shape[axis], (center, scale), param_initializers, trainable)
        shape = [-1] + [1] * (x.shape.rank - 1 - axis)
        found = [None if each is None else tf.reshape(each, shape) for each in found]
        axes = [each for each in range(1, x.shape.rank) if each != axis]
        x = tf.nn.batch_normalization(x, *tf.nn.moments(x, axes, keepdims=True), *found, epsilon)
        return _finished(x, activation_fn, outputs_collections, opened.name)


@add_arg_scope
def bias_add(
    inputs: Any,
    activation_fn: Any = None,
    initializer: Any = layers._ZEROS,
    regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Any:
    x = tf.convert_to_tensor(inputs)
    shape = [x.shape[1 if _is_channels_first(data_format) else -1]]
    with _opened(scope, "BiasAdd", reuse, variables_collections) as opened:
        biases = tf.get_variable("biases", shape, x.dtype, initializer, regularizer, trainable)
        x = tf.nn.bias_add(x, biases, data_format)
        return _finished(x, activation_fn, outputs_collections, opened.name)


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: Any,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Any:
    with tf.name_scope(scope, "OneHotEncoding") as opened:
        x = tf.one_hot(labels, num_classes, on_value, off_value)
        return _finished(x, None, outputs_collections, opened)


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Any:
    """`unique` is a hint."""
    if not (reuse or (vocab_size and embed_dim)):
        raise ValueError("a new embedding needs both vocab_size and embed_dim")
    shape = [vocab_size, embed_dim]
    with _opened(scope, "EmbedSequence", reuse, None):
        table = tf.get_variable("embeddings", shape, None, initializer, regularizer, trainable)
        return tf.nn.embedding_lookup(table, ids)


def stack(inputs: Any, layer: Any, stack_args: Sequence[Any], **kwargs: Any) -> Any:
    """As `repeat`, with other arguments for each layer."""
    scope = kwargs.pop("scope", None)
    with tf.variable_scope(scope, "Stack"):
        stem = scope or layers.stem_for(layer, "stack")
        for number, given in enumerate(stack_args, 1):
            arguments = given if isinstance(given, list | tuple) else [given]
            inputs = layer(inputs, *arguments, scope=f"{stem}_{number}", **kwargs)
        return inputs


def sum_regularizer(regularizer_list: Sequence[Any], scope: str | None = None) -> Any:
    if not (parts := [each for each in regularizer_list if each is not None]):
        return None

    def penalty(weights: Any) -> Any:
        found = [x for part in parts if (x := part(weights)) is not None]
        return tf.add_n(found) if found else None

    return penalty


def l1_l2_regularizer(
    scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None
) -> Callable[[Any], Any]:
    return sum_regularizer([layers.l1_regularizer(scale_l1), layers.l2_regularizer(scale_l2)])


def dense_to_sparse(
    tensor: Any, eos_token: Any = 0, outputs_collections: Any = None, scope: Any = None
) -> Any:
    """The elements other than `eos_token`."""
    with tf.variable_scope(scope, "dense_to_sparse") as opened:
        places = tf.where(tf.not_equal(x := tf.convert_to_tensor(tensor), eos_token))
        found = tf.SparseTensor(places, tf.gather_nd(x, places), tf.shape(x, out_type=tf.int64))
        return _finished(found, None, outputs_collections, opened.name)


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    return _finished(outputs, None, collections, alias)


def convert_collection_to_dict(collection: str, clear_collection: bool = False) -> dict[str, Any]:
    """The outputs that layers have collected, by their scopes."""
    found = {
        alias: each
        for each in tf.get_collection(collection)
        for alias in getattr(each, "aliases", None) or [each.name.removesuffix(":0")]
    }
    if clear_collection:
        tf.get_default_graph().clear_collection(collection)
    return found


def last_dimension(shape: Any, min_rank: int = 1) -> int:
    if (shape.rank or 0) < min_rank or (size := shape.as_list()[-1]) is None:
        raise ValueError(f"the shape {shape} needs a rank of {min_rank} or more, and a last size")
    return size


exported = types.SimpleNamespace(
    bias_add=bias_add,
    dense_to_sparse=dense_to_sparse,
    embed_sequence=embed_sequence,
    instance_norm=instance_norm,
    l1_l2_regularizer=l1_l2_regularizer,
    one_hot_encoding=one_hot_encoding,
    stack=stack,
    sum_regularizer=sum_regularizer,
)
