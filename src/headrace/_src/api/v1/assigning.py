"""Functions that change and initialise variables, and the global step."""

import contextlib
from collections.abc import Iterable
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.v1 import collecting
from headrace._src.api.v1.collecting import GraphKeys
from headrace._src.api.v1.initializers import Zeros
from headrace._src.api.v1.variable_scopes import get_variable
from headrace._src.api.v1.variables import GraphVariable, add_node, as_update_of
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.session.defaults import current_graph
from headrace._src.session.graph import get_default_graph
from headrace._src.session.operation import GraphTensor
from headrace._src.state.variable import Variable, VariableAggregation


def _reference(ref: Any) -> Any:
    """The tensor, if this is a TF1 reference or a variable that is one; None for a resource."""
    tensor = ref.handle if isinstance(ref, Variable) else ref
    if getattr(tensor, "_is_reference", False):
        return tensor
    if not hasattr(ref, "assign"):  # A variable's slice has it, and so has an update's result.
        raise TypeError(f"only a variable can be changed, got {ref!r:.80}")
    return None


def _by_reference(kind: str, tensor: Any, indices: Any, value: Any, name: Any, **attrs: Any) -> Any:
    with tensor.graph.as_default():
        given = [*([] if indices is None else [convert(indices)]), convert(value, tensor.dtype)]
        inputs = [tensor, *map(tensor.graph._tensor_for, given)]
        return add_node(tensor.graph, kind, inputs, name, **attrs).outputs[0]


