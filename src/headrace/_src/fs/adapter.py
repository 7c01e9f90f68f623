"""The plugin for every fsspec filesystem.

It calls only the methods that take one literal name: `rm`, `mv`, `copy`, `cat` and `get` expand
wildcards. Implementations differ in what they allow, so each rule is checked here.
"""

import atexit
import contextlib
import datetime
import importlib.util
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import fsspec
from fsspec.registry import known_implementations

from headrace._src.base import errors
from headrace._src.fs import paths
from headrace._src.fs.handles import CHUNK_BYTES
from headrace._src.fs.plugins import Status

# These have buckets of objects, and a folder only where an object's name has a slash.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oci", "oss", "tos"}
_LARGEST_IN_MEMORY = 64 << 20
_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated", "created")
# Clients share no class for a lost connection, so these are looked for in their classes' names.
_LOST = ("Connect", "Timeout", "Payload", "IncompleteRead", "HTTPClientError", "ResponseStreaming")
_writers: "weakref.WeakSet[_Writer]" = weakref.WeakSet()


def class_for(scheme: str, path: str) -> Any:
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
    return sorted({*known, *fsspec.registry})


def adapted(scheme: str, source: Any) -> "Adapter":
    """The plugin for an fsspec filesystem, or for its class."""
    own = [source.protocol] if isinstance(source.protocol, str) else list(source.protocol)
    kind = ObjectStore if _OBJECT_STORES.intersection(own) else Adapter
    return kind(scheme if scheme in own else own[0], source)


