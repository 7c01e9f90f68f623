"""Steps for a reduction over axes other than the last alone."""

import math

from headrace._src.graph.ir import Node
from headrace._src.jit.grid_steps import add_window
from headrace._src.jit.kernels.expression import Instruction
from headrace._src.jit.steps import Fused, Steps
from headrace._src.jit.views import View, merged

LEAST_SPLIT = 16 * 1024  # Elements. A smaller reduction is over before a second step has begun.
_FEWEST_TAPS, _MOST_PARTS = 6, 64


def add_reduction(steps: Steps, node: Node, fused: Fused, source: View) -> None:
    reduced = {axis % len(source.shape) for axis in node.inputs[1].known_ints() or ()}
    if math.prod(source.shape) >= LEAST_SPLIT:
        source = _partly_reduced(steps, node.op.name, source, reduced)
    taps = [each for axis, each in enumerate(source.axes) if axis in reduced]
    if node.attrs["keep_dims"]:
        kept = [(1, 0) if axis in reduced else each for axis, each in enumerate(source.axes)]
    else:
        kept = [each for axis, each in enumerate(source.axes) if axis not in reduced]
    add_window(steps, fused, source.with_axes(kept), taps, node.op.name)


def _partly_reduced(steps: Steps, reduction: str, source: View, reduced: set[int]) -> View:
    """With few results, totals of parts come first: they fill vectors, registers and threads."""
    long = [axis for axis, size in enumerate(source.shape) if size > 1]
    last_kept = max((axis for axis in long if axis not in reduced), default=0)
    outer = [axis for axis in long if axis in reduced and axis < last_kept]
    if not outer:
        return source
    axes, at, lanes = source.axes, outer[-1], steps.target.lanes
    *runs, (count, stride) = merged([axes[axis] for axis in outer])
    head = [(1, 0) if axis in outer else axes[axis] for axis in range(at)]
    tail = axes[at + 1 :]
    width = math.prod(size for size, _ in tail)

    def divisors(number: int) -> list[int]:
        most = min(number // _FEWEST_TAPS, _MOST_PARTS)
        return [1, *(each for each in range(2, most + 1) if number % each == 0)]

    across = 1
    if merged(tail) == [(width, 1)] and stride == width < 2 * lanes:
        across = min(divisors(count), key=lambda n: -(-n * width // lanes) / n + n / 400)
    down = 1
    if math.prod(size for size, _ in head) < 4 * steps.threads or across > 1:
        down = min(divisors(count // across), key=lambda n: abs(math.log(n / 7 / steps.threads)))
    if down == across == 1 and long[-1] not in reduced:
        return source
    taps = count // (down * across)
    first = source.with_axes([*head, (down, stride * taps * across), (across, stride), *tail])
    partial = View.fresh(source.buffer.dtype, first.shape)
    plain = Fused([Instruction("anchor", source.buffer.dtype)], [partial])
    add_window(steps, plain, first, [*runs, (taps, stride * across)], reduction)
    own = partial.axes
    return partial.with_axes([*own[:at], (down * across, own[at + 1][1]), *own[at + 2 :]])
