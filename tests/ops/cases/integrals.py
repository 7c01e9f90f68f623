import numpy as np

from tests.ops.table import Case, extremes, rand, values

NAMES = ["Dawsn", "Expint", "FresnelCos", "FresnelSin", "Spence"]

CASES = [
    *(Case(name, x) for name in NAMES for x in (extremes(10), rand(), rand(0, 2))),
    *(Case(name, values(np.arange(-3, 45, 0.25))) for name in NAMES),
]
