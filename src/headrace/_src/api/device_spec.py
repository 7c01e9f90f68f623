"""A device's name, by its parts."""

from typing import Any

from headrace._src.core import device_names

_FIELDS = {"job": "job", "replica": "replica", "task": "task"}
_FIELDS |= {"device_type": "type", "device_index": "index"}


def _text(name: str, value: Any) -> str:
    return value.upper() if name == "type" and value in ("cpu", "gpu") else str(value)


def _part(name: str, kind: type) -> Any:
    def get(self: "DeviceSpec") -> Any:
        return kind(self._parts[name]) if name in self._parts else None

    return property(get, doc="This part of the name, or None if it is left open.")


class DeviceSpec:
    """A full or partial name of a device, which `device` takes. It never changes."""

    def __init__(
        self,
        job: str | None = None,
        replica: int | None = None,
        task: int | None = None,
        device_type: str | None = None,
        device_index: int | None = None,
    ) -> None:
        given = zip(_FIELDS.values(), (job, replica, task, device_type, device_index), strict=True)
        self._parts = {name: _text(name, value) for name, value in given if value is not None}

    job, device_type = _part("job", str), _part("type", str)
    replica, task, device_index = _part("replica", int), _part("task", int), _part("index", int)

    @classmethod
    def from_string(cls, spec: str) -> "DeviceSpec":
        """The parts that a name states."""
        made = cls()
        made._parts = device_names.parts_of(spec)
        return made

    def parse_from_string(self, spec: str) -> "DeviceSpec":
        """The same as `from_string`."""
        return self.from_string(spec)

    def to_string(self) -> str:
        """The name."""
        return device_names.name_of(self._parts)

    def make_merged_spec(self, dev: "DeviceSpec") -> "DeviceSpec":
        """The parts of `dev`, and these where it leaves one open."""
        made = type(self)()
        made._parts = self._parts | dev._parts
        return made

    def replace(self, **kwargs: Any) -> "DeviceSpec":
        """The same, but for the parts that are given."""
        return type(self)(**{name: getattr(self, name) for name in _FIELDS} | kwargs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceSpec) and self.to_string() == other.to_string()

    def __hash__(self) -> int:
        return hash(self.to_string())

    def __repr__(self) -> str:
        return f"<DeviceSpec({', '.join(f'{name}={getattr(self, name)}' for name in _FIELDS)})>"


def _settable(field: str) -> Any:
    def change(self: DeviceSpec, value: Any) -> None:
        self._parts = self.replace(**{field: value})._parts

    return getattr(DeviceSpec, field).setter(change)


class DeviceSpecV1(DeviceSpec):
    """As in TF1, a name whose parts can be changed."""

    job, replica, task, device_type, device_index = map(_settable, _FIELDS)

    def parse_from_string(self, spec: str) -> "DeviceSpec":
        """Take all the parts from a name, and give this same object."""
        self._parts = device_names.parts_of(spec)
        return self

    def merge_from(self, dev: DeviceSpec) -> None:
        """Take the parts that `dev` states."""
        self._parts = self._parts | dev._parts
