"""Every op as a function of keywords, made when it is first named."""

import collections
import inspect
import keyword
import weakref
from collections.abc import Callable
from typing import Any

from headrace._src.core import registry
from headrace._src.core.arrays import to_array
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.core.op import Op
from headrace._src.core.signature import REQUIRED
from headrace._src.core.tensor import Tensor

# Where TensorFlow's Python functions do not use the names in the op's definition.
_REDUCTIONS = ("All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum")
_RENAMED = {(name, "reduction_indices"): "axis" for name in _REDUCTIONS} | {
    ("Split", "split_dim"): "axis",
    ("SplitV", "split_dim"): "axis",
    ("Squeeze", "squeeze_dims"): "axis",
    ("ExpandDims", "dim"): "axis",
    ("Select", "t"): "x",
    ("Select", "e"): "y",
    ("Where", "input"): "condition",
}
_ONLY_IN_FILES = ("HostConst", "XlaOptimizationBarrier", "XlaSharding")

_opened: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()


def names() -> list[str]:
    return [x for x in registry.names() if not x.startswith("_") and x not in _ONLY_IN_FILES]


def find(name: str) -> Callable[..., Any]:
    if name in _ONLY_IN_FILES or (op := registry.find_public(name)) is None:
        raise AttributeError(f"module 'headrace.raw_ops' has no attribute {name!r}")
    if "raw_function" not in vars(op):
        op.raw_function = _function_for(op)
    return op.raw_function


def _keyword(op: Op, name: str) -> str:
    is_taken = keyword.iskeyword(name) or name == "name"
    return f"{name}_" if is_taken else _RENAMED.get((op.name, name), name)


def _function_for(op: Op) -> Callable[..., Any]:
    signature = op.signature
    inferred = {x for each in signature.inputs for x in (each.count, each.type) if type(x) is str}
    inputs = [_keyword(op, argument.name) for argument in signature.inputs]
    attrs = {
        _keyword(op, name): (name, attribute)
        for name, attribute in signature.attributes.items()
        if name not in inferred
    }
    defaults = dict.fromkeys(inputs, REQUIRED) | {x: attrs[x][1].default for x in attrs}
    required = {name for name, default in defaults.items() if default is REQUIRED}
    has_references = any(each.is_reference for each in (*signature.inputs, *signature.outputs))
    fields = [argument.name for argument in signature.outputs]
    fields = [f"{name}_" if keyword.iskeyword(name) else name for name in fields]
    outputs: Any = len(fields) > 1 and collections.namedtuple(op.name.replace(">", "_"), fields)

    def call(*args: Any, name: str | None = None, **given: Any) -> Any:
        if args or not required <= given.keys() <= defaults.keys():
            raise TypeError(f"{op.name} {_mistake(args, given, defaults, required)}")
        in_graph = (trace := current_trace()) is not None and trace.is_graph
        if has_references and not in_graph:
            raise RuntimeError(f"{op.name} needs a TF1 reference, so it runs only in a graph")
        operands = [given.pop(each) for each in inputs]
        values = {}
        for each, value in given.items():
            if value is None and each in required and attrs[each][1].kind != "shape":
                raise TypeError(f"{op.name} needs a value for {each}, got None")
            if value is not None or each in required:
                values[attrs[each][0]] = _attribute(each, attrs[each][1].kind, value)
        result = op(*operands, **values)
        if in_graph and not signature.outputs:
            return trace.last_operation()
        if name and trace is not None:
            trace.name_last(op, name)
        return outputs(*result) if outputs else result

    empty = inspect.Parameter.empty
    call.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=empty if name in required else default
            )
            for name, default in (defaults | {"name": None}).items()
        ]
    )
    call.__name__ = call.__qualname__ = op.name
    call.__module__, call.__doc__ = "headrace.raw_ops", f"The op {op.name}."
    return call


def _mistake(args: Any, given: Any, known: Any, required: set[str]) -> str:
    if missing := [] if args else [name for name in known if name in required - given.keys()]:
        return f"needs the argument {missing[0]!r}"
    stray = "takes only keywords" if args else f"has no argument {min(given.keys() - known)!r}"
    return f"{stray}; it has {', '.join([*known, 'name'])}"


def _attribute(name: str, kind: str, value: Any) -> Any:
    if kind in ("list(func)", "list(tensor)") and isinstance(value, list | tuple):
        return tuple(_attribute(name, kind[5:-1], member) for member in value)
    if kind == "func":
        return _function(name, value)
    if kind != "tensor":
        return value
    if not hasattr(value, "SerializeToString"):
        return to_array(value)[0]
    from headrace._src.formats import messages, tensors  # Protobuf is slow to import.

    return tensors.to_array(messages.TensorProto.FromString(value.SerializeToString()))


def _function(name: str, concrete: Any) -> Any:
    """The function of the arguments and then `captured_inputs`, whose values the caller chooses."""
    from headrace._src.function.concrete import ConcreteFunction  # Most ops need no tracing.
    from headrace._src.graph.replay import replay
    from headrace._src.graph.tracing import Trace

    if not isinstance(concrete, ConcreteFunction):
        raise TypeError(f"{name} must be a result of get_concrete_function, got {concrete!r:.80}")
    function = concrete._function
    if all(value.constant is None for value in function.parameters):
        return function
    if concrete not in _opened:
        trace = Trace(function.name)
        inputs: list[Tensor] = [trace.parameter(x.dtype, x.shape) for x in function.parameters]
        with handled_by(trace):
            _opened[concrete] = trace.finish(replay(function, inputs), ())
    return _opened[concrete]
