"""The one driver of rewrites.

It copies a function node by node. Each node, and each that a rule traces in its place, is offered
to the rules, matched with an equal earlier node, and folded if its inputs allow. Stateful nodes
keep their order, so control edges are dropped.
"""

import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes, limits
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import exhausted
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import handled_by
from headrace._src.core.op import KERNEL_FAULTS, Op
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.weights import Weight, identity_of
from headrace._src.graph.ir import (
    Builder,
    Function,
    Node,
    Value,
    has_dead_values,
    is_weight,
    weight_of,
)

# A rule gets the rewriter and a node that is not in the function yet. It returns the values that
# replace the node's outputs (one may stand alone), or None.
Rule = Callable[["Rewriter", Node], Any]
Rules = Mapping[str, Sequence[Rule]]

_FOLD_AT_ONCE = 4096  # Elements. Larger results are folded lazily, as weights.
_FOLD_TEXT_AT_ONCE = 1 << 20  # Bytes. A short chain of joins can make a string of any length.
_FOLD_GROWTH = 1 << 18  # Elements that a folded result may have beyond its inputs'.
_DEEPEST_RULES = 40  # Rules that trace nodes for which rules fire, and so on.
_NO_STATE = Context(Resources())


def rule(table: dict[str, list[Rule]], *op_names: str) -> Callable[[Rule], Rule]:
    def add(function: Rule) -> Rule:
        for name in op_names:
            table.setdefault(name, []).append(function)
        return function

    return add


def joined(*tables: Rules) -> Rules:
    names = {name for table in tables for name in table}
    return {name: [each for table in tables for each in table.get(name, ())] for name in names}


def rewrite(
    function: Function,
    rules: Rules,
    specs: Sequence[Spec] | None = None,
    expands: Callable[[Node], bool] | None = None,
) -> Function:
    """The function after the rules, for parameters that fit `specs`."""
    rewriter = Rewriter(rules, expands)
    arguments = []
    for spec in specs or function.parameters:
        parameter = rewriter.parameter(Spec(spec.dtype, spec.shape))
        known = spec.constant
        arguments.append(parameter if known is None else rewriter.constant(known, spec.dtype))
    return rewriter.finished(function, arguments)


