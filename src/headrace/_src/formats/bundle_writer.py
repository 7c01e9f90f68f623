"""Writes tensor bundles. A save never harms the one before it."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import DataLossError, OpError, invalid, not_found, unimplemented
from headrace._src.formats import messages
from headrace._src.formats.bundle import data_files, data_path, read_index
from headrace._src.formats.checkpoint import parse_shape_and_slice
from headrace._src.formats.pieces import parse, stored_slice
from headrace._src.formats.table import Table
from headrace._src.formats.wire import TABLE_ENDING, checksum
from headrace._src.fs import durable, files, managing, paths

_FOOTER_HANDLES_BYTES = 40
_Records = dict[bytes, Any]  # A BundleEntryProto for each key.


class Item(NamedTuple):
    """A tensor to store; with a `shape_and_slice` such as `4 5 0,2:-`, a part of one."""

    name: str | bytes
    dtype: DType
    array: Array
    shape_and_slice: str | bytes = b""


def write_bundle(prefix: str, items: Iterable[Item]) -> None:
    """Write `PREFIX.index` and `PREFIX.data-00000-of-00001`, and make their folder if need be."""
    records: _Records = {}
    with durable.staging(paths.parent(prefix)) as stage:
        durable.write_new(data := os.path.join(stage, "data"), _chunks(items, records))
        _install(prefix, stage, [data], records)


def merge_bundles(sources: Sequence[str], prefix: str, allows_missing: bool = False) -> None:
    """Make one bundle of several, which are then gone."""
    present = [source for source in sources if files.exists(f"{source}.index")]
    if not present:
        raise invalid("at least one of the checkpoints to merge must exist")
    if len(present) < len(sources) and not allows_missing:
        absent = next(source for source in sources if source not in present)
        raise not_found(f"there is no checkpoint at {absent} to merge")
    records: _Records = {}
    shards: list[str] = []
    with durable.staging(paths.parent(prefix)) as stage:
        for source in present:
            header, found = read_index(source)
            if header.endianness != header.LITTLE:
                raise unimplemented(f"the checkpoint {source} is big-endian, so cannot be merged")
            for key, record in found.items():
                record.shard_id += 0 if record.slices else len(shards)
                _add(records, key, record)
            for number in range(header.num_shards):
                shards.append(os.path.join(stage, f"data-{len(shards)}"))
                if files.exists(path := data_path(source, number, header.num_shards)):
                    durable.duplicate(path, shards[-1])
                else:
                    durable.write_new(shards[-1], [])
        _install(prefix, stage, shards, records)
    for source in present:
        if paths.real(f"{source}.index") != paths.real(f"{prefix}.index"):
            remove_bundle(source)


def remove_bundle(prefix: str) -> None:
    """Delete a bundle's files: the index first, so that it never outlasts its data."""
    for path in [f"{prefix}.index", *data_files(prefix)]:
        if files.exists(path):
            managing.remove_file(path)


def _install(prefix: str, stage: str, shards: Sequence[str], records: _Records) -> None:
    """Renaming the index is the one step that turns the old checkpoint into the new.

    So the new data may not take the names of the old. Those names hold the number of shards: if
    that is the same, an index that claims one more comes first, and frees the usual names.
    """
    count, is_local = len(shards), paths.is_local(prefix)
    counts = [count + 1, count] if _shard_count(prefix) == count else [count]
    moves = []
    for claimed in counts:  # All that needs room on the disk is done before the first rename.
        for number, shard in enumerate(shards):
            staged = shard
            if is_local and claimed != count:
                durable.duplicate(shard, staged := f"{shard}-again")
            elif not is_local and claimed != counts[0]:  # It has been sent once, and is copied.
                staged = data_path(prefix, number, counts[0])
            moves.append((staged, data_path(prefix, number, claimed)))
        header = messages.BundleHeaderProto(num_shards=claimed, version={"producer": 1})
        index = os.path.join(stage, f"index-{claimed}")
        durable.write_new(index, [_table({b"": header} | records)])
        moves.append((index, f"{prefix}.index"))
    for source, target in moves[: count + 1]:
        durable.put(source, target)
    with contextlib.suppress(OpError):  # The save is whole, and the next one will try again.
        for source, target in moves[count + 1 :]:
            durable.put(source, target)
        for path in data_files(prefix):
            if not path.endswith(f"-of-{count:05}"):
                managing.remove_file(path)


