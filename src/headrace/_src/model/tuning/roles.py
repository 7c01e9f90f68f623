"""Tells a network's weights from its other constants, by what each is used for."""

import collections
import enum
import re
from collections.abc import Iterator

from headrace._src.core.variable import VariableState
from headrace._src.graph.ir import Function, Node, Value, is_weight

_REARRANGING = re.compile(
    r"Reshape|Transpose|Cast|ExpandDims|Squeeze|(Strided)?Slice|SplitV?|Unpack|Tile|BroadcastTo"
    r"|Neg|ReverseV2|ConcatV2|Pack|ReadVariableOp|EnsureShape|PreventGradient"
)
_PRODUCTS = re.compile(
    r".*(MatMul|Conv[23]D|Conv2dNative|Einsum|LSTM|GRU|CudnnRNN).*|Conv|BiasAdd.*"
)
_STATISTIC_NAME = re.compile(r"(moving|running)_?(mean|var|average)|ExponentialMovingAverage", re.I)
# By op: the positions of the mean and the variance. Its other parameters are learnt.
_NORMALISATIONS = {"FusedBatchNorm": (3, 4), "BatchNormWithGlobalNormalization": (1, 2)}


class Role(enum.IntEnum):
    """Of all its uses, the highest counts."""

    OTHER = 0
    ELEMENTWISE = 1  # Added or multiplied in, as a bias is, but also a mask or a table of anchors.
    WEIGHT = 2
    STATISTIC = 3


class Roles:
    def __init__(self, function: Function) -> None:
        self._uses: dict[Value, list[tuple[Node, int]]] = collections.defaultdict(list)
        self._handles: dict[VariableState, list[Value]] = collections.defaultdict(list)
        self._fixed: set[Value] = set()  # What does not depend on the model's inputs.
        for node in function.walk():
            for position, value in enumerate(node.inputs):
                self._uses[value].append((node, position))
            if node.op.name == "_Resource":
                self._handles[node.attrs["target"]] += node.outputs
            if all(value in self._fixed or is_weight(value) for value in node.inputs):
                self._fixed.update(node.outputs)

    def of(self, state: VariableState) -> Role:
        if _STATISTIC_NAME.search(state.name):
            return Role.STATISTIC
        shape = () if state.array is None else state.array.shape
        uses = (use for handle in self._handles[state] for use in self._final_uses(handle))
        return max((self._role(*use, shape) for use in uses), default=Role.OTHER)

    def _final_uses(self, start: Value) -> Iterator[tuple[Node, int]]:
        """Past the ops that only rearrange it, and into branches and loops."""
        pending, seen = [start], set()
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            for node, position in self._uses[value]:
                is_rounding = node.op.name.startswith("FakeQuant") and position == 0
                if node.op.name == "IdentityN":
                    pending.append(node.outputs[position])
                elif is_rounding or _REARRANGING.fullmatch(node.op.name):
                    pending += node.outputs
                elif "cond" in node.attrs and _is_carried(node.attrs["body"], position):
                    continue  # It is only where a loop's state starts.
                elif inner := list(node.functions()):
                    offset = len(node.inputs) - len(inner[0].parameters)
                    pending += [
                        each.parameters[position - offset] for each in inner if position >= offset
                    ]
                else:
                    yield node, position

    def _role(self, node: Node, position: int, shape: tuple[int, ...]) -> Role:
        name = node.op.name
        for prefix, statistics in _NORMALISATIONS.items():
            if name.startswith(prefix):
                return Role.STATISTIC if position in statistics else Role.WEIGHT
        is_lookup = name.startswith(("Gather", "ResourceGather", "SparseSegment")) and position == 0
        if _PRODUCTS.fullmatch(name) or (is_lookup and len(shape) > 1):
            return Role.WEIGHT
        if self._is_statistic(node, position):
            return Role.STATISTIC
        if name not in ("Add", "AddV2", "Mul", "Sub") or not shape:
            return Role.OTHER
        if name.startswith("Add") and _PRODUCTS.fullmatch(node.inputs[1 - position].op or ""):
            return Role.WEIGHT
        return Role.ELEMENTWISE if max(shape) > 1 else Role.OTHER

    def _is_statistic(self, node: Node, position: int) -> bool:
        """A mean or a variance, in a normalisation that is spelt out in arithmetic."""
        name = node.op.name
        if name in ("Sqrt", "Rsqrt") or (name in ("Sub", "RealDiv") and position == 1):
            return True
        if not node.outputs or node.outputs[0] not in self._fixed:
            return False
        following = {(user.op.name, at) for user, at in self._final_uses(node.outputs[0])}
        if name in ("Add", "AddV2", "Maximum"):
            return bool(following & {("Sqrt", 0), ("Rsqrt", 0)})
        return name == "Mul" and following == {("Sub", 1)}


def _is_carried(body: Function, position: int) -> bool:
    return body.results[position] is not body.parameters[position]
