"""GradientTape."""

import contextlib
import enum
from collections.abc import Iterator, Sequence
from typing import Any, Self

from headrace._src.autodiff.jacobians import batch_jacobian, jacobian
from headrace._src.autodiff.recording import unchanged
from headrace._src.autodiff.tape import Tape
from headrace._src.autodiff.walk import total_of
from headrace._src.base.errors import invalid
from headrace._src.core.composite import Composite
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.state.variable import Variable
from headrace._src.structures import nest
from headrace._src.structures.layout import join, split


class UnconnectedGradients(enum.Enum):
    """What a source gets when the target does not depend on it."""

    NONE = "none"
    ZERO = "zero"


def wants_zeros(choice: Any) -> bool:
    return choice is not UnconnectedGradients.NONE and (
        UnconnectedGradients(choice) is UnconnectedGradients.ZERO
    )


def watchable(value: Any) -> Tensor:
    """The tensor that a tape knows a source by: a composite's values, or a variable's handle."""
    if isinstance(value, Variable):
        return value.handle
    if isinstance(value, Composite):
        value = getattr(value, "flat_values", getattr(value, "values", value))
    if not isinstance(value, Tensor):
        raise TypeError(f"a gradient needs a tensor or a variable here, got {value!r:.80}")
    return value


def _by_itself(source: Any, targets: list[Tensor], seeds: list[Any]) -> Any:
    """A source that is also a target has a gradient even if nothing watched it."""
    terms = [
        filled_like(target, 1) if seed is None else seed
        for target, seed in zip(targets, seeds, strict=True)
        if target is source and target.dtype.is_floating
    ]
    return total_of(terms) if terms else None


def with_values(source: Any, gradient: Any) -> Any:
    """The gradient of a composite's values, as such a composite. Any other stays as it is."""
    if gradient is None or not isinstance(source, Composite):
        return gradient
    values = watchable(source)
    parts = [convert(gradient) if each is values else each for each in source._components]
    return source._type_spec._from_components(parts)


class GradientTape:
    """Records ops while it is entered, to give gradients afterwards.

    persistent: whether it may be asked more than once.
    watch_accessed_variables: whether it watches each trainable variable that is read.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._options = persistent, watch_accessed_variables
        self._tape = Tape(*self._options)
        self._is_recording = False
        self._is_spent = False

    def __enter__(self) -> Self:
        if self._is_recording:
            raise ValueError("the tape is already recording")
        if self._is_spent:
            self._tape, self._is_spent = Tape(*self._options), False
        self._tape.attach()
        self._is_recording = True
        return self

    def __exit__(self, typ: Any, value: Any, traceback: Any) -> None:
        if self._is_recording:
            self._tape.detach()
            self._is_recording = False

    def watch(self, tensor: Any) -> None:
        """Record what depends on these tensors or variables."""
        for each in nest.flatten(tensor):
            if isinstance(each, Variable):
                self._tape.watch_variable(each)
            elif isinstance(each, Tensor | Composite):
                self._tape.watch(watchable(each))
            else:
                raise ValueError(f"only a tensor or a variable can be watched, got {each!r:.80}")

    def watched_variables(self) -> tuple[Variable, ...]:
        """The variables that it watches, in the order in which they were made."""
        return tuple(sorted(self._tape.variables.values(), key=lambda x: x.handle._identity))

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Leave the ops inside off this tape."""
        if not self._is_recording:
            raise RuntimeError("the tape is not recording")
        self._tape.is_paused = True
        try:
            yield
        finally:
            self._tape.is_paused = False

    def reset(self) -> None:
        """Forget all that was recorded and watched."""
        if not self._is_recording:
            raise ValueError("the tape is not recording")
        self._tape.clear()
        self._tape.variables.clear()

    @contextlib.contextmanager
    def _used(self) -> Iterator[Tape]:
        if self._is_spent:
            raise RuntimeError("a tape gives gradients only once, unless it is persistent")
        if self._tape.is_persistent:
            yield self._tape
            return
        self.__exit__(None, None, None)
        try:
            yield self._tape
        finally:
            self._is_spent = True
            self._tape.clear()

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of the targets, nested as the sources are.

        output_gradients: a weight for each element of each target, in place of ones.
        """
        if target is None:
            raise TypeError("the target must be a tensor, got None")
        fills = wants_zeros(unconnected_gradients)
        targets = [self._target(each) for each in nest.flatten(target)]
        seeds = _seeds(targets, output_gradients)
        leaves, layout = split(sources)
        with self._used() as tape:
            found = tape.gradients(targets, seeds, list(map(watchable, leaves)))
        for index, (source, gradient) in enumerate(zip(leaves, found, strict=True)):
            if gradient is None:
                gradient = _by_itself(source, targets, seeds)
            if gradient is None and fills:
                value = convert(source) if isinstance(source, Variable) else watchable(source)
                gradient = filled_like(value, 0)
            found[index] = with_values(source, gradient)
        return join(layout, found)

    def _target(self, value: Any) -> Tensor:
        if not isinstance(value, Variable):
            return watchable(value)
        read = value.read_value()
        if self._tape.knows(value.handle) and not self._tape.knows(read):
            self._tape.record([value.handle], [read], unchanged)
        return read

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """For each source, the derivative of each element of the target by each of its own."""
        fills, target = wants_zeros(unconnected_gradients), self._target(target)
        leaves, layout = split(sources)
        with self._used() as tape:
            found = jacobian(tape, target, leaves, list(map(watchable, leaves)), fills)
        return join(layout, found)

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor:
        """The Jacobian of each row of the target by the same row of the source, its only cause."""
        wants_zeros(unconnected_gradients)
        target = self._target(target)
        ranks = [each.shape.rank for each in (target, source)]
        is_batch = all(rank is None or rank >= 2 for rank in ranks)
        if not is_batch or not target.shape[:1].is_compatible_with(source.shape[:1]):
            raise ValueError(
                "the target and the source need rank 2 or more and the same first dimension, "
                f"got {target.shape} and {source.shape}"
            )
        with self._used() as tape:
            return batch_jacobian(tape, target, source, watchable(source))


def _seeds(targets: Sequence[Tensor], given: Any) -> list[Any]:
    if given is None:
        return [None] * len(targets)
    seeds = nest.flatten(given)
    if len(seeds) != len(targets):
        raise invalid(f"there must be {len(targets)} output gradients, got {len(seeds)}")
    return [
        seed
        if seed is None or isinstance(seed, IndexedSlices)
        else convert(watchable(seed) if isinstance(seed, Composite) else seed, hint=target.dtype)
        for seed, target in zip(seeds, targets, strict=True)
    ]
