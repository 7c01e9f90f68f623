import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, values

TEXT = "\ufeffaé\x01日\U0001f600\ufffd\uffff\0"
MALFORMED = {
    "UTF-8": b"a\xff\xe2\x82b\xed\xa0\x80\xf4\x90\x80\x80\xc0\x80\xf0\x9f",
    "UTF-16-BE": b"\xd8\0\0a\xdc\0\xd8\0\xd8\0\xdc\0\xd8\0\0",
    "utf-16le": b"\0\xd8a\0b",
    "UTF-32-BE": b"\0\0\xd8\0\0\x11\0\0\0\0\0a\0\0",
    "UTF-32-LE": b"\0\xd8\0\0a",
    "ISO-8859-1": b"\x80\xff",
    "US-ASCII": b"\x80\xffa",
}
POINTS = [97, -1, 0xD800, 0xDC00, 0x110000, 0xFFFF, 0, 0x1F600]
OPTIONS = [
    {},
    {"errors": "ignore", "replace_control_characters": True},
    {"replacement_char": 0x1F4A9, "replace_control_characters": True},
]

CASES = [
    *(
        Case(
            name,
            [TEXT.encode(encoding, "ignore"), b"", bad],
            input_encoding=encoding,
            **options,
            **more,
        )
        for name, more in (
            ("UnicodeDecodeWithOffsets", {}),
            ("UnicodeTranscode", {"output_encoding": "UTF-8"}),
        )
        for encoding, bad in MALFORMED.items()
        for options in OPTIONS
    ),
    Case("UnicodeDecodeWithOffsets", [b"\xff" + "日é".encode() * 3000], input_encoding="utf8"),
    Case(
        "UnicodeDecode",
        [[TEXT], ["b"]],
        input_encoding="utf8",
        errors="strict",
        Tsplits=dtypes.int32,
    ),
    Case("UnicodeDecode", np.empty(0, object), input_encoding="utf8"),
    Rejects("UnicodeDecode", [b"\xff"], input_encoding="utf8", errors="strict", match="utf-8 text"),
    Rejects("UnicodeDecode", "a", input_encoding="gbk", error="UnimplementedError", match="gbk"),
    Case("UnicodeTranscode", TEXT, input_encoding="UTF-8", output_encoding="UTF-16-BE"),
    *(
        Case("UnicodeEncode", POINTS, values([0, 3, 3, 8]), output_encoding=encoding, errors=errors)
        for encoding in ("UTF-8", "UTF-16-BE", "UTF-32-BE")
        for errors in ("replace", "ignore")
    ),
    Case("UnicodeEncode", np.int32([]), [0], output_encoding="UTF-8"),
    Rejects(
        "UnicodeEncode", [-1], [0, 1], output_encoding="UTF-8", errors="strict", match="character"
    ),
    Rejects("UnicodeEncode", [97], [0, 2], output_encoding="UTF-8", match="row splits"),
    Case("UnicodeScript", np.arange(-2, 0x110002, dtype=np.int32)),
    Case("UnicodeScript", 97),
]
