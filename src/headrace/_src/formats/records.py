"""The framing of TFRecord files and event files: each record's length, its data and checksums."""

import struct
from collections.abc import Iterator

from headrace._src.base.errors import data_loss
from headrace._src.formats.wire import checksum
from headrace._src.fs import files, managing

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")


def _checked(data: bytes) -> bytes:
    return data + _CHECKSUM.pack(checksum(data))


def framed(data: bytes) -> bytes:
    """One record, as a file holds it."""
    return _checked(_LENGTH.pack(len(data))) + _checked(data)


def read(path: str) -> Iterator[bytes]:
    """The data of each record in an uncompressed file."""
    with managing.open_to_read(path) as file:
        end = files.size(path)

        def take(count: int) -> bytes:
            start = file.tell()
            if count + _CHECKSUM.size > end - start:
                raise data_loss(f"{path} ends inside a record, at byte {start}")
            if _checked(data := file.read(count))[count:] != file.read(_CHECKSUM.size):
                raise data_loss(f"{path} has a damaged record, at byte {start}")
            return data

        while file.tell() < end:
            yield take(_LENGTH.unpack(take(_LENGTH.size))[0])
