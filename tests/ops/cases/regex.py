import numpy as np

from tests.ops.table import Case, Rejects

TEXTS = ["", "baaé c!", "a.b,[c]\\-^\n", b"\xffa\xe2\x82\0", "日本語 AB"]
PUNCTUATION = r'[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']'
REWRITES = [
    ("", "-"),
    ("a*", "-"),
    ("(a)|b", r"[\1\0\\]"),
    ("a", r"\2"),
    ("a", r"x\qy"),
    ("a", "x\\"),
    (r"\b", "|"),
    ("^|$", "x"),
    (".", r"\0 "),
    (r"\p{Han}+", "H"),
    ("(?i)[a]", ""),
    (PUNCTUATION, ""),
    (PUNCTUATION, " "),
    ("[[:punct:]]", "_"),
    ("[[:^alpha:]]", "_"),
    ("[^a-z]", ""),
    (r"[\W]", ""),
    ("[a][a]", ""),
    ("[aé]", "."),
]

CASES = [
    *(
        Case("StaticRegexReplace", TEXTS, pattern=pattern, rewrite=rewrite, replace_global=every)
        for pattern, rewrite in REWRITES
        for every in (True, False)
    ),
    Rejects("StaticRegexReplace", "a", pattern="(", rewrite="", match="pattern must be valid"),
    Case("RegexReplace", [TEXTS], r"(\w)(\w)", r"\2\1"),
    Case("RegexReplace", "aa", "a", "b", replace_global=False),
    Case("RegexReplace", np.empty((0, 2), object), "a", "b"),
    Rejects("RegexReplace", "a", ["a"], "b", match="rank 0"),
    Case("RegexFullMatch", TEXTS, ".*"),
    Case("RegexFullMatch", "ab", "a|ab"),
    Rejects("RegexFullMatch", "a", r"(a)\1", match="pattern must be valid"),
    Case("StaticRegexFullMatch", TEXTS, pattern=r"[\pL ]*"),
]
