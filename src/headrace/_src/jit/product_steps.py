"""Steps for the product kernel: its register tile, packed weights, offset tables and tasks."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.core.weights import Weight
from headrace._src.jit.grid_steps import add_copy, dense_copy
from headrace._src.jit.kernels.expression import Expression
from headrace._src.jit.kernels.product import MOST_PACKED_BYTES, MOST_STASHED_TILES, ProductKernel
from headrace._src.jit.memory import aligned_zeros
from headrace._src.jit.steps import Fused, Steps, as_output, describe_operand, operand_name
from headrace._src.jit.target import Target
from headrace._src.jit.views import Axes, View, grouped_axes, offsets

_MOST_ROWS = 8  # Each row needs a general register for its address.
_UNROLL = 4
_FEWEST_PACKING_TILES = 8  # That use one copy of a block.
_TWO_WIDTHS = 1.04  # What a kernel must gain to be worth twice the code.
_BRIEF_INNER, _BRIEF_COST, _BRIEF_BYTES = 48, 16, 640 * 1024
_BATCH_COST = 2000  # Enough to outweigh the cost of starting a task.
_BLOCK_BYTES = 24 * 1024  # Of `right`, to stay in the first-level cache.
_CACHED_BYTES = 208 * 1024  # Of `left` in one task, to stay in the second-level cache.
_LONGEST_SUM = 8192  # One row needs no blocks for the cache, but a total would lose later terms.


class Sizes(NamedTuple):
    batches: int
    rows: int
    inner: int
    columns: int


class Product(NamedTuple):
    """For each batch, rows x inner times inner x columns. Each may be several axes of a view.

    `left` has the axes of batches, rows and inner; `right` those of batches, inner and columns.
    A weight for `right` is an array that reshapes to those three.
    """

    sizes: Sizes
    left: View
    right: View | Weight


def _most_rows(target: Target, vectors: int) -> int:
    return min((target.registers - vectors - 1) // vectors, _MOST_ROWS)


def _round_time(rows: int, vectors: int) -> float:
    """Of one round of the inner loop: its multiplies or their latency, and all the rest."""
    return max(rows * vectors, 8) + 0.6 * (rows + vectors + 4)


def _last_vectors(target: Target, columns: int, vectors: int) -> int:
    """The width of a narrower last panel, or 0 if that would save too little."""
    needed = -(-columns // target.lanes)
    panels, last = divmod(needed, vectors)
    return last if panels and (panels + 1) * vectors > _TWO_WIDTHS * (needed + 0.3) else 0


def _row_times(target: Target, columns: int) -> dict[int, float]:
    """For each width of tile, the time for one row and one element of the inner dimension."""
    times = {}
    for vectors in range(1, (4 if target.registers == 32 else 2) + 1):
        rows, panels = _most_rows(target, vectors), -(-columns // (vectors * target.lanes))
        last = _last_vectors(target, columns, vectors)
        whole = (panels - 1) * _round_time(rows, vectors)
        times[vectors] = (whole + _round_time(rows, last or vectors)) / rows
        times[vectors] *= _TWO_WIDTHS if last else 1
    return times


def row_time(target: Target, columns: int) -> float:
    return min(_row_times(target, columns).values())


def choose_tile(target: Target, rows: int, columns: int) -> tuple[int, int]:
    """Rows and vectors. The columns alone set the width, so batch sizes share one packing."""
    times = _row_times(target, columns)
    vectors = min(times, key=times.__getitem__)
    most = _most_rows(target, vectors)
    heights = sorted({1, 2, 4, most - 1, most})
    return min(heights, key=lambda each: -(-rows // each) * _round_time(each, vectors)), vectors


def _packed(batches: int, inner: int, columns: int, width: int, array: Array) -> Array:
    """Each panel contiguous, in the order in which the kernel reads it."""
    source = array.reshape(batches, inner, columns)
    panels, whole = -(-columns // width), columns // width
    packed = aligned_zeros(batches * panels * inner * width, array.dtype)
    by_column = packed.reshape(batches, panels, inner, width).transpose(0, 2, 1, 3)
    by_column[:, :, :whole] = source[..., : whole * width].reshape(batches, inner, whole, width)
    if whole < panels:
        by_column[:, :, whole, : columns - whole * width] = source[..., whole * width :]
    return packed


def _right_arguments(steps: Steps, product: Product, width: int) -> tuple[dict[str, Any], Axes]:
    """How the kernel reads `right`, and that operand's batch axes."""
    batches, _, inner, columns = product.sizes
    if isinstance(product.right, Weight):
        layout = batches, inner, columns, width
        weight = Weight.derived(
            ("packed", layout), functools.partial(_packed, *layout), product.right
        )
        batch_size = -(-columns // width) * inner * width
        view = View.fresh(dtypes.float32, [batches * batch_size], weight=weight)
        found = {"right": view, "right stride": width, "panel stride": inner * width}
        return found, [(batches, batch_size)]
    view = product.right
    groups = grouped_axes(view, batches, inner, columns)
    if not groups or len(groups[1]) > 1 or groups[2] not in ([(columns, 1)], [(1, 0)]):
        view = dense_copy(steps, view)
        groups = grouped_axes(view, batches, inner, columns)
    assert groups
    return {"right": view, "right stride": groups[1][0][1], "panel stride": width}, groups[0]


def add_product(steps: Steps, product: Product, fused: Fused) -> None:
    """The views in `fused` hold the result's elements in the order batches, rows, columns."""
    batches, rows, inner, columns = product.sizes
    height, vectors = choose_tile(steps.target, rows, columns)
    width = vectors * steps.target.lanes
    batch_tiles = -(-rows // height)

    def row_table(batch_axes: Axes, row_axes: Axes) -> Array:
        """The last row repeats to fill its tile, and is then computed and stored again.

        One more tile follows, for prefetching.
        """

        def make() -> Array:
            filled = offsets(row_axes)[np.minimum(np.arange(batch_tiles * height), rows - 1)]
            return np.append(np.add.outer(offsets(batch_axes), filled), [0] * height)

        return steps.shared_table((tuple(batch_axes), tuple(row_axes), height), make)

    arguments, right_batches = _right_arguments(steps, product, width)
    arguments["right tiles"] = steps.table([*right_batches, (batch_tiles, 0)])

    left = product.left
    groups = grouped_axes(left, batches, rows, inner)
    if not groups or (inner > 1 and groups[2][-1][1] <= 0):
        left = dense_copy(steps, left)
        groups = grouped_axes(left, batches, rows, inner)
    assert groups
    arguments |= {"left": left, "left rows": row_table(*groups[:2]), "columns": columns}
    # Narrow tiles have too few multiplies to hide the loop's own instructions.
    run_length, stride = groups[2][-1]
    may_unroll = vectors <= 2 < height and arguments["right stride"] == width
    unroll = _UNROLL if may_unroll and stride == 1 and run_length % _UNROLL == 0 else 1
    _add_runs(
        steps,
        arguments,
        groups[2],
        _LONGEST_SUM if height == 1 else _BLOCK_BYTES // (4 * width),
    )

    operands, destination = [], fused.views[-1]
    for number, view in enumerate(fused.views):
        groups = grouped_axes(view, batches, rows, columns)
        if not groups or len(groups[2]) > 1:
            is_result = number == len(fused.views) - 1
            view = (
                View.fresh(view.buffer.dtype, view.shape) if is_result else dense_copy(steps, view)
            )
            groups = grouped_axes(view, batches, rows, columns)
        assert groups
        name = operand_name(number)
        operands.append(
            describe_operand(name, view, groups[0] + groups[1], groups[2][0], arguments)
        )
        if operands[-1].moves:
            arguments[f"{name} rows"] = row_table(*groups[:2])
    operands[-1] = as_output(operands[-1])

    tiles, panels = batches * batch_tiles, -(-columns // width)
    cost = tiles * panels * height * vectors * (inner + 2 * fused.cost)
    if height == 1:
        cost *= 3  # Every weight is loaded for one multiply.
    # Neighbouring rows of a convolution overlap, so only about one run of each is new.
    row_bytes = 4 * run_length
    tasks = _divide(steps, arguments, product, (tiles, panels), height, row_bytes, cost)
    is_blocked = arguments["block runs"] < arguments["runs"]
    arguments["stash step"] = height * width if is_blocked else 0
    per_fetch = 4 * width * min(unroll, 2) / arguments["task tiles"]
    is_packed = isinstance(product.right, Weight)
    arguments["prefetch bytes"] = min(math.ceil(per_fetch), 64) if is_packed else 0
    epilogue = Expression(tuple(fused.instructions), tuple(operands))
    # Such a kernel fetches no rows ahead, so what it writes should be in the cache already.
    is_brief = inner <= _BRIEF_INNER and fused.cost <= _BRIEF_COST and not is_blocked and tiles > 16
    is_brief = is_brief and 4 * batches * rows * columns <= _BRIEF_BYTES * steps.threads
    last = _last_vectors(steps.target, columns, vectors)
    is_slow = fused.cost > _BRIEF_COST
    is_whole = columns % (steps.target.lanes if last else width) == 0
    kernel = ProductKernel(height, vectors, unroll, is_whole, is_brief, epilogue, last, is_slow)
    if not is_packed and stride == 1 and _is_worth_packing(arguments, batches, width):
        kernel = kernel._replace(packs=True)
        arguments["prefetch bytes"] = 4 * arguments["right stride"]
    steps.add(kernel, arguments, tasks, cost, math.prod(product.sizes))
    if view is not destination:
        add_copy(steps, view, destination)


def _is_worth_packing(arguments: dict[str, Any], batches: int, width: int) -> bool:
    stride, starts = arguments["right stride"], arguments["right runs"]
    if batches > 1 or stride < 2 * width or arguments["task tiles"] < _FEWEST_PACKING_TILES:
        return False
    edges = np.append(starts[: -1 : arguments["block runs"]], starts[-1])
    block_bytes = 4 * width * int(np.diff(edges).max()) // stride
    return _BLOCK_BYTES // 3 <= block_bytes <= MOST_PACKED_BYTES


def _add_runs(steps: Steps, arguments: dict[str, Any], inner: Axes, block: int) -> None:
    """Cut the inner axes into runs, and those into blocks of about `block` elements."""
    *outer, (length, stride) = inner
    stride, pieces = stride or 1, max(round(length / block), 1)
    piece = min(-(-length // (pieces * _UNROLL)) * _UNROLL, length)
    cuts, count = np.arange(0, length, piece), math.prod(size for size, _ in outer)
    right_stride = arguments["right stride"]

    def table(name: str, make: Callable[[], Array]) -> None:
        arguments[name] = steps.shared_table((name, tuple(inner), piece, right_stride), make)

    table("run starts", lambda: np.add.outer(offsets(outer), cuts * stride))
    table("run stops", lambda: np.add.outer(offsets(outer), np.append(cuts[1:], length) * stride))
    done = np.append(np.add.outer(np.arange(count) * length, cuts), count * length)
    table("right runs", lambda: done * right_stride)
    runs = count * len(cuts)
    blocks = min(max(round(count * length / block), 1), runs)
    arguments |= {"runs": runs, "block runs": -(-runs // blocks), "left stride": stride}


def _divide(
    steps: Steps,
    arguments: dict[str, Any],
    product: Product,
    counts: tuple[int, int],
    height: int,
    row_bytes: int,
    cost: int,
) -> int:
    """Split the tiles and panels into tasks, and give their number."""
    (tiles, panels), sizes = counts, product.sizes
    wanted = steps.wanted_tasks(cost)
    # Every processor with AVX-512 has a second-level cache of at least a megabyte.
    cached = _CACHED_BYTES * (2 if steps.target.has("avx512f") else 1)
    tile_parts = min(-(-tiles * height * row_bytes // cached), tiles)
    if arguments["block runs"] < arguments["runs"]:
        tile_parts = max(tile_parts, -(-tiles // MOST_STASHED_TILES))
    # A thread's tasks are neighbours, so each thread reads only its part of the larger operand.
    by_panels = sizes.batches == 1 and sizes.columns * sizes.inner > sizes.rows * row_bytes // 4
    # A weight's gradient is cut as the layer was, so that each thread updates the part it has read.
    if sizes.batches == 1 and arguments["left stride"] > 1:
        by_panels = by_panels or sizes.columns > sizes.inner
    by_panels = by_panels and panels >= steps.threads
    if by_panels:
        panel_parts = min(-(-wanted // tile_parts), panels)
        # Each task that shares a computed panel copies it for itself.
        enough = min(wanted, steps.threads * (4 if isinstance(product.right, Weight) else 2))
        tile_parts = max(tile_parts, min(-(-enough // panel_parts), tiles))
    else:
        tile_parts = min(max(tile_parts, wanted), tiles)
        panel_parts = min(-(-wanted // tile_parts), panels)
    task_tiles, task_panels = -(-tiles // tile_parts), -(-panels // panel_parts)
    batch_tiles = tiles // sizes.batches
    if sizes.batches > 1 and task_tiles >= batch_tiles / 2 and batch_tiles <= MOST_STASHED_TILES:
        # With one batch in a task, packed weights are read, and fetched ahead, in their order.
        is_large = cost // sizes.batches > _BATCH_COST
        task_tiles = batch_tiles * (1 if is_large else max(task_tiles // batch_tiles, 1))
    tile_parts, panel_parts = -(-tiles // task_tiles), -(-panels // task_panels)
    arguments |= {
        "tiles": tiles,
        "task tiles": task_tiles,
        "tiles parts": tile_parts,
        "tiles period": 1 if by_panels else panel_parts,
        "panels": panels,
        "task panels": task_panels,
        "panels parts": panel_parts,
        "panels period": tile_parts if by_panels else 1,
    }
    return tile_parts * panel_parts
