"""`function`: traces a Python function once for each type of arguments, and runs the traces."""

import functools
import inspect
import os
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.base import forks
from headrace._src.core.composite import TypeSpec
from headrace._src.core.devices import DeviceTensor
from headrace._src.core.handlers import current_trace
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.function import engines
from headrace._src.function.arguments import CallType, conformed, type_of
from headrace._src.function.concrete import ConcreteFunction, bound
from headrace._src.function.python_flow.conversion import converted_if_wanted
from headrace._src.state.lifting import FirstTrace, first_trace, is_at_top
from headrace._src.structures import nest

_MOST_SHORTCUTS = 256
_ANYWHERE = {Tensor, DeviceTensor}
_ONLY_TENSORS = {Tensor}


class _Settings:
    runs_eagerly = False


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Make every `function` call its Python code and trace nothing, which helps in debugging."""
    _Settings.runs_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """What `run_functions_eagerly` last set."""
    return _Settings.runs_eagerly


class PolymorphicFunction:
    """A Python function and its traces. `function` makes one."""

    def __init__(self, python_function: Callable[..., Any], **options: Any) -> None:
        self._python_function = python_function
        self._options = options
        self._name = getattr(python_function, "__name__", type(python_function).__name__)
        self._signature = inspect.signature(python_function)
        self._traces: dict[CallType, ConcreteFunction] = {}
        self._shortcuts: dict[Any, ConcreteFunction] = {}  # For calls with only plain tensors.
        self._count = 0
        self._open: set[tuple[int, CallType]] = set()  # By process: a fork ends others' traces.
        self._lock = forks.reentrant_lock()
        self._methods: dict[int, PolymorphicFunction] = {}
        functools.update_wrapper(self, python_function, updated=())

    @property
    def python_function(self) -> Callable[..., Any]:
        """The function as it was given."""
        return self._python_function

    @property
    def input_signature(self) -> tuple[Any, ...] | None:
        """The specs of the arguments, if they were fixed."""
        return self._options["input_signature"]

    def experimental_get_tracing_count(self) -> int:
        """How often the Python code has been traced."""
        return self._count

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The `pretty_printed_signature` of each trace so far."""
        texts = (each.pretty_printed_signature(verbose) for each in self._traces.values())
        return ("\n\n" if verbose else "\n").join(texts)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _Settings.runs_eagerly and current_trace() is None:
            return self._python_function(*args, **kwargs)
        key: Any = None
        if not kwargs and _ONLY_TENSORS.issuperset(map(type, args)):
            key = tuple([(each._dtype._number, each._array.shape) for each in args])
            if (concrete := self._shortcuts.get(key)) is not None:
                return concrete._run(args)
        elif not kwargs and _ANYWHERE.issuperset(map(type, args)):
            key = tuple([(each._dtype._number, each._dims) for each in args])
            if (concrete := self._shortcuts.get(key)) is not None:
                return concrete._run(args)
        concrete, leaves = self._concrete_for(args, kwargs)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if len(tensors) < len(concrete._specs):
            raise TypeError(f"{self._name} was called with a spec; it needs a tensor there")
        has_room = len(self._shortcuts) < _MOST_SHORTCUTS
        is_plain = key is not None and len(tensors) == len(args)
        if is_plain and has_room and concrete in self._traces.values():  # A first trace is not.
            self._shortcuts[key] = concrete
        return concrete._run(tensors)

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, among which a TensorSpec may stand for a tensor."""
        if self.input_signature is not None and not args and not kwargs:
            args = self.input_signature
        return self._concrete_for(args, kwargs, is_exact=True)[0]

    def _concrete_for(
        self, args: Sequence[Any], kwargs: dict[str, Any], is_exact: bool = False
    ) -> tuple[ConcreteFunction, list[Any]]:
        arguments = bound(self._signature, args, kwargs)
        if self.input_signature is None:
            call_type, leaves = type_of(arguments)
        else:
            call_type, specs = type_of(bound(self._signature, self.input_signature, {}))
            is_spec = any(isinstance(x, TypeSpec) for x in nest.flatten(arguments))
            fitted = None if is_spec else conformed(call_type.layout, call_type.leaves, arguments)
            leaves = specs if is_spec else type_of(fitted)[1]
        if (concrete := self._traces.get(call_type)) is None:
            with self._lock:
                concrete = self._found_or_traced(call_type, leaves, is_exact)
        if is_exact and not _has_names(concrete, leaves):  # They become a signature's keys.
            with self._lock:
                concrete = self._trace(concrete._type, leaves, self._refuse)
                self._traces = self._traces | {concrete._type: concrete}
        return concrete, leaves

    def _found_or_traced(
        self, call_type: CallType, leaves: list[Any], is_exact: bool
    ) -> ConcreteFunction:
        call_type = call_type.with_open_counts()
        for known, concrete in self._traces.items():
            if known == call_type or (not is_exact and known.admits(call_type)):
                return concrete
        if self._options["reduce_retracing"] and not is_exact:
            for known in self._traces:
                call_type = call_type.joined(known) or call_type
        if (opened := (os.getpid(), call_type)) in self._open:
            raise RecursionError(f"{self._name} calls itself with the same types, without end")
        self._open.add(opened)
        try:
            first = FirstTrace()
            concrete = once = self._trace(
                call_type, leaves, self._refuse if self._traces else first
            )
            if first.has_variables:  # What made them ran only that once: the trace is not typical.
                concrete = self._trace(call_type, leaves, self._refuse)
        finally:
            self._open.remove(opened)
        self._traces = self._traces | {call_type: concrete}
        return once if not is_exact and _claims_one_run(first) else concrete

    def _trace(self, call_type: CallType, leaves: list[Any], on_new_variable: Any) -> Any:
        self._count += 1
        target, engine = self._python_function, self._options["engine"]
        if self.input_signature is not None:  # Its specs name the inputs, whichever call is first.
            specs = type_of(bound(self._signature, self.input_signature, {}))[1]
            pairs = zip(specs, call_type.leaves, strict=True)
            named = tuple(spec if isinstance(spec, TensorSpec) else kind for spec, kind in pairs)
            call_type = call_type._replace(leaves=named)

        def traced(*args: Any, **kwargs: Any) -> Any:
            current_trace().converts_python = self._options["autograph"]
            return converted_if_wanted(target)(*args, **kwargs)

        return ConcreteFunction(
            traced, self._name, self._signature, call_type, leaves, engine, on_new_variable
        )

    def _refuse(self, variable: Any) -> None:
        raise ValueError(
            f"{self._name} may make variables only in its first call, and only once; "
            "make them outside it, or keep them for later calls"
        )

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """As a method, it has traces of its own for each object, which end with that object."""
        if instance is None:
            return self
        if (method := self._methods.get(id(instance))) is None:
            reference, unbound = weakref.ref(instance), self._python_function

            @functools.wraps(unbound)
            def call(*args: Any, **kwargs: Any) -> Any:
                return converted_if_wanted(unbound)(reference(), *args, **kwargs)

            call.__signature__ = inspect.signature(types.MethodType(unbound, instance))  # type: ignore[attr-defined]
            method = PolymorphicFunction(call, **self._options)
            self._methods[id(instance)] = method
            weakref.finalize(instance, self._methods.pop, id(instance), None)
        return _Method(method, instance)


def _claims_one_run(first: FirstTrace) -> bool:
    """Whether this call is to run the first trace. A trace around it must then run only once."""
    if not first.must_run or current_trace() is None:
        return first.must_run
    if (outer := first_trace()) is None or not is_at_top():
        return False
    outer.has_variables = outer.depends_on_call = True
    outer.to_set += first.to_set
    return True


def _has_names(concrete: ConcreteFunction, leaves: Sequence[Any]) -> bool:
    """Whether the trace's inputs have the names that the specs among the leaves give."""
    given = (leaf for leaf in leaves if isinstance(leaf, Tensor | TensorSpec))
    pairs = zip(given, concrete._specs, strict=True)
    return all(x.name in (None, spec.name) for x, spec in pairs if isinstance(x, TensorSpec))


