"""Steps for a 3x3 convolution by Winograd's method, and the judgement of when that is faster."""

import contextlib
import functools
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.core.weights import Weight
from headrace._src.graph.ir import Node, is_weight, weight_of
from headrace._src.jit.kernels import winograd
from headrace._src.jit.kernels.expression import Expression, Instruction
from headrace._src.jit.product_steps import Product, Sizes, add_product
from headrace._src.jit.steps import Fused, Steps, as_output, describe_operand, operand_name
from headrace._src.jit.views import View

# Costs, in vector multiplies.
_WEIGHT_COST = 26  # Of a vector that comes from main memory.
_TRANSFORM_COST = 14  # Of a vector on its way into or out of the products.
LEAST_GAIN = 1.2
LEAST_CHANNELS = 16
# Tiles in one round, if its thread works alone and if all threads work together.
_OWN_TILES, _COMMON_TILES = 24, 144


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def best_size(steps: Steps, node: Node) -> int | None:
    """The side of the output tile with which the convolution is fastest, or None for no tiles."""
    filters, attrs, lanes = node.inputs[1], node.attrs, steps.target.lanes
    *window, depth, columns = filters.static
    is_plain = window == [3, 3] and {*attrs["strides"], *attrs["dilations"]} == {1}
    is_plain = is_plain and node.inputs[0].static[-1] == depth and is_weight(filters)
    if not (steps.may_reorder and is_plain and min(depth, columns) >= LEAST_CHANNELS):
        return None
    images, height, width, _ = node.outputs[0].static
    vectors = -(-columns // lanes)
    direct = 9 * depth * vectors * max(images * height * width, _WEIGHT_COST)
    costs: dict[int | None, float] = {None: direct / LEAST_GAIN}
    for size in winograd.POINTS:
        if size <= min(height, width):
            tiles = images * -(-height // size) * -(-width // size)
            products = depth * vectors * max(tiles + 2, _WEIGHT_COST)
            transforms = _TRANSFORM_COST * tiles * (-(-depth // lanes) + vectors)
            costs[size] = (size + 2) ** 2 * (products + transforms)
    return min(costs, key=costs.__getitem__)


def _counts(filters: Array) -> bool:
    """Whether a filter counts or averages. Such sums get compared, so a zero must stay exact."""
    is_whole, is_level = (filters == filters.round()).all(), (filters == filters[0, 0, 0]).all()
    return bool(is_whole or is_level)


def _transformed(size: int, columns: int, filters: Array) -> Array:
    # One channel tells nearly all trained filters apart. A plan does not know a variable's values,
    # so NaN fails its runs, which are then repeated with plain sums.
    if _counts(filters[:, :, :1]) and _counts(filters) and filters.any():
        filters = np.full_like(filters, np.nan)
    if spare := columns - filters.shape[-1]:
        filters = np.pad(filters, [(0, 0), (0, 0), (0, 0), (0, spare)])
    return winograd.filter_matrix(size) @ filters.reshape(9, -1)


def _tile_table(shape: tuple[int, ...], size: int) -> Array:
    """A last tile that would stick out moves back."""
    wanted = np.arange(0, shape[1], size)[:, None], np.arange(0, shape[2], size)
    top, left = np.minimum(wanted[0], shape[1] - size), np.minimum(wanted[1], shape[2] - size)
    fields = np.arange(shape[0])[:, None, None], top, left, wanted[0] - top, wanted[1] - left
    return np.stack(np.broadcast_arrays(*fields), -1).reshape(-1, len(fields)).astype(np.int32)


def add_winograd(steps: Steps, node: Node, fused: Fused, source: View, size: int) -> None:
    """Rounds of a few tiles go through all three stages, so what lies between stays in cache."""
    depth, columns = node.inputs[1].static[2:]
    table = _tile_table(node.outputs[0].static, size)
    # A thread that works alone reads all the weights in each round, but shares no tiles.
    is_alone = depth * columns <= 2 * _OWN_TILES * (depth + columns)
    is_alone = is_alone and len(table) >= _OWN_TILES * steps.threads
    rounds = -(-len(table) // (_OWN_TILES if is_alone else _COMMON_TILES))
    tiles = -(-len(table) // rounds)
    table = table[np.minimum(np.arange(rounds * tiles), len(table) - 1)]
    lines = View.fresh(dtypes.int32, [table.size], weight=Weight.fixed(table))
    outside = [source, *fused.views]
    nesting = steps.side_by_side(rounds, outside) if is_alone else steps.loop(rounds)
    with nesting if rounds > 1 else contextlib.nullcontext() as nest:
        if nest:
            lines = lines.moving(nest, np.arange(rounds) * tiles * winograd.TILE_FIELDS)
        _add_stages(steps, node, fused, source, size, {"table": lines, "tiles": tiles})
    steps.has_reordered = True


def _add_stages(
    steps: Steps, node: Node, fused: Fused, source: View, size: int, common: dict[str, Any]
) -> None:
    depth, columns = node.inputs[1].static[2:]
    lanes, count, tiles = steps.target.lanes, (size + 2) ** 2, common["tiles"]

    def planes(channels: int) -> View:
        """An odd number of cache lines apart, so that they do not compete for one cache set."""
        row = _rounded_up(channels, lanes)
        plane = (_rounded_up(tiles * row, 16) // 16 | 1) * 16
        whole = View.fresh(dtypes.float32, [count * plane])
        return whole.with_axes([(count, plane), (tiles, row), (row, 1)])

    def add(kernel: Any, arguments: dict[str, Any], between: View, channels: int) -> None:
        cost = _TRANSFORM_COST * count * tiles * between.shape[2] // lanes
        task_tiles = -(-tiles // steps.wanted_tasks(cost))
        arguments |= common | {"planes": between, "columns": channels, "task tiles": task_tiles}
        arguments |= {"plane stride": between.strides[0], "tile stride": between.strides[1]}
        steps.add(kernel, arguments, -(-tiles // task_tiles), cost)

    before, after = planes(depth), planes(columns)
    add(
        winograd.WinogradInputKernel(size),
        {"source": source} | _steps_of("source", source),
        before,
        depth,
    )

    layout = size, after.shape[2]
    weights = Weight.derived(
        ("winograd", layout), functools.partial(_transformed, *layout), weight_of(node.inputs[1])
    )
    left = before.sliced([range(count), range(tiles), range(depth)])
    product = Product(Sizes(count, tiles, depth, after.shape[2]), left, weights)
    add_product(steps, product, Fused([Instruction("anchor", dtypes.float32)], [after]))

    arguments: dict[str, Any] = {}
    operands = []
    for number, view in enumerate(fused.views):
        name = operand_name(number)
        operands.append(describe_operand(name, view, view.axes[:3], view.axes[3], arguments))
        arguments |= _steps_of(name, view)
    operands[-1] = as_output(operands[-1])
    epilogue = Expression(tuple(fused.instructions), tuple(operands))
    add(
        winograd.WinogradOutputKernel(size, columns % lanes == 0, epilogue),
        arguments,
        after,
        columns,
    )


def _steps_of(name: str, view: View) -> dict[str, Any]:
    pairs = zip(winograd.AXIS_NAMES, view.strides, strict=False)
    return {f"{name} {axis} step": stride for axis, stride in pairs}
