import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, rand, values

TYPES = [dtypes.quint8, dtypes.qint8, dtypes.quint16, dtypes.qint16]
MODES = ["MIN_COMBINED", "MIN_FIRST", "SCALED"]
EDGES = np.float32(np.arange(-600, 600) / 85).reshape(10, 3, 40)  # Many lie between two levels.
LEVELS = rand(2, 3, 40, low=-128, high=127)
LOWS, HIGHS = [-3.0, 0.5, 0.0], [3.0, 6.0, 0.0]
SUMS = rand(500, low=-90_000, high=200_000)

CASES = [
    *(
        Case("QuantizeV2", EDGES, low, high, T=dtype, mode=mode)
        for dtype in TYPES
        for mode in MODES
        for low, high in [*zip(LOWS, HIGHS, strict=True), (-5.0, -1.0)]
    ),
    *(Case("QuantizeV2", EDGES / 4, -2.0, 3.0, T=dtypes.qint32, mode=mode) for mode in MODES),
    *(
        Case("QuantizeV2", EDGES, LOWS, HIGHS, T=dtype, mode=mode, axis=1, narrow_range=True)
        for dtype in TYPES[:2]
        for mode in ("MIN_COMBINED", "SCALED")
    ),
    *(
        Case("QuantizeV2", EDGES * 42.5, -128.0, 127.0, T=dtypes.qint8, mode="SCALED", **attrs)
        for attrs in ({}, {"round_mode": "HALF_TO_EVEN"})
    ),
    Case("QuantizeV2", 0.25, [0.0], [0.1], T=dtypes.quint8, ensure_minimum_range=0.5),
    Case("QuantizeV2", rand(0, 2), 0.0, 1.0, T=dtypes.quint8),
    Rejects("QuantizeV2", EDGES, 1.0, 0.0, T=dtypes.quint8, match="min_range"),
    Rejects("QuantizeV2", EDGES, LOWS, HIGHS, T=dtypes.quint8, axis=0, match="channels"),
    Rejects("QuantizeV2", EDGES, 0.0, 1.0, T=dtypes.qint8, round_mode="HALF_TO_EVEN", match="even"),
    Rejects(
        "QuantizeV2", EDGES, LOWS, HIGHS, T=dtypes.qint8, axis=1, mode="MIN_FIRST", match="axis"
    ),
    *(
        Case("Dequantize", LEVELS, low, high, mode=mode)
        for mode in MODES
        for low, high in [(-0.37, 1.9), (0.5, 6.0), (2.0, 2.0)]
    ),
    Case("Dequantize", LEVELS, LOWS, HIGHS, axis=1),
    Case("Dequantize", LEVELS, LOWS, HIGHS, axis=1, mode="SCALED", narrow_range=True),
    Case("Dequantize", LEVELS, -1.0, 2.0, dtype=dtypes.bfloat16),
    Case("Dequantize", values(7), [-1.0], [2.0]),
    Rejects("Dequantize", LEVELS, LOWS, HIGHS, axis=3, match="axis"),
    *(Case("RequantizationRange", SUMS, *ends) for ends in ((-9e4, 9e4), (1.0, 2.0), (3.0, 3.0))),
    *(
        Case("Requantize", SUMS, -9e4, 9e4, *ends, out_type=dtype)
        for dtype in TYPES[:2]
        for ends in ((-2.5, 6.0), (0.0, 0.0))
    ),
    Rejects("Requantize", SUMS, -9e4, 9e4, 1.0, 2.0, out_type=dtypes.quint8, match="minimum"),
    Case("QuantizeDownAndShrinkRange", SUMS, -9e4, 9e4, out_type=dtypes.quint8),
    Case("QuantizeDownAndShrinkRange", SUMS, -3.0, 500.0, out_type=dtypes.quint8),
]
