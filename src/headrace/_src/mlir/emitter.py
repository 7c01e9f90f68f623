"""Writes a module's operations, block by block."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from headrace._src.base.dtypes import Array, DType
from headrace._src.core.spec import Spec
from headrace._src.core.weights import identity_of
from headrace._src.mlir import text
from headrace._src.mlir.terms import FROM_DATA, Origins, Refusal, Term, origins_of

UNSIZED = "the shape of its result depends on the data"

_LARGEST_INLINE = 1024  # Elements, for a module that takes its weights as inputs.


class Block:
    def __init__(self) -> None:
        self.arguments: list[Term] = []
        self.lines: list[str] = []
        self.constants: dict[Hashable, tuple[str, Array]] = {}


class Emitter:
    """`inputs` holds each of the module's arguments, and what a caller must pass for it."""

    def __init__(self, holds_weights: bool) -> None:
        self.block = Block()
        self.inputs: list[tuple[Any, Term]] = []
        self.node_name = ""
        self._holds_weights = holds_weights
        self._weights: dict[int, str] = {}
        self._numbers = itertools.count()

    def constant(self, array: Array, dtype: DType) -> Term:
        return Term(Spec(dtype, array.shape, array))

    def input(self, source: Any, spec: Spec, origins: Origins = FROM_DATA) -> Term:
        term = Term(Spec(spec.dtype, spec.shape), f"%arg{len(self.inputs)}", origins)
        self.inputs.append((source, term))
        return term

    def argument(self, spec: Spec, origins: Origins = FROM_DATA) -> Term:
        """A new argument of the current block."""
        term = Term(Spec(spec.dtype, spec.shape), f"%b{next(self._numbers)}", origins)
        self.block.arguments.append(term)
        return term

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def name_of(self, term: Term) -> str:
        require_types([term.usable()])
        if (array := term.constant) is None:
            return term.name
        if not self._holds_weights and array.size > _LARGEST_INLINE:
            if id(array) not in self._weights and not text.is_uniform(array):
                self._weights[id(array)] = self.input(array, term).name
            if name := self._weights.get(id(array)):
                return name
        # Each block has its own, as the regions of a reduction may not look outside.
        if (key := identity_of(array)) not in self.block.constants:
            name = f"%c{next(self._numbers)}"
            self.block.constants[key] = name, array
            self.block.lines.append(
                f"{name} = stablehlo.constant {text.literal(array)} : {text.type_of(term)}"
            )
        return self.block.constants[key][0]

    def emit(
        self,
        name: str,
        operands: Sequence[Term],
        results: Sequence[Spec],
        regions: Sequence[Block] = (),
        **attributes: str,
    ) -> list[Term]:
        """Add an operation, in MLIR's generic form. A name without a dialect is StableHLO's."""
        listed = ", ".join(map(self.name_of, operands))
        require_types(results)
        origins = origins_of(operands)
        terms = [Term(Spec(x.dtype, x.shape), f"%{next(self._numbers)}", origins) for x in results]
        lines, head = self.block.lines, ", ".join(term.name for term in terms)
        line = (
            f'{head}{" = " * bool(head)}"{name if "." in name else "stablehlo." + name}"({listed})'
        )
        for number, region in enumerate(regions):
            lines.append(line + (", {" if number else " ({"))
            if region.arguments:
                declared = (f"{x.name}: {text.type_of(x)}" for x in region.arguments)
                lines.append(f"^bb0({', '.join(declared)}):")
            lines += ["  " + inner for inner in region.lines]
            line = "}" if number + 1 < len(regions) else "})"
        if attributes:
            line += f" {{{', '.join(f'{key} = {value}' for key, value in attributes.items())}}}"
        line += f" : ({text.types_of(operands)}) -> ({text.types_of(terms)})"
        lines.append(f"{line} loc({text.quoted(self.node_name)})" if self.node_name else line)
        return terms

    def region(self, arguments: Sequence[Spec], body: Callable[..., Term]) -> Block:
        """A block that returns what `body` makes of its arguments."""
        with self.inside(Block()) as block:
            self.emit("return", [body(*map(self.argument, arguments))], [])
        return block


def require_types(specs: Sequence[Spec]) -> None:
    for spec in specs:
        if spec.dtype not in text.ELEMENTS:
            raise Refusal(f"there are no {spec.dtype.name} tensors there")
        if not spec.is_static:
            raise Refusal(UNSIZED)
