"""States each product and window op as views of its inputs, for the two kernels that run them."""

import math
from collections.abc import Callable, Sequence

from headrace._src.core.weights import Weight
from headrace._src.graph.ir import Node, Value, is_weight, weight_of
from headrace._src.jit.grid_steps import add_window, dense_copy
from headrace._src.jit.long_product_steps import add_any_product
from headrace._src.jit.narrow_steps import add_narrow, best_neighbours
from headrace._src.jit.product_steps import Product, Sizes
from headrace._src.jit.reduction_steps import add_reduction
from headrace._src.jit.steps import Fused, Steps
from headrace._src.jit.support import CONVOLUTIONS, POOLS, PRODUCTS, WINDOWS, product_terms
from headrace._src.jit.views import Axes, View, merged
from headrace._src.jit.winograd_steps import add_winograd, best_size

ViewOf = Callable[[Value], View]


def add_anchored(steps: Steps, node: Node, fused: Fused, view_of: ViewOf) -> None:
    if node.op.name in CONVOLUTIONS:
        _convolution(steps, node, fused, view_of)
    elif node.op.name in PRODUCTS:
        _contraction(steps, node, fused, view_of)
    elif node.op.name in WINDOWS:
        _window(steps, node, fused, view_of)
    else:
        add_reduction(steps, node, fused, view_of(node.inputs[0]))


def _positions_and_taps(node: Node, source: View, window: Sequence[int]) -> tuple[Axes, Axes]:
    """The spatial axes of the outputs' first taps, and those of the taps from there."""
    strides = source.strides[1:-1]
    steps = node.attrs["strides"][1:-1]
    gaps = node.attrs.get("dilations", (1,) * len(source.shape))[1:-1]
    sizes = node.outputs[0].static[1:-1]
    positions = [
        (n, step * stride if n > 1 else 0)
        for n, step, stride in zip(sizes, steps, strides, strict=True)
    ]
    taps = [
        (n, gap * stride if n > 1 else 0)
        for n, gap, stride in zip(window, gaps, strides, strict=True)
    ]
    return positions, taps


def _rearranged(value: Value, shape: Sequence[int], order: Sequence[int]) -> Weight:
    """A weight reshaped and then transposed."""
    layout = tuple(shape), tuple(order)
    return Weight.derived(
        ("rearranged", layout),
        lambda array: array.reshape(shape).transpose(order),
        weight_of(value),
    )


def _convolution(steps: Steps, node: Node, fused: Fused, view_of: ViewOf) -> None:
    source, filters = view_of(node.inputs[0]), node.inputs[1]
    if size := best_size(steps, node):
        source = source if source.strides[-1] == 1 else dense_copy(steps, source)
        add_winograd(steps, node, fused, source, size)
        return
    if count := best_neighbours(steps, node):
        add_narrow(steps, node, fused, source, count)
        return
    *window, depth, outputs = filters.static
    channels, channel_stride = source.axes[-1]
    groups = channels // depth
    positions, taps = _positions_and_taps(node, source, window)
    rows, summed = [source.axes[0], *positions], [*taps, (depth, channel_stride)]
    inner, columns = math.prod(window) * depth, outputs // groups

    def by_group(view: View, order: Sequence[int]) -> View:
        stride, axes = view.strides[-1], view.axes
        return view.with_axes(
            [(groups, columns * stride), *(axes[at] for at in order), (columns, stride)]
        )

    right: View | Weight
    row_order: Sequence[int] = range(len(rows))
    if is_weight(filters):
        right = _rearranged(filters, (inner, groups, columns), (1, 0, 2))
    else:
        # A filter's gradient convolves two transposed images. Follow memory, and copy neither.
        given = view_of(filters)
        row_order, order = _memory_order(rows), _memory_order(given.axes[:-1])
        rows, summed = [rows[at] for at in row_order], [summed[at] for at in order]
        right = by_group(given, order)
    left = source.with_axes([(groups, depth * channel_stride), *rows, *summed])
    fused.views = [by_group(view, row_order) for view in fused.views]
    sizes = Sizes(groups, math.prod(size for size, _ in rows), inner, columns)
    add_any_product(steps, Product(sizes, left, right), fused)


def _memory_order(axes: Axes) -> list[int]:
    return sorted(range(len(axes)), key=lambda at: -abs(axes[at][1]))


def _contraction(steps: Steps, node: Node, fused: Fused, view_of: ViewOf) -> None:
    """BatchMatMulV2 and Einsum. Axes go by label; those of size 1 are left out."""
    first, second = node.inputs
    terms = product_terms(node)
    values = first, second, node.outputs[0]
    sizes = [
        {label: size for label, size in zip(term, value.static, strict=True) if size > 1}
        for term, value in zip(terms, values, strict=True)
    ]
    size_of, result = sizes[0] | sizes[1], list(sizes[2])
    # Vectors run along the result's last axis, so the operand that has it goes on the right.
    left, right = (1, 0) if result and result[-1] not in sizes[1] else (0, 1)
    columns: list[object] = []
    for label in reversed(result):
        if label in sizes[left]:
            break
        columns.insert(0, label)
    rows = [label for label in result if label not in sizes[right]]
    batches = [label for label in result if label not in rows and label not in columns]
    inner = [label for label in sizes[left] if label not in result]

    def arranged(view: View, term: Sequence[object], labels: Sequence[object]) -> View:
        strides = {
            label: stride for label, (size, stride) in zip(term, view.axes, strict=True) if size > 1
        }
        return view.with_axes((size_of[label], strides.get(label, 0)) for label in labels)

    weights: View | Weight
    if is_weight(values[right]):
        own = list(sizes[right])
        order = [own.index(label) for label in (*batches, *inner, *columns)]
        weights = _rearranged(values[right], list(sizes[right].values()), order)
    else:
        weights = arranged(view_of(values[right]), terms[right], [*batches, *inner, *columns])
    if [*batches, *rows, *columns] != result:
        fused.views = [
            arranged(view, terms[2], [*batches, *rows, *columns]) for view in fused.views
        ]
    counts = (math.prod(map(size_of.__getitem__, part)) for part in (batches, rows, inner, columns))
    source = arranged(view_of(values[left]), terms[left], [*batches, *rows, *inner])
    add_any_product(steps, Product(Sizes(*counts), source, weights), fused)


def _window(steps: Steps, node: Node, fused: Fused, view_of: ViewOf) -> None:
    source = view_of(node.inputs[0])
    is_pool = node.op.name in POOLS
    window = node.attrs["ksize"][1:-1] if is_pool else node.inputs[1].static[:2]
    positions, taps = _positions_and_taps(node, source, window)
    first_taps = source.with_axes([source.axes[0], *positions, source.axes[-1]])
    if is_pool:
        add_window(steps, fused, first_taps, taps, POOLS[node.op.name])
        return
    weights = view_of(node.inputs[1])
    if merged(weights.axes) not in ([(math.prod(weights.shape), 1)], [(1, 0)]):
        weights = dense_copy(steps, weights)
    add_window(steps, fused, first_taps, taps, "Sum", weights)
