"""The kernel cache on disk."""

import errno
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
    monkeypatch.setattr(cache, "MOST_BYTES", 7 * 4096)
    oldest = keys[0]
    assert cache.read(oldest)
    cache.trim(folder)
    assert sorted(os.listdir(folder)) == [oldest, *keys[-4:], "notes.txt"]


def test_writing_keeps_the_folder_near_its_bound(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 100_000)
    monkeypatch.setattr(cache, "_WRITES_BETWEEN_TRIMS", 4)
    for number in range(60):
        cache.write(f"{number:040x}", bytes(10_000))
        assert sum(path.stat().st_size for path in folder.iterdir()) < 100_000 + 4 * 10_100
    assert cache.read(f"{59:040x}")


def test_entry_that_others_could_have_written_is_a_miss(folder, monkeypatch):
    umask = os.umask(0)
    try:
        cache.write(KEY, b"code")
    finally:
        os.umask(umask)
    assert cache.read(KEY) == b"code"
    (folder / KEY).chmod(0o666)
    assert cache.read(KEY) is None
    (folder / KEY).chmod(0o644)
    if os.geteuid() == 0:
        os.chown(folder / KEY, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert cache.read(KEY) is None


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("/dev/zero", path)])
def test_entry_that_is_no_file_is_a_miss(folder, make):
    folder.mkdir()
    make(folder / KEY)
    assert cache.read(KEY) is None
    cache.write(KEY, b"code")
    assert os.listdir(folder) == [KEY]


def test_read_only_folder_is_read_and_left_alone(folder, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    cache.write(KEY, b"code")
    opener = cache._opener
    monkeypatch.setattr(cache, "_opener", lambda p, f: refuse() if f & os.O_CREAT else opener(p, f))
    monkeypatch.setattr(os, "utime", refuse)
    assert native.load("define void @ENTRY_POINT() { ret void } ; read-only", native.host())
    assert cache.read(KEY) == b"code" and os.listdir(folder) == [KEY]


def test_code_for_another_processor_is_not_used(folder):
    text, host = "define void @ENTRY_POINT() { ret void } ; two processors", native.host()
    assert native.load(text, type(host)(host.triple, "generic", "")) != native.load(text, host)
    assert len(os.listdir(folder)) == 2
