"""The sets of dtypes that ops accept."""

from headrace._src.base import dtypes
from headrace._src.core.signature import Types

WIDE_FLOATS = Types(dtypes.float32, dtypes.float64)
FLOATS = WIDE_FLOATS | dtypes.float16 | dtypes.bfloat16
COMPLEX = Types(dtypes.complex64, dtypes.complex128)
INDICES = Types(dtypes.int32, dtypes.int64)
SIGNED = INDICES | dtypes.int8 | dtypes.int16
UNSIGNED = Types(dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64)
INTEGERS = SIGNED | UNSIGNED
REALS = FLOATS | INTEGERS
INEXACT = FLOATS | COMPLEX
NUMBERS = REALS | COMPLEX
QUANTIZED = Types(dtypes.qint8, dtypes.quint8, dtypes.qint16, dtypes.quint16, dtypes.qint32)
ANY = Types(*dtypes.ALL_DTYPES)

INDEX_32 = INDICES.default(dtypes.int32)
INDEX_64 = INDICES.default(dtypes.int64)
