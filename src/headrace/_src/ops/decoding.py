"""Values out of strings: numbers, CSV, raw bytes, base64, compressed data and stored tensors."""

import base64
import re
import zlib
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from headrace._src.base.errors import data_loss, exhausted
from headrace._src.base.limits import DECOMPRESSED_BYTES
from headrace._src.formats import tensors
from headrace._src.opkit import Array, DType, Shape, Spec, dtypes, invalid, numpy_dtype, op
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.parsing import parse_tensor
from headrace._src.opkit.shapes import same_as_first
from headrace._src.opkit.strings import elements, mapped, objects, shown
from headrace._src.opkit.types import ANY, COMPLEX, FLOATS, INDICES, SIGNED, WIDE_FLOATS

_HEXADECIMAL = re.compile(rb"(?i)\s*[+-]?0x[0-9a-f.]+(p[+-]?\d+)?\s*")
_TAGGED_NAN = re.compile(rb"(?i)\s*([+-]?nan)\(\w*\)\s*")
_BASE64 = re.compile(rb"(?:[\w-]{4})*+(?:[\w-]{2}(?:==)?|[\w-]{3}=?)?")
_STORABLE = ANY - dtypes.resource - dtypes.variant


def _number(text: bytes, dtype: DType) -> float | int:
    """C's syntax: unlike Python's, it has hexadecimal floats and no underscores."""
    try:
        if dtype.is_floating and (tagged := _TAGGED_NAN.fullmatch(text)):
            return float(tagged[1])
        if dtype.is_floating and _HEXADECIMAL.fullmatch(text):
            return float.fromhex(text.decode())
        if b"_" not in text and dtype.is_floating:
            return float(text)
        if b"_" not in text and not (dtype.is_unsigned and b"-" in text):
            bounds = np.iinfo(numpy_dtype(dtype))
            if bounds.min <= (value := int(text)) <= bounds.max:
                return value
    except (ValueError, OverflowError):
        pass
    raise invalid(f"each string must be a number of type {dtype.name}, got {shown(text)}")


def _numbers(texts: list[bytes], dtype: DType) -> Array:
    held = np.dtype(np.float64) if dtype.is_floating else numpy_dtype(dtype)
    found: list[Any] | None = None  # Python's own parsers are tried first, for speed.
    if not dtype.is_unsigned and b"_" not in b"".join(texts):
        try:
            found = list(map(float if dtype.is_floating else int, texts))
        except ValueError:
            found = None
    if found and dtype.is_integer and max(max(found), -min(found)) >> (8 * dtype.size - 1):
        found = None
    numbers = np.array(found or [_number(text, dtype) for text in texts], held)
    return _rounded_once(numbers, texts) if dtype is dtypes.float32 else numbers


def _rounded_once(wide: Array, texts: list[bytes]) -> Array:
    """To float32. Where float64 fell on a tie between two of those, the text decides."""
    is_short = wide.view(np.int64) & ((1 << 28) - 1) == 0
    for at in (is_short & (wide.astype(np.float32) != wide) & np.isfinite(wide)).nonzero()[0]:
        if not _HEXADECIMAL.fullmatch(texts[at]):
            side = Decimal(texts[at].decode()).compare(Decimal(wide[at]))
            wide[at] = np.nextafter(wide[at], float(side) * np.inf) if side else wide[at]
    return wide.astype(np.float32)


@op(
    "string_tensor: string -> output: out_type",
    out_type=WIDE_FLOATS | INDICES | dtypes.uint32 | dtypes.uint64,
)
def StringToNumber(string_tensor: Array, *, out_type: DType = dtypes.float32) -> Array:
    """The number that each string spells."""
    return _numbers(elements(string_tensor), out_type).reshape(string_tensor.shape)


def _fields(record: bytes, delimiter: bytes, has_quotes: bool, most: int | None) -> list[bytes]:
    """The fields of a record. Those after the first `most` are not examined."""
    if not (b"\n" in record or b"\r" in record or (has_quotes and b'"' in record)):
        return record.split(delimiter)[:most] if record else []
    end, quote = re.escape(delimiter), b'"' * has_quotes
    quoted = rb'"((?:[^"]|"")*+)"' if has_quotes else rb"(?!)()"
    # Line breaks before a field are skipped.
    field = re.compile(rb"[\r\n]*+(?:%s|([^%s%s\r\n]*))(%s|\Z)" % (quoted, end, quote, end))
    fields: list[bytes] = []
    position = 0
    while len(fields) != most and record[position:].strip(b"\r\n"):
        if not (match := field.match(record, position)):
            raise invalid(
                "a field with quotes or line breaks must be quoted whole, with inner quotes "
                f"doubled, got {shown(record[position:])}"
            )
        fields.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
        position = match.end()
    return [*fields, b""][:most] if record.endswith(delimiter) else fields


