"""Filesystem plugins in C libraries, as the tables that the registry takes."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from headrace._src.base import errors
from headrace._src.base.errors import OpError, failed_precondition, internal, not_found
from headrace._src.capi.bindings.registries import opened_library
from headrace._src.capi.callbacks import c_text, checked, new_status
from headrace._src.capi.native import address_of, ffi, lib
from headrace._src.capi.values import error_of, items_at, text_at
from headrace._src.fs.plugins import Plugin, Status, Table
from headrace._src.fs.registry import register_plugins

_TABLES = {
    "filesystem": ("filesystem_ops", "TF_FilesystemOps"),
    "Reader": ("random_access_file_ops", "TF_RandomAccessFileOps"),
    "Writer": ("writable_file_ops", "TF_WritableFileOps"),
    "Region": ("read_only_memory_region_ops", "TF_ReadOnlyMemoryRegionOps"),
}
_OPENERS = {
    "open_to_read": ("new_random_access_file", "Reader", "TF_RandomAccessFile*"),
    "open_to_write": ("new_writable_file", "Writer", "TF_WritableFile*"),
    "open_to_append": ("new_appendable_file", "Writer", "TF_WritableFile*"),
    "open_region": ("new_read_only_memory_region_from_file", "Region", "TF_ReadOnlyMemoryRegion*"),
}
_ON_PATHS = """init create_dir recursively_create_dir delete_file delete_dir rename_file copy_file
    path_exists is_directory get_file_size"""
_OPTION_KINDS = (int, float, bytes)  # In the order of TF_Filesystem_Option_Type.


def _bound(function: Any, use: Callable[..., Any]) -> Callable[..., Any] | None:
    """An operation, or None if the plugin's table lacks the function behind it."""
    return functools.partial(use, function) if function else None


def _read_into(read: Any, file: Any, offset: int, buffer: memoryview) -> int:
    count = read(file, offset, len(buffer), ffi.from_buffer(buffer), status := new_status())
    if lib.TF_GetCode(status) not in (errors.OK, errors.OUT_OF_RANGE):
        raise error_of(status)  # type: ignore[misc]
    if count > len(buffer):
        raise internal(f"the plugin says that it has read {count} bytes into {len(buffer)}")
    return max(count, 0)


def _append(append: Any, file: Any, data: bytes) -> None:
    checked(append, file, data, len(data))


def _file_operations(kind: str, table: Any) -> dict[str, Any]:
    def close(cleanup: Any, file: Any) -> None:
        try:
            if kind == "Writer" and table.close:
                checked(table.close, file)
        finally:
            ffi.release(file)  # It runs `cleanup`.

    def data(start: Any, region: Any) -> Any:
        return memoryview(ffi.buffer(start(region), table.length(region)))

    found = {"close": _bound(table.cleanup, close)}
    if kind == "Reader":
        return found | {"read_into": _bound(table.read, _read_into)}
    if kind == "Region":
        return found | {"data": _bound(table.data, data), "length": table.length or None}
    found |= {name: _bound(getattr(table, name), checked) for name in ("tell", "flush", "sync")}
    return found | {"append": _bound(table.append, _append)}


