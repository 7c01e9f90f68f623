"""An eager training loop records the same ops in every step, so its walk is worked out once.

The walk is traced, and from then on only its kernels run. They are those of the eager ops, in the
same order, so the gradients are the same to the last bit.
"""

import contextlib
import itertools
import operator
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from headrace._src.autodiff.recording import Entry, like_of
from headrace._src.autodiff.walk import walk
from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.base.errors import OpError
from headrace._src.core import eager
from headrace._src.core.static import Like
from headrace._src.core.tensor import Tensor
from headrace._src.graph.ir import Function, Node, Value
from headrace._src.graph.tracing import SymbolicTensor, Trace

WALKS_BEFORE_TRACING = 24  # That takes as long as it saves in about so many.
_MOST_ENTRIES, _MOST_WALKS = 4000, 32
_ON_HOST = {Tensor}

_flat = itertools.chain.from_iterable
_array_of, _shape_of, _identity_of = map(operator.attrgetter, ("_array", "shape", "_identity"))
_sightings: dict[int, int] = {}
_walks: dict[Any, "_Kernels | None"] = {}


def repeated_gradients(
    entries: Sequence[Entry], known: Set[int], targets: Sequence[Tensor], sources: Sequence[Tensor]
) -> list[Any] | None:
    """What `walk` gives with no seeds, or None if it has to be asked."""
    if not 0 < len(entries) <= _MOST_ENTRIES:
        return None
    inputs, outputs, rules, tensors, facts = zip(*entries, strict=True)
    kept = list(_flat(tensors))
    if not _ON_HOST.issuperset(map(type, (*kept, *targets))):
        return None
    arrays = list(map(_array_of, kept))
    identities = [*_flat(inputs), *_flat(outputs), *map(_identity_of, (*targets, *sources))]
    places = dict(zip(identities, itertools.count(), strict=False))
    wiring = tuple(map(places.__getitem__, identities)), tuple(map(known.__contains__, places))
    key = rules, wiring, facts, tuple(map(_shape_of, arrays)), tuple(map(like_of, targets))
    try:
        kernels = _walks[key]
    except KeyError:
        if not _is_due(hash(key)):
            return None
        if len(_walks) >= _MOST_WALKS:
            _walks.clear()
        kernels = _walks[key] = _traced(entries, known, targets, sources)
    try:
        return None if kernels is None else eager.thread.quietly(kernels.run, arrays)
    except eager.KERNEL_FAULTS:
        return None  # The walk raises the error that says where.


def _is_due(number: int) -> bool:
    if len(_sightings) >= eager.MOST_REMEMBERED:
        _sightings.clear()
    if (seen := _sightings.pop(number, 0)) < WALKS_BEFORE_TRACING:
        _sightings[number] = seen + 1
    return seen >= WALKS_BEFORE_TRACING


class _Unseen(SymbolicTensor):
    """A rule that looks at a value may choose other ops by it, so it cannot be traced."""

    __slots__ = ()

    @property
    def _static_value(self) -> Array:
        if self.value.constant is None:
            raise TypeError("the value changes from walk to walk")
        return self.value.constant


class _WalkTrace(Trace):
    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        return [_Unseen(each.value, self) for each in super().apply(op, inputs, attrs)]


def _traced(
    entries: Sequence[Entry], known: Set[int], targets: Sequence[Tensor], sources: Sequence[Tensor]
) -> "_Kernels | None":
    """None if the walk depends on more than its key says, or gives more than dense tensors."""
    trace, symbolic = _WalkTrace("walk"), []
    for inputs, outputs, rule, tensors, facts in entries:
        is_handle = any(type(fact) is Like and fact._tensor is not None for fact in facts)
        if is_handle or not getattr(rule, "is_built_in", True):
            return None
        parameters = [_Unseen(trace.parameter(x.dtype, x._dims).value, trace) for x in tensors]
        for position in getattr(rule, "reads", ()):
            parameters[position].value.constant = tensors[position]._array
        symbolic.append((inputs, outputs, rule, parameters, facts))
    with contextlib.suppress(OpError, ValueError, TypeError, NotImplementedError):
        with trace.active():
            found = walk(symbolic, known, targets, [None] * len(targets), sources)
        results = [each for each in found if each is not None]
        if all(type(each) is _Unseen for each in results):
            function = trace.finish(results, trace.captures()).pruned()
            if all(map(_is_fixed, function.nodes)):
                return _Kernels(function, len(trace.parameters), found)
    return None


def _is_fixed(node: Node) -> bool:
    """Whether one kernel, checked once, serves the node in every step."""
    op = node.op
    read = [node.inputs[position] for position in op.read_positions(node.attrs)]
    if op.stateful or op.takes_context or any(value.constant is None for value in read):
        return False
    # What a handle holds has a shape of its own, which no key has.
    return all(x.is_static and x.dtype._kind != "handle" for x in (*node.inputs, *node.outputs))


class _Kernels:
    """The function's first `count` parameters are the kept arrays. The others are constants."""

    def __init__(self, function: Function, count: int, found: Sequence[Any]) -> None:
        nodes = [node for node in function.nodes if any(x.constant is None for x in node.outputs)]
        made = [value for node in nodes for value in node.outputs]
        given = function.parameters[:count]
        used = [*_flat(node.inputs for node in nodes), *function.results]
        constants = list(dict.fromkeys(used).keys() - {*given, *made})
        slots = {value: slot for slot, value in enumerate((*given, *constants, *made))}
        self._constants = [value.constant for value in constants]
        self._results = [x if x is None else (slots[x.value], x.dtype) for x in found]
        last = {value: node for node in nodes for value in node.inputs}
        self._steps = []
        for node in nodes:
            attrs = node.attrs
            attrs = attrs if type(attrs) is eager.Attrs else eager.Attrs(node.op, attrs)
            kernel = eager.kernel_of(node.op, attrs, list(map(_stand_in, node.inputs)))
            ended = [x for x in node.inputs if last[x] is node and x not in function.results]
            taken, freed = ([slots[value] for value in each] for each in (node.inputs, ended))
            self._steps.append((kernel, taken, attrs.held, freed))

    def run(self, arrays: list[Array]) -> list[Any]:
        values: list[Any] = arrays + self._constants
        at = values.__getitem__
        for kernel, taken, held, freed in self._steps:
            result = kernel(*map(at, taken))
            if type(result) is np.ndarray and result.dtype is held:
                values.append(result)
            else:
                values += result if held is None else [eager.as_held(result, held)]
            for slot in freed:
                values[slot] = None
        return [each and Tensor(at(each[0]), each[1]) for each in self._results]


def _stand_in(value: Value) -> Array:
    """An array with all that a shape rule may look at."""
    if value.constant is not None:
        return value.constant
    return np.broadcast_to(np.zeros((), numpy_dtype(value.dtype)), value.static)
