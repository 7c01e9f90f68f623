import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import FLOATS, INTEGERS, NUMBERS, QUANTIZED, REALS, WIDE_FLOATS
from tests.ops.table import Case, Rejects, extremes, rand, values

PLAIN = NUMBERS | dtypes.bool_
UNFIT = [np.nan, np.inf, -np.inf, -1.5, 255.9, 256, 300, -300, 4e4, 3e9, -3e9, 1e19, -1e19, 1e20]
ALMOST_TWO = [2 - 2.0**-30, 2.0**-20 - 2, np.nan, np.inf]

CASES = [
    *(Case("Cast", rand(2, 5, low=0, high=9), only=PLAIN, DstT=each) for each in PLAIN.allowed),
    *(Case("Cast", extremes(6), only=INTEGERS, DstT=each) for each in REALS.allowed),
    *(Case("Cast", extremes(10), only=FLOATS, DstT=to) for to in (FLOATS | dtypes.bool_).allowed),
    # What TensorFlow gives for uint32 past its range depends on the position in the tensor.
    *(
        Case("Cast", values(UNFIT), only=WIDE_FLOATS, DstT=each)
        for each in (INTEGERS - dtypes.uint32).allowed
    ),
    Case("Cast", values([-1.5, 3e9]), only=WIDE_FLOATS, DstT=dtypes.uint32),
    *(
        Case("Cast", np.resize(np.float32(UNFIT), 64), DstT=each)
        for each in (dtypes.uint8, dtypes.int8, dtypes.uint16, dtypes.int16)
    ),
    *(Case("Cast", np.float32(2.7), DstT=each) for each in (dtypes.uint8, dtypes.uint64)),
    Case("Cast", np.zeros((0, 2), np.float32), DstT=dtypes.int32),
    Case("Cast", np.complex64([1j, 0, 2]), DstT=dtypes.bool_),
    Case("Cast", np.float64([1 + 2**-11 + 2**-40]), DstT=dtypes.float16),
    *(Case("Cast", np.float32([1.5, 100]), DstT=each) for each in QUANTIZED.allowed),
    Case("Cast", rand(4), only=QUANTIZED, DstT=dtypes.float32),
    Case("Cast", [b"a"], DstT=dtypes.string),
    Case("Cast", np.int32([1, 9, -9]), DstT=dtypes.int4),
    *(
        Case("Cast", np.float32([1.999, -0.3, 7]), DstT=each, Truncate=truncate)
        for each in (dtypes.float8_e5m2, dtypes.float8_e4m3fn)
        for truncate in (False, True)
    ),
    *(
        Case("Cast", values(ALMOST_TWO), only=FLOATS, DstT=each, Truncate=True, canonical=bits)
        for each in FLOATS.allowed
        for bits in [lambda x: [x[:2].view(np.uint8), x[2:]]]
    ),
    Case("Cast", np.complex128(1.9999999999 - 1j), DstT=dtypes.complex64, Truncate=True),
    Rejects("Cast", [b"1"], DstT=dtypes.float32, match="no cast"),
    Case("Bitcast", rand(2, 3), type=dtypes.uint8),
    Case("Bitcast", rand(), type=dtypes.int8),
    Case("Bitcast", rand(0), type=dtypes.uint8),
    Case("Bitcast", np.uint8([[1, 2, 3, 4], [0, 0, 128, 63]]), type=dtypes.int32),
    Case("Bitcast", np.float32([1, 2]), type=dtypes.complex64),
    Case("Bitcast", np.float32([1, -2]), type=dtypes.qint32),
    Rejects("Bitcast", np.int32([1]), type=dtypes.int64, match="last dimension"),
]
