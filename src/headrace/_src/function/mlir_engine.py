"""The `mlir` engine: a trace becomes StableHLO, which XLA runs."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import InvalidArgumentError, failed_precondition
from headrace._src.core import eager
from headrace._src.core.context import Context
from headrace._src.core.spec import Spec
from headrace._src.engine import jax_runtime
from headrace._src.engine.eager import executables
from headrace._src.engine.user_passes import after_passes
from headrace._src.engine.xla import XlaProgram, on_host, specs_of
from headrace._src.graph.ir import Function
from headrace._src.mlir import text
from headrace._src.mlir.module import lowered
from headrace._src.passes.structure import structured

_LONGEST_KEPT = 64  # Elements. The text of a module depends on no longer argument's value.


class MlirExecutable:
    def __init__(self, function: Function) -> None:
        # A copy, so that a cache by the original can let go.
        self._source = Function(
            function.name, function.parameters, function.nodes, function.results
        )
        self._context = Context(eager.resources.fork())
        self._latest: Sequence[Any] | None = None
        executables[function] = self

    @functools.cached_property
    def _function(self) -> Function:
        return after_passes(self._source)

    @functools.cached_property
    def _program(self) -> XlaProgram:
        return XlaProgram(self._function, self._context.resources, jax_runtime.backend())

    def __call__(self, *arrays: Array) -> list[Array]:
        results = list(map(on_host, self._program(self._context, arrays)))
        self._latest = [
            x if x.size <= _LONGEST_KEPT else Spec(dtypes.bool_, x.shape) for x in arrays
        ]
        return results

    def as_text(self) -> str:
        return self.text_for(())

    def text_for(self, captures: Sequence[Any]) -> str:
        """The module for the latest call's shapes. Before any call, an unknown size counts as 1."""
        function = structured(self._function)
        own = function.parameters[: len(function.parameters) - len(captures)]
        sizes = [tuple(1 if n is None else n for n in value.shape or ()) for value in own]
        given = self._latest or [
            *(Spec(value.dtype, shape) for value, shape in zip(own, sizes, strict=True)),
            *(tensor._array for tensor in captures),
        ]
        if any(value.dtype is dtypes.resource for value in own) and not self._latest:
            raise failed_precondition("the text depends on the variables passed, so call it first")
        specs = specs_of(function, given)
        for position, tensor in enumerate(captures, len(own)):
            specs[position].constant = tensor._array

        def value_at(position: int) -> Array:
            if isinstance(array := given[position], np.ndarray):
                return array
            raise failed_precondition("the text depends on an argument's value, so call it first")

        is_open = not all(value.is_static for value in own)
        notes = ""
        if is_open and all(x.dtype in text.ELEMENTS for x in (*own, *function.results)):
            kinds = f"({text.types_of(own)}) -> ({text.types_of(function.results)})"
            notes = f"headrace.traced_type = {kinds}"
        resources = self._context.resources
        try:
            return lowered(function, specs, value_at, resources, is_portable=True, notes=notes).text
        except InvalidArgumentError as error:
            if self._latest or not is_open:
                raise
            wish = "the text needs sizes, so call it first; with 1 for each unknown one"
            raise failed_precondition(f"{wish}, {error.message}") from None
