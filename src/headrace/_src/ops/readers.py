"""TF1's readers, which take the names of files from a queue and give their records one by one."""

import io
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from headrace._src.formats import records
from headrace._src.fs import files
from headrace._src.opkit import (
    Array,
    Context,
    Shape,
    Spec,
    dtypes,
    invalid,
    op,
    unbox,
    unimplemented,
)
from headrace._src.opkit.queues import Queue, wait_slice

Record: TypeAlias = tuple[bytes, bytes]  # A key and a value.
Records: TypeAlias = Callable[[bytes, Context], Iterator[Record]]


class Reader:
    def __init__(self, records_of: Records) -> None:
        self._records_of = records_of
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self._open: Iterator[Record] | None = None
        self.records_given = self.files_finished = 0

    def read(self, queue: Queue, most: int, context: Context) -> list[Record]:
        """At least one record, and all from the same file."""
        while not self._lock.acquire(timeout=wait_slice(context)):
            pass
        try:
            found: list[Record] = []
            while len(found) < most:
                if (current := self._open) is None:
                    current = self._open = self._records_of(_next_name(queue, context), context)
                found += itertools.islice(current, most)
                if len(found) < most:
                    self._open, self.files_finished = None, self.files_finished + 1
                    if found:
                        break
            self.records_given += len(found)
            return found
        finally:
            self._lock.release()


def _next_name(queue: Queue, context: Context) -> bytes:
    if queue.dtypes != (dtypes.string,):
        raise invalid(f"a reader's queue must hold one string, got {list(queue.dtypes)}")
    ((name,),) = queue.take(1, context)
    if name.size != 1:
        raise invalid(f"a reader's queue must hold one name at a time, got {name.size}")
    return name.item()


def _reader(kernel: Any) -> None:
    op("-> reader_handle: resource", stateful=True, removable=True)(kernel).shape(lambda: ())


def _shared(context: Context, container: str, name: str, records_of: Records) -> Reader:
    return context.shared("reader", container, name, lambda: Reader(records_of))


@_reader
def IdentityReaderV2(*, container: str = "", shared_name: str = "", context: Context) -> Reader:
    return _shared(context, container, shared_name, lambda name, _: iter([(name, name)]))


@_reader
def WholeFileReaderV2(*, container: str = "", shared_name: str = "", context: Context) -> Reader:
    def records_of(name: bytes, context: Context) -> Iterator[Record]:
        yield name, files.read_bytes(context.files.readable(name))

    return _shared(context, container, shared_name, records_of)


@_reader
def TextLineReaderV2(
    *, skip_header_lines: int = 0, container: str = "", shared_name: str = "", context: Context
) -> Reader:
    def records_of(name: bytes, context: Context) -> Iterator[Record]:
        text = files.read_bytes(context.files.readable(name))
        for number, line in enumerate(io.BytesIO(text), 1):
            if number > skip_header_lines:
                yield b"%s:%d" % (name, number), line.removesuffix(b"\n").removesuffix(b"\r")

    if skip_header_lines < 0:
        raise invalid(f"skip_header_lines must not be negative, got {skip_header_lines}")
    return _shared(context, container, shared_name, records_of)


@_reader
def TFRecordReaderV2(
    *, container: str = "", shared_name: str = "", compression_type: str = "", context: Context
) -> Reader:
    def records_of(name: bytes, context: Context) -> Iterator[Record]:
        end = 0

        def keyed(record: bytes) -> Record:
            nonlocal end
            start, end = end, end + len(record) + 16  # With its length and the two checksums.
            return b"%s:%d" % (name, start), record

        # A generator would end at a damaged record, and the next read would skip the file's rest.
        return map(keyed, records.RecordIterator(context.files.readable(name), compression_type))

    if compression_type and compression_type not in records.WINDOW_BITS:
        raise invalid(f'the compression must be "GZIP", "ZLIB" or "", got {compression_type!r}')
    return _shared(context, container, shared_name, records_of)


@_reader
def FixedLengthRecordReaderV2(
    *,
    header_bytes: int = 0,
    record_bytes: int,
    footer_bytes: int = 0,
    hop_bytes: int = 0,
    container: str = "",
    shared_name: str = "",
    encoding: str = "",
    context: Context,
) -> Reader:
    def records_of(name: bytes, context: Context) -> Iterator[Record]:
        source = files.Source(context.files.readable(name))
        last = source.size() - footer_bytes - record_bytes
        for number, start in enumerate(range(header_bytes, last + 1, hop_bytes or record_bytes)):
            source.read_into(start, record := memoryview(bytearray(record_bytes)))
            yield b"%s:%d" % (name, number), bytes(record)

    if encoding:
        raise unimplemented("records of a fixed length cannot be read from a compressed file")
    if min(header_bytes, footer_bytes, hop_bytes) < 0 or record_bytes < 1:
        raise invalid("record_bytes must be positive, and the other sizes must not be negative")
    return _shared(context, container, shared_name, records_of)


_READ = "reader_handle: resource, queue_handle: resource"


@op(f"{_READ} -> key: string, value: string", stateful=True)
def ReaderReadV2(reader: Array, queue: Array, *, context: Context) -> Record:
    return unbox(reader, Reader).read(unbox(queue, Queue), 1, context)[0]


@op(f"{_READ}, num_records: int64 -> keys: string, values: string", stateful=True)
def ReaderReadUpToV2(reader: Array, queue: Array, most: Array, *, context: Context) -> list[Array]:
    if most < 0:
        raise invalid(f"num_records must not be negative, got {most}")
    found = unbox(reader, Reader).read(unbox(queue, Queue), int(most), context)
    return [np.array([record[side] for record in found], object) for side in (0, 1)]


@ReaderReadUpToV2.shape
def _read_up_to_shape(reader: Spec, queue: Spec, most: Spec) -> list[Shape]:
    most.dims(0, "num_records")
    return [(None,), (None,)]


@op("reader_handle: resource -> records_produced: int64", stateful=True)
def ReaderNumRecordsProducedV2(reader: Array) -> int:
    return unbox(reader, Reader).records_given


@op("reader_handle: resource -> units_completed: int64", stateful=True)
def ReaderNumWorkUnitsCompletedV2(reader: Array) -> int:
    return unbox(reader, Reader).files_finished


@op("reader_handle: resource ->", stateful=True)
def ReaderResetV2(reader: Array) -> None:
    unbox(reader, Reader).reset()


ReaderReadV2.shape(lambda reader, queue: [(), ()])
ReaderNumRecordsProducedV2.shape(lambda reader: ())
ReaderNumWorkUnitsCompletedV2.shape(lambda reader: ())
ReaderResetV2.shape(lambda reader: None)
