import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import FLOATS
from tests.ops.table import Case, extremes, rand, values

NAMES = ["Erf", "Erfc", "Erfinv", "Ndtri"]

CASES = [
    *(Case(name, extremes(size)) for name in NAMES[1:] for size in (10, 300)),
    # In float64, TensorFlow gives NaN for the error function of an infinity.
    *(Case("Erf", extremes(size), only=FLOATS - dtypes.float64) for size in (10, 300)),
    *(Case(name, rand(*shape, low=0, high=1)) for name in NAMES for shape in [(), (0,), (5, 9)]),
    *(Case(name, values(np.linspace(-11, 11, 999))) for name in NAMES[:2]),
    Case("Erfinv", values(np.linspace(-0.99, 0.99, 99))),
    Case("Ndtri", values([1e-30, 1e-8, 0.25, 0.75, 0.9999])),
]
