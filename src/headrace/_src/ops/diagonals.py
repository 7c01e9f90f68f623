"""Diagonals and bands of matrices: building, reading, replacing and keeping them."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from headrace._src.opkit import (
    Array,
    Dimension,
    Op,
    Shape,
    Spec,
    describe,
    dtypes,
    invalid,
    op,
    raw,
)
from headrace._src.opkit.elements import filled, lone_element
from headrace._src.opkit.gradients import differentiates, filled_like
from headrace._src.opkit.shapes import merge, merge_shapes
from headrace._src.opkit.types import INDEX_64, NUMBERS

_TYPES = NUMBERS | dtypes.bool_
_Align = Literal["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]


@op("diagonal: T -> output: T", T=NUMBERS)
def Diag(diagonal: Array) -> Array:
    return np.diag(diagonal.reshape(-1)).reshape(diagonal.shape * 2)


@Diag.shape
def _diag_shape(diagonal: Spec) -> Shape:
    shape = diagonal.at_least(1)
    return shape and shape * 2


@op("input: T -> diagonal: T", T=NUMBERS)
def DiagPart(x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    size = math.prod(half)
    return x.reshape(size, size).diagonal().reshape(half)


@DiagPart.shape
def _diag_part_shape(x: Spec) -> Shape:
    if (shape := x.at_least(2)) is None:
        return None
    middle = len(shape) // 2
    return merge_shapes(shape[:middle], shape[middle:], what="the two halves of the shape")


def _with_ancestor(signature: str, kernel: Any, shape: Any, name: str) -> None:
    """Define an op, and the same under the name that it had first."""
    for each in (name, f"Batch{name}"):
        op(signature, name=each, T=_TYPES)(kernel).shape(shape)


def _set_main(matrices: Array, diagonal: Array) -> Array:
    positions = np.arange(diagonal.shape[-1])
    matrices[..., positions, positions] = diagonal
    return matrices


def _from_main(diagonal: Array) -> Array:
    return _set_main(np.zeros(diagonal.shape + diagonal.shape[-1:], diagonal.dtype), diagonal)


def _from_main_shape(diagonal: Spec) -> Shape:
    shape = diagonal.at_least(1)
    return shape and shape + shape[-1:]


def _main_shape(x: Spec) -> Shape:
    shape = x.at_least(2)
    return shape and (*shape[:-2], _Band(0, 0).longest(*shape[-2:]))


def _set_main_shape(x: Spec, diagonal: Spec) -> Shape:
    merge_shapes(_main_shape(x), diagonal.shape, what="the shapes of the old and new diagonals")
    return x.shape


_with_ancestor("diagonal: T -> output: T", _from_main, _from_main_shape, "MatrixDiag")
_with_ancestor(
    "input: T -> diagonal: T", lambda x: x.diagonal(0, -2, -1), _main_shape, "MatrixDiagPart"
)
_with_ancestor(
    "input: T, diagonal: T -> output: T",
    lambda x, diagonal: _set_main(x.copy(), diagonal),
    _set_main_shape,
    "MatrixSetDiag",
)


class _Band(NamedTuple):
    """The diagonals from `lower` to `upper`. Packed, each is a row, and the highest comes first."""

    lower: int
    upper: int

    @classmethod
    def of(cls, k: Array) -> "_Band":
        return cls(k.item(0), k.item(-1))

    @property
    def stack(self) -> tuple[int, ...]:
        """The axis that counts the packed diagonals. A single one has none."""
        return () if self.lower == self.upper else (self.upper - self.lower + 1,)

    def longest(self, rows: Dimension, columns: Dimension) -> Any:
        if rows is None or columns is None:
            return None
        return min(rows + min(self.upper, 0), columns - max(self.lower, 0))

    def matrix(self, longest: Any, rows: Any, columns: Any) -> tuple[Any, Any]:
        """The size of a matrix that is built from the band, where -1 asks for the least."""
        if None in (longest, rows, columns):
            return (None if rows == -1 else rows), (None if columns == -1 else columns)
        least = longest - min(self.upper, 0), longest + max(self.lower, 0)
        if rows == columns == -1:
            return max(least), max(least)
        size = (least[0] if rows == -1 else rows), (least[1] if columns == -1 else columns)
        if size[0] < least[0] or size[1] < least[1] or self.longest(*size) != longest:
            wanted = f"the matrix must be at least {describe(least)}, and no more on one axis"
            raise invalid(f"{wanted}, got {describe(size)}")
        return size

    def places(self, rows: int, columns: int, align: _Align) -> tuple[Any, Any]:
        """Indices to the band's elements in the packed diagonals, and in the matrices."""
        longest = self.longest(rows, columns)
        offsets = np.arange(self.upper, self.lower - 1, -1)
        top, left = np.maximum(-offsets, 0), np.maximum(offsets, 0)
        lengths = np.minimum(rows - top, columns - left)
        diagonal, step = (np.arange(longest) < lengths[:, None]).nonzero()
        to_right = np.where(offsets > 0, align.startswith("RIGHT"), align.endswith("RIGHT"))
        position = step + (to_right * (longest - lengths))[diagonal]
        packed = (..., diagonal, position) if self.stack else (..., position)
        return packed, (..., top[diagonal] + step, left[diagonal] + step)


