"""Tensors as text: converting, formatting and printing them."""

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.base.errors import OpError, not_found
from headrace._src.fs import managing
from headrace._src.opkit import Array, Context, DType, Shape, Spec, dtypes, invalid, op
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.shapes import same_as_first
from headrace._src.opkit.strings import elements, mapped, objects
from headrace._src.opkit.types import ANY, NUMBERS

_STANDARD_STREAMS = ("stdout", "stderr", "log(info)", "log(warning)", "log(error)")
_UNWRITTEN = (dtypes.complex64, dtypes.complex128, dtypes.qint32, dtypes.resource, dtypes.variant)
_ESCAPES = {code: f"\\{code:03o}" for code in (*range(0x20), 0x7F)} | {
    ord(plain): f"\\{escaped}" for plain, escaped in zip("\n\r\t\"'\\", "nrt\"'\\", strict=True)
}


def _formatted(numbers: Array, fill: str, width: str, conversion: str) -> Array:
    """As C's printf. Python pads infinities and NaNs with zeros, and drops the sign of a NaN."""
    if numbers.dtype.kind not in "iu":
        numbers = numbers.astype(np.float64)
    texts = mapped(f"%{fill}{width}{conversion}".encode().__mod__, numbers).reshape(-1)
    if numbers.dtype.kind == "f":
        layout = f"%{'-' if fill == '-' else ''}{width}s"
        flat = numbers.ravel()
        for at in (~np.isfinite(flat)).nonzero()[0]:
            sign = "-" if np.signbit(flat[at]) else fill if fill in ("+", " ") else ""
            texts[at] = (layout % f"{sign}{abs(flat[at])}").encode()
    return texts.reshape(numbers.shape)


@op("input: T -> output: string", T=NUMBERS | dtypes.bool_ | dtypes.string)
def AsString(
    input: Array,
    *,
    T: DType,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
) -> Array:
    """Each element as text. `fill` is a flag of C's printf."""
    limits.check_tensor_size((input.size, max(width, precision, 0)), 1)
    least = str(width) if width > 0 else ""
    if T.is_bool:
        return mapped((b"false", b"true").__getitem__, input)
    if T is dtypes.string:
        return mapped(f"%{'-' if fill == '-' else ''}{least}s".encode().__mod__, input)
    if T.is_integer:
        return _formatted(input, "" if T.is_unsigned and fill in "+ " else fill, least, "d")
    conversion = f".{precision}" if precision >= 0 else ""
    conversion += "g" if shortest else "e" if scientific else "f"
    if not T.is_complex:
        return _formatted(input, fill, least, conversion)
    parts = [elements(_formatted(x, fill, least, conversion)) for x in (input.real, input.imag)]
    return objects(map(b"(%s,%s)".__mod__, zip(*parts, strict=True))).reshape(input.shape)


AsString.shape(same_as_first)


@AsString.check
def _check_format(*, T: DType, precision: int, scientific: bool, shortest: bool, fill: str) -> None:
    if (T.is_integer or T.is_bool) and (scientific or shortest or precision >= 0):
        raise invalid(f"a precision or notation needs floating-point input, got {T.name}")
    if scientific and shortest:
        raise invalid("the notation may be scientific or shortest, got both")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise invalid(f"fill must be a space or one of + - 0 #, got {fill!r}")


def _float_text(value: float, held: Any, digits: int, all_digits: int) -> str:
    """The short form if it reads back as the same number."""
    if math.isnan(value):
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    short = f"{value:.{digits}g}"
    return short if held(short) == value else f"{value:.{all_digits}g}"


def _element_writer(dtype: DType, quote: str) -> Callable[[Any], str]:
    """Text here is Latin-1, which keeps the bytes of a string as they are."""
    if dtype is dtypes.string:
        return lambda text: quote + text.decode("latin-1").translate(_ESCAPES) + quote
    if dtype is dtypes.float64:
        return lambda value: _float_text(float(value), float, 15, 17)
    if dtype.is_floating:
        return lambda value: _float_text(float(value), np.float32, 6, 9)
    if dtype.is_quantized:
        return lambda value: str(value[0])
    return lambda value: str(int(value))


def _marks(array: Array, most: int) -> str:
    """What TensorFlow shows of a dtype that it cannot write."""
    return _leading(array.reshape(-1), lambda value: "?", array.size if most < 0 else most)


