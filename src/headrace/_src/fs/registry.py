"""The filesystem of each URI scheme.

One that was registered comes first; then those of packages' entry points, the web, and fsspec.
"""

import functools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from headrace._src.base import forks
from headrace._src.base.errors import OpError, already_exists, failed_precondition
from headrace._src.base.registration import Registration
from headrace._src.fs import paths
from headrace._src.fs.filesystem import Filesystem
from headrace._src.fs.local import Local
from headrace._src.fs.plugins import Plugin, checked, plugin_of

ENTRY_POINTS = "headrace.filesystems"

_lock = forks.reentrant_lock()
_registered: dict[str, Filesystem] = {}
_discovered: dict[Any, Filesystem] = {}


class FilesystemRegistration(Registration):
    """Undoes the registration of a filesystem, and reaches its options."""

    def __init__(self, filesystem: Filesystem) -> None:
        super().__init__(self._remove)
        self._filesystem = filesystem

    def _remove(self) -> None:
        del _registered[self._filesystem.scheme]
        self._filesystem.cleanup()

    def set_option(self, name: str, values: Any) -> None:
        """Give the filesystem a list of integers, of floats or of strings, or just one of those."""
        self._filesystem.set_option(name, values)

    def get_option(self, name: str) -> list[Any]:
        """The values that the filesystem holds for the option. Strings come back as bytes."""
        return self._filesystem.get_option(name)


def register_filesystem(
    scheme: str, filesystem: Any, options: Mapping[str, Any] | None = None
) -> FilesystemRegistration:
    """Serve the paths that start with `scheme://`.

    filesystem: an object with some of a plugin's operations, an fsspec filesystem, or the class
      of either.
    options: set before the first use, as by the returned handle's `set_option`.
    """
    return register_plugin(_plugin_for(scheme, filesystem), options)


def register_plugin(
    plugin: Plugin, options: Mapping[str, Any] | None = None
) -> FilesystemRegistration:
    """Check the plugin, copy its tables and start it."""
    filesystem = Filesystem(*checked(plugin))
    with _lock:
        if filesystem.scheme in _registered:
            raise already_exists(f"the scheme {filesystem.scheme}:// has a filesystem already")
        filesystem.init()
        try:
            for name, values in (options or {}).items():
                filesystem.set_option(name, values)
        except OpError:
            filesystem.cleanup()
            raise
        _registered[filesystem.scheme] = filesystem
    return FilesystemRegistration(filesystem)


def register_plugins(plugins: Iterable[Plugin]) -> tuple[list[Registration], OpError | None]:
    """The handles for a library's sound schemes, and the first error among the others."""
    handles: list[Registration] = []
    first = None
    for plugin in plugins:
        try:
            handles.append(register_plugin(plugin))
        except OpError as error:
            first = first or error
    return handles, first


def filesystem_of(path: str) -> Filesystem:
    """The filesystem that serves this path."""
    scheme = paths.scheme(path)
    if (found := _registered.get(scheme)) is not None:
        return found
    if (source := _entry_points().get(scheme)) is not None:
        try:
            source = source.load()
        except Exception as error:
            raise failed_precondition(
                f"the filesystem of {scheme}:// could not be loaded from {source.value}: {error}"
            ) from error
    elif paths.is_web(path):
        from headrace._src.fs.web import Web

        source = Web
    else:
        from headrace._src.fs import adapter

        source = adapter.class_for(scheme, path)
    with _lock:
        if scheme in _registered:  # Importing the package did that.
            return _registered[scheme]
        if (key := (scheme, id(source))) not in _discovered:
            found = Filesystem(*checked(_plugin_for(scheme, source)))
            found.init()
            _discovered[key] = found
        return _discovered[key]


def plugin_schemes() -> list[str]:
    """The schemes that were registered, or that a package adds."""
    return list(dict.fromkeys([*_registered, *_entry_points()]))


def schemes() -> list[str]:
    """Every scheme whose package is installed."""
    from headrace._src.fs import adapter

    return list(dict.fromkeys([*plugin_schemes(), "http", "https", *adapter.installed_schemes()]))


def _plugin_for(scheme: str, source: Any) -> Plugin:
    kind = source if isinstance(source, type) else type(source)
    fsspec = sys.modules.get("fsspec")  # If nobody has imported it, this is none of its classes.
    if fsspec is not None and issubclass(kind, fsspec.AbstractFileSystem):
        from headrace._src.fs import adapter

        return plugin_of(scheme, adapter.adapted(scheme, source))
    return plugin_of(scheme, source() if source is kind else source)


def _entry_points() -> dict[str, Any]:
    return _entry_points_on(tuple(sys.path))


@functools.lru_cache(maxsize=1)
def _entry_points_on(search_path: tuple[str, ...]) -> dict[str, Any]:
    from importlib import metadata

    return {each.name.lower(): each for each in metadata.entry_points(group=ENTRY_POINTS)}


register_filesystem("file", Local)
register_filesystem("", Local)
