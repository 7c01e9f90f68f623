"""A loaded model."""

import functools
import numbers
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._src.base import runtime_metrics
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid
from headrace._src.core import cancellation
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import current, current_trace, handled_by
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor, blank, new_identity
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.engine.program import Program
from headrace._src.graph.ir import has_effect
from headrace._src.model.feeding import Feeder
from headrace._src.model.interface import Interface, Port, tensors_of

if TYPE_CHECKING:
    from headrace._src.engine.profile import Profile

_NOTHING: Any = object()


class Model:
    """Call it with its inputs for a dict of its outputs. `headrace.load` makes one."""

    def __init__(
        self,
        interface: Interface,
        program: Program,
        resources: Resources,
        specs: Mapping[str, Spec],
        defaults: Mapping[str, Array],
        tuner_for: Callable[[bool], Any],
        is_trainable: bool,
    ) -> None:
        """`tuner_for(is_trainable)` gives the model as variables and ops."""
        self._interface = interface
        self._tuner_for, self._is_trainable = tuner_for, is_trainable
        self._defaults = [defaults.get(name) for name in specs]
        self._program = program
        self._context = Context(resources)
        self._timeout: float | None = None
        self._feeder = Feeder(interface.inputs, specs, defaults)
        fetches = tensors_of(interface.outputs)
        results = dict(zip(fetches, program.function.results, strict=True))
        self._dtypes = [value.dtype for value in results.values()]
        self._ports = [
            (key, port.kind, [fetches.index(name) for name in port.tensors])
            for key, port in interface.outputs.items()
        ]
        is_one = [kind for _, kind, _ in self._ports] == ["dense"]
        self._only_output = self._ports[0][0] if is_one else None
        self._inputs = {key: _spec(key, port, specs) for key, port in interface.inputs.items()}
        self._outputs = {
            key: _spec(key, port, results, port.shape) for key, port in interface.outputs.items()
        }
        self._keeps_feeds = any(map(has_effect, program.function.nodes))

    @property
    def inputs(self) -> dict[str, Any]:
        """The spec of each input, by name and in order."""
        return dict(self._inputs)

    @property
    def outputs(self) -> dict[str, Any]:
        """The spec of each output, by name and in order."""
        return dict(self._outputs)

    @property
    def variables(self) -> tuple[Any, ...]:
        """The variables that the outputs depend on. An assignment shows in the next call."""
        return tuple(self._tuner_for(self._is_trainable).network.variables.values())

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        """The weights, if the model was loaded with `trainable=True`."""
        return tuple(variable for variable in self.variables if variable.trainable)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a SavedModel whose `serving_default` has the model's inputs and outputs."""
        from headrace._src.model.tuning.writing import write_saved_model

        write_saved_model(
            self._tuner_for(True), self._interface, self._defaults, os.fsdecode(folder)
        )

    def _save_frozen(self, path: str) -> None:
        from headrace._src.model.tuning.writing import write_frozen

        write_frozen(self._tuner_for(self._is_trainable), self._interface, self._defaults, path)

    def with_options(self, *, timeout: float | None = None) -> "Model":
        """The same model, with calls that raise DeadlineExceededError after `timeout` seconds."""
        if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout > 0):
            raise invalid(f"the timeout must be above 0 seconds, got {timeout!r}")
        changed = self.__copy__()
        changed._timeout = timeout
        return changed

    def __copy__(self) -> "Model":
        """The same model: it shares the variables and tables."""
        vars(same := object.__new__(Model)).update(vars(self))
        return same

    def __reduce__(self) -> Any:
        raise TypeError("a model cannot be pickled or copied whole; load it again from its files")

    def __call__(self, feeds: Any = _NOTHING, /, **named: Any) -> dict[str, Any]:
        """Run on a dict of inputs, on the only input, or on inputs given as keywords."""
        start = time.perf_counter()
        if named or type(feeds) is not dict:
            feeds = self._as_dict(feeds, named)
        if current.handler is None:
            arrays = self._run(self._feeder.arguments(feeds))
            runtime_metrics.model_called(time.perf_counter() - start)
            if (key := self._only_output) is not None:  # Spelled out: a call may take 3 us in all.
                tensor = blank(Tensor)
                tensor._array, tensor._dtype = arrays[0], self._dtypes[0]
                tensor._identity = new_identity()
                return {key: tensor}
            tensors = list(map(Tensor, arrays, self._dtypes))
        else:
            from headrace._src.model.recorded import call_as_op, fed_tensors

            flat = self._feeder.flattened(feeds)
            if self._is_trainable:
                tensors = self._tuner_for(True).call(fed_tensors(flat), self._defaults)
            else:
                owner = self._context.resources if self._timeout is None else None
                tensors = call_as_op(self._feeder, flat, self._program.function, self._run, owner)
            if current_trace() is None:
                runtime_metrics.model_called(time.perf_counter() - start)
        return {
            key: tensors[where[0]]
            if kind == "dense"
            else _joined(kind, [tensors[i] for i in where])
            for key, kind, where in self._ports
        }

    def profile(
        self,
        feeds: Any = _NOTHING,
        /,
        *,
        runs: int = 10,
        trace: str | os.PathLike[str] | None = None,
    ) -> "Profile":
        """Where the time of a call goes, step by step. `trace` is a file for a Chrome trace.

        The model really runs, a few times to warm up and then twice for each of `runs`.
        """
        from headrace._src.engine.profiling import profiled
        from headrace._src.executor.recording import Recording

        if not isinstance(runs, int) or runs < 1:
            raise invalid(f"runs must be a whole number above 0, got {runs!r}")
        arguments = self._feeder.arguments(self._as_dict(feeds, {}))

        def call(recorder: Any) -> None:
            self._run(arguments, recorder and functools.partial(Recording, recorder))

        with handled_by(None):
            found = profiled(call, self._program.function, self._program._mode, runs)
        if trace is not None:
            found.write_trace(trace)
        return found

    def _run(self, arguments: list[Array], watched: Any = None) -> list[Array]:
        if self._keeps_feeds:  # A queue or a table may hold an array that its owner then changes.
            arguments = [array.copy() for array in arguments]
        context = self._context
        if self._timeout is not None:
            context = Context(context.resources, time.monotonic() + self._timeout)
            cancellation.check()
        elif cancellation.entered.managers:
            context = Context(context.resources, cancellation.endless_deadline())
        if watched:
            context = watched(context.resources, context.deadline)
        results = []
        for array in self._program(context, arguments):
            for argument in arguments:
                if array is argument or (
                    array.base is not None and np.may_share_memory(array, argument)
                ):
                    array = array.copy()
            results.append(array)
        return results

    def _as_dict(self, feeds: Any, named: dict[str, Any]) -> dict[str, Any]:
        if feeds is _NOTHING:
            return named
        given = dict(feeds) if isinstance(feeds, Mapping) else {self._feeder.only_key(): feeds}
        if twice := given.keys() & named.keys():
            raise invalid(f"the input {min(twice)!r} was given twice")
        return given | named

    def __repr__(self) -> str:
        return f"<headrace model: ({', '.join(self._inputs)}) -> ({', '.join(self._outputs)})>"

    def _repr_html_(self) -> str:
        from headrace._src.model.notebook import table_of

        return table_of(self._interface, self._inputs, self._outputs)


def _spec(key: str, port: Port, specs: Mapping[str, Spec], declared: Any = None) -> Any:
    parts = [specs[name] for name in port.tensors]
    if port.kind == "dense":
        return TensorSpec(
            declared if parts[0].shape is None else parts[0].shape, parts[0].dtype, key
        )
    if port.kind == "sparse":
        from headrace._src.structures.sparse import SparseTensorSpec

        return SparseTensorSpec(port.shape, parts[1].dtype)
    from headrace._src.structures.ragged import RaggedTensorSpec

    return RaggedTensorSpec(port.shape, parts[0].dtype, len(parts) - 1, parts[1].dtype)


def _joined(kind: str, parts: Sequence[Tensor]) -> Any:
    if kind == "sparse":
        from headrace._src.structures.sparse import SparseTensor

        return SparseTensor(*parts)
    from headrace._src.structures.ragged import RaggedTensor

    return RaggedTensor.from_nested_row_splits(parts[0], parts[1:], validate=False)
