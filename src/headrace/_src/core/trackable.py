"""How objects list their parts, for checkpoints and SavedModels. Only `saved` knows the formats.

Saving walks from a root through `_trackable_children`. It follows Trackables, and lists, tuples and
dicts, and traced functions; it passes over everything else. What a function captures is matched
with those objects by its storage: a variable's or a table's state, or an asset's path tensor.
"""

from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

VARIABLE_VALUE = "VARIABLE_VALUE"


class _Deferred:
    """Set while a restored checkpoint holds values for objects that do not exist yet."""

    # Told of an object that has a new attribute.
    on_attribute: Callable[[Any], None] | None = None
    # Lists and dicts cannot tell when they grow, so this looks at them before a variable is used.
    on_use: Callable[[], None] | None = None


deferred = _Deferred()


class Trackable:
    __slots__ = ()

    _object_identifier = "_generic_user_object"  # Tells a loader what class to make.
    _tracking_metadata = ""

    def _trackable_children(self) -> Mapping[str, Any]:
        """The parts by name, in a steady order."""
        return {}

    def _checkpoint_tensors(self) -> Mapping[str, Tensor]:
        """Its own state, by the end of each key: `VARIABLE_VALUE`, or `table-keys`."""
        return {}

    def _restore_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        """Take back what `_checkpoint_tensors` gave."""


class AutoTrackable(Trackable):
    """Its attributes are its parts. A SavedModel also gets its traced methods."""

    def _trackable_children(self) -> Mapping[str, Any]:
        return vars(self)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if deferred.on_attribute is not None:
            deferred.on_attribute(self)


class TrackableResource(Trackable):
    """Stands for a resource that is no variable.

    A table needs no more than its handle: it is saved from what it holds. Any other resource must
    have the functions `_create_resource` and `_initialize` among its children.
    """

    _is_checkpointed = True  # Whether checkpoints hold the entries of a mutable table.

    @property
    def resource_handle(self) -> Any:
        """The tensor by which ops reach it."""
        raise NotImplementedError

    def _checkpoint_tensors(self) -> Mapping[str, Tensor]:
        handle = self.resource_handle
        held: Any = None if handle is None else handle._array.item()
        if not (self._is_checkpointed and getattr(held, "is_mutable", False)):
            return {}
        keys, values = raw.LookupTableExportV2(
            handle, Tkeys=held.key_dtype, Tvalues=held.value_dtype
        )
        return {"table-keys": keys, "table-values": values}

    def _restore_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        raw.LookupTableImportV2(
            self.resource_handle, tensors["table-keys"], tensors["table-values"]
        )
