import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Gradient, Rejects, rand, values

ONE = {"only": [dtypes.float32]}
XLA = ONE | {"xla": True}
DEPTHWISE = "DepthwiseConv2dNative"
PADS = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 3, 0, 1, 2, 0, 0]}
PADS_FIRST = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 0, 0, 3, 0, 1, 2]}
UNSET = Gradient(unlike_tensorflow="it may leave a gradient unset where a tensor is empty")


def small(*shape):
    """TensorFlow sums half-precision products in half precision."""
    return rand(*shape, low=-1, high=1)


def row(name, x, weights, strides, padding="SAME", kind=Case, **more):
    steps = [1, 1, *strides] if more.get("data_format", "")[:2] == "NC" else [1, *strides, 1]
    return kind(name, small(*x), small(*weights), strides=steps, padding=padding, **more)


def grouped(tf, x, weights, groups, **attrs):
    return tf.raw_ops.Conv2D(input=x, filter=weights, **attrs)


def channels_first(tf, x, weights, **attrs):
    return tf.raw_ops.Conv2D(input=x, filter=weights, **attrs | {"data_format": "NCHW"})


CASES = [
    row("Conv2D", (2, 5, 6, 3), (3, 2, 3, 4), (1, 1)),
    row("Conv2D", (2, 7, 6, 3), (3, 3, 3, 4), (2, 3), "VALID"),
    row("Conv2D", (1, 8, 7, 3), (3, 4, 3, 20), (2, 2), **ONE),
    row("Conv2D", (2, 5, 6, 19), (1, 1, 19, 70), (1, 1), **ONE),
    row("Conv2D", (2, 5, 6, 3), (1, 1, 3, 4), (2, 2), **ONE),
    row("Conv2D", (1, 1, 40, 1), (1, 7, 1, 1), (1, 3), "VALID", **ONE),
    row("Conv2D", (2, 3, 3, 2), (3, 3, 2, 4), (1, 1), "VALID", **ONE),
    row("Conv2D", (1, 2, 2, 2), (5, 5, 2, 3), (1, 1), **ONE),
    row("Conv2D", (1, 9, 8, 2), (3, 2, 2, 3), (2, 1), dilations=[1, 2, 3, 1], **ONE),
    row("Conv2D", (1, 4, 5, 2), (2, 3, 2, 3), (2, 1), **PADS, **ONE),
    row("Conv2D", (2, 5, 4, 6), (2, 3, 2, 9), (1, 2), **ONE),
    row("Conv2D", (2, 5, 4, 3), (2, 3, 1, 6), (1, 2), **ONE),
    row("Conv2D", (2, 3, 5, 4), (3, 2, 3, 4), (2, 1), data_format="NCHW", **XLA),
    row("Conv2D", (2, 4, 5, 4), (3, 2, 2, 4), (2, 1), data_format="NCHW", **PADS_FIRST, **XLA),
    row("Conv2D", (2, 70, 70, 16), (5, 5, 16, 2), (1, 1), **ONE),  # More than one block.
    row("Conv2D", (0, 5, 6, 3), (3, 2, 3, 4), (1, 1), **ONE),
    row("Conv2D", (1, 5, 6, 3), (3, 2, 3, 0), (1, 1), **ONE),
    row("Conv2D", (1, 2, 2, 1), (1, 5, 1, 1), (1, 2), "VALID", gradient=UNSET, **ONE),
    row("Conv2D", (1, 0, 2, 1), (2, 2, 1, 1), (1, 1), gradient=UNSET, **PADS, **ONE),
    Case(
        "Conv2D",
        values(np.reshape([1, np.inf, 2, 3, 4, np.nan, 5, 6], (1, 1, 8, 1))),
        values(np.reshape([1, 0, -1, 2], (1, 2, 1, 2))),
        strides=[1, 1, 1, 1],
        padding="SAME",
        **ONE,
    ),
    row("Conv2D", (1, 2, 2, 1), (1, 6, 1, 1), (1, 2), "VALID", Rejects, match="must fit"),
    row("Conv2D", (1, 2, 2, 3), (1, 1, 2, 2), (1, 1), kind=Rejects, match="multiple"),
    row("Conv2D", (1, 2, 2, 4), (1, 1, 2, 3), (1, 1), kind=Rejects, match="multiple of 2"),
    row("Conv2D", (1, 2, 2, 0), (1, 1, 0, 3), (1, 1), kind=Rejects, match="not be empty"),
    row("Conv2D", (2, 2, 1), (1, 1, 1, 1), (1, 1), kind=Rejects, match="rank 4"),
    row("Conv2D", (1, 2, 2, 1), (1, 1, 1, 1), (1,), kind=Rejects, match="4 entries"),
    row("Conv2D", (1, 2, 2, 1), (1, 1, 1, 1), (1, 0), kind=Rejects, match="positive"),
    row("Conv2D", (1, 2, 2, 1), (1, 1, 1, 1), (1, 1), "EXPLICIT", Rejects, match="takes 8"),
    Rejects(
        "Conv2D", rand(2, 2, 2, 1), rand(1, 1, 1, 1), strides=[2] * 4, padding="SAME", match="batch"
    ),
    row("Conv3D", (2, 4, 5, 3, 2), (2, 3, 2, 2, 3), (1, 2, 1)),
    row("Conv3D", (1, 4, 5, 3, 2), (2, 3, 2, 2, 3), (2, 1, 1), "VALID", **ONE),
    row("Conv3D", (1, 5, 5, 3, 4), (2, 3, 2, 2, 6), (1, 1, 2), dilations=[1, 3, 2, 1, 1], **XLA),
    row("Conv3D", (1, 2, 4, 3, 5), (2, 2, 3, 1, 4), (1, 2, 1), data_format="NCDHW", **XLA),
    row(DEPTHWISE, (2, 5, 6, 3), (3, 2, 3, 2), (1, 1)),
    row(DEPTHWISE, (2, 8, 7, 19), (3, 3, 19, 1), (2, 2), **ONE),
    row(DEPTHWISE, (1, 6, 7, 5), (3, 3, 5, 1), (1, 1), "VALID", **ONE),
    row(DEPTHWISE, (1, 6, 7, 1), (3, 3, 1, 4), (2, 2), "VALID", **ONE),
    row(DEPTHWISE, (1, 4, 5, 2), (2, 3, 2, 3), (2, 2), **PADS, **ONE),
    row(DEPTHWISE, (1, 9, 8, 2), (3, 2, 2, 1), (2, 1), dilations=[1, 2, 3, 1], **XLA),
    row(DEPTHWISE, (2, 3, 5, 4), (3, 2, 3, 2), (1, 2), data_format="NCHW", **XLA),
    row(DEPTHWISE, (0, 5, 6, 3), (3, 2, 3, 2), (1, 1), gradient=UNSET, **ONE),
    row(DEPTHWISE, (1, 5, 6, 3), (3, 2, 1, 2), (1, 1), kind=Rejects, match="depths"),
    row("Conv", (2, 5, 6, 3), (3, 2, 3, 4), (2, 1)),
    row("Conv", (2, 3, 4, 4, 3), (3, 2, 3, 4), (1, 1), batch_dims=2, **ONE),
    row("Conv", (4, 4, 3), (3, 2, 3, 4), (1, 1), "VALID", batch_dims=0, **ONE),
    row("Conv", (1, 4, 5, 3, 2), (2, 3, 2, 2, 3), (2, 1, 1), **ONE),
    row("Conv", (1, 4, 5, 4), (2, 3, 2, 6), (2, 1), groups=2, oracle=grouped, **ONE),
    row(
        "Conv",
        (1, 2, 5, 4),
        (2, 3, 2, 6),
        (1, 1),
        data_format="CHANNELS_FIRST",
        oracle=channels_first,
        **XLA,
    ),
    row("Conv", (1, 4, 5, 4), (2, 3, 2, 6), (1, 1), kind=Rejects, match="groups"),
]