@op(
    "records: string, record_defaults: OUT_TYPE -> output: OUT_TYPE",
    OUT_TYPE=(WIDE_FLOATS | INDICES | dtypes.string).listed(),
)
def DecodeCSV(
    records: Array,
    record_defaults: list[Array],
    *,
    OUT_TYPE: tuple[DType, ...],
    field_delim: bytes = b",",
    use_quote_delim: bool = True,
    na_value: bytes = b"",
    select_cols: tuple[int, ...] = (),
) -> list[Array]:
    """One tensor for each column. A column with an empty default must have every value."""
    most = select_cols[-1] + 1 if select_cols else None
    rows = [_fields(record, field_delim, use_quote_delim, most) for record in elements(records)]
    for number, row in enumerate(rows):
        if len(row) != (needed := most or len(OUT_TYPE)):
            raise invalid(f"record {number} must have {needed} fields, got {len(row)}")
    columns = []
    chosen = select_cols or range(len(OUT_TYPE))
    for at, default, dtype in zip(chosen, record_defaults, OUT_TYPE, strict=True):
        texts = [row[at] for row in rows]
        is_present = np.array([text not in (b"", na_value) for text in texts], bool)
        column = np.empty(len(texts), default.dtype)
        if not is_present.all():
            if not default.size:
                raise invalid(f"field {at} is required, got none in record {is_present.argmin()}")
            column[...] = default
            texts = objects(texts)[is_present].tolist()
        column[is_present] = objects(texts) if dtype is dtypes.string else _numbers(texts, dtype)
        columns.append(column.reshape(records.shape))
    return columns


@DecodeCSV.check
def _check_csv(
    *, OUT_TYPE: tuple[DType, ...], field_delim: bytes, select_cols: tuple[int, ...]
) -> None:
    if len(field_delim) != 1:
        raise invalid(f"field_delim must be one byte, got {shown(field_delim)}")
    if select_cols and len(select_cols) != len(OUT_TYPE):
        raise invalid(f"select_cols must name {len(OUT_TYPE)} columns, got {len(select_cols)}")
    if list(select_cols) != sorted({column for column in select_cols if column >= 0}):
        raise invalid(f"select_cols must ascend from 0 or more, got {list(select_cols)}")


@DecodeCSV.shape
def _csv_shape(records: Spec, record_defaults: list[Spec]) -> list[Shape]:
    for default in record_defaults:
        if (default.rank or 0) > 1 or (default.size or 0) > 1:
            raise invalid(f"a default must be a scalar or a vector of at most one, got {default}")
    return [records.shape] * len(record_defaults)


def _from_bytes(data: bytes, shape: tuple[int, ...], dtype: DType, little_endian: bool) -> Array:
    octets = np.frombuffer(data, np.uint8)
    if dtype.is_bool:
        return (octets != 0).reshape(shape)
    if not little_endian:
        part = dtype.size // 2 if dtype.is_complex else dtype.size
        octets = octets.reshape(-1, part)[:, ::-1].ravel()
    return octets.view(numpy_dtype(dtype)).reshape(shape)


def _count_in(length: int, dtype: DType) -> int:
    if length % dtype.size:
        raise invalid(f"the length must be a multiple of {dtype.size} bytes, got {length}")
    return length // dtype.size


_RAW = FLOATS | SIGNED | dtypes.uint8 | dtypes.uint16


@op("bytes: string -> output: out_type", out_type=_RAW | COMPLEX | dtypes.bool_)
def DecodeRaw(strings: Array, *, out_type: DType, little_endian: bool = True) -> Array:
    """The bytes of each string as a vector of numbers."""
    texts = elements(strings)
    if len(lengths := set(map(len, texts))) > 1:
        raise invalid(f"the strings must have one length, got {min(lengths)} and {max(lengths)}")
    shape = (*strings.shape, _count_in(max(lengths, default=0), out_type))
    return _from_bytes(b"".join(texts), shape, out_type, little_endian)


@DecodeRaw.shape
def _raw_shape(strings: Spec) -> Shape:
    return None if strings.shape is None else (*strings.shape, None)


