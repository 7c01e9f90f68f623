import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, rand

ONE = {"only": [dtypes.float32]}
XLA = ONE | {"xla": True}
PADS = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 3, 0, 1, 2, 0, 0]}
PLAIN = ("Conv2DBackpropInput", "Conv2DBackpropFilter")
VOLUME = ("Conv3DBackpropInputV2", "Conv3DBackpropFilterV2")
DEPTHWISE = ("DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter")


def small(*shape):
    """TensorFlow sums half-precision products in half precision."""
    return rand(*shape, low=-1, high=1)


def both(names, x, weights, grad, strides, padding="SAME", kind=Case, **more):
    steps = [1, 1, *strides] if more.get("data_format", "")[:2] == "NC" else [1, *strides, 1]
    more |= {"strides": steps, "padding": padding}
    return [
        kind(names[0], list(x), small(*weights), small(*grad), **more),
        kind(names[1], small(*x), list(weights), small(*grad), **more),
    ]


def from_tensors(name, successor, *shapes):
    """The versions that take a tensor for its shape, against those that take the shape."""

    def oracle(tf, x, weights, grad, **attrs):
        call = getattr(tf.raw_ops, successor)
        if "Input" in name:
            return call(input_sizes=x.shape, filter=weights, out_backprop=grad, **attrs)
        return call(input=x, filter_sizes=weights.shape, out_backprop=grad, **attrs)

    strides = [1, 2, *[1] * (len(shapes[0]) - 2)]
    inputs = [small(*shape) for shape in shapes]
    return Case(name, *inputs, strides=strides, padding="SAME", oracle=oracle, **ONE)


def transposed(sizes, weights, grad, **more):
    return Case(PLAIN[0], sizes, rand(*weights), rand(*grad), **more, **ONE)


CASES = [
    *both(PLAIN, (2, 4, 3, 3), (3, 2, 3, 4), (2, 4, 3, 4), (1, 1)),
    *both(PLAIN, (2, 8, 7, 3), (3, 3, 3, 4), (2, 4, 4, 4), (2, 2), **ONE),
    *both(PLAIN, (1, 8, 7, 3), (4, 4, 3, 5), (1, 4, 4, 5), (2, 2), **ONE),
    *both(PLAIN, (1, 9, 8, 3), (2, 3, 3, 5), (1, 4, 2, 5), (2, 3), "VALID", **ONE),
    *both(PLAIN, (1, 8, 9, 2), (1, 2, 2, 3), (1, 3, 3, 3), (3, 3), "VALID", **ONE),
    *both(PLAIN, (1, 4, 5, 2), (2, 3, 2, 3), (1, 3, 6, 3), (2, 1), **PADS, **ONE),
    *both(PLAIN, (1, 9, 8, 2), (3, 2, 2, 3), (1, 5, 3, 3), (2, 3), dilations=[1, 2, 2, 1], **XLA),
    *both(PLAIN, (2, 5, 4, 6), (2, 3, 2, 9), (2, 5, 2, 9), (1, 2), **XLA),
    *both(PLAIN, (2, 3, 5, 4), (3, 2, 3, 4), (2, 4, 3, 4), (2, 1), data_format="NCHW", **XLA),
    *both(PLAIN, (1, 60, 60, 16), (5, 5, 16, 2), (1, 60, 60, 2), (1, 1), **ONE),
    *both(PLAIN, (0, 4, 3, 3), (3, 2, 3, 4), (0, 4, 3, 4), (1, 1), **ONE),
    *both(PLAIN, (1, 4, 3, 3), (3, 2, 3, 4), (1, 3, 3, 4), (1, 1), kind=Rejects, match="shapes"),
    transposed([6, 5], (3, 3, 2, 4), (2, 3, 3, 4), strides=[1, 2, 2, 1], padding="SAME"),
    *both(VOLUME, (1, 4, 3, 3, 2), (2, 3, 2, 2, 3), (1, 4, 2, 3, 3), (1, 2, 1)),
    *both(VOLUME, (2, 4, 6, 5, 2), (2, 4, 2, 2, 3), (2, 2, 3, 3, 3), (2, 2, 2), **ONE),
    *both(VOLUME, (1, 5, 6, 5, 2), (3, 3, 3, 2, 3), (1, 2, 2, 2, 3), (2, 2, 2), "VALID", **ONE),
    *both(
        VOLUME,
        (1, 2, 4, 3, 5),
        (2, 2, 3, 2, 4),
        (1, 4, 4, 2, 5),
        (1, 2, 1),
        data_format="NCDHW",
        **XLA,
    ),
    Case(
        VOLUME[0],
        np.int64([1, 2, 2, 2, 1]),
        rand(2, 2, 2, 1, 2),
        rand(1, 1, 1, 1, 2),
        strides=[1] * 5,
        padding="VALID",
        **ONE,
    ),
    *both(DEPTHWISE, (2, 4, 3, 3), (3, 2, 3, 2), (2, 4, 3, 6), (1, 1)),
    *both(DEPTHWISE, (2, 8, 7, 5), (3, 3, 5, 1), (2, 4, 4, 5), (2, 2), **ONE),
    *both(DEPTHWISE, (1, 4, 5, 2), (2, 3, 2, 3), (1, 3, 3, 6), (2, 2), **PADS, **ONE),
    *both(DEPTHWISE, (2, 3, 5, 4), (3, 2, 3, 2), (2, 6, 3, 2), (2, 2), data_format="NCHW", **XLA),
    *(from_tensors(f"{name}V2", name, (2, 5, 3, 3), (3, 2, 3, 4), (2, 3, 3, 4)) for name in PLAIN),
    *(
        from_tensors(name[:-2], name, (1, 4, 3, 3, 2), (2, 3, 2, 2, 3), (1, 2, 3, 3, 3))
        for name in VOLUME
    ),
]
