"""One way to build ops, in a context that computes them or in one that traces a function."""

from typing import Any, NamedTuple

from headrace._src.base.errors import failed_precondition, invalid
from headrace._src.base.registration import Registration
from headrace._src.capi.attribute_values import encoded, shape_of
from headrace._src.capi.bindings.eager_contexts import Context, TFE_NewContext
from headrace._src.capi.bindings.eager_handles import Handle, new_handle
from headrace._src.capi.bindings.eager_ops import EagerOp
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.values import items_at
from headrace._src.formats import messages
from headrace._src.function import engines
from headrace._src.session.editing import add_node
from headrace._src.session.functions import add_function, to_function
from headrace._src.session.graph import Graph
from headrace._src.session.operation import GraphTensor

_CONTEXTS, _HANDLES = HANDLES["TF_ExecutionContext"], HANDLES["TF_AbstractTensor"]
_chosen: list[Registration] = []


class Tracing:
    def __init__(self, name: str) -> None:
        self.name, self.engine = name, engines.find(None)
        self.graph = Graph()
        self.parameters: list[GraphTensor] = []
        self.number = 0  # Its handle.

    def add(self, kind: str, name: str, attrs: Any, inputs: list[Any]) -> list[GraphTensor]:
        node_def = messages.NodeDef(name=self.graph.unique_name(name), op=kind, attr=attrs)
        return list(add_node(self.graph, node_def, inputs, []).outputs)


class TracedFunction(NamedTuple):
    definitions: list[Any]  # It comes last, after those that were registered in its trace.
    engine: Any


def TF_SetTracingImplementation(name: str) -> None:
    _chosen.append(engines.set_default_tracing_engine(name))
    if len(_chosen) > 1:
        _chosen.pop(0).undo()


def TF_CreateFunction(name: str) -> int:
    tracing = Tracing(name)
    tracing.number = _CONTEXTS.add(tracing)
    return tracing.number


TF_NewEagerExecutionContext = TFE_NewContext


def TF_DeleteExecutionContext(context: Context | Tracing) -> None:
    if isinstance(context, Context):
        context.close()


def TF_ExecutionContextGetTFEContext(context: Context | Tracing) -> int:
    if isinstance(context, Tracing):
        raise invalid(f"the context traces the function {context.name}, so it is no eager one")
    return context.number


def headrace_is_eager(handle: Handle) -> bool:
    if isinstance(handle.tensor, GraphTensor):
        raise invalid(f"the tensor {handle.tensor.name!r} is traced, so it has no value")
    return True


def _tracing(context: Context | Tracing, verb: str) -> Tracing:
    if not isinstance(context, Tracing):
        raise invalid(f"only a tracing context can {verb}, and this one is eager")
    return context


def _traced(handle: Handle) -> GraphTensor:
    if not isinstance(handle.tensor, GraphTensor):
        raise invalid("a trace takes only its own tensors; pass an eager one as a parameter")
    return handle.tensor


def TF_AddFunctionParameter(context: Context | Tracing, dtype: int, shape: Any) -> int:
    tracing = _tracing(context, "have parameters")
    dims = None if shape.num_dims == -1 else items_at(shape.dim_sizes, shape.num_dims, "dim_sizes")
    attrs = {"dtype": encoded("type", dtype), "shape": encoded("shape", shape_of(dims))}
    (parameter,) = tracing.add("Placeholder", f"input_{len(tracing.parameters)}", attrs, [])
    tracing.parameters.append(parameter)
    return new_handle(parameter)


class _EagerBuilder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._op: EagerOp | None = None

    def _started(self) -> EagerOp:
        if self._op is None:
            raise failed_precondition("the op needs its type first")
        return self._op

    def set_type(self, kind: str) -> None:
        self._op = EagerOp(self._context, kind)

    def set_name(self, name: str) -> None:
        raise invalid("only a traced op has a name, and this one is eager")

    def set_dtype(self, name: str, dtype: int) -> None:
        self._started().attrs.setdefault(name, ("type", dtype))

    def run(self, inputs: list[Handle], room: int) -> Any:
        op = self._started()
        op.inputs = []
        for handle in filter(headrace_is_eager, inputs):
            op.add_input(handle)
        return op.run(room)


class _TracedBuilder:
    def __init__(self, tracing: Tracing) -> None:
        self._tracing, self._kind = tracing, ""
        self._name: str | None = None
        self._attrs: dict[str, Any] = {}

    def set_type(self, kind: str) -> None:
        if self._name is not None:
            raise failed_precondition(f"the op {self._name!r} has a type and a name already")
        self._kind = kind

    def set_name(self, name: str) -> None:
        self.set_type(self._kind)
        if not self._kind:
            raise failed_precondition(f"the op needs its type before the name {name!r}")
        self._name = name

    def set_dtype(self, name: str, dtype: int) -> None:
        if self._name is None:
            raise failed_precondition("a traced op needs its type and name before attributes")
        self._attrs[name] = encoded("type", dtype)

    def run(self, inputs: list[Handle], room: int) -> Any:
        if self._name is None:
            raise invalid("a traced op needs its type and name before it is executed")
        return self._tracing.add(self._kind, self._name, self._attrs, list(map(_traced, inputs)))


Builder = _EagerBuilder | _TracedBuilder


def TF_NewAbstractOp(context: Context | Tracing) -> Builder:
    return _TracedBuilder(context) if isinstance(context, Tracing) else _EagerBuilder(context)


def TF_AbstractOpSetOpType(op: Builder, kind: str) -> None:
    op.set_type(kind)


def TF_AbstractOpSetOpName(op: Builder, name: str) -> None:
    op.set_name(name)


def TF_AbstractOpSetAttrType(op: Builder, name: str, dtype: int) -> None:
    op.set_dtype(name, dtype)


def TF_NewOutputList() -> list[int]:
    return []


TF_OutputListNumOutputs = len


def TF_OutputListSetNumOutputs(outputs: list[int], count: int) -> None:
    if count < 0:
        raise invalid(f"the number of outputs must not be negative, got {count}")
    outputs[:] = [0] * count


def TF_OutputListGet(outputs: list[int], index: int) -> int:
    return outputs[index] if 0 <= index < len(outputs) else 0


def TF_OutputListPushBack(outputs: list[int], handle: Handle) -> None:
    outputs.append(handle.number)


def TF_ExecuteOperation(op: Builder, inputs: list[Handle], outputs: list[int]) -> None:
    made = [new_handle(each) for each in op.run(inputs, len(outputs))]
    outputs[: len(made)] = made


def TF_FinalizeFunction(context: Context | Tracing, outputs: list[int]) -> TracedFunction:
    tracing = _tracing(context, "be finalized")
    del _CONTEXTS[tracing.number]
    results = [_traced(_HANDLES[each]) for each in outputs]
    function = to_function(tracing.graph, tracing.name, tracing.parameters, results)
    return TracedFunction([*tracing.graph._library.definitions.values(), function], tracing.engine)


def TF_ExecutionContextRegisterFunction(
    context: Context | Tracing, function: TracedFunction
) -> None:
    for each in function.definitions:
        if isinstance(context, Tracing):
            add_function(context.graph, each)
        else:
            context.add_function(each)
    if isinstance(context, Context):
        context.engines[function.definitions[-1].signature.name] = function.engine
