"""A save is stopped at each of its steps in turn, and a whole save must still be there."""

import contextlib
import errno
import itertools
import os
import shutil
import threading
from pathlib import Path

import pytest
import tensorflow as tf

import headrace as hr

CHANGES = ["write", "replace", "link", "symlink", "remove", "unlink", "mkdir", "rmdir"]
KILLED = 9


def variables(library, number):
    return library.train.Checkpoint(a=library.Variable(number), b=library.Variable([number] * 9))


class SamePrefix:
    def save(self, folder, number):
        variables(hr, number).write(folder / "größe")

    def prefix(self, library, folder):
        return str(folder / "größe")

    def load(self, library, folder):
        found = variables(library, 0)
        found.read(self.prefix(library, folder)).expect_partial()
        return {int(found.a), *found.b.numpy().tolist()}


class Numbered(SamePrefix):
    def save(self, folder, number):
        hr.train.CheckpointManager(variables(hr, number), folder, 1).save(number)

    def prefix(self, library, folder):
        return library.train.latest_checkpoint(str(folder))


class SameFolder:
    """The graph, the variables and the asset all differ from one save to the next."""

    def save(self, folder, number):
        note = folder.parent / "note.txt"
        note.write_text(str(number))
        model = hr.train.Checkpoint(a=hr.Variable(number), note=hr.saved_model.Asset(note))
        model.run = hr.function(lambda: number, [], autograph=False)
        hr.saved_model.save(model, folder, {})

    def load(self, library, folder):
        model = library.saved_model.load(str(folder))
        note = Path(os.fsdecode(model.note.asset_path.numpy())).read_text()
        return {int(model.a), int(model.run()), int(note)}


KINDS = pytest.mark.parametrize(
    "kind", [SamePrefix(), Numbered(), SameFolder()], ids=lambda kind: type(kind).__name__
)


@contextlib.contextmanager
def stopped_at(step, stop, names=CHANGES):
    """From this step on, `stop` runs before each change to the disk. Gives the count of those."""
    counter = itertools.count()

    def counted(real):
        def call(*args, **kwargs):
            if next(counter) >= step:
                stop()
            return real(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in names:
            patch.setattr(os, name, counted(getattr(os, name)))
        yield counter


def listing(folder):
    paths = sorted(folder.rglob("*"))
    return [(str(path.relative_to(folder)), path.is_symlink()) for path in paths]


def check_each_step(kind, tmp_path, interrupted):
    """`interrupted(folder, step)` says whether the save got as far as that step."""
    before, folder = tmp_path / "before", tmp_path / "folder"
    kind.save(before, 1)
    found, seen = [], set()
    for step in itertools.count():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(before, folder)
        was_stopped = interrupted(folder, step)
        (number,) = kind.load(hr, folder)
        found.append(number)
        state = number, *(each for each in listing(folder) if not each[0].startswith("."))
        if state not in seen:
            seen.add(state)
            assert kind.load(tf, folder) == {number}
            kind.save(folder, 3)
            assert kind.load(hr, folder) == {3}
            if not isinstance(kind, Numbered):
                assert listing(folder) == listing(before)
        if not was_stopped:
            break
    assert found == sorted(found) and (found[0], found[-1]) == (1, 2)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@KINDS
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_save_loses_nothing(kind, tmp_path):
    def killed(folder, step):
        if (child := os.fork()) == 0:
            try:
                with stopped_at(step, lambda: os.kill(os.getpid(), KILLED), CHANGES[:5]):
                    kind.save(folder, 2)
                os._exit(0)
            finally:
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -KILLED)
        return code != 0

    check_each_step(kind, tmp_path, killed)


def no_room():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@KINDS
def test_a_full_disk_loses_nothing(kind, tmp_path):
    def refused(folder, step):
        try:
            with stopped_at(
                step, no_room, ["write", "replace", "link", "symlink", "mkdir"]
            ) as count:
                kind.save(folder, 2)
        except hr.errors.ResourceExhaustedError:
            return True
        assert kind.load(hr, folder) == {2}  # A save that returns is done.
        return next(count) > step

    check_each_step(kind, tmp_path, refused)


@KINDS
def test_a_save_needs_no_links(kind, tmp_path, monkeypatch):
    def unsupported(*args, **kwargs):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "link", unsupported)
    monkeypatch.setattr(os, "symlink", unsupported)
    kind.save(folder := tmp_path / "folder", 1)
    count = len(listing(folder))
    kind.save(folder, 2)
    assert (kind.load(hr, folder), len(listing(folder))) == ({2}, count)


def test_savers_of_one_prefix_take_turns(tmp_path):
    kind = SamePrefix()
    threads = [threading.Thread(target=kind.save, args=(tmp_path, n)) for n in range(1, 9)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert len(kind.load(hr, tmp_path)) == 1
    assert sorted(os.listdir(tmp_path)) == ["größe.data-00000-of-00001", "größe.index"]
