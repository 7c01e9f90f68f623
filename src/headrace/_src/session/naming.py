"""What the nodes of a graph are called.

The API's functions take `name` and do nothing with it, so that eager calls pay nothing for it. A
graph finds it for itself, in the frame of the call that the user's code made. The last node that
the call adds gets that name, and the others go below it. Which is the last shows only afterwards,
so nodes are named when the next call begins, or when someone asks.
"""

import re
from collections.abc import Iterable
from types import FrameType
from typing import Any

from headrace._src.graph.callers import NODE_NAME, name_given

_INNER_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*")


def _table(text: str) -> dict[str, str]:
    return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in text.split()}


# Without a name, a node is called after its op, except for these. First, Python's operators.
_OPERATORS = _table(
    """Add=add AddV2=add Sub=sub Mul=mul RealDiv=truediv FloorDiv=floordiv FloorMod=mod Pow=pow
    MatMul=matmul BatchMatMulV2=matmul LogicalAnd=and LogicalOr=or StridedSlice=strided_slice"""
)
_OPS = _table("AddV2=Add BatchMatMulV2=MatMul Transpose=transpose")
_FUNCTIONS = _table(
    """avg_pool2d=AvgPool2D batch_normalization=batchnorm boolean_mask clip_by_norm clip_by_value
    cond conv2d_transpose convolution depthwise_conv2d=depthwise div divide=truediv dropout einsum
    embedding_lookup eye fill=Fill relu_layer
    group=group_deps l2_normalize leaky_relu=LeakyRelu linspace map_fn=map max_pool=MaxPool2d
    max_pool2d=MaxPool2d moments norm normal=random_normal one_hot ones ones_like random_normal
    random_uniform range rank=Rank resize scan sigmoid_cross_entropy_with_logits=logistic_loss
    softmax_cross_entropy_with_logits sort tensordot=Tensordot truediv truncated_normal
    uniform=random_uniform while_loop=while xw_plus_b zeros zeros_like"""
)
# These functions take the name for a scope, and their result is a node inside it.
_INSIDE = _table(
    """cond=Identity dropout=SelectV2 einsum=Einsum embedding_lookup=Identity eye=diag
    linspace=Slice norm=Squeeze batch_normalization=add_1"""
)


def check_name(name: str, is_inner: bool = False) -> None:
    if not (_INNER_NAME if is_inner else NODE_NAME).fullmatch(name):
        raise ValueError(
            f"{name!r} is not a valid name: it may hold letters, digits and any of _ . / > -, "
            "and must begin with a letter, a digit or a dot"
        )


def is_valid(name: str) -> bool:
    return NODE_NAME.fullmatch(name) is not None


class TakenNames:
    """The names of nodes and scopes. Two that differ only in case count as one."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._counts

    def add(self, name: str) -> None:
        self._counts.setdefault(name.lower(), 1)

    def unique(self, stem: str, takes: bool = True) -> str:
        """`stem`, or if that is taken the first free of `stem_1`, `stem_2` and so on."""
        name, number = stem, self._counts.get(stem.lower(), 0)
        while name in self:
            name, number = f"{stem}_{number}", number + 1
        if takes:
            self._counts[stem.lower()] = number
            self._counts[name.lower()] = 1
        return name


class Call:
    """One call to the API, and the operations that it has added so far."""

    def __init__(self, frame: FrameType, scope: str) -> None:
        self.frame, self.scope = frame, scope
        self.operations: list[Any] = []
        self.checks: list[Any] = []
        self.holder: Any = None  # The operation that has the call's name, for the time being.
        self.name = name_given(frame)
        if self.name:
            check_name(self.name, is_inner=bool(scope) and not self.name.endswith("/"))

    @property
    def is_named(self) -> bool:
        """Whether its result has a name that does not come from the result's op."""
        return bool(self.name) or self.frame.f_code.co_name in _FUNCTIONS

    def resume(self, earlier: Iterable["Call"]) -> None:
        """Go on from an earlier part of the same call, which a call of its own cut off.

        That part's last operation got the name, which must pass to the call's result.
        """
        for call in earlier:
            if call.frame is self.frame and call.scope == self.scope:
                self.holder = call.operations[-1]

    def _default(self, op_name: str) -> str | None:
        module, function = self.frame.f_globals["__name__"], self.frame.f_code.co_name
        if module.endswith(".tensor_operators") or function in ("subscript", "pair", "__getitem__"):
            return _OPERATORS.get(op_name, op_name)
        if not module.startswith("headrace._src.api.") or module.endswith(".raw_ops"):
            return None
        return _FUNCTIONS.get(function) or _OPS.get(op_name, op_name)

    def names(self, taken: TakenNames) -> dict[Any, str]:
        """A name for each operation, and a new one for an operation that gives up its own."""
        last = self.operations[-1]
        wanted, scope, found = self.name or self._default(last.type), self.scope, {}
        if self.holder is not None:
            found[last], scope = self.holder._name, f"{self.holder._name}/"
            found[self.holder] = taken.unique(scope + self.holder.type.lstrip("_"))
        elif wanted:
            is_exact = wanted.endswith("/")
            found[last] = wanted[:-1] if is_exact else taken.unique(scope + wanted)
            scope = f"{found[last]}/"
            if (inner := _INSIDE.get(self.frame.f_code.co_name)) and not is_exact:
                found[last] = taken.unique(scope + inner)
        own = set(self.operations)
        for operation in self.operations:
            if operation.type != "Const" and operation not in found:
                found[operation] = taken.unique(scope + operation.type.lstrip("_"))
            for label, source in operation._labelled_sources():
                if source.type == "Const" and source in own and source not in found:
                    found[source] = taken.unique(f"{found[operation]}/{label}")
        rest = (each for each in self.operations if each not in found)
        return found | {each: taken.unique(f"{scope}Const") for each in rest}
