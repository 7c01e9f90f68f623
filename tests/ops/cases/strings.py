import numpy as np

from tests.ops.table import Case, Rejects, values

TEXTS = ["", " ", " a  b\tc ", "a,,b,", "né, 日本", b"x\0 \xff\0"]
GRID = [[["a", "b"], ["", "d"], ["e", "f\0"]], [["g", "h"], ["i", ""], ["k", "l"]]]
NONE = np.empty(0, object)
CASED = ["ÀΣ ΑΣ İ ß ǅ ŉ", b"A\xff\xe2\x82b\xed\xa0\x80", b"Ab\0Cd", ""]


def ngrams(row, data, splits, widths, pad=0, preserve=False, **more):
    names = {"separator": "|", "left_pad": "<", "right_pad": ">"}
    options = {"ngram_widths": widths, "pad_width": pad, "preserve_short_sequences": preserve}
    return row("StringNGrams", data, values(splits), **names, **options, **more)


CASES = [
    Case("StringJoin", [TEXTS, "-", TEXTS], separator=", "),
    Case("StringJoin", ["a", "b"]),
    Case("StringJoin", ["a", np.empty((0, 2), object)]),
    Rejects("StringJoin", [["a"], ["a", "b"]], match="shapes"),
    *(
        Case("ReduceJoin", GRID, axes, separator="-", keep_dims=keep)
        for axes in (0, [], [-1], [0, 2], [2, 0], [1, 2, 0])
        for keep in (False, True)
    ),
    Case("ReduceJoin", np.empty((2, 0), object), 1),
    Rejects("ReduceJoin", GRID, [0, -3], match="once"),
    Rejects("ReduceJoin", GRID, 3, match="axis"),
    Case("UnsortedSegmentJoin", ["", "a", "", "b", "c"], values([0, 0, 0, 0, 2]), 4, separator="-"),
    Case("UnsortedSegmentJoin", GRID, [[1, 0, 1], [1, 1, 0]], 2, separator="-"),
    Case("UnsortedSegmentJoin", NONE, np.int32([]), 2),
    Rejects("UnsortedSegmentJoin", ["a"], [-1], 2, match="segment ids"),
    Rejects("UnsortedSegmentJoin", ["a"], [0, 0], 2, match="shapes"),
    *(
        Case("StringSplit", TEXTS, delimiter, skip_empty=skip)
        for delimiter in ("", " ", ", ", "é")
        for skip in (False, True)
    ),
    Case("StringSplit", NONE, " "),
    Rejects("StringSplit", "a", " ", match="rank 1"),
    *(
        Case("StringSplitV2", TEXTS, separator, maxsplit=most)
        for separator in ("", " ", ", ")
        for most in (-1, 0, 1, 3)
    ),
    Case("StringSplitV2", NONE, ""),
    *(
        ngrams(Case, list("abcdef"), [0, 4, 4, 5, 6], widths, pad, preserve)
        for widths in ([1], [2], [3, 1], [7])
        for pad, preserve in ((0, False), (0, True), (1, True), (-1, False), (5, False))
    ),
    ngrams(Case, NONE, [0, 0], [2], -1),
    ngrams(Case, ["a"], [0, 1], [], 1, True),
    ngrams(Rejects, ["a"], [0, 2], [1], match="row splits"),
    ngrams(Rejects, ["a"], [0, 1], [0], match="positive"),
    Case("StringLength", TEXTS),
    Case("StringLength", [*TEXTS, b"\x80\x80a"], unit="UTF8_CHAR"),
    Case("StringLength", "abc"),
    *(
        Case(name, CASED, encoding=encoding)
        for name in ("StringLower", "StringUpper")
        for encoding in ("", "utf-8")
    ),
    Rejects("StringLower", "a", encoding="latin-1", match="encoding"),
    Case("StringStrip", [*TEXTS, "\v\f\r\n a\x1c", "\xa0a"]),
    *(
        Case("Substr", ["abc", "aéb日", b"\x80\x80a\x80b"], values(at), values(length), unit=unit)
        for unit in ("BYTE", "UTF8_CHAR")
        for at, length in ((0, 2), (1, -1), (3, 1), (-3, 2), (-1, 5), ([0, 1, 2], [9, 0, 1]))
    ),
    Case("Substr", ["abc", "de"], [[0], [1], [2]], [[1], [2], [3]]),
    Case("Substr", "abc", -2, -1),
    Rejects("Substr", "abc", 4, 1, match="pos must"),
    Rejects("Substr", "aé", -3, 1, unit="UTF8_CHAR", match="pos must"),
    Rejects("Substr", "abc", [0], 1, match="pos and len"),
]
