"""The plugin for every fsspec filesystem.

It calls only the methods that take one literal name: `rm`, `mv`, `copy`, `cat` and `get` expand
wildcards. Implementations differ in what they allow, so each rule is checked here.
"""

import contextlib
import datetime
import importlib.util
from collections.abc import Iterator
from typing import Any, ClassVar

import fsspec
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import known_implementations

from headrace._src.base import errors
from headrace._src.fs import paths
from headrace._src.fs.adapter_files import StoreReader, StoreRegion, StoreWriter, call
from headrace._src.fs.failures import naming
from headrace._src.fs.filesystem import total_left
from headrace._src.fs.plugins import Status

# These have buckets of objects, and a folder only where an object's name has a slash.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oci", "oss", "tos"}
_MOST_SEEN_FOLDERS = 10_000
_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated", "created")


class _Ram(MemoryFileSystem):  # type: ignore[misc]
    """TensorFlow's ram://, whose files are apart from those of memory://."""

    protocol = "ram"
    store: ClassVar[dict[str, Any]] = {}
    pseudo_dirs: ClassVar[list[str]] = [""]

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return super()._strip_protocol(path.removeprefix("ram://"))


def class_for(scheme: str, path: str) -> Any:
    if scheme == "ram" and scheme not in fsspec.registry:
        return _Ram
    try:
        return fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        package = getattr(error.__cause__, "name", None) or known_implementations[scheme]["class"]
        advice = error.args[0] or f"install {package.partition('.')[0]}"
        raise errors.unimplemented(
            f"{path}: the scheme {scheme}:// needs a package that is missing: {advice}"
        ) from None
    except ValueError:
        raise errors.unimplemented(f"{path}: no filesystem has the scheme {scheme}://") from None


def installed_schemes() -> list[str]:
    known = (
        scheme
        for scheme, entry in known_implementations.items()
        if importlib.util.find_spec(entry["class"].replace(":", ".").partition(".")[0])
    )
    return sorted({*known, *fsspec.registry, "ram"})


def adapted(scheme: str, source: Any) -> "Adapter":
    """The plugin for an fsspec filesystem, or for its class."""
    own = [source.protocol] if isinstance(source.protocol, str) else list(source.protocol)
    kind = ObjectStore if _OBJECT_STORES.intersection(own) else Adapter
    kind = Flat if source is _Ram else kind
    return kind(scheme if scheme in own else own[0], source)


def _nanoseconds(info: dict[str, Any]) -> int:
    time = next((info[key] for key in _TIME_KEYS if info.get(key)), 0)
    if isinstance(time, str):
        with contextlib.suppress(ValueError):
            time = datetime.datetime.fromisoformat(time)
    if isinstance(time, datetime.datetime):
        time = time.timestamp()
    return int(time * 1e9) if isinstance(time, int | float) else 0


def _is_real_folder(info: dict[str, Any]) -> bool:
    return info["type"] == "directory" and not info.get("islink")