def _both_ends(array: Array, write: Callable[[Any], str], keep: int, depth: int = 0) -> str:
    """Nested lists, with at most `keep` entries from each end of each axis."""
    if array.ndim == 0:
        return write(array[()])
    gap = " " if array.ndim == 1 else "\n" * (array.ndim - 1) + " " * (depth + 1)
    size = len(array)
    shown = range(size) if keep < 0 or size <= 2 * keep else (*range(keep), *range(-keep, 0))
    parts = [_both_ends(array[at, ...], write, keep, depth + 1) for at in shown]
    if len(parts) < size:
        parts.insert(keep, "..." if keep else gap + "...")
    return f"[{gap.join(parts)}]"


@op("inputs: T -> output: string", T=ANY.listed())
def StringFormat(
    inputs: list[Array],
    *,
    T: tuple[DType, ...],
    template: bytes = b"%s",
    placeholder: bytes = b"%s",
    summarize: int = 3,
) -> bytes:
    """The template, with a summary of one tensor for each placeholder."""
    first, *rest = _template_parts(template, placeholder)
    for array, dtype, after in zip(inputs, T, rest, strict=True):
        if dtype in _UNWRITTEN:
            text = f"[{_marks(array, summarize)}]" if array.ndim else _marks(array, summarize)
        else:
            text = _both_ends(array, _element_writer(dtype, '"'), summarize)
        first += text.encode("latin-1") + after
    return first


def _template_parts(template: bytes, placeholder: bytes) -> list[bytes]:
    if placeholder:
        return template.split(placeholder)
    return [bytes([byte]) for byte in template] or [b""]


@StringFormat.check
def _check_template(*, T: tuple[DType, ...], template: bytes, placeholder: bytes) -> None:
    if (count := len(_template_parts(template, placeholder)) - 1) != len(T):
        raise invalid(f"the template needs {len(T)} placeholders, one for each input, got {count}")


@StringFormat.shape
def _format_shape(inputs: list[Spec]) -> Shape:
    return ()


def _leading(array: Array, write: Callable[[Any], str], budget: int, is_top: bool = True) -> str:
    """The first `budget` elements, in brackets for every axis but the outermost."""
    if array.ndim <= 1:
        text = " ".join(map(write, array.reshape(-1)[:budget]))
        return text + "..." * (budget < array.size)
    width = math.prod(array.shape[1:])
    started = range(min(len(array), -(-budget // width))) if width else ()
    rows = (_leading(array[at], write, budget - at * width, False) for at in started)
    return "".join(f"[{row}]" for row in rows) + "..." * (is_top and budget < array.size)


def _write(stream_name: str, text: bytes) -> None:
    stream = sys.stdout if stream_name == "stdout" else sys.stderr
    stream.write(text.decode(errors="replace"))
    stream.flush()


@op("input: T, data: U -> output: T", T=ANY, U=ANY.listed(), stateful=True, removable=True)
def Print(
    input: Array,
    data: list[Array],
    *,
    context: Context,
    U: tuple[DType, ...],
    message: bytes = b"",
    first_n: int = -1,
    summarize: int = 3,
) -> Array:
    """Passes `input` on, and writes the start of each of `data` to the standard error."""
    if first_n < 0 or next(context.state(itertools.count)) < first_n:
        for array, dtype in zip(data, U, strict=True):
            budget = array.size if summarize < 0 else summarize
            if dtype in _UNWRITTEN:
                text = _marks(array, summarize)
            else:
                text = _leading(array, _element_writer(dtype, ""), budget)
            message += f"[{text}]".encode("latin-1")
        _write("stderr", message + b"\n")
    return input


Print.shape(same_as_first)


@op("input: string ->", stateful=True)
def PrintV2(
    input: Array, *, context: Context, output_stream: str = "stderr", end: bytes = b"\n"
) -> None:
    """Writes a string to a standard stream, or adds it to a file."""
    if output_stream in _STANDARD_STREAMS:
        _write(output_stream, input.item() + end)
        return
    path = context.files.writable(output_stream.removeprefix("file://"))
    try:
        with managing.open_to_write(path, appends=True) as file:
            file.append(input.item() + end)
    except OpError as error:
        raise not_found(f"the stream must be a file to add to: {error.message}") from None


@PrintV2.check
def _check_stream(*, output_stream: str) -> None:
    if output_stream not in _STANDARD_STREAMS and not output_stream.startswith("file://"):
        choices = ", ".join(_STANDARD_STREAMS)
        raise invalid(f"output_stream must be file://PATH, {choices}; got {output_stream!r}")


@PrintV2.shape
def _print_shape(input: Spec) -> None:
    input.dims(0)


no_gradients("AsString")


Print.gradient("input")(lambda grad: grad)
