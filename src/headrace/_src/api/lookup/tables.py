"""Tables from keys to values. Each lives as long as its object, or a function that uses it."""

from collections.abc import Mapping
from typing import Any

from headrace._src.api.lookup.initializers import computed
from headrace._src.api.scopes import gives_operation
from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.trackable import TrackableResource
from headrace._src.structures.ragged import RaggedTensor
from headrace._src.structures.row_partition import cast
from headrace._src.structures.sparse import SparseTensor

Name = str | None


class _Lookup(TrackableResource):
    def __init__(self, key_dtype: Any, value_dtype: Any, name: str) -> None:
        self._key_dtype, self._value_dtype = map(dtypes.as_dtype, (key_dtype, value_dtype))
        self._name = name
        self._handle: Any = None
        self._initializer: Any = None

    def _trackable_children(self) -> Mapping[str, Any]:
        return {"_initializer": self._initializer}

    @property
    def key_dtype(self) -> DType:
        """The type of the keys."""
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        """The type of the values."""
        return self._value_dtype

    @property
    def name(self) -> str:
        """A label."""
        return self._name

    @property
    def resource_handle(self) -> Any:
        """The tensor by which ops reach the table."""
        return self._handle

    def lookup(self, keys: Any, name: Name = None) -> Any:
        """The value for each key. Ragged and sparse keys give values of the same structure."""
        if isinstance(keys, RaggedTensor | SparseTensor):
            return keys.with_values(self.lookup(keys.values))
        return self._find(keys)

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    __iter__ = None  # Or Python would look up 0, 1, 2... for ever.

    def _find(self, keys: Any) -> Any:
        raise NotImplementedError

    def _exact_keys(self, keys: Any) -> Any:
        if (
            keys := convert(keys, hint=None if hasattr(keys, "dtype") else self._key_dtype)
        ).dtype is not self._key_dtype:
            raise TypeError(f"the keys must be {self._key_dtype.name}, got {keys.dtype.name}")
        return keys


class _Table(_Lookup):
    _key_rank = 0

    def __init__(self, key_dtype: Any, value_dtype: Any, default: Any, name: str) -> None:
        super().__init__(key_dtype, value_dtype, name)
        self._default: Any = computed(convert(default, self._value_dtype))

    def _create(self, op: Any, *inputs: Any, **attrs: Any) -> None:
        with handled_by(None):
            self._handle = op(
                *inputs, key_dtype=self._key_dtype, value_dtype=self._value_dtype, **attrs
            )

    def _find(self, keys: Any, default: Any = None) -> Any:
        keys = convert(keys, self._key_dtype)
        default = self._default if default is None else convert(default, self._value_dtype)
        values = raw.LookupTableFindV2(self._handle, keys, default)
        if keys.ndim is not None:
            values.set_shape([*keys.shape[: keys.ndim - self._key_rank], *self._default.shape])
        return values

    def size(self, name: Name = None) -> Any:
        """The number of entries."""
        return raw.LookupTableSizeV2(self._handle)

    def export(self, name: Name = None) -> tuple[Any, Any]:
        """All the keys and all the values, in no particular order."""
        return raw.LookupTableExportV2(
            self._handle, Tkeys=self._key_dtype, Tvalues=self._value_dtype
        )


class StaticHashTable(_Table):
    """A table that its initializer fills once."""

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        name: Name = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(
            initializer.key_dtype, initializer.value_dtype, default_value, name or "hash_table"
        )
        if self._default.ndim:
            raise ValueError(f"the default must be a scalar, got the shape {self._default.shape}")
        self._create(raw.AnonymousHashTable)
        with handled_by(None):
            initializer.initialize(self)
        self._initializer = initializer

    @property
    def default_value(self) -> Any:
        """The value of every key that has no entry."""
        return self._default

    def _find(self, keys: Any, default: Any = None) -> Any:
        return super()._find(self._exact_keys(keys))


class StaticVocabularyTable(_Lookup):
    """Ids for a vocabulary. Any other key is hashed to one of the ids that follow those."""

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: Name = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets must be positive, got {num_oov_buckets}")
        held = dtypes.string if initializer is None else initializer.key_dtype
        super().__init__(lookup_key_dtype or held, dtypes.int64, name or "hash_table")
        if self._key_dtype is not dtypes.string and not self._key_dtype.is_integer:
            raise TypeError(f"the keys must be strings or integers, got {self._key_dtype.name}")
        self._buckets, self._known = num_oov_buckets, None
        if initializer is None:
            return
        if held not in (dtypes.int64, dtypes.string) or initializer.value_dtype is not dtypes.int64:
            found = f"{held.name} to {initializer.value_dtype.name}"
            raise TypeError(f"the initializer must map string or int64 to int64, got {found}")
        if held.is_integer != self._key_dtype.is_integer:
            raise TypeError(f"{self._key_dtype.name} keys cannot be found among {held.name} ones")
        self._known = StaticHashTable(initializer, -1)
        self._handle, self._initializer = self._known.resource_handle, initializer

    def size(self, name: Name = None) -> Any:
        """The number of ids, with the buckets."""
        known = convert(0, dtypes.int64) if self._known is None else self._known.size()
        return known + self._buckets

    def _find(self, keys: Any) -> Any:
        keys = texts = self._exact_keys(keys)
        if keys.dtype.is_integer:
            keys = cast(keys, dtypes.int64)
            texts = raw.AsString(keys)
        buckets = raw.StringToHashBucketFast(texts, num_buckets=self._buckets)
        if self._known is None:
            return buckets
        ids = self._known.lookup(keys)
        return raw.SelectV2(ids == -1, buckets + self._known.size(), ids)


class _Mutable(_Table):
    @gives_operation
    def insert(self, keys: Any, values: Any, name: Name = None) -> None:
        """Give each key its value, in place of any that it had."""
        keys, values = convert(keys, self._key_dtype), convert(values, self._value_dtype)
        raw.LookupTableInsertV2(self._handle, keys, values)

    @gives_operation
    def remove(self, keys: Any, name: Name = None) -> None:
        """Drop the entries of these keys, where there are any."""
        raw.LookupTableRemoveV2(self._handle, self._exact_keys(keys))


class MutableHashTable(_Mutable):
    """A table that can be written to. Its values are scalars or vectors, as the default is."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(key_dtype, value_dtype, default_value, name)
        self._is_checkpointed = checkpoint
        if self._default.ndim:
            self._create(raw.AnonymousMutableHashTableOfTensors, value_shape=self._default.shape)
        else:
            self._create(raw.AnonymousMutableHashTable)

    def lookup(self, keys: Any, dynamic_default_values: Any = None, name: Name = None) -> Any:  # type: ignore[override]
        """The value for each key. The defaults may be given here, once or for each key."""
        return self._find(keys, dynamic_default_values)


class DenseHashTable(_Mutable):
    """A table that can be written to, with two keys set aside. Its keys may be vectors."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        empty_key: Any,
        deleted_key: Any,
        initial_num_buckets: int | None = None,
        name: str = "MutableDenseHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(key_dtype, value_dtype, default_value, name)
        self._is_checkpointed = checkpoint
        markers = [computed(convert(key, self._key_dtype)) for key in (empty_key, deleted_key)]
        self._key_rank = len(markers[0].shape)
        self._create(
            raw.AnonymousMutableDenseHashTable,
            *markers,
            value_shape=self._default.shape,
            initial_num_buckets=initial_num_buckets,
        )

    insert_or_assign = _Mutable.insert
    erase = _Mutable.remove
