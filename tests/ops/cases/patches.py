from headrace._src.base import dtypes
from headrace._src.opkit.types import INTEGERS
from tests.ops.table import Case, Rejects, extremes, rand

ONE = {"only": [dtypes.float32]}


def steps(padding="SAME", **spatial):
    return {name: [1, *each, 1] for name, each in spatial.items()} | {"padding": padding}


def image(x, ksizes, strides, rates=(1, 1), padding="SAME", kind=Case, **more):
    attrs = steps(padding, ksizes=ksizes, strides=strides, rates=rates)
    return kind("ExtractImagePatches", x, **attrs, **more)


SPARSE = steps(strides=(2, 1), rates=(1, 2))
DENSE = steps("VALID", strides=(1, 1), rates=(1, 1))

CASES = [
    image(rand(2, 5, 6, 2), (3, 2), (2, 1)),
    image(rand(1, 9, 8, 2), (2, 3), (1, 2), (3, 2), "VALID", **ONE),
    image(rand(1, 8, 7, 2), (2, 3), (3, 2), (2, 3), **ONE),
    image(rand(2, 4, 5, 3), (2, 3), (2, 3), **ONE),
    image(rand(1, 4, 5, 3), (1, 1), (2, 3), **ONE),
    image(rand(1, 4, 5, 1), (9, 9), (1, 1), **ONE),
    image(rand(0, 4, 5, 3), (2, 3), (2, 3), **ONE),
    image(rand(4, 5, 3), (2, 3), (2, 3), kind=Rejects, match="rank 4"),
    Case("ExtractVolumePatches", rand(2, 3, 4, 5, 2), **steps(ksizes=(2, 3, 2), strides=(1, 2, 3))),
    Case(
        "ExtractVolumePatches",
        rand(1, 4, 4, 6, 2),
        **steps("VALID", ksizes=(2, 2, 3), strides=(2, 2, 3)),
        **ONE,
    ),
    Case("Dilation2D", rand(2, 5, 6, 3), rand(3, 2, 3), **SPARSE),
    Case(
        "Dilation2D", extremes(1, 5, 6, 3), rand(2, 1, 3), **DENSE, only=INTEGERS | dtypes.float32
    ),
    Case("Dilation2D", rand(0, 5, 6, 3), rand(3, 2, 3), **SPARSE, **ONE),
    Rejects("Dilation2D", rand(1, 5, 6, 3), rand(3, 2, 2), **SPARSE, match="depths"),
    *(
        row
        for name in ("Dilation2DBackpropInput", "Dilation2DBackpropFilter")
        for row in (
            Case(name, rand(2, 5, 4, 3), rand(3, 2, 3), rand(2, 3, 4, 3), **SPARSE),
            Case(name, extremes(1, 5, 6, 3), rand(2, 1, 3), rand(1, 4, 6, 3), **DENSE, **ONE),
            Rejects(
                name, rand(1, 5, 4, 3), rand(3, 2, 3), rand(1, 2, 4, 3), **SPARSE, match="shapes"
            ),
        )
    ),
]
