"""`contrib.layers`, which Slim has too: TF1's layers with other defaults and names of variables."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.alias.contrib.scopes import add_arg_scope
from headrace._src.base.errors import unimplemented

NAMES_ITS_NODES = True
_RENAMED = {"kernel": "weights", "bias": "biases"}
_RENAMED |= {"depthwise_kernel": "depthwise_weights", "pointwise_kernel": "pointwise_weights"}
_ZEROS = tf.zeros_initializer()


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = tf.float32,
) -> Any:
    """Random values whose variance is `factor` over the number of connections."""
    if uniform:
        return tf.variance_scaling_initializer(factor, mode.lower(), "uniform", seed, dtype)
    # It makes up for the truncation with 1.3, where the later initialiser has the exact figure.
    scale = factor * 1.3 * 0.87962566103423978**2
    return tf.variance_scaling_initializer(scale, mode.lower(), "truncated_normal", seed, dtype)


def xavier_initializer(uniform: bool = True, seed: Any = None, dtype: Any = tf.float32) -> Any:
    """Glorot's initialiser."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


_XAVIER = xavier_initializer()


def _regularizer(scale: Any, penalty: Callable[[Any], Any]) -> Callable[[Any], Any]:
    is_number = isinstance(scale, int | float)
    if isinstance(scale, int) or (is_number and scale < 0):
        raise ValueError(f"the scale must be a float of at least 0, got {scale!r}")
    return lambda weights: None if is_number and not scale else penalty(weights) * scale


def l1_regularizer(scale: Any, scope: str | None = None) -> Callable[[Any], Any]:
    return _regularizer(scale, lambda weights: tf.reduce_sum(tf.abs(weights)))


def l2_regularizer(scale: Any, scope: str | None = None) -> Callable[[Any], Any]:
    return _regularizer(scale, tf.nn.l2_loss)


def apply_regularization(regularizer: Callable[[Any], Any], weights_list: Any = None) -> Any:
    """The sum of the penalties, which joins the graph's regularisation losses."""
    if not (weights := weights_list or tf.get_collection(tf.GraphKeys.WEIGHTS)):
        raise ValueError("there are no weights to regularise")
    found = [regularizer(each) for each in weights]
    total = tf.add_n([tf.constant(0.0) if each is None else each for each in found])
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, total)
    return total


def _listed(collections: Any) -> list[Any]:
    return [collections] if isinstance(collections, str) else list(collections or ())


