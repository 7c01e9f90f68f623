"""Values that are made of tensors, and that cross into traced code as those tensors."""

from collections.abc import Hashable, Sequence
from typing import Any


class TypeSpec:
    """What is fixed about such a value while its tensors vary."""

    __slots__ = ()

    @property
    def _component_specs(self) -> list[Any]:
        """A TensorSpec for each tensor."""
        raise NotImplementedError

    def _from_components(self, tensors: Sequence[Any]) -> Any:
        """The value with these tensors. Nothing is checked."""
        raise NotImplementedError

    def _merged(self, other: Any) -> "TypeSpec":
        """The spec of a value that comes from either of two branches."""
        return self

    def _key(self) -> Hashable:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


class Composite:
    __slots__ = ()

    @property
    def _type_spec(self) -> TypeSpec:
        raise NotImplementedError

    @property
    def _components(self) -> list[Any]:
        """The tensors, in the order of the spec's."""
        raise NotImplementedError
