"""Moving blocks of space into the batch or the channels and back, and renaming layouts."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from headrace._src.opkit import Array, Dimension, Shape, Spec, describe, dtypes, invalid, op, raw
from headrace._src.opkit.elements import zeros
from headrace._src.opkit.gradients import add_gradients
from headrace._src.opkit.shapes import merge, product, same_as_first, total
from headrace._src.opkit.slicing import trace_ranges
from headrace._src.opkit.types import ANY, INDEX_32

_Format = Literal["NHWC", "NCHW", "NCHW_VECT_C"]
_Pairs = Sequence[Sequence[int]]


class _Shuffle(NamedTuple):
    """Split the axes, reorder them and merge them again. Sizes may be unknown in a shape rule."""

    split: Sequence[Any]
    order: Sequence[int]
    merged: Sequence[Any]

    def apply(self, x: Array) -> Array:
        return x.reshape(self.split).transpose(self.order).reshape(self.merged)

    def trace(self, x: Any) -> Any:
        return raw.Reshape(raw.Transpose(raw.Reshape(x, self.split), self.order), self.merged)


def _divided(size: Dimension, block: Dimension, what: str) -> Dimension:
    if size is None or block is None:
        return None
    if size % block:
        raise invalid(f"{what} must be a multiple of {block}, got {size}")
    return size // block


def _parts(shape: Sequence[Dimension], data_format: _Format) -> Sequence[Dimension]:
    """Batch, height, width and channels, then the vector of channels if there is one."""
    return shape if data_format == "NHWC" else (shape[0], *shape[2:4], shape[1], *shape[4:])


def _into_depth(shape: Sequence[Dimension], block: int, data_format: _Format) -> _Shuffle:
    batch, height, width, depth, *vector = _parts(shape, data_format)
    rows, columns = _divided(height, block, "the height"), _divided(width, block, "the width")
    space, deeper = (rows, block, columns, block), product((depth, block, block))
    if data_format == "NHWC":
        return _Shuffle((batch, *space, depth), (0, 1, 3, 2, 4, 5), (batch, rows, columns, deeper))
    order = (0, 3, 5, 1, 2, 4, 6)[: len(shape) + 2]
    return _Shuffle((batch, depth, *space, *vector), order, (batch, deeper, rows, columns, *vector))


def _out_of_depth(shape: Sequence[Dimension], block: int, data_format: _Format) -> _Shuffle:
    batch, rows, columns, deeper, *vector = _parts(shape, data_format)
    depth = _divided(deeper, block * block, "the depth")
    space = product((rows, block)), product((columns, block))
    if data_format == "NHWC":
        tiles = (batch, rows, columns, block, block, depth)
        return _Shuffle(tiles, (0, 1, 3, 2, 4, 5), (batch, *space, depth))
    order = (0, 3, 4, 1, 5, 2, 6)[: len(shape) + 2]
    split = (batch, block, block, depth, rows, columns)
    return _Shuffle((*split, *vector), order, (batch, depth, *space, *vector))


def _check_block(*, block_size: int) -> None:
    if block_size < 2:
        raise invalid(f"block_size must be 2 or more, got {block_size}")


def _depth_op(name: str, shuffle: Any, inverse: str) -> None:
    def kernel(x: Array, *, block_size: int, data_format: _Format = "NHWC") -> Array:
        return shuffle(x.shape, block_size, data_format).apply(x)

    def shape(x: Spec, *, block_size: int, data_format: _Format) -> Shape:
        rank = 5 if data_format == "NCHW_VECT_C" else 4
        return shuffle(x.dims(rank), block_size, data_format).merged

    def expand(x: Any, *, block_size: int, data_format: _Format) -> Any:
        return shuffle(x.static, block_size, data_format).trace(x)

    defined = op("input: T -> output: T", name=name, T=ANY)(kernel)
    defined.shape(shape)
    defined.expand(expand)
    defined.check(_check_block)

    @defined.gradient("input")
    def gradient(grad: Any, *, block_size: int, data_format: _Format) -> Any:
        return getattr(raw, inverse)(grad, block_size=block_size, data_format=data_format)


_depth_op("SpaceToDepth", _into_depth, "DepthToSpace")
_depth_op("DepthToSpace", _out_of_depth, "SpaceToDepth")


def _into_batch(padded: Sequence[Dimension], blocks: Sequence[Dimension]) -> _Shuffle:
    count = len(blocks)
    batch, space, rest = padded[0], padded[1 : count + 1], padded[count + 1 :]
    grid = [_divided(*pair, "a padded size") for pair in zip(space, blocks, strict=True)]
    split = (batch, *(size for pair in zip(grid, blocks, strict=True) for size in pair), *rest)
    end = 2 * count + 1
    order = (*range(2, end, 2), 0, *range(1, end, 2), *range(end, len(split)))
    return _Shuffle(split, order, (product((batch, *blocks)), *grid, *rest))


def _out_of_batch(shape: Sequence[Dimension], blocks: Sequence[Dimension]) -> _Shuffle:
    count = len(blocks)
    batch = _divided(shape[0], product(blocks), "the batch size")
    space = map(product, zip(shape[1:], blocks, strict=False))
    paired = (axis for place in range(count) for axis in (count + 1 + place, place))
    order = (count, *paired, *range(2 * count + 1, count + len(shape)))
    return _Shuffle((*blocks, batch, *shape[1:]), order, (batch, *space, *shape[count + 1 :]))


def _on_every_axis(pairs: _Pairs, rank: int) -> list[Sequence[int]]:
    return [(0, 0), *pairs, *[(0, 0)] * (rank - len(pairs) - 1)]


def _space_to_batch(x: Array, blocks: Sequence[int], paddings: _Pairs) -> Array:
    if any(map(any, paddings)):
        axes = list(zip(x.shape, _on_every_axis(paddings, x.ndim), strict=True))
        padded = zeros([size + sum(pair) for size, pair in axes], x.dtype)
        padded[tuple(slice(pair[0], pair[0] + size) for size, pair in axes)] = x
        x = padded
    return _into_batch(x.shape, blocks).apply(x)


def _batch_to_space(x: Array, blocks: Sequence[int], crops: _Pairs) -> Array:
    x = _out_of_batch(x.shape, blocks).apply(x)
    axes = zip(x.shape, _on_every_axis(crops, x.ndim), strict=True)
    return x[tuple(slice(before, size - after) for size, (before, after) in axes)]


@op(
    "input: T, block_shape: Tblock_shape, paddings: Tpaddings -> output: T",
    T=ANY,
    Tblock_shape=INDEX_32,
    Tpaddings=INDEX_32,
    reads=["block_shape", "paddings"],
)
def SpaceToBatchND(x: Array, blocks: Array, paddings: Array) -> Array:
    return _space_to_batch(x, blocks.tolist(), paddings.tolist())


@op("input: T, paddings: Tpaddings -> output: T", T=ANY, Tpaddings=INDEX_32, reads=["paddings"])
def SpaceToBatch(x: Array, paddings: Array, *, block_size: int) -> Array:
    return _space_to_batch(x, (block_size, block_size), paddings.tolist())


@op(
    "input: T, block_shape: Tblock_shape, crops: Tcrops -> output: T",
    T=ANY,
    Tblock_shape=INDEX_32,
    Tcrops=INDEX_32,
    reads=["block_shape", "crops"],
)
def BatchToSpaceND(x: Array, blocks: Array, crops: Array) -> Array:
    return _batch_to_space(x, blocks.tolist(), crops.tolist())


@op("input: T, crops: Tidx -> output: T", T=ANY, Tidx=INDEX_32, reads=["crops"])
def BatchToSpace(x: Array, crops: Array, *, block_size: int) -> Array:
    return _batch_to_space(x, (block_size, block_size), crops.tolist())


SpaceToBatch.check(_check_block)
BatchToSpace.check(_check_block)


def _blocks_and_borders(x: Spec, blocks: Spec, borders: Spec, what: str) -> tuple[Any, Any] | None:
    """The block's sizes, and what paddings or crops come to on each axis of the input."""
    rows, columns = borders.dims(2, what)
    merge(columns, 2, f"the length of each row of {what} and 2")
    count = merge(blocks.dims(1, "block_shape")[0], rows, f"the lengths of block_shape and {what}")
    if count is None or (shape := x.at_least(count + 1)) is None:
        return None
    sizes, amounts = blocks.ints() or (None,) * count, borders.ints() or (None,) * (2 * count)
    if any(size is not None and size < 1 for size in sizes):
        raise invalid(f"block sizes must be positive, got {describe(sizes)}")
    if any((amount or 0) < 0 for amount in amounts):
        raise invalid(f"{what} must not be negative, got {describe(amounts)}")
    sums = map(total, zip(amounts[::2], amounts[1::2], strict=True))
    return sizes, (0, *sums, *[0] * (len(shape) - count - 1))


