"""ForwardAccumulator."""

from typing import Any, Self

from headrace._src.api.tapes import UnconnectedGradients, wants_zeros, watchable
from headrace._src.autodiff.forward import Accumulator
from headrace._src.core.conversion import convert
from headrace._src.core.static import filled_like
from headrace._src.structures import nest


class ForwardAccumulator:
    """While it is entered, finds how each result moves when `primals` move along `tangents`."""

    def __init__(self, primals: Any, tangents: Any) -> None:
        self._accumulator = Accumulator()
        self._is_recording = False
        nest.assert_same_structure(primals, tangents, check_types=False)
        for primal, tangent in zip(nest.flatten(primals), nest.flatten(tangents), strict=True):
            identity = watchable(primal)._identity
            if identity in self._accumulator.tangents:
                raise ValueError("a primal may be given only once; add up its tangents")
            tangent = convert(tangent, primal.dtype)
            if not tangent.shape.is_compatible_with(primal.shape):
                raise ValueError(
                    f"a tangent must have the shape {primal.shape}, got {tangent.shape}"
                )
            self._accumulator.tangents[identity] = tangent

    def __enter__(self) -> Self:
        if self._is_recording:
            raise ValueError("the accumulator is already recording")
        self._accumulator.attach()
        self._is_recording = True
        return self

    def __exit__(self, typ: Any, value: Any, traceback: Any) -> None:
        self._accumulator.detach()
        self._is_recording = False

    def jvp(self, primals: Any, unconnected_gradients: Any = UnconnectedGradients.NONE) -> Any:
        """The tangent of each of these tensors."""
        fills = wants_zeros(unconnected_gradients)

        def tangent(value: Any) -> Any:
            found = self._accumulator.tangents.get(watchable(value)._identity)
            return filled_like(convert(value), 0) if found is None and fills else found

        return nest.map_structure(tangent, primals)