@contextlib.contextmanager
def _opened(
    scope: Any, default_name: str, reuse: Any, collections: Any, trainable: bool = True
) -> Iterator[Any]:
    """A variable scope in which a layer's variables get contrib's names and collections."""

    def getter(get: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        stem, slash, last = name.rpartition("/")
        last = _RENAMED.get(last, last)
        variable = get(
            stem + slash + last, *args, **kwargs | ({} if trainable else {"trainable": False})
        )
        wanted = collections.get(last) if isinstance(collections, dict) else collections
        for key in [tf.GraphKeys.MODEL_VARIABLES, *_listed(wanted)]:
            if not any(each is variable for each in tf.get_collection_ref(key)):
                tf.add_to_collection(key, variable)
        return variable

    with tf.variable_scope(scope, default_name, reuse=reuse, custom_getter=getter) as opened:
        yield opened


def _finished(x: Any, activation: Any, collections: Any, alias: str) -> Any:
    x = x if activation is None else activation(x)
    if collections:
        x.aliases = [*getattr(x, "aliases", ()), alias.removesuffix("/")]
        tf.add_to_collections(collections, x)
    return x


def _is_channels_first(data_format: str | None) -> bool:
    if data_format not in (None, "NWC", "NHWC", "NDHWC", "NCW", "NCHW", "NCDHW"):
        raise ValueError(f"data_format must be such as NHWC or NCHW, got {data_format!r}")
    return data_format is not None and data_format[1] == "C"


def _window(kernel_size: Any, stride: Any, padding: str, data_format: str | None) -> list[Any]:
    order = "channels_first" if _is_channels_first(data_format) else "channels_last"
    return [kernel_size, stride, padding.lower(), order]


def _weighted(
    make: Callable[..., Any],
    default_name: str,
    inputs: Any,
    activation_fn: Any = tf.nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    """What the layers with a kernel share, from their `activation_fn` on."""
    with _opened(scope, default_name, reuse, variables_collections) as opened:
        x = make(
            use_bias=bool(biases_initializer and not normalizer_fn),
            kernel_initializer=weights_initializer,
            kernel_regularizer=weights_regularizer,
            bias_initializer=biases_initializer,
            bias_regularizer=biases_regularizer,
            trainable=trainable,
            name=opened.name,
            _scope=opened,
            _reuse=reuse,
        )(inputs)
        x = x if normalizer_fn is None else normalizer_fn(x, **(normalizer_params or {}))
        return _finished(x, activation_fn, outputs_collections, opened.name)


@add_arg_scope
def fully_connected(inputs: Any, num_outputs: int, *args: Any, **kwargs: Any) -> Any:
    def make(**options: Any) -> Any:
        return tf.layers.Dense(num_outputs, **options)

    return _weighted(make, "fully_connected", inputs, *args, **kwargs)


@add_arg_scope
def conv2d(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Over as many dimensions as the input has, which early versions allowed under this name."""
    inputs = tf.convert_to_tensor(inputs)
    if inputs.shape.rank not in (3, 4, 5):
        raise ValueError(f"the input must have a rank of 3, 4 or 5, got the shape {inputs.shape}")

    def make(**options: Any) -> Any:
        kind = getattr(tf.layers, f"Conv{inputs.shape.rank - 2}D")
        return kind(
            num_outputs, *_window(kernel_size, stride, padding, data_format), rate, **options
        )

    return _weighted(make, "Conv", inputs, *args, **kwargs)


@add_arg_scope
def conv2d_transpose(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    *args: Any,
    **kwargs: Any,
) -> Any:
    def make(**options: Any) -> Any:
        window = _window(kernel_size, stride, padding, data_format)
        return tf.layers.Conv2DTranspose(num_outputs, *window, **options)

    return _weighted(make, "Conv2d_transpose", inputs, *args, **kwargs)


@add_arg_scope
def separable_conv2d(
    inputs: Any,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
    *,
    pointwise_initializer: Any = None,
    **kwargs: Any,
) -> Any:
    """With no `num_outputs`, only the depthwise half."""

    def whole(kernel_initializer: Any, kernel_regularizer: Any, **options: Any) -> Any:
        return tf.layers.SeparableConv2D(
            num_outputs,
            *_window(kernel_size, stride, padding, data_format),
            rate,
            depth_multiplier,
            depthwise_initializer=kernel_initializer,
            pointwise_initializer=pointwise_initializer or kernel_initializer,
            depthwise_regularizer=kernel_regularizer,
            pointwise_regularizer=kernel_regularizer,
            **options,
        )

    def half(x: Any, options: dict[str, Any]) -> Any:
        def variable(name: str, kind: str, shape: list[Any]) -> Any:
            settings = options[f"{kind}_initializer"], options[f"{kind}_regularizer"]
            return tf.get_variable(name, shape, x.dtype, *settings, options["trainable"])

        is_first = _is_channels_first(data_format)
        channels = x.shape[1 if is_first else 3]
        shape = [*_pair(kernel_size), channels, depth_multiplier]
        strides = [1, 1, *_pair(stride)] if is_first else [1, *_pair(stride), 1]
        weights = variable("depthwise_weights", "kernel", shape)
        x = tf.nn.depthwise_conv2d(x, weights, strides, padding, _pair(rate), None, data_format)
        if not options["use_bias"]:
            return x
        biases = variable("biases", "bias", [channels * depth_multiplier])
        return tf.nn.bias_add(x, biases, data_format)

    make: Any = whole if num_outputs is not None else lambda **options: lambda x: half(x, options)
    return _weighted(make, "SeparableConv2d", tf.convert_to_tensor(inputs), **kwargs)


def _pair(size: Any) -> list[int]:
    return [size, size] if isinstance(size, int) else list(size)


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Any = None,
    param_regularizers: Any = None,
    updates_collections: Any = tf.GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
) -> Any:
    """With no `updates_collections`, computing the result moves the averages."""
    if batch_weights is not None or zero_debias_moving_mean:
        raise unimplemented("batch_norm takes neither batch_weights nor zero_debias_moving_mean")
    options = {f"{key}_initializer": x for key, x in (param_initializers or {}).items()}
    options |= {f"{key}_regularizer": x for key, x in (param_regularizers or {}).items()}
    x, first = tf.convert_to_tensor(inputs), _is_channels_first(data_format)
    # It fuses a matrix too, which shows: only then is the moving variance unbiased.
    is_widened = x.shape.rank == 2 and fused is not False
    updates = tf.get_collection_ref(tf.GraphKeys.UPDATE_OPS)
    before = len(updates)
    # The layer itself stays trainable, or it would stop using the batch's own statistics.
    with _opened(scope, "BatchNorm", reuse, variables_collections, trainable) as opened:
        options |= {"fused": fused, "name": opened.name, "_scope": opened, "_reuse": reuse}
        axis = 1 if first and not is_widened else -1
        layer = tf.layers.BatchNormalization(axis, decay, epsilon, center, scale, **options)
        x = layer(x[:, None, None] if is_widened else x, training=is_training)
        x = tf.squeeze(x, [1, 2]) if is_widened else x
        if updates_collections is not tf.GraphKeys.UPDATE_OPS and center and scale:
            _list_first(layer.beta, layer.gamma)
        added, updates[before:] = updates[before:], []
        for each in added:
            tf.add_to_collections(_listed(updates_collections), each)
        with tf.control_dependencies(added if updates_collections is None else []):
            return _finished(tf.identity(x), activation_fn, outputs_collections, opened.name)


def _list_first(beta: Any, gamma: Any) -> None:
    """TensorFlow's other way of making the layer has this order, and loaders of weights count."""
    graph = tf.get_default_graph()
    for members in map(graph.get_collection_ref, graph.get_all_collection_keys()):
        if len(members) > 1:
            places = [n for n, each in enumerate(members) if each is beta or each is gamma]
            if len(places) == 2:
                members[places[0]], members[places[1]] = beta, gamma


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Any:
    x = tf.convert_to_tensor(inputs)

    def variable(name: str, initializer: Any) -> Any:
        shape = x.shape[begin_params_axis:]
        return tf.get_variable(name, shape, x.dtype, initializer, trainable=trainable)

    with _opened(scope, "LayerNorm", reuse, variables_collections) as opened:
        beta = variable("beta", _ZEROS) if center else None
        gamma = variable("gamma", tf.ones_initializer()) if scale else None
        moments = tf.nn.moments(x, list(range(x.shape.rank))[begin_norm_axis:], keepdims=True)
        epsilon = 1e-3 if x.dtype is tf.float16 else 1e-12
        x = tf.nn.batch_normalization(x, *moments, beta, gamma, epsilon)
        return _finished(x, activation_fn, outputs_collections, opened.name)


def _pooling(pool: Callable[..., Any], default_name: str) -> Any:
    def function(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str = "NHWC",
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> Any:
        with tf.name_scope(scope, default_name) as opened:
            x = pool(inputs, *_window(kernel_size, stride, padding, data_format), name=opened)
            return _finished(x, None, outputs_collections, opened)

    return add_arg_scope(function)


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: int | None = None,
) -> Any:
    with tf.variable_scope(scope, "Dropout") as opened:
        x = tf.layers.dropout(inputs, 1 - keep_prob, noise_shape, seed, is_training)
        return _finished(x, None, outputs_collections, opened.name)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> Any:
    with tf.name_scope(scope, "Flatten") as opened:
        return _finished(tf.layers.flatten(inputs), None, outputs_collections, opened)


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Any:
    with tf.variable_scope(scope, "softmax"):
        return tf.nn.softmax(logits)


def stem_for(layer: Any, otherwise: str) -> str:
    """What the scopes of a repeated layer are named after."""
    names = {conv2d: "convolution2d", conv2d_transpose: "convolution2d_transpose"}
    names[separable_conv2d] = "separable_convolution2d"
    return names.get(layer) or getattr(layer, "__name__", otherwise)


def repeat(inputs: Any, repetitions: int, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """The same kind of layer several times over, in the scopes `scope/scope_1` and so on."""
    scope = kwargs.pop("scope", None)
    with tf.variable_scope(scope, "Repeat"):
        stem = scope or stem_for(layer, "repeat")
        for number in range(1, repetitions + 1):
            inputs = layer(inputs, *args, scope=f"{stem}_{number}", **kwargs)
        return inputs


exported = types.SimpleNamespace(
    apply_regularization=apply_regularization,
    avg_pool2d=_pooling(tf.layers.average_pooling2d, "AvgPool2D"),
    batch_norm=batch_norm,
    dropout=dropout,
    flatten=flatten,
    fully_connected=fully_connected,
    l1_regularizer=l1_regularizer,
    l2_regularizer=l2_regularizer,
    layer_norm=layer_norm,
    linear=functools.partial(fully_connected, activation_fn=None),
    max_pool2d=_pooling(tf.layers.max_pooling2d, "MaxPool2D"),
    repeat=repeat,
    softmax=softmax,
    variance_scaling_initializer=variance_scaling_initializer,
    **dict.fromkeys(["conv1d", "conv2d", "conv3d", "convolution", "convolution2d"], conv2d),
    **dict.fromkeys(["conv2d_transpose", "convolution2d_transpose"], conv2d_transpose),
    **dict.fromkeys(["separable_conv2d", "separable_convolution2d"], separable_conv2d),
    **dict.fromkeys(["xavier_initializer", "xavier_initializer_conv2d"], xavier_initializer),
)
