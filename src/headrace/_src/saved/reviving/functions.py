"""Stored functions as callables. Each trace is converted when it is first needed."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.composite import TypeSpec
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.function.arguments import type_of
from headrace._src.function.concrete import Arguments, ConcreteFunction
from headrace._src.function.polymorphic import PolymorphicFunction
from headrace._src.saved.reviving.matching import Mismatch, match, shown, tensors_for
from headrace._src.saved.reviving.values import ANY_ARGUMENTS
from headrace._src.structures.layout import split

_MOST_SHORTCUTS = 256
_PLAIN = {Tensor, bool, int, str, type(None)}

Choice = tuple[ConcreteFunction, list[Tensor]]


class StoredTrace:
    """One trace in a file. `body` calls its ops on a tensor for each one in `arguments`.

    `outputs` describes the results, if the file does.
    """

    def __init__(
        self, name: str, arguments: Arguments, body: Callable[..., Any], lock: Any, outputs: Any
    ) -> None:
        self.name, self.arguments, self.outputs = name, arguments, outputs
        self.specs = [leaf for leaf in split(arguments)[0] if isinstance(leaf, TypeSpec)]
        self._body, self._lock = body, lock
        self._concrete: ConcreteFunction | None = None

    @property
    def concrete(self) -> ConcreteFunction:
        if self._concrete is None:
            with self._lock:
                self._concrete = self._concrete or self._traced()
        return self._concrete

    def _traced(self) -> ConcreteFunction:
        def traced(*args: Any, **kwargs: Any) -> Any:
            leaves = split((args, kwargs), expand=True)[0]
            return self._body(*(leaf for leaf in leaves if isinstance(leaf, Tensor)))

        call_type, leaves = type_of(self.arguments)
        return ConcreteFunction(
            traced, self.name, ANY_ARGUMENTS, call_type, leaves, None, lambda variable: None
        )

    def tensors(self, wanted: Any, given: Any, converts: bool) -> list[Tensor]:
        """The flat arguments. `wanted` holds this trace's specs, nested as `given` should be."""
        found: dict[int, Any] = {}
        match(wanted, given, converts, found)
        return [tensor for spec in self.specs for tensor in tensors_for(spec, found[id(spec)])]


def _call(
    choose: Callable[[Any, Any], Choice], shortcuts: dict[Any, Any], args: Any, kwargs: Any
) -> Any:
    """Run the trace that `choose` gives. For plain arguments, what it gave is remembered."""
    values, key = [*args, *kwargs.values()], None
    if _PLAIN.issuperset(map(type, values)):
        kinds = [
            (x._dtype._number, x._array.shape) if type(x) is Tensor else (type(x), x)
            for x in values
        ]
        if (known := shortcuts.get(key := (*kwargs, *kinds))) is not None:
            return known[0]._run([values[position] for position in known[1]])
    concrete, tensors = choose(args, kwargs)
    positions = {id(value): index for index, value in enumerate(values) if type(value) is Tensor}
    is_direct = len(positions) == len(tensors) and positions.keys() == set(map(id, tensors))
    if key is not None and is_direct and len(shortcuts) < _MOST_SHORTCUTS:
        shortcuts[key] = concrete, [positions[id(tensor)] for tensor in tensors]
    return concrete._run(tensors)


def _named(signature: inspect.Signature, args: Sequence[Any], kwargs: Any) -> dict[str, Any]:
    arguments = signature.bind(*args, **kwargs)
    arguments.apply_defaults()
    return arguments.arguments


def _wanted(signature: inspect.Signature, trace: StoredTrace) -> dict[str, Any] | None:
    try:
        return _named(signature, *trace.arguments)
    except TypeError:
        return None