class Adapter:
    """A name is what follows `scheme:/`, so it starts with two slashes if the URI has no host."""

    Reader, Writer, Region = StoreReader, StoreWriter, StoreRegion

    def __init__(self, protocol: str, source: Any) -> None:
        self._protocol, self._source = protocol, source
        self._options: dict[str, list[Any]] = {}

    def set_option(self, name: str, values: list[Any]) -> None:
        if not isinstance(self._source, type):
            raise NotImplementedError("register the class of an fsspec filesystem to set options")
        self._options[name] = values

    def get_option(self, name: str) -> list[Any]:
        if name not in self._options:
            raise FileNotFoundError("it has not been set")
        return self._options[name]

    def translate_name(self, uri: str) -> str:
        """A file has one name, or renaming it to another spelling would delete it."""
        name = "/" + paths.split(paths.absolute(uri))[1]
        if name.startswith("//"):
            spellings = (f"{self._protocol}:/{each}" for each in (name, name[1:]))
            if len(set(map(self._source._strip_protocol, spellings))) == 1:
                return name[1:]
        return name

    def _keywords(self, uri: str) -> dict[str, Any]:
        keywords = dict(self._source._get_kwargs_from_urls(uri))
        for name, values in self._options.items():
            given = [each.decode() if isinstance(each, bytes) else each for each in values]
            keywords[name] = given[0] if len(given) == 1 else given
        return keywords

    def _place(self, name: str) -> tuple[Any, str]:
        """The fsspec filesystem, and its own name for the file."""
        uri, store = f"{self._protocol}:/{name}", self._source
        if isinstance(store, type):  # fsspec keeps its instances, and knows when to make another.
            store = call(store, **self._keywords(uri))
        store.invalidate_cache()  # Others write there too.
        key = store._strip_protocol(uri)
        if "::" in key and not key.startswith(store.root_marker):  # It was taken for a chain.
            key = store.root_marker + key
        return store, key

    def _info(self, name: str) -> Status | None:
        if name == "/":
            return Status(0, 0, True)
        store, key = self._place(name)
        try:
            info = call(store.info, key)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Status(info.get("size") or 0, _nanoseconds(info), info["type"] == "directory")

    def _above(self, name: str) -> Iterator[str]:
        while (name := name.rpartition("/")[0]).strip("/"):
            yield name

    def _has_parent(self, name: str) -> bool:
        """Raises if the name is below a file."""
        depth = -1
        for depth, above in enumerate(self._above(name)):
            try:
                found = self._info(above)
            except PermissionError:  # Credentials may reach only one folder.
                return depth == 0
            if found and not found.is_directory:
                raise NotADirectoryError(f"{above[1:]} is a file, not a folder")
            if found:
                return depth == 0
        return depth < 0

    def stat(self, name: str) -> Status:
        if (found := self._info(name)) is None:
            self._has_parent(name)
            raise FileNotFoundError("No such file or directory")
        return found

    def get_file_size(self, name: str) -> int:
        if (found := self.stat(name)).is_directory:
            raise IsADirectoryError("Is a directory")
        return found.length

    def _check_target(self, name: str, needs_parent: bool = True) -> Status | None:
        """The file that is there now."""
        if (found := self._info(name)) is None:
            if not self._has_parent(name) and needs_parent:
                raise FileNotFoundError("its folder does not exist")
        elif found.is_directory:
            raise IsADirectoryError("Is a directory")
        return found

    def open_to_read(self, name: str) -> StoreReader:
        return StoreReader(*self._place(name), self.get_file_size(name))

    def read_file(self, name: str) -> bytes:
        self.get_file_size(name)
        store, key = self._place(name)
        return bytes(call(store.cat_file, key))

    def open_region(self, name: str) -> StoreRegion:
        if not (data := self.read_file(name)):
            raise errors.invalid(f"{self._protocol}:/{name} is empty, so it cannot be mapped")
        return StoreRegion(data)

    def open_to_write(self, name: str) -> StoreWriter:
        self._check_target(name)
        return StoreWriter(*self._place(name))

    def open_to_append(self, name: str) -> StoreWriter:
        found = self._check_target(name)
        writer = StoreWriter(*self._place(name))
        if found:
            writer.start_with(StoreReader(*self._place(name), found.length))
            writer.discard()  # Nothing is new yet.
        return writer

    def get_children(self, name: str) -> list[str]:
        if not self.stat(name).is_directory:
            raise NotADirectoryError("Not a directory")
        return list({child for child, _ in self._listing(name)})

    def _listing(self, name: str) -> Iterator[tuple[str, bool]]:
        """Each child, and whether it is a folder and no link."""
        store, key = self._place(name)
        for each in call(store.ls, key, detail=True):
            child = each["name"].rstrip("/").rpartition("/")[2]
            # The object that marks a folder is listed in it. And dots would lead somewhere else.
            if each["name"].strip("/") != key.strip("/") and child not in ("", ".", ".."):
                yield child, _is_real_folder(each)

    def create_dir(self, name: str) -> None:
        if self._info(name):
            raise FileExistsError("File exists")
        if not self._has_parent(name):
            raise FileNotFoundError("the folder above it does not exist")
        self._make_folder(name)

    def _make_folder(self, name: str) -> None:
        store, key = self._place(name)
        call(store.mkdir, key, create_parents=False)

    def delete_file(self, name: str) -> None:
        self.get_file_size(name)
        store, key = self._place(name)
        call(store.rm_file, key)

    def delete_dir(self, name: str) -> None:
        if self.get_children(name):
            raise errors.failed_precondition(f"the folder {self._protocol}:/{name} is not empty")
        self._remove_folder(name)

    def _remove_folder(self, name: str) -> None:
        store, key = self._place(name)
        with contextlib.suppress(FileNotFoundError):  # A folder may go with its last file.
            call(store.rmdir, key)

    def delete_recursively(self, name: str) -> tuple[int, int, errors.OpError | None]:
        is_folder = self.stat(name).is_directory
        if is_folder and name != "/":
            store, key = self._place(name)
            is_folder = _is_real_folder(call(store.info, key))
        return self._delete(name, is_folder)

    def _delete(self, name: str, is_folder: bool) -> tuple[int, int, errors.OpError | None]:
        """Unlike the fallback, this follows no link, and takes each child's kind from a listing."""
        left = []
        try:
            with naming(f"{self._protocol}:/{name}"):
                if not is_folder:
                    store, key = self._place(name)
                    call(store.rm_file, key)
                    return 0, 0, None
                left = [self._delete(f"{name}/{x}", kind) for x, kind in self._listing(name)]
                self._remove_folder(name)
        except errors.UnavailableError:
            raise
        except errors.OpError as error:
            left.append((not is_folder, is_folder, error))
        return total_left(left)

    def copy_file(self, source: str, target: str) -> None:
        reader = self.open_to_read(source)
        self._check_target(target)
        self._copy(reader, target)

    def _copy(self, reader: StoreReader, target: str) -> None:
        store, key = self._place(target)
        if store is reader.store:
            with contextlib.suppress(NotImplementedError):
                call(store.cp_file, reader.key, key)
                return
        with contextlib.closing(StoreWriter(store, key)) as writer:
            writer.start_with(reader)


