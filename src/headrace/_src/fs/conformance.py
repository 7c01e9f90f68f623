"""The checks that every filesystem should pass. They work only inside a fresh folder."""

import contextlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from headrace._src.base import errors
from headrace._src.base.errors import OpError, UnimplementedError
from headrace._src.fs import paths
from headrace._src.fs.filesystem import Filesystem
from headrace._src.fs.registry import filesystem_of

_CONTENT = b"asdf"
_OUTCOMES = {
    "OK": None,
    "FP": errors.FailedPreconditionError,
    "NF": errors.NotFoundError,
    "AE": errors.AlreadyExistsError,
    "IA": errors.InvalidArgumentError,
}
_SITUATIONS = ("a file", "a folder", "a missing path", "a missing parent", "a path under a file")


class Outcome(NamedTuple):
    """`verdict` is passed, unsupported (which passes too), skipped or failed."""

    case: str
    verdict: str
    detail: str = ""


class _Skipped(Exception):
    """The filesystem lacks what it takes to set the case up."""


class _Failed(Exception):
    pass


def _expect(what: str, found: Any, wanted: Any) -> None:
    if found != wanted:
        raise _Failed(f"{what} must be {wanted!r}, got {found!r}")


def _expect_outcome(wanted: type[OpError] | None, action: Callable[[], Any]) -> None:
    name = wanted.__name__ if wanted else "no error"
    try:
        action()
    except UnimplementedError:
        raise
    except OpError as error:
        if wanted is None or not isinstance(error, wanted):
            raise _Failed(f"it must give {name}, got {error!r}") from None
    else:
        if wanted is not None:
            raise _Failed(f"it must give {name}, got none")


@contextlib.contextmanager
def _setting_up() -> Iterator[None]:
    try:
        yield
    except UnimplementedError as error:
        raise _Skipped(error.message) from None


class _Bench:
    """One case's folder."""

    def __init__(self, filesystem: Filesystem, root: str) -> None:
        self.fs, self.root = filesystem, root

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def file(self, name: str, content: bytes = _CONTENT) -> str:
        with _setting_up(), self.fs.open_to_write(path := self.path(name)) as writer:
            if content:
                writer.append(content)
        return path

    def folder(self, name: str) -> str:
        with _setting_up():
            self.fs.create_dir(path := self.path(name))
        return path

    def place(self, situation: str) -> str:
        makers: list[Callable[[], str]] = [
            partial(self.file, "x"),
            partial(self.folder, "x"),
            partial(self.path, "x"),
            partial(self.path, "no/x"),
            lambda: self.file("file") + "/x",
        ]
        return makers[_SITUATIONS.index(situation)]()

    def names(self, folder: str | None = None) -> list[str]:
        return sorted(self.fs.get_children(folder or self.root))

    def call(self, operation: str, path: str) -> None:
        name, _, role = operation.partition(" ")
        arguments = [path]
        if role:
            arguments = [path, self.path("to")] if role == "from" else [self.file("from"), path]
        result = getattr(self.fs, name)(*arguments)
        if name.startswith("open"):
            result.close()
        elif name == "delete_recursively" and result[2] is not None:
            raise result[2]


# For each operation, its outcome in each of the situations. A dash leaves one open.
_TABLE = {
    "FS10": ("open_to_write, open_to_append", "OK FP OK NF FP"),
    "FS11": ("open_to_read", "OK FP NF NF FP"),
    "FS12": ("open_region", "OK FP NF NF FP"),
    "FS13": ("create_dir", "AE AE OK NF FP"),
    "FS14": ("recursively_create_dir", "FP OK OK OK FP"),
    "FS15": ("delete_file", "OK FP NF - FP"),
    "FS16": ("delete_dir", "FP OK NF - FP"),
    "FS17": ("delete_recursively", "OK OK NF - FP"),
    "FS18": ("rename_file from, copy_file from", "OK FP NF - FP"),
    "FS19": ("rename_file to", "OK FP OK NF FP"),
    "FS19 ": ("copy_file to", "OK FP OK - FP"),
    "FS20": ("path_exists, stat", "OK OK NF - FP"),
    "FS21": ("is_directory", "FP OK NF - FP"),
    "FS22": ("get_file_size", "OK FP NF - FP"),
    "FS23": ("get_children", "FP OK NF - FP"),
}


def _cell(operation: str, situation: str, outcome: str, bench: _Bench) -> None:
    _expect_outcome(_OUTCOMES[outcome], partial(bench.call, operation, bench.place(situation)))


