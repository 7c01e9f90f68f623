import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, rand, values

FLOAT = [dtypes.float32]
RANDOM = np.random.default_rng(0)


def scattered(*shape, side=0.4):
    corners = RANDOM.uniform(-0.1, 0.9, (*shape, 2))
    return np.float32(np.concatenate([corners, corners + RANDOM.uniform(0, side, (*shape, 2))], -1))


def distinct(*shape):
    return np.float32(RANDOM.permutation(np.prod(shape)).reshape(shape) / np.prod(shape))


BOXES = values(scattered(40))
SCORES = rand(40, low=-1, high=1)
# Equal, flipped, overlapping by exactly a half, and without area.
AWKWARD = values([[0, 0, 1, 1], [1, 1, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1], [0, 0, 0, 1], [3] * 4])
BROKEN = values(
    [[0, 0, 1, 1], [np.nan, 0, 1, 1], [0, 0, np.nan, 1], [0, 0, np.inf, 1], [4, 4, 5, 5]]
)

CASES = [
    Case("NonMaxSuppression", scattered(40), distinct(40), 30, iou_threshold=0.2),
    Case("NonMaxSuppressionV2", BOXES, SCORES, 30, 0.2, only=FLOAT),
    Case("NonMaxSuppressionV2", BOXES, SCORES, 30, np.float16(0.2), only=[dtypes.float16]),
    Case("NonMaxSuppressionV2", AWKWARD, values([1] * 6), 9, 0.5, only=FLOAT),
    Case("NonMaxSuppressionV2", AWKWARD, values([0, -0.0, np.nan, -np.inf, np.inf, 1]), 9, 0.0),
    Case("NonMaxSuppressionV2", rand(0, 4), rand(0), 3, 0.5, only=FLOAT),
    Case("NonMaxSuppressionV2", BOXES, SCORES, 0, 0.5, only=FLOAT),
    Rejects("NonMaxSuppressionV2", BOXES, SCORES, 3, 1.5, match="iou_threshold"),
    Rejects("NonMaxSuppressionV2", BOXES, SCORES, -1, 0.5, match="max_output_size"),
    Rejects("NonMaxSuppressionV2", BOXES, rand(3), 3, 0.5, match="numbers of boxes"),
    Rejects("NonMaxSuppressionV2", rand(3, 5), rand(3), 3, 0.5, match="coordinates"),
    Rejects("NonMaxSuppressionV2", BOXES, SCORES, [3], 0.5, match="rank 0"),
    Case("NonMaxSuppressionV3", BOXES, SCORES, 5, 0.3, 0.1),
    Case("NonMaxSuppressionV3", AWKWARD, values([1, 2, 3, 2, 2, 1]), 9, 1.0, 1.0),
    Case("NonMaxSuppressionV3", scattered(3000), distinct(3000).round(2) - 0.5, 900, 0.3, -0.4),
    Case("NonMaxSuppressionV4", BOXES, SCORES, 50, 0.3, 0.1),
    Case("NonMaxSuppressionV4", BOXES, SCORES, 50, 0.3, 0.1, pad_to_max_output_size=True),
    Case("NonMaxSuppressionV5", BOXES, SCORES, 50, 0.3, 0.1, 0.0, pad_to_max_output_size=True),
    Case("NonMaxSuppressionV5", BOXES, SCORES, 50, 0.3, 0.1, 0.2),
    Case("NonMaxSuppressionV5", BOXES, SCORES, 50, 0.3, -np.inf, 0.2, only=FLOAT),
    Case("NonMaxSuppressionV5", AWKWARD, values([1] * 6), 9, 0.5, 0.0, 0.5),
    Case("NonMaxSuppressionV5", scattered(900, side=2), distinct(900), 20, 0.5, 0.0, 0.01),
    Case("NonMaxSuppressionV5", BOXES, SCORES, 4, 0.3, 5.0, 0.2, pad_to_max_output_size=True),
    *(
        Case("NonMaxSuppressionV5", BROKEN, values(scores), 9, 0.5, least, sigma, only=FLOAT)
        for scores in ([5, 4, 3, 2, 1], [1, 5, 3, 2, 4])
        for least, sigma in ((0.0, 0.0), (-1.0, 0.0), (0.0, 0.5))
    ),
    Rejects("NonMaxSuppressionV5", BOXES, SCORES, 3, 0.5, 0.0, -1.0, match="soft_nms_sigma"),
    Case("NonMaxSuppressionWithOverlaps", distinct(200, 200), distinct(200), 99, 0.97, 0.1),
    Case("NonMaxSuppressionWithOverlaps", values([[1, np.nan], [0, 1]]), [1, 2], 9, 0.5, 0.0),
    Rejects("NonMaxSuppressionWithOverlaps", rand(2, 3), rand(2), 9, 0.5, 0.0, match="rows"),
    *(
        Case(
            "CombinedNonMaxSuppression",
            scattered(2, 60, kinds),
            distinct(2, 60, 3),
            *sizes,
            0.2,
            0.3,
            pad_per_class=kinds == 1,
            clip_boxes=kinds == 1,
        )
        for kinds in (1, 3)
        for sizes in ((4, 10), (4, 20), (30, 12), (200, 200))
    ),
    Case("CombinedNonMaxSuppression", rand(1, 0, 1, 4), rand(1, 0, 2), 2, 3, 0.5, 0.0),
    Rejects(
        "CombinedNonMaxSuppression", rand(1, 2, 2, 4), rand(1, 2, 3), 2, 3, 0.5, 0.0, match="class"
    ),
    Rejects(
        "CombinedNonMaxSuppression", rand(1, 2, 1, 4), rand(1, 2, 3), 0, 3, 0.5, 0.0, match="sizes"
    ),
]
