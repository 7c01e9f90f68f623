"""Literals, NumPy files and tables as inputs."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError
from headrace._src.cli.values import tables
from headrace._src.cli.values.reader import Reader
from headrace._src.core.spec import Spec

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "dtype", "want"),
    [
        (".5", "float32", 0.5),
        ("-1e-3", "float64", -0.001),
        ("[[1, 2], [3,4]]", "float32", [[1, 2], [3, 4]]),
        ("[nan,inf,-Infinity]", "float16", ["NaN", "Infinity", "-Infinity"]),
        ("[]", "int32", []),
        ("[3.0,1e2,-7]", "int8", [3, 100, -7]),
        ("9007199254740993", "int64", 2**53 + 1),
        ("18446744073709551615", "uint64", 2**64 - 1),
        ("[True,false,1]", "bool", [True, False, True]),
        ("[1.5,-2]", "bfloat16", [1.5, -2]),
        ("[-128,127]", "qint8", [-128, 127]),
        ("1-2j", "complex64", {"real": 1, "imag": -2}),
        ("a=b, c", "string", "a=b, c"),
        ("", "string", ""),
        ("007", "string", "007"),
        ('["a,b", "\\u00e9\\u0000", two words]', "string", ["a,b", "é\0", "two words"]),
        ('"@home"', "string", "@home"),
    ],
)
def test_literals(echo, text, dtype, want):
    assert echo(text, dtype).json == {"y:0": want}


@pytest.mark.parametrize(
    ("text", "dtype", "cause"),
    [
        ("0,7", "float32", "no number"),
        ("[1 2]", "float32", "no number"),
        ("data.mat", "float32", ".npy"),
        ("absent.npy", "float32", "No such file"),
        ("[1,2", "float32", "brackets"),
        ("[[1],[2,3]]", "float32", "[1] and [2]"),
        ("[" * 30 + "]" * 30, "float32", "at most 24"),
        ("[" * 5000, "float32", "brackets"),
        ("1.5", "int32", "whole number"),
        ("nan", "int32", "whole number"),
        ("256", "uint8", "cannot hold 256"),
        ("-1", "uint64", "cannot hold -1"),
        ("1e999999", "int64", "cannot hold"),
        ("1e39", "float32", "cannot hold 1e39"),
        ("1e999", "float64", "cannot hold"),
        ("2", "bool", "cannot hold 2"),
        ('"\\ud800"', "string", "Unicode"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_literals(echo, text, dtype, cause):
    echo(text, dtype).refuses("'x:0'", cause)


def test_a_batch_is_added_aloud_to_one_value_and_never_to_an_array(echo):
    outcome = echo("hello", "string", [None])
    assert outcome.json == {"y:0": ["hello"]} and "batch of one" in outcome.err
    np.save("row.npy", [1, 2])
    echo("row.npy", shape=[None, 2]).refuses("[?, 2]", "got [2]")
    assert echo("[row.npy,row.npy]", shape=[None, 2]).json == {"y:0": [[1, 2], [1, 2]]}


def test_a_file_for_a_string_input_needs_an_at_sign(echo):
    Path("clip.wav").write_bytes(b"\xff\x00")
    assert echo("@clip.wav", "string").json == {"y:0": {"b64": "/wA="}}
    assert echo('"clip.wav"', "string").json == {"y:0": "clip.wav"}
    echo("clip.wav", "string").refuses("@clip.wav")


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "f8", ">i2"])
def test_npy_in_any_byte_order_or_layout(echo, dtype):
    np.save("x.npy", np.asfortranarray(np.array([[1, 2], [3, 4]], dtype)))
    assert echo("x.npy").json == {"y:0": [[1, 2], [3, 4]]}


def test_npz_gives_its_only_array_or_the_named_one(echo, command):
    np.savez("one.npz", ["a", "é"])
    assert echo("one.npz", "string").json == {"y:0": ["a", "é"]}
    np.savez_compressed("two.npz", w=[1], x=[2])
    assert echo("two.npz").json == {"y:0": [2]}
    command("run", "echo.pbtxt", "--input", "two.npz").refuses("no input 'w'", "'x:0'")
    np.savez("other.npz", a=[1], b=[2])
    echo("other.npz").refuses("it holds: a, b")


def test_bad_numpy_files(echo):
    np.save("objects.npy", np.array([{}], object))
    echo("objects.npy").refuses("pickled")
    np.save("float.npy", [1.5])
    echo("float.npy", "int32").refuses("int32", "float64")
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    echo("huge.npz").refuses("the limit is")
    for name in "cut.npy", "cut.npz":
        Path(name).write_bytes(Path("float.npy").read_bytes()[:-1])
        echo(name).refuses("is not a readable")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n3,4",
        "\ufeffwidth,height\r\n1.5,-2\r\n3,4\r\n,\r\n",
        "1.5,\N{MINUS SIGN}2\r3,4\r",
        "width, cm;höhe\n1,5;-2\n3;4\n",
        "sep=|\r\n1.5|-2\r\n3|4\r\n",
        "1.5\t-2\t\n\n3\t4\t\n",
        '"a;b","c"\n"1,5", "-2"\n 3 ,4\n',
        "# a,b\n1.5e+00,-2.0e+00\n3.0e+00,4.0e+00\n",
    ],
)
def test_tables_as_people_save_them(echo, text):
    Path("x.CSV").write_bytes(text.encode())
    assert echo("x.CSV", shape=[None, 2]).json == {"y:0": [[1.5, -2], [3, 4]]}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no numbers"),
        (b"a,b\n", "no numbers"),
        (b"1,2\n3\n", "line 2 at 1"),
        (b"Report\na,b\n1,2\n", "title"),
        (b"1,2,3\n4,,6\n", "line 2, column 2: float32 needs a number, got nothing"),
        (b"1\n\n2\n", "line 2: the row is empty"),
        (b"1,2\n,\n3,4\n", "line 2: the row is empty"),
        (b"NA,#N/A\n1,2\n", "line 1, column 1"),
        (b"5%\n1\n", "line 1, column 1"),
        (b"1,234;2\n", "1,2340 or 1234"),
        (b"1.234;2\n", "1.2340 or 1234"),
        (b'"1,234.5",2\n', "thousands"),
        (b"0,1\n0.5,0.25\n", "numbers or headings"),
        (b",a\n0,0.5\n", "index=False"),
        (b'1,"2\n', "line 1"),
        ("1,2".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_tables(echo, data, cause):
    Path("x.csv").write_bytes(data)
    echo("x.csv").refuses("x.csv", cause)


@pytest.mark.parametrize(
    ("text", "shape", "want"),
    [
        ("1,2,3,4", [4], (4,)),
        ("1\n2\n3\n4", [None], (4,)),
        ("7", [], ()),
        ("1,2\n3,4", [None, None, 2], (1, 2, 2)),
        ("1,2,3,4\n5,6,7,8", [None, 2, 2, 1], (2, 2, 2, 1)),
        ("1,2\n3,4", None, (2, 2)),
    ],
)
def test_a_table_takes_the_one_shape_that_fits_and_says_so(echo, text, shape, want):
    Path("x.csv").write_text(text)
    outcome = echo("x.csv", "int32", shape)
    got = np.array(outcome.json["y:0"])
    assert got.shape == want and f"int32{list(want)}" in outcome.err
    assert got.ravel().tolist() == list(map(int, text.replace("\n", ",").split(",")))


def test_tables_that_do_not_fit(echo, monkeypatch):
    Path("x.csv").write_text("1,2\n3,4")
    echo("x.csv", shape=[None, 3]).refuses("2 rows of 2", "[?, 3]")
    monkeypatch.setattr(tables, "MOST_BYTES", 4)
    echo("x.csv").refuses("more than 4 bytes", ".npy")


@quick
@given(arrays.arrays("f8", arrays.array_shapes(min_dims=2, max_dims=2)), st.sampled_from(",;\t"))
def test_what_numpy_writes_as_text_reads_back_exactly(tmp_path_factory, array, separator):
    np.savetxt(path := tmp_path_factory.getbasetemp() / "x.csv", array, delimiter=separator)
    reader, spec = Reader(None), Spec(dtypes.float64, None)
    np.testing.assert_array_equal(reader.read("x", str(path), spec), array, strict=True)
    np.testing.assert_array_equal(reader.read("x", json.dumps(array.tolist()), spec), array)


@quick
@given(st.text('[],"\\1.-e aj\n', max_size=10), st.sampled_from(dtypes.ALL_DTYPES))
def test_any_literal_is_read_or_refused(text, dtype):
    try:
        array = Reader(None).read("x", text, Spec(dtype, None))
    except OpError as error:
        assert "'x'" in error.message
    else:
        assert array.dtype == dtypes.numpy_dtype(dtype)