class _Method:
    """Keeps the object alive for as long as its method is held."""

    __slots__ = ("__self__", "_function")

    def __init__(self, method: PolymorphicFunction, instance: Any) -> None:
        self._function, self.__self__ = method, instance

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
    *,
    engine: str | None = None,
) -> Any:
    """Trace a Python function, and run the trace as compiled code.

    input_signature: a spec for each argument. There is then one trace, and other arguments fail.
    autograph: whether Python's `if`, `while` and `for` work on tensors.
    reduce_retracing: leave open the sizes that vary between calls.
    engine: the name of the engine that runs the trace.

    Every trace is compiled, so `jit_compile` and the other options are only hints.
    """
    engines.find(engine)
    if experimental_autograph_options is not None:
        raise ValueError("experimental_autograph_options must be None: there are no such options")
    if input_signature is not None:
        is_listed = isinstance(input_signature, list | tuple)
        if not is_listed or not all(isinstance(x, TypeSpec) for x in nest.flatten(input_signature)):
            raise TypeError(f"input_signature must be a list of {TensorSpec.__name__}s")
    decorate = functools.partial(
        PolymorphicFunction,
        input_signature=None if input_signature is None else tuple(input_signature),
        autograph=autograph,
        reduce_retracing=reduce_retracing or bool(experimental_relax_shapes),
        engine=engine,
    )
    return decorate if func is None else decorate(func)
