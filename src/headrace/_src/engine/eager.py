"""Programs for eager ops that are worth one: calls, branches, loops and large products."""

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core import cancellation, eager
from headrace._src.core.context import Context
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec, describe
from headrace._src.engine.program import Program
from headrace._src.graph.ir import Builder, Function, Value

_MOST_PROGRAMS = 16  # For one function, each with other variables.
_content_of, _shape_of = np.ndarray.item, operator.attrgetter("shape")

# What runs each function when it is called as an op. A value must not keep its key alive.
executables: "weakref.WeakKeyDictionary[Function, Any]" = weakref.WeakKeyDictionary()


class Runner:
    """Runs a function on arrays. It has a program for each set of resources that it is given."""

    def __init__(self, function: Function, is_cancellable: bool = True) -> None:
        self._is_cancellable = is_cancellable
        # A copy, so that a cache by the original can let go.
        self._function = Function(
            function.name, function.parameters, function.nodes, function.results
        )
        numbered = list(enumerate(function.parameters))
        self._handles = [index for index, x in numbered if x.dtype is dtypes.resource]
        self._passed = [
            index for index, x in numbered if x.dtype is not dtypes.resource and x.constant is None
        ]
        self._resources = eager.resources.fork()
        self._context = Context(self._resources)
        self._programs: dict[tuple[int, ...], Program] = {}
        self._checked: set[tuple[Any, ...]] = set()

    def __call__(self, *arrays: Array) -> list[Array]:
        at = arrays.__getitem__
        key = (*map(id, map(_content_of, map(at, self._handles))),)
        program = self._programs.get(key) or self._add(key, arrays)
        passed = [*map(at, self._passed)]
        if (shapes := (*map(_shape_of, passed),)) not in self._checked:
            self._check(shapes)
        if cancellation.entered.managers and self._is_cancellable:
            return program(Context(self._resources, cancellation.endless_deadline()), passed)
        return program(self._context, passed)

    def as_text(self) -> str:
        bodies = (inner for node in self._function.walk() for inner in node.functions())
        return "\n\n".join(each.as_text() for each in (self._function, *dict.fromkeys(bodies)))

    def _check(self, shapes: tuple[Any, ...]) -> None:
        for index, shape in zip(self._passed, shapes, strict=True):
            if not (parameter := self._function.parameters[index]).admits(shape):
                wanted = describe(parameter.shape)
                name = self._function.name
                raise invalid(f"{name} needs a tensor of shape {wanted}, got {describe(shape)}")
        if len(self._checked) < eager.MOST_REMEMBERED:
            self._checked.add(shapes)

    def _add(self, key: tuple[int, ...], arrays: Sequence[Array]) -> Program:
        """Handles become nodes, so that variables that are only read can be weights."""
        builder = Builder()
        arguments: list[Value] = []
        for index, parameter in enumerate(self._function.parameters):
            if parameter.dtype is dtypes.resource:
                arguments += builder.apply(raw._Resource, [], {"target": arrays[index].item()})
            elif parameter.constant is not None:
                arguments.append(builder.constant(parameter.constant, parameter.dtype))
            else:
                arguments.append(builder.parameter(Spec(parameter.dtype, parameter.shape)))
        results = _inlined(builder, self._function, arguments)
        if len(self._programs) >= _MOST_PROGRAMS:
            self._programs.clear()
        function = builder.finish(self._function.name, results)
        # What cannot be cancelled is a single eager op, and that is no graph for passes either.
        program = Program(function, self._resources, takes_passes=self._is_cancellable)
        self._programs[key] = program
        return program


def _inlined(builder: Builder, function: Function, arguments: list[Value]) -> list[Value]:
    known = dict(zip(function.parameters, arguments, strict=True))
    for node in function.nodes:
        builder.name = node.name
        outputs = builder.apply(node.op, [known[value] for value in node.inputs], node.attrs)
        known.update(zip(node.outputs, outputs, strict=True))
    return [known[value] for value in function.results]


def runner_of(function: Function) -> Any:
    if (runner := executables.get(function)) is None:
        runner = executables[function] = Runner(function)
    return runner


def kernel_for(op: Op, attrs: dict[str, Any], arrays: Sequence[Array]) -> Callable[..., Any]:
    if op.name.endswith("PartitionedCall"):
        return runner_of(attrs["f"])
    builder = Builder()
    builder.name = op.name
    read = op.read_positions(attrs)
    inputs = [
        builder.parameter(Spec(dtype, array.shape, array if position in read else None))
        for position, (dtype, array) in enumerate(zip(op.input_dtypes(attrs), arrays, strict=True))
    ]
    function = builder.finish(op.name, builder.apply(op, inputs, dict(attrs)))
    return Runner(function, is_cancellable=op.takes_functions)