def assign(
    ref: Any,
    value: Any,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """Replace a variable's value. In a graph, the result is the new value."""
    if (tensor := _reference(ref)) is None:
        return _named(ref.assign(value), name)
    return _by_reference(
        "Assign", tensor, None, value, name, validate_shape=validate_shape is not False
    )


def _named(result: Any, name: str | None) -> Any:
    """Scripts fetch an update by its name, so that must be the name of the tensor."""
    if not (name and isinstance(result, GraphTensor)):
        return result
    (named,) = add_node(result.graph, "Identity", [result], name).outputs
    return as_update_of(result._variable, named) if hasattr(result, "_variable") else named


def _stepping(method: str, kind: str, verb: str) -> Any:
    def function(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
        if (tensor := _reference(ref)) is None:
            return _named(getattr(ref, method)(value), name)
        return _by_reference(kind, tensor, None, value, name)

    function.__name__ = function.__qualname__ = method
    function.__doc__ = f"{verb} a variable. In a graph, the result is the new value."
    return function


def _scattering(method: str, locks: bool = False) -> Any:
    def function(
        ref: Any, indices: Any, updates: Any, use_locking: bool = locks, name: str | None = None
    ) -> Any:
        if (tensor := _reference(ref)) is not None:
            return _by_reference(method.title().replace("_", ""), tensor, indices, updates, name)
        if "_nd_" in method:
            return _named(getattr(ref, method)(indices, updates), name)
        owner = getattr(ref, "_variable", ref)
        with owner._at_home() if isinstance(owner, GraphVariable) else contextlib.nullcontext():
            rows = IndexedSlices(convert(updates, ref.dtype), indices)
            return _named(getattr(ref, method)(rows), name)

    function.__name__ = function.__qualname__ = method
    function.__doc__ = f"The variable's `{method}`. In a graph, the result is the new value."
    return function


assign_add = _stepping("assign_add", "AssignAdd", "Add to")
assign_sub = _stepping("assign_sub", "AssignSub", "Subtract from")
scatter_update = _scattering("scatter_update", locks=True)
scatter_nd_update = _scattering("scatter_nd_update", locks=True)
scatter_add, scatter_sub = _scattering("scatter_add"), _scattering("scatter_sub")
scatter_mul, scatter_div = _scattering("scatter_mul"), _scattering("scatter_div")
scatter_min, scatter_max = _scattering("scatter_min"), _scattering("scatter_max")
scatter_nd_add, scatter_nd_sub = _scattering("scatter_nd_add"), _scattering("scatter_nd_sub")


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Any:
    """Add one to a graph's variable, and give the value from before, up to `limit`."""
    return _named(ref.count_up_to(limit), name)


def _initialising(operations: Iterable[Any], name: str) -> Any:
    operations = list(operations)
    if (graph := operations[0].graph if operations else current_graph()) is None:
        return None
    with graph.control_dependencies(operations):
        return graph.create_op("NoOp", [], name=name)


def variables_initializer(var_list: Iterable[Any], name: str = "init") -> Any:
    """An operation that gives these variables their first values. Eager ones have them already."""
    return _initialising((x.initializer for x in var_list if isinstance(x, GraphVariable)), name)


def global_variables_initializer() -> Any:
    """An operation that initialises the global variables that exist now."""
    return variables_initializer(collecting.global_variables() if current_graph() else ())


def local_variables_initializer() -> Any:
    """An operation that initialises the local variables that exist now."""
    return variables_initializer(collecting.local_variables() if current_graph() else ())


def tables_initializer(name: str = "init_all_tables") -> Any:
    """An operation that fills the lookup tables."""
    found = collecting.get_collection(GraphKeys.TABLE_INITIALIZERS) if current_graph() else []
    return _initialising((getattr(each, "op", each) for each in found), name)


def is_variable_initialized(variable: Any) -> Tensor:
    """Whether the variable has a value."""
    return variable.is_initialized() if isinstance(variable, GraphVariable) else convert(True)


def report_uninitialized_variables(
    var_list: Iterable[Any] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of the variables that have no value, as a vector."""
    if var_list is None:
        var_list = collecting.global_variables() + collecting.local_variables()
    if not (variables := list(var_list)):
        return convert([], dtypes.string)
    is_unset = raw.LogicalNot(raw.Pack(list(map(is_variable_initialized, variables))))
    return raw.GatherNd([each.name.removesuffix(":0") for each in variables], raw.Where(is_unset))


def assert_variables_initialized(var_list: Iterable[Any] | None = None) -> Tensor | None:
    """A tensor that raises FailedPreconditionError while a variable has no value, or None."""
    if var_list is None:
        var_list = collecting.global_variables() + collecting.local_variables()
    ranks = [raw.Rank(raw.Identity(each)) for each in var_list]
    return raw.Pack(ranks) if len(ranks) > 1 else next(iter(ranks), None)


def get_global_step(graph: Any = None) -> Any:
    """The graph's count of training steps, or None."""
    graph = graph or get_default_graph()
    if found := graph.get_collection(GraphKeys.GLOBAL_STEP):
        return found[0] if len(found) == 1 else None
    variables = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
    if named := [each for each in variables if each.name == "global_step:0"]:
        return named[0]
    try:
        return graph.get_tensor_by_name("global_step:0")
    except KeyError:
        return None


def create_global_step(graph: Any = None) -> Any:
    """Add the count of training steps to the graph, which must have none."""
    is_eager, graph = graph is None and scopes.executing_eagerly(), graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError("the graph has a global step already")
    if is_eager:
        step = Variable(0, False, name="global_step", dtype=dtypes.int64)
        graph.add_to_collection(GraphKeys.GLOBAL_STEP, step)
        return step
    with graph.as_default():
        return get_variable(
            "global_step",
            [],
            dtypes.int64,
            Zeros(),
            trainable=False,
            collections=[GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP],
            aggregation=VariableAggregation.ONLY_FIRST_REPLICA,
        )


def get_or_create_global_step(graph: Any = None) -> Any:
    """The graph's count of training steps, which is added if there is none."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The count's value in a session."""
    is_symbolic = isinstance(global_step_tensor, str) or hasattr(global_step_tensor, "graph")
    return int(sess.run(global_step_tensor) if is_symbolic else global_step_tensor)