class _Scheme:
    """Each method takes first the C function that it calls."""

    def __init__(self, tables: dict[str, Any], free: Any) -> None:
        self._tables, self._free = tables, free
        self._filesystem = ffi.new("TF_Filesystem*")

    def operations(self) -> dict[str, Any]:
        table = self._tables["filesystem"]
        found = {name: _bound(getattr(table, name), self._on) for name in _ON_PATHS.split()}
        for name in ("cleanup", "translate_name", "stat", "paths_exist", "delete_recursively"):
            found[name] = _bound(getattr(table, name), getattr(self, f"_{name}"))
        for name in ("get_children", "get_matching_paths"):
            found[name] = _bound(getattr(table, name), self._listed)
        for name, (field, kind, c_type) in _OPENERS.items():
            found[name] = _bound(getattr(table, field), functools.partial(self._open, kind, c_type))
        setters = (
            _bound(table.set_filesystem_configuration, functools.partial(self._set_option, (1,))),
            _bound(
                table.set_filesystem_configuration_option, functools.partial(self._set_option, ())
            ),
        )
        found["set_option"] = setters[0] or setters[1]
        found["get_option"] = _bound(table.get_filesystem_configuration_option, self._get_option)
        return found

    def _on(self, function: Any, *arguments: Any) -> Any:
        given = [c_text(each) if isinstance(each, str) else each for each in arguments]
        return checked(function, self._filesystem, *given)

    def _taken(self, text: Any) -> str:
        try:
            return text_at(text, "a name that the plugin gave")
        finally:
            self._free(text)

    def _cleanup(self, function: Any) -> None:
        function(self._filesystem)

    def _translate_name(self, function: Any, uri: str) -> str:
        return self._taken(function(self._filesystem, c_text(uri)))

    def _open(self, kind: str, c_type: str, function: Any, path: str) -> Any:
        self._on(function, path, file := ffi.new(c_type))
        return ffi.gc(file, self._tables[kind].cleanup)

    def _stat(self, function: Any, path: str) -> Status:
        self._on(function, path, found := ffi.new("TF_FileStatistics*"))
        return Status(found.length, found.mtime_nsec, found.is_directory)

    def _paths_exist(self, function: Any, paths: list[str]) -> list[OpError | None]:
        names = [ffi.new("char[]", c_text(each)) for each in paths]
        function(self._filesystem, names, len(names), statuses := [new_status() for _ in paths])
        return list(map(error_of, statuses))

    def _delete_recursively(self, function: Any, path: str) -> tuple[int, int, OpError | None]:
        left = ffi.new("uint64_t[2]")
        function(self._filesystem, c_text(path), left, left + 1, status := new_status())
        return left[0], left[1], error_of(status)

    def _listed(self, function: Any, path: str) -> list[str]:
        count = self._on(function, path, entries := ffi.new("char***"))
        names = [self._taken(each) for each in items_at(entries[0], count, "the plugin's list")]
        self._free(entries[0])
        return names

    def _set_option(self, count: tuple[int, ...], function: Any, name: str, values: Any) -> None:
        tag = _OPTION_KINDS.index(type(values[0]))
        texts = [ffi.new("char[]", each) for each in values if isinstance(each, bytes)]
        members = [(each, len(each) - 1) for each in texts] or values
        field = ("int_val", "real_val", "buffer_val")[tag]
        listed = ffi.new("TF_Filesystem_Option_Value_Union[]", [{field: x} for x in members])
        value = ffi.new("TF_Filesystem_Option_Value*", (tag, len(values), listed))
        label = ffi.new("char[]", c_text(name))
        self._on(
            function, ffi.new("TF_Filesystem_Option*", {"name": label, "value": value}), *count
        )

    def _get_option(self, function: Any, name: str) -> list[Any]:
        self._on(function, name, found := ffi.new("TF_Filesystem_Option**"))
        value = (option := found[0][0]).value[0]
        members = [value.values[index] for index in range(value.num_values)]
        blocks = [option.name, option.description, value.values, option.value, found[0]]
        if (kind := _OPTION_KINDS[value.type_tag]) is bytes:
            texts = [each.buffer_val for each in members]
            values = [items_at(each.buf, each.buf_length, name) for each in texts]
            blocks += [each.buf for each in texts]
        else:
            values = [each.int_val if kind is int else each.real_val for each in members]
        for block in filter(None, blocks):
            self._free(block)
        return values


def _plugin(given: Any, free: Any) -> Plugin:
    """It copies what the library has allocated, and frees that."""
    copies, versions = {}, {}
    for kind, (field, c_type) in _TABLES.items():
        if original := getattr(given, field):
            copies[kind] = ffi.new(f"{c_type}*")
            size = min(getattr(given, f"{field}_size"), ffi.sizeof(c_type))
            ffi.memmove(copies[kind], original, size - size % ffi.sizeof("void*"))
            versions[kind] = getattr(given, f"{field}_abi"), getattr(given, f"{field}_api")
            free(original)
    scheme = _Scheme(copies, free)
    tables = {
        kind: Table(
            scheme.operations() if kind == "filesystem" else _file_operations(kind, copy),
            *versions[kind],
        )
        for kind, copy in copies.items()
    }
    return Plugin(scheme._taken(given.scheme) if given.scheme else None, tables)


def register_library(library: ctypes.CDLL, path: str) -> tuple[list[Any], OpError | None]:
    """The handles for its sound schemes, and the first error among the others."""
    if not hasattr(library, "TF_InitPlugin"):
        raise not_found(f"{path} has no function TF_InitPlugin, so it is no filesystem plugin")
    info = ffi.new("TF_FilesystemPluginInfo*")
    library.TF_InitPlugin(ctypes.c_void_p(address_of(info)))
    if not (info.plugin_memory_allocate and (free := info.plugin_memory_free)):
        raise failed_precondition(f"{path} must give plugin_memory_allocate and plugin_memory_free")
    plugins = [_plugin(info.ops[index], free) for index in range(info.num_schemes)]
    free(info.ops)
    return register_plugins(plugins)


def TF_RegisterFilesystemPlugin(path: str) -> None:
    if (error := register_library(opened_library(path), path)[1]) is not None:
        raise error
