"""Gives each thread some rows of a loop's batch, to take through all of its rounds.

A round of a recurrent layer is too short for threads to meet in, but rows never meet at all.
"""

from collections.abc import Callable, Sequence

import numpy as np

from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Function, Node, Value, is_weight
from headrace._src.jit.grid_steps import add_copy
from headrace._src.jit.loop_steps import Lower, add_scan
from headrace._src.jit.slab_steps import Slab
from headrace._src.jit.slabs import PART, grown
from headrace._src.jit.steps import Steps
from headrace._src.jit.views import View

LEAST_WORK = 1_000_000  # Multiply-adds. Less is not worth a thread.
# In cycles: for threads to meet in a round, and to load a vector of weights from near and from far.
MEETING, _NEAR, _FAR = 5000, 2.2, 14


def add_loop(
    steps: Steps, node: Node, view_of: Callable[[Value], View], stacks: Sequence[View], lower: Lower
) -> list[View]:
    """As `add_scan`."""
    body, carried, sliced = (node.attrs[name] for name in ("body", "carried", "sliced"))
    inputs = list(map(view_of, node.inputs))
    if (found := _slab_of(steps, node)) is None:
        return add_scan(steps, node.attrs, inputs, stacks, lower)
    slab, result_axes = found
    inner = slab.function
    read = dict(zip(slab.inputs, zip(inner.parameters, slab.axes, strict=True), strict=True))
    for state, result in zip(body.parameters[:carried], inner.results, strict=False):
        read.setdefault(state, (Value(Spec(state.dtype, result.shape)), 0))
    views = dict(zip(body.parameters, inputs, strict=True))
    views |= {value: view_of(value) for value in read if value not in views}  # Weights, by rows.
    order, slices = [x for x in views if x in read], body.parameters[carried : carried + sliced]
    attrs = node.attrs | {
        "body": Function(inner.name, [read[x][0] for x in order], inner.nodes, inner.results),
        "sliced": sum(value in read for value in slices),
    }
    batch, rows = inputs[0].shape[0], inner.results[0].static[0]
    # The last part moves back to fit, and computes some rows again, to the same bits.
    starts = np.minimum(np.arange(0, batch, rows), batch - rows)
    finals = [View.fresh(view.buffer.dtype, view.shape) for view in inputs[:carried]]
    with steps.side_by_side(len(starts), [*inputs, *stacks, *finals]) as nest:

        def part(view: View, axis: int | None, has_rounds: bool = False) -> View:
            if axis is None:
                return view
            ranges = list(map(range, view.shape))
            ranges[axis + has_rounds] = range(rows)
            return view.sliced(ranges).moving(nest, starts * view.strides[axis + has_rounds])

        taken = [part(views[value], read[value][1], value in slices) for value in order]
        filled = [part(*pair, True) for pair in zip(stacks, result_axes[carried:], strict=True)]
        for state, final in zip(add_scan(steps, attrs, taken, filled, lower), finals, strict=True):
            add_copy(steps, state, part(final, 0))
    return finals


def _slab_of(steps: Steps, node: Node) -> tuple[Slab, list[int]] | None:
    """The body for one thread's rows, and the axis of the rows in each result, if that pays."""
    body, carried = node.attrs["body"], node.attrs["carried"]
    sizes = {value.static[:1] for value in body.parameters[:carried]}
    if len(sizes) != 1 or (size := sizes.pop()) in ((), (1,)) or steps.threads == 1:
        return None
    region = grown(body, [value for value in body.parameters if value.static[:1] == size])
    is_whole = all(each in region.nodes or is_weight(each.outputs[0]) for each in body.nodes)
    axes = [region.axes.get(value, PART) for value in body.results]
    is_whole = is_whole and all(value.node for value in body.results[:carried])
    if not is_whole or PART in region.axes.values() or PART in axes or any(axes[:carried]):
        return None
    batch, rows = size[0], -(-size[0] // steps.threads)
    if region.work * node.attrs["count"] < LEAST_WORK or not _pays(steps, body, batch, rows):
        return None
    region.rows, region.slabs = rows, 1
    slab = Slab(region, body.results)
    # An input that is cut in two ways would need two places in the loop.
    return (slab, axes) if len(set(slab.inputs)) == len(slab.inputs) else None


def _pays(steps: Steps, body: Function, batch: int, rows: int) -> bool:
    """The other way, each thread has all the rows but only some of the weights."""
    weights = sum(x.size or 0 for node in body.nodes for x in node.outputs if is_weight(x))
    cached = (800 if steps.target.has("avx512f") else 400) * 1024 // 4

    def cycles(weights: float, rows: int) -> float:
        return weights / steps.target.lanes * max(rows / 2, _NEAR if weights <= cached else _FAR)

    return cycles(weights, rows) < cycles(weights / steps.threads, batch) + MEETING + 200 * batch
