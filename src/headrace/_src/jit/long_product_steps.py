"""Steps for a product whose inner dimension is far the longest, as in a weight's gradient.

Its result has too few tiles to share out, and each task would read all of both operands. So each
thread multiplies its own part of the inner dimension, and the parts are then added.
"""

import numpy as np

from headrace._src.base import dtypes
from headrace._src.jit.grid_steps import add_window
from headrace._src.jit.kernels.expression import Instruction
from headrace._src.jit.product_steps import Product, add_product
from headrace._src.jit.steps import Fused, Steps
from headrace._src.jit.views import View, grouped_axes, offsets

SHORTEST_PART, LEAST_WORK = 512, 2_000_000
_MOST_PARTS = 32
_PARTS_SHARE = 4  # The operands must be this many times as large as all the parts' results.


def add_any_product(steps: Steps, product: Product, fused: Fused) -> None:
    """The number of parts follows from the shapes alone, so that sums do not depend on threads."""
    (batches, rows, inner, columns), _, right = product
    if batches == 1 and isinstance(right, View) and rows * inner * columns >= LEAST_WORK:
        affordable = inner * (rows + columns) / (_PARTS_SHARE * rows * columns)
        most = min(inner // SHORTEST_PART, int(affordable), _MOST_PARTS)
        # Even numbers first, since they are shared out more evenly.
        for parts in sorted(range(2, most + 1), key=lambda n: (n % 2, -n)):
            if inner % parts == 0 and _add_parts(steps, product, right, fused, parts):
                return
    add_product(steps, product, fused)


def _add_parts(steps: Steps, product: Product, right: View, fused: Fused, parts: int) -> bool:
    """False if the operands' axes cannot be cut so."""
    (_, rows, inner, columns), left, _ = product
    first = grouped_axes(left, rows, parts, inner // parts)
    second = grouped_axes(right, parts, inner // parts, columns)
    if not first or not second:
        return False
    totals = View.fresh(dtypes.float32, (parts, *fused.views[-1].shape))
    one = totals.with_axes(totals.axes[1:])
    is_alone = parts >= steps.threads
    outside = left, right, totals
    with steps.side_by_side(parts, outside) if is_alone else steps.loop(parts) as nest:
        part = Product(
            product.sizes._replace(inner=inner // parts),
            left.with_axes(first[0] + first[2]).moving(nest, offsets(first[1])),
            right.with_axes(second[1] + second[2]).moving(nest, offsets(second[0])),
        )
        home = one.moving(nest, np.arange(parts) * rows * columns)
        add_product(steps, part, Fused([Instruction("anchor", dtypes.float32)], [home]))
    add_window(steps, fused, one, totals.axes[:1], "Sum")
    return True
