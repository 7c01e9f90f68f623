import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Gradient, Rejects, extremes, rand

FLOAT = [dtypes.float32]
# Whole, inside, flipped, partly outside, and a point.
BOXES = [[0, 0, 1, 1], [0.1, 0.25, 0.7, 0.9], [0.9, 1, 0.2, 0], [-0.3, 0.4, 0.8, 1.4], [0.5] * 4]
OWNERS = [0, 1, 1, 0, 1]
NO_BOXES = np.zeros((0, 4), np.float32), np.zeros(0, np.int32)
TRANSFORMS = [[0.9, -0.4, 1.2, 0.4, 0.9, -2.5, 0, 0], [3.1, 0, -14, 0.5, -2.7, 9, 0.01, -0.25]]
RESAMPLED = Gradient(not_derivative="the gradient is resampled by the inverse transform")


def grads(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


CASES = [
    Case("CropAndResize", rand(2, 5, 7, 3, high=99), BOXES, OWNERS, [3, 4]),
    *(
        Case("CropAndResize", image, BOXES, OWNERS, size, only=FLOAT, gradient=gradient, **attrs)
        for image, size, gradient in [
            (rand(2, 6, 9, 1), [1, 1], None),
            (rand(2, 1, 9, 2), [7, 5], None),
            (rand(2, 4, 4, 700), [9, 7], Gradient(unlike_tensorflow="its threads race")),
            (extremes(2, 3, 3, 2), [3, 5], None),
        ]
        for attrs in ({"method": "nearest"}, {"extrapolation_value": -7.5})
    ),
    Case("CropAndResize", rand(1, 2, 2, 3), *NO_BOXES, [3, 4], only=FLOAT),
    Rejects("CropAndResize", rand(1, 2, 2, 1), BOXES, OWNERS, [3, 4], match="box_ind"),
    Rejects("CropAndResize", rand(1, 2, 2, 1), BOXES[:1], [-1], [3, 4], match="box_ind"),
    Rejects("CropAndResize", rand(1, 2, 2, 1), [[0, 0, np.nan, 1]], [0], [3, 4], match="finite"),
    Rejects("CropAndResize", rand(2, 2, 2, 1), BOXES, OWNERS, [0, 4], match="positive"),
    Rejects("CropAndResize", rand(2, 2, 2, 1), BOXES, [0], [3, 4], match="lengths"),
    *(
        Case("CropAndResizeGradImage", grads(5, *size, 2), BOXES, OWNERS, [2, 5, 7, 2], **attrs)
        for size in ([3, 4], [1, 1])
        for attrs in ({"T": dtypes.float32}, {"T": dtypes.float64, "method": "nearest"})
    ),
    Case("CropAndResizeGradBoxes", grads(5, 3, 4, 2), rand(2, 5, 7, 2), BOXES, OWNERS),
    Case(  # Many samples fall on pixels, or a rounding error beside them.
        "CropAndResizeGradBoxes",
        grads(12, 13, 12, 1),
        rand(1, 31, 52, 1),
        np.float32(np.random.default_rng(0).integers(0, 11, (12, 4)) / 10),
        [0] * 12,
        only=FLOAT,
    ),
    Case("CropAndResizeGradBoxes", grads(5, 1, 1, 2), rand(2, 5, 7, 2), BOXES, OWNERS, only=FLOAT),
    *(
        Case(
            name,
            rand(4, 6, 7, 2),
            [3, 4],
            np.float32([[0, 0], [-0.7, 0.4], [1.3, -2.6], [0.9, 20]]),
            centered=centered,
            normalized=normalized,
            uniform_noise=False,
            noise="zero",
        )
        for name in ("ExtractGlimpse", "ExtractGlimpseV2")
        for centered in (True, False)
        for normalized in (True, False)
    ),
    Case("ExtractGlimpseV2", rand(1, 6, 7, 2), [3, 4], [[0.1, -0.1]]),
    Case("ExtractGlimpseV2", rand(1, 2, 2, 1), [6, 5], [[0, 0]], uniform_noise=False, noise="zero"),
    Case("ExtractGlimpseV2", rand(1, 6, 7, 2), [0, 4], [[0.1, -0.1]]),
    # Noise stays within the image's range, so that of a flat image is known.
    Case("ExtractGlimpse", np.full((1, 2, 2, 1), 3, np.float32), [4, 4], [[1, 1]]),
    Case(
        "ExtractGlimpse",
        np.tile(np.float32([3, 5]), (1, 2, 2, 1)),
        [4, 4],
        [[1, 1]],
        uniform_noise=False,
        noise="gaussian",
    ),
    Rejects("ExtractGlimpse", rand(1, 2, 2, 1), [1, 1], [[0, 0]], noise="zero", match="uniform"),
    Case(
        "ImageProjectiveTransformV2",
        rand(2, 5, 6, 3, high=99),
        TRANSFORMS[:1],
        [6, 4],
        interpolation="BILINEAR",
        gradient=Gradient(unchecked="in float64 it is still placed in float32; see the next row"),
    ),
    Case(
        "ImageProjectiveTransformV2",
        rand(2, 5, 6, 3),
        TRANSFORMS[:1],
        [6, 4],
        interpolation="BILINEAR",
        only=FLOAT,
        gradient=RESAMPLED,
    ),
    *(
        Case(
            "ImageProjectiveTransformV3",
            image,
            TRANSFORMS,
            [7, 9],
            2.5,
            interpolation=interpolation,
            fill_mode=fill_mode,
            only=[dtypes.float32, dtypes.uint8],
            gradient=RESAMPLED,
        )
        for image in (rand(2, 5, 4, 2, high=99), rand(2, 1, 2, 1))
        for interpolation in ("NEAREST", "BILINEAR")
        for fill_mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    ),
    Rejects(
        "ImageProjectiveTransformV2",
        rand(3, 2, 2, 1),
        TRANSFORMS,
        [2, 2],
        interpolation="NEAREST",
        match="lengths",
    ),
]
