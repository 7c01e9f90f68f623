"""Models and checkpoints that are not local."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from fsspec.implementations.memory import MemoryFileSystem

import headrace as hr
from headrace import errors
from headrace._src.cli.main import main
from headrace._src.fs.policy import FilePolicy
from tests.fs import models
from tests.fs.plugin import Notes

gfile, v1 = hr.io.gfile, hr.compat.v1


class Flaky(MemoryFileSystem):
    """Calls `before_change` and `before_read`."""

    cachable = False
    before_change = before_read = staticmethod(lambda: None)

    def __init__(self):
        super().__init__()
        self.store, self.pseudo_dirs = {}, [""]

    def cat_file(self, *arguments, **keywords):
        self.before_read()
        return super().cat_file(*arguments, **keywords)


for _name in ("pipe_file", "cp_file", "rm_file"):

    def _changing(self, *arguments, _name=_name):
        self.before_change()
        return getattr(MemoryFileSystem, _name)(self, *arguments)

    setattr(Flaky, _name, _changing)


@pytest.fixture
def flaky():
    with hr.extend.register_filesystem("flaky", store := Flaky()):
        yield store


def each_cut(store, save, lasts):
    """Cuts a save at each change in turn, for `lasts` changes. Gives whether it succeeded."""
    before = dict(store.store), list(store.pseudo_dirs)
    for step in itertools.count():
        store.store, store.pseudo_dirs = dict(before[0]), list(before[1])
        counter = itertools.count()

        def cut(counter=counter, step=step):
            if step <= next(counter) < step + lasts:
                raise ConnectionResetError("cut")

        store.before_change = cut
        try:
            save()
            is_done = True
        except errors.UnavailableError:
            is_done = False
        store.before_change = lambda: None
        yield is_done
        if next(counter) <= step:
            return


@pytest.mark.parametrize("lasts", [1, 1000])
def test_a_cut_save_leaves_the_earlier_model(flaky, lasts, tmp_path):
    models.save(folder := "flaky://model", 1, tmp_path)
    names = sorted(flaky.store)
    for step, is_done in enumerate(
        each_cut(flaky, lambda: models.save(folder, 2, tmp_path), lasts)
    ):
        wanted = {2 if is_done else 1}
        assert models.numbers(folder) == wanted
        if lasts == 1:  # The connection came back, so the old files are in their usual places.
            assert gfile.exists(f"{folder}/saved_model.pb")
        if step % 7 == 3:
            assert models.numbers(f"{folder}/saved_model.pb") == wanted
            assert models.numbers_of_object(hr, folder) == wanted
            copy = models.copy_down(folder, tmp_path / f"copy{step}")
            assert models.numbers(copy) == wanted
            if (copy / "saved_model.pb").exists():
                assert models.numbers_of_object(tf, copy) == wanted
            models.save(folder, 3, tmp_path)
            assert (models.numbers(folder), sorted(flaky.store)) == ({3}, names)
    assert step > 12


def test_a_save_during_a_load_gives_no_mix(flaky, tmp_path):
    saves = []
    for number in (1, 2):
        models.save("flaky://model", number, tmp_path)
        saves.append(dict(flaky.store))
    for step in range(6):
        flaky.store, counter = saves[0], itertools.count()
        flaky.before_read = lambda c=counter, s=step: (
            next(c) == s and setattr(flaky, "store", saves[1])
        )
        assert models.numbers("flaky://model") in ({1}, {2})


def test_a_cut_checkpoint_leaves_the_earlier_one(flaky, tmp_path):
    def write(number):
        hr.train.Checkpoint(a=hr.Variable([number] * 3)).write("flaky://run/c")

    write(1)
    key = "a/.ATTRIBUTES/VARIABLE_VALUE"
    for step, is_done in enumerate(each_cut(flaky, lambda: write(2), 1000)):
        copy = models.copy_down("flaky://run", tmp_path / str(step))
        for library, prefix in ((hr, "flaky://run/c"), (tf, f"{copy}/c")):
            assert library.train.load_variable(prefix, key).tolist() == [2 if is_done else 1] * 3
    assert gfile.listdir("flaky://run") == ["c.data-00000-of-00001", "c.index"]


def test_a_manager_keeps_the_newest(memory):
    def manager(variable):
        return hr.train.CheckpointManager(hr.train.Checkpoint(a=variable), f"{memory}/r[1]/", 2)

    first = manager(variable := hr.Variable(0))
    for number in range(4):
        variable.assign(number)
        first.save()
    assert manager(other := hr.Variable(9)).restore_or_initialize() == f"{memory}/r[1]/ckpt-4"
    assert int(other) == 3 and len(gfile.listdir(f"{memory}/r[1]")) == 5
    assert hr.train.latest_checkpoint(f"{memory}/r[1]") == f"{memory}/r[1]/ckpt-4"


def save_as_tf1(folder, sharded=False):
    with hr.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(hr.float32, [], "x")
        y = hr.multiply(x, v1.get_variable("w", initializer=3.0), name="y")
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(max_to_keep=1, sharded=sharded)
        for step in (1, 2):
            prefix = saver.save(session, f"{folder}/run/model", step)
        saver.restore(session, prefix)
        v1.saved_model.simple_save(session, f"{folder}/export", {"x": x}, {"y:0": y})
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        hr.io.write_graph(frozen, folder, "frozen.pbtxt")


TF1_PATHS = ["run", "run/model-2", "run/model-2.meta", "export", "export/", "frozen.pbtxt"]


@pytest.mark.parametrize("sharded", [False, True])
def test_every_format_on_a_plugin(sharded):
    with hr.extend.register_filesystem("notes", Notes()):
        save_as_tf1("notes://a", sharded)
        assert len(gfile.listdir("notes://a/run")) == 4
        for path in TF1_PATHS:
            assert float(hr.load(f"notes://a/{path}", outputs="y:0")(2.0)["y:0"]) == 6
        with v1.Session(graph=hr.Graph()) as session:
            v1.saved_model.load(session, ["serve"], "notes://a/export")
            assert session.run("w:0") == 3


@pytest.mark.parametrize("has_ranges", [False, True])
def test_every_format_on_the_web(site, has_ranges, tmp_path):
    site.has_ranges = has_ranges
    save_as_tf1(site.folder)
    for path in [*TF1_PATHS, "frozen.pbtxt?key=a/b"]:
        assert float(hr.load(f"{site.url}/{path}", outputs="y:0")(2.0)["y:0"]) == 6
    models.save(site.folder / "a model", 4, tmp_path, size=300_000)
    assert models.numbers(f"{site.url}/a model") == {4}
    with gfile.GFile(f"{site.url}/run/checkpoint") as file:
        file.seek(6)
        assert file.read(10) == "checkpoint"


def test_failures_on_the_web(site):
    shutil.copy(Path(hr.__file__).parent / "_src/cli/demo/digits.pb", site.folder)
    for name in ("no", "no.pb", "no.zip"):
        with pytest.raises(errors.NotFoundError):
            hr.load(f"{site.url}/{name}")
    with pytest.raises(errors.UnimplementedError):
        models.write(f"{site.url}/x")
    site.is_cut = True
    with pytest.raises(errors.UnavailableError, match="still to come"):
        hr.load(f"{site.url}/digits.pb")
    site.shutdown()
    site.server_close()
    with pytest.raises(errors.UnavailableError):
        gfile.exists(f"{site.url}/digits.pb")


def test_file_ops(memory):
    hr.io.write_file(path := f"{memory}/new/words.txt", "a\nb\n")
    assert hr.io.read_file(path).numpy() == b"a\nb\n"
    assert hr.io.matching_files(f"{memory}/*/*.txt").numpy().tolist() == [path.encode()]


def test_the_command(memory, tmp_path):
    save_as_tf1(memory)
    with gfile.GFile(f"{memory}/x.npy", "wb") as file:
        np.save(file, np.float32(2))
    assert main(["convert", f"{memory}/export", f"{memory}/again"]) == 0
    flags = ["--input", f"{memory}/x.npy", "--output", f"{memory}/y.json"]
    assert main(["run", f"{memory}/again", *flags]) == 0
    assert b"6.0" in models.read(f"{memory}/y.json")


def test_a_model_reads_only_its_own_folder(memory, tmp_path):
    model = hr.Module()
    model.run = hr.function(hr.io.read_file, [hr.TensorSpec([], hr.string)], autograph=False)
    hr.saved_model.save(model, folder := f"{memory}/model")
    inside, loaded = models.write(f"{folder}/note"), hr.load(folder)
    assert loaded(inside)["output_0"].numpy() == b"asdf"
    for path in (models.write(f"{memory}/model2"), models.write(f"{tmp_path}/x")):
        with pytest.raises(errors.PermissionDeniedError):
            loaded(path)
        assert hr.load(folder, allow=["files"])(path)["output_0"].numpy() == b"asdf"


@pytest.mark.parametrize(
    "path",
    [
        "s://h/m/../x",
        "s://h/m2/x",
        "s://h2/m/x",
        "t://h/m/x",
        "s:///h/m/x",
        "s://h/m/%2e%2e/x",
        "s://h/m/..\\x",
        "s://h/m/..?x",
        "/h/m/x",
        "file://h/m/x",
        "x",
    ],
)
def test_what_is_outside_a_uri(path):
    policy = FilePolicy("s://h/m/")
    assert policy.readable("S://h/m/a/../x") == "s://h/m/x"
    with pytest.raises(errors.PermissionDeniedError):
        policy.readable(path)
