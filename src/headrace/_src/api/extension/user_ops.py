"""Ops that users define. Nothing that their code returns is taken on trust."""

import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.api.extension.definitions import DefinedSignature, op_def_of
from headrace._src.api.extension.gradients import rules_for
from headrace._src.base import dtypes, forks
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import already_exists, invalid
from headrace._src.base.registration import Registration
from headrace._src.core import registry
from headrace._src.core.arrays import to_array
from headrace._src.core.attribute_values import public_value
from headrace._src.core.context import Context
from headrace._src.core.eager import MOST_REMEMBERED
from headrace._src.core.handlers import handled_by
from headrace._src.core.op import Op
from headrace._src.core.signature import nest
from headrace._src.core.spec import Shape, Spec, describe
from headrace._src.core.tensor_shape import TensorShape

_RESERVED = ("name", "state", "context")
# In NumPy 1, `x * 2` is float32 for a float32 vector but float64 for a scalar.
_WIDENS_SCALARS = np.__version__.startswith("1.")
_lock = forks.lock()


class UserOp(Op):
    """It takes a context, with or without state, so no pass ever runs or merges its kernel."""

    def __init__(
        self,
        op_def: Any,
        kernel: Callable[..., Any],
        shape: Callable[..., Any],
        state: Callable[..., Any] | None = None,
    ) -> None:
        signature = DefinedSignature(op_def)
        super().__init__(op_def.name, signature, self._compute, stateful=op_def.is_stateful)
        self.op_def = op_def
        self.is_communication = op_def.is_distributed_communication
        self.shape_rule = self._infer
        self._kernel = self._with_named_attrs(kernel, len(signature.inputs))
        self._rule = self._with_named_attrs(shape, len(signature.inputs))
        self._create = state and self._with_named_attrs(state, 0)
        # What the rule has said for partly known shapes. Graphs were built on it.
        self._promises: dict[Any, list[Shape]] = {}
        self._state_lock = forks.reentrant_lock()

    def _with_named_attrs(self, function: Callable[..., Any], count: int) -> Callable[..., Any]:
        """The function, given the attributes that it names after its `count` inputs."""
        kinds = {name: attribute.kind for name, attribute in self.signature.attributes.items()}
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some functions that are written in C do not say.
            parameters = []
        if isinstance(function, np.ufunc):  # Its keywords, such as `dtype`, mean other things.
            parameters = []
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            named = {
                each.name
                for index, each in enumerate(parameters)
                if each.kind is each.KEYWORD_ONLY
                or (each.kind is each.POSITIONAL_OR_KEYWORD and index >= count)
            }
            kinds = {name: kind for name, kind in kinds.items() if name in named}

        def call(inputs: Sequence[Any], attrs: Mapping[str, Any], **more: Any) -> Any:
            keywords = {name: public_value(kind, attrs[name]) for name, kind in kinds.items()}
            with handled_by(None):  # Ops that it calls are no part of a tape, a trace or a pass.
                return function(*inputs, **keywords, **more)

        return call

    def _flat_outputs(self, result: Any, attrs: Mapping[str, Any], who: str) -> list[Any]:
        arguments = self.signature.outputs
        entries = [result] if len(arguments) == 1 else () if result is None else result
        if not isinstance(entries, list | tuple) or len(entries) != len(arguments):
            raise invalid(f"the {who} must return {len(arguments)} outputs, got {result!r:.80}")
        flat: list[Any] = []
        for argument, entry in zip(arguments, entries, strict=True):
            count = len(argument.declared(attrs))
            if argument.is_list and (not isinstance(entry, list | tuple) or len(entry) != count):
                raise invalid(f"the {who} must return a list of {count} for {argument.name}")
            flat += entry if argument.is_list else [entry]
        return flat

    def _nested_outputs(self, flat: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
        entries = nest(self.signature.outputs, attrs, flat)
        return entries[0] if len(entries) == 1 else entries

    def _shapes(self, given: Sequence[Shape], attrs: Mapping[str, Any]) -> list[Shape]:
        inputs = nest(self.signature.inputs, attrs, list(map(TensorShape, given)))
        try:
            found = self._flat_outputs(self._rule(inputs, attrs), attrs, "shape rule")
            return [TensorShape(shape)._dims for shape in found]
        except ValueError as error:
            raise invalid(str(error)) from error

    def _infer(self, /, *inputs: Any, **attrs: Any) -> Any:
        given = tuple(spec.shape for spec in _flat(inputs))
        shapes = self._shapes(given, attrs)
        is_partial = any(shape is None or None in shape for shape in given)
        if is_partial and len(self._promises) < MOST_REMEMBERED:
            self._promises[given, _key(attrs)] = shapes
        return self._nested_outputs(shapes, attrs)

    def _compute(self, /, *inputs: Any, context: Context, **attrs: Any) -> Any:
        arrays = _flat(inputs)
        # Copies both ways: the kernel may write to what it gets, and keep what it returns.
        copies = nest(self.signature.inputs, attrs, [array.copy() for array in arrays])
        if self._create is None:
            result = self._kernel(copies, attrs)
        else:
            # By op, so that the state ends with it and a later op of this name starts afresh.
            states: Any = context.state(weakref.WeakKeyDictionary)
            with self._state_lock:
                if self not in states:
                    states[self] = self._create((), attrs)
            result = self._kernel(copies, attrs, state=states[self])
        found = self._flat_outputs(result, attrs, "kernel")
        results = list(map(checked_array, found, self.output_dtypes(attrs)))
        self._check_shapes([array.shape for array in arrays], results, attrs)
        return self._nested_outputs(results, attrs)

    def _check_shapes(self, given: list[Any], results: list[Array], attrs: Any) -> None:
        promises, key = [(given, self._shapes(given, attrs))], _key(attrs)
        for (blurred, other), shapes in list(self._promises.items()):
            if other == key and all(map(_admits, blurred, given)):
                promises.append((blurred, shapes))
        for inputs, shapes in promises:
            for shape, result in zip(shapes, results, strict=True):
                if not _admits(shape, result.shape):
                    raise invalid(
                        f"the kernel gave the shape {describe(result.shape)}, but the shape rule "
                        f"gives {describe(shape)} for {', '.join(map(describe, inputs)) or 'it'}"
                    )


def _flat(entries: Sequence[Any]) -> list[Any]:
    return [each for entry in entries for each in (entry if type(entry) is list else [entry])]


def _key(value: Any) -> Any:
    if isinstance(value, dict | tuple):
        return tuple(map(_key, sorted(value.items()) if isinstance(value, dict) else value))
    return (value.shape, repr(value.tolist())) if isinstance(value, np.ndarray) else value


def _admits(shape: Shape, actual: tuple[int, ...]) -> bool:
    return Spec(dtypes.float32, shape).admits(actual)


def checked_array(value: Any, dtype: DType) -> Array:
    """A new array for a result of users' code. Only Python's own values are converted."""
    try:
        array, found = to_array(value, None if hasattr(value, "dtype") else dtype)
    except (TypeError, ValueError):
        raise invalid(f"the result must be an array of {dtype.name}, got {value!r:.80}") from None
    if _WIDENS_SCALARS and not array.ndim and found._kind == dtype._kind:
        return to_array(array, dtype)[0]
    if found is not dtype:
        raise invalid(f"the result must have dtype {dtype.name}, got {found.name}")
    return array


def add(op: Op) -> Registration:
    with _lock:
        if registry.find(op.name) is not None:
            raise already_exists(f"there is already an op named {op.name}")
        registry.register(op)
    return Registration(lambda: registry.unregister(op))


def register_op(
    name: str,
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    attrs: Sequence[str] = (),
    kernel: Callable[..., Any],
    shape: Callable[..., Any],
    gradient: Callable[..., Any] | None = None,
    state: Callable[..., Any] | None = None,
    stateful: bool = False,
) -> Registration:
    """Add an op, for `raw_ops` and for models that name it.

    inputs, outputs, attrs: spec strings, such as "x: T" and "T: {float, double}".
    kernel: from a NumPy array for each input to one for each output.
    shape: from a TensorShape for each input to a shape for each output.
    gradient: as for `register_gradient`.
    state: makes each node's own state on its first run. The kernel gets that as `state=`.
    stateful: the op has side effects, so it runs in order even if its outputs are not used.

    The kernel, the shape rule and `state` also get each attribute that they name as a parameter.
    """
    op_def = op_def_of(name, inputs, outputs, attrs, is_stateful=bool(stateful or state))
    optional = {"gradient": gradient, "state": state}
    for label, function in ({"kernel": kernel, "shape": shape} | optional).items():
        if not callable(function) and not (function is None and label in optional):
            raise invalid(f"{name}: {label} must be a function, got {function!r:.80}")
    for each in op_def.attr:
        if each.name in _RESERVED:
            raise invalid(f"{name}: an attribute cannot be named {each.name!r}")
    op = UserOp(op_def, kernel, shape, state)
    op.gradient_rules = None if gradient is None else rules_for(op, gradient)
    return add(op)
