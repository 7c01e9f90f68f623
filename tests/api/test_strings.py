import numpy as np

from tests.api.comparing import fails, on, table
from tests.api.composite_inputs import given, ragged

TEXTS = ["  Hello  wörld ", "", "a,b,,c"]
GRID = [["a b", "日本 é"], ["", "c"]]
ROWS = ragged([["a b", "Cé"], [], ["d"]])
DEEP = ragged([[["a", "b"], ["c"]], [], [["d"], []]])
POINTS = [[104, 233], [26085, 26412]]
texts, grid, rows = on(TEXTS), on(GRID), given(ROWS)

test_each = table(
    on([1, -20], [1.5, 1e-9], [True])(lambda tf, *xs: [tf.as_string(x) for x in xs]),
    lambda tf: tf.strings.as_string([3.14159, 100.0], precision=2, width=8, fill="0"),
    lambda tf: [tf.as_string(1234.5, scientific=True), tf.as_string(0.5, shortest=True)],
    lambda tf: [tf.strings.to_number(["1.5", "-2e3"]), tf.strings.to_number("12", tf.int64)],
    fails(lambda tf: tf.strings.to_number("x")),
    texts(lambda tf, x: [tf.strings.length(x), tf.strings.length(x, "UTF8_CHAR")]),
    texts(lambda tf, x: [tf.strings.upper(x), tf.strings.upper(x, "utf-8"), tf.strings.strip(x)]),
    rows(lambda tf, x: [tf.strings.lower(x), tf.strings.length(x), tf.strings.substr(x, 0, 1)]),
    lambda tf: tf.strings.substr(["hello", "wörld"], [-3, 1], [2, 2], unit="UTF8_CHAR"),
    lambda tf: tf.strings.substr("hello", np.int64([0, 1]), np.int64([2, 9])),
    fails(lambda tf: tf.strings.substr("a", 3, 1)),
    texts(lambda tf, x: tf.strings.join([x, "!", x], "-")),
    lambda tf: tf.strings.join(tf.constant(GRID)),
    rows(lambda tf, x: tf.strings.join([x, "!", x], separator="é")),
    lambda tf: tf.strings.join(["a", b"\xff"], b"\xfe"),
    texts(lambda tf, x: tf.strings.regex_full_match(x, r".*\w,.*")),
    on(TEXTS, "a.*")(lambda tf, x, pattern: tf.strings.regex_full_match(x, pattern)),
    rows(lambda tf, x: tf.strings.regex_replace(x, r"(\pL)", r"<\1>", replace_global=False)),
    on(TEXTS, " +")(lambda tf, x, pattern: tf.strings.regex_replace(x, pattern, b"_")),
    fails(lambda tf: tf.strings.regex_replace("a", "(", "")),
    rows(lambda tf, x: [tf.strings.to_hash_bucket(x, 99), tf.strings.to_hash_bucket_fast(x, 99)]),
    texts(lambda tf, x: tf.strings.to_hash_bucket_strong(x, 99, [1, 2])),
    on(POINTS)(lambda tf, x: tf.strings.unicode_script(x)),
    grid(lambda tf, x: tf.strings.unicode_transcode(x, "UTF-8", "UTF-16-BE")),
    lambda tf: tf.strings.unicode_transcode(b"a\xff\n", "UTF-8", "UTF-8", "replace", 63, True),
)

test_splitting = table(
    texts(lambda tf, x: [tf.strings.split(x), tf.strings.split(x, ","), tf.strings.split(x[0])]),
    texts(lambda tf, x: [tf.strings.split(x, maxsplit=1), tf.strings.split(x[:0])]),
    grid(lambda tf, x: [tf.strings.split(x), tf.strings.bytes_split(x), tf.strings.split(x[None])]),
    rows(lambda tf, x: [tf.strings.split(x, " "), tf.strings.bytes_split(x)]),
    lambda tf: tf.strings.bytes_split("hé"),
    grid(lambda tf, x: [tf.strings.unicode_decode(y, "UTF-8") for y in (x, x[0], x[0, 1])]),
    rows(lambda tf, x: tuple(tf.strings.unicode_decode_with_offsets(x, "UTF-8"))),
    lambda tf: tf.strings.unicode_decode([b"a\xff\n"], "UTF-8", "replace", 63, True),
    fails(lambda tf: tf.strings.unicode_decode(b"\xff", "UTF-8", errors="strict")),
    grid(lambda tf, x: [tf.strings.unicode_split(y, "UTF-8") for y in (x, x[0], x[0, 1])]),
    texts(lambda tf, x: tf.strings.unicode_split_with_offsets(x, "UTF-8")),
    given(ROWS, traced=False)(lambda tf, x: tf.strings.split(x.to_tensor()).shape),
)

test_joining = table(
    grid(lambda tf, x: [tf.strings.reduce_join(x, axis) for axis in (None, 0, -1, [0, 1], [])]),
    grid(lambda tf, x: tf.strings.reduce_join(x, 1, keepdims=True, separator=", ")),
    lambda tf: [tf.strings.reduce_join("a"), tf.strings.reduce_join(tf.zeros([0], tf.string))],
    given(DEEP)(
        lambda tf, x: [
            tf.strings.reduce_join(x, at, separator="-") for at in (None, 0, 1, 2, [1, 2])
        ]
    ),
    rows(lambda tf, x: tf.strings.reduce_join(x, -1, keepdims=True)),
    texts(lambda tf, x: tf.strings.unsorted_segment_join(x, [1, 0, 1], 3, "|")),
    on(np.arange(10))(
        lambda tf, x: [tf.strings.format("{}", x), tf.strings.format("{}", [x], summarize=-1)]
    ),
    lambda tf: tf.strings.format("% and %", (tf.eye(2), "text"), placeholder="%"),
    lambda tf: tf.strings.format("{}", tf.ragged.range(tf.range(7)), summarize=2),
    given(DEEP)(lambda tf, x: tf.strings.format("{} {}", [x + "'\\", x == "a"], summarize=-1)),
    fails(lambda tf: tf.strings.format("{} {}", [1])),
    on(POINTS)(lambda tf, x: [tf.strings.unicode_encode(y, "UTF-8") for y in (x, x[0], x[None])]),
    given(ragged([[[104], []], [[233, 33]]]))(lambda tf, x: tf.strings.unicode_encode(x, "UTF-8")),
    lambda tf: tf.strings.unicode_encode([-1, 65], "UTF-32-BE", replacement_char=63),
    fails(lambda tf: tf.strings.unicode_encode(65, "UTF-8")),
    grid(lambda tf, x: [tf.strings.ngrams(y, [1, 2]) for y in (x, x[0], x[None])]),
    given(DEEP)(lambda tf, x: tf.strings.ngrams(x, 2, "_", preserve_short_sequences=True)),
    rows(
        lambda tf, x: [
            tf.strings.ngrams(x, 3, "|", ("<", ">")),
            tf.strings.ngrams(x, 3, "", "#", 1),
        ]
    ),
    fails(lambda tf: tf.strings.ngrams(["a"], 0)),
    fails(lambda tf: tf.strings.ngrams(["a"], 2, padding_width=1)),
)