@SpaceToBatchND.shape
def _space_to_batch_shape(x: Spec, blocks: Spec, paddings: Spec) -> Shape:
    if (found := _blocks_and_borders(x, blocks, paddings, "paddings")) is None:
        return x.shape and (None,) * len(x.shape)
    sizes, added = found
    padded = list(map(total, zip(x.shape or (), added, strict=True)))
    return tuple(_into_batch(padded, sizes).merged)


@BatchToSpaceND.shape
def _batch_to_space_shape(x: Spec, blocks: Spec, crops: Spec) -> Shape:
    if (found := _blocks_and_borders(x, blocks, crops, "crops")) is None:
        return x.shape and (None,) * len(x.shape)
    sizes, removed = found
    whole = _out_of_batch(x.shape or (), sizes).merged
    shape = tuple(total((size, cut and -cut)) for size, cut in zip(whole, removed, strict=True))
    if any((size or 0) < 0 for size in shape):
        raise invalid(f"crops must fit in {describe(tuple(whole))}, got {describe(crops.ints())}")
    return shape


def _image_and_square(x: Spec, block_size: int) -> tuple[Spec, Spec]:
    return Spec(x.dtype, x.dims(4)), Spec(dtypes.int64, (2,), partial=(block_size, block_size))


@SpaceToBatch.shape
def _image_to_batch_shape(x: Spec, paddings: Spec, *, block_size: int) -> Shape:
    return _space_to_batch_shape(*_image_and_square(x, block_size), paddings)