def _call(method: Any, /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return method(*arguments, **keywords)
    except Exception as error:
        kinds = [each.__name__ for x in (error, error.__cause__) for each in type(x).__mro__]
        if any(word in name for name in kinds for word in _LOST):
            raise ConnectionError(f"the connection failed: {error}") from error
        if "NoCredentialsError" in kinds:
            raise PermissionError(str(error)) from error
        if isinstance(error, FileNotFoundError):  # Its text is often just the path.
            raise FileNotFoundError("No such file or directory") from error
        raise


class _Reader:
    def __init__(self, store: Any, key: str, size: int) -> None:
        self._store, self._key, self._size = store, key, size

    def read(self, offset: int, count: int) -> bytes:
        if (end := min(offset + count, self._size)) <= offset:
            return b""
        data = _call(self._store.cat_file, self._key, start=offset, end=end)
        if len(data) > end - offset:
            raise OSError("the filesystem gave more than the part that was asked for")
        return data

    def close(self) -> None:
        pass


class _Writer:
    """Collects a file locally, and sends the whole of it when it is flushed or closed."""

    def __init__(self, store: Any, key: str) -> None:
        self._store, self._key = store, key
        self._folder = tempfile.TemporaryDirectory(prefix="headrace-")
        self._file = open(os.path.join(self._folder.name, "file"), "w+b")  # noqa: SIM115
        self._is_unsent = True
        _writers.add(self)
        # Last of all, so that it runs before the temporary folders go.
        atexit.unregister(_close_writers)
        atexit.register(_close_writers)

    def append(self, data: bytes) -> None:
        self._file.write(data)
        self._is_unsent = True

    def tell(self) -> int:
        return self._file.tell()

    def flush(self) -> None:
        if not self._is_unsent:
            return
        self._file.flush()
        if self.tell() > _LARGEST_IN_MEMORY and self._store.async_impl:
            _call(self._store.put_file, self._file.name, self._key)
        else:
            self._file.seek(0)
            _call(self._store.pipe_file, self._key, self._file.read())
        self._is_unsent = False

    def discard(self) -> None:
        self._is_unsent = False

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self.discard()
            self._file.close()
            self._folder.cleanup()


def _close_writers() -> None:
    """Later, the thread that talks to the store is gone, and closing would wait for ever."""
    with contextlib.ExitStack() as stack:
        for writer in _writers:
            stack.callback(writer.close)


class _Region:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def data(self) -> bytes:
        return self._data

    def length(self) -> int:
        return len(self._data)

    def close(self) -> None:
        pass


def _nanoseconds(info: dict[str, Any]) -> int:
    time = next((info[key] for key in _TIME_KEYS if info.get(key)), 0)
    if isinstance(time, str):
        with contextlib.suppress(ValueError):
            time = datetime.datetime.fromisoformat(time)
    if isinstance(time, datetime.datetime):
        time = time.timestamp()
    return int(time * 1e9) if isinstance(time, int | float) else 0


class Adapter:
    """A name is what follows `scheme:/`, so it starts with two slashes if the URI has no host."""

    Reader, Writer, Region = _Reader, _Writer, _Region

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
        return "/" + paths.split(paths.absolute(uri))[1]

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
            store = _call(store, **self._keywords(uri))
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
            info = _call(store.info, key)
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

    def open_to_read(self, name: str) -> _Reader:
        return _Reader(*self._place(name), self.get_file_size(name))

    def read_file(self, name: str) -> bytes:
        self.get_file_size(name)
        store, key = self._place(name)
        return bytes(_call(store.cat_file, key))

    def open_region(self, name: str) -> _Region:
        if not (data := self.read_file(name)):
            raise errors.invalid(f"{self._protocol}:/{name} is empty, so it cannot be mapped")
        return _Region(data)

    def open_to_write(self, name: str) -> _Writer:
        self._check_target(name)
        return _Writer(*self._place(name))

    def open_to_append(self, name: str) -> _Writer:
        found = self._check_target(name)
        writer = _Writer(*self._place(name))
        if found:
            reader = _Reader(*self._place(name), found.length)
            try:
                while data := reader.read(writer.tell(), CHUNK_BYTES):
                    writer.append(data)
            finally:
                writer.discard()  # Nothing is new yet.
        return writer

    def get_children(self, name: str) -> list[str]:
        if not self.stat(name).is_directory:
            raise NotADirectoryError("Not a directory")
        store, key = self._place(name)
        listed = {each["name"].rstrip("/") for each in _call(store.ls, key, detail=True)}
        # The object that marks a folder is listed in it.
        names = {x.rpartition("/")[2] for x in listed if x.strip("/") != key.strip("/")}
        # Such a name would lead somewhere else, and a recursive delete would follow it.
        return list(names - {"", ".", ".."})

    def create_dir(self, name: str) -> None:
        if self._info(name):
            raise FileExistsError("File exists")
        if not self._has_parent(name):
            raise FileNotFoundError("the folder above it does not exist")
        self._make_folder(name)

    def _make_folder(self, name: str) -> None:
        store, key = self._place(name)
        _call(store.mkdir, key, create_parents=False)

    def delete_file(self, name: str) -> None:
        self.get_file_size(name)
        store, key = self._place(name)
        _call(store.rm_file, key)

    def delete_dir(self, name: str) -> None:
        if self.get_children(name):
            raise errors.failed_precondition(f"the folder {self._protocol}:/{name} is not empty")
        self._remove_folder(name)

    def _remove_folder(self, name: str) -> None:
        store, key = self._place(name)
        _call(store.rmdir, key)

    def copy_file(self, source: str, target: str) -> None:
        reader = self.open_to_read(source)
        self._check_target(target)
        self._copy(reader, target)

    def _copy(self, reader: _Reader, target: str) -> None:
        store, key = self._place(target)
        if store is reader._store:
            with contextlib.suppress(NotImplementedError):
                _call(store.cp_file, reader._key, key)
                return
        with contextlib.closing(_Writer(store, key)) as writer:
            try:
                while data := reader.read(writer.tell(), CHUNK_BYTES):
                    writer.append(data)
            except BaseException:
                writer.discard()
                raise


class ObjectStore(Adapter):
    """An empty folder is an empty object whose name ends in a slash. Buckets are left alone."""

    def translate_name(self, uri: str) -> str:
        if "?versionId=" in uri:  # It would be taken for the object whose name ends before it.
            raise errors.unimplemented(f"{uri}: versions of an object are not supported")
        return paths.translated(uri)

    def _keywords(self, uri: str) -> dict[str, Any]:
        return {"use_listings_cache": False, **super()._keywords(uri)}

    def open_to_put(self, name: str) -> _Writer:
        self._check_target(name, needs_parent=False)
        return _Writer(*self._place(name))

    def copy_object(self, source: str, target: str) -> None:
        reader = self.open_to_read(source)
        self._check_target(target, needs_parent=False)
        self._copy(reader, target)

    def _make_folder(self, name: str) -> None:
        if name.count("/") == 1:
            raise FileNotFoundError("the bucket does not exist")
        store, key = self._place(name)
        _call(store.pipe_file, f"{key}/", b"")

    def _remove_folder(self, name: str) -> None:
        if name.count("/") > 1:
            store, key = self._place(name)
            _call(store.rm_file, f"{key}/")
