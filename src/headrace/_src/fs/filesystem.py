"""A registered filesystem: its plugin's operations, and fallbacks for those that it lacks.

Every method takes whole URIs, and raises only OpErrors.
"""

import contextlib
import fnmatch
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Any

from headrace._src.base import errors
from headrace._src.base.errors import FailedPreconditionError, NotFoundError, OpError
from headrace._src.fs import paths
from headrace._src.fs.failures import naming
from headrace._src.fs.handles import Reader, Region, Writer
from headrace._src.fs.plugins import Operations, Status

ABSENT = (NotFoundError, FailedPreconditionError)  # The second, for a path below a file.
_WILDCARD = re.compile(r"[*?[]")


class Filesystem:
    def __init__(self, scheme: str, tables: dict[str, Operations]) -> None:
        self.scheme, self._tables, self._own = scheme, tables, tables["filesystem"]

    def has(self, operation: str) -> bool:
        """Whether the plugin itself has the operation."""
        return operation in self._own

    def _run(self, operation: str, about: str, *arguments: Any) -> Any:
        if operation not in self._own:
            raise errors.unimplemented(
                f"{about}: the filesystem of {self.scheme}:// has no operation {operation}"
            )
        with naming(about):
            return self._own[operation](*arguments)

    def _on(self, operation: str, *uris: str) -> Any:
        return self._run(operation, " to ".join(uris), *map(self.translate_name, uris))

    def init(self) -> None:
        self._run("init", f"{self.scheme}://")

    def cleanup(self) -> None:
        self._run("cleanup", f"{self.scheme}://")

    def translate_name(self, path: str) -> str:
        """The name by which the plugin knows the file."""
        paths.refuse_null(path)
        if self.has("translate_name"):
            return self._run("translate_name", path, path)
        return paths.translated(path)

    def _opened(self, operation: str, kind: Any, path: str) -> Any:
        file = self._on(operation, path)
        return kind(path, self._tables[kind.__name__], file)

    def open_to_read(self, path: str) -> Reader:
        return self._opened("open_to_read", Reader, path)

    def open_to_write(self, path: str) -> Writer:
        return self._opened("open_to_write", Writer, path)

    def open_to_append(self, path: str) -> Writer:
        return self._opened("open_to_append", Writer, path)

    def open_to_put(self, path: str) -> Writer:
        """As `open_to_write`, but an object store needs no folder for the file."""
        name = "open_to_put" if self.has("open_to_put") else "open_to_write"
        return self._opened(name, Writer, path)

    def open_region(self, path: str) -> Region:
        return self._opened("open_region", Region, path)

    def read_file(self, path: str) -> bytes:
        if self.has("read_file"):
            return self._on("read_file", path)
        with self.open_to_read(path) as reader:
            return b"".join(reader.chunks())

    def stat(self, path: str) -> Status:
        with naming(path):
            return Status(*self._on("stat", path))

    def path_exists(self, path: str) -> None:
        """Raises unless it does."""
        self._on("path_exists" if self.has("path_exists") or not self.has("stat") else "stat", path)

    def paths_exist(self, uris: Sequence[str]) -> list[OpError | None]:
        """For each path, None if it exists, or else the error."""
        if self.has("paths_exist"):
            names = [self.translate_name(each) for each in uris]
            return list(self._run("paths_exist", ", ".join(uris), names))
        found: list[OpError | None] = []
        for path in uris:
            try:
                self.path_exists(path)
                found.append(None)
            except OpError as error:
                found.append(error)
        return found

    def is_directory(self, path: str) -> None:
        """Raises unless it is."""
        if self.has("is_directory"):
            is_one = self._on("is_directory", path)
        else:
            is_one = self.stat(path).is_directory
        if not is_one:
            raise errors.failed_precondition(f"{path} is not a folder")

    def holds_folder(self, path: str) -> bool:
        try:
            self.is_directory(path)
        except ABSENT:
            return False
        return True

    def get_file_size(self, path: str) -> int:
        if self.has("get_file_size"):
            return self._on("get_file_size", path)
        if (found := self.stat(path)).is_directory:
            raise errors.failed_precondition(f"{path} is a folder")
        return found.length

    def get_children(self, path: str) -> list[str]:
        with naming(path):
            return list(self._on("get_children", path))

    def get_matching_paths(self, pattern: str) -> list[str]:
        """The URIs that match. `*`, `?` and `[...]` match within one name."""
        if self.has("get_matching_paths"):
            return list(self._run("get_matching_paths", pattern, pattern))
        wildcard = _WILDCARD.search(pattern)
        cut = pattern.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(pattern)
        found, is_listed = [pattern[:cut]], False
        for part in filter(None, pattern[cut:].split("/")):
            if is_listed := bool(_WILDCARD.search(part)):
                found = [paths.join(x, name) for x in found for name in self._matching(x, part)]
            else:
                found = [paths.join(x, part) for x in found]
        if is_listed:
            return found
        outcomes = self.paths_exist(found)
        for error in outcomes:
            if error is not None and not isinstance(error, ABSENT):
                raise error
        return [path for path, error in zip(found, outcomes, strict=True) if error is None]

    def _matching(self, folder: str, part: str) -> list[str]:
        try:
            return [x for x in self.get_children(folder or ".") if fnmatch.fnmatchcase(x, part)]
        except ABSENT:
            return []

    def create_dir(self, path: str) -> None:
        self._on("create_dir", path)

    def recursively_create_dir(self, path: str) -> None:
        if self.has("recursively_create_dir"):
            self._on("recursively_create_dir", path)
            return
        if self.holds_folder(path := paths.absolute(path)):
            return
        if (above := paths.parent(path)) != path and paths.translated(above) != "/":
            self.recursively_create_dir(above)
        try:
            self.create_dir(path)
        except errors.AlreadyExistsError:
            self.is_directory(path)

    def delete_file(self, path: str) -> None:
        self._on("delete_file", path)

    def delete_dir(self, path: str) -> None:
        self._on("delete_dir", path)

    def delete_recursively(self, path: str) -> tuple[int, int, OpError | None]:
        """How many files and folders are left, and the first error.

        A plugin's own may return the same, or nothing, or raise.
        """
        try:
            if self.has("delete_recursively"):
                return self._on("delete_recursively", path) or (0, 0, None)
            names = self.get_children(path) if self.holds_folder(path) else None
            if names is None:
                self.path_exists(path)
        except OpError as error:
            return 0, 1, error
        left = [self.delete_recursively(paths.join(path, name)) for name in names or ()]
        try:
            with contextlib.suppress(NotFoundError):  # A folder may go with its last object.
                (self.delete_file if names is None else self.delete_dir)(path)
        except OpError as error:
            left.append((1, 0, error) if names is None else (0, 1, error))
        return total_left(left)

    def copy_file(self, source: str, target: str) -> None:
        if self._is_same(source, target):
            return
        if self.has("copy_file"):
            self._on("copy_file", source, target)
            return
        with self.open_to_read(source) as reader, self.open_to_put(target) as writer:
            for chunk in reader.chunks():
                writer.append(chunk)

    def copy_object(self, source: str, target: str) -> None:
        """As `copy_file`, but an object store needs no folder for the target."""
        if self.has("copy_object") and not self._is_same(source, target):
            self._on("copy_object", source, target)
        else:
            self.copy_file(source, target)

    def rename_file(self, source: str, target: str) -> None:
        if self.has("rename_file"):
            self._on("rename_file", source, target)
        elif not self._is_same(source, target):
            self.copy_file(source, target)
            self.delete_file(source)

    def _is_same(self, source: str, target: str) -> bool:
        """Opening such a target would empty the source."""
        if is_same := self.translate_name(source) == self.translate_name(target):
            self.open_to_read(source).close()
        return is_same

    def set_option(self, name: str, values: Any) -> None:
        """`values` is a list of integers, of floats or of strings, or just one of those."""
        is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes | dict)
        given = [_option_value(name, each) for each in (values if is_list else [values])]
        kinds = set(map(type, given))
        if kinds == {int, float}:
            given = list(map(float, given))
        elif len(kinds) != 1:
            raise errors.invalid(f"the option {name!r} needs values of one kind, got {given}")
        self._run("set_option", f"the option {name!r}", name, given)

    def get_option(self, name: str) -> list[Any]:
        return list(self._run("get_option", f"the option {name!r}", name))


def total_left(left: Sequence[tuple[int, int, OpError | None]]) -> tuple[int, int, OpError | None]:
    """One outcome of `delete_recursively` for several."""
    first = next((error for _, _, error in left if error is not None), None)
    return sum(each[0] for each in left), sum(each[1] for each in left), first


def _option_value(name: str, value: Any) -> Any:
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise errors.invalid(f"the option {name!r} takes numbers or strings, got {value!r}")
