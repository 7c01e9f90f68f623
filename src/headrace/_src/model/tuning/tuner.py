"""The side of a model that is seen as variables and ops, and not as one compiled call."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.base.dtypes import Array
from headrace._src.core.context import Resources
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.function.polymorphic import function
from headrace._src.graph.ir import Function
from headrace._src.model.tuning.network import Network, network_of
from headrace._src.model.tuning.origins import Origins
from headrace._src.model.tuning.retracing import NetworkRetracer


class Tuner:
    def __init__(
        self, source: Function, resources: Resources, origins: Origins, is_trainable: bool
    ) -> None:
        self.resources = resources
        self.network: Network = network_of(source, resources, origins, is_trainable)

    def traced(self, *arguments: Tensor) -> list[Tensor]:
        """The results, as ops in the current trace."""
        return NetworkRetracer(self.network, self.resources).run(self.network.function, *arguments)

    @functools.cached_property
    def _function(self) -> Any:
        return function(self.traced, autograph=False, reduce_retracing=True)

    def call(self, fed: Mapping[int, Tensor], defaults: Sequence[Array | None]) -> list[Tensor]:
        """The results, as a tape sees them. `fed` has tensors by the position of the parameter."""
        arguments = []
        for position, parameter in enumerate(self.network.function.parameters):
            tensor = fed[position] if position in fed else convert(defaults[position])
            arguments.append(_fitted(tensor, parameter))
        return self._function(*arguments)


def _fitted(tensor: Tensor, parameter: Any) -> Tensor:
    if tensor.dtype is not parameter.dtype:
        given, tensor = tensor, raw.Cast(tensor, DstT=parameter.dtype)
        if parameter.dtype.is_integer:
            is_same = (raw.Cast(tensor, DstT=given.dtype) == given) & ((tensor < 0) == (given < 0))
            message = f"an input does not fit in {parameter.dtype.name}"
            raw.Assert(raw.All(raw.Reshape(is_same, [-1]), 0), [message])
    if parameter.shape is not None and (tensor._dims is None or None in tensor._dims):
        tensor = raw.EnsureShape(tensor, shape=parameter.shape)
    return tensor
