"""Tensor bundles: a table in `PREFIX.index` says where tensors lie in `PREFIX.data-*` files."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import data_loss, unimplemented
from headrace._src.formats import messages
from headrace._src.formats.pieces import (
    Contents,
    Entry,
    Piece,
    blaming,
    parse,
    stored_entry,
    stored_slice,
    whole,
)
from headrace._src.formats.table import Table
from headrace._src.formats.tensors import split_strings
from headrace._src.formats.wire import checksum, read_varints
from headrace._src.fs import files, paths

_VERSION = 1


def data_path(prefix: str, number: int, count: int) -> str:
    return f"{prefix}.data-{number:05}-of-{count:05}"


def data_files(prefix: str) -> list[str]:
    return files.glob(paths.escaped(prefix) + ".data-?????-of-?????")


def read_index(prefix: str) -> tuple[Any, dict[bytes, Any]]:
    """The header, and a BundleEntryProto for each key."""
    with blaming(f"{prefix}.index"):
        values = dict(Table(f"{prefix}.index").items())
        header = parse(messages.BundleHeaderProto, values.pop(b"", b""))
        if header.num_shards < 1:
            raise data_loss("it has no header")
        if header.version.min_consumer > _VERSION:
            raise unimplemented(
                f"the checkpoint {prefix} needs version {header.version.min_consumer} of its format"
            )
        return header, {key: parse(messages.BundleEntryProto, x) for key, x in values.items()}


def read_bundle(prefix: str) -> Contents:
    """The tensors that the index lists. Their values stay in the files."""
    header, records = read_index(prefix)
    shard = cache(lambda number: files.Source(data_path(prefix, number, header.num_shards)))
    contents: Contents = {}
    piece_keys: set[bytes] = set()
    with blaming(f"{prefix}.index"):
        for key, record in records.items():
            entry = stored_entry(record.dtype, record.shape)
            places = [stored_slice(key, x, entry.shape) for x in record.slices]
            piece_keys.update(at for at, _ in places)
            pieces = [
                Piece(box, partial(_load, shard, header, records[at]))
                for at, box in places or [(key, whole(entry.shape))]
                if at in records
            ]
            contents[_name(key)] = entry, pieces
    for key in piece_keys:
        contents.pop(_name(key), None)
    return contents


def _name(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


def _load(
    shard: Callable[[int], files.Source], header: Any, record: Any, entry: Entry, into: Array | None
) -> Array:
    file = shard(record.shard_id)
    count = math.prod(entry.shape)
    is_string = entry.dtype is dtypes.string
    with blaming(file.path):
        if stored_entry(record.dtype, record.shape) != entry:
            raise data_loss("a slice's dtype or shape is not that of its place in the tensor")
        if record.size < count if is_string else record.size != count * entry.dtype.size:
            raise data_loss(f"{record.size:,} bytes are not {count:,} {entry.dtype.name} values")
        if not 0 <= record.offset <= file.size() - record.size:
            raise data_loss(f"it ends before byte {record.offset + record.size:,}")
        if is_string:
            return _load_strings(file, record, count).reshape(entry.shape)
        # Reading, unlike mapping, gives an array that no later write to the file can reach.
        array = np.empty(entry.shape, dtypes.numpy_dtype(entry.dtype)) if into is None else into
        buffer = array.reshape(-1).view(np.uint8).data
        file.read_into(record.offset, buffer)
        _verify(record, checksum(buffer))
    return array.byteswap(inplace=True) if header.endianness == header.BIG else array


def _load_strings(file: files.Source, record: Any, count: int) -> Array:
    """The lengths come first, then four bytes that check them, then the strings."""
    data = memoryview(bytearray(record.size))
    file.read_into(record.offset, data)
    lengths, end = read_varints(data, 0, count)
    if end + 4 + sum(lengths) != record.size:
        raise data_loss("the lengths of a tensor's strings do not add up")
    # The checksum takes each length as a fixed-width number, not as it is stored.
    fixed = b"".join(length.to_bytes(8 if length >> 32 else 4, "little") for length in lengths)
    _verify(record, checksum(fixed, data[end:]))
    return split_strings(data, end + 4, lengths)


def _verify(record: Any, found: int) -> None:
    if found != record.crc32c:
        raise data_loss(f"the tensor at byte {record.offset:,} does not match its checksum")
