"""The registry, the fallbacks and the conformance suite."""

import functools
import os
import subprocess
import sys
import types

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace import errors
from headrace._src.cli.main import main
from headrace._src.fs import conformance, plugins, registry
from tests.fs.models import read, write
from tests.fs.plugin import Notes

gfile, register = hr.io.gfile, hr.extend.register_filesystem


def notes(**changes):
    return type("Changed", (Notes,), changes)()


def test_fs1_an_unknown_scheme_is_named():
    for call in (gfile.exists, gfile.makedirs, gfile.glob, hr.load, hr.io.read_file, write):
        with pytest.raises(errors.UnimplementedError, match="scheme made-up://"):
            call("made-up://a/b")


def test_a_missing_package_is_named(monkeypatch):
    entry = {"class": "no_such_store.Store", "err": "Install no-such-store"}
    monkeypatch.setitem(sys.modules["fsspec.registry"].known_implementations, "absent", entry)
    with pytest.raises(errors.UnimplementedError, match=r"absent://.*Install no-such-store"):
        gfile.exists("absent://a")
    assert "absent" not in gfile.get_registered_schemes()


@pytest.mark.parametrize(
    ("plugin", "words"), [("no/such.so", "no plugin file"), ("no_such", "No module named")]
)
def test_fs1_a_missing_plugin(plugin, words, capsys):
    assert main(["check-filesystem", "--plugin", plugin, "memory://"]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("scheme", [None, "1a", "a b", "a://", "a\n", b"a"])
def test_fs2_a_scheme_is_a_name(scheme):
    with pytest.raises(errors.InvalidArgumentError):
        register(scheme, Notes())


def test_fs2_a_scheme_has_one_filesystem():
    with register("Notes", Notes):
        assert {"", "file", "memory", "notes"} <= set(gfile.get_registered_schemes())
        for scheme in ("", "file", "notes"):
            with pytest.raises(errors.AlreadyExistsError):
                register(scheme, Notes())
    assert "notes" not in gfile.get_registered_schemes()


def test_fs3_versions():
    with pytest.raises(errors.FailedPreconditionError, match="ABI"):
        register("notes", notes(abi_version=1))
    with pytest.warns(UserWarning, match="API"), register("notes", notes(api_version=1)):
        assert gfile.isdir("notes://")


@pytest.mark.parametrize(
    ("plugin", "words"),
    [
        (None, "no filesystem operations"),
        (notes(Writer=None), "needs a Writer"),
        (notes(open_region=print), "needs a Region"),
        (notes(Reader=object), "must have close"),
        (notes(Region=Notes.Reader), "must have data"),
        (notes(stat=3), "must be callable"),
    ],
)
def test_fs4_an_unsound_plugin_is_refused(plugin, words):
    with pytest.raises(errors.FailedPreconditionError, match=words):
        register("notes", plugin)
    assert "notes" not in registry.plugin_schemes()


def test_fs4_fs6_a_filesystem_may_only_read():
    plugin = notes(open_to_write=None, open_to_append=None, Writer=None, create_dir=None)
    plugin.entries["/a"] = b"text"
    with register("notes", plugin):
        assert read("notes://a") == b"text"
        with pytest.raises(errors.UnimplementedError, match="open_to_write"):
            gfile.copy("notes://a", "notes://b")
        assert {each.verdict for each in conformance.check("notes://")} == {"skipped"}


def test_fs5_tables_are_copied_and_started():
    calls = []
    plugin = notes(init=lambda _: calls.append(1), cleanup=lambda _: calls.append(2), extra=3)
    with register("notes", plugin):
        plugin.stat = None
        assert gfile.exists("notes://") and calls == [1]
    assert calls == [1, 2]


def test_fs4_fs5_one_bad_scheme_does_not_stop_the_others():
    def fail(_):
        raise PermissionError("no key")

    without_init = plugins.Plugin("two", {"filesystem": plugins.Table({"cleanup": print})})
    three = [plugins.plugin_of("one", notes(init=fail)), without_init]
    (handle,), error = registry.register_plugins([*three, plugins.plugin_of("three", Notes())])
    with handle:
        assert isinstance(error, errors.PermissionDeniedError)
        assert {"one", "two", "three"} & set(registry.plugin_schemes()) == {"three"}


def test_fs6_a_file_is_not_lost_by_moving_it_onto_itself():
    with register("notes", Notes()):
        gfile.rename(write("notes://a"), "notes://x/../a", overwrite=True)
        gfile.copy("notes://a", "notes:///a", overwrite=True)
        assert read("notes://a") == b"asdf"


def test_fs7_options():
    held = {}
    plugin = types.SimpleNamespace(set_option=held.__setitem__, get_option=held.__getitem__)
    with register("notes", plugin, options={"sizes": [1, 2], "key": "é"}) as handle:
        handle.set_option("rates", (1, 0.5))
        assert held == {"sizes": [1, 2], "key": ["é".encode()], "rates": [1.0, 0.5]}
        assert handle.get_option("sizes") == [1, 2]
        for values in ([], [1, "a"], None):
            with pytest.raises(errors.InvalidArgumentError):
                handle.set_option("bad", values)
    with pytest.raises(errors.UnimplementedError):
        register("notes", Notes(), {"size": 1})
    assert "notes" not in registry.plugin_schemes()


def test_an_fsspec_filesystem_under_another_scheme(memory):
    with register("other", MemoryFileSystem, {"label": "x"}) as handle:
        write(memory.replace("memory", "other") + "/a::b")
        assert handle.get_option("label") == [b"x"]
    assert gfile.listdir(memory) == ["a::b"]


def test_an_entry_point_adds_a_scheme(tmp_path, monkeypatch):
    (package := tmp_path / "notes-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: notes\n")
    lines = ["[headrace.filesystems]", "pointed = tests.fs.plugin:Notes", "broken = no_such:Name"]
    (package / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_discovered", {})
    assert read(write("pointed://a")) == b"asdf"
    with pytest.raises(errors.FailedPreconditionError, match="no_such"):
        gfile.exists("broken://a")


@functools.cache
def outcomes(place):
    with register("notes", Notes()):
        return conformance.check(place)


@pytest.mark.parametrize("label", [f"fs{number}" for number in range(9, 29)])
def test_fs8_conformance(label, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "a[1]"
    for place in (str(folder), f"file://{folder}", "memory://fs8/inner", "notes://"):
        found = [each for each in outcomes(place) if each.case.startswith(f"{label.upper()} ")]
        has_no_regions = place == "notes://"
        wanted = {"passed", "unsupported"} if has_no_regions else {"passed"}
        assert found and [each for each in found if each.verdict not in wanted] == []
    assert not folder.exists() and not gfile.exists("memory://fs8")


def test_fs8_the_command_finds_a_fault_and_touches_nothing_else(tmp_path, monkeypatch, capsys):
    (plugin := tmp_path / "faulty.py").write_text(
        "import headrace\nfrom tests.fs.plugin import Notes\n"
        "class Faulty(Notes):\n    def delete_dir(self, name): self.entries.pop(name, None)\n"
        "headrace.extend.register_filesystem('faulty', Faulty)\n"
    )
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    assert main(["check-filesystem", "--plugin", str(plugin), str(tmp_path), "faulty://"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert "failed" not in lines[0] and all("FS16" in line for line in lines[1:-1])
    assert os.listdir(tmp_path) == ["faulty.py"]


@pytest.mark.parametrize(
    ("path", "name"),
    [("s://", "/"), ("s:////", "/"), ("s://a/x/../p/./q//f", "/a/p/q/f"), ("d/..", "."), ("", "")],
)
def test_fs9_translation(path, name):
    with register("s", Notes()):
        assert registry.filesystem_of(path).translate_name(path) == name


def test_a_local_link_is_followed_before_two_dots(tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a/b")
    write(f"{tmp_path}/link/../x")
    assert (tmp_path / "a" / "x").exists()


def test_deleting_through_fsspec_follows_no_link(tmp_path):
    for name in ("kept", "gone"):
        (tmp_path / name).mkdir()
    kept = write(tmp_path / "kept" / "x")
    for link in ("link", "gone/link"):
        (tmp_path / link).symlink_to(tmp_path / "kept")
    for name in ("link", "gone"):
        gfile.rmtree(f"local://{tmp_path}/{name}")
    assert os.listdir(tmp_path) == ["kept"] and kept.exists()


@pytest.fixture(params=["local", "memory"])
def folder(request, tmp_path, memory):
    return str(tmp_path) if request.param == "local" else memory


def test_fs29_gfile_is_looser(folder):
    gfile.makedirs(f"{folder}/a/empty")
    assert not gfile.exists(write(f"{folder}/a/x") + "/y")
    gfile.rename(f"{folder}/a", f"{folder}/b")
    assert list(gfile.walk(folder)) == [
        (folder, ["b"], []),
        (f"{folder}/b", ["empty"], ["x"]),
        (f"{folder}/b/empty", [], []),
    ]
    with pytest.raises(errors.InvalidArgumentError):
        gfile.rename(f"{folder}/b", f"{folder}/b/c")


def test_v1_v2_v3_a_folder_with_one_file(folder):
    filesystem = registry.filesystem_of(folder)
    filesystem.create_dir(inner := f"{folder}/d")
    found = gfile.stat(path := write(f"{inner}/x"))
    assert gfile.listdir(inner) == ["x"]
    assert (found.length, found.is_directory) == (4, False) and found.mtime_nsec > 10**18
    for call, argument, error in [
        (filesystem.delete_dir, inner, errors.FailedPreconditionError),
        (filesystem.create_dir, inner, errors.AlreadyExistsError),
        (gfile.mkdir, f"{folder}/no/d", errors.NotFoundError),
        (gfile.stat, f"{path}/y", errors.FailedPreconditionError),
    ]:
        with pytest.raises(error):
            call(argument)
    gfile.remove(path)
    filesystem.delete_dir(inner)
    assert gfile.listdir(folder) == []


@settings(derandomize=True, max_examples=12, deadline=None)
@given(
    names=st.lists(
        st.text("x1[]*?!:% é", min_size=1, max_size=4), min_size=2, max_size=5, unique=True
    )
)
def test_names_are_literal(names):
    gfile.makedirs(folder := "memory://literal")
    try:
        for name in names:
            write(f"{folder}/{name}", name.encode())
        gfile.rename(f"{folder}/{names[0]}", f"{folder}/moved")
        gfile.rmtree(f"{folder}/{names[1]}")
        left = {name: read(f"{folder}/{name}").decode() for name in gfile.listdir(folder)}
        assert left == {"moved": names[0]} | {name: name for name in names[2:]}
    finally:
        gfile.rmtree(folder)
    assert not fsspec.filesystem("memory").exists("literal")


def test_two_readers_have_a_position_each(memory):
    path = write(f"{memory}/x", b"a\nb\nc\n")
    one, other = gfile.GFile(path), gfile.GFile(path)
    assert [one.readline(), other.read(), one.readline()] == ["a\n", "a\nb\nc\n", "b\n"]
    assert gfile.glob([f"{memory}/*", f"{memory}/[^x]", path]) == [path, path]


def test_a_local_model_imports_no_other_filesystem():
    code = (
        "import sys, headrace as hr; hr.load(hr.__path__[0] + '/_src/cli/demo/digits.pb')\n"
        "assert not {'fsspec', 'tarfile', 'http.client', 'importlib.metadata'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_fs19_renaming_to_another_spelling_keeps_the_file(memory):
    write(path := f"{memory}/x")
    before, other = read(path), path.replace("://", ":///")
    for source, target in ((path, other), (other, path)):
        gfile.rename(source, target, overwrite=True)
        assert read(path) == before


def test_tensorflows_ram_scheme_needs_no_folders(memory):
    folder = memory.replace("memory", "ram")
    with gfile.GFile(f"{folder}/a/x", "w") as file:
        file.write("one")
    prefix = hr.train.Checkpoint(weight=hr.Variable(3.0)).write(f"{folder}/b/ckpt")
    assert hr.train.load_variable(prefix, "weight/.ATTRIBUTES/VARIABLE_VALUE") == 3
    assert gfile.GFile(f"{folder}/a/x").read() == "one"
    assert (sorted(gfile.listdir(folder)), gfile.listdir(memory)) == (["a", "b"], [])
    gfile.rmtree(folder)
    assert not gfile.exists(folder)


def test_fs17_fs18_folders_that_only_their_files_imply_are_moved_and_deleted(memory):
    fsspec.filesystem("memory").pipe({f"{memory}/{top}/b/x": b"1" for top in "ac"})
    gfile.rename(f"{memory}/c", f"{memory}/d")
    gfile.rmtree(f"{memory}/a")
    assert gfile.glob(f"{memory}/*/*/*") == [f"{memory}/d/b/x"] and gfile.listdir(memory) == ["d"]
