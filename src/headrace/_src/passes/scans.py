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
from headrace._src.passes.counting import counted, passes_through
from headrace._src.passes.inlining import WHILE
from headrace._src.passes.loops import enclosed, is_enclosure, is_list_op
from headrace._src.passes.rewriter import Rewriter
from headrace._src.passes.rounds import Round, over_rounds, taken
from headrace._src.passes.scan_lists import Items, NoPlan, Popped, Written, last_rounds, require
from headrace._src.passes.scan_sums import totals_of
from headrace._src.passes.surgery import dtypes_of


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
                    require(all(isinstance(each, Value | Items) for each in inputs))
                    results: Sequence[Any] = _Loop(self, node, inputs).results()
                elif is_list_op(node):
                    is_flat = all(isinstance(each, Value) for each in inputs[1:])
                    require(is_flat or node.op.name == "AddN")  # No list may hold lists.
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
            case "EmptyTensorList":
                require(_count(inputs[1]) < 0)
                return [Items(dtype, 0, _element_shape(first))]
            case "ZerosLike":
                require(isinstance(first, Items))
                zeros = first.unset()
                zeros = zeros if first.tensor is None else zeros.filled(raw.ZerosLike(first.tensor))
                return [dataclasses.replace(zeros, is_zero=True)]
            case "AddN" | "TensorListPushBack" | "TensorListPopBack":
                raise NoPlan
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
        self.count, self.counters = counted(node, inputs, outer.rewriter.expands)
        self.round = Round(outer.rewriter, self.count)
        self.written: dict[Items, Written] = {}
        self.reads: list[tuple[Items, Array]] = []
        self.own: set[Items] = set()  # The lists that a round makes.
        self.popped: list[Popped] = []
        super().__init__(outer.compiler, self.round)

    def _reaches(self, items: Items) -> bool:
        """Whether the list was made just outside this loop, and not outside an enclosing one."""
        is_further = isinstance(self.outer, _Loop) and items in self.outer.inputs
        return items in self.inputs and not is_further

    def _indices(self, index: Value) -> Array:
        if (indices := over_rounds(index, self.round.known, self.count)) is None:
            raise NoPlan
        return indices

    def item(self, items: Items, index: Value, dtype: DType) -> Value:
        return self._items(items, self._indices(index), dtype)

    def _items(self, items: Items, indices: Array, dtype: DType) -> Value:
        require(self._reaches(items))
        self.reads.append((items, indices))
        with handled_by(self.outer.rewriter):
            whole = taken(items.read(indices, dtype), indices)
        return self.round.slice_of(whole) if items.same is None else self.round.fixed(items.same)

    def write(self, items: Items, index: Value, item: Value) -> Any:
        require(item.size and (items in self.own or self._reaches(items)))
        if not items.is_array:
            return Written(
                items.unset(), self._indices(index), item, None if items in self.own else items
            )
        # Two variables may start as one empty list, but an array is written once.
        require(items.tensor is None and items not in self.written)
        self.written[items] = Written(items, self._indices(index), item, items)
        return self.written[items]

    def _list_op(self, name: str, inputs: list[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        first = inputs[0]
        if name == "TensorListReserve":
            self.own.update(made := super()._list_op(name, inputs, attrs))
            return made
        if name == "AddN":
            return [self._added(inputs)]
        require(isinstance(first, Items))
        match name:
            case "TensorListPushBack":
                require(self._reaches(first) and not first.length)
                return [Written(first.unset(self.count), np.arange(self.count), inputs[1], first)]
            case "TensorListPopBack":
                require(self._reaches(first) and first.length == self.count)
                self.popped.append(rest := Popped(first))
                if first.same is not None and first.same.dtype is attrs["element_dtype"]:
                    return rest, self.round.fixed(first.same)
                indices = np.arange(self.count)[::-1]
                return rest, self._items(first, indices, attrs["element_dtype"])
        require(name.endswith(("Item", "Length", "ReadV3", "WriteV3")))
        return super()._list_op(name, inputs, attrs)

    def _added(self, terms: list[Any]) -> Written:
        """The gradient of reads: lists with one item each, added to a list that starts as zeros."""
        require(all(isinstance(each, Items | Written) for each in terms))
        parts = [each for each in terms if isinstance(each, Written)]
        sources = [each for each in terms if isinstance(each, Items)]
        require(parts and len(sources) <= 1 and all(each.source is None for each in parts))
        require(all(each.is_zero and self._reaches(each) for each in sources))
        first = parts[0]
        require(len(np.unique(first.indices)) == self.count)
        require(all(each.length == first.items.length for each in sources))
        for each in parts:
            require(np.array_equal(each.indices, first.indices))
            require(each.items.length == first.items.length and each.item.shape == first.item.shape)
        item = raw.AddN([each.item for each in parts])
        return Written(first.items, first.indices, item, sources[0] if sources else None)

    def results(self) -> list[Any]:
        inner, inputs = self.round, self.inputs
        arguments: list[Any] = []
        carried = []
        for position, value in enumerate(inputs):
            if position in self.counters:
                arguments.append(inner.counter(self.counters[position][:-1], value.dtype))
            elif isinstance(value, Items):
                arguments.append(value)
            elif passes_through(self.body, position):
                arguments.append(inner.fixed(value))
            else:
                require(value.size)
                carried.append(position)
                arguments.append(inner.parameter(Spec(value.dtype, value.shape)))
        after = self.through(enclosed(self.body, self.compiler.may_compile), arguments)
        require(all(after[at].shape == inputs[at].shape for at in carried))
        # A round that drops what its pop leaves takes the same item as the round before.
        require(set(after).issuperset(self.popped))
        writes = [*self.written.values(), *(each for each in after if isinstance(each, Written))]
        writes = list(dict.fromkeys(writes))
        following = {arguments[at]: after[at] for at in carried}
        totals = totals_of(inner, following, [each.item for each in writes])
        kept = [at for at in carried if arguments[at] not in totals]
        states = [after[at] for at in kept]
        # Keras keeps a cell's last output by writing one place again and again.
        lasts = {each for each in writes if each.items.length == 1 and each.item in set(states)}
        needs = [each.item for each in writes if each not in lasts]
        needs += [value for terms in totals.values() for each in terms for value in each.needs]
        stacked = [value for value in dict.fromkeys(needs) if not self.round.is_from_outside(value)]
        outputs = self._scan({arguments[at]: inputs[at] for at in kept}, states + stacked)
        stacks = dict(zip(stacked, outputs[len(kept) :], strict=True))
        stacks |= {value: self._stack(value) for value in needs if value not in stacks}

        results = list(inputs)
        for at, values in self.counters.items():
            results[at] = self.outer.rewriter.constant(np.array(values[-1]), inputs[at].dtype)
        for at, value in zip(kept, outputs, strict=False):
            results[at] = value
        for at in carried:
            for each in totals.get(arguments[at], ()):
                results[at] += each.make(*map(stacks.__getitem__, each.needs))
        finals = dict(zip(states, outputs, strict=False))
        filled = {
            each: self._filled(each, finals[each.item] if each in lasts else None, stacks)
            for each in writes
        }
        for at, (value, result) in enumerate(zip(inputs, after, strict=True)):
            if isinstance(value, Items) and (result is not value or not self._keeps(at)):
                require(isinstance(result, Written | Popped) and self._goes_round(at, result))
                results[at] = filled[result] if isinstance(result, Written) else value.unset(0)
        return results

    def _stack(self, value: Value) -> Value:
        """All rounds' values of one that is known before the loop."""
        outside = self.round.outside(value)
        if value in self.round.slices:
            return outside
        return raw.BroadcastTo(outside, (self.count, *value.static))

    def _filled(self, written: Written, last: Value | None, stacks: dict[Value, Value]) -> Items:
        item, rounds = written.item, last_rounds(written)
        same = self.round.outside(item) if self.round.is_fixed(item) else None
        if same is not None and not item.size:  # Such as the shape of a scalar.
            return dataclasses.replace(written.items, same=same)
        tensor = (
            taken(stacks[item], rounds) if last is None else raw.Reshape(last, (1, *item.static))
        )
        filled = written.items.filled(tensor)
        filled.same = same
        return filled

    def _keeps(self, position: int) -> bool:
        """Whether a list that comes out of the body as it went in is its own variable's."""
        return self.inputs[position].is_array or passes_through(self.body, position)

    def _goes_round(self, position: int, result: Written | Popped) -> bool:
        """Whether a list comes back to its own variable, and no round sees another's change."""
        parameter, made = self.body.parameters[position], self.body.results[position]
        users = [node for node in self.body.nodes if parameter in set(node.inputs)]
        if parameter in set(self.body.results) or made.node not in users:
            return False
        if result.source is not self.inputs[position]:
            return False
        if len(users) == 1:
            return True
        # A gradient reads an item, and then clears it.
        if isinstance(result, Popped) or len(np.unique(result.indices)) < self.count:
            return False
        reads = (indices for items, indices in self.reads if items is result.source)
        is_own = all(np.array_equal(indices, result.indices) for indices in reads)
        return is_own and all(x is made.node or x.op.name == "TensorListGetItem" for x in users)

    def _scan(self, starts: dict[Value, Value], results: list[Value]) -> list[Value]:
        if not results:
            return []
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
        require(all(value.size for value in (*inputs, *body.results)))
        attrs = {"body": body, "count": self.count, "carried": len(starts), "sliced": len(sliced)}
        attrs |= {"Tin": dtypes_of(inputs), "Tout": dtypes_of(results)}
        self.outer.rewriter.name = self.node.name
        return list(self.outer.rewriter.keep(_Scan, inputs, _Scan.complete(attrs)))
