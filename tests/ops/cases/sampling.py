import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import WIDE_FLOATS
from tests.ops.cases.random_seeded import seeded
from tests.ops.table import Case, Rejects, Scenario, rand, values

TRUE = np.int64([[1, 2], [0, 4]])
SOME = {"num_true": 2, "num_sampled": 4}
BOXES = np.float32([[[0.1, 0.2, 0.5, 0.9], [0.6, 0.6, 0.6, 0.6]]])
SEED = np.int32([3, 4])


def binomials(tf):
    state = tf.Variable(np.int64([1, 2, 3]), use_resource=True)
    with tf.control_dependencies([state.initializer]):
        samples = tf.raw_ops.StatefulRandomBinomial(
            resource=state.handle, algorithm=1, shape=[5, 2], counts=[6.0, 80.0], probs=0.3
        )
    return [[samples]]


CASES = [
    *[
        seeded(f"{kind}CandidateSampler", TRUE, unique=unique, range_max=classes, **SOME)
        for kind in ("Uniform", "LogUniform", "LearnedUnigram")
        for unique, classes in [(True, 5), (False, 8), (True, 1000)]
    ],
    seeded(
        "FixedUnigramCandidateSampler",
        TRUE,
        unique=True,
        range_max=5,
        unigrams=[5.0, 1, 2, 8, 1, 3, 9],
        num_reserved_ids=3,
        num_shards=2,
        shard=1,
        **SOME,
    ),
    Case("AllCandidateSampler", TRUE, num_true=2, num_sampled=5, unique=True),
    Rejects("UniformCandidateSampler", TRUE, unique=True, range_max=4, match="in .0, 4", **SOME),
    Case("ComputeAccidentalHits", TRUE, np.int64([4, 3, 1, 2]), num_true=2),
    Case("ComputeAccidentalHits", TRUE, np.int64([7]), num_true=2),
    Case(
        "StatelessRandomBinomial",
        [30, 5, 4],
        SEED,
        values([0, 3, 25, 2000]),
        values([[0], [0.1], [0.5], [0.8], [1]]),
        only=WIDE_FLOATS,
    ),
    Case("StatelessRandomBinomial", [20], SEED, values(1000), values(0.01), only=WIDE_FLOATS),
    Rejects("StatelessRandomBinomial", [3], SEED, [1.0, 2.0], 0.5, match="end of the shape"),
    Scenario("StatefulRandomBinomial", binomials),
    seeded("SampleDistortedBoundingBoxV2", values([90, 120, 3]), BOXES, 0.3),
    *[
        Case("StatelessSampleDistortedBoundingBox", [rows, 37, 1], BOXES, share, SEED + rows)
        for rows in (1, 9, 30, 200)
        for share in (0.1, 1.0)
    ],
    Rejects("StatelessSampleDistortedBoundingBox", [9, 9, 1], BOXES * 2, 0.1, SEED, match="lie in"),
    Case("IsotonicRegression", rand(3, 7), only=[dtypes.float32, dtypes.int16]),
    Case("IsotonicRegression", rand(1, 9), only=[dtypes.float64], output_dtype=dtypes.float64),
]