@BatchToSpace.shape
def _batch_to_image_shape(x: Spec, crops: Spec, *, block_size: int) -> Shape:
    return _batch_to_space_shape(*_image_and_square(x, block_size), crops)


@SpaceToBatchND.expand
def _space_to_batch_expand(x: Any, blocks: Any, paddings: Any) -> Any:
    if paddings.constant.any():
        x = raw.Pad(x, _on_every_axis(paddings.constant.tolist(), x.rank))
    return _into_batch(x.static, blocks.known_ints()).trace(x)


@BatchToSpaceND.expand
def _batch_to_space_expand(x: Any, blocks: Any, crops: Any) -> Any:
    x = _out_of_batch(x.static, blocks.known_ints()).trace(x)
    axes = zip(x.static, _on_every_axis(crops.constant.tolist(), x.rank), strict=True)
    return trace_ranges(x, [range(before, size - after) for size, (before, after) in axes])


@SpaceToBatch.expand
def _image_to_batch_expand(x: Any, paddings: Any, *, block_size: int) -> Any:
    return raw.SpaceToBatchND(x, [block_size, block_size], paddings)


@BatchToSpace.expand
def _batch_to_image_expand(x: Any, crops: Any, *, block_size: int) -> Any:
    return raw.BatchToSpaceND(x, [block_size, block_size], crops)


add_gradients(
    "input",
    SpaceToBatchND=lambda grad, block_shape, paddings: BatchToSpaceND(grad, block_shape, paddings),
    BatchToSpaceND=lambda grad, block_shape, crops: SpaceToBatchND(grad, block_shape, crops),
    SpaceToBatch=lambda grad, paddings, *, block_size: BatchToSpace(
        grad, paddings, block_size=block_size
    ),
    BatchToSpace=lambda grad, crops, *, block_size: SpaceToBatch(
        grad, crops, block_size=block_size
    ),
)


@op("x: T -> y: T", T=INDEX_32)
def DataFormatDimMap(x: Array, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Array:
    """Where each of these axes of one layout is in the other."""
    return np.array([dst_format.index(letter) for letter in src_format])[x % len(src_format)]


DataFormatDimMap.shape(same_as_first)


def _permutation(count: int, src_format: str, dst_format: str) -> list[int]:
    """For a vector with an entry for each axis, or only for each spatial one."""
    letters = [each for each in src_format if count == len(src_format) or each in "DHW"]
    if count != len(letters) or count not in (len(src_format), len(src_format) - 2):
        wanted = f"there must be an entry for each axis of {src_format}, or each spatial one"
        raise invalid(f"{wanted}, got {count}")
    return [letters.index(each) for each in dst_format if each in letters]


@op("x: T -> y: T", T=INDEX_32)
def DataFormatVecPermute(x: Array, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Array:
    return x[_permutation(len(x), src_format, dst_format)]


@DataFormatVecPermute.shape
def _permute_shape(x: Spec, *, src_format: str, dst_format: str) -> Shape:
    if shape := x.at_least(1):
        if shape[1:] not in ((), (2,), (None,)):
            raise invalid(f"the input must be a vector or hold pairs, got shape {describe(shape)}")
        if shape[0] is not None:
            _permutation(shape[0], src_format, dst_format)
    return shape


@DataFormatDimMap.check
@DataFormatVecPermute.check
def _check_formats(*, src_format: str, dst_format: str) -> None:
    if len(src_format) not in (4, 5) or not sorted(set(src_format)) == sorted(src_format) == sorted(
        dst_format
    ):
        wanted = "the formats must be orders of the same 4 or 5 letters"
        raise invalid(f"{wanted}, got {src_format!r} and {dst_format!r}")
