"""What both checkpoint formats share: a tensor is stored as one or more rectangular pieces."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import DataLossError, OpError, data_loss, invalid
from headrace._src.formats.reading import stand_in_at
from headrace._src.formats.tensors import check_shape
from headrace._src.formats.wire import Bytes, parsed

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[tuple[int, int], ...]  # A start and a stop for each dimension.

_WHOLE = -1  # The stored length of an extent that spans its dimension.


class Entry(NamedTuple):
    """A tensor in a checkpoint, as a whole."""

    dtype: DType
    shape: Shape


class Piece(NamedTuple):
    """A stored part of a tensor. `load` fills the array that it is given, or else makes one."""

    box: Box
    load: Callable[[Entry, Array | None], Array]


Contents: TypeAlias = dict[str, tuple[Entry, list[Piece]]]


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Name the file in a report of damage, or of any other failure that does not."""
    try:
        yield
    except OpError as error:
        if isinstance(error, DataLossError) or path.removesuffix(".index") not in error.message:
            cause = stand_in_at(path) or error.message
            error._message = f"the checkpoint file {path} cannot be read: {cause}"
        raise


def parse(message_class: Any, data: Bytes) -> Any:
    """The message in a table's value."""
    if (message := parsed(message_class, data)) is None:
        raise data_loss(f"a {message_class.DESCRIPTOR.name} in it is damaged")
    return message


def stored_entry(dtype_number: int, shape_proto: Any) -> Entry:
    """The entry that a checkpoint describes."""
    shape = tuple(dimension.size for dimension in shape_proto.dim)
    if dtype_number <= 0 or min(shape, default=0) < 0:
        raise data_loss(f"a tensor has the dtype number {dtype_number} and shape {list(shape)}")
    return Entry(dtypes.from_number(dtype_number), shape)


def whole(shape: Shape) -> Box:
    """The box around all of a tensor."""
    return tuple((0, size) for size in shape)


def stored_slice(name: bytes, slice_proto: Any, shape: Shape) -> tuple[bytes, Box]:
    """The table key of a tensor's piece, and the part of the tensor that it holds."""
    extents = [(x.start, x.length if x.HasField("length") else _WHOLE) for x in slice_proto.extent]
    box = tuple(
        (start, size if length == _WHOLE else start + length)
        for (start, length), size in zip(extents, shape, strict=False)
    )
    if len(extents) != len(shape) or not _fits(box, shape):
        raise data_loss(f"the slice {extents} does not fit a tensor of shape {list(shape)}")
    # The key is encoded so that its bytes sort as its parts do.
    escaped = b"\xff\0".join(part.replace(b"\0", b"\0\xff") for part in name.split(b"\xff"))
    rank = len(shape).to_bytes((len(shape).bit_length() + 7) // 8)
    numbers = b"".join(_sortable(number) for extent in extents for number in extent)
    return b"\0%b\0\1%c%b%b" % (escaped, len(rank), rank, numbers), box


def _sortable(number: int) -> bytes:
    """As many leading ones as it has bytes, then the number; all inverted if it is negative."""
    width = max(number, ~number).bit_length() // 7 + 1
    return (number % 256**width ^ (2**width - 1) << 7 * width).to_bytes(width)


def _fits(box: Box, shape: Shape) -> bool:
    return all(0 <= start <= stop <= size for (start, stop), size in zip(box, shape, strict=True))


def _shape(box: Box) -> Shape:
    return tuple(stop - start for start, stop in box)


def _index(box: Box, within: Box) -> tuple[Any, ...]:
    pairs = zip(box, within, strict=True)
    return (*(slice(start - origin, stop - origin) for (start, stop), (origin, _) in pairs), ...)


def requested_box(slices: tuple[slice, ...], shape: Shape) -> Box:
    """The box for Python slices, which must lie inside the tensor."""
    box = tuple(
        (part.start or 0, size if part.stop is None else part.stop)
        for part, size in zip(slices, shape, strict=False)
    )
    has_steps = any(part.step not in (None, 1) for part in slices)
    if len(slices) != len(shape) or has_steps or not _fits(box, shape):
        raise invalid(f"a slice must be a block inside the shape {list(shape)}, got {slices}")
    return box


def assemble(name: str, dtype: DType, pieces: list[Piece], wanted: Box) -> Array:
    """A new array with the wanted part of a tensor."""
    shape = _shape(wanted)
    check_shape(shape, dtype)
    if 0 in shape:
        return np.empty(shape, dtypes.numpy_dtype(dtype))
    used = []
    for piece in pieces:
        pairs = zip(piece.box, wanted, strict=True)
        shared = tuple((max(a, c), min(b, d)) for (a, b), (c, d) in pairs)
        if all(start < stop for start, stop in shared):
            check_shape(_shape(piece.box), dtype)
            used.append((piece, shared, Entry(dtype, _shape(piece.box))))
    _check_cover(name, [shared for _, shared, _ in used], shape)
    first, _, entry = used[0]
    if first.box == wanted:
        return first.load(entry, None)
    # Unlike other arrays, one of objects takes its memory at once, before the file proves its size.
    early = [piece.load(entry, None) for piece, _, entry in used if dtype is dtypes.string]
    result = np.empty(shape, dtypes.numpy_dtype(dtype))
    for number, (piece, shared, entry) in enumerate(used):
        target = result[_index(shared, wanted)]
        if not early and shared == piece.box and target.flags.c_contiguous:
            piece.load(entry, target)
        else:
            loaded = early[number] if early else piece.load(entry, None)
            target[...] = loaded[_index(shared, piece.box)]
    return result


def _check_cover(name: str, boxes: list[Box], shape: Shape) -> None:
    if len(boxes) > 1:
        starts, stops = np.moveaxis(np.array(boxes).reshape(len(boxes), len(shape), 2), 2, 0)
        for i in range(1, len(boxes)):
            if ((starts[:i] < stops[i]) & (starts[i] < stops[:i])).all(axis=1).any():
                raise data_loss(f"the checkpoint's slices of {name!r} overlap")
    if (found := sum(math.prod(_shape(box)) for box in boxes)) != math.prod(shape):
        raise invalid(
            f"the checkpoint's slices of {name!r} hold only {found:,} "
            f"of the {math.prod(shape):,} values asked for"
        )
