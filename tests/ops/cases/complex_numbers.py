import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, extremes, rand, values

PRECISIONS = [(dtypes.float32, dtypes.complex64), (dtypes.float64, dtypes.complex128)]

CASES = [
    *(Case("Complex", extremes(10, 1), extremes(10), only=[a], Tout=b) for a, b in PRECISIONS),
    Case("Complex", np.float32(1), np.float32(2)),
    *(
        Case(name, z, only=[whole], Tout=part)
        for name in ("Real", "Imag", "Angle", "ComplexAbs")
        for z in (rand(2, 3), values([0, -1, 1j, 3e30 + 4e30j]))
        for part, whole in PRECISIONS
    ),
    Case("Conj", rand(2, 3)),
    Rejects("Real", np.complex128([1]), match="precision", error="InvalidArgumentError"),
]
