"""What stands for a tensor while a function is lowered."""

import enum
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import OpError, locate, unimplemented
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Value

# The inputs of the module that a value depends on, and marks.
Origins: TypeAlias = frozenset[Hashable]


class Mark(enum.Enum):
    DATA = enum.auto()  # Something that no module is specialised for.
    LOOP = enum.auto()  # What changes from one round of a loop to the next.
    VARIABLES = enum.auto()  # All of them, for a module that is to hold their values.


FROM_DATA: Origins = frozenset([Mark.DATA])
FROM_LOOP: Origins = frozenset([Mark.LOOP])


class Refusal(Exception):
    """Why a value has no lowering. That is an error only if something needs the value.

    With the values of `origins`, it might have one.
    """

    def __init__(self, reason: str, origins: Origins = FROM_DATA, node: Any = None) -> None:
        super().__init__(reason)
        self.reason, self.origins = reason, origins
        self._node: tuple[str, str] | None = node

    def at(self, op: str, node: str) -> "Refusal":
        """The same, naming the node unless it names one already."""
        return Refusal(self.reason, self.origins, self._node or (op, node))

    def needing(self, origins: Origins, remark: str = "") -> "Refusal":
        return Refusal(self.reason + remark, origins, self._node)

    def as_error(self) -> OpError:
        if self._node is None:
            return unimplemented(f"cannot lower to StableHLO: {self.reason}")
        error = unimplemented(f"cannot be lowered to StableHLO: {self.reason}")
        return locate(error, f"{self._node[0]}: ", f'\n  node:   "{self._node[1]}"')


class Term(Value):
    """A constant, a value in the module that goes by `name`, or a refusal.

    A list is none of these: it has a `form` and `parts`, as `forms.py` says.
    """

    __slots__ = ("form", "name", "origins", "parts", "refusal", "step")

    def __init__(self, spec: Spec, name: str = "", origins: Origins = frozenset()) -> None:
        super().__init__(spec)
        self.name, self.origins = name, origins
        self.refusal: Refusal | None = None
        self.form: Any = None
        self.parts: Sequence[Term] = ()
        # The op and the inputs that gave it. Loops are counted by these.
        self.step: tuple[str, Sequence[Term]] = ("", ())

    def usable(self) -> "Term":
        if self.refusal:
            raise self.refusal
        return self

    def known(self) -> Array:
        """The value, for a rule that cannot do without it."""
        if (constant := self.usable().constant) is None:
            raise Refusal("a shape or an axis here depends on the data", self.origins)
        return constant


def refused(spec: Spec, refusal: Refusal) -> Term:
    term = Term(Spec(spec.dtype, spec.shape))
    term.refusal = refusal
    return term


def origins_of(terms: Sequence[Term]) -> Origins:
    found: Origins = frozenset().union(*(term.origins for term in terms))
    return FROM_DATA if Mark.DATA in found else found
