"""Device names, any part of which may be left open."""

import re

_PART = re.compile(
    r"(?P<field>job|replica|task):(?P<value>[^:]+)"
    r"|(?:device:(?P<type>\w+|\*)|(?P<short>(?i:[cgt]pu)))(?::(?P<index>\d+|\*))?"
)
_HOST = {"job": "localhost", "replica": "0", "task": "0", "type": "CPU", "index": "0"}


def parts_of(name: str) -> dict[str, str]:
    """The parts that the name states."""
    parts = {}
    for text in filter(None, name.split("/")):
        if (match := _PART.fullmatch(text)) is None:
            raise ValueError(f"{name!r} is not the name of a device: {text!r} has no meaning")
        if match["field"]:
            parts[match["field"]] = match["value"]
            continue
        kind = match["type"] or match["short"]
        parts["type"] = kind.upper() if kind in ("cpu", "gpu") or match["short"] else kind
        parts["index"] = match["index"]
    return {field: value for field, value in parts.items() if value not in (None, "*")}


def merged(outer: str, inner: str) -> str:
    """The inner name, with what it leaves open taken from the outer one."""
    parts = parts_of(outer) | parts_of(inner)
    name = "".join(f"/{each}:{parts[each]}" for each in ("job", "replica", "task") if each in parts)
    return f"{name}/device:{parts['type']}:{parts.get('index', '*')}" if "type" in parts else name


def is_present(name: str) -> bool:
    """Whether the name fits the one device that there is."""
    try:
        return parts_of(name).items() <= _HOST.items()
    except ValueError:
        return False
