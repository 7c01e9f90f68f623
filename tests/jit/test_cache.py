"""The kernel cache on disk."""

import os
import threading

import pytest

from headrace._src.jit import cache, native
from headrace._src.jit.kernels.transpose import TransposeKernel

KEY = "0123456789" * 4


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_entry_comes_back(folder):
    assert cache.read(KEY) is None
    cache.write(KEY, b"code")
    assert cache.read(KEY) == b"code"
    assert os.listdir(folder) == [KEY]


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b[:-1] + b"?", lambda b: b""])
def test_damaged_entry_is_a_miss(folder, damage):
    cache.write(KEY, b"code")
    (folder / KEY).write_bytes(damage((folder / KEY).read_bytes()))
    assert cache.read(KEY) is None


def test_entry_under_another_name_is_a_miss(folder):
    cache.write(KEY, b"code")
    (folder / KEY).rename(folder / KEY[::-1])
    assert cache.read(KEY[::-1]) is None


def test_reader_never_sees_half_an_entry(folder):
    contents = [bytes([number]) * 200_000 for number in range(3)]
    cache.write(KEY, contents[0])
    writers = [
        threading.Thread(target=lambda c=c: [cache.write(KEY, c) for _ in range(20)])
        for c in contents
    ]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert cache.read(KEY) in contents
    assert os.listdir(folder) == [KEY]


def test_code_loads_without_a_usable_folder(folder):
    folder.write_text("a file stands where the folder should be")
    text = "define void @ENTRY_POINT() { ret void } ; without a folder"
    assert native.load(text, native.host())


def test_a_noted_kernel_is_not_written_again(folder, monkeypatch):
    monkeypatch.setattr(cache, "generators_digest", lambda: "this source")
    find, kernel = native.compiled.__wrapped__, TransposeKernel()
    first = find(kernel, native.host())
    monkeypatch.setattr(native, "Code", None)
    assert find(kernel, native.host()) == first
    monkeypatch.setattr(cache, "generators_digest", lambda: "another")
    with pytest.raises(TypeError, match="not callable"):
        find(kernel, native.host())


def test_source_newer_than_the_process_has_no_digest(monkeypatch):
    monkeypatch.setattr(cache, "IMPORTED_AT", 0)
    assert cache.generators_digest.__wrapped__() is None


def test_trimming_keeps_recent_entries_and_other_files(folder, monkeypatch):
    keys = [f"{number:040x}" for number in range(10)]
    for age, key in enumerate(keys):
        cache.write(key, b"code")
        os.utime(folder / key, (age, age))
    (folder / "notes.txt").write_text("someone else's")
    os.utime(folder / "notes.txt", (0, 0))
    monkeypatch.setattr(cache, "MOST_ENTRIES", 7)
    oldest = keys[0]
    assert cache.read(oldest)
    cache.trim(folder)
    assert sorted(os.listdir(folder)) == [oldest, *keys[-4:], "notes.txt"]