def _shard_count(prefix: str) -> int:
    """That of the checkpoint which is there now; 0 if there is none to keep."""
    if not files.exists(f"{prefix}.index"):
        return 0
    try:
        return parse(
            messages.BundleHeaderProto, Table(f"{prefix}.index").get(b"") or b""
        ).num_shards
    except DataLossError:
        return 0


def _chunks(items: Iterable[Item], records: _Records) -> Iterator[bytes | memoryview]:
    """The bytes of the data file. Each tensor's place in it is added to `records`."""
    offset = 0
    for name, dtype, array, shape_and_slice in items:
        key = name.encode(errors="surrogateescape") if isinstance(name, str) else name
        if not key:
            raise invalid("a tensor in a checkpoint needs a name")
        if dtype in (dtypes.variant, dtypes.resource):
            raise unimplemented(f"{name!r} has dtype {dtype.name}, which cannot be saved")
        if shape_and_slice:
            key = _add_slice(records, key, dtype, array.shape, shape_and_slice)
        data, crc = _string_bytes(array) if dtype is dtypes.string else _number_bytes(array, dtype)
        record = _record(dtype, array.shape)
        record.offset, record.size, record.crc32c = offset, len(data), crc
        _add(records, key, record)
        offset += len(data)
        yield data


def _record(dtype: DType, shape: Sequence[int]) -> Any:
    dimensions = [{"size": size} for size in shape]
    return messages.BundleEntryProto(dtype=dtype.as_datatype_enum, shape={"dim": dimensions})


def _add(records: _Records, key: bytes, record: Any) -> None:
    if key not in records:
        records[key] = record
        return
    known = records[key]
    name = key.decode(errors="replace")
    if not (known.slices and record.slices):
        raise invalid(f"two tensors in one checkpoint are named {name!r}")
    if (known.dtype, known.shape) != (record.dtype, record.shape):
        raise invalid(f"the slices of {name!r} disagree about its dtype or shape")
    known.slices.extend(record.slices)


def _add_slice(
    records: _Records, key: bytes, dtype: DType, held: tuple[int, ...], text: str | bytes
) -> bytes:
    """List a slice under its tensor's name, and give the key for its values."""
    shape, slices = parse_shape_and_slice(text) or ((), ())
    if (wanted := tuple(part.stop - part.start for part in slices)) != held:
        raise invalid(f"the slice {text!r} has the shape {list(wanted)}, got {list(held)}")
    if wanted == shape:
        return key
    record = _record(dtype, shape)
    extents = [{"start": part.start, "length": part.stop - part.start} for part in slices]
    piece_key, _ = stored_slice(key, record.slices.add(extent=extents), shape)
    _add(records, key, record)
    return piece_key


def _number_bytes(array: Array, dtype: DType) -> tuple[memoryview, int]:
    data = np.ascontiguousarray(array, dtypes.numpy_dtype(dtype)).reshape(-1).view(np.uint8).data
    return data, checksum(data)


def _string_bytes(array: Array) -> tuple[bytes, int]:
    strings = array.ravel().tolist()
    lengths = list(map(len, strings))
    fixed = b"".join(length.to_bytes(8 if length >> 32 else 4, "little") for length in lengths)
    rest = b"".join([checksum(fixed).to_bytes(4, "little"), *strings])
    return _varints(*lengths) + rest, checksum(fixed, rest)


def _varints(*numbers: int) -> bytes:
    data = bytearray()
    for number in numbers:
        while number >= 0x80:
            data.append(number & 0x7F | 0x80)
            number >>= 7
        data.append(number)
    return bytes(data)


def _table(records: Mapping[bytes, Any]) -> bytes:
    """A table with all its entries in one block."""
    data = bytearray()

    def add_block(entries: Iterable[tuple[bytes, bytes]]) -> bytes:
        block, starts = bytearray(), []
        for key, value in entries:  # No key shares bytes with the last, so each is a search point.
            starts.append(len(block))
            block += _varints(0, len(key), len(value)) + key + value
        starts = starts or [0]
        block += np.array([*starts, len(starts)], "<u4").tobytes()
        handle = _varints(len(data), len(block))
        stored = bytes(block) + b"\0"  # Not compressed.
        data.extend(stored + checksum(stored).to_bytes(4, "little"))
        return handle

    keys = sorted(records)
    place = add_block((key, records[key].SerializeToString()) for key in keys)
    handles = add_block([]) + add_block([(keys[-1], place)])
    return bytes(data) + handles.ljust(_FOOTER_HANDLES_BYTES, b"\0") + TABLE_ENDING
