"""Moving blocks of pixels between the spatial axes and the batch or the channels."""

from collections.abc import Callable
from typing import Any

from headrace._src.api.idioms import known, size_at, vector
from headrace._src.api.nn.layouts import channels_first
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import static_value
from headrace._src.core.tensor import Tensor


def depth_to_space(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Spread each pixel's channels over a square of pixels."""
    return raw.DepthToSpace(input, block_size=block_size, data_format=data_format)


def space_to_depth(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Gather each square of pixels into the channels of one."""
    return raw.SpaceToDepth(input, block_size=block_size, data_format=data_format)


def space_to_batch(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    """Pad, and make each position within a block an entry of the batch."""
    return raw.SpaceToBatchND(input, block_shape, paddings)


def with_space_to_batch(
    input: Any,
    dilation_rate: Any,
    padding: Any,
    op: Callable[[Tensor, int, Any], Tensor],
    filter_shape: Any = None,
    spatial_dims: Any = None,
    data_format: str | None = None,
) -> Tensor:
    """Dilate `op(input, spatial rank, padding)` by running it on interleaved subgrids."""
    x, given = convert(input), vector(dilation_rate)
    if given.ndim != 1 or given.shape[0] is None:
        raise ValueError(f"dilation_rate must be a vector of known length, got {given.shape}")
    count, array = len(given), static_value(given)
    rates = list(given) if array is None else array.tolist()
    first = 1 + channels_first(data_format)
    axes = list(range(first, first + count) if spatial_dims is None else map(int, spatial_dims))
    if len(axes) != count or axes != sorted(set(axes)) or axes[0] < 1:
        raise ValueError(f"spatial_dims must be {count} rising positive axes, got {axes}")
    if array is not None and min(rates) < 1:
        raise ValueError(f"dilation_rate must be positive, got {rates}")
    if array is not None and max(rates) == 1:
        return op(x, count, padding)
    block: list[Any] = [1] * axes[-1]
    widths: list[list[Any]] = [[0, 0] for _ in block]
    crops: list[list[Any]] = [[0, 0] for _ in block]
    for index, (axis, rate) in enumerate(zip(axes, rates, strict=True)):
        if isinstance(padding, list | tuple):
            before, after = padding[axis]
        elif padding == "SAME" and filter_shape is not None:
            reach = (known(filter_shape[index]) - 1) * rate
            before, after = reach // 2, reach - reach // 2
        elif padding == "VALID":
            before = after = 0
        else:
            raise ValueError(f"padding must be 'VALID', or 'SAME' with filter_shape: {padding!r}")
        spare = -(size_at(x, axis) + before + after) % rate
        block[axis - 1], widths[axis - 1] = rate, [before, after + spare]
        crops[axis - 1] = [0, spare]
    result = op(raw.SpaceToBatchND(x, vector(block), vector(widths)), count, "VALID")
    return raw.BatchToSpaceND(result, vector(block), vector(crops))
