"""Printing, limits, and generated inputs for the text ops."""

import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._src.base import dtypes, errors
from headrace._src.core.context import Context, Resources, box
from headrace._src.core.registry import raw
from headrace._src.fs.policy import FilePolicy
from headrace._src.ops import decoding
from tests.ops import modes, oracle
from tests.ops.table import Case

generated = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def spelled(*pieces, most=8):
    encoded = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    return st.lists(st.sampled_from(encoded), max_size=most).map(b"".join)


def assert_agrees(name, *inputs, **attrs):
    """The same results as TensorFlow, or the same refusal."""
    case = Case(name, *inputs, **attrs)
    arrays = case.arrays(None)
    try:
        want = oracle.call(case, arrays)
    except tf.errors.InvalidArgumentError:
        with pytest.raises(errors.InvalidArgumentError):
            modes.by_kernel(case, arrays)
    else:
        oracle.assert_matches(modes.by_kernel(case, arrays), want)


@generated
@given(
    spelled("a", "é", ".", "*", "?", "|", "(a)", "^", "$", r"\b", "[", "]", "-", r"\]", most=5),
    spelled("x", r"\0", r"\1", "\\", most=2),
    st.lists(spelled("a", "b", "é", " ", "]", "-", "\n", b"\xff"), min_size=1, max_size=3),
    st.booleans(),
)
def test_regex_replacement(pattern, rewrite, texts, everywhere):
    assert_agrees("RegexReplace", texts, pattern, rewrite, replace_global=everywhere)


@generated
@given(
    st.sampled_from(
        [
            *[r"[a-]", r"[^a]", r"[^\w\s]", r"[é1]", r"[[:alpha:]]"],
            *[r"[+-[:b:]]", r"[\]\\]", r"[^\x00-\x7f]"],
            *[r"\s", r"\S", r"\d", r"\w", r"\W", r"\p{L}", r"\P{L}", r"a", r"aa", r"a-", r"-"],
            " ",
        ]
    ),
    st.sampled_from(["%s", "%s+", "(%s)", "(%s+)", "(%s)+"]),
    spelled("x", "é", r"\0", r"\1", "\\", r"\\", most=3),
    st.lists(spelled(*"aab1é ]-\n\v\\\0", b"\xff", most=6), min_size=6, max_size=6),
    st.sampled_from([True, True, False]),
)
def test_replacing_classes_and_plain_text(atom, form, rewrite, texts, everywhere):
    assert_agrees("RegexReplace", texts, (form % atom).encode(), rewrite, replace_global=everywhere)


@generated
@given(spelled("a", ",", ",", '"', '""', '"a"', "\n", most=6), st.booleans(), st.booleans())
def test_csv_fields(record, has_quotes, selects):
    defaults = [np.array([b"?"], object)] * 2
    columns = [0, 2] if selects else []
    assert_agrees("DecodeCSV", [record], defaults, use_quote_delim=has_quotes, select_cols=columns)


@generated
@given(
    spelled("0", "1", "99999", ".", "e", "-", "+", " ", "0x", "p", "inf", "nan", "_", most=5),
    st.sampled_from([dtypes.float32, dtypes.float64, dtypes.int32, dtypes.uint64]),
)
def test_number_syntax(text, dtype):
    assert_agrees("StringToNumber", text, out_type=dtype)


@generated
@given(
    spelled("a", *(bytes([byte]) for byte in b"\0\x80\xa0\xbf\xc2\xd8\xdc\xe0\xed\xf0\xf4")),
    st.sampled_from(["UTF-8", "UTF-16-BE", "UTF-16-LE"]),
)
def test_malformed_unicode(text, encoding):
    assert_agrees("UnicodeDecodeWithOffsets", [text, text], input_encoding=encoding)


@pytest.mark.parametrize("summarize", [-1, 0, 1, 2, 3, 4, 5, 9])
def test_print_writes_what_tensorflow_writes(capfd, summarize):
    data = [np.arange(8).reshape(2, 2, 2), np.float32([[1 / 3, 2], [3, 4]]), np.complex64([1, 2])]
    data += [np.array([b"a\n"], object), np.array(7), np.zeros((0, 2))]
    tf.raw_ops.Print(input=1, data=data, message="at: ", summarize=summarize)
    want = capfd.readouterr().err
    raw.Print(1, data, message="at: ", summarize=summarize)
    assert capfd.readouterr().err == want
    assert want.startswith("at: [")


def test_print_stops_after_first_n(capsys):
    attrs = raw.Print.complete({"T": dtypes.string, "U": (), "message": "x", "first_n": 2})
    context = Context(Resources(), node="print")
    for _ in range(3):
        raw.Print.run([box(b"")], attrs, context)
    assert capsys.readouterr().err == "x\nx\n"


def test_printing_to_a_file_needs_permission(tmp_path):
    log = tmp_path / "log.txt"
    attrs = raw.PrintV2.complete({"output_stream": f"file://{log}"})
    with pytest.raises(errors.PermissionDeniedError):
        raw.PrintV2.run([box(b"a")], attrs, Context(Resources(FilePolicy(str(tmp_path)))))
    assert not log.exists()
    for text in (b"a", b"b"):
        raw.PrintV2.run([box(text)], attrs, Context(Resources()))
    assert log.read_bytes() == b"a\nb\n"


def test_decompression_is_bounded_across_a_batch(monkeypatch):
    monkeypatch.setattr(decoding, "DECOMPRESSED_BYTES", 1000)
    half = np.array([zlib.compress(bytes(500))], object)
    assert raw.DecodeCompressed(half.repeat(2), compression_type="ZLIB").numpy()[1] == bytes(500)
    with pytest.raises(errors.ResourceExhaustedError):
        raw.DecodeCompressed(half.repeat(3), compression_type="ZLIB")
