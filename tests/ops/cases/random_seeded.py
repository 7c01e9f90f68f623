import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import FLOATS
from tests.ops.old_graphs import removed
from tests.ops.table import Case, Rejects, Scenario, rand, values


def seeded(name, *inputs, **options):
    """A first call. TensorFlow's eager kernels are cached, and would continue their streams."""

    def in_new_session(tf, *inputs, **attrs):
        arrays = [each.numpy() for each in inputs]
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            names = [argument.name for argument in case.op.signature.inputs]
            return session.run(
                getattr(tf.raw_ops, name)(**dict(zip(names, arrays, strict=True)), **attrs)
            )

    case = Case(name, *inputs, oracle=in_new_session, **{"seed": 87654321, "seed2": -5} | options)
    return case


def streams(tf):
    """Every op goes on, from call to call, as TensorFlow's does."""
    ops, seeds = tf.raw_ops, {"seed": -3, "seed2": 11}
    nodes = [
        ops.RandomUniform(shape=[3], dtype=tf.float32, **seeds),
        ops.RandomUniform(shape=[3000], dtype=tf.float32, **seeds),
        ops.RandomStandardNormal(shape=[5], dtype=tf.float64, **seeds),
        ops.TruncatedNormal(shape=[5], dtype=tf.float32, **seeds),
        ops.RandomUniformInt(shape=[5], minval=0, maxval=99, **seeds),
        ops.RandomShuffle(value=np.arange(10), **seeds),
        ops.Multinomial(logits=np.zeros((2, 9)), num_samples=5, **seeds),
        ops.RandomGamma(shape=[3], alpha=[0.5, 4], **seeds),
        ops.RandomPoissonV2(shape=[3], rate=[3.0, 40], **seeds),
        ops.ParameterizedTruncatedNormal(
            shape=[5], means=0.0, stdevs=1.0, minvals=-1.0, maxvals=2.0, **seeds
        ),
        ops.ParameterizedTruncatedNormal(
            shape=[2, 3], means=[0.0, 1], stdevs=1.0, minvals=-1.0, maxvals=2.0, **seeds
        ),
    ]
    return [nodes] * 4


def unseeded(tf):
    integers = tf.raw_ops.NonDeterministicInts(shape=tf.constant([2, 3], tf.int64))
    first, second = (tf.raw_ops.RandomUniform(shape=[9], dtype=tf.float32) for _ in range(2))
    return [
        [tf.size(tf.unique(tf.reshape(integers, [-1])).y), tf.reduce_all(tf.equal(first, second))]
    ]


def crop(*inputs):
    return removed("RandomCrop", *inputs, seed=3, seed2=4, only=[dtypes.uint8])


def poisson_v2(tf, shape, rate, **attrs):
    return seeded("RandomPoissonV2", shape, rate).oracle(tf, shape, rate, dtype=rate.dtype, **attrs)


LOWS = values([-2, -0.5, 0.5, 3, -np.inf, -9, 1])
HIGHS = values([2, 0.5, 1, np.inf, -1, -4, 9])

CASES = [
    *(
        seeded(name, shape, dtype=dtype)
        for name in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal")
        for shape, dtype in [
            *(([7, 33], dtype) for dtype in FLOATS.allowed),
            (np.int32([]), dtypes.float32),
            (np.int64([2, 0]), dtypes.float32),
            ([40001], dtypes.float32),
        ]
    ),
    seeded("RandomUniform", [5], dtype=dtypes.float32, seed=0, seed2=1),
    Rejects("RandomUniform", [2, -1], dtype=dtypes.float32, match="negative"),
    Rejects("RandomUniform", [[2]], dtype=dtypes.float32, match="rank 1"),
    seeded("RandomUniformInt", [3, 5], values(-7), values(100)),
    seeded("RandomUniformInt", [9], np.int32(-(2**31)), np.int32(2**31 - 1)),
    seeded("RandomUniformInt", np.int32([]), np.int64(-(2**63)), np.int64(2**63 - 1)),
    seeded("RandomUniformInt", [0], 3, 3),
    Rejects("RandomUniformInt", [1], 3, 3, match="less than"),
    seeded("RandomShuffle", rand(9, 2), only=[dtypes.float32, dtypes.string]),
    seeded("RandomShuffle", np.float32(1)),
    seeded("RandomShuffle", np.zeros((4, 0))),
    seeded("Multinomial", rand(3, 5), 7),
    seeded("Multinomial", rand(1, 300), 20, output_dtype=dtypes.int32),
    seeded("Multinomial", values([[0, np.inf, np.nan, 1], [-np.inf] * 4]), 6),
    seeded("Multinomial", np.zeros((0, 2)), 3),
    Rejects("Multinomial", rand(2, 0), 1, match="one class"),
    Rejects("Multinomial", rand(2, 2), -1, match="negative"),
    crop(rand(9, 12, 2, high=200), [3, 4]),
    crop(rand(9, 4, 2, high=200), [3, 4]),
    Rejects("RandomCrop", rand(2, 2, 1), [3, 1], match="fit", error="InvalidArgumentError"),
    seeded("RandomGamma", [40], values([[0.1, 0.9, 1], [1.5, 30, 0]])),
    seeded("RandomGamma", [0], np.float32([1, 2])),
    seeded("RandomPoissonV2", [60], values([0, 0.5, 9, 10, 25, 2000])),
    seeded("RandomPoissonV2", [2], np.float32([4, np.inf]), dtype=dtypes.float32),
    Case("RandomPoisson", [4], values([2, 30]), seed=1, seed2=2, oracle=poisson_v2),
    Rejects("RandomPoissonV2", [1], np.nan, match="each rate", error="InvalidArgumentError"),
    seeded("ParameterizedTruncatedNormal", [7, 6], values([0]), values(1), LOWS, HIGHS),
    seeded("ParameterizedTruncatedNormal", [90], values(1), values(2), values(0), values(9)),
    seeded("ParameterizedTruncatedNormal", [3, 5], values(1), values(2), values([0]), values(2)),
    Rejects("ParameterizedTruncatedNormal", [2], 0.0, 1.0, 2.0, 1.0, match="minval below"),
    Rejects("ParameterizedTruncatedNormal", [3], [0.0, 1], 1.0, 0.0, 1.0, match="length"),
    Scenario("RandomUniform", streams),
    Scenario("NonDeterministicInts", unseeded),
]
