"""Writing and reading TFRecord files."""

import os
import zlib
from typing import Any, ClassVar, Self

from headrace._src.api.io.gfile import Path
from headrace._src.base import errors
from headrace._src.formats import records
from headrace._src.fs import managing
from headrace._src.fs.handles import Writer


class TFRecordCompressionType:
    """TF1's numbers for the kinds of compression."""

    NONE, ZLIB, GZIP = 0, 1, 2


class TFRecordOptions:
    """The compression, "GZIP", "ZLIB" or none, and zlib's settings. Buffer sizes are only hints."""

    compression_type_map: ClassVar[dict[int, str]] = {
        TFRecordCompressionType.NONE: "",
        TFRecordCompressionType.ZLIB: "ZLIB",
        TFRecordCompressionType.GZIP: "GZIP",
    }

    def __init__(
        self,
        compression_type: str | int | None = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        self.compression_type = compression_type
        self.flush_mode = flush_mode
        self.input_buffer_size = input_buffer_size
        self.output_buffer_size = output_buffer_size
        self.window_bits = window_bits
        self.compression_level = compression_level
        self.compression_method = compression_method
        self.mem_level = mem_level
        self.compression_strategy = compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """The compression's name, given options, a name or one of TF1's numbers."""
        kind = options.compression_type if isinstance(options, TFRecordOptions) else options
        for number, name in cls.compression_type_map.items():
            if (kind or "") in (number, name):
                return name
        raise ValueError(f'the compression must be "GZIP", "ZLIB" or "", got {kind!r}')


def _deflater(options: TFRecordOptions) -> Any:
    if not (compression := options.get_compression_type_string(options)):
        return None
    given = {
        "level": options.compression_level,
        "method": options.compression_method,
        "wbits": options.window_bits,
        "memLevel": options.mem_level,
        "strategy": options.compression_strategy,
    }
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if options.flush_mode not in (None, *range(zlib.Z_FINISH), zlib.Z_BLOCK):
        raise errors.invalid(f"flush_mode must leave the stream open, got {options.flush_mode}")
    settings.setdefault("wbits", records.WINDOW_BITS[compression])
    try:
        return zlib.compressobj(**settings)
    except (ValueError, zlib.error):
        raise errors.invalid(f"zlib does not take the settings {settings}") from None


class TFRecordWriter:
    """Writes records to a new file. `options` is a TFRecordOptions, or the compression's name."""

    _writer: Writer | None = None

    def __init__(self, path: Path, options: Any = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        self._path = os.fsdecode(path)
        self._deflater, self._flush_mode = _deflater(options), options.flush_mode
        self._writer = managing.open_to_write(self._path)

    def _open_writer(self) -> Writer:
        if self._writer is None:
            raise errors.failed_precondition(f"the writer of {self._path} is closed")
        return self._writer

    def write(self, record: bytes | bytearray | str) -> None:
        """Add one record. Text is stored as UTF-8."""
        if not isinstance(record, bytes | bytearray | str):
            raise TypeError(f"a record must be bytes or text, got {type(record).__name__}")
        writer = self._open_writer()
        data = records.framed(record.encode() if isinstance(record, str) else bytes(record))
        if self._deflater is not None:
            data = self._deflater.compress(data)
            if self._flush_mode:
                data += self._deflater.flush(self._flush_mode)
        writer.append(data)

    def flush(self) -> None:
        """Let readers see the records so far."""
        writer = self._open_writer()
        if self._deflater is not None:
            writer.append(self._deflater.flush(zlib.Z_SYNC_FLUSH))
        writer.flush()

    def close(self) -> None:
        """Finish the file. A second call does nothing."""
        writer, self._writer = self._writer, None
        if writer is not None:
            with writer:
                if self._deflater is not None:
                    writer.append(self._deflater.flush())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


def tf_record_iterator(path: Path, options: Any = None) -> records.RecordIterator:
    """The records of a file, as bytes. One that is damaged or cut short is a DataLossError."""
    compression = TFRecordOptions.get_compression_type_string(options)
    return records.RecordIterator(os.fsdecode(path), compression)
