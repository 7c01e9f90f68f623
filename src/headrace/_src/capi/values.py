"""Text, arrays, buffers and messages, to and from C."""

from collections.abc import Sequence
from typing import Any

from headrace._src.base.errors import OpError, exhausted, internal, invalid
from headrace._src.base.errors import _CodedError as CodedError
from headrace._src.capi.native import ffi, lib
from headrace._src.formats import messages


def present(pointer: Any, name: str) -> Any:
    if not pointer:
        raise invalid(f"{name} is null")
    return pointer


def text_at(pointer: Any, name: str) -> str:
    return ffi.string(present(pointer, name)).decode(errors="surrogateescape")


def items_at(pointer: Any, count: int, name: str) -> Any:
    """A list of the items; or bytes, of a `char*`."""
    if count < 0:
        raise invalid(f"the length of {name} must not be negative, got {count}")
    if not count and not pointer:
        return b"" if ffi.typeof(pointer).item.cname == "char" else []
    return ffi.unpack(present(pointer, name), count)


def byte_strings(pointers: Sequence[Any], lengths: Sequence[int]) -> list[bytes]:
    pairs = zip(pointers, lengths, strict=True)
    return [items_at(ffi.cast("char*", start), length, "a string") for start, length in pairs]


def fill(pointer: Any, values: Sequence[Any], room: int | None = None) -> int:
    """Write as many of the values as there is room for, and say how many that was."""
    written = values if room is None else values[: max(room, 0)]
    for index, value in enumerate(written):
        pointer[index] = value
    return len(written)


def write_bytes(pointer: Any, data: bytes) -> None:
    if data:
        ffi.memmove(present(pointer, "the room for the result"), data, len(data))


class Texts(dict[str, Any]):
    """C strings that live as long as their owner, which holds this."""

    def __missing__(self, text: str) -> Any:
        return self.setdefault(text, ffi.new("char[]", text.encode(errors="surrogateescape")))


def parse(kind: str, data: Any) -> Any:
    """The message of this class in bytes, or in a TF_Buffer."""
    from google.protobuf.message import DecodeError

    if not isinstance(data, bytes):
        start = present(data.data, f"the {kind}") if data.length else None
        data = memoryview(ffi.buffer(start, data.length)) if start else b""
    try:
        return getattr(messages, kind).FromString(data)
    except DecodeError:
        raise invalid(f"the bytes are not a valid {kind}") from None


def fill_buffer(buffer: Any, content: Any) -> None:
    """Give an empty TF_Buffer a copy of a message, or of bytes."""
    if present(buffer, "the buffer").data:
        raise invalid("the buffer for the result must be empty")
    data = content if isinstance(content, bytes) else content.SerializeToString(deterministic=True)
    if not lib.headrace_fill_buffer(buffer, data, len(data)):
        raise exhausted(f"there is no memory for a buffer of {len(data):,} bytes")


def new_buffer(content: Any) -> Any:
    """A TF_Buffer, for the caller to delete."""
    fill_buffer(buffer := lib.TF_NewBuffer(), content)
    return buffer


def error_of(status: Any) -> OpError | None:
    """What a C function has left in a TF_Status, as an exception."""
    if not (code := lib.TF_GetCode(status)):
        return None
    message = ffi.string(lib.TF_Message(status)).decode(errors="replace")
    kinds = [each for each in CodedError.__subclasses__() if each._code == code]
    return kinds[0](None, None, message) if kinds else internal(message)
