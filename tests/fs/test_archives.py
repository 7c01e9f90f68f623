"""Models in archives, and `hub`."""

import gzip
import hashlib
import io
import os
import shutil
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import headrace as hr
from headrace import errors
from headrace._src.base import limits
from tests.fs import models

FROZEN = (Path(hr.__file__).parent / "_src/cli/demo/digits.pb").read_bytes()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TFHUB_CACHE_DIR", str(tmp_path / "hub"))
    return tmp_path / "cache" / "archives"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    models.save(folder / "outer" / "1", 5, folder)
    return folder / "outer"


def tar(*members):
    """Each member is a name and its bytes, or a name, a type and the target of a link."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content, *target in members:
            member = tarfile.TarInfo(name)
            if target:
                member.type, member.linkname, content = content, target[0], b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(*members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members:
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_the_model_inside_is_found(kind, saved, site, memory):
    path = Path(shutil.make_archive(site.folder / "model", kind, saved))
    hr.io.gfile.copy(path, elsewhere := f"{memory}/{path.name}")
    for source in (path, elsewhere, f"{site.url}/{path.name}?key=1"):
        assert models.numbers(source) == {5}
    if kind != "tar":
        path.rename(site.folder / "download")
        assert models.numbers(f"{site.url}/download") == {5}


def test_choosing_among_files(tmp_path):
    extras = [("__MACOSX/._a.pb", b"x"), ("labels.pbtxt", b"x"), ("README", b"x")]
    path = models.write(tmp_path / "m.ZIP", zipped(("d\\a.pb", FROZEN), *extras))
    assert hr.load(path).inputs
    models.write(path, zipped(("a.pb", FROZEN), ("b.pb", FROZEN)))
    with pytest.raises(errors.InvalidArgumentError, match=r"several.*a\.pb.*b\.pb"):
        hr.load(path)
    models.write(path, zipped(extras[2]))
    with pytest.raises(errors.NotFoundError, match="holds no SavedModel"):
        hr.load(path)


def test_a_link_inside_becomes_a_copy(tmp_path):
    data = tar(("d/a.pb", tarfile.SYMTYPE, "../b"), ("c", FROZEN), ("b", tarfile.LNKTYPE, "c"))
    assert hr.load(models.write(tmp_path / "m.tar", data)).inputs


GOOD = tar(("a.pb", FROZEN), ("b", b"x" * 600))
HUGE = tarfile.TarInfo("a.pb")
HUGE.size = 1 << 40
REFUSED = {
    "dots": (tar(("../../../x", b"x")), errors.InvalidArgumentError),
    "absolute": (tar(("/x", b"x")), errors.InvalidArgumentError),
    "zip dots": (zipped(("a/../../../../x", b"x")), errors.InvalidArgumentError),
    "link": (tar(("d", tarfile.SYMTYPE, "../../.."), ("d/x", b"x")), errors.InvalidArgumentError),
    "hard link": (tar(("a.pb", tarfile.LNKTYPE, "../../../../m.tgz")), errors.InvalidArgumentError),
    "pipe": (tar(("a.pb", tarfile.FIFOTYPE, "")), errors.InvalidArgumentError),
    "huge": (gzip.compress(HUGE.tobuf()), errors.ResourceExhaustedError),
    "file and folder": (tar(("a", b""), ("a/b", b"")), errors.DataLossError),
    "cut": (gzip.compress(GOOD)[:-30], errors.DataLossError),
    "cut between members": (GOOD[: GOOD.rindex(b"ustar") - 257], errors.DataLossError),
    "checksum": (gzip.compress(GOOD, 0).replace(b"x" * 9, b"y" * 9, 1), errors.DataLossError),
    "cut zip": (zipped(("a.pb", FROZEN))[:-9], errors.DataLossError),
    "page": (b"<!DOCTYPE html>", errors.DataLossError),
    "empty": (b"", errors.DataLossError),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_archive_leaves_nothing(name, tmp_path, cache):
    data, error = REFUSED[name]
    with pytest.raises(error, match=r"m\.tgz"):
        hr.load(models.write(tmp_path / "m.tgz", data))
    assert set(tmp_path.rglob("*")) == {tmp_path / "m.tgz", cache, cache.parent}


@pytest.mark.parametrize("limit", ["ARCHIVE_BYTES", "ARCHIVE_MEMBERS"])
@pytest.mark.parametrize("pack", [tar, zipped])
def test_limits(limit, pack, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(errors.ResourceExhaustedError, match="more than 2 "):
        hr.load(models.write(tmp_path / "m.tar", pack(*((name, b"x") for name in "abc"))))


def test_hub_downloads_once(saved, site, tmp_path):
    os.rename(shutil.make_archive(site.folder / "m", "gztar", saved / "1"), site.folder / "1")
    site.is_cut, handle = True, f"{site.url}/1?a=b"
    with pytest.raises(errors.UnavailableError):
        hr.hub.resolve(handle)
    assert os.listdir(tmp_path / "hub") == []
    site.is_cut = False
    with ThreadPoolExecutor(3) as pool:
        (folder,) = set(pool.map(hr.hub.resolve, [handle] * 3))
    assert folder == str(tmp_path / "hub" / hashlib.sha1(handle.encode()).hexdigest())
    assert hr.hub.load(handle).run(hr.constant("0"))["numbers"].numpy().tolist() == [5, 5, 5]
    assert site.requests == ["/1?a=b&tf-hub-format=compressed"] * 2


def test_hub_takes_paths(saved, tmp_path):
    assert hr.hub.resolve(str(saved)) == str(saved)
    archive = shutil.make_archive(tmp_path / "m", "gztar", saved / "1")
    assert hr.hub.load(archive).weights.numpy().tolist() == [5]
    with pytest.raises(OSError, match="no model at"):
        hr.hub.resolve(f"{saved}/no")
    for handle in (str(saved), 3):
        with pytest.raises(ValueError):
            hr.hub.load(handle)