class Flat(Adapter):
    """A file can be written with no folder made for it."""

    def open_to_put(self, name: str) -> StoreWriter:
        self._check_target(name, needs_parent=False)
        return StoreWriter(*self._place(name))

    def copy_object(self, source: str, target: str) -> None:
        reader = self.open_to_read(source)
        self._check_target(target, needs_parent=False)
        self._copy(reader, target)


class ObjectStore(Flat):
    """An empty folder is an empty object whose name ends in a slash. Buckets are left alone."""

    def __init__(self, protocol: str, source: Any) -> None:
        super().__init__(protocol, source)
        # Finding a folder takes two requests. This is trusted only for the parent of a path, where
        # a stale entry at worst lets an object be written, as the store itself would.
        self._seen_folders: set[str] = set()

    def _info(self, name: str) -> Status | None:
        found = super()._info(name)
        self._note(name, found is not None and found.is_directory)
        return found

    def _note(self, name: str, is_folder: bool) -> None:
        if len(self._seen_folders) > _MOST_SEEN_FOLDERS:
            self._seen_folders.clear()
        (self._seen_folders.add if is_folder else self._seen_folders.discard)(name)

    def _has_parent(self, name: str) -> bool:
        return name.rpartition("/")[0] in self._seen_folders or super()._has_parent(name)

    def translate_name(self, uri: str) -> str:
        if "?versionId=" in uri:  # It would be taken for the object whose name ends before it.
            raise errors.unimplemented(f"{uri}: versions of an object are not supported")
        return paths.translated(uri)

    def _keywords(self, uri: str) -> dict[str, Any]:
        return {"use_listings_cache": False, **super()._keywords(uri)}

    def _make_folder(self, name: str) -> None:
        if name.count("/") == 1:
            raise FileNotFoundError("the bucket does not exist")
        store, key = self._place(name)
        call(store.pipe_file, f"{key}/", b"")
        self._note(name, True)

    def _remove_folder(self, name: str) -> None:
        if name.count("/") > 1:
            store, key = self._place(name)
            with contextlib.suppress(FileNotFoundError):  # It may have no object of its own.
                call(store.rm_file, f"{key}/")
            self._note(name, False)

    def delete_recursively(self, name: str) -> tuple[int, int, errors.OpError | None]:
        if name == "/":
            raise errors.invalid(f"{self._protocol}:// names no bucket")
        return self._delete(name, self.stat(name).is_directory)
