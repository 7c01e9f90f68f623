"""Writes that leave what was there whole if the process dies or the disk fills up.

For a folder that is not local, files are made ready on this machine and then sent.
"""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence

from headrace._src.base.errors import OpError
from headrace._src.fs import files, managing, paths
from headrace._src.fs.failures import naming
from headrace._src.fs.registry import filesystem_of

Chunks = Iterable[bytes | memoryview]

STAGE = re.compile(r"\.saving-[0-9a-f]{16}")
_LARGEST_WRITE = 1 << 30  # Some systems refuse 2 GiB at once.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EIO)


def write_new(path: str, chunks: Chunks) -> None:
    """Create a file in a stage, and return once its bytes are on the disk."""
    with naming(path, OSError), open(path, "xb", buffering=0) as file:
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                rest = rest[os.write(file.fileno(), rest[:_LARGEST_WRITE]) :]
        os.fsync(file.fileno())


def copy_new(source: str, target: str) -> None:
    """As `write_new`, with the bytes of another file."""
    write_new(target, managing.chunks_of(source))


def duplicate(source: str, target: str) -> None:
    """A second name for a file that nobody will change, or a copy where there can be none."""
    if paths.is_local(source):
        with contextlib.suppress(OSError):
            os.link(paths.real(source), target)
            return
    copy_new(source, target)


def put(source: str, target: str) -> None:
    """Rename in one step, which reaches the disk before any later one; or else `send`."""
    if not paths.is_local(target):
        send(source, target)
        return
    managing.move(source, target)
    _flush_folder(os.path.dirname(target))


def send(source: str, target: str) -> None:
    """Copy to a filesystem that is not local, so that the file appears whole or not at all.

    One that cannot rename is taken to show a file only when it is closed, as object stores do.
    """
    files.make_room(paths.parent(target))
    if not (filesystem := filesystem_of(target)).has("rename_file"):
        managing.copy_file(source, target)
        return
    unready = paths.join(paths.parent(target), stage_name())
    try:
        managing.copy_file(source, unready)
        filesystem.rename_file(unready, target)
    except OpError:
        with contextlib.suppress(OpError):
            managing.remove_file(unready)
        raise


def stage_name() -> str:
    return f".saving-{os.urandom(8).hex()}"


def replace(path: str, data: bytes) -> None:
    """Give a file these bytes in one step."""
    with staging(paths.parent(path)) as stage:
        write_new(staged := os.path.join(stage, "file"), [data])
        put(staged, path)


@contextlib.contextmanager
def staging(folder: str) -> Iterator[str]:
    """A hidden folder inside `folder`, for files that are not ready. Savers take turns.

    What a killed saver left behind is cleared away first. If the folder is not local, the stage is
    a temporary folder, and savers do not wait.
    """
    if not paths.is_local(folder):
        import tempfile

        filesystem_of(folder)  # An unknown scheme is refused before the work is done.
        with naming(folder, OSError), tempfile.TemporaryDirectory(prefix="headrace-") as stage:
            yield stage
        return
    folder = paths.local_path(folder) or "."
    files.make_directories(folder)
    with _turn(folder) as is_alone:
        for name in files.list_directory(folder) if is_alone else ():
            if STAGE.fullmatch(name):
                _clear(os.path.join(folder, name))
        stage = os.path.join(folder, stage_name())
        managing.make_directory(stage)
        try:
            yield stage
        finally:
            _clear(stage)


def switch(stage: str, names: Sequence[str], dropped: Sequence[str] = ()) -> None:
    """Move the files `stage/new/NAME` to the folder around the stage, and delete `dropped` there.

    Readers see all the changes or none: for a moment each name is a link through `stage/current`,
    and one rename turns that from the old files to the new. The last name is the one that readers
    look for first.
    """
    folder = os.path.dirname(stage)
    old, new, current = (os.path.join(stage, each) for each in ("old", "new", "current"))
    every = [*dropped, *names]
    for name in names:
        files.make_directories(os.path.dirname(os.path.join(folder, name)))
        _flush_folder(os.path.dirname(os.path.join(new, name)))
    if files.exists(entry := os.path.join(folder, names[-1])):
        for name in every:
            if files.exists(path := os.path.join(folder, name)):
                files.make_directories(os.path.dirname(kept := os.path.join(old, name)))
                duplicate(path, kept)
                _flush_folder(os.path.dirname(kept))
        if _can_link(stage):
            _point(current, old, stage)
            for name in every:
                _point(os.path.join(folder, name), os.path.join(current, name), stage)
            _point(current, new, stage)
            return
        # Without links, the old files wait under a name that no later saver clears.
        put(old, old := os.path.join(folder, f"previous{os.path.basename(stage)}"))
        managing.remove_file(entry)
    for name in dropped:
        managing.remove_file(os.path.join(folder, name))
    for name in names:
        put(os.path.join(new, name), os.path.join(folder, name))
    if files.exists(old):
        managing.remove_tree(old)


def _can_link(stage: str) -> bool:
    try:
        os.symlink("old", os.path.join(stage, "trial"), target_is_directory=True)
    except OSError as error:
        with naming(stage):
            if error.errno in _NO_ROOM:
                raise
        return False
    return True


def _point(path: str, target: str, stage: str) -> None:
    """Make `path` a link to `target`, which is in the stage, in one step."""
    link = os.path.join(stage, "link")
    inside = os.path.join(os.path.realpath(stage), os.path.relpath(target, stage))
    with naming(path):
        os.symlink(os.path.relpath(inside, os.path.realpath(os.path.dirname(path))), link)
    put(link, path)


def _clear(stage: str) -> None:
    """Put real files in the place of links into the stage, and delete it.

    If that fails, the stage stays, every name still leads to its file, and the next saver tries.
    """
    folder, label = os.path.split(stage)
    sides = [os.path.join(stage, side) for side in ("old", "new")]
    with contextlib.suppress(OSError, OpError):
        names = {
            os.path.relpath(os.path.join(parent, name), side)
            for side in sides
            for parent, _, found in os.walk(side)
            for name in found
        }
        for path in (os.path.join(folder, name) for name in sorted(names)):
            if os.path.islink(path) and label in os.readlink(path):
                if os.path.exists(path):
                    put(os.path.realpath(path), path)
                else:
                    os.remove(path)
        shutil.rmtree(stage)


@contextlib.contextmanager
def _turn(folder: str) -> Iterator[bool]:
    """Wait for other savers in this folder. Gives False where the system has no such locks."""
    with contextlib.ExitStack() as stack:
        try:
            import fcntl

            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # A process forked meanwhile shares the descriptor, so closing it would not be enough.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            is_alone = True
        except (ImportError, OSError):
            is_alone = False
        yield is_alone


def _flush_folder(folder: str) -> None:
    with contextlib.suppress(OSError):  # Not every system can open a folder, or flush one.
        descriptor = os.open(paths.local_path(folder) or ".", os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
