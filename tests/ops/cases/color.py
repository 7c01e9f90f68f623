from headrace._src.base import dtypes
from tests.ops.table import Case, Gradient, Rejects, rand, values

WIDE = [dtypes.float32, dtypes.float64]
TIES = values([[[0, 0, 0], [1, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1], [-1, -2, -3], [9, 0, 0]]])


def clipped_contrast(tf, images, factor, least, greatest):
    adjusted = tf.image.adjust_contrast(tf.cast(images, tf.float32), factor)
    return tf.clip_by_value(adjusted, least, greatest)


CASES = [
    Case("RGBToHSV", rand(2, 5, 3, low=0, high=1)),
    Case(
        "RGBToHSV",
        rand(40, 3),
        only=WIDE,
        gradient=Gradient(not_derivative="negative channels are passed over"),
    ),
    Case("RGBToHSV", TIES),
    Case("RGBToHSV", rand(0, 3)),
    Rejects("RGBToHSV", rand(2, 4), match="last dimension", error="InvalidArgumentError"),
    Case("HSVToRGB", rand(3, low=0, high=1)),
    Case("HSVToRGB", rand(2, 20, 3, low=-0.5, high=1.5), only=WIDE),
    *(Case("AdjustHue", rand(2, 4, 5, 3), delta) for delta in (0.0, 0.3, -0.9, 2.25)),
    Case("AdjustHue", TIES, 0.5),
    Rejects("AdjustHue", rand(5, 3), 0.1, match="rank 3"),
    *(Case("AdjustSaturation", rand(4, 9, 3), scale) for scale in (0.0, 0.4, 3.0, -1.0)),
    Case("AdjustSaturation", TIES, 0.5),
    Rejects("AdjustSaturation", rand(2, 5, 3), [0.1], match="rank 0"),
    Case("AdjustContrastv2", rand(2, 2, 4, 5, 3), 1.7),
    Case("AdjustContrastv2", rand(4, 5, 1), -0.5),
    Case("AdjustContrastv2", rand(2, 0, 5, 3), 2.0),
    Rejects("AdjustContrastv2", rand(4, 5), 2.0, match="rank 3"),
    Case("AdjustContrast", rand(2, 4, 5, 3), 1.7, -1.0, 2.0, oracle=clipped_contrast),
]
