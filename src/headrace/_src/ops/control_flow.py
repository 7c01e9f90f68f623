"""Calls, branches and loops over functions, and the TF1 ops that passes raise to them."""

from typing import Any

import numpy as np

from headrace._src.base.errors import OpError
from headrace._src.core.weights import Weight
from headrace._src.opkit import Array, Body, Context, Shape, Spec, dtypes, invalid, op
from headrace._src.opkit.branching import chosen_branch, truth
from headrace._src.opkit.shapes import common_shape
from headrace._src.opkit.types import ANY

_LIST = ANY.listed()
_CALL_HINTS = {"config": "", "config_proto": b"", "executor_type": ""}


def _result_shapes(arguments: list[Spec], outputs: Any, *functions: Any) -> list[Shape]:
    """What the functions' results have in common. In a rule, a function is the graph IR's."""
    for function in functions:
        _check_dtypes(function, "takes", function.parameters, [each.dtype for each in arguments])
        _check_dtypes(function, "returns", function.results, list(outputs))
    alternatives = zip(*(function.results for function in functions), strict=True)
    return [common_shape(*(value.shape for value in values)) for values in alternatives]


def _check_dtypes(function: Any, verb: str, values: list[Spec], wanted: list[Any]) -> None:
    if (found := [value.dtype for value in values]) != wanted:
        raise invalid(f"the function {function.name} {verb} {found}, but the node has {wanted}")


def _call(arguments: list[Array], *, f: Body, context: Context) -> list[Array]:
    return f(context, arguments)


def _call_shape(arguments: list[Spec], *, f: Any, Tout: Any) -> list[Shape]:
    return _result_shapes(arguments, Tout, f)


# The engine binds the function of a _Compiled node to native code.
for _name in ("PartitionedCall", "StatefulPartitionedCall", "_Compiled"):
    _define = op("args: Tin -> output: Tout", name=_name, Tin=_LIST, Tout=_LIST, hints=_CALL_HINTS)
    _define(_call).shape(_call_shape)


def _if(
    cond: Array,
    arguments: list[Array],
    *,
    then_branch: Body,
    else_branch: Body,
    output_shapes: tuple[Shape, ...] = (),
    context: Context,
) -> list[Array]:
    return (then_branch if truth(cond) else else_branch)(context, arguments)


def _if_shape(
    cond: Spec, arguments: list[Spec], *, then_branch: Any, else_branch: Any, Tout: Any
) -> list[Shape]:
    return _result_shapes(arguments, Tout, then_branch, else_branch)


for _name in ("If", "StatelessIf"):
    _define = op(
        "cond: Tcond, input: Tin -> output: Tout", name=_name, Tcond=ANY, Tin=_LIST, Tout=_LIST
    )
    _define(_if).shape(_if_shape)


def _case(
    index: Array,
    arguments: list[Array],
    *,
    branches: tuple[Body, ...],
    output_shapes: tuple[Shape, ...] = (),
    context: Context,
) -> list[Array]:
    return branches[chosen_branch(index, len(branches))](context, arguments)


def _case_shape(index: Spec, arguments: list[Spec], *, branches: Any, Tout: Any) -> list[Shape]:
    index.dims(0, "the branch index")
    if not branches:
        raise invalid("there must be at least one branch")
    return _result_shapes(arguments, Tout, *branches)


for _name in ("Case", "StatelessCase"):
    _define = op(
        "branch_index: int32, input: Tin -> output: Tout", name=_name, Tin=_LIST, Tout=_LIST
    )
    _define(_case).shape(_case_shape)


def _while(
    values: list[Array],
    *,
    cond: Body,
    body: Body,
    output_shapes: tuple[Shape, ...] = (),
    context: Context,
) -> list[Array]:
    while truth(cond(context, values)[0]):
        context.remaining()
        values = body(context, values)
    return values


def _while_shape(values: list[Spec], *, cond: Any, body: Any, T: Any) -> list[Shape]:
    _check_dtypes(cond, "takes", cond.parameters, list(T))
    if len(cond.results) != 1:
        raise invalid(f"the condition must have one result, got {len(cond.results)}")
    after = _result_shapes(values, T, body)
    return [common_shape(value.shape, shape) for value, shape in zip(values, after, strict=True)]


