import numpy as np

from headrace._src.opkit.types import WIDE_FLOATS
from tests.ops.table import Case, Gradient, Rejects, rand, values

EDGES = values([[1e4, 0, -1e4], [-np.inf, 0, 1], [np.inf, 0, 1], [0, np.nan, 1], [-np.inf] * 3])
DENSE, SPARSE = "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"
SHARES = values([[0.1, 0.2, 0.7], [0, 1, 0]])
UNNORMALISED = Gradient(not_derivative="the op takes each row of labels to sum to one")
BROADCAST = Gradient(UNNORMALISED.not_derivative, unlike_tensorflow="it leaves broadcasting undone")

CASES = [
    *(
        Case(name, logits)
        for name in ("Softmax", "LogSoftmax")
        for logits in (rand(5), rand(2, 3, 37), rand(3, 1), rand(0, 3), rand(3, 0), EDGES)
    ),
    Rejects("Softmax", rand(), match="rank 1 or more"),
    Case(DENSE, rand(3, 5), rand(3, 5, low=0, high=1), gradient=UNNORMALISED),
    Case(DENSE, rand(2, 3), SHARES, gradient=Gradient(along=lambda x, labels: (x, 0 * labels))),
    Case(
        DENSE,
        rand(1, 3),
        SHARES,
        only=WIDE_FLOATS,
        gradient=Gradient(
            unlike_tensorflow=BROADCAST.unlike_tensorflow, along=lambda x, labels: (x, 0 * labels)
        ),
    ),
    Case(DENSE, rand(3, 1), rand(5, low=0, high=1), gradient=BROADCAST),
    Case(DENSE, rand(1, 5), rand(3, 1, low=0, high=1), gradient=BROADCAST),
    Case(DENSE, EDGES, values([[0, 1, 0]]), only=WIDE_FLOATS, gradient=BROADCAST),
    Case(DENSE, rand(0, 5), rand(0, 5)),
    Case(DENSE, rand(2, 0), rand(2, 0)),
    Rejects(DENSE, rand(2, 3), rand(2, 4), match="broadcast"),
    Rejects(DENSE, rand(3), rand(3), match="rank 2"),
    Case(SPARSE, rand(3, 5), [4, 0, 2]),
    Case(SPARSE, EDGES, np.int32([2, 1, 0, 0, 1]), only=WIDE_FLOATS),
    Case(SPARSE, rand(0, 5), []),
    Rejects(SPARSE, rand(2, 5), [1, -1], match=r"\[0, 5\), got -1"),
    Rejects(SPARSE, rand(2, 5), [5, 1], match=r"\[0, 5\), got 5"),
    Rejects(SPARSE, rand(2, 5), [1], match="batch sizes"),
    Rejects(SPARSE, rand(1, 0), [0], match="a class"),
    *(Case("L2Loss", x) for x in (rand(3, 4), rand(), rand(0))),
]
