"""Python code that runs each time a traced function does."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.api.idioms import listed
from headrace._src.autodiff.custom import with_gradient
from headrace._src.autodiff.recording import dense
from headrace._src.autodiff.tape import Tape
from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core.arrays import to_array
from headrace._src.core.composite import TypeSpec
from headrace._src.core.context import box
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.graph.tracing import refine
from headrace._src.structures.layout import join, split
from headrace._src.structures.shaped_spec import NeverDense


def _specs(Tout: Any) -> list[Any]:
    kinds = [] if Tout is None else listed(Tout)
    return [kind if isinstance(kind, TypeSpec) else TensorSpec(None, kind) for kind in kinds]


def _counted(result: Any, count: int, is_single: bool) -> list[Any]:
    is_one = is_single or (count == 1 and not isinstance(result, list | tuple))
    results = [] if not count else [result] if is_one else list(result)
    if len(results) != count:
        raise invalid(f"the Python function must give {count} values, got {len(results)}")
    return results


def _checked(tensor: Tensor, dtype: DType) -> Tensor:
    if tensor.dtype is not dtype:
        raise invalid(f"the Python function must give {dtype.name}, got {tensor.dtype.name}")
    return tensor


def _shaped(results: Sequence[Tensor], specs: Sequence[TensorSpec], Tout: Any) -> Any:
    for tensor, spec in zip(results, specs, strict=True):
        refine(tensor, spec.shape._dims)
    return list(results) if isinstance(Tout, list | tuple) else results[0] if results else None


def _decorator(run: Callable[..., Any], func: Any, **options: Any) -> Any:
    if func is None:
        return lambda func: _decorator(run, func, **options)

    @functools.wraps(func)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        def by_position(*values: Any) -> Any:
            return func(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))

        return run(by_position, [*args, *kwargs.values()], **options)

    return decorated


def py_function(
    func: Any = None, inp: Any = None, Tout: Any = None, name: str | None = None
) -> Any:
    """Call `func` on eager tensors, also from a traced function. Without `inp`, it decorates."""
    if inp is None:
        return _decorator(py_function, func, Tout=Tout)
    specs = _specs(Tout)
    is_dense = all(isinstance(spec, TensorSpec) for spec in specs)
    if not is_dense or any(isinstance(each, NeverDense) for each in inp):
        return _by_components(func, inp, Tout)
    inputs = list(map(convert, inp))
    kinds = [tensor.dtype for tensor in inputs]

    def eagerly(tensors: Sequence[Tensor]) -> list[Tensor]:
        results = _counted(func(*tensors), len(specs), not isinstance(Tout, list | tuple))
        pairs = zip(results, specs, strict=True)
        return [_checked(convert(x, hint=spec.dtype), spec.dtype) for x, spec in pairs]

    def forward(arrays: list[Array]) -> list[Array]:
        tensors, tape = list(map(Tensor, arrays, kinds)), Tape(is_persistent=True)
        with handled_by(None):
            tape.attach()
            for tensor in tensors:
                tape.watch(tensor)
            results = eagerly(tensors)
        return [*(result._array for result in results), box((tape, tensors, results))]

    if current_trace() is None:
        return _shaped(eagerly(inputs), specs, Tout)
    wanted = [*(spec.dtype for spec in specs), dtypes.variant]
    *results, record = raw._Callback(inputs, call=forward, Tout=wanted)
    record = raw.StopGradient(record)
    return _shaped(with_gradient(results, inputs, _gradient_rule(record, kinds)), specs, Tout)


def _by_components(func: Any, inp: Any, Tout: Any) -> Any:
    """Ragged and sparse tensors go to and from a callback as their dense parts."""
    specs, is_single = _specs(Tout), not isinstance(Tout, list | tuple)
    given = [x if isinstance(x, NeverDense) else convert(x) for x in inp]
    inputs, input_layout = split(given, expand=True)
    wanted, layout = split(specs, expand=True)

    def on_parts(*parts: Tensor) -> list[Any]:
        results = _counted(func(*join(input_layout, parts)), len(specs), is_single)
        found = []
        for result, spec in zip(results, specs, strict=True):
            if not isinstance(spec, TensorSpec) and not spec.is_compatible_with(result):
                raise invalid(f"the Python function must give a {spec}, got {result!r:.80}")
            found += result._components if isinstance(result, NeverDense) else [result]
        return found

    results = join(layout, py_function(on_parts, inputs, wanted))
    return (results[0] if results else None) if is_single else results


def _gradient_rule(record: Tensor, kinds: list[DType]) -> Callable[[list[Any]], list[Any]]:
    """The gradient is another callback, which asks the tape that the first one kept."""
    flowing = [index for index, kind in enumerate(kinds) if kind.is_floating or kind.is_complex]

    def rule(gradients: list[Any]) -> list[Any]:
        seeded = [index for index, gradient in enumerate(gradients) if gradient is not None]

        def backward(arrays: list[Array]) -> list[Array]:
            tape, inputs, results = arrays[0].item()
            targets, sources = [results[i] for i in seeded], [inputs[i] for i in flowing]
            seeds = [Tensor(array, x.dtype) for array, x in zip(arrays[1:], targets, strict=True)]
            with handled_by(None):
                pairs = zip(tape.gradients(targets, seeds, sources), sources, strict=True)
                return [(filled_like(x, 0) if g is None else dense(g))._array for g, x in pairs]

        arguments = [record, *(gradients[index] for index in seeded)]
        found = iter(raw._Callback(arguments, call=backward, Tout=[kinds[i] for i in flowing]))
        return [next(found) if index in flowing else None for index in range(len(kinds))]

    return rule


def numpy_function(
    func: Any = None,
    inp: Any = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Call `func` on NumPy arrays, also from a traced function. No gradient flows through it."""
    if inp is None:
        return _decorator(numpy_function, func, Tout=Tout)
    specs = _specs(Tout)
    if not all(isinstance(spec, TensorSpec) for spec in specs):
        raise unimplemented("numpy_function can give only dense tensors; use py_function")

    def call(arrays: list[Array]) -> list[Array]:
        with handled_by(None):
            result = func(*(array.copy() if array.ndim else array[()] for array in arrays))
        results = _counted(result, len(specs), not isinstance(Tout, list | tuple))
        held = [x if isinstance(x, str | bytes) else np.asarray(x) for x in results]
        pairs = zip(held, specs, strict=True)
        return [_checked(Tensor(*to_array(x)), spec.dtype)._array for x, spec in pairs]

    inputs = [raw.StopGradient(convert(each)) for each in inp]
    results = raw._Callback(inputs, call=call, Tout=[spec.dtype for spec in specs])
    return _shaped(results, specs, Tout)