for _name in ("While", "StatelessWhile"):
    _define = op("input: T -> output: T", name=_name, T=_LIST, hints={"parallel_iterations": 10})
    _define(_while).shape(_while_shape)


@op("start: int32, limit: int32, delta: int32, input: T -> output: T", T=_LIST)
def For(
    start: Array, limit: Array, delta: Array, values: list[Array], *, body: Body, context: Context
) -> list[Array]:
    if (limit - start) * np.sign(delta) < 0 or (delta == 0 and start != limit):
        raise invalid(f"steps of {delta} must lead from {start} to {limit}")
    for index in range(int(start), int(limit), int(delta) or 1):
        context.remaining()
        values = body(context, [np.array(index, np.int32), *values])
    return values


@For.shape
def _for_shape(start: Spec, limit: Spec, delta: Spec, values: list[Spec], *, body: Any) -> Any:
    for bound in (start, limit, delta):
        bound.dims(0, "each bound")
    _result_shapes([start, *values], [value.dtype for value in values], body)
    return [None] * len(values)


ToBool = op("input: T -> output: bool", name="ToBool", T=ANY)(truth)
ToBool.shape(lambda x: ())


@op("-> output: dtype", dtype=ANY)
def FakeParam(*, dtype: dtypes.DType, shape: Shape) -> Array:
    """Stands for the output of a branch that was not taken. Nothing reads it."""
    return np.zeros([size or 0 for size in shape or ()], dtypes.numpy_dtype(dtype))


FakeParam.shape(lambda: None)


@op("-> output: dtype", dtype=ANY)
def _Weight(*, weight: Weight, shape: Shape) -> Array:
    """A value that is computed once, and again only when a variable changes."""
    return weight.get()


_Weight.shape(lambda *, shape: shape)


# TF1 control flow. An output on the side not taken is dead, and so is all that depends on it, up
# to a Merge. Passes raise these ops to the ones above, and the executor runs what is left of
# Switch and Merge itself, so none has a kernel that computes.


def _switch(data: Array, pred: Array) -> Any:
    raise _out_of_place()


def _switch_shape(data: Spec, pred: Spec) -> tuple[Shape, Shape]:
    pred.dims(0, "the predicate")
    return data.shape, data.shape


def _edge(data: Array) -> Array:
    raise _out_of_place()


def _merge_shape(inputs: list[Spec]) -> tuple[Shape, Shape]:
    return common_shape(*(each.shape for each in inputs)), ()


def _out_of_place() -> OpError:
    return invalid("this op runs only in a graph, as part of a whole loop or branch")


def _enter(
    data: Array, *, frame_name: str, is_constant: bool = False, parallel_iterations: int = 10
) -> Array:
    raise _out_of_place()


for _prefix, _type in (("", "T"), ("Ref", "Ref(T)")):
    _text = f"data: {_type}, pred: bool -> output_false: {_type}, output_true: {_type}"
    op(_text, name=f"{_prefix}Switch", T=ANY)(_switch).shape(_switch_shape)
    _text = f"inputs: {_type.replace('T', 'N * T')} -> output: {_type}, value_index: int32"
    op(_text, name=f"{_prefix}Merge", T=ANY)(_edge).shape(_merge_shape)
    for _name, _kernel in (("Enter", _enter), ("Exit", _edge), ("NextIteration", _edge)):
        _define = op(f"data: {_type} -> output: {_type}", name=_prefix + _name, T=ANY)
        _define(_kernel).shape(lambda data: None)

op("input: bool -> output: bool", name="LoopCond")(_edge).shape(lambda x: x.dims(0))


_SwitchN = op("data: T, output_index: int32 -> outputs: num_outs * T", name="_SwitchN", T=ANY)(
    _switch
)


@_SwitchN.shape
def _switch_n_shape(data: Spec, index: Spec, *, num_outs: int) -> list[Shape]:
    index.dims(0, "the output index")
    return [data.shape] * num_outs


ControlTrigger = op("->", name="ControlTrigger")(lambda: None)
ControlTrigger.shape(lambda: None)
