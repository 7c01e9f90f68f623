import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Gradient, Rejects, extremes, rand

ONE = [dtypes.float32]
ALIGNMENTS = ("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")


def ancestor(name, *inputs):
    def successor(tf, *tensors):
        function = {
            "MatrixDiag": tf.linalg.diag,
            "MatrixDiagPart": tf.linalg.diag_part,
            "MatrixSetDiag": tf.linalg.set_diag,
            "MatrixBandPart": tf.linalg.band_part,
        }[name]
        return function(*tensors)

    return Case(f"Batch{name}", *inputs, oracle=successor, only=ONE)


MISALIGNED = Gradient(unlike_tensorflow="it aligns short diagonals unlike the op itself")

CASES = [
    Case("Diag", rand(2, 3)),
    Case("Diag", extremes(10), only=ONE),
    Case("Diag", rand(0), only=ONE),
    Rejects("Diag", rand(), match="rank 1"),
    Case("DiagPart", rand(2, 3, 2, 3)),
    Case("DiagPart", rand(0, 0), only=ONE),
    Rejects("DiagPart", rand(2, 3), match="halves"),
    Rejects("DiagPart", rand(2, 2, 2), match="halves"),
    Case("MatrixDiag", rand(2, 3)),
    Case("MatrixDiag", rand(2, 0), only=ONE),
    Case("MatrixDiagPart", rand(2, 3, 4)),
    Case("MatrixDiagPart", rand(3, 0), only=ONE),
    Rejects("MatrixDiagPart", rand(3), match="rank 2"),
    Case("MatrixSetDiag", rand(2, 4, 3), rand(2, 3)),
    Rejects("MatrixSetDiag", rand(4, 3), rand(4), match="diagonals"),
    ancestor("MatrixDiag", rand(2, 3)),
    ancestor("MatrixDiagPart", rand(2, 3, 3)),
    ancestor("MatrixSetDiag", rand(2, 3, 3), rand(2, 3)),
    ancestor("MatrixBandPart", rand(2, 3, 3), 1, 0),
    Case("MatrixDiagV2", rand(2, 4, 3), [-2, 1], -1, -1, rand(), gradient=MISALIGNED),
    Case("MatrixDiagPartV2", rand(2, 3, 4), [-1, 3], rand(), gradient=MISALIGNED),
    Case("MatrixSetDiagV2", rand(2, 4, 3), rand(2, 4, 3), [-2, 1], gradient=MISALIGNED),
    *(
        row
        for align in ALIGNMENTS
        for row in (
            Case("MatrixDiagV3", rand(2, 5, 3), [-2, 2], 3, 4, rand(), align=align, only=ONE),
            Case("MatrixDiagPartV3", rand(4, 3), [-3, 2], rand(), align=align, only=ONE),
            Case("MatrixSetDiagV3", rand(3, 4), rand(3, 3), [1, 3], align=align, only=ONE),
        )
    ),
    Case("MatrixDiagV3", rand(2, 3), 1, -1, -1, rand()),
    Case("MatrixDiagV3", rand(3), [-1], -1, 5, rand(), only=ONE),
    Case("MatrixDiagV3", rand(2, 2), [-2, -1], 5, -1, rand(), only=ONE),
    Case("MatrixDiagV3", rand(0), 0, -1, -1, rand(), only=ONE),
    Rejects("MatrixDiagV3", rand(3), 0, 2, 3, rand(), match="at least"),
    Rejects("MatrixDiagV3", rand(3), 0, 4, 4, rand(), match="at least"),
    Rejects("MatrixDiagV3", rand(3, 3), [0, 1], -1, -1, rand(), match="numbers of diagonals"),
    Rejects("MatrixDiagV3", rand(2, 3), [1, 0], -1, -1, rand(), match="lower"),
    Case("MatrixDiagPartV3", rand(2, 3, 4), -1, rand()),
    Case("MatrixDiagPartV3", rand(0, 3), [0, 1], rand(), only=ONE),
    Rejects("MatrixDiagPartV3", rand(3, 4), 4, rand(), match="k must be in"),
    Rejects("MatrixDiagPartV3", rand(3, 4), [0, 1, 2], rand(), match="one or two"),
    Case("MatrixSetDiagV3", rand(2, 3, 4), rand(2, 2), 2),
    Rejects("MatrixSetDiagV3", rand(3, 4), rand(3), 2, match="diagonals"),
    Case("MatrixBandPart", rand(2, 4, 5), 1, 2),
    Case("MatrixBandPart", extremes(5, 4), -1, 0, only=ONE),
    Case("MatrixBandPart", rand(3, 5), np.int32(0), np.int32(-3), only=ONE),
    Case("MatrixBandPart", rand(0, 3), 0, 0, only=ONE),
    Rejects("MatrixBandPart", rand(2, 3), 3, 0, match="num_lower"),
]
