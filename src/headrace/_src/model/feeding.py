"""Checks a call's feeds, and puts them in the order of the function's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Spec, describe
from headrace._src.core.tensor import Tensor, array_of
from headrace._src.model.casting import as_feed
from headrace._src.model.interface import Port

_REMEMBERED_SHAPES = 256


class _Parameter:
    __slots__ = ("held", "passed", "position", "spec")

    def __init__(self, position: int, spec: Spec) -> None:
        self.position = position
        self.spec = spec
        # An array of objects has to be looked into every time.
        self.held = None if spec.dtype is dtypes.string else numpy_dtype(spec.dtype)
        self.passed: set[tuple[int, ...]] = set()

    def checked(self, name: str, value: Any) -> Array:
        array = as_feed(name, array_of(value) if type(value) is Tensor else value, self.spec.dtype)
        if not self.spec.admits(array.shape):
            is_batch = self.spec.admits((1, *array.shape))
            raise invalid(
                f"the input {name!r} must have the shape {describe(self.spec.shape)}, got "
                f"{describe(array.shape)}{'; add a batch dimension in front' * is_batch}"
            )
        if len(self.passed) < _REMEMBERED_SHAPES:
            self.passed.add(array.shape)
        return array


class Feeder:
    """`specs` has each tensor that the function takes, and `defaults` those that need no feed."""

    def __init__(
        self, ports: Mapping[str, Port], specs: Mapping[str, Spec], defaults: Mapping[str, Array]
    ) -> None:
        self._ports = ports
        self._parameters = {
            name: _Parameter(*pair)
            for name, pair in zip(specs, enumerate(specs.values()), strict=True)
        }
        self._blank = [defaults.get(name) for name in specs]
        self._required = [key for key, port in ports.items() if port.tensors[0] not in defaults]
        self._keys = {key: key for key in ports}
        for key, port in ports.items():
            if port.tensors == (key,) and key.endswith(":0"):
                self._keys.setdefault(key.removesuffix(":0"), key)
            elif port.tensors == (f"{key}:0",):
                self._keys.setdefault(f"{key}:0", key)
        # Keys that have been accepted, each of one dense tensor of its own.
        self._routes: dict[tuple[str, ...], list[_Parameter]] = {}

    def only_key(self) -> str:
        keys = self._required or list(self._ports)
        if len({self._ports[key].tensors for key in keys}) != 1:
            raise invalid(f"pass a dict with the model's inputs: {self._listed()}")
        return keys[0]

    def arguments(self, feeds: Mapping[str, Any]) -> list[Any]:
        if (route := self._routes.get(tuple(feeds))) is None:
            return self._first_arguments(feeds)
        arguments = self._blank.copy()
        for parameter, (name, value) in zip(route, feeds.items(), strict=False):
            is_plain = type(value) is np.ndarray and value.dtype is parameter.held
            if not (is_plain and value.shape in parameter.passed):
                value = parameter.checked(name, value)
            arguments[parameter.position] = value
        return arguments

    def _first_arguments(self, feeds: Mapping[str, Any]) -> list[Any]:
        arguments = self._blank.copy()
        fed: dict[str, str] = {}
        for name, value in feeds.items():
            if name not in self._keys:
                raise invalid(f"the model has no input {name!r}; its inputs are {self._listed()}")
            port = self._ports[self._keys[name]]
            for tensor, part in zip(port.tensors, _parts(name, port, value), strict=True):
                parameter = self._parameters[tensor]
                array = parameter.checked(name, part)
                if tensor in fed and not _is_equal(arguments[parameter.position], array):
                    raise invalid(
                        f"{fed[tensor]!r} and {name!r} are one tensor, but got two values"
                    )
                arguments[parameter.position], fed[tensor] = array, name
        if missing := [key for key in self._required if self._ports[key].tensors[0] not in fed]:
            listed = ", ".join(map(repr, missing))
            raise invalid(f"no value was given for {listed}; the inputs are {self._listed()}")
        is_dense = all(self._ports[self._keys[name]].kind == "dense" for name in feeds)
        if is_dense and len(fed) == len(feeds) and len(self._routes) < _REMEMBERED_SHAPES:
            self._routes[tuple(feeds)] = [self._parameters[tensor] for tensor in fed]
        return arguments

    def _listed(self) -> str:
        described = [
            f"{key!r} ({self._parameters[port.tensors[0]].spec if port.kind == 'dense' else port.kind})"
            for key, port in self._ports.items()
        ]
        return ", ".join(described) or "none"


def _is_equal(first: Array, second: Array) -> bool:
    return np.array_equal(first, second, equal_nan=first.dtype.kind in "fc")


def _parts(name: str, port: Port, value: Any) -> Sequence[Any]:
    """TensorFlow's own sparse and ragged tensors have the same attributes, so they do as well."""
    if port.kind == "dense":
        return [value]
    if port.kind == "sparse":
        if not hasattr(value, "dense_shape"):
            raise invalid(f"the input {name!r} must be a SparseTensor, got {type(value).__name__}")
        return value.indices, value.values, value.dense_shape
    rank = len(port.tensors) - 1
    if getattr(value, "ragged_rank", None) != rank:
        raise invalid(f"the input {name!r} must be a RaggedTensor with ragged_rank {rank}")
    return value.flat_values, *value.nested_row_splits
