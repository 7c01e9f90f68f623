"""The path of every call that a user's program makes to an op. It is kept short."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy import ndarray

from headrace._src.base.errors import OpError, invalid, locate
from headrace._src.core import eager
from headrace._src.core.arrays import to_array
from headrace._src.core.eager import KERNEL_FAULTS, MOST_REMEMBERED, Attrs, thread
from headrace._src.core.handlers import Handler, current, current_trace
from headrace._src.core.operands import flat_operands, typed_attrs
from headrace._src.core.signature import nest
from headrace._src.core.tensor import Tensor, blank, new_identity
from headrace._src.core.tensor_operators import TensorOperators, is_composite

_INTEGER = {int}
_DTYPE_BITS = 8
_constants: dict[Any, list[Tensor | None]] = {}
_scalars: dict[Any, Tensor] = {}


def call(op: Any, /, *inputs: Any, **given: Any) -> Any:
    handler = current.handler
    if handler is not None and not isinstance(handler, Handler):
        return op.build(handler, inputs, given)
    flat: Sequence[Any] = inputs
    attrs = None
    if len(inputs) == op.arity:
        numbers = 0
        for each in inputs:
            if not isinstance(each, Tensor):
                flat = _with_constants(op, inputs, given)
                break
            numbers = numbers << _DTYPE_BITS | each._dtype._number
        else:
            try:  # noqa: SIM105  (`suppress` costs a microsecond.)
                attrs = op.known_attrs[(numbers, *given.items()) if given else numbers]
            except (KeyError, TypeError):
                pass
    else:
        flat = flat_operands(op.signature, inputs, given)
    if attrs is None:
        attrs = resolved(op, flat, given)
    outputs = eager.run(op, flat, attrs) if handler is None else handler.apply(op, flat, attrs)
    if op.has_one_output:
        return outputs[0]
    if not op.has_list_output:
        return tuple(outputs) or None
    results = nest(op.signature.outputs, attrs, outputs)
    return results[0] if len(results) == 1 else tuple(results)


def _with_constants(op: Any, inputs: Sequence[Any], given: dict[str, Any]) -> list[Any]:
    """Axes and shapes are mostly the same few integers, so their tensors are remembered."""
    key: list[Any] = [op]
    for each in inputs:
        kind = type(each)
        if kind is Tensor:
            key.append(each._dtype._name)
        elif kind is int:
            key.append(each)
        elif kind in (tuple, list) and len(each) <= 8 and _INTEGER.issuperset(map(type, each)):
            key.append(tuple(each))
        else:
            return flat_operands(op.signature, inputs, given)
    is_on_host = current_trace() is None and current.idle is None  # Or constants go elsewhere.
    if not is_on_host or not op.type_attributes.isdisjoint(given):
        return flat_operands(op.signature, inputs, given)
    if (known := _constants.get(frozen := tuple(key))) is None:
        if len(_constants) >= MOST_REMEMBERED:
            _constants.clear()
        pairs = zip(inputs, flat_operands(op.signature, inputs, given), strict=True)
        known = _constants[frozen] = [None if x is made else made for x, made in pairs]
    return [x if made is None else made for x, made in zip(inputs, known, strict=False)]


def resolved(op: Any, flat: Sequence[Tensor], given: dict[str, Any]) -> Attrs:
    """The complete attributes for these inputs."""
    numbers = 0
    for tensor in flat:
        numbers = numbers << _DTYPE_BITS | tensor._dtype._number
    key: Any = (numbers, *given.items()) if given else numbers
    try:
        return op.known_attrs[key]
    except KeyError:
        pass
    except TypeError:
        if any(type(value) is list for value in given.values()):
            frozen = {name: tuple(x) if type(x) is list else x for name, x in given.items()}
            return resolved(op, flat, frozen)
        key = None
    try:
        attrs = Attrs(op, op.complete(typed_attrs(op.signature, flat, given)))
    except OpError as error:
        raise _refusal(op, error) from None
    # The cache must not keep functions and callbacks, with all that they hold, alive.
    if key is not None and not op.holds_objects:
        if len(op.known_attrs) >= MOST_REMEMBERED:
            op.known_attrs.clear()
        op.known_attrs[key] = attrs
    return attrs


def _refusal(op: Any, error: OpError) -> Exception:
    """TensorFlow's class for a bad dtype or attribute, which differs while tracing."""
    is_about_dtype = " may be " in error.message or ", got " in error.message
    error = locate(invalid(error.message) if is_about_dtype else error, f"{op.name}: ", "")
    if current_trace() is None:
        return error
    return (TypeError if is_about_dtype else ValueError)(error.message)


def pair_caller(op: Any) -> Callable[[Any, Any], Any]:
    """The op as an operator: two operands of one dtype, and no attributes."""
    known: dict[int, Attrs] = {}

    def pair(x: Any, y: Any) -> Any:
        if type(x) is not Tensor or type(y) is not Tensor:
            if type(y) is Tensor:
                x = _beside(x, y)
            elif is_composite(y):
                return NotImplemented
            elif type(x) is Tensor:
                y = _beside(y, x)
            elif type(x) is float or type(x) is int:
                x = _beside(x, y := _beside(y, x))
            else:
                y = _beside(y, x := _beside(x, y))
            if not isinstance(x, Tensor) or not isinstance(y, Tensor):
                x, y = flat_operands(op.signature, (x, y), {})
        key = x._dtype._number << _DTYPE_BITS | y._dtype._number
        if (attrs := known.get(key)) is None:
            attrs = known[key] = resolved(op, (x, y), {})
        if (handler := current.handler) is not None:
            return handler.apply(op, (x, y), attrs)[0]
        if type(x) is not Tensor or type(y) is not Tensor:
            return eager.run(op, (x, y), attrs)[0]
        first, second = x._array, y._array
        if (kernel := attrs.kernels.get((first.shape, second.shape))) is None:
            return eager.run(op, (x, y), attrs)[0]
        try:
            result = thread.quietly(kernel, first, second)
        except KERNEL_FAULTS as fault:
            raise eager.explained(op, fault, (x, y), attrs) from None
        if type(result) is not ndarray or result.dtype is not attrs.held:
            result = eager.as_held(result, attrs.held)
        tensor = blank(Tensor)
        tensor._array, tensor._dtype, tensor._identity = result, attrs.dtypes[0], new_identity()
        return tensor

    return pair


def _beside(value: Any, other: Any) -> Any:
    """A variable's value, or a Python number as a tensor like `other`."""
    if type(value) is not float and type(value) is not int:
        is_variable = isinstance(value, TensorOperators) and not isinstance(value, Tensor)
        return value.__tf_tensor__() if is_variable else value
    if type(other) is not Tensor:
        return value
    key = type(value), value or str(value), other._dtype._number  # -0.0 equals 0.0.
    if (tensor := _scalars.get(key)) is None:
        if current_trace() is not None:
            return value
        if len(_scalars) >= MOST_REMEMBERED:
            _scalars.clear()
        tensor = _scalars[key] = Tensor(*to_array(value, other._dtype))
    return tensor