def _known_band(k: Spec) -> _Band | None:
    if (k.rank or 0) > 1 or k.size not in (None, 1, 2):
        raise invalid(f"k must be a scalar or have one or two elements, got {describe(k.shape)}")
    if (ends := k.known_ints()) is None:
        return None
    if ends[0] > ends[-1]:
        raise invalid(f"k must have the lower diagonal first, got {describe(ends)}")
    return _Band(ends[0], ends[-1])


def _packed_shape(x: Spec, k: Spec) -> Shape:
    """The shape of a band of `x` once it is packed."""
    band, shape = _known_band(k), x.at_least(2)
    if band is None or shape is None:
        return None
    rows, columns = shape[-2:]
    if rows is not None and columns is not None:
        for offset in band:
            if offset and not -rows < offset < columns:
                raise invalid(f"k must be in ({-rows}, {columns}), got {offset}")
    return (*shape[:-2], *band.stack, band.longest(rows, columns))


@op(
    "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T -> output: T",
    T=_TYPES,
    reads=["k", "num_rows", "num_cols"],
)
def MatrixDiagV3(
    diagonal: Array,
    k: Array,
    rows: Array,
    columns: Array,
    padding: Array,
    *,
    align: _Align = "RIGHT_LEFT",
) -> Array:
    band = _Band.of(k)
    size = band.matrix(diagonal.shape[-1], rows.item(), columns.item())
    result = filled(diagonal.shape[: -1 - len(band.stack)] + size, padding.reshape(()))
    packed, spread = band.places(*size, align)
    result[spread] = diagonal[packed]
    return result


@MatrixDiagV3.shape
def _from_band_shape(diagonal: Spec, k: Spec, rows: Spec, columns: Spec, padding: Spec) -> Shape:
    lone_element(padding, "padding_value")
    band, asked = _known_band(k), (rows.scalar("num_rows"), columns.scalar("num_cols"))
    if min(size or 0 for size in asked) < -1:
        raise invalid(f"num_rows and num_cols must be -1 or more, got {describe(asked)}")
    if band is None or (shape := diagonal.at_least(1 + len(band.stack))) is None:
        return None
    if band.stack:
        merge(shape[-2], band.stack[0], "the numbers of diagonals given and named by k")
    return shape[: -1 - len(band.stack)] + band.matrix(shape[-1], *asked)


@op("input: T, k: int32, padding_value: T -> diagonal: T", T=_TYPES, reads=["k"])
def MatrixDiagPartV3(x: Array, k: Array, padding: Array, *, align: _Align = "RIGHT_LEFT") -> Array:
    band, (rows, columns) = _Band.of(k), x.shape[-2:]
    if not band.stack:
        return x.diagonal(band.lower, -2, -1)
    result = filled((*x.shape[:-2], *band.stack, band.longest(rows, columns)), padding.reshape(()))
    packed, spread = band.places(rows, columns, align)
    result[packed] = x[spread]
    return result


@MatrixDiagPartV3.shape
def _band_shape(x: Spec, k: Spec, padding: Spec) -> Shape:
    lone_element(padding, "padding_value")
    return _packed_shape(x, k)


@op("input: T, diagonal: T, k: int32 -> output: T", T=_TYPES, reads=["k"])
def MatrixSetDiagV3(x: Array, diagonal: Array, k: Array, *, align: _Align = "RIGHT_LEFT") -> Array:
    result = x.copy()
    packed, spread = _Band.of(k).places(x.shape[-2], x.shape[-1], align)
    result[spread] = diagonal[packed]
    return result


@MatrixSetDiagV3.shape
def _set_band_shape(x: Spec, diagonal: Spec, k: Spec) -> Shape:
    what = "the shapes of the old and new diagonals"
    merge_shapes(_packed_shape(x, k), diagonal.shape, what=what)
    return x.shape