@op(
    "input_bytes: string, fixed_length: int32 -> output: out_type",
    out_type=_RAW,
    reads=["fixed_length"],
)
def DecodePaddedRaw(
    input_bytes: Array, fixed_length: Array, *, out_type: DType, little_endian: bool = True
) -> Array:
    """DecodeRaw, with each string first cut or padded with zeros to one length."""
    length = fixed_length.item()
    data = b"".join([text[:length].ljust(length, b"\0") for text in elements(input_bytes)])
    return _from_bytes(data, (*input_bytes.shape, length // out_type.size), out_type, little_endian)


@DecodePaddedRaw.shape
def _padded_raw_shape(input_bytes: Spec, fixed_length: Spec, *, out_type: DType) -> Shape:
    length = fixed_length.scalar("fixed_length")
    if length is not None and length <= 0:
        raise invalid(f"fixed_length must be positive, got {length}")
    count = length and _count_in(length, out_type)
    return None if input_bytes.shape is None else (*input_bytes.shape, count)


@op("input: string -> output: string")
def EncodeBase64(input: Array, *, pad: bool = False) -> Array:
    """Base64 in the alphabet for URLs."""
    encoded = mapped(base64.urlsafe_b64encode, input)
    return encoded if pad else mapped(lambda text: text.rstrip(b"="), encoded)


def _from_base64(text: bytes) -> bytes:
    if not _BASE64.fullmatch(text):
        raise invalid(f"each string must be base64 in the alphabet for URLs, got {shown(text)}")
    return base64.urlsafe_b64decode(text + b"==")


@op("input: string -> output: string")
def DecodeBase64(input: Array) -> Array:
    """Reverses EncodeBase64, with or without padding."""
    return mapped(_from_base64, input)


_INFLATED_AT_ONCE = 1 << 13  # Bytes, which may become a thousand times as many.
_WINDOW_BITS = {"": 0, "ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}


@op("bytes: string -> output: string")
def DecodeCompressed(strings: Array, *, compression_type: str = "") -> Array:
    """Each string, decompressed."""
    if not compression_type:
        return strings
    room = DECOMPRESSED_BYTES
    results = []
    for text in elements(strings):
        pieces = []
        try:
            for piece in _inflated(text, compression_type):
                if (room := room - len(piece)) < 0:
                    most = f"{DECOMPRESSED_BYTES:,} bytes"
                    raise exhausted(f"the strings hold more than {most}, which is the limit")
                pieces.append(piece)
        except zlib.error as error:
            raise data_loss(f"the strings must be {compression_type} data: {error}") from None
        results.append(b"".join(pieces))
    return objects(results).reshape(strings.shape)


def _inflated(text: bytes, compression_type: str) -> Iterator[bytes]:
    """A little at a time, as zlib copies all that follows the end of a member."""
    stream = zlib.decompressobj(_WINDOW_BITS[compression_type])
    for start in range(0, len(text), _INFLATED_AT_ONCE):
        part = text[start : start + _INFLATED_AT_ONCE]
        while part:
            if stream.eof:
                if compression_type != "GZIP":  # Only that has further members.
                    return
                stream = zlib.decompressobj(_WINDOW_BITS[compression_type])
            yield stream.decompress(part)
            part = stream.unused_data


@DecodeCompressed.check
def _check_compression(*, compression_type: str) -> None:
    if compression_type not in _WINDOW_BITS:
        raise invalid(f"compression_type must be ZLIB, GZIP or empty, got {compression_type!r}")


for _op in (StringToNumber, EncodeBase64, DecodeBase64, DecodeCompressed):
    _op.shape(same_as_first)


@op("serialized: string -> output: out_type", out_type=_STORABLE)
def ParseTensor(serialized: Array, *, out_type: DType) -> Array:
    """The tensor in a serialized TensorProto."""
    return parse_tensor(serialized.item(), out_type)


@ParseTensor.shape
def _parsed_shape(serialized: Spec) -> Shape:
    serialized.dims(0, "serialized")
    return None


@op("tensor: T -> serialized: string", T=_STORABLE)
def SerializeTensor(tensor: Array) -> bytes:
    """The tensor as a serialized TensorProto."""
    return tensors.from_array(tensor).SerializeToString()


@SerializeTensor.shape
def _serialized_shape(tensor: Spec) -> Shape:
    return ()


no_gradients(
    "DecodeBase64 DecodePaddedRaw DecodeRaw EncodeBase64 ParseTensor SerializeTensor StringToNumber"
)
