"""Device names, any part of which may be left open."""

import functools
import re
from collections.abc import Mapping

from headrace._src.base.errors import InvalidArgumentError

_PART = re.compile(
    r"(?P<field>job|replica|task):(?P<value>[^:]+)"
    r"|(?:device:(?P<type>\w+|\*)|(?P<short>(?i:[cgt]pu)))(?::(?P<index>\d+|\*))?"
)
TASK_FIELDS = ("job", "replica", "task")


class DeviceNameError(InvalidArgumentError, ValueError):
    """TensorFlow's runtime gives the first class for this, and its Python layer the second."""


def parts_of(name: str) -> dict[str, str]:
    """The parts that the name states."""
    parts = {}
    for text in filter(None, name.split("/")):
        match = _PART.fullmatch(text)
        is_number = match and match["field"] in ("replica", "task") and match["value"] != "*"
        if match is None or (is_number and not match["value"].isdecimal()):
            message = f"{name!r} is not the name of a device: {text!r} has no meaning"
            raise DeviceNameError(None, None, message)
        if match["field"]:
            parts[match["field"]] = str(int(match["value"])) if is_number else match["value"]
            continue
        kind = match["type"] or match["short"]
        parts["type"] = kind.upper() if kind in ("cpu", "gpu") or match["short"] else kind
        parts["index"] = match["index"]
    return {field: value for field, value in parts.items() if value not in (None, "*")}


def name_of(parts: Mapping[str, str]) -> str:
    name = "".join(f"/{each}:{parts[each]}" for each in TASK_FIELDS if each in parts)
    return f"{name}/device:{parts['type']}:{parts.get('index', '*')}" if "type" in parts else name


@functools.lru_cache(1024)
def merged(outer: str, inner: str) -> str:
    """The inner name, with what it leaves open taken from the outer one."""
    return name_of(parts_of(outer) | parts_of(inner))


def task_of(name: str) -> str:
    """The job, replica and task in a full name."""
    return name.rpartition("/")[0]


def short_name(name: str) -> str:
    """The type and the index in a full name, such as CPU:0."""
    return name.rpartition("/device:")[2]
