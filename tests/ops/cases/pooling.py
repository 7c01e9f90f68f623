import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import INTEGERS, WIDE_FLOATS
from tests.ops.table import Case, Gradient, Rejects, extremes, rand

ONE = {"only": [dtypes.float32]}
XLA = ONE | {"xla": True}
NEGATIVE = rand(1, 5, 4, 2, low=-9, high=-1)
TIED = np.float32(np.arange(60).reshape(2, 3, 5, 2) % 4 // 2)
UNSET = Gradient(unlike_tensorflow="it leaves the gradient of an empty pool unset")
NO_DEPTH = Gradient(unlike_tensorflow="its gradient has no channels")


def pool(name, x, ksize, strides, padding="SAME", kind=Case, **more):
    first = more.get("data_format", "")[:2] == "NC"
    ksize, strides = ([1, 1, *each] if first else [1, *each, 1] for each in (ksize, strides))
    return kind(name, x, ksize=ksize, strides=strides, padding=padding, **more)


def over_depth(name, x, ksize, strides, kind=Case, **more):
    return kind(name, x, ksize=ksize, strides=strides, padding="VALID", **more)


def pads(*amounts):
    return {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *amounts, 0, 0]}


CASES = [
    *(
        row
        for name in ("MaxPool", "AvgPool")
        for row in (
            pool(name, rand(2, 5, 6, 3), (3, 2), (2, 1)),
            pool(name, rand(1, 7, 8, 19), (3, 3), (2, 2), "VALID", **ONE),
            pool(name, rand(2, 7, 7, 5), (7, 7), (1, 1), "VALID", **ONE),
            pool(name, rand(1, 7, 8, 2), (1, 2), (2, 3), **ONE),
            pool(name, rand(1, 2, 3, 2), (1, 1), (1, 1), **ONE),
            pool(name, NEGATIVE, (9, 4), (2, 1), **ONE),
            pool(name, extremes(2, 5, 4, 3), (2, 2), (1, 1), only=WIDE_FLOATS),
            pool(name, rand(2, 3, 5, 6), (3, 2), (2, 1), data_format="NCHW", **XLA),
            pool(name, rand(0, 5, 6, 3), (3, 2), (2, 1), **ONE),
            pool(name, rand(1, 2, 2, 1), (1, 4), (1, 2), "VALID", gradient=UNSET, **ONE),
            pool(name, rand(1, 2, 2, 1), (1, 6), (1, 2), "VALID", Rejects, match="must fit"),
            pool(name, rand(2, 2, 1), (1, 1), (1, 1), kind=Rejects, match="rank 4"),
            pool(name, rand(1, 2, 2, 1), (1, 0), (1, 1), kind=Rejects, match="positive"),
            over_depth(name, rand(2, 2, 2, 1), [2, 1, 1, 1], [1] * 4, Rejects, match="batch"),
        )
    ),
    pool("MaxPool", extremes(1, 5, 4, 3), (2, 3), (1, 2), only=INTEGERS),
    pool("MaxPool", NEGATIVE, (3, 2), (2, 1), **pads(2, 1, 0, 1), **ONE),
    pool("MaxPool", NEGATIVE, (3, 2), (2, 1), kind=Rejects, match="smaller", **pads(0, 0, 2, 0)),
    over_depth("MaxPool", rand(2, 2, 3, 6), [1, 1, 1, 3], [1, 1, 1, 3]),
    over_depth("AvgPool", rand(2, 2, 3, 6), [1, 1, 1, 3], [1, 1, 1, 3], gradient=NO_DEPTH, **XLA),
    over_depth("MaxPool", rand(1, 2, 2, 5), [1, 1, 1, 3], [1, 1, 1, 3], Rejects, match="divide"),
    over_depth("MaxPool", rand(1, 2, 2, 6), [1, 2, 1, 3], [1, 1, 1, 3], Rejects, match="either"),
    Case("MaxPoolV2", rand(2, 5, 6, 3), [1, 3, 2, 1], [1, 2, 1, 1], padding="SAME"),
    Case("MaxPoolV2", rand(1, 2, 2, 4), [1, 1, 1, 2], [1, 1, 1, 2], padding="VALID", **ONE),
    Rejects("MaxPoolV2", rand(1, 2, 2, 4), [1, 2], [1] * 4, padding="VALID", match="4 entries"),
    *(
        row
        for name in ("MaxPool3D", "AvgPool3D")
        for row in (
            pool(name, rand(2, 4, 5, 3, 2), (2, 3, 2), (1, 2, 2)),
            pool(name, rand(1, 4, 5, 3, 9), (2, 3, 3), (2, 1, 1), "VALID", **ONE),
            pool(name, rand(1, 2, 4, 5, 3), (2, 3, 2), (1, 2, 2), data_format="NCDHW", **XLA),
        )
    ),
    pool("MaxPoolWithArgmax", rand(2, 5, 6, 3), (3, 2), (2, 1)),
    pool("MaxPoolWithArgmax", TIED, (2, 3), (1, 2), include_batch_in_index=True),
    pool("MaxPoolWithArgmax", TIED, (2, 2), (2, 2), "VALID", Targmax=dtypes.int32),
    pool("MaxPoolWithArgmax", extremes(2, 4, 4, 3), (3, 2), (1, 1), **ONE),
]
