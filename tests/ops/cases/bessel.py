import numpy as np

from tests.ops.table import Case, rand, values

NAMES = [
    f"Bessel{kind}"
    for kind in ["I0", "I0e", "I1", "I1e", "J0", "J1", "K0", "K0e", "K1", "K1e", "Y0", "Y1"]
]

CASES = [
    *(Case(name, values([np.nan, np.inf, -np.inf, -2.5, -0.5])) for name in NAMES),
    *(Case(name, values(np.arange(0.125, 10, 0.125))) for name in NAMES),
    *(Case(name, np.float64([0, 1e-9, 19, 21, 300])) for name in NAMES),
    *(Case("BesselI0e", rand(*shape)) for shape in [(), (0, 2)]),
]
