"""Calls a stored function's ops in the current trace, as the code that made it once did.

Calls are inlined, shapes are worked out, and variables are captured by their handles, so the
result is like any other trace: it can be differentiated, compiled and saved.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from headrace._src.base import dtypes
from headrace._src.core import registry
from headrace._src.core.context import OWNER_ATTR
from headrace._src.core.eager import active_handler
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.op import Op
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.core.tensor import Tensor
from headrace._src.graph import control
from headrace._src.graph.ir import Function, Node, Value, has_dead_values
from headrace._src.graph.tracing import SymbolicTensor, refine
from headrace._src.opkit.branching import chosen_branch, truth
from headrace._src.opkit.shapes import common_shape
from headrace._src.passes.surgery import dtypes_of, through_identities
from headrace._src.saved.reviving.array_lists import as_list_op

_PASSING = ("Identity", "IdentityN", "RefIdentity", "PlaceholderWithDefault")
_ASSIGNMENTS = ("Assign", "AssignAdd", "AssignSub")

Frame = tuple[Function, dict[Value, Tensor]]


class Handles(Protocol):
    variables: dict[int, Any]  # By the identity of the handle.

    def handle_of(self, target: Any) -> Tensor:
        """The one tensor for a variable's state, a table or a queue."""


class Retracer:
    """For one trace. `held` has the shapes of the variables that come as arguments."""

    uses_lists = True  # In the place of TF1's TensorArrays, which have no gradients.

    def __init__(self, owner: Handles, held: Mapping[int, Shape] | None = None) -> None:
        self.frames: list[Frame] = []  # The functions that are under way, outermost first.
        self._owner = owner
        self._held = dict(held or {})

    def finish(self, node: Node, inputs: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
        """A subclass's turn to replace a node's outputs."""
        return outputs

    def run(self, function: Function, *arguments: Tensor) -> list[Tensor]:
        """The function must be one that the owner has prepared."""
        if has_dead_values(function):  # Its control edges matter, so it stays as it is.
            kinds = dtypes_of(function.results)
            return raw.StatefulPartitionedCall(list(arguments), f=function, Tout=kinds)
        known = dict(zip(function.parameters, arguments, strict=True))
        self.frames.append((function, known))
        try:
            for node in function.nodes:
                inputs = [known[value] for value in node.inputs]
                outputs = self._node(node, inputs, node.name.removeprefix(f"{function.name}/"))
                known.update(zip(node.outputs, self.finish(node, inputs, outputs), strict=True))
        finally:
            self.frames.pop()
        return [known[value] for value in function.results]

    def _node(self, node: Node, inputs: list[Tensor], label: str) -> list[Tensor]:
        op, attrs, name = node.op, node.attrs, node.op.name
        if name == "Const":
            return [active_handler().constant(attrs["value"], attrs["dtype"])]
        if name == "_Resource":
            return [self._owner.handle_of(attrs["target"])]
        if GRADIENT_ATTR in attrs:  # It may look like an identity, but it is there for its rule.
            return list(active_handler().apply(op, inputs, attrs))
        if name.startswith("TensorArray") and self.uses_lists:
            return as_list_op(node, inputs)
        if name in _PASSING:
            return inputs
        if name.endswith("PartitionedCall"):
            return self.run(attrs["f"], *inputs)
        if "cond" in attrs:
            return self._loop(attrs["cond"], attrs["body"], inputs)
        if "then_branch" in attrs or "branches" in attrs:
            return self._branch(attrs, *inputs)
        if name in _ASSIGNMENTS and not attrs.get("validate_shape", False):
            getattr(raw, f"{name}VariableOp")(*inputs)
            return inputs[:1]
        if name == "Assign":
            raw.AssignVariableOp(*inputs, validate_shape=True)
            return inputs[:1]
        if any(each.is_reference for each in op.signature.inputs) and (newer := _by_handle(op)):
            owned = {key: attrs[key] for key in attrs.keys() & {OWNER_ATTR}}
            op, attrs = newer, newer.complete({k: attrs[k] for k in attrs.keys() - owned}) | owned
        outputs = _applied(op, inputs, attrs, label)
        if inputs and inputs[0].dtype is dtypes.resource:
            self._note_variable(name, attrs, inputs, outputs)
        return outputs

    def _note_variable(
        self, op_name: str, attrs: Any, inputs: list[Tensor], outputs: list[Tensor]
    ) -> None:
        shape = self._held.get(inputs[0]._identity)
        if (variable := self._owner.variables.get(inputs[0]._identity)) is not None:
            active_handler().accessed(variable)
            shape = variable._dims
        if op_name == "ReadVariableOp":
            refine(outputs[0], shape)
        elif op_name == "ResourceGather" and shape and (rows := inputs[1]._dims) is not None:
            refine(outputs[0], rows + shape[attrs["batch_dims"] + 1 :])

    def _branch(self, attrs: dict[str, Any], selector: Tensor, *inputs: Tensor) -> list[Tensor]:
        is_case = "branches" in attrs
        functions = attrs["branches"] if is_case else (attrs["then_branch"], attrs["else_branch"])
        if (known := selector._static_value) is not None:
            taken = chosen_branch(known, len(functions)) if is_case else int(not truth(known))
            return self.run(functions[taken], *inputs)
        calls = (functools.partial(self.run, each, *inputs) for each in functions)
        return control.branch(selector, [control.traced("branch", x) for x in calls], is_case)

    def _loop(self, test: Function, step: Function, inputs: list[Tensor]) -> list[Tensor]:
        """What a step only hands on is captured instead, and the rest gets shapes that hold."""
        pairs = enumerate(zip(step.results, step.parameters, strict=True))
        carried = [index for index, (new, old) in pairs if through_identities(new) is not old]

        def whole(state: Sequence[Tensor]) -> list[Tensor]:
            now = dict(zip(carried, state, strict=True))
            return [now.get(index, tensor) for index, tensor in enumerate(inputs)]

        def run_step(*state: Tensor) -> list[Tensor]:
            results = self.run(step, *whole(state))
            return [results[index] for index in carried]

        start = [inputs[index] for index in carried]
        shapes: list[Shape] = [tensor._dims for tensor in start]
        while True:
            body = control.traced("step", run_step, start, shapes)
            ends = zip(carried, body.results, body.trace.parameters, strict=True)
            if len(changed := [index for index, new, old in ends if new is not old]) < len(carried):
                carried, start = changed, [inputs[index] for index in changed]
                shapes = [tensor._dims for tensor in start]
                continue
            wider = [common_shape(a, b._dims) for a, b in zip(shapes, body.results, strict=True)]
            if wider == shapes:
                break
            shapes = wider
        condition = control.traced(
            "condition", lambda *state: self.run(test, *whole(state)), start, shapes
        )
        return whole(control.loop(condition, body, start))


def _by_handle(op: Op) -> Op | None:
    """The op that does to a table's or a queue's handle what this one does to its reference."""
    newer = registry.find(f"{op.name}V2")
    return newer if newer and newer.signature.inputs[0].type is dtypes.resource else None


def _applied(op: Op, inputs: list[Tensor], attrs: dict[str, Any], label: str) -> list[Tensor]:
    trace = active_handler().trace
    try:
        outputs = list(active_handler().apply(op, inputs, attrs))
    except ValueError:
        if trace.outer is None:
            raise
        # Shapes that cannot agree are no error in a branch that is never taken.
        trace.nodes.append(Node(op, list(map(trace.value_of, inputs)), attrs, op.name))
        outputs = [SymbolicTensor(value, trace) for value in trace.nodes[-1].outputs]
    trace.name_last(op, label.lstrip("_"))  # So that an error names the node as the file does.
    return outputs
