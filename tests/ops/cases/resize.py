import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, extremes, rand

FLOAT = [dtypes.float32]
SETTINGS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
METHODS = ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"]
FILTERS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic"]
FILTERS += ["MitchellCubic"]
GRADS = np.linspace(-1, 2, 80, dtype=np.float32).reshape(2, 5, 4, 2)
SINGLE = (1e-6, "a float64 result is a sum of products that were rounded to float32")
SPIKE = np.ones((1, 7, 9, 1), np.float32)
SPIKE[0, 3, 4] = SPIKE[0, 6, 8] = np.inf

CASES = [
    *(Case(name, rand(2, 3, 4, 3, high=99), [5, 7], tolerance=SINGLE) for name in METHODS),
    Case("ResizeArea", rand(2, 3, 4, 3, high=99), [5, 7]),
    *(
        Case(name, rand(2, 9, 5, 2), size, only=FLOAT, **settings)
        for name in METHODS
        for settings in SETTINGS
        for size in ([4, 13], [1, 1], [18, 10])
    ),
    *(Case(name, extremes(1, 4, 5, 1), [4, 5], only=FLOAT) for name in METHODS),
    *(Case(name, SPIKE, [5, 13]) for name in [*METHODS, "ResizeArea"]),
    *(Case(name, rand(0, 3, 4, 1), [2, 2], only=FLOAT) for name in [*METHODS, "ResizeArea"]),
    Case("ResizeBilinear", rand(1, 1, 1, 40), [3, 2], only=FLOAT, align_corners=True),
    Case("ResizeArea", rand(1, 11, 13, 2), [3, 4], only=FLOAT),
    Case("ResizeArea", rand(1, 11, 13, 3), [4, 1], only=FLOAT, align_corners=True),
    Case("ResizeArea", rand(1, 1, 3, 3), [4, 2], only=FLOAT, align_corners=True),
    Rejects("ResizeBilinear", rand(3, 4, 1), [2, 2], match="rank 4"),
    Rejects("ResizeBilinear", rand(1, 3, 4, 1), [2, 0], match="positive"),
    Rejects("ResizeBilinear", rand(1, 3, 4, 1), [2, 2, 2], match="length of size"),
    Rejects("ResizeBilinear", rand(1, 0, 4, 1), [2, 2], match="height"),
    Rejects("ResizeNearestNeighbor", rand(1, 2, 4, 0), [2, 2], match="channel"),
    Rejects(
        "ResizeBilinear",
        rand(1, 3, 4, 1),
        [2, 2],
        align_corners=True,
        half_pixel_centers=True,
        match="at most one",
    ),
    *(
        Case(name, GRADS, image, tolerance=SINGLE, **settings)
        for name in ("ResizeBilinearGrad", "ResizeBicubicGrad")
        for settings in SETTINGS
        for image in (rand(2, 3, 9, 2), rand(2, 1, 4, 2))
    ),
    *(Case("ResizeNearestNeighborGrad", rand(2, 7, 4, 2), [3, 9], **each) for each in SETTINGS),
    Case("ScaleAndTranslate", rand(2, 4, 5, 3), [6, 3], [1.5, 0.6], [0.0, 0.0]),
    *(
        Case(
            "ScaleAndTranslate",
            rand(1, 20, 6, 2),
            [8, 15],
            [0.3, 2.0],
            [1.25, -0.5],
            kernel_type=name,
            antialias=antialias,
            only=FLOAT,
        )
        for name in FILTERS
        for antialias in (True, False)
    ),
    Case("ScaleAndTranslate", SPIKE, [14, 18], [2.0, 2.0], [0.0, 0.0], kernel_type="triangle"),
    Rejects("ScaleAndTranslate", rand(1, 2, 2, 1), [2, 2], [0.0, 1.0], [0.0, 0.0], match="scale"),
    Rejects(
        "ScaleAndTranslate",
        rand(1, 2, 2, 1),
        [2, 2],
        [1.0, 1.0],
        [0.0, 0.0],
        kernel_type="sinc",
        match="kernel_type",
    ),
    Case("ScaleAndTranslateGrad", rand(2, 8, 9, 2), rand(2, 20, 4, 2), [0.3, 2.0], [1.25, -0.5]),
]
