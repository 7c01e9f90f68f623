"""One trace of a Python function."""

import functools
import importlib
import inspect
import time
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.splitting import call, set_apart
from headrace._src.base import runtime_metrics
from headrace._src.core.composite import Composite
from headrace._src.core.conversion import convert
from headrace._src.core.device_registry import mean_the_host
from headrace._src.core.devices import DeviceTensor
from headrace._src.core.eager import HOST, Attrs
from headrace._src.core.handlers import current
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor, captured
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.core.trackable import deferred
from headrace._src.function import engines
from headrace._src.function.arguments import CallType, conformed, type_of
from headrace._src.graph.tracing import Trace
from headrace._src.structures import nest
from headrace._src.structures.layout import join, split

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_READY = {Tensor, DeviceTensor}
_PLAIN = {Tensor}


def bound(signature: inspect.Signature, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
    """One spelling for all calls that mean the same."""
    arguments = signature.bind(*args, **kwargs)
    arguments.apply_defaults()
    return arguments.args, dict(sorted(arguments.kwargs.items()))


class ConcreteFunction:
    """A function traced for one type of arguments. It runs without its Python code."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        name: str,
        signature: inspect.Signature,
        call_type: CallType,
        leaves: Sequence[Any],
        engine: str | None,
        on_new_variable: Callable[[Any], None],
    ) -> None:
        self._signature, self._type = signature, call_type
        runtime_metrics.traces.increase_by(1)
        trace = Trace(name)
        trace.on_new_variable = on_new_variable
        inputs, specs = [], []
        for kind, leaf, label in zip(call_type.leaves, leaves, self._labels(), strict=True):
            if not isinstance(kind, TensorSpec):
                inputs.append(leaf)
                continue
            given = kind.name or getattr(leaf, "_name", None)
            specs.append(TensorSpec(kind.shape, kind.dtype, given or label))
            inputs.append(trace.parameter(kind.dtype, kind.shape._dims, specs[-1].name or label))
            if isinstance(leaf, Tensor):
                trace.examples[inputs[-1].value] = leaf
        self._specs = specs
        args, kwargs = join(call_type.layout, inputs)
        scope, current.scope = current.scope, ""
        try:
            with trace.active():
                results, self._layout = split(python_function(*args, **kwargs), expand=True)
                results = list(map(_as_result, results))
        finally:
            current.scope, trace.examples = scope, {}
        self._is_missing = [result is None for result in results]
        self._inputs = trace.parameters
        self._outputs = [result for result in results if result is not None]
        self._captures = trace.captures(self._outputs)
        self._variables = tuple(trace.variables.values())
        self._function = trace.finish(self._outputs, self._captures)
        self._dtypes = [value.dtype for value in self._function.results]
        self._asked = {node.device for node in self._function.walk() if node.device}
        self._is_placed = any(isinstance(each, DeviceTensor) for each in self._captures)
        self._executable = engines.find(engine)(self._function)

    def _labels(self) -> list[str]:
        """For each leaf, the name of the parameter that it is part of."""
        layout: Any = self._type.layout
        (_, _, positional), (_, (keywords, _), named) = layout[2]
        names = [*self._signature.parameters, *["args"] * len(positional)][: len(positional)]
        labels = []
        for name, member in zip([*names, *keywords], positional + named, strict=True):
            labels += [f"{name}_{n}" if n else name for n in range(_count_leaves(member))]
        return labels

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            given = bound(self._signature, args, kwargs)
            arguments = conformed(self._type.layout, self._type.leaves, given)
        except TypeError:
            # It may also be called with just its tensors, in order or by their names.
            names = [spec.name for spec in self._specs][len(args) :]
            if len(args) > len(self._specs) or sorted(map(str, names)) != sorted(kwargs):
                raise
            flat = [*args, *(kwargs[str(name)] for name in names)]
            return self._run(conformed(split(self._specs)[1], self._specs, flat))
        return self._run([leaf for leaf in type_of(arguments)[1] if isinstance(leaf, Tensor)])

    def _run(self, tensors: Sequence[Tensor]) -> Any:
        results: Any
        if deferred.on_use:
            deferred.on_use()
        start = time.perf_counter()
        handler = current.handler
        if handler is None and (
            self._is_placed
            or not _PLAIN.issuperset(map(type, tensors))
            or (self._asked and not mean_the_host(self._asked))
        ):
            handler = HOST  # As one op, the call finds its devices.
        if handler is None:
            arrays = self._executable(*[x._array for x in (*tensors, *self._captures)])
            results = list(map(Tensor, arrays, self._dtypes))
        else:
            for variable in self._variables:
                handler.accessed(variable)
            captures = self._captures if current.idle is None else map(captured, self._captures)
            if handler is HOST and _READY.issuperset(map(type, tensors)):
                results = HOST.apply(
                    raw.StatefulPartitionedCall, [*tensors, *captures], self._attrs
                )
            else:
                results = call(self._function, [*tensors, *captures])
            if handler.trace and not handler.trace.is_graph:
                results = set_apart(results)
            if self._layout is None and not results and handler.trace and handler.trace.is_graph:
                return handler.trace.last_operation()  # So that a run can ask for its effects.
        if handler is None or not handler.trace:
            runtime_metrics.function_called(time.perf_counter() - start)
        return results[0] if self._layout is None and results else self._structured(results)

    @functools.cached_property
    def _attrs(self) -> Attrs:
        """Those of a call as one op. Working them out takes longer than a step on a GPU."""
        kinds = {"Tin": [value.dtype for value in self._function.parameters], "Tout": self._dtypes}
        op = raw.StatefulPartitionedCall
        return Attrs(op, op.complete({"f": self._function, **kinds}))

    def _structured(self, results: Sequence[Any]) -> Any:
        found = iter(results)
        return join(self._layout, [None if gap else next(found) for gap in self._is_missing])

    @property
    def name(self) -> bytes:
        """The name of the Python function."""
        return self._function.name.encode()

    @functools.cached_property
    def graph(self) -> Any:
        """A Graph with a copy of the nodes, to look at. The function never follows it."""
        # Found by name: graphs are a layer above functions.
        return importlib.import_module("headrace._src.session.viewing").graph_of(self)

    @property
    def inputs(self) -> list[Tensor]:
        """The tensors of `graph` that stand for the arguments."""
        return self.graph.inputs[: len(self._inputs)]

    @property
    def outputs(self) -> list[Tensor]:
        """The tensors of `graph` that it returns, flat."""
        return list(self.graph.outputs)

    @property
    def captured_inputs(self) -> list[Tensor]:
        """The floating-point tensors and the handles that it takes from its surroundings."""
        return list(self._captures)

    @property
    def structured_input_signature(self) -> Any:
        """The positional and keyword arguments, with a spec for each tensor."""
        specs = iter(self._specs)
        leaves = [next(specs) if isinstance(x, TensorSpec) else x.get() for x in self._type.leaves]
        return _with_specs(self._type.layout, iter(leaves))

    @property
    def structured_outputs(self) -> Any:
        """What the Python function returned while it was traced."""
        return self._structured(self._outputs)

    @property
    def output_shapes(self) -> Any:
        """The shape of each result, nested as the results are."""
        return nest.map_structure(lambda x: getattr(x, "shape", None), self.structured_outputs)

    @property
    def output_dtypes(self) -> Any:
        """The dtype of each result, nested as the results are."""
        return nest.map_structure(lambda x: getattr(x, "dtype", None), self.structured_outputs)

    @property
    def variables(self) -> tuple[Any, ...]:
        """The variables that it reads."""
        return self._variables

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        """The trainable ones among them."""
        return tuple(variable for variable in self._variables if variable.trainable)

    def as_text(self) -> str:
        """The traced function, in its engine's text form."""
        return engines.text_of(self._executable, self._captures)

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        """Its parameters, results and captures, as text for a person to read."""
        args, kwargs = self.structured_input_signature
        given = self._signature.bind(*args, **kwargs).arguments
        results = nest.map_structure(_spec_of, self.structured_outputs)
        if not verbose:
            return f"({', '.join(f'{name}: {x}' for name, x in given.items())}) -> {results}"
        sections = {
            "Input Parameters": [f"{name}: {each}" for name, each in given.items()],
            "Output Type": [results],
            "Captures": list(map(_spec_of, self._captures)),
        }
        return "\n".join(
            f"{title}:" + "".join(f"\n  {line}" for line in lines or [None])
            for title, lines in sections.items()
        )

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self._function.name}({', '.join(map(repr, self._specs))})>"


def _spec_of(value: Any) -> Any:
    if isinstance(value, Composite):
        return value._type_spec
    return None if value is None else TensorSpec(value.shape, value.dtype)


def _count_leaves(layout: Any) -> int:
    return 1 if layout is None else sum(map(_count_leaves, layout[2]))


def _with_specs(layout: Any, leaves: Any) -> Any:
    if layout is None:
        return next(leaves)
    members = [_with_specs(member, leaves) for member in layout[2]]
    flat = (layout[0], layout[1], (None,) * len(members))
    return layout[1] if layout[0] is Composite else join(flat, members)


def _as_result(value: Any) -> Tensor | None:
    if value is None:
        return None
    try:
        return convert(value)
    except (TypeError, ValueError):
        raise TypeError(
            f"a traced function may return only tensors and None, nested or not; got {value!r:.80}"
        ) from None
