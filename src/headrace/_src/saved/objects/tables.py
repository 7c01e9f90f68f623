"""The functions by which a loader makes, fills, saves and restores a lookup table."""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.core.trackable import TrackableResource
from headrace._src.function.concrete import ConcreteFunction
from headrace._src.function.polymorphic import function
from headrace._src.opkit.tables import DenseTable, FixedTable, Table
from headrace._src.saved.objects.asset import Asset
from headrace._src.saved.objects.functions import traced
from headrace._src.saved.objects.walking import children_of


class BareResource(TrackableResource):
    """A table that a function uses, and that no object of the model holds."""

    def __init__(self, handle: Tensor) -> None:
        self._handle = handle

    @property
    def resource_handle(self) -> Tensor:
        return self._handle


def lifetime_functions(owner: TrackableResource, table: Table, shared_name: str) -> dict[str, Any]:
    """`shared_name` must differ from that of every other table in the model."""
    kinds = {"key_dtype": table.key_dtype, "value_dtype": table.value_dtype}

    def create() -> Any:
        attrs: dict[str, Any] = kinds | {"shared_name": shared_name}
        if isinstance(table, FixedTable):
            return raw.HashTableV2(**attrs)
        if isinstance(table, DenseTable):
            markers = [Tensor(x.reshape(table.key_shape), table.key_dtype) for x in table._markers]
            attrs |= {"initial_num_buckets": table._buckets, "max_load_factor": table._most_load}
            return raw.MutableDenseHashTableV2(*markers, value_shape=table.value_shape, **attrs)
        if table.value_shape:
            return raw.MutableHashTableOfTensorsV2(value_shape=table.value_shape, **attrs)
        return raw.MutableHashTableV2(**attrs)

    def initialize() -> Any:
        initializer = children_of(owner).get("_initializer")
        reads_file = any(isinstance(each, Asset) for each in children_of(initializer).values())
        if reads_file and hasattr(type(initializer), "initialize"):
            initializer.initialize(owner)  # type: ignore[union-attr]
        elif isinstance(table, FixedTable) and table.is_filled and len(table):
            keys, values = map(Tensor, table.export(), kinds.values())
            raw.LookupTableImportV2(owner.resource_handle, keys, values)
        return 1

    steps = {"_create_resource": create, "_initialize": initialize, "_destroy_resource": lambda: 1}
    return {name: function(each, (), autograph=False) for name, each in steps.items()}


def checkpoint_functions(owner: TrackableResource, table: Table) -> list[ConcreteFunction]:
    """One that gives the entries and their keys in a checkpoint, and one that takes them back."""

    def save(checkpoint_key: Tensor) -> Any:
        return [
            {"name": checkpoint_key + name.removeprefix("table"), "slice_spec": convert("")}
            | {"tensor": tensor}
            for name, tensor in owner._checkpoint_tensors().items()
        ]

    def restore(keys: Tensor, values: Tensor) -> Any:
        owner._restore_tensors({"table-keys": keys, "table-values": values})
        return 1

    entries = TensorSpec(None, table.key_dtype), TensorSpec(None, table.value_dtype)
    return [traced(save, TensorSpec((), dtypes.string)), traced(restore, *entries)]
