"""Decorators that change how a function is differentiated."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from headrace._src.api.tapes import GradientTape, watchable, with_values
from headrace._src.autodiff.custom import VariableWatcher, with_gradient
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.function.python_flow.conversion import converted_if_wanted
from headrace._src.state.variable import Variable
from headrace._src.structures import nest
from headrace._src.structures.layout import join, split
from headrace._src.structures.shaped_spec import NeverDense


def _watching(function: Any, args: Any, kwargs: Any, hides: bool) -> tuple[Any, list[Variable]]:
    """The function's result, and the trainable variables that it read and was not given."""
    watcher = VariableWatcher(hides)
    watcher.attach()
    try:
        result = converted_if_wanted(function)(*args, **kwargs)
    finally:
        watcher.detach()
    given = set(map(id, nest.flatten((args, kwargs))))
    found = [each for key, each in watcher.variables.items() if key not in given]
    return result, sorted(found, key=lambda variable: variable.handle._identity)


def _as_gradient(value: Any, like: Any) -> Any:
    if value is None or isinstance(value, IndexedSlices):
        return value
    return convert(value, hint=like.dtype)


def _values(value: Any) -> Any:
    """Gradients flow through the values of a ragged or sparse tensor, and not its other parts."""
    return watchable(value) if isinstance(value, NeverDense) else value


def custom_gradient(f: Any = None) -> Any:
    """Decorate a function that returns its result and a function for its gradient.

    That takes the gradient of each result and gives that of each argument. If the function reads
    trainable variables, it also takes `variables=`, and gives both lists of gradients.
    """
    if f is None:
        return custom_gradient
    is_method = next(iter(inspect.signature(f).parameters), None) in ("self", "cls")

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        (result, gradient_function), variables = _watching(f, args, kwargs, hides=False)
        parameters = inspect.getfullargspec(gradient_function)
        takes_variables = "variables" in (*parameters.args, *parameters.kwonlyargs)
        if variables and not (takes_variables or parameters.varkw):
            names = ", ".join(variable.name for variable in variables)
            raise TypeError(f"the function reads {names}, so its gradient must take `variables`")
        inputs = [convert(_values(each)) for each in nest.flatten(args[is_method:])]
        leaves, layout = split(result)
        leaves = [x if isinstance(x, NeverDense) else convert(x) for x in leaves]

        def rule(gradients: list[Any]) -> list[Any]:
            function = converted_if_wanted(gradient_function)
            gradients = list(map(with_values, leaves, gradients))
            found, more = (
                function(*gradients, variables=variables)
                if variables
                else (function(*gradients), [])
            )
            found = list(map(_values, nest.flatten(found)))
            if len(found) != len(inputs) or len(more) != len(variables):
                raise ValueError(
                    f"the gradient function must give {len(inputs)} gradients for arguments and "
                    f"{len(variables)} for variables, got {len(found)} and {len(more)}"
                )
            return list(map(_as_gradient, [*found, *more], [*inputs, *variables]))

        sources = [*inputs, *(variable.handle for variable in variables)]
        results = with_gradient(list(map(_values, leaves)), sources, rule)
        return join(layout, list(map(with_values, leaves, results)))

    return decorated


def recompute_grad(f: Callable[..., Any]) -> Any:
    """Decorate a function so that an eager tape keeps only its arguments, and runs it again."""

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        leaves, layout = split((args, kwargs))
        leaves = [convert(x) if isinstance(x, Variable) else x for x in leaves]
        args, kwargs = join(layout, leaves)
        result, variables = _watching(f, args, kwargs, hides=True)
        inputs = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        results, result_layout = split(result)

        def rule(gradients: list[Any]) -> list[Any]:
            fresh = [raw.Identity(x) if isinstance(x, Tensor) else x for x in leaves]
            sources = [*(leaf for leaf in fresh if isinstance(leaf, Tensor)), *variables]
            again_args, again_kwargs = join(layout, fresh)
            with GradientTape() as tape:
                tape.watch(sources)
                again = converted_if_wanted(f)(*again_args, **again_kwargs)
            return tape.gradient(list(map(convert, nest.flatten(again))), sources, gradients)

        sources = [*inputs, *(variable.handle for variable in variables)]
        return join(result_layout, with_gradient(list(map(convert, results)), sources, rule))

    return decorated


def grad_pass_through(f: Callable[..., Any]) -> Any:
    """Decorate a function so that the gradient goes through it unchanged."""

    @custom_gradient
    def decorated(*args: Any, **kwargs: Any) -> Any:
        def unchanged(*gradients: Any, variables: Any = None) -> Any:
            return (gradients, [None] * len(variables)) if variables else gradients

        return f(*args, **kwargs), unchanged

    return functools.wraps(f)(decorated)