class Rewriter(Builder):
    def __init__(self, rules: Rules, expands: Callable[[Node], bool] | None = None) -> None:
        super().__init__()
        self.rules = rules
        self.expands = expands
        self.prefix = ""
        self._known: dict[Hashable, Sequence[Value]] = {}
        self._shared: set[Value] = set()
        self._depth = 0
        self._offered = 0

    def finished(self, function: Function, arguments: Sequence[Value]) -> Function:
        """The rewritten function, with `arguments` for the parameters of the old one."""
        return self.finish(function.name, self.inline(function, arguments)).pruned()

    def is_shared(self, value: Value) -> bool:
        """Whether several nodes use the value, so that rewriting one would not make it go."""
        return value in self._shared

    def inline(self, function: Function, arguments: Sequence[Value], prefix: str = "") -> Any:
        """Copy the function's nodes here, and give its results."""
        if has_dead_values(function):  # Its control edges matter, so it stays as it is.
            inputs = tuple(value.dtype for value in function.parameters)
            outputs = tuple(value.dtype for value in function.results)
            attrs = raw.PartitionedCall.complete({"f": function, "Tin": inputs, "Tout": outputs})
            return super().apply(raw.PartitionedCall, arguments, attrs)
        shared = _shared_values(function)
        values = dict(zip(function.parameters, arguments, strict=True))
        outer = self.name, self.prefix, self._depth
        self.prefix, self._depth = prefix or self.prefix, 0
        with handled_by(self):
            for node in function.nodes:
                # Nodes without inputs make resources, which go by the node's name.
                self.name = self.prefix + node.name if node.inputs else node.name
                results = self.apply(node.op, [values[value] for value in node.inputs], node.attrs)
                for old, new in zip(node.outputs, results, strict=True):
                    values[old] = new
                    if old in shared:
                        self._shared.add(new)
        self.name, self.prefix, self._depth = outer
        return [values[value] for value in function.results]

    def keep(self, op: Op, inputs: Sequence[Value], attrs: dict[str, Any]) -> Sequence[Value]:
        """Add a node without offering it to the rules."""
        return super().apply(op, inputs, attrs)

    def weight(self, weight: Weight, spec: Spec) -> Value:
        attrs = {"weight": weight, "shape": spec.shape, "dtype": spec.dtype}
        return self.apply(raw._Weight, [], attrs)[0]

    def apply(self, op: Op, inputs: Sequence[Value], attrs: dict[str, Any]) -> Sequence[Value]:
        self._offered += 1
        if self._offered > limits.NODE_COUNT:
            raise exhausted(
                f"the graph has over {limits.NODE_COUNT:,} nodes once calls are inlined"
            )
        if op.stateful or op.takes_context:
            return self._place(Node(op, inputs, attrs, self.name))
        key = op, _attrs_key(attrs), *inputs
        if key in self._known:
            self._shared.update(self._known[key] if inputs else ())
        else:
            node = Node(op, inputs, attrs, self.name)
            folded = None if node.fault or not inputs else self._fold(node)
            self._known[key] = folded or self._place(node)
        return self._known[key]

    def _place(self, node: Node) -> Sequence[Value]:
        if not node.fault and self._depth < _DEEPEST_RULES:
            self._depth += 1
            replacement = self._replacement(node)
            self._depth -= 1
            if replacement is not None:
                return [replacement] if isinstance(replacement, Value) else replacement
        self.nodes.append(node)
        return node.outputs

    def _replacement(self, node: Node) -> Any:
        for each in self.rules.get(node.op.name, ()):
            if (replacement := each(self, node)) is not None:
                return replacement
        if node.op.expansion and self.expands and self.expands(node):
            return node.op.expanded(node.inputs, node.attrs)
        return None

    def _fold(self, node: Node) -> Sequence[Value] | None:
        """Constants or weights for a stateless node's outputs, if its inputs allow."""
        known = [value.constant for value in node.outputs]
        if known and all(array is not None for array in known):
            return self._constants(node, known)
        if not all(map(is_weight, node.inputs)) or _has_handles(node.outputs):
            return None
        taken = sum(value.size or 0 for value in node.inputs)
        given = sum(value.size or 0 for value in node.outputs)
        arrays = [value.constant for value in node.inputs]
        is_small = max(taken, given) <= _FOLD_AT_ONCE and all(x is not None for x in arrays)
        if is_small and _text_bytes(node.inputs) <= _FOLD_TEXT_AT_ONCE:
            try:
                return self._constants(node, node.op.run(arrays, node.attrs, _NO_STATE))  # type: ignore[arg-type]
            except KERNEL_FAULTS:
                return None  # It fails when it runs, if it ever does.
        is_sized = all(value.is_static for value in node.outputs)
        if not is_sized or given > 4 * taken + _FOLD_GROWTH:
            return None
        operands = list(map(weight_of, node.inputs))
        # The recipe must not keep the node, and through it every array of the graph, alive.
        recipe = node.op, node.attrs, [Spec(v.dtype, v.shape) for v in node.inputs], node.name
        return [
            self.weight(
                Weight.derived(
                    (node.op, _attrs_key(node.attrs), value.index),
                    functools.partial(_compute, *recipe, value.index),
                    *operands,
                ),
                value,
            )
            for value in node.outputs
        ]

    def _constants(self, node: Node, arrays: Sequence[Any]) -> list[Value]:
        pairs = zip(arrays, node.outputs, strict=True)
        return [self.constant(array, value.dtype) for array, value in pairs]


def _text_bytes(constants: Sequence[Value]) -> int:
    texts: Any = (value.constant for value in constants if value.dtype.name == "string")
    return sum(len(each) for array in texts for each in array.flat)


def _compute(
    op: Op, attrs: dict[str, Any], specs: list[Spec], name: str, index: int, *arrays: Array
) -> Array:
    try:
        return op.run(arrays, attrs, _NO_STATE)[index]
    except KERNEL_FAULTS as fault:
        raise op.explain(fault, specs, attrs, name) from None


def _has_handles(values: Collection[Value]) -> bool:
    return any(value.dtype in _HANDLES for value in values)


_HANDLES: tuple[DType, ...] = (dtypes.resource, dtypes.variant)


def _attrs_key(attrs: Mapping[str, Any]) -> Hashable:
    return frozenset(
        (name, identity_of(value) if isinstance(value, np.ndarray) else value)
        for name, value in attrs.items()
    )


def _shared_values(function: Function) -> set[Value]:
    seen: set[Value] = set()
    shared = set()
    for value in [*function.results, *(v for node in function.nodes for v in set(node.inputs))]:
        if value in seen:
            shared.add(value)
        seen.add(value)
    return shared
