"""Assets, checkpoints and links must not lead out of a model's folder, whoever loads it."""

import os
import shutil

import pytest

import headrace as tf
from headrace._src.cli.main import main
from headrace._src.formats import messages

v1 = tf.compat.v1
SHARD = "variables/variables.data-00000-of-00001"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("original")
    (words := root / "words.txt").write_text("four")
    module = tf.Module()
    module.v, module.asset = tf.Variable(3), tf.saved_model.Asset(words)
    serve = tf.function(lambda: {"y": module.v + tf.strings.length(tf.io.read_file(module.asset))})
    tf.saved_model.save(module, root / "model", serve.get_concrete_function())
    return root / "model"


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def in_a_session(folder, **options):
    with tf.Graph().as_default(), v1.Session() as session:
        meta = v1.saved_model.load(session, ["serve"], folder, **options)
        return session.run(meta.signature_def["serving_default"].outputs["y"].name)


LOADERS = [
    lambda folder, **options: tf.load(folder, **options)()["y"],
    lambda *where, **options: tf.saved_model.load(*where, **options).signatures[
        "serving_default"
    ]()["y"],
]


def assert_refused(folder, capsys):
    for load in (*LOADERS, in_a_session):
        with pytest.raises(tf.errors.PermissionDeniedError, match=r'allow=\["files"\]'):
            load(folder)
    for command in (["run", folder], ["convert", folder, "memory://converted"]):
        assert main(list(map(str, command))) == 1
        assert "--allow files" in capsys.readouterr().err
    assert [int(load(folder, allow=["files"])) for load in LOADERS] == [7, 7]


@pytest.mark.parametrize(
    "name", ["assets", "assets/words.txt", "variables", "variables/variables.index", SHARD]
)
def test_a_link_out(folder, name, capsys):
    (folder / name).symlink_to((folder / name).rename(folder.parent / "model_outside"))
    assert_refused(folder, capsys)


@pytest.mark.parametrize(
    "name", ["../../words.txt", "{}/words.txt", "file://{}/words.txt", "memory://trust-words"]
)
def test_an_asset_named_outside(folder, name, capsys):
    (folder.parent / "words.txt").write_text("four")
    tf.io.write_file("memory://trust-words", "four")
    model = messages.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    model.meta_graphs[0].asset_file_def[0].filename = name.format(folder.parent)
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    try:
        assert_refused(folder, capsys)
    finally:
        tf.io.gfile.remove("memory://trust-words")


def test_links_inside_and_to_the_folder(folder):
    for name in (SHARD, "assets/words.txt"):
        (folder / name).symlink_to((folder / name).rename(folder / os.path.basename(name)))
    (latest := folder.parent / "latest").symlink_to(folder)
    assert [int(load(latest)) for load in LOADERS] == [7, 7]


def test_a_download_cache_of_links_into_one_store(folder, tmp_path):
    (store := tmp_path / "blobs").mkdir()
    for number, path in enumerate([each for each in folder.rglob("*") if each.is_file()]):
        path.symlink_to(path.rename(store / str(number)))
    assert [int(load(folder)) for load in LOADERS] == [7, 7]
    model = messages.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    model.meta_graphs[0].asset_file_def[0].filename = str(store / "0")
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    with pytest.raises(tf.errors.PermissionDeniedError):  # Only its own links lead there.
        tf.load(folder)


def test_a_state_file_chooses_only_within_its_folder(tmp_path):
    for name, value in (("model", 1), ("other", 2)):
        with tf.Graph().as_default(), v1.Session() as session:
            tf.add(variable := tf.Variable(value, name="v"), 0, name="y")
            session.run(variable.initializer)
            v1.train.Saver().save(session, str(tmp_path / name / name))
    for path in (tmp_path / "other/other", "../other/other"):
        (tmp_path / "model/checkpoint").write_text(f'model_checkpoint_path: "{path}"')
        assert int(tf.load(tmp_path / "model", outputs="y")()["y"]) == 1


def test_a_link_to_a_device_is_not_read_without_end(folder):
    (folder / "saved_model.pb").unlink()
    (folder / "saved_model.pb").symlink_to(os.devnull)
    with pytest.raises(tf.errors.DataLossError, match=r"saved_model.pb is a device or a pipe"):
        tf.load(folder)
    with pytest.raises(OSError, match="a device or a pipe"):
        tf.saved_model.load(folder)


def test_a_pipe_in_the_folder_is_not_waited_for(folder):
    (folder / "assets/words.txt").unlink()
    os.mkfifo(folder / "assets/words.txt")
    with pytest.raises(tf.errors.PermissionDeniedError, match="a device or a pipe"):
        tf.load(folder)
