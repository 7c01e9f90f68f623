import pytest

from headrace import errors
from headrace._src.fs.policy import FilePolicy


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path.resolve() / "model"
    folder.mkdir()
    (folder / "out").symlink_to(tmp_path)
    (folder / "in").symlink_to("words")
    (folder / "loop").symlink_to("loop")
    (tmp_path / "alias").symlink_to(folder)
    return folder


@pytest.mark.parametrize("path", ["{}/words", "{}/in", "{}/../alias/words", "file://{}/words"])
def test_inside(folder, path):
    policy = FilePolicy(str(folder.parent / "alias"))
    assert policy.readable(path.format(folder).encode()) == str(folder / "words")


@pytest.mark.parametrize(
    "path",
    ["{}/../x", "{}2/x", "{}/out/x", "{}/loop/../out/x", "file://{}/..", "made-up://{}/x", "x", ""],
)
def test_outside(folder, path):
    path = path.format(folder)
    with pytest.raises(errors.PermissionDeniedError, match=r'allow=\["files"\]'):
        FilePolicy(str(folder)).readable(path)
    assert FilePolicy().readable(path) == path


def test_writing(folder):
    with pytest.raises(errors.PermissionDeniedError, match=r'allow=\["files"\]'):
        FilePolicy(str(folder)).writable(f"{folder}/x")
    assert FilePolicy().writable(b"x") == "x"