def _fs9_names_are_normalised(bench: _Bench) -> None:
    translate = bench.fs.translate_name
    wanted = os.path.join(translate(bench.root), "a", "p", "q", "f").replace(os.sep, "/")
    _expect("the name", translate(bench.path("a/x/../p/./q//f")).replace(os.sep, "/"), wanted)
    start = paths.split(bench.root)[0]
    roots = {start: "/", f"{start}//": "/"} if start else {"": "", "//": os.sep, "d/..": "."}
    for path, name in roots.items():
        _expect(f"the name of {path!r}", translate(path), name)


def _fs10_opening_creates_and_empties(bench: _Bench) -> None:
    for path in (bench.file("old"), bench.path("new")):
        bench.fs.open_to_write(path).close()
        _expect("the size", bench.fs.get_file_size(path), 0)


def _fs12_an_empty_file_has_no_region(bench: _Bench) -> None:
    _expect_outcome(_OUTCOMES["IA"], partial(bench.call, "open_region", bench.file("x", b"")))


def _fs14_every_level_is_created(bench: _Bench) -> None:
    bench.fs.recursively_create_dir(bench.path("a/b/c"))
    _expect("the inner names", bench.names(bench.path("a/b")), ["c"])


def _fs15_names_are_literal(bench: _Bench) -> None:
    for name in ("x1", "x[1]", "y1"):
        bench.file(name, name.encode())
    bench.fs.copy_file(bench.path("x[1]"), bench.path("z[1]"))
    bench.fs.rename_file(bench.path("z[1]"), bench.path("y[1]"))
    bench.fs.delete_file(bench.path("x[1]"))
    _expect("the names", bench.names(), ["x1", "y1", "y[1]"])
    _expect("the copy", bench.fs.read_file(bench.path("y[1]")), b"x[1]")
    bench.call("delete_recursively", bench.path("y[1]"))
    _expect("the names", bench.names(), ["x1", "y1"])


def _fs16_a_full_folder_stays(bench: _Bench) -> None:
    folder, _ = bench.folder("d"), bench.file("d/x")
    _expect_outcome(_OUTCOMES["FP"], partial(bench.fs.delete_dir, folder))


def _fs19_a_target_is_replaced(bench: _Bench) -> None:
    for operation in (bench.fs.copy_file, bench.fs.rename_file):
        operation(bench.file("from"), target := bench.file("to", b"a longer text"))
        _expect("the target", bench.fs.read_file(target), _CONTENT)


def _fs24_deleting_counts_what_is_left(bench: _Bench) -> None:
    top, *_ = map(bench.folder, ["d", "d/full", "d/empty", "d2"])
    bench.file("d/full/x")
    files, folders, error = bench.fs.delete_recursively(top)
    if error is not None:
        raise error
    _expect("what is left", (files, folders), (0, 0))
    _expect("what is left of a missing path", bench.fs.delete_recursively(top)[:2], (0, 1))
    _expect("the parent's names", bench.names(), ["d2"])
    bench.call("delete_recursively", bench.path("d2"))
    bench.fs.is_directory(bench.root)


def _fs25_renaming_moves_and_copying_keeps(bench: _Bench) -> None:
    bench.fs.copy_file(source := bench.file("x"), bench.path("copy"))
    bench.fs.path_exists(source)
    bench.fs.rename_file(source, bench.path("moved"))
    _expect_outcome(_OUTCOMES["NF"], partial(bench.fs.path_exists, source))
    for name in ("copy", "moved"):
        _expect("the size", bench.fs.get_file_size(bench.path(name)), len(_CONTENT))


def _fs25_stat_describes(bench: _Bench) -> None:
    found = bench.fs.stat(bench.file("x"))
    _expect("length and is_directory", (found.length, found.is_directory), (len(_CONTENT), False))
    _expect("is_directory", bench.fs.stat(bench.folder("d")).is_directory, True)


def _fs25_a_region_holds_the_file(bench: _Bench) -> None:
    with bench.fs.open_region(bench.file("x")) as region:
        _expect("the region", (bytes(region.data()), region.length()), (_CONTENT, len(_CONTENT)))


def _fs26_many_paths_exist(bench: _Bench) -> None:
    _expect("the outcome for no paths", bench.fs.paths_exist([]), [])
    found = bench.fs.paths_exist([bench.file("x"), bench.path("no"), bench.folder("d")])
    if isinstance(found[0], UnimplementedError):
        raise found[0]
    _expect("the outcomes", [x and type(x) for x in found], [None, errors.NotFoundError, None])


