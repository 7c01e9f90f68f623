import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.distributions import WIDE_INTEGERS
from headrace._src.opkit.types import FLOATS
from tests.ops.table import Case, Gradient, Rejects, rand, values

SEED = values([-7, 12])
KEY = np.uint64([2**63 + 5])
KEYED = (KEY, np.uint64([2**64 - 2, 2**32 - 1]), 1)  # The counter carries into its high half.
DISTRIBUTIONS = {
    "StatelessRandomUniform": FLOATS,
    "StatelessRandomNormal": FLOATS,
    "StatelessTruncatedNormal": FLOATS,
    "StatelessRandomUniformFullInt": WIDE_INTEGERS,
}
SHAPES = values([0.3, 1, 7])
IMPLICIT = Gradient(not_derivative="it follows the distribution, not the way that it is sampled")

CASES = [
    *(
        Case(name + version, [3, 7], *source, dtype=dtype)
        for name, types in DISTRIBUTIONS.items()
        for version, source in [("", [SEED]), ("V2", KEYED)]
        for dtype in types.allowed
    ),
    Case("StatelessRandomUniformV2", [0], *KEYED),
    Case("StatelessRandomUniformV2", [3], KEY, np.uint64([1, 2, 3]), 3),
    Rejects("StatelessRandomUniform", [3], [1, 2, 3], match="seed"),
    Rejects("StatelessRandomUniformV2", [3], *KEYED[:2], 2, match="ThreeFry"),
    Rejects("StatelessRandomUniformV2", [3], *KEYED[:2], 9, match="1, 2 or 3"),
    Rejects("StatelessRandomUniformV2", [3], KEY, KEY, 1, match="2 elements"),
    Case("StatelessRandomUniformInt", [9], [1, 2], values(-4), values(50)),
    Case("StatelessRandomUniformIntV2", [9], *KEYED, values(-4), values(50)),
    Rejects("StatelessRandomUniformIntV2", [9], *KEYED, 4, 4, match="less than"),
    Case("StatelessRandomGetKeyCounter", SEED),
    Case("StatelessRandomGetKeyCounterAlg", SEED),
    Case("StatelessRandomGetAlg"),
    Case("StatelessShuffle", rand(11, 2), *KEYED),
    Case("StatelessMultinomial", rand(3, 5), 7, [1, 2]),
    Case("StatelessRandomGammaV2", [20, 3], [1, 2], SHAPES, gradient=IMPLICIT),
    Case("StatelessRandomGammaV3", [2, 5, 3], *KEYED, SHAPES, gradient=IMPLICIT),
    Rejects("StatelessRandomGammaV2", [3, 2], [1, 2], SHAPES, match="end of the shape"),
    Case("StatelessRandomPoisson", [20, 2], [1, 2], values([3, 50]), dtype=dtypes.int32),
    Case(
        "StatelessParameterizedTruncatedNormal",
        [4, 2, 3],
        [1, 2],
        values([[0], [1]]),
        values(1),
        values([-2, 0.5, 3]),
        values([2, 1, np.inf]),
        gradient=IMPLICIT,
    ),
    Case(
        "StatelessParameterizedTruncatedNormal",
        [9],
        [1, 2],
        *map(values, (0, 1, -1, 1)),
        gradient=IMPLICIT,
    ),
]
