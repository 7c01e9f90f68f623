import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from tests.ops.table import Case, Gradient, Rejects, extremes, rand, values

ONE = {"only": [dtypes.float32]}
XLA = ONE | {"xla": True}
SAME = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
VALID = SAME | {"padding": "VALID"}
EXPLICIT = SAME | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 0, 1, 0, 0]}
FIRST = {"ksize": [1, 1, 3, 2], "strides": [1, 1, 2, 1], "padding": "SAME", "data_format": "NCHW"}
DEPTH = {"ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], "padding": "VALID"}
VOLUME = {"ksize": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
INPUT, OUTPUT = (2, 5, 4, 2), (2, 3, 4, 2)
VOLUME_INPUT, VOLUME_OUTPUT = (2, 3, 4, 3, 2), (2, 3, 2, 2, 2)
# Tiling, overlapping, with gaps, and a lone window, over 7 rows and 6 columns.
WINDOWS = [
    ((2, 2), (2, 2), "VALID", (2, 3, 3, 3)),
    ((3, 3), (2, 1), "SAME", (2, 4, 6, 3)),
    ((1, 2), (3, 4), "SAME", (2, 3, 2, 3)),
    ((4, 6), (5, 1), "VALID", (2, 1, 1, 3)),
]
NOT_POOLED = Gradient(unchecked="the second input is not the pool of the first")
ARGMAX = np.int64(np.arange(48).reshape(OUTPUT) * 7 % 40)


def tied(shape):
    """Zeros and ones, so that most windows have several maxima."""
    return values(np.random.default_rng(0).integers(0, 2, shape))


def ones(shape):
    return values(np.ones(shape))


def maxima(name, shape, pooled, *more, **attrs):
    """A row whose second input is the true pool of its first. Only the third may move."""
    x = np.float32(np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape))
    window = dict(zip(("ksize", "strides"), more, strict=False)) | attrs
    window = {key: value for key, value in window.items() if key not in XLA}
    y = np.asarray((raw.MaxPool if len(shape) == 4 else raw.MaxPool3D)(x, **window))
    grad = rand(*(shape if "GradGrad" in name else pooled))
    still = Gradient(along=lambda x, y, grad: (0 * x, 0 * y, grad))
    return Case(name, x, y, grad, *more, gradient=still, **attrs)


def gathered(tf, x, grad, argmax, **attrs):
    return tf.gather(tf.reshape(grad, [2, -1]), argmax, batch_dims=1)


CASES = [
    Case("MaxPoolGrad", tied(INPUT), ones(OUTPUT), rand(*OUTPUT), **SAME),
    maxima("MaxPoolGrad", INPUT, (2, 2, 3, 2), **VALID, **ONE),
    maxima("MaxPoolGrad", INPUT, OUTPUT, **EXPLICIT, **ONE),
    maxima("MaxPoolGrad", (2, 2, 5, 4), (2, 2, 3, 4), **FIRST, **XLA),
    maxima("MaxPoolGrad", INPUT, (2, 5, 4, 1), **DEPTH, **XLA),
    *(
        Case(
            "MaxPoolGrad",
            x,
            ones(pooled),
            rand(*pooled),
            ksize=[1, *taps, 1],
            strides=[1, *steps, 1],
            padding=padding,
            gradient=NOT_POOLED,
            **ONE,
        )
        for x in (tied((2, 7, 6, 3)), extremes(2, 7, 6, 3))
        for taps, steps, padding, pooled in WINDOWS
    ),
    *(
        Case(
            "AvgPoolGrad",
            (2, 7, 6, 3),
            rand(*pooled),
            ksize=[1, *taps, 1],
            strides=[1, *steps, 1],
            padding=padding,
            **ONE,
        )
        for taps, steps, padding, pooled in WINDOWS
    ),
    maxima("MaxPoolGradGrad", INPUT, OUTPUT, **SAME, **ONE),
    *(
        maxima(name, INPUT, OUTPUT, SAME["ksize"], SAME["strides"], padding="SAME", **ONE)
        for name in ("MaxPoolGradV2", "MaxPoolGradGradV2")
    ),
    *(
        maxima(name, VOLUME_INPUT, VOLUME_OUTPUT, **VOLUME, **ONE)
        for name in ("MaxPool3DGrad", "MaxPool3DGradGrad")
    ),
    Case("MaxPoolGrad", rand(0, 5, 4, 2), rand(0, 3, 4, 2), rand(0, 3, 4, 2), **SAME, **ONE),
    Rejects("MaxPoolGrad", rand(*INPUT), rand(*OUTPUT), rand(*INPUT), **SAME, match="shapes"),
    Case(
        "MaxPoolGradV2",
        tied(INPUT),
        ones(OUTPUT),
        rand(*OUTPUT),
        [1, 3, 2, 1],
        [1, 2, 1, 1],
        padding="SAME",
    ),
    Case("MaxPoolGradGrad", tied(INPUT), ones(OUTPUT), rand(*INPUT), **SAME),
    Rejects("MaxPoolGradGrad", rand(*INPUT), rand(*OUTPUT), rand(*OUTPUT), **SAME, match="shapes"),
    Case(
        "MaxPoolGradGradV2",
        tied(INPUT),
        ones(OUTPUT),
        rand(*INPUT),
        [1, 3, 2, 1],
        [1, 2, 1, 1],
        padding="SAME",
    ),
    Case(
        "MaxPool3DGrad",
        np.float32(np.arange(144).reshape(VOLUME_INPUT) % 5 * 4e-6),
        np.full(VOLUME_OUTPUT, 16e-6, np.float32),
        rand(*VOLUME_OUTPUT),
        **VOLUME,
        **ONE,
    ),
    Case(
        "MaxPool3DGradGrad", tied(VOLUME_INPUT), ones(VOLUME_OUTPUT), rand(*VOLUME_INPUT), **VOLUME
    ),
    Case("MaxPoolGradWithArgmax", rand(*INPUT), rand(*OUTPUT), ARGMAX, **SAME),
    Case(
        "MaxPoolGradWithArgmax",
        rand(*INPUT),
        rand(*OUTPUT),
        ARGMAX + np.reshape([0, 40], (2, 1, 1, 1)),
        include_batch_in_index=True,
        **SAME,
        **ONE,
    ),
    Rejects(
        "MaxPoolGradWithArgmax",
        rand(*INPUT),
        rand(*OUTPUT),
        ARGMAX - 1,
        **SAME,
        match="point into",
        error="InvalidArgumentError",
    ),
    Case(
        "MaxPoolGradGradWithArgmax",
        rand(*INPUT),
        rand(*INPUT),
        ARGMAX,
        **SAME,
        oracle=gathered,
        **ONE,
    ),
    Case("AvgPoolGrad", INPUT, rand(*OUTPUT), **SAME),
    Case("AvgPoolGrad", INPUT, rand(2, 2, 3, 2), **VALID, **ONE),
    Case("AvgPoolGrad", (2, 2, 5, 4), rand(2, 2, 3, 4), **FIRST, **XLA),
    Case("AvgPoolGrad", (0, 5, 4, 2), rand(0, 3, 4, 2), **SAME, **ONE),
    Rejects("AvgPoolGrad", INPUT, rand(*INPUT), **SAME, match="shapes"),
    Case("AvgPool3DGrad", VOLUME_INPUT, rand(*VOLUME_OUTPUT), **VOLUME),
]
