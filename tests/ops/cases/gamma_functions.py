import numpy as np

from tests.ops.table import Case, Rejects, extremes, rand, values

EDGES = np.array([np.nan, -np.inf, -1.5, -1, 0, 0.5, 1, 2, 3, np.inf])
INCOMPLETE = ["Igamma", "Igammac", "IgammaGradA"]
A, B, X = np.meshgrid([np.nan, -1, 0, 2], [np.inf, -1, 0, 1], [-1, 0, 0.5, 1, 2])

CASES = [
    *(Case(name, x) for name in ("Lgamma", "Digamma") for x in (extremes(10), rand(), rand(0))),
    *(Case(name, values(np.arange(-4, 20, 0.125))) for name in ("Lgamma", "Digamma")),
    *(Case(name, values(EDGES[:, None]), values(EDGES)) for name in (*INCOMPLETE, "Zeta")),
    *(Case(name, rand(9, 1, low=0.1, high=9), rand(9, low=0, high=15)) for name in INCOMPLETE),
    *(Case(name, values([1, 1, 2]), values([0, 1, 0])) for name in INCOMPLETE[:2]),
    Case("IgammaGradA", values([[1e-12], [1e-7], [1e-3]]), values([1e-9, 0.01, 0.9, 1.5, 6])),
    Case("Zeta", rand(9, 1, low=1.1, high=9), rand(9, low=0.5, high=15)),
    Case("Polygamma", values(EDGES[:, None]), values(EDGES)),
    Case("Polygamma", values([[0], [1], [2], [5]]), rand(9, low=0.2, high=15)),
    Case("Betainc", rand(30, low=0.1, high=9), rand(30, low=0.1, high=9), rand(30, low=0, high=1)),
    Case("Betainc", values(2), values(3), rand(2, 2, low=0, high=1)),
    Case("Betainc", values(2), values(3), values(0.5)),
    Case("Betainc", values(A), values(B), values(X)),
    Rejects("Betainc", rand(1), rand(2), rand(), match="equal"),
]