class LoadedConcreteFunction(ConcreteFunction):
    """One stored trace. It takes its arguments as they were nested, or just its tensors.

    keywords: a name for each of those tensors. positional: how many may come without their names.
    """

    def __init__(
        self,
        trace: StoredTrace,
        signature: inspect.Signature | None,
        keywords: Sequence[str] | None = None,
        positional: int = 0,
    ) -> None:
        self._stored = trace
        self._shortcuts: dict[Any, Any] = {}
        self._declared = signature
        self._wanted = None if signature is None else _wanted(signature, trace)
        if keywords is None:
            keywords = [getattr(spec, "name", None) or "input" for spec in trace.specs]
            positional = len(keywords)
        self._keywords, self._positional = list(keywords), positional

    def __getattr__(self, name: str) -> Any:
        """What a ConcreteFunction has is there once the trace is converted."""
        if name.startswith("_") and not name.startswith(("__", "_stored", "_repr", "_ipython")):
            return getattr(self._stored.concrete, name)
        raise AttributeError(f"a concrete function has no attribute {name!r}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _call(self._chosen, self._shortcuts, args, kwargs)

    def _chosen(self, args: Any, kwargs: Any) -> Choice:
        tensors = self._tensors(args, kwargs)
        return self._stored.concrete, tensors

    def _tensors(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        problem = None
        if self._declared is not None and self._wanted is not None:
            try:
                return self._stored.tensors(self._wanted, self._nested(args, kwargs), True)
            except TypeError as error:
                problem = error
        names = self._keywords[len(args) :]
        is_flat = len(self._keywords) == len(self._flat_specs) and kwargs.keys() == set(names)
        if len(args) > self._positional or not is_flat:
            if isinstance(problem, Mismatch):
                raise TypeError(f"{self!r}: {problem}")
            order = f"only {self._positional} without" if self._positional else "all with"
            raise TypeError(
                f"{self._stored.name} takes {', '.join(self._keywords) or 'nothing'}, {order} "
                f"their names; got {len(args)} without, and {', '.join(kwargs) or 'none'} with"
            )
        flat, found = [*args, *(kwargs[name] for name in names)], dict[int, Any]()
        for name, spec, given in zip(self._keywords, self._flat_specs, flat, strict=True):
            try:
                match(spec, given, True, found)
            except Mismatch as error:
                raise TypeError(f"{name} of {self._stored.name}: {error}") from None
        return [x for spec in self._flat_specs for x in tensors_for(spec, found[id(spec)])]

    def _nested(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """An argument without tensors is part of the trace, so it may be left out."""
        assert self._declared is not None and self._wanted is not None
        given = self._declared.bind_partial(*args, **kwargs)
        fixed = {
            name: value
            for name, value in self._wanted.items()
            if name not in given.arguments
            if not any(isinstance(leaf, TypeSpec) for leaf in split(value)[0])
        }
        given.apply_defaults()
        if missing := self._wanted.keys() - given.arguments.keys() - fixed.keys():
            raise TypeError(f"the argument {min(missing)!r} is missing")
        return given.arguments | fixed

    @functools.cached_property
    def _flat_specs(self) -> list[TensorSpec]:
        return split(self._stored.specs, expand=True)[0]

    @property
    def name(self) -> bytes:
        """The name that the file gives it."""
        return self._stored.name.encode()

    @property
    def structured_input_signature(self) -> Any:
        """The positional and keyword arguments, with a spec for each tensor."""
        args, kwargs = self._stored.arguments
        return args, dict(kwargs)

    @property
    def structured_outputs(self) -> Any:
        """The results, with a spec or a traced tensor for each tensor."""
        if self._stored.outputs is NotImplemented:
            return self._stored.concrete.structured_outputs
        return self._stored.outputs

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self._stored.name}({_listed(self._stored.arguments)})>"


def _listed(arguments: Arguments) -> str:
    args, kwargs = arguments
    return ", ".join([*map(shown, args), *(f"{key}={shown(x)}" for key, x in kwargs.items())])


class LoadedFunction(PolymorphicFunction):
    """A function without its Python code: a call runs the first stored trace that it fits."""

    def __init__(
        self,
        name: str,
        signature: inspect.Signature,
        input_signature: Sequence[Any] | None,
        traces: Sequence[LoadedConcreteFunction],
    ) -> None:
        def restored(*args: Any, **kwargs: Any) -> Any:
            return self(*args, **kwargs)

        restored.__signature__, restored.__name__ = signature, name  # type: ignore[attr-defined]
        options = {"autograph": False, "reduce_retracing": False, "engine": None}
        specs = None if input_signature is None else tuple(input_signature)
        super().__init__(restored, input_signature=specs, **options)
        self._loaded = list(traces)

    @property
    def concrete_functions(self) -> list[ConcreteFunction]:
        """The stored traces."""
        return list(self._loaded)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _call(self._chosen, self._shortcuts, args, kwargs)

    def _chosen(self, args: Any, kwargs: Any) -> Choice:
        given = _named(self._signature, args, kwargs)
        for converts in (False, True):
            for each in self._loaded:
                stored = each._stored
                try:
                    if each._wanted is None:
                        tensors = stored.tensors(stored.arguments, (args, kwargs), converts)
                    else:
                        tensors = stored.tensors(each._wanted, given, converts)
                except Mismatch:
                    continue
                return stored.concrete, tensors
        options = "".join(f"\n  {_listed(each._stored.arguments)}" for each in self._loaded)
        raise (ValueError if self.input_signature is None else TypeError)(
            f"no stored trace of {self._name} fits the arguments\n  {_listed((args, kwargs))}\n"
            + (f"It was traced for:{options}" if options else "It was saved before any was made.")
        )
