"""The classes of a loaded model's objects, whatever classes they once had."""

from collections.abc import Iterator, Mapping
from typing import Any

from headrace._src.base.errors import OpError, unimplemented
from headrace._src.core.tensor import Tensor
from headrace._src.core.trackable import AutoTrackable, Trackable, TrackableResource
from headrace._src.opkit.tables import Table


class LoadedObject(AutoTrackable):
    """An object of a SavedModel. Its attributes are the parts that were saved."""

    def __repr__(self) -> str:
        names = ", ".join(name for name in vars(self) if not name.startswith("_"))
        return f"<loaded object with {names or 'nothing'}>"


class CallableObject(LoadedObject):
    """One that was saved with a function `__call__`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class ServingObject(LoadedObject):
    """The root of an export by Keras 3. Calling it calls its function `serve`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["serve"](*args, **kwargs)


class LoadedResource(AutoTrackable, TrackableResource):
    """A table or another resource. One that needs an op we lack fails only where it is used."""

    __slots__ = ("_handle",)

    def __init__(self, handle: Tensor | OpError | None = None) -> None:
        self._handle = handle

    @property
    def resource_handle(self) -> Tensor:
        """The tensor by which ops reach it."""
        if isinstance(self._handle, Tensor):
            return self._handle
        raise unimplemented(f"a resource of the model could not be made: {self._handle}")

    def _checkpoint_tensors(self) -> Mapping[str, Tensor]:
        return super()._checkpoint_tensors() if isinstance(self._handle, Tensor) else {}

    def _trackable_children(self) -> Mapping[str, Any]:
        is_table = isinstance(self._handle, Tensor) and isinstance(
            self._handle._array.item(), Table
        )
        own = ("_create_resource", "_initialize", "_destroy_resource") if is_table else ()
        return {name: child for name, child in vars(self).items() if name not in own}


class Signatures(Mapping[str, Any], Trackable):
    """A model's signatures by key. It cannot be changed."""

    _object_identifier = "signature_map"

    def __init__(self, functions: dict[str, Any]) -> None:
        self._functions = functions

    def __getitem__(self, key: str) -> Any:
        return self._functions[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def _trackable_children(self) -> Mapping[str, Any]:
        return self._functions

    def __repr__(self) -> str:
        return f"Signatures({self._functions!r})"