def _left_aligned(successor: Op, signature: str) -> None:
    """The second version of an op: the third, before it had a choice of alignment."""
    name = successor.name.replace("V3", "V2")
    defined = op(signature, name=name, T=_TYPES, reads=successor.reads)(
        lambda *inputs: successor.kernel(*inputs, align="LEFT_LEFT")
    )
    defined.shape_rule = successor.shape_rule


_left_aligned(
    MatrixDiagV3,
    "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T -> output: T",
)
_left_aligned(MatrixDiagPartV3, "input: T, k: int32, padding_value: T -> diagonal: T")
_left_aligned(MatrixSetDiagV3, "input: T, diagonal: T, k: int32 -> output: T")


def _band_mask(rows: int, columns: int, below: int, above: int) -> Array:
    """A negative count keeps the whole triangle."""
    row, column = np.arange(rows)[:, None], np.arange(columns)
    first, last = row - (rows if below < 0 else below), row + (columns if above < 0 else above)
    return (column >= first) & (column <= last)


@op(
    "input: T, num_lower: Tindex, num_upper: Tindex -> band: T",
    T=_TYPES,
    Tindex=INDEX_64,
    reads=["num_lower", "num_upper"],
)
def MatrixBandPart(x: Array, below: Array, above: Array) -> Array:
    mask = _band_mask(x.shape[-2], x.shape[-1], below.item(), above.item())
    return np.where(mask, x, np.zeros((), x.dtype))


BatchMatrixBandPart = op(
    "input: T, num_lower: int64, num_upper: int64 -> band: T",
    name="BatchMatrixBandPart",
    T=_TYPES,
    reads=["num_lower", "num_upper"],
)(MatrixBandPart.kernel)


@MatrixBandPart.shape
@BatchMatrixBandPart.shape
def _band_part_shape(x: Spec, below: Spec, above: Spec) -> Shape:
    sizes = (x.at_least(2) or (None, None))[-2:]
    for name, count, size in zip(("num_lower", "num_upper"), (below, above), sizes, strict=True):
        if (found := count.scalar(name)) is not None and size is not None and found > size:
            raise invalid(f"{name} must be at most {size}, got {found}")
    return x.shape


@MatrixBandPart.expand
@BatchMatrixBandPart.expand
def _band_part_expand(x: Any, below: Any, above: Any) -> Any:
    return raw.SelectV2(
        _band_mask(x.static[-2], x.static[-1], below.scalar(), above.scalar()), x, 0
    )


Diag.gradient("diagonal")(lambda grad: DiagPart(grad))
DiagPart.gradient("input")(lambda grad: Diag(grad))
raw.MatrixDiag.gradient("diagonal")(lambda grad: raw.MatrixDiagPart(grad))
raw.MatrixDiagPart.gradient("input")(
    lambda grad, like_input: raw.MatrixSetDiag(filled_like(like_input, 0), grad)
)
raw.MatrixSetDiag.gradient("input")(
    lambda grad, like_diagonal: raw.MatrixSetDiag(grad, filled_like(like_diagonal, 0))
)
raw.MatrixSetDiag.gradient("diagonal")(lambda grad: raw.MatrixDiagPart(grad))
MatrixBandPart.gradient("input")(
    lambda grad, num_lower, num_upper: MatrixBandPart(grad, num_lower, num_upper)
)


def _alignment(attrs: dict[str, Any]) -> str:
    return attrs.get("align", "LEFT_LEFT")


@differentiates("MatrixDiagV2 MatrixSetDiagV2 MatrixDiagV3 MatrixSetDiagV3", "diagonal")
def _packed_gradient(grad: Any, k: Any, **attrs: Any) -> Any:
    return MatrixDiagPartV3(grad, k, 0, align=_alignment(attrs))


@differentiates("MatrixDiagPartV2 MatrixDiagPartV3", "input")
def _unpacked_gradient(grad: Any, like_input: Any, k: Any, **attrs: Any) -> Any:
    return MatrixSetDiagV3(filled_like(like_input, 0), grad, k, align=_alignment(attrs))


@differentiates("MatrixSetDiagV2 MatrixSetDiagV3", "input")
def _outside_gradient(grad: Any, like_diagonal: Any, k: Any, **attrs: Any) -> Any:
    return MatrixSetDiagV3(grad, filled_like(like_diagonal, 0), k, align=_alignment(attrs))
