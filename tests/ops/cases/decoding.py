import gzip
import zlib

import numpy as np
import tensorflow as tf

from headrace._src.base import dtypes
from headrace._src.opkit.types import COMPLEX, FLOATS, INDICES, SIGNED, WIDE_FLOATS
from tests.ops.table import Case, Rejects, rand

NONE = np.empty(0, object)
DECIMALS = [" 1 ", "+1", "-0", "1e3", "1.", ".5", "-Infinity", "nan", "1e400", "1e-400", "1e39"]
# As float64, each falls exactly between two float32 values.
TIES = ["1.00000005960464477539062500001", "1.0000001788139343261718749999", "16777217"]
RAW = (FLOATS | SIGNED | dtypes.uint8 | dtypes.uint16).allowed
BYTES = [bytes(range(1, 17)), bytes(range(40, 55)) + b"\0"]
COLUMNS = [np.float32([1.5]), np.int64([7]), np.array([b"?"], object)]
TEXT = np.array([b""], object)


def stored(value):
    return tf.make_tensor_proto(value).SerializeToString()


def exactly(*outputs):
    return [output.view(f"u{output.itemsize}") for output in outputs]


CASES = [
    *(
        Case("StringToNumber", texts, out_type=dtype)
        for dtype in WIDE_FLOATS.allowed
        for texts in (DECIMALS, ["0x1.8p1", "-0X10", "nan(1a)"], "2", NONE)
    ),
    Case("StringToNumber", TIES, canonical=exactly),
    *(
        Case("StringToNumber", [["\t1\n", "+010"], [str(bounds.min), str(bounds.max)]], out_type=T)
        for T in (*INDICES.allowed, dtypes.uint32, dtypes.uint64)
        for bounds in [np.iinfo(T.as_numpy_dtype)]
    ),
    *(Rejects("StringToNumber", text, match="number") for text in ("", "1_0", "1f", "0x", "1\0")),
    *(
        Rejects("StringToNumber", text, out_type=dtypes.int32, match="number")
        for text in ("1.0", "2147483648", "-2147483649", "0x1", "1_0")
    ),
    Rejects("StringToNumber", "-0", out_type=dtypes.uint32, match="number"),
    Case("DecodeCSV", ["1,2,a b", ",,", '"3"," 4 ","x,""y""\n"', '\n1,2,""', "1,2,\r\n3"], COLUMNS),
    Case(
        "DecodeCSV", [['1;NA;"a']], COLUMNS, field_delim=";", use_quote_delim=False, na_value="NA"
    ),
    Case("DecodeCSV", ['x,1,y,2,z"', '"x",,,'], [np.float64(1), np.int32(2)], select_cols=[1, 3]),
    Case("DecodeCSV", '"a",', [TEXT, TEXT]),
    Case("DecodeCSV", NONE, COLUMNS),
    *(
        Rejects("DecodeCSV", [record], COLUMNS, match=match)
        for record, match in (
            ("", "3 fields"),
            ("1,2,3,4", "3 fields"),
            ('1,2,a"b', "quoted"),
            ('1,2,"a', "quoted"),
            ('1,2,"a"b', "quoted"),
            ("1,2,a\n", "quoted"),
            ("1,x,a", "number"),
        )
    ),
    Rejects("DecodeCSV", [",1"], [np.int32([]), np.int32([])], match="required"),
    Rejects("DecodeCSV", ["1"], [np.int32([1, 2])], match="default"),
    Rejects("DecodeCSV", ["1,2"], [TEXT, TEXT], select_cols=[1, 0], match="ascend"),
    *(
        Case("DecodeRaw", BYTES, out_type=dtype, little_endian=little)
        for dtype in (*RAW, *COMPLEX.allowed)
        for little in (True, False)
    ),
    Case("DecodeRaw", b"\0\1", out_type=dtypes.bool_),
    Case("DecodeRaw", ["", ""], out_type=dtypes.int32),
    Case("DecodeRaw", NONE, out_type=dtypes.int32),
    Rejects("DecodeRaw", ["a", "bc"], out_type=dtypes.uint8, match="one length"),
    Rejects("DecodeRaw", "abc", out_type=dtypes.int16, match="multiple"),
    *(
        Case("DecodePaddedRaw", [*BYTES, "abc", ""], 8, out_type=dtype, little_endian=little)
        for dtype in RAW
        if dtype is not dtypes.float16  # TensorFlow has no kernel for it.
        for little in (True, False)
    ),
    Rejects("DecodePaddedRaw", "a", 3, out_type=dtypes.int16, match="multiple"),
    Rejects("DecodePaddedRaw", "a", 0, out_type=dtypes.int16, match="positive"),
    Case("EncodeBase64", ["", "a", "ab", b"\xfb\xff\xbf\0"]),
    Case("EncodeBase64", ["", "a", "ab", "abc"], pad=True),
    Case("DecodeBase64", ["", "YQ", "YQ==", "YR==", "YWI=", "YWI", "-_-_AA"]),
    *(
        Rejects("DecodeBase64", text, match="base64")
        for text in ("Y", "YQ=", "+/+/", " YQ", "====")
    ),
    Case("DecodeCompressed", ["a"]),
    Case("DecodeCompressed", [zlib.compress(b"ab\0" * 99), ""], compression_type="ZLIB"),
    Case("DecodeCompressed", zlib.compress(BYTES[0])[:-8], compression_type="ZLIB"),
    Case("DecodeCompressed", gzip.compress(b"a") + gzip.compress(b"b"), compression_type="GZIP"),
    Rejects("DecodeCompressed", "plain", compression_type="GZIP", match="GZIP data"),
    Rejects("DecodeCompressed", "a", compression_type="LZ4", match="compression_type"),
    Case("ParseTensor", stored([[1.5, 2]]), out_type=dtypes.float32),
    Case("ParseTensor", stored(b"a\0"), out_type=dtypes.string),
    Rejects("ParseTensor", stored(1), out_type=dtypes.float32, match="must be float32"),
    Rejects("ParseTensor", "junk", out_type=dtypes.float32, match="TensorProto"),
    Case("SerializeTensor", rand(2, 3)),
    Case("SerializeTensor", rand()),
    Case("SerializeTensor", rand(0, 2)),
]
