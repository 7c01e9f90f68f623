"""Steps for the row and window kernels."""

import math
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.core.weights import Weight
from headrace._src.jit.kernels.expression import Expression, Operand
from headrace._src.jit.kernels.rows import LONG_ROW, RowKernel
from headrace._src.jit.kernels.transpose import TransposeKernel
from headrace._src.jit.kernels.window import Slide, WindowKernel
from headrace._src.jit.memory import aligned_copy
from headrace._src.jit.steps import Fused, Steps, as_output, describe_operand, operand_name
from headrace._src.jit.views import Axes, View, merged, merged_together, offsets

LEAST_SPREAD = 4096  # Elements.
_LONG_SUM = 1024
_SHORT_ROW = 64  # Vectors.
_ROW_COST = 6
_LONG_CHAIN, _WAIT = 20, 2
_LONGEST_TILING = 1 << 16
_MOST_SLIDING_TAPS, _MOST_SLIDING_STEP = 7, 2


class _Grid:
    """Equally shaped views as lines of rows of columns. See `kernels/grid.py`."""

    def __init__(self, steps: Steps, views: dict[str, View], keeps_columns: bool) -> None:
        self.steps = steps
        axes = [view.axes or [(1, 0)] for view in views.values()]
        if not keeps_columns:
            axes = merged_together(*axes)
        rows = merged_together(*(each[:-1] for each in axes))
        self.columns, self.line_rows = axes[0][-1][0], rows[0][-1][0]
        self.lines = math.prod(size for size, _ in rows[0][:-1])
        self.arguments: dict[str, Any] = {"columns": self.columns, "line rows": self.line_rows}
        self.operands: list[Operand] = []
        for (name, view), own, own_rows in zip(views.items(), axes, rows, strict=True):
            self.operands.append(describe_operand(name, view, own_rows, own[-1], self.arguments))
            self.arguments[f"{name} lines"] = steps.table(own_rows[:-1])
            self.arguments[f"{name} row stride"] = own_rows[-1][1]
        self.operands[-1] = as_output(self.operands[-1])

    def add(
        self,
        kernel: Any,
        cost: int,
        block: int = 1,
        width: int = 1,
        splits_columns: bool = True,
        work: int = 0,
    ) -> None:
        """Add the step. It works on `block` rows of `width` vectors, and `cost` is that of one."""
        lanes, cost = self.steps.target.lanes * width, cost * width
        vectors = -(-self.columns // lanes)
        line_blocks = -(-self.line_rows // block)
        blocks = self.lines * line_blocks
        cost *= blocks * block * vectors
        wanted = self.steps.wanted_tasks(cost)
        task_blocks = -(-blocks // wanted)
        task_vectors = -(-vectors // -(-wanted // blocks)) if splits_columns else vectors
        column_tasks = -(-vectors // task_vectors)
        self.arguments |= {
            "blocks": blocks,
            "line blocks": line_blocks,
            "task blocks": task_blocks,
            "task columns": task_vectors * lanes,
            "column tasks": column_tasks,
        }
        self.steps.add(kernel, self.arguments, -(-blocks // task_blocks) * column_tasks, cost, work)


def _named(fused: Fused) -> dict[str, View]:
    return {operand_name(number): view for number, view in enumerate(fused.views)}


def add_rows(
    steps: Steps, fused: Fused, reduces: bool = False, reduces_output: bool = False
) -> None:
    lanes = steps.target.lanes
    if not reduces and not fused.arguments:
        views = _with_spread_operands(steps, _with_tiled_weights(fused.views, lanes))
        fused.views = _with_best_axis_last(views, lanes, fused.cost)
    grid = _Grid(steps, _named(fused), keeps_columns=reduces)
    grid.arguments |= fused.arguments
    expression = Expression(tuple(fused.instructions), tuple(grid.operands))
    slow = sum(operand.layout == "strided" for operand in grid.operands) * lanes
    cost = (fused.cost + slow) * (3 if reduces else 2)
    # Long chains of arithmetic wait for their own results, unless several run side by side.
    vectors, width, rows = -(-grid.columns // lanes), 1, 1
    may_overlap, most = not slow, steps.target.registers // 8
    if may_overlap and reduces and vectors <= _SHORT_ROW and grid.line_rows >= 2 * most:
        rows = most
    elif may_overlap and fused.cost > _LONG_CHAIN:
        width = min(range(most, 0, -1), key=lambda w: -(-vectors // w) * (w + _WAIT))
        width = most if vectors > 8 * most else width
    is_whole, is_long = grid.columns % (lanes * width) == 0, reduces and grid.columns > LONG_ROW
    kernel = RowKernel(expression, width, is_whole, reduces_output, is_long, rows)
    grid.add(kernel, cost, rows, width, splits_columns=not reduces)


def _with_tiled_weights(views: list[View], lanes: int) -> list[View]:
    """With few channels, weights repeat along the axis before, so that the two can be one."""
    shape = views[-1].shape
    if len(shape) < 2 or not 1 < shape[-1] < lanes or not 2 * lanes < shape[-2] < _LONGEST_TILING:
        return views
    count, channels = shape[-2:]

    def tiled(view: View) -> View:
        if not view.buffer.weight or view.motions or any(view.strides[:-1]) or not view.strides[-1]:
            return view
        places = view.offset + view.strides[-1] * (np.arange(count * channels) % channels)
        key = "tiled", view.offset, view.strides[-1], count, channels
        weight = Weight.derived(
            key, lambda array: aligned_copy(array.take(places)), view.buffer.weight
        )
        return View.fresh(view.buffer.dtype, shape[-2:], weight=weight).broadcast(shape)

    return list(map(tiled, views))


def _filled(columns: int, lanes: int) -> float:
    return columns / (-(-columns // lanes) * lanes)


def _with_spread_operands(steps: Steps, views: list[View]) -> list[View]:
    """Small operands that keep short rows apart, such as a group's mean, are first written out."""
    axes = merged_together(*(view.axes for view in views))
    sizes = [size for size, _ in axes[0]]
    if len(sizes) < 3 or sizes[-1] > 4 * steps.target.lanes or math.prod(sizes) < LEAST_SPREAD:
        return views
    lanes, pair = steps.target.lanes, sizes[-2:]
    if _filled(sizes[-1], lanes) > 0.8 * _filled(math.prod(pair), lanes):
        return views
    apart = [at for at, own in enumerate(axes) if own[-2][1] != math.prod(own[-1])]
    shapes = {at: [size if stride else 1 for size, stride in axes[at][:-2]] + pair for at in apart}
    if any(16 * math.prod(shape) > math.prod(sizes) for shape in shapes.values()):
        return views
    spread = [view.with_axes(own) for view, own in zip(views, axes, strict=True)]
    for at, shape in shapes.items():
        spread[at] = dense_copy(steps, spread[at].sliced(list(map(range, shape)))).broadcast(sizes)
    return spread


def _with_best_axis_last(views: list[View], lanes: int, cost: int) -> list[View]:
    """Where the last axis fills little of a vector, gathering lanes along another may be faster."""
    axes = merged_together(*(view.axes for view in views))
    sizes = [size for size, _ in axes[0]]
    if 4 * sizes[-1] > lanes:
        return views

    def time(axis: int) -> float:
        strides = [abs(own[axis][1]) for own in axes if own[axis][1] not in (0, 1)]
        moves = sum(lanes * (1 if stride < 16 else 3) for stride in strides)
        return (-(-sizes[axis] // lanes) * (cost + moves) + _ROW_COST) / sizes[axis]

    best = min(reversed(range(len(sizes))), key=time)
    order = [*(axis for axis in range(len(sizes)) if axis != best), best]
    return [view.with_axes(own).transposed(order) for view, own in zip(views, axes, strict=True)]


def add_copy(steps: Steps, source: View, destination: View) -> None:
    lanes = steps.target.lanes
    theirs, ours = merged_together(source.axes, destination.axes)
    rows = [at for at, (size, stride) in enumerate(theirs[:-1]) if stride == 1 and size >= lanes]
    if not rows or ours[-1][0] < lanes or ours[-1][1] != 1 or source.buffer.dtype.size != 4:
        add_rows(steps, Fused.copy(source, destination))
        return
    (at, *_), (columns, across) = rows, theirs[-1]
    height, down = ours[at]
    tops = np.minimum(np.arange(0, height, lanes), height - lanes)

    def strips(axes: Axes) -> Array:
        starts = offsets([*axes[:at], *axes[at + 1 : -1]])
        return np.add.outer(starts, tops * axes[at][1]).astype(np.int32)

    arguments: dict[str, Any] = {"source": source, "result": destination, "columns": columns}
    arguments |= {"source strips": strips(theirs), "result strips": strips(ours)}
    count = arguments["source strips"].size
    cost = 8 * count * columns
    each = -(-count // steps.wanted_tasks(cost))
    arguments |= {
        "strips": count,
        "task strips": each,
        "source stride": across,
        "result stride": down,
    }
    steps.add(TransposeKernel(), arguments, -(-count // each), cost)


def dense_copy(steps: Steps, source: View) -> View:
    copy = View.fresh(source.buffer.dtype, source.shape)
    add_copy(steps, source, copy)
    return copy


def add_window(
    steps: Steps,
    fused: Fused,
    source: View,
    taps: Axes,
    reduction: str,
    weights: View | None = None,
) -> None:
    """`source` views each output's first tap. `weights` is dense, with a row for each tap."""
    grid = _Grid(steps, {"source": source} | _named(fused), keeps_columns=weights is not None)
    *runs, (run_taps, tap_stride) = merged(taps)
    count = math.prod(size for size, _ in taps)
    grid.arguments |= {
        "run offsets": steps.table(runs),
        "runs": count // run_taps,
        "run taps": run_taps,
        "tap stride": tap_stride,
        "filter": weights,
    }
    block = min(
        (size for size in (7, 4, 1) if size <= grid.line_rows),
        # A block's cost is its rows', plus about two for the filter, the loop and the latency.
        key=lambda size: -(-grid.line_rows // size) * (size + 2),
    )
    slide, row_stride = None, grid.arguments["source row stride"]
    if row_stride > 0 and tap_stride > 0 and run_taps <= _MOST_SLIDING_TAPS:
        unit = grid.arguments["unit stride"] = math.gcd(row_stride, tap_stride)
        if max(row_stride, tap_stride) <= _MOST_SLIDING_STEP * unit:
            slide = Slide(run_taps, row_stride // unit, tap_stride // unit)
    is_sum = (
        reduction in ("Sum", "Mean") and weights is None and source.buffer.dtype is dtypes.float32
    )
    kernel = WindowKernel(
        grid.operands[0],
        reduction,
        weights is not None,
        is_sum and count > _LONG_SUM,
        block,
        slide if block > 1 else None,
        grid.columns % steps.target.lanes == 0,
        Expression(tuple(fused.instructions), tuple(grid.operands[1:])),
    )
    work = count * math.prod(source.shape) if weights else 0
    grid.add(kernel, 2 * count + fused.cost, block, work=work)
