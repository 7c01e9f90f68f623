"""Turns an enclosed loop with known shapes into a _Scan, which native code can run.

Its count must follow from constants. Lists become tensors with a slice for each round, and work
that needs no earlier round, such as a recurrent cell's input projection, moves out of the loop.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.core.context import Context
from headrace._src.core.handlers import handled_by
from headrace._src.core.op import op
from headrace._src.core.registry import raw
from headrace._src.core.signature import Body
from headrace._src.core.spec import Shape, Spec
from headrace._src.graph.ir import Function, Node, Value, is_weight
from headrace._src.opkit.types import ANY
from headrace._src.passes.inlining import WHILE
from headrace._src.passes.loops import LIST_OPS, enclosed, is_enclosure
from headrace._src.passes.rewriter import Rewriter
from headrace._src.passes.rounds import Round, over_rounds, taken
from headrace._src.passes.scan_lists import Items, NoPlan, Written, last_rounds, require
from headrace._src.passes.surgery import dtypes_of

# Counts of rounds that are tried in turn. A plan has tables with an entry for each round.
_ROUND_LIMITS = 1 << 8, 1 << 14, 1 << 20


@op("input: Tin -> output: Tout", Tin=ANY.listed(), Tout=ANY.listed())
def _Scan(
    inputs: list[Array], *, body: Body, count: int, carried: int, sliced: int, context: Context
) -> list[Array]:
    """The first inputs are carried from round to round, and of the next each round gets a slice.

    The outputs are the carried values, and then the body's other results, stacked.
    """
    state, rows = inputs[:carried], []
    for index in range(count):
        context.remaining()
        slices = [each[index, ...] for each in inputs[carried : carried + sliced]]
        results = body(context, [*state, *slices, *inputs[carried + sliced :]])
        state = results[:carried]
        rows.append(results[carried:])
    return [*state, *map(np.stack, zip(*rows, strict=True))]


@_Scan.shape
def _scan_shape(inputs: list[Spec], *, body: Any, count: int, carried: int) -> list[Shape]:
    shapes = [value.static for value in body.results]
    return [*shapes[:carried], *((count, *shape) for shape in shapes[carried:])]


def _known(value: Value) -> Array:
    if value.constant is None:
        raise NoPlan
    return value.constant


def _count(value: Value) -> int:
    require(value.rank == 0)
    return int(_known(value))


def _element_shape(value: Value) -> Shape:
    sizes = _known(value)
    require(sizes.ndim == 1 or sizes.tolist() == -1)
    return tuple(None if size == -1 else size for size in sizes.tolist()) if sizes.ndim else None


@dataclasses.dataclass
class Compiler:
    """What making scans needs to know of the stages around it."""

    may_compile: Callable[[Node], bool]
    lowers: Callable[[Node], bool]
    finished: Callable[[Function], Function]  # Puts a body through the remaining stages.

    def rule(self, rewriter: Rewriter, node: Node) -> Any:
        if not is_enclosure(node):
            return None
        return _Walk(self, rewriter).through(node.attrs["f"], node.inputs)


class _Walk:
    """Copies nodes to a rewriter, with an `Items` in place of each list."""

    def __init__(self, compiler: Compiler, rewriter: Rewriter) -> None:
        self.compiler, self.rewriter = compiler, rewriter

    def through(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        values = dict(zip(function.parameters, arguments, strict=True))
        with handled_by(self.rewriter):
            for node in function.nodes:
                self.rewriter.name = node.name
                inputs = [values[value] for value in node.inputs]
                if node.op.name in WHILE:
                    results: Sequence[Any] = _Loop(self, node, inputs).results()
                elif node.op.name in LIST_OPS:
                    results = self._list_op(node.op.name, inputs, node.attrs)
                else:
                    require(all(isinstance(each, Value) for each in inputs))
                    results = self.rewriter.apply(node.op, inputs, node.attrs)
                values.update(zip(node.outputs, results, strict=True))
        return [values[value] for value in function.results]

    def _list_op(self, name: str, inputs: list[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        first, dtype = inputs[0], attrs.get("element_dtype") or attrs.get("dtype") or dtypes.int32
        match name:
            case "TensorListReserve":
                require(_count(inputs[1]) > 0)
                return [Items(dtype, _count(inputs[1]), _element_shape(first))]
            case "TensorListFromTensor":
                require(first.size and first.rank)
                return [Items(dtype, first.static[0], _element_shape(inputs[1])).filled(first)]
            case "TensorArrayV3":
                require(_count(first) > 0)
                made = Items(dtype, _count(first), attrs["element_shape"], is_array=True)
                made.clears = attrs["clear_after_read"]
                return made, self.rewriter.constant(np.zeros((), np.float32), dtypes.float32)
            case "TensorListLength" | "TensorArraySizeV3":
                return [self.rewriter.constant(np.array(first.length, np.int32), dtypes.int32)]
            case "TensorArrayScatterV3":
                require(_known(inputs[1]).tolist() == list(range(first.length)))
                first.filled(inputs[2])
                return [inputs[3]]
            case "TensorListStack":
                require(attrs["num_elements"] in (-1, first.length))
                return [first.read(np.arange(first.length), dtype, _element_shape(inputs[1]))]
            case "TensorArrayGatherV3":
                require((indices := _known(inputs[1])).ndim == 1)
                return [taken(first.read(indices, dtype, attrs["element_shape"]), indices)]
            case "TensorListGetItem" | "TensorArrayReadV3":
                return [self.item(first, inputs[1], dtype)]
        changed = self.write(first, inputs[1], inputs[2])
        return [inputs[3] if first.is_array else changed]

    def item(self, items: Items, index: Value, dtype: DType) -> Value:
        place = np.array(_count(index))
        return raw.GatherV2(items.read(place, dtype), place, 0)

    def write(self, items: Items, index: Value, item: Value) -> Any:
        raise NoPlan


class _Loop(_Walk):
    """One While, whose body this copies to a `Round`."""

    def __init__(self, outer: _Walk, node: Node, inputs: list[Any]) -> None:
        self.outer, self.node, self.inputs = outer, node, inputs
        self.body: Function = node.attrs["body"]
        self.steps = {at: step for at in range(len(inputs)) if (step := self._step(at)) is not None}
        self.count = self._rounds()
        self.round = Round(outer.rewriter, self.count)
        self.written: dict[Items, Written] = {}
        super().__init__(outer.compiler, self.round)

    def _step(self, position: int) -> int | None:
        """What each round adds to the variable, if it is a counter."""
        start, result = self.inputs[position], self.body.results[position]
        if not isinstance(start, Value) or start.constant is None or start.rank:
            return None
        if not start.dtype.is_integer or result.op not in ("Add", "AddV2", "Sub"):
            return None
        counter, step = result.inputs
        if counter is not self.body.parameters[position] or step.constant is None or step.rank:
            return None
        return int(step.constant) * (-1 if result.op == "Sub" else 1)

    def _counted(self, position: int, count: int) -> Array:
        start = self.inputs[position].constant
        return (start + self.steps[position] * np.arange(count)).astype(start.dtype)

    def _is_fixed(self, position: int) -> bool:
        return self.body.results[position] is self.body.parameters[position]

    def _rounds(self) -> int:
        test = Rewriter({}, self.outer.rewriter.expands)
        arguments, counters = [], {}
        for position, value in enumerate(self.inputs):
            if isinstance(value, Value) and self._is_fixed(position) and value.constant is not None:
                arguments.append(test.constant(value.constant, value.dtype))
                continue
            spec = value if isinstance(value, Value) else self.body.parameters[position]
            arguments.append(test.parameter(Spec(spec.dtype, spec.shape)))
            if position in self.steps:
                counters[arguments[-1]] = position
        (goes_on,) = test.inline(self.node.attrs["cond"], arguments)
        require(goes_on.dtype is dtypes.bool_)
        for limit in _ROUND_LIMITS:
            known = {value: self._counted(at, limit) for value, at in counters.items()}
            answers = over_rounds(goes_on, known, limit)
            if answers is None or not answers[0]:
                break
            if not answers.all():
                return int(answers.argmin())
        raise NoPlan

    def _reaches(self, items: Items) -> bool:
        """Whether the list was made just outside this loop, and not outside an enclosing one."""
        is_further = isinstance(self.outer, _Loop) and items in self.outer.inputs
        return items in self.inputs and not is_further

    def _indices(self, index: Value) -> Array:
        if (indices := over_rounds(index, self.round.known, self.count)) is None:
            raise NoPlan
        return indices

    def item(self, items: Items, index: Value, dtype: DType) -> Value:
        require(self._reaches(items))
        indices = self._indices(index)
        with handled_by(self.outer.rewriter):
            whole = taken(items.read(indices, dtype), indices)
        return self.round.slice_of(whole)

    def write(self, items: Items, index: Value, item: Value) -> Any:
        require(self._reaches(items) and items.tensor is None and item.size)
        written = Written(items, self._indices(index), item)
        # Two variables may start as one empty list, but an array is written once.
        require(not items.is_array or self.written.setdefault(items, written) is written)
        return written

    def _list_op(self, name: str, inputs: list[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        require(name.endswith(("Item", "ReadV3", "WriteV3")) and isinstance(inputs[0], Items))
        return super()._list_op(name, inputs, attrs)

    def results(self) -> list[Any]:
        inner, inputs = self.round, self.inputs
        arguments: list[Any] = []
        carried = []
        for position, value in enumerate(inputs):
            if position in self.steps:
                arguments.append(inner.counter(self._counted(position, self.count), value.dtype))
            elif isinstance(value, Items):
                arguments.append(value)
            elif self._is_fixed(position):
                arguments.append(inner.fixed(value))
            else:
                require(value.size)
                carried.append(position)
                arguments.append(inner.parameter(Spec(value.dtype, value.shape)))
        after = self.through(enclosed(self.body, self.compiler.may_compile), arguments)
        require(all(after[at].shape == inputs[at].shape for at in carried))
        writes = [*self.written.values(), *(each for each in after if isinstance(each, Written))]
        states = [after[at] for at in carried]
        # Keras keeps a cell's last output by writing one place again and again.
        is_last = [each.items.length == 1 and each.item in states for each in writes]
        stacked = [each.item for each, last in zip(writes, is_last, strict=True) if not last]
        outputs = self._scan({arguments[at]: inputs[at] for at in carried}, states + stacked)

        results = list(inputs)
        for at in self.steps:
            final = np.array(self._counted(at, self.count + 1)[-1])
            results[at] = self.outer.rewriter.constant(final, inputs[at].dtype)
        for at, value in zip(carried, outputs, strict=False):
            results[at] = value
        filled, stacks = {}, iter(outputs[len(carried) :])
        for each, last in zip(writes, is_last, strict=True):
            rounds = last_rounds(each)
            if last:
                tensor = raw.Reshape(outputs[states.index(each.item)], (1, *each.item.static))
            else:
                tensor = taken(next(stacks), rounds)
            filled[each] = each.items.filled(tensor)
        for at, (value, result) in enumerate(zip(inputs, after, strict=True)):
            if isinstance(value, Items) and result is not value:
                require(isinstance(result, Written) and self._goes_round(at))
                results[at] = filled[result]
        return results

    def _goes_round(self, position: int) -> bool:
        """Whether a list comes back to its own variable, and nothing but its write used it."""
        parameter, result = self.body.parameters[position], self.body.results[position]
        uses = [*self.body.results, *(value for node in self.body.nodes for value in node.inputs)]
        return result.inputs[:1] == [parameter] and uses.count(parameter) == 1

    def _scan(self, starts: dict[Value, Value], results: list[Value]) -> list[Value]:
        inner = self.round
        used = {v for node in inner.finish("", results).pruned().nodes for v in node.inputs}
        sliced, fixed = (
            {value: outer for value, outer in table.items() if value in used or value in results}
            for table in (inner.slices, inner.constants)
        )
        body = Function(self.body.name, [*starts, *sliced, *fixed], inner.nodes, results).pruned()
        body = self.compiler.finished(body)
        require(all(is_weight(n.outputs[0]) or self.compiler.lowers(n) for n in body.nodes))
        inputs = [*starts.values(), *sliced.values(), *fixed.values()]
        require(results and all(value.size for value in (*inputs, *body.results)))
        attrs = {"body": body, "count": self.count, "carried": len(starts), "sliced": len(sliced)}
        attrs |= {"Tin": dtypes_of(inputs), "Tout": dtypes_of(results)}
        self.outer.rewriter.name = self.node.name
        return list(self.outer.rewriter.keep(_Scan, inputs, _Scan.complete(attrs)))
