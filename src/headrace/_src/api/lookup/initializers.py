"""Where the entries of a static table come from."""

import os
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.trackable import AutoTrackable
from headrace._src.saved.objects.asset import Asset
from headrace._src.state.lifting import evaluated


def computed(tensor: Tensor) -> Tensor:
    """The tensor's value now, even in a trace: a table is made once, and not on each call."""
    try:
        return evaluated(tensor)
    except ValueError:
        raise ValueError(
            "a table depends on an argument that has no value yet; "
            "make the table before the function is traced"
        ) from None


class _Initializer(AutoTrackable):
    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self._key_dtype, self._value_dtype = map(dtypes.as_dtype, (key_dtype, value_dtype))

    @property
    def key_dtype(self) -> DType:
        """The type of the keys."""
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        """The type of the values."""
        return self._value_dtype

    def _handle_of(self, table: Any) -> Tensor:
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(f"the table must map {self.key_dtype.name} to {self.value_dtype.name}")
        return table.resource_handle


class KeyValueTensorInitializer(_Initializer):
    """Entries from a vector of keys and one of values."""

    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        self._keys = computed(convert(keys, key_dtype))
        self._values = computed(convert(values, value_dtype))
        super().__init__(self._keys.dtype, self._values.dtype)

    def initialize(self, table: Any) -> None:
        """Fill the table."""
        raw.LookupTableImportV2(self._handle_of(table), self._keys, self._values)


class TextFileIndex:
    """What stands in place of a column's number."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TextFileInitializer(_Initializer):
    """An entry from each line of a file, or from the first `vocab_size`."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        filename = os.fspath(filename) if isinstance(filename, os.PathLike) else filename
        if filename is None or (isinstance(filename, str | bytes) and not filename):
            raise ValueError("the filename must not be empty")
        _check_column("key", key_index, self.key_dtype)
        _check_column("value", value_index, self.value_dtype)
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size must be positive, got {vocab_size}")
        self._filename = Asset(computed(convert(filename, dtypes.string)))
        self._options = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": -1 if vocab_size is None else vocab_size,
            "delimiter": delimiter,
            "offset": value_index_offset,
        }

    def initialize(self, table: Any) -> None:
        """Fill the table."""
        raw.InitializeTableFromTextFileV2(self._handle_of(table), self._filename, **self._options)


def _check_column(what: str, index: int, dtype: DType) -> None:
    if index < TextFileIndex.WHOLE_LINE:
        raise ValueError(f"{what}_index must be a column or a TextFileIndex, got {index}")
    if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
        raise ValueError(f"a {what} that is a line number must be int64, got {dtype.name}")
    if index == TextFileIndex.WHOLE_LINE and not (dtype.is_integer or dtype is dtypes.string):
        raise ValueError(
            f"a {what} that is a line must be a string or an integer, got {dtype.name}"
        )
