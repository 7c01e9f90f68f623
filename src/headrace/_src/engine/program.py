"""A function made ready to run."""

import functools
from collections.abc import Sequence

import numpy as np

from headrace._src.base import settings
from headrace._src.base.dtypes import Array
from headrace._src.core.context import Context, Resources
from headrace._src.core.signature import Body
from headrace._src.core.variable import writes
from headrace._src.executor.interpreter import Interpreter
from headrace._src.graph.ir import Function, Node
from headrace._src.passes.optimise import optimised


def interpreted(function: Function) -> Body:
    return Interpreter(function, lambda node, inner: interpreted(inner))


class Program:
    def __init__(self, function: Function, resources: Resources, mode: str | None = None) -> None:
        self.function, _ = optimised(function, resources)
        self._body = interpreted(self.function)

    def __call__(self, context: Context, arguments: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            return self._body(context, arguments)
