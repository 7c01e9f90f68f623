"""What a filesystem plugin is: up to four tables of operations. `docs/files.md` describes each.

A plugin in any language comes down to a `Plugin`, and passes the same checks. An operation of the
filesystem takes translated names; one of an open file takes first whatever opening it returned.
It fails by raising an OpError or an OSError.
"""

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from headrace._src.base.errors import failed_precondition, invalid
from headrace._src.fs import paths

ABI = API = 0

OPERATIONS = {
    "filesystem": """init cleanup translate_name open_to_read open_to_write open_to_append
        open_to_put open_region read_file create_dir recursively_create_dir delete_file delete_dir
        delete_recursively rename_file copy_file copy_object path_exists paths_exist stat
        is_directory get_file_size get_children get_matching_paths set_option get_option""",
    "Reader": "read read_into close",
    "Writer": "append tell flush sync discard close",
    "Region": "data length close",
}
_REQUIRED = {
    "filesystem": "init cleanup",
    "Reader": "close",
    "Writer": "close",
    "Region": "data length close",
}
_OPENED = {
    "open_to_read": "Reader",
    "open_to_write": "Writer",
    "open_to_append": "Writer",
    "open_to_put": "Writer",
    "open_region": "Region",
}

Operations = dict[str, Callable[..., Any]]


class Status(NamedTuple):
    """What `stat` gives."""

    length: int
    mtime_nsec: int
    is_directory: bool


class Table(NamedTuple):
    """Operations by name. None counts as absent. For a file, `close` is also its cleanup."""

    operations: Mapping[str, Callable[..., Any] | None]
    abi: int = ABI
    api: int = API


class Plugin(NamedTuple):
    """The empty scheme is that of plain paths. `tables` has some of the keys of OPERATIONS."""

    scheme: str | None
    tables: Mapping[str, Table]


def plugin_of(scheme: str | None, filesystem: Any) -> Plugin:
    """The tables of a Python object: its methods, and those of its classes of files."""
    tables = {}
    versions = getattr(filesystem, "abi_version", ABI), getattr(filesystem, "api_version", API)
    for kind, names in OPERATIONS.items():
        owner = filesystem if kind == "filesystem" else getattr(filesystem, kind, None)
        found = {name: getattr(owner, name, None) for name in names.split()}
        if kind != "filesystem" and owner is not None:
            tables[kind] = Table(found, *versions)
        elif any(found.values()):  # Python objects need neither of these two.
            idle = {name: lambda: None for name in ("init", "cleanup") if found[name] is None}
            tables[kind] = Table({**found, **idle}, *versions)
    return Plugin(scheme, tables)


def checked(plugin: Plugin) -> tuple[str, dict[str, Operations]]:
    """The scheme in lower case and a copy of each table, if the plugin is sound."""
    scheme = plugin.scheme
    if not isinstance(scheme, str) or not re.fullmatch(f"({paths.SCHEME})?", scheme):
        raise invalid(
            f"a scheme must be a letter and then letters, digits, +, - or ., got {scheme!r}"
        )
    who = f"the plugin for {scheme}://"
    if "filesystem" not in plugin.tables:
        raise failed_precondition(f"{who} has no filesystem operations, such as stat")
    copies = {
        kind: _copied(f"the {kind} of {who}", kind, table) for kind, table in plugin.tables.items()
    }
    for opener, kind in _OPENED.items():
        if opener in copies["filesystem"] and kind not in copies:
            raise failed_precondition(f"{who} has {opener}, so it needs a {kind}")
    return scheme.lower(), copies


def _copied(who: str, kind: str, table: Table) -> Operations:
    if table.abi != ABI:
        raise failed_precondition(f"{who} must have the ABI version {ABI}, got {table.abi}")
    if table.api != API:
        warnings.warn(f"{who} has the API version {table.api}, not {API}", stacklevel=2)
    copy = {}
    for name in OPERATIONS[kind].split():
        if callable(operation := table.operations.get(name)):
            copy[name] = operation
        elif operation is not None:
            raise failed_precondition(f"{name} in {who} must be callable, got {operation!r}")
        elif name in _REQUIRED[kind].split():
            raise failed_precondition(f"{who} must have {name}")
    return copy
