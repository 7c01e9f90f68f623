"""The pipeline from a function to a callable.

    raise TF1 control flow -> inline, fold -> take variables for weights
    -> restate updates as arithmetic -> enclose loops -> partition

and then, for each compilable part and each set of input shapes:

    fold, expand, turn loops into scans, simplify -> fuse -> plan
"""

import functools
from collections.abc import Sequence

from headrace._src.base import settings
from headrace._src.base.dtypes import Array
from headrace._src.core.context import Context, Resources
from headrace._src.core.signature import Body
from headrace._src.core.variable import writes
from headrace._src.engine.hastening import attempt_for
from headrace._src.engine.recovering import recovering
from headrace._src.engine.specialiser import Specialiser, interpreted, is_worthwhile
from headrace._src.engine.updating import Updater
from headrace._src.engine.user_passes import after_passes
from headrace._src.executor.interpreter import body_of
from headrace._src.graph.ir import Function, Node, Value, has_dead_values
from headrace._src.jit import support
from headrace._src.passes import columns
from headrace._src.passes.loops import bounds, enclosed, is_enclosure
from headrace._src.passes.optimise import optimised
from headrace._src.passes.partition import partition, shape_arithmetic
from headrace._src.passes.updates import deferred


class Program:
    def __init__(
        self,
        function: Function,
        resources: Resources,
        mode: str | None = None,
        takes_passes: bool = True,
    ) -> None:
        self._source = after_passes(function) if takes_passes else function
        self._resources = resources
        self._mode = mode or settings.compile_mode()
        self._build()

    def _build(self) -> None:
        self._writes = writes.count
        function, shapes = optimised(self._source, self._resources)
        for node in function.nodes:
            if node.fault:
                raise node.fault
        if self._mode == "never":
            self._body = interpreted(function)
        else:
            self._body = _whole(function, self._resources, self._mode == "always")
        self.function, self._shapes = function, shapes

    def __call__(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        if self._writes != writes.count:
            self._writes = writes.count
            # Plans follow a variable's values by themselves, but not its shape.
            for variable, shape in self._shapes.items():
                if variable.array is None or variable.array.shape != shape:
                    self._build()
                    break
        return self._body(context, arguments)


def _whole(function: Function, resources: Resources, is_eager: bool) -> Body:
    """For the outermost function, a branch or a loop's body."""
    plain = functools.partial(_compiled, function, resources, is_eager)
    if (found := deferred(function, resources)) is None:
        return plain()
    body = _compiled(found.function, resources, is_eager)
    return Updater(found, recovering(function, found, body), plain).run


def _compiled(
    function: Function,
    resources: Resources,
    is_eager: bool,
    is_hopeful: bool = True,
    shapes: Sequence[int] = (),
) -> Body:
    """`shapes` are the positions of parameters that hold shapes.

    A hopeful part takes in loops and sparse columns. Where it gets no plan, it is cut up again.
    """
    guards: dict[Function, list[int]] = {}

    def bind(node: Node, inner: Function) -> Body:
        if inner not in guards and is_enclosure(node):
            return _compiled(inner, resources, is_eager, False)
        if inner not in guards:
            return _whole(inner, resources, is_eager)
        bets = bool(masks) and columns.has_bet(inner)
        if not (bets or any(map(is_enclosure, inner.nodes))):
            return Specialiser(inner, guards[inner], is_eager).run
        otherwise = functools.partial(_compiled, inner, resources, is_eager, False, guards[inner])
        return Specialiser(inner, guards[inner], is_eager, otherwise, bets).run

    attempts = functools.partial(attempt_for, is_eager)
    if has_dead_values(function):
        return body_of(function, bind, attempts)
    if is_hopeful:
        function = enclosed(function, support.may_compile)
    given = [function.parameters[position] for position in shapes]
    masks = columns.masks_to_bet_on(function) if is_hopeful else set()
    foreseen = functools.partial(columns.foreseen, masks)
    planned = shape_arithmetic(function, support.is_numeric, given, foreseen)
    # A bound that depends on data is computed first, so that each value of it can have a plan.
    loops = filter(is_enclosure, function.nodes if is_hopeful else ())
    awaited = {value for node in loops for value in bounds(node)} - planned
    planned |= awaited

    def note_guards(inner: Function, inputs: Sequence[Value]) -> None:
        guards[inner] = [position for position, value in enumerate(inputs) if value in planned]

    def is_native(node: Node) -> bool:
        if not awaited.isdisjoint(node.outputs):
            return False
        if is_enclosure(node):
            return is_hopeful and support.is_numeric(node)
        if not planned.isdisjoint(node.outputs):
            return True
        if masks and columns.is_lookup(node, planned):
            return support.is_numeric(node)
        read = [node.inputs[position] for position in node.op.read_positions(node.attrs)]
        is_planned = all(value.constant is not None or value in planned for value in read)
        return is_planned and support.may_compile(node) and bool(node.inputs)

    native = set(filter(is_native, function.nodes))
    worthwhile = functools.partial(is_worthwhile, is_eager)
    return body_of(partition(function, native, worthwhile, note_guards), bind, attempts)
