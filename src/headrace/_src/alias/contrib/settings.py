"""A model's settings, by name."""

import json
import re
from collections.abc import Mapping
from typing import Any, Self

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=\s*(?:\[([^\]]*)\]|([^,\[]*))\s*(?:,|$)")
_TRUTHS = {"true": True, "True": True, "1": True, "false": False, "False": False, "0": False}


class HParams:
    """Each setting is an attribute, and keeps the type that it began with."""

    def __init__(self, **kwargs: Any) -> None:
        self._kinds: dict[str, tuple[type, bool]] = {}
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"the name {name!r} is taken")
        if (is_list := isinstance(value, list | tuple)) and not value:
            raise ValueError(f"the list {name} is empty, so its type is unknown")
        self._kinds[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._kinds[name]
        if is_list != isinstance(value, list):
            raise ValueError(f"{name} must {'' if is_list else 'not '}be a list, got {value!r}")

        def fitted(each: Any) -> Any:
            if kind is float and type(each) is int:
                return float(each)
            if kind is not type(None) and type(each) is not kind and not _is_alike(kind, each):
                raise ValueError(f"{name} must be of the type {kind.__name__}, got {each!r}")
            return each

        setattr(self, name, list(map(fitted, value)) if is_list else fitted(value))

    def del_hparam(self, name: str) -> None:
        if self._kinds.pop(name, None):
            delattr(self, name)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> Self:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def parse(self, values: str) -> Self:
        """Change settings by a text such as `rate=0.1,sizes=[3,4]`."""
        position = 0
        while position < len(values):
            found = _ASSIGNMENT.match(values, position)
            if found is None or found[1] not in self._kinds:
                raise ValueError(f"there is no known setting at {values[position:]!r}")
            (name, many, one), position = found.groups(), found.end()
            kind = self._kinds[name][0]
            read: Any = _TRUTHS.get if kind is bool else kind
            words = [each for each in re.split("[ ,]", many or "") if each]
            self.set_hparam(name, read(one) if many is None else list(map(read, words)))
        return self

    def parse_json(self, values_json: str) -> Self:
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._kinds}

    def get(self, key: str, default: Any = None) -> Any:
        return self.values().get(key, default)

    def __contains__(self, key: str) -> bool:
        return key in self._kinds

    def __repr__(self) -> str:
        return f"HParams({sorted(self.values().items())})"


def _is_alike(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
