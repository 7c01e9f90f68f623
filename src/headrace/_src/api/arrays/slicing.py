"""Slices of a tensor, and its elements in another order."""

from typing import Any

from headrace._src.api.casts import cast_dense
from headrace._src.api.integers import integers, is_integer
from headrace._src.api.overrides import overridable
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of this size that starts at `begin`. A size of -1 takes all that is left."""
    return raw.Slice(input_, begin, size)


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """What a subscript gives, with its entries spelled as vectors and bit masks."""
    if var is not None:
        raise unimplemented("strided_slice takes no var; to assign, use variable[...].assign")
    return raw.StridedSlice(
        input_,
        begin,
        end,
        filled_like(convert(begin), 1) if strides is None else strides,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )


@overridable
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """The tensor backwards along each axis in a list."""
    return raw.ReverseV2(tensor, integers(axis))


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Each sequence of a batch with its first `seq_lengths` steps backwards."""
    if seq_axis is None:
        raise TypeError("reverse_sequence needs a seq_axis")
    return raw.ReverseSequence(input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis or 0)


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """The elements moved along axes; those that leave one end come in at the other."""
    return raw.Roll(input, integers(shift), integers(axis))


def space_to_batch_nd(
    input: Any, block_shape: Any, paddings: Any, name: str | None = None
) -> Tensor:
    """Pad the spatial axes, and move each position within a block to a batch of its own."""
    return raw.SpaceToBatchND(input, block_shape, paddings)


def batch_to_space(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """The inverse of `space_to_batch`. One integer stands for a square block."""
    return raw.BatchToSpaceND(
        input, [block_shape] * 2 if is_integer(block_shape) else block_shape, crops
    )


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The paddings that make blocks fit the sizes, and the crops that undo the extra ones."""
    sizes, block = cast_dense(input_shape, dtypes.int32), cast_dense(block_shape, dtypes.int32)
    block.shape.assert_has_rank(1)
    sizes.shape.assert_is_compatible_with(block.shape)
    before = after = nothing = raw.ZerosLike(block)
    if base_paddings is not None:
        base = convert(base_paddings, dtypes.int32)
        base.shape.assert_is_compatible_with([block.shape[0], 2])
        before, after = base[:, 0], base[:, 1]
    extra = -(sizes + before + after) % block
    return raw.Pack([before, after + extra], axis=1), raw.Pack([nothing, extra], axis=1)


def extract_volume_patches(
    input: Any, ksizes: Any, strides: Any, padding: str, name: str | None = None
) -> Tensor:
    """Each window of a batch of volumes, flattened into the last axis."""
    return raw.ExtractVolumePatches(input, ksizes=ksizes, strides=strides, padding=padding)
