"""Checks a call's feeds, and puts them in the order of the function's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.base.errors import invalid
from headrace._src.core.spec import Shape, Spec, describe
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
        self.check_shape(name, array.shape)
        if len(self.passed) < _REMEMBERED_SHAPES:
            self.passed.add(array.shape)
        return array

    def check_shape(self, name: str, shape: Shape) -> None:
        wanted = self.spec.shape
        if wanted is not None and shape is not None and not _may_match(wanted, shape):
            is_batch = _may_match(wanted, (1, *shape))
            raise invalid(
                f"the input {name!r} must have the shape {describe(wanted)}, got "
                f"{describe(shape)}{'; add a batch dimension in front' * is_batch}"
            )


def _may_match(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(None in pair or pair[0] == pair[1] for pair in pairs)


class Feed(NamedTuple):
    """What the caller gives, under one of its names, for one tensor."""

    name: str
    parameter: _Parameter
    value: Any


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
        self._routes: dict[tuple[str, ...], list[tuple[str, _Parameter]]] = {}

    def only_key(self) -> str:
        keys = self._required or list(self._ports)
        if len({self._ports[key].tensors for key in keys}) != 1:
            raise invalid(f"pass a dict with the model's inputs: {self._listed()}")
        return keys[0]

    def arguments(self, feeds: Mapping[str, Any]) -> list[Any]:
        if (route := self._routes.get(tuple(feeds))) is None:
            return self._first_arguments(feeds)
        arguments = self._blank.copy()
        for name, parameter in route:
            value = feeds[name]
            is_plain = type(value) is np.ndarray and value.dtype is parameter.held
            if not (is_plain and value.shape in parameter.passed):
                value = parameter.checked(name, value)
            arguments[parameter.position] = value
        return arguments

    def _first_arguments(self, feeds: Mapping[str, Any]) -> list[Any]:
        flat = self.flattened(feeds)
        arguments = self.assembled(flat)
        route = [(feed.name, feed.parameter) for feed in flat]
        is_plain = len(feeds) == len(route) == len({feed.parameter for feed in flat})
        if is_plain and len(self._routes) < _REMEMBERED_SHAPES:
            self._routes[tuple(feeds)] = route
        return arguments

    def flattened(self, feeds: Mapping[str, Any]) -> list[Feed]:
        """Checks the names, and takes sparse and ragged inputs apart."""
        flat: list[Feed] = []
        fed: set[str] = set()
        for name, value in feeds.items():
            if name not in self._keys:
                raise invalid(f"the model has no input {name!r}; its inputs are {self._listed()}")
            port = self._ports[self._keys[name]]
            fed.update(port.tensors)
            for tensor, part in zip(port.tensors, _parts(name, port, value), strict=True):
                flat.append(Feed(name, self._parameters[tensor], part))
        if missing := [key for key in self._required if self._ports[key].tensors[0] not in fed]:
            listed = ", ".join(map(repr, missing))
            raise invalid(f"no value was given for {listed}; the inputs are {self._listed()}")
        return flat

    def assembled(self, feeds: Sequence[Feed]) -> list[Any]:
        """Checks and casts the values, and adds the defaults."""
        arguments: list[Any] = self._blank.copy()
        fed: dict[_Parameter, str] = {}
        for name, parameter, value in feeds:
            array = parameter.checked(name, value)
            if parameter in fed and not _is_equal(arguments[parameter.position], array):
                raise invalid(f"{fed[parameter]!r} and {name!r} are one tensor, but got two values")
            arguments[parameter.position], fed[parameter] = array, name
        return arguments

    def _listed(self) -> str:
        described = [
            f"{key!r} ({spec if port.kind == 'dense' else port.kind})"
            for key, port in self._ports.items()
            for spec in [self._parameters[port.tensors[0]].spec]
        ]
        return ", ".join(described) or "none"


def _is_equal(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    return bool(np.all((first == second) | ((first != first) & (second != second))))  # Or NaN.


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
