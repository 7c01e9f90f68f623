"""What is known of each node's outputs, even in a graph that cannot run."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.base.errors import OpError, UnimplementedError
from headrace._src.cli.describing import VARIABLES
from headrace._src.cli.page.attributes import SMALL
from headrace._src.core.spec import Shape, Spec, describe
from headrace._src.formats.tensors import to_shape
from headrace._src.graph.attributes import function_names
from headrace._src.graph.importer import Converter, Library, find_op, parse_edge, source_name
from headrace._src.graph.order import in_order


class Known(NamedTuple):
    """One tensor. For a variable's handle, `dtype` and `shape` are those of its value."""

    dtype: DType | None = None
    shape: Shape = None
    spec: Spec | None = None
    is_handle: bool = False

    def __str__(self) -> str:
        shape = "" if self.shape is None else describe(self.shape)
        text = f"{self.dtype.name if self.dtype else '?' * bool(shape)}{shape}"
        return f"variable {text}" if self.is_handle else text

    def as_spec(self, dtype: DType) -> Spec:
        if self.spec is not None and self.spec.dtype is dtype:
            return self.spec
        return Spec(dtype, () if dtype is dtypes.resource else self.shape)


class Inference:
    """Of one graph or function body. A node that fails only leaves its own outputs unknown."""

    def __init__(
        self, node_defs: Sequence[Any], arguments: dict[str, Known], library: Library
    ) -> None:
        self.outputs = {name: [known] for name, known in arguments.items()}
        self.problems: dict[str, str] = {}
        self._library = library
        self._starts: dict[tuple[str, str | None], int] = {}
        by_name = {each.name: each for each in node_defs}

        def sources(name: str) -> list[str]:
            found = map(source_name, by_name[name].input)
            return [x for x in found if x in by_name and "NextIteration" not in by_name[x].op]

        for name in in_order(list(by_name), sources):
            found: list[Known] = []
            try:
                found = self._inferred(by_name[name])
            except UnimplementedError as error:
                self.problems[name] = error.message
            except OpError:
                pass  # If it matters, loading says so.
            with contextlib.suppress(OpError):
                found = _with_recorded(found, by_name[name])
            self.outputs[name] = found

    def tensor(self, text: str) -> Known:
        with contextlib.suppress(OpError, LookupError):
            edge = parse_edge(text)
            start = self._starts.get((edge.node, edge.argument), 0)
            return self.outputs[edge.node][start + (edge.position or 0)]
        return Known()

    def inputs(self, node_def: Any) -> list[Known]:
        return [self.tensor(text) for text in node_def.input if not text.startswith("^")]

    def _inferred(self, node_def: Any) -> list[Known]:
        attr = node_def.attr
        if node_def.op == "Const" and "value" in attr:
            tensor = attr["value"].tensor
            shape: Any = to_shape(tensor.tensor_shape)
            if shape is None or None in shape or math.prod(shape) > SMALL:
                return [Known(dtypes.from_number(tensor.dtype), shape)]
        if function_names(node_def):  # Its function need not be one that converts.
            listed = next((attr[x].list.type for x in ("Tout", "T") if x in attr), ())
            return [Known(dtypes.from_number(number)) for number in listed]
        if node_def.op in self._library.definitions or not find_op(node_def.op):
            return []
        op, attrs = Converter(self._library, {}).op_and_attrs(node_def)
        if op.name in VARIABLES:
            return [Known(attrs["dtype"], attrs["shape"], is_handle=op.name == "VarHandleOp")]
        declared: list[DType] = []
        for argument in op.signature.outputs:
            self._starts[node_def.name, argument.name] = len(declared)
            declared += argument.declared(attrs)
        inputs, wanted = self.inputs(node_def), op.input_dtypes(attrs)
        if op.name in ("ReadVariableOp", "Assign") and inputs:
            return [Known(declared[0], inputs[0].shape if inputs[0].dtype is declared[0] else None)]
        with contextlib.suppress(OpError):
            if len(inputs) == len(wanted):
                specs = op.infer(list(map(Known.as_spec, inputs, wanted)), attrs)
                return [
                    Known(dtype, spec.shape, spec) if spec.dtype is dtype else Known(dtype)
                    for dtype, spec in zip(declared, specs, strict=True)
                ]
        return list(map(Known, declared))


def _with_recorded(found: list[Known], node_def: Any) -> list[Known]:
    """Fill the gaps from the shapes that the file's writer inferred."""
    if "_output_shapes" not in node_def.attr:
        return found
    recorded = list(map(to_shape, node_def.attr["_output_shapes"].list.shape))
    if found and len(found) != len(recorded):
        return found
    return list(map(refined, found or [Known()] * len(recorded), recorded))


def refined(known: Known, shape: Shape) -> Known:
    if known.is_handle or shape is None:
        return known
    if known.shape is not None:
        if len(shape) != len(known.shape):
            return known
        shape = tuple(y if x is None else x for x, y in zip(known.shape, shape, strict=True))
    return known if shape == known.shape else Known(known.dtype, shape)
