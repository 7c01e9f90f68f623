"""Readers, which give the records of the files that a queue names."""

from typing import Any

from headrace._src.api.idioms import named
from headrace._src.api.io.records import TFRecordOptions
from headrace._src.api.v1.collecting import last_effect
from headrace._src.api.v1.feeding.queues import check_graph
from headrace._src.base.errors import unimplemented
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor


def _handle_of(queue: Any) -> Tensor:
    return getattr(queue, "queue_ref", queue)


class ReaderBase:
    """Takes the next name from the queue whenever it comes to the end of a file."""

    def __init__(self, reader_ref: Any, supports_serialize: bool = False) -> None:
        check_graph("a reader")
        if supports_serialize:
            raise unimplemented("a reader's state cannot be serialised")
        self._handle = reader_ref

    @property
    def reader_ref(self) -> Tensor:
        """The tensor by which ops reach the reader."""
        return self._handle

    @property
    def supports_serialize(self) -> bool:
        """False: its state cannot be saved."""
        return False

    def read(self, queue: Any, name: str | None = None) -> Any:
        """A key that says where the next record is from, and the record."""
        return named(raw.ReaderReadV2, raw.ReaderReadV2(self._handle, _handle_of(queue)))

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Any:
        """Vectors of keys and records, which are shorter at the end of a file."""
        found = raw.ReaderReadUpToV2(self._handle, _handle_of(queue), num_records)
        return named(raw.ReaderReadUpToV2, found)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        """How many records it has given."""
        return raw.ReaderNumRecordsProducedV2(self._handle)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        """How many files it has finished."""
        return raw.ReaderNumWorkUnitsCompletedV2(self._handle)

    def reset(self, name: str | None = None) -> Any:
        """Drop the open file, and count from zero."""
        raw.ReaderResetV2(self._handle)
        return last_effect()


class IdentityReader(ReaderBase):
    """Gives each name itself, as both key and record."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.IdentityReaderV2())


class WholeFileReader(ReaderBase):
    """Gives each file as one record."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.WholeFileReaderV2())


class TextLineReader(ReaderBase):
    """Gives each line, without its end."""

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(raw.TextLineReaderV2(skip_header_lines=skip_header_lines or 0))


class TFRecordReader(ReaderBase):
    """Gives the records of TFRecord files."""

    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(raw.TFRecordReaderV2(compression_type=compression))


class FixedLengthRecordReader(ReaderBase):
    """Gives `record_bytes` at a time, each `hop_bytes` after the last began."""

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        handle = raw.FixedLengthRecordReaderV2(
            record_bytes=record_bytes,
            header_bytes=header_bytes or 0,
            footer_bytes=footer_bytes or 0,
            hop_bytes=hop_bytes or 0,
            encoding=encoding or "",
        )
        super().__init__(handle)
