"""Steps for a convolution with too few output channels to fill a vector.

Several neighbouring outputs share one instead: they are the channels of a wider filter, in which
each has the real one at its own place, with zeros around. Those zeros would spread an infinity,
so a result that is not finite fails the run.
"""

import functools
import math

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.core.weights import Weight
from headrace._src.graph.ir import Node, is_weight, weight_of
from headrace._src.jit.grid_steps import add_rows
from headrace._src.jit.kernels.expression import Instruction
from headrace._src.jit.product_steps import Product, Sizes, add_product, row_time
from headrace._src.jit.steps import Fused, Steps
from headrace._src.jit.views import View

LEAST_SAVING = 100_000  # In vector instructions. Less is not worth more kernels.
_LEAST_GAIN = 1.3
_MOST_WEIGHTS = 1 << 17
_CHECKED = [Instruction("anchor", dtypes.float32), Instruction("finite", dtypes.float32, (0,))]


def best_neighbours(steps: Steps, node: Node) -> int | None:
    """How many outputs should share a row of the product, or None for one."""
    source, filters = node.inputs
    is_plain = filters.rank == 4 and is_weight(filters) and node.attrs["dilations"][2] == 1
    if not (steps.may_reorder and is_plain and source.static[3] == filters.static[2]):
        return None
    (height, width, depth, columns), step = filters.static, node.attrs["strides"][2]
    *lines, length, _ = node.outputs[0].static

    def inner(count: int) -> int:
        return height * (width + (count - 1) * step) * depth

    def cost(count: int) -> float:
        rows = math.prod(lines) * -(-length // count)
        return rows * (inner(count) + 10 * (count > 1)) * row_time(steps.target, count * columns)

    most = min(length, 3 * steps.target.lanes // columns) if columns < steps.target.lanes else 0
    counts = [n for n in range(2, most + 1) if inner(n) * n * columns <= _MOST_WEIGHTS]
    best = min(counts, key=cost, default=None)
    return best if best and cost(1) - _LEAST_GAIN * cost(best) > LEAST_SAVING else None


def _widened(count: int, step: int, filters: Array) -> Array:
    height, width, depth, columns = filters.shape
    wide = np.zeros((height, width + (count - 1) * step, depth, count, columns), filters.dtype)
    for number in range(count):
        wide[:, number * step : number * step + width, :, number] = filters
    return wide


def add_narrow(steps: Steps, node: Node, fused: Fused, source: View, count: int) -> None:
    filters, (_, down, across, _) = node.inputs[1], node.attrs["strides"]
    height, width, depth, columns = filters.static
    images, lines, length, _ = shape = node.outputs[0].static
    layout = count, across
    wide = Weight.derived(
        ("widened", layout), functools.partial(_widened, *layout), weight_of(filters)
    )
    image, row, pixel, channel = source.strides
    taps = [(height, row * node.attrs["dilations"][1]), (width + (count - 1) * across, pixel)]
    inner = math.prod(size for size, _ in taps) * depth
    sums = View.fresh(dtypes.float32, shape)
    # What is left at the end of a line is computed with the outputs before it.
    for start, groups in [(0, length // count), (length - count, 1)][: 2 if length % count else 1]:
        rows = [(images, image), (lines, down * row), (groups, count * across * pixel)]
        left = source.with_axes([*rows, *taps, (depth, channel)], start * across * pixel)
        spans = range(images), range(lines), range(start, start + groups * count), range(columns)
        sizes = Sizes(1, images * lines * groups, inner, count * columns)
        add_product(steps, Product(sizes, left, wide), Fused(_CHECKED, [sums.sliced(spans)]))
    load = Instruction("load", dtypes.float32, (len(fused.views) - 1,))
    instructions = [load if each.op == "anchor" else each for each in fused.instructions]
    add_rows(steps, Fused(instructions, [*fused.views[:-1], sums, fused.views[-1]]))
    steps.has_reordered = True
