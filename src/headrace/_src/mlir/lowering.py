"""Walks a function with known shapes, computing what it can and emitting the rest.

Calls are inlined, composite ops are expanded, and state is passed along as values: the contents of
variables, and whether a check has failed. XLA has no errors, so a failed check only sets that flag.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes, limits
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import OpError, exhausted, invalid
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import current
from headrace._src.core.op import KERNEL_FAULTS, Op, check_sizes, with_attrs
from headrace._src.core.registry import raw
from headrace._src.core.signature import nest
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function, Node, has_dead_values, has_effect
from headrace._src.mlir.emitter import UNSIZED, Emitter, require_types
from headrace._src.mlir.terms import FROM_DATA, Mark, Refusal, Term, origins_of, refused
from headrace._src.mlir.text import ELEMENTS

FAILED = "failed"  # The key of the flag, in the state.
UPDATE = "(update)"  # The name of the rule for ops that trace their variables' new values.

_LARGEST_FOLDED = 4096  # Elements. XLA computes larger results, even from constants.
_LONGEST_SHAPE = 64  # Elements. A longer input is no shape, so no module depends on its values.
_HALF_PRECISION = (dtypes.float16, dtypes.bfloat16)

Results = Sequence[Term] | None


@dataclasses.dataclass(frozen=True)
class Rule:
    """Takes an op's inputs and attributes as an expansion does, and `op` and `result`, a Spec.

    It may emit operations and call other ops. It returns None to leave the op to its expansion.

    is_core:    it takes what the expansion leaves.
    is_dynamic: it can do without the values that the op's shape rule reads.
    is_narrow:  it gets half precision as it is, though the kernel computes in float32.
    """

    function: Callable[..., Any]
    is_core: bool = False
    is_dynamic: bool = False
    is_narrow: bool = False

    def __call__(self, op: Op, inputs: Sequence[Term], attrs: Any, specs: list[Spec]) -> Results:
        more = {"op": op, "result": specs[0] if specs else None}
        keywords = with_attrs(self.function, {**attrs, **more})
        found = self.function(*nest(op.signature.inputs, attrs, inputs), **keywords)
        return [found] if isinstance(found, Term) else found


RULES: dict[str, Rule] = {}
# These come first, and get every use of their op: with constants, lists and refusals as they are.
STRUCTURAL: dict[str, Rule] = {}


def rule(
    names: str, is_structural: bool = False, **options: bool
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        (STRUCTURAL if is_structural else RULES).update(
            dict.fromkeys(names.split(), Rule(function, **options))
        )
        return function

    return add


class Lowering(Emitter):
    """The handler of op calls while a function is lowered.

    `fixed` are the inputs, by position or as variables, whose values the module may count on.
    """

    def __init__(
        self, resources: Resources, fixed: frozenset[Hashable], holds_weights: bool
    ) -> None:
        super().__init__(holds_weights)
        self.resources, self.fixed = resources, fixed
        self.prefix = ""
        self.state: dict[Hashable, Term] = {}  # What has changed since the call began.
        self.initial: dict[Hashable, Term] = {FAILED: self.constant(np.array(False), dtypes.bool_)}
        self.seen: dict[VariableState, Any] = {}  # The value of each variable that was looked at.
        self.rounds_each_step = False
        self._count = 0

    @property
    def context(self) -> Context:
        return Context(self.resources, node=self.node_name)

    def given(self, source: Hashable, spec: Spec, may_fix: bool = True) -> Term:
        """The term for a parameter or a variable."""
        if spec.dtype not in ELEMENTS:
            return refused(spec, Refusal(f"there are no {spec.dtype.name} tensors there"))
        most = _LONGEST_SHAPE if spec.dtype.is_integer or spec.dtype.is_bool else 1
        is_small = may_fix and (spec.size or 0) <= most
        term = self.input(source, spec, frozenset([source]) if is_small else FROM_DATA)
        return term if spec.size else self._empty(spec)

    def _empty(self, spec: Spec) -> Term:
        return self.constant(np.zeros(spec.static, dtypes.numpy_dtype(spec.dtype)), spec.dtype)

    def value_of(self, key: Hashable) -> Term | None:
        """The state under this key, or None if there is none."""
        return self.state[key] if key in self.state else self.initial_value(key)

    def initial_value(self, key: Hashable) -> Term | None:
        if isinstance(key, VariableState) and key not in self.seen:
            shape = key.shape
            array = np.array(key.read()) if shape is not None and self.is_fixed(key) else None
            self.seen[key] = shape, array
            if array is not None:
                self.initial[key] = self.constant(array, key.dtype)
            elif shape is not None:
                self.initial[key] = self.given(key, Spec(key.dtype, shape))
        return self.initial.get(key)

    def is_fixed(self, variable: Hashable) -> bool:
        return variable in self.fixed or Mark.VARIABLES in self.fixed

    @contextlib.contextmanager
    def rounding_each_step(self) -> Iterator[None]:
        """Within this, XLA may not fuse a product with a sum, or reorder either."""
        outer, self.rounds_each_step = self.rounds_each_step, True
        try:
            yield
        finally:
            self.rounds_each_step = outer

    def fail_if(self, is_bad: Any) -> None:
        """Mark the call as failed if any element of a Boolean tensor is true."""
        if isinstance(is_bad, bool):
            is_bad = self.constant(np.array(is_bad), dtypes.bool_)
        if is_bad.rank:
            is_bad = raw.Any(is_bad, [*range(is_bad.rank)])
        if is_bad.usable().constant is None or is_bad.constant:
            self.state[FAILED] = self.state[FAILED] | is_bad if FAILED in self.state else is_bad

    def run(self, function: Function, arguments: Sequence[Term], prefix: str = "") -> list[Term]:
        """The function's results. Nodes are named as in the engine's own inlining."""
        if has_dead_values(function):
            raise Refusal("its TF1 branches do not nest, so they are no If or Case")
        terms = dict(zip(function.parameters, arguments, strict=True))
        outer = self.prefix, self.node_name
        self.prefix = prefix or self.prefix
        try:
            for node in function.pruned().nodes:
                outputs = self._run_node(node, [terms[value] for value in node.inputs])
                terms.update(zip(node.outputs, outputs, strict=True))
        finally:
            self.prefix, self.node_name = outer
        return [terms[value] for value in function.results]

    def _run_node(self, node: Node, inputs: list[Term]) -> Sequence[Term]:
        name = self.node_name = self.prefix + node.name if node.inputs else node.name
        self._count += 1
        if self._count > limits.NODE_COUNT:
            raise exhausted(f"the graph has over {limits.NODE_COUNT:,} nodes once it is inlined")
        try:
            return self.apply(node.op, inputs, node.attrs)
        except OpError as error:
            raise node.op.explain(error, inputs, node.attrs, name) from None
        except Refusal as refusal:
            located = refusal.at(node.op.name, name)
        if has_effect(node):
            raise located
        return [refused(spec, located) for spec in node.op.infer(inputs, node.attrs)]

    def apply(self, op: Op, inputs: Sequence[Term], attrs: dict[str, Any]) -> Sequence[Term]:
        specs = op.infer(inputs, attrs)
        first = STRUCTURAL.get(op.name) or (STRUCTURAL[UPDATE] if op.update_rule else None)
        if first and (results := first(op, inputs, attrs, specs)) is not None:
            return results
        is_pure = not (op.stateful or op.takes_context)
        if is_pure and specs and all(spec.constant is not None for spec in specs):
            return list(map(Term, specs))
        check_sizes(specs)
        is_known = is_pure and all(term.constant is not None for term in inputs)
        if is_known and all((each.size or 0) <= _LARGEST_FOLDED for each in (*inputs, *specs)):
            return self._folded(op, inputs, attrs)
        try:
            results = self._lowered(op, RULES.get(op.name), inputs, attrs, specs)
        except Refusal:
            if not is_known:
                raise
            return self._folded(op, inputs, attrs)
        for term, spec in zip(results, specs, strict=True):
            assert term.dtype is spec.dtype and spec.admits(term.static), (op, term, spec)
            term.partial = term.partial or spec.partial
            if term.name and not term.step[0]:
                term.step = op.name, inputs
        return results

    def _folded(self, op: Op, inputs: Sequence[Term], attrs: dict[str, Any]) -> list[Term]:
        try:
            arrays = op.run([term.known() for term in inputs], attrs, self.context)
        except KERNEL_FAULTS as fault:
            raise fault if isinstance(fault, OpError) else invalid(str(fault)) from None
        return list(map(self.constant, arrays, op.output_dtypes(attrs)))

    def _lowered(
        self, op: Op, found: Rule | None, inputs: Sequence[Term], attrs: Any, specs: list[Spec]
    ) -> Sequence[Term]:
        if found is None and op.expansion is None:
            if inputs and len(op.read_positions(attrs)) == len(inputs):  # It computes on shapes.
                origins = origins_of(inputs)
                raise next((x.refusal for x in inputs if x.refusal), Refusal(UNSIZED, origins))
            is_sized = all(spec.is_static for spec in specs) or op.stateful
            if not is_sized:  # Then the cause may lie further back.
                for term in inputs:
                    term.usable()
            raise Refusal("it has no lowering" if is_sized else UNSIZED)
        if not all(term.is_static for term in inputs):
            raise next(term.refusal for term in inputs if term.refusal and not term.is_static)
        if not (found and found.is_dynamic):
            for position in op.read_positions(attrs):
                inputs[position].known()
        if specs and not op.stateful and all(spec.size == 0 for spec in specs):
            return list(map(self._empty, specs))
        widens = op.widen and not (found and found.is_narrow)
        if widens and any(term.dtype in _HALF_PRECISION for term in inputs):
            return self._widened(op, inputs, attrs, specs)
        results = found(op, inputs, attrs, specs) if found and not found.is_core else None
        if results is None and op.expansion:
            results = _expanded(op, inputs, attrs, specs)
        if results is None and found and found.is_core:
            results = found(op, inputs, attrs, specs)
        if results is None:
            require_types([*inputs, *specs])
            raise Refusal("it has no lowering for these inputs and attributes")
        return results

    def _widened(self, op: Op, inputs: Sequence[Term], attrs: Any, specs: list[Spec]) -> list[Term]:
        """As the kernel does, compute in float32 and round once."""

        def wide(value: Any) -> Any:
            is_half = isinstance(value, DType) and value in _HALF_PRECISION
            return dtypes.float32 if is_half else value

        inputs = [raw.Cast(term, DstT=wide(term.dtype)) for term in inputs]
        results = self.apply(op, inputs, {name: wide(value) for name, value in attrs.items()})
        return [raw.Cast(term, DstT=x.dtype) for term, x in zip(results, specs, strict=True)]


def _expanded(op: Op, inputs: Sequence[Term], attrs: Any, specs: list[Spec]) -> Results:
    read = op.read_positions(attrs)
    for position in read:
        inputs[position].known()
    if any(x.size == 0 for position, x in enumerate([*inputs, *specs]) if position not in read):
        return None  # Expansions are not written for empty tensors.
    return op.expanded(inputs, attrs)


def active() -> Lowering:
    """The lowering that a rule was called by."""
    return current.handler
