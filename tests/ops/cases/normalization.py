import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import WIDE_FLOATS
from tests.ops.table import Case, Gradient, Rejects, rand

ONE = {"only": [dtypes.float32]}
VARIANCE = rand(3, low=0.5, high=2)
VECTORS = (rand(3), rand(3), rand(3), VARIANCE)
VERSIONS = ("", "V2", "V3")
ONLY_Y = Gradient(objective=lambda tf, y, *statistics: y)


def defined(y, mean, variance, *reserved):
    """TensorFlow leaves the first two reserved outputs unset, unless it trains on something."""
    return [y, mean, variance, *reserved[2:]]


def forward(x, *vectors, version="V3", **attrs):
    unset = not attrs.get("is_training", True) or attrs.pop("is_empty", False)
    canonical = defined if unset else None
    name = f"FusedBatchNorm{version}"
    return Case(name, x, *vectors or VECTORS, canonical=canonical, gradient=ONLY_Y, **attrs)


def backward(shape, version="V3", **attrs):
    spaces = [rand(3), VARIANCE, *([rand(0)] if version == "V3" else [])]
    name = f"FusedBatchNormGrad{version}"
    canonical = (lambda *outputs: outputs[:3]) if attrs.get("xla") else None
    if attrs.get("is_training", True):
        attrs["gradient"] = Gradient(
            not_derivative="it finds the statistics afresh, for the forward op's second order",
            unlike_tensorflow="" if all(shape) else "its sum of nothing is NaN",
        )
    return Case(name, rand(*shape), rand(*shape), rand(3), *spaces, canonical=canonical, **attrs)


def global_norm(tf, x, mean, variance, offset, scale, variance_epsilon, scale_after_normalization):
    scale = scale if scale_after_normalization else scale * 0 + 1
    epsilon = float(np.float32(variance_epsilon))
    return tf.nn.batch_normalization(x, mean, variance, offset, scale, epsilon)


def global_norm_grad(tf, x, mean, variance, scale, grad, **attrs):
    inputs = [x, mean, variance, tf.zeros_like(mean), scale]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = global_norm(tf, *inputs, **attrs)
    return tape.gradient(y, inputs, grad, unconnected_gradients="zero")


CASES = [
    *(
        row
        for version in VERSIONS
        for training in (True, False)
        for row in (
            forward(rand(2, 3, 4, 3), version=version, is_training=training, epsilon=0.01),
            backward((2, 3, 4, 3), version=version, is_training=training, epsilon=0.01),
        )
    ),
    *(
        row
        for data_format, shape in [
            ("NCHW", (2, 3, 4, 2)),
            ("NDHWC", (2, 2, 4, 2, 3)),
            ("NCDHW", (2, 3, 4, 2, 2)),
        ]
        for training in (True, False)
        for row in (
            forward(rand(*shape), data_format=data_format, is_training=training, **ONE),
            backward(shape, data_format=data_format, is_training=training, xla=not training, **ONE),
        )
    ),
    forward(rand(2, 3, 4, 3), exponential_avg_factor=0.25, **ONE),
    forward(rand(2, 3, 4, 3), rand(3), rand(3), rand(0), rand(0), **ONE),
    forward(rand(1, 1, 1, 3), **ONE),
    forward(rand(0, 3, 4, 3), is_empty=True, **ONE),
    forward(rand(0, 3, 4, 3), is_training=False, **ONE),
    backward((0, 3, 4, 3), **ONE),
    Rejects("FusedBatchNormV3", rand(2, 4, 3), *VECTORS, match="rank 4 or 5"),
    Rejects("FusedBatchNormV3", rand(2, 2, 2, 4), *VECTORS, match="size of scale"),
    Rejects(
        "FusedBatchNorm",
        rand(1, 2, 2, 3),
        *VECTORS[:3],
        rand(0),
        is_training=False,
        match="variance",
    ),
    *(
        Case(
            f"BatchNormWithGlobalNormalization{suffix}",
            *(rand(2, 3, 2, 3), rand(3), VARIANCE, rand(3), last),
            variance_epsilon=0.001,
            scale_after_normalization=scales,
            oracle=oracle,
            only=WIDE_FLOATS,
        )
        for suffix, last, oracle in [
            ("", rand(3), global_norm),
            ("Grad", rand(2, 3, 2, 3), global_norm_grad),
        ]
        for scales in (True, False)
    ),
    Case("LRN", rand(2, 2, 3, 4)),
    Case("LRN", rand(1, 2, 3, 19), depth_radius=2, bias=2.0, alpha=0.1, beta=0.75),
    Case("LRN", rand(1, 2, 1, 400), depth_radius=20, alpha=0.01, beta=1.0, **ONE),
    Case("LRN", rand(1, 2, 3, 4), depth_radius=0, beta=0.3, **ONE),
    Case("LRN", rand(0, 2, 3, 4), **ONE),
    Rejects("LRN", rand(2, 3, 4), match="rank 4"),
    Case("LRNGrad", rand(2, 2, 3, 4), rand(2, 2, 3, 4), rand(2, 2, 3, 4)),
    Case("LRNGrad", *[rand(1, 2, 3, 9)] * 3, depth_radius=2, bias=2.0, alpha=0.1, beta=0.75),
    Rejects("LRNGrad", rand(1, 1, 1, 4), rand(1, 1, 1, 3), rand(1, 1, 1, 4), match="shapes"),
]