def _fs26_children_are_bare_names(bench: _Bench) -> None:
    _expect("the names in an empty folder", bench.names(bench.folder("d")), [])
    for name in ("a", ".b", "d/inner"):
        bench.file(name)
    _expect("the names", bench.names(), [".b", "a", "d"])


def _fs27_patterns_match(bench: _Bench) -> None:
    made = [bench.file("a1"), bench.folder("a2"), bench.file("a2/a3"), bench.file("b")]
    for pattern, wanted in {"a*": made[:2], "*/a?": made[2:3], "b": made[3:], "c*": []}.items():
        found = bench.fs.get_matching_paths(paths.join(paths.escaped(bench.root), pattern))
        _expect(f"the matches of {pattern}", sorted(found), wanted)


def _fs28_tell_counts(bench: _Bench) -> None:
    with bench.fs.open_to_write(bench.path("x")) as writer:
        _expect("the position in a new file", writer.tell(), 0)
        writer.append(_CONTENT)
        writer.flush()
        writer.sync()
        _expect("the position", writer.tell(), len(_CONTENT))


def _fs28_appending_adds(bench: _Bench) -> None:
    with bench.fs.open_to_append(path := bench.file("x")) as writer:
        writer.append(b"qwer")
    with bench.fs.open_to_read(path) as reader:
        for offset, wanted in ((0, b"asdfqwer"), (4, b"qwer")):
            reader.fill(offset, buffer := memoryview(bytearray(len(wanted))))
            _expect(f"the bytes from {offset}", bytes(buffer), wanted)


def _fs28_reading_past_the_end(bench: _Bench) -> None:
    buffer = memoryview(bytearray(4))
    with bench.fs.open_to_read(bench.file("x")) as reader:
        _expect_outcome(errors.OutOfRangeError, partial(reader.fill, 2, buffer))
    _expect("the bytes before the end", bytes(buffer[:2]), _CONTENT[2:])


def _cases() -> list[tuple[str, Callable[[_Bench], None]]]:
    cases: list[tuple[str, Callable[[_Bench], None]]] = [
        (f"{label.strip()} {operation}: {situation}", partial(_cell, operation, situation, outcome))
        for label, (operations, outcomes) in _TABLE.items()
        for operation in operations.split(", ")
        for situation, outcome in zip(_SITUATIONS, outcomes.split(), strict=True)
        if outcome != "-"
    ]
    for name, function in globals().items():
        if name.startswith("_fs"):
            cases.append((f"FS{name[3:].replace('_', ' ')}", function))
    return sorted(cases, key=lambda case: int(case[0].split()[0][2:]))


def _outcome(name: str, case: Callable[[_Bench], None], top: _Bench, number: int) -> Outcome:
    try:
        case(_Bench(top.fs, top.folder(str(number))))
    except _Skipped as error:
        return Outcome(name, "skipped", str(error))
    except UnimplementedError as error:
        return Outcome(name, "unsupported", error.message)
    except _Failed as error:
        return Outcome(name, "failed", str(error))
    except Exception as error:  # A plugin may return anything.
        return Outcome(name, "failed", repr(error))
    return Outcome(name, "passed")


def _make_folders(filesystem: Filesystem, path: str, made: list[str]) -> None:
    try:
        filesystem.create_dir(path)
    except errors.NotFoundError:
        if (above := paths.parent(path)) == path or paths.translated(above) == "/":
            raise
        _make_folders(filesystem, above, made)
        filesystem.create_dir(path)
    made.append(path)


def check(place: str) -> list[Outcome]:
    """Run every case in a new folder inside `place`, and delete that folder."""
    filesystem, base = filesystem_of(place), paths.absolute(place)
    if paths.is_local(place):
        base = paths.split(place)[0] + base
    root = paths.join(base, f"headrace-check-{os.urandom(8).hex()}")
    made: list[str] = []
    try:
        try:
            _make_folders(filesystem, root, made)
        except UnimplementedError as error:
            return [Outcome(name, "skipped", error.message) for name, _ in _cases()]
        top = _Bench(filesystem, root)
        return [_outcome(name, case, top, number) for number, (name, case) in enumerate(_cases())]
    finally:
        if root in made:
            filesystem.delete_recursively(made.pop())
        with contextlib.suppress(OpError):
            for folder in reversed(made):
                filesystem.delete_dir(folder)
