"""The first checkpoint format: tables that hold the values themselves, as messages."""

import math
from functools import partial

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import data_loss
from headrace._src.formats import messages
from headrace._src.formats.pieces import (
    Contents,
    Entry,
    Piece,
    blaming,
    parse,
    stored_entry,
    stored_slice,
)
from headrace._src.formats.table import Table
from headrace._src.formats.tensors import listed_values
from headrace._src.formats.wire import first_field

# TensorProto's fields whose packed form is the array's own bytes.
_RAW_FIELDS = {dtypes.float32: 5, dtypes.float64: 6}


def read_slice_tables(paths: list[str]) -> Contents:
    """The tensors that these shards list. Their values stay in the files."""
    contents: Contents = {}
    for path in paths:
        with blaming(path):
            table = Table(path)
            listing = parse(messages.SavedTensorSlices, table.get(b"") or b"")
            if not listing.HasField("meta"):
                hint = '; leave ".index" off the path' if path.endswith(".index") else ""
                raise data_loss(f"it has no list of tensors{hint}")
            for tensor in listing.meta.tensor:
                entry = stored_entry(tensor.type, tensor.shape)
                earlier, pieces = contents.setdefault(tensor.name, (entry, []))
                if earlier != entry:
                    raise data_loss(f"{tensor.name!r} has two different dtypes or shapes")
                for extents in tensor.slice:
                    key, box = stored_slice(tensor.name.encode(), extents, entry.shape)
                    pieces.append(Piece(box, partial(_load, path, table, key)))
    return contents


def _load(path: str, table: Table, key: bytes, entry: Entry, into: Array | None) -> Array:
    count = math.prod(entry.shape)
    held = dtypes.numpy_dtype(entry.dtype)
    with blaming(path):
        if (value := table.get(key)) is None:
            raise data_loss("a slice that it lists is missing")
        raw = value[:0]
        if entry.dtype in _RAW_FIELDS:  # Through protobuf, each weight would be a Python float.
            raw = first_field(first_field(first_field(value, 2), 3), _RAW_FIELDS[entry.dtype])
        if len(raw) == count * held.itemsize:
            values = np.frombuffer(raw, held)
        else:
            values = listed_values(parse(messages.SavedTensorSlices, value).data.data, entry.dtype)
        if len(values) != count:
            raise data_loss(f"a slice of {count:,} values holds {len(values):,}")
    array = np.empty(entry.shape, held) if into is None else into
    array[...] = values.reshape(entry.shape)
    return array
