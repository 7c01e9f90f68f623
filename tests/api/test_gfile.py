"""Each row runs on both libraries, in a fresh folder. What it gives and leaves must be the same."""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace


def write(g, mode, *contents, name="f"):
    with g.GFile(name, mode) as file:
        return [(file.write(each), file.tell()) for each in contents]


def wander(f):
    return (
        *(f.closed, f.seek(4), f.tell(), f.read(), f.tell(), f.seek(-2, 2), f.read(100)),
        *(f.seek(1), f.seek(2, 1), f.tell(), f.size(), f.readline(), f.next(), f.seekable()),
        *(f.close(), f.closed, f.read(), f.closed),
    )


def through_libraries(g):
    with g.GFile("array", "wb") as file:
        np.save(file, np.arange(3))
        pickle.dump({"a": 1}, file)
    with g.GFile("array", "rb") as file:
        found = np.load(file).tolist(), pickle.load(file)
    with g.GFile("archive", "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("name"), "text")
    return found, zipfile.ZipFile(g.GFile("archive", "rb")).read("name")


def walked(steps):
    return sorted((top, sorted(folders), sorted(files)) for top, folders, files in steps)


def pruned(g):
    return [(top, folders.clear()) for top, folders, _ in g.walk("d")]


MODES = "r rb br r+ w+ a+ w a x rt"
PATTERNS = r"* d/* ./d/* no/* no f d/ */ **/g [^f]* [!f]* \f f/* d/? d/[a-g] é* x\[1\] x[[]1]"
ROWS = [
    *(lambda g, m=m: g.GFile("f", m).read() for m in MODES.split()),
    *(lambda g, m=m: write(g, m, "é", b"x", bytearray(b"y")) for m in ("w", "wb", "a", "ab", "r")),
    *(lambda g, n=n: g.GFile("f").read(n) for n in (0, 2, 3, 100, -2, None)),
    *(lambda g, n=n: g.GFile(n).read() for n in ("bad", "no", "d", Path("f"), b"f", "é")),
    *(lambda g, n=n: write(g, "w", "x", name=n) for n in ("no/x", "d", "new")),
    *(lambda g, n=n: g.GFile(n, "w").close() for n in ("f", "new")),
    *(lambda g, a=a: g.GFile("f").seek(*a) for a in [(100,), (-1,), (0, 3), (), (13,)]),
    lambda g: g.GFile("new", "w").write("left unclosed"),
    lambda g: g.GFile("f", "r+").write("x"),
    lambda g: g.GFile("f", "r+").close(),
    lambda g: g.GFile("new", "w").flush(),
    lambda g: g.GFile("f", "w").write(3),
    lambda g: g.GFile("f", "w").seek(0),
    lambda g: g.GFile("f").fileno(),
    lambda g: g.GFile("no").size(),
    lambda g: (g.GFile("no", "rb+").mode, g.GFile(Path("no")).name),
    lambda g: (g.GFile("f").readlines(), list(g.GFile("f", "rb"))),
    lambda g: wander(g.GFile("f")),
    through_libraries,
    *(lambda g, p=p: sorted(g.glob(p)) for p in [*PATTERNS.split(), "", ["f", b"d/g"], Path("f")]),
    lambda g: [path.replace(os.getcwd(), "") for path in g.glob(f"file://{os.getcwd()}/f*")],
    *(lambda g, n=n: sorted(g.listdir(n)) for n in (".", "no", "f", "", b"d")),
    *(lambda g, n=n: walked(g.walk(n)) for n in (".", "d/", "no", "f", Path("d"))),
    lambda g: [step[0] for step in g.walk("d", topdown=False)],
    pruned,
    lambda g: (g.stat("f").length, g.stat("f").is_directory, g.stat("d").is_directory),
    lambda g: g.stat("f").mtime_nsec // 10**9 == int(os.path.getmtime("f")),
    *(
        lambda g, call=call, name=name: getattr(g, call)(name)
        for call in ("remove", "rmtree", "mkdir", "makedirs", "exists", "isdir")
        for name in ("f", "d", "empty", "no", "no/x", "f/x", "", "x[1]", Path("é"), None)
    ),
    *(
        lambda g, call=call, pair=pair, overwrite=overwrite: getattr(g, call)(*pair, overwrite)
        for call in ("copy", "rename")
        for pair in map(str.split, ["f n", "f bad", "no n", "f d", "f no/n"])
        for overwrite in (False, True)
    ),
    *(lambda g, p=p: g.rename(*p.split(), True) for p in ("d n", "d empty", "empty d", "d f")),
    lambda g: g.stat("no"),
    lambda g: g.exists("unknown://a"),
    lambda g: [g.join("a", "b", "/c"), g.join("gs://a", "b", "c"), g.join(Path("a"), "")],
]


def outcome(row, library, folder, monkeypatch):
    for name in ("d/e", "empty"):
        (folder / name).mkdir(parents=True)
    for name in ("d/g", "d/.h", "é", "x[1]", "x1"):
        (folder / name).write_bytes(name.encode())
    (folder / "f").write_bytes("aé\r\nb\rc\nlast".encode())
    (folder / "bad").write_bytes(b"\xff\n")
    monkeypatch.chdir(folder)
    try:
        result = row(library.io.gfile)
    except Exception as error:
        result = type(error).__name__
    return result, {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"line{row.__code__.co_firstlineno}")
def test_as_in_tensorflow(row, tmp_path, monkeypatch):
    ours = outcome(row, headrace, tmp_path / "ours", monkeypatch)
    assert ours == outcome(row, tensorflow, tmp_path / "theirs", monkeypatch)


def test_no_data_is_lost_by_accident(tmp_path):
    g = headrace.io.gfile
    (tmp_path / "d").mkdir()
    (kept := tmp_path / "d" / "f").write_text("kept")
    (tmp_path / "link").symlink_to("d")
    g.copy(kept, kept, overwrite=True)
    g.rmtree(tmp_path / "link")
    with pytest.raises(headrace.errors.InvalidArgumentError, match="is a folder"):
        g.copy(tmp_path / "d", kept, overwrite=True)
    assert kept.read_text() == "kept" and os.listdir(tmp_path) == ["d"]


def test_walk_reports_a_missing_folder(tmp_path):
    seen = []
    assert not list(headrace.io.gfile.walk(tmp_path / "no", onerror=seen.append))
    assert [type(error) for error in seen] == [headrace.errors.NotFoundError]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(pieces=st.lists(st.text()))
def test_text_comes_back_as_it_was_written(pieces, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "f"
    write(headrace.io.gfile, "w", *pieces, name=path)
    assert headrace.io.gfile.GFile(path).read() == "".join(pieces)
    assert headrace.io.gfile.GFile(path).readlines() == tensorflow.io.gfile.GFile(path).readlines()
