import pytest

from headrace import errors
from headrace._src.fs import files


def test_round_trip(tmp_path):
    files.make_directories(folder := f"{tmp_path}/a/b")
    files.write_bytes(path := f"file://{folder}/x", b"abc")
    files.write_bytes(f"{folder}/.empty", b"")
    assert files.read_bytes(path) == b"abc"
    assert files.read_bytes(f"{folder}/.empty") == b""
    assert files.size(path) == 3
    assert files.exists(path) and files.is_directory(folder) and not files.is_directory(path)
    assert files.list_directory(folder) == [".empty", "x"]
    assert files.glob(f"{folder}/*") == [f"{folder}/.empty", f"{folder}/x"]
    files.read_into(path, 1, buffer := memoryview(bytearray(2)))
    assert buffer == b"bc"
    with pytest.raises(errors.DataLossError, match="ends before byte 4"):
        files.read_into(path, 2, buffer)


@pytest.mark.parametrize(
    ("path", "error", "words"),
    [
        ("{}/none", errors.NotFoundError, "/none: "),
        ("{}", errors.FailedPreconditionError, "directory"),
        ("{}/a\0", errors.InvalidArgumentError, "null"),
        ("made-up://{}", errors.UnimplementedError, "scheme made-up://"),
    ],
)
def test_failures(tmp_path, path, error, words):
    with pytest.raises(error, match=words):
        files.read_bytes(path.format(tmp_path))


def test_an_error_shows_its_message_in_repr(tmp_path):
    with pytest.raises(errors.NotFoundError) as caught:
        files.read_bytes(f"{tmp_path}/absent")
    assert repr(caught.value) == f"NotFoundError('{tmp_path}/absent: No such file or directory')"
