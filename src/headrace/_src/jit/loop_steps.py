"""Steps for a _Scan: its body's steps in a nest, with views that move from round to round."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.weights import Weight
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.jit.fusion import consumers_of, grouped
from headrace._src.jit.grid_steps import add_copy, dense_copy
from headrace._src.jit.kernels.product import ProductKernel
from headrace._src.jit.steps import Nest, Steps
from headrace._src.jit.support import VIEWS
from headrace._src.jit.views import View

LARGE_BYTES = 640 * 1024  # Of weights for each thread. Fewer stay in its cache anyway.

# Lowers a function on these inputs, and gives its results. Those named in the mapping should be
# written straight to their views.
Lower = Callable[[Function, Sequence[View], Mapping[Value, View]], list[View]]


def add_scan(
    steps: Steps,
    attrs: Mapping[str, Any],
    inputs: Sequence[View],
    stacks: Sequence[View],
    lower: Lower,
) -> list[View]:
    """Fills `stacks`, and gives the carried values after the last round."""
    body, count, carried, sliced = (attrs[k] for k in ("body", "count", "carried", "sliced"))
    states = [dense_copy(steps, view) for view in inputs[:carried]]
    # Or each round would transpose the same weights again.
    fixed = [dense_copy(steps, x) if x.is_transposed else x for x in inputs[carried + sliced :]]
    with steps.loop(count) as nest:

        def slice_of(view: View) -> View:
            return view.with_axes(view.axes[1:]).moving(nest, np.arange(count) * view.strides[0])

        slices, rows = (
            map(slice_of, inputs[carried : carried + sliced]),
            list(map(slice_of, stacks)),
        )
        homes = dict(zip(body.results[carried:], rows, strict=True))
        homes |= {body.results[at]: states[at] for at in _updated_in_place(body, carried)}
        results = lower(body, [*states, *slices, *fixed], homes)
        copies = [
            (result, home)
            for result, home in zip(results, [*states, *rows], strict=True)
            if not result.is_same(home)
        ]
        # A state that is about to be overwritten may be another one's next value.
        changing = {home.buffer for _, home in copies} & {state.buffer for state in states}
        copies = [(dense_copy(steps, a) if a.buffer in changing else a, b) for a, b in copies]
        for result, home in copies:
            add_copy(steps, result, home)
    _go_back_and_forth(nest, count, steps.threads)
    return states


def _go_back_and_forth(nest: Nest, count: int, threads: int) -> None:
    """Of weights that outgrow the cache, a round starts on those that the one before ended on."""
    for number, step in enumerate(nest.steps):
        if not isinstance(step.kernel, ProductKernel) or step.arguments["tiles parts"] > 1:
            continue
        if 4 * step.arguments["right"].buffer.size > LARGE_BYTES * threads:
            tasks = np.arange(step.tasks, dtype=np.int32)
            shares = np.split(tasks, step.tasks * np.arange(1, threads) // threads)
            orders = np.concatenate([tasks, *(share[::-1] for share in shares)])
            table = View.fresh(dtypes.int32, orders.shape, weight=Weight.fixed(orders))
            step.arguments["task order"] = table.moving(nest, np.arange(count) % 2 * step.tasks)
            nest.steps[number] = step._replace(kernel=step.kernel._replace(is_ordered=True))


def _updated_in_place(body: Function, carried: int) -> list[int]:
    """The states that one elementwise kernel can overwrite, since no later step reads them."""
    groups, places = grouped(body), {node: place for place, node in enumerate(body.nodes)}
    users = consumers_of(body)

    def is_read_before(value: Value, writer: Node, is_direct: bool) -> bool:
        for user in users[value]:
            if user is None:
                return False
            if user.op.name in VIEWS:
                if not is_read_before(user.outputs[0], writer, False):
                    return False
                continue
            step = groups[user].result.node if user in groups else user
            if not (is_direct if step is writer else step and places[step] < places[writer]):
                return False
        return True

    found = []
    for at, (state, result) in enumerate(
        zip(body.parameters[:carried], body.results, strict=False)
    ):
        group = groups.get(result.node) if result.node else None
        is_plain = group and not (group.anchor or group.reduces or group.gathers)
        is_once = body.results[:carried].count(result) == 1
        if result.node and is_plain and is_once and is_read_before(state, result.node, True):
            found.append(at)
    return found
