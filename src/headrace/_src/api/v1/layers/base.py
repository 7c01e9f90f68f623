"""Layer: an object that makes its variables at its first call, in a variable scope of its own."""

import contextlib
import contextvars
import copy
import functools
import inspect
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from headrace._src.api import graphs, scopes
from headrace._src.api.idioms import number, size_at
from headrace._src.api.module import Module
from headrace._src.api.v1.collecting import GraphKeys
from headrace._src.api.v1.layers.arguments import as_initializer, as_regularizer
from headrace._src.api.v1.variable_scopes import VariableScope, get_variable, variable_scope
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.session.defaults import current_graph
from headrace._src.session.graph import Graph, get_default_graph
from headrace._src.session.operation import is_in_body
from headrace._src.state.variable import Variable, VariableAggregation, VariableSynchronization
from headrace._src.structures import nest

NAMES_ITS_NODES = True
_COUNTS = ("layer_names",)  # No string, so that it is left out of meta graphs.
_HINTS = {"autocast", "batch_input_shape", "batch_size", "implementation", "input_dim"}
_HINTS |= {"input_shape"}
# What the layer around this one was told, which holds for the layers that it calls too.
_training = contextvars.ContextVar[Any]("training", default=None)


class InputSpec:
    """What a layer requires of an input. `axes` maps an axis to its size."""

    def __init__(
        self,
        dtype: Any = None,
        shape: Any = None,
        ndim: int | None = None,
        max_ndim: int | None = None,
        min_ndim: int | None = None,
        axes: Mapping[int, Any] | None = None,
        allow_last_axis_squeeze: bool = False,
        name: str | None = None,
        optional: bool = False,
    ) -> None:
        self.dtype = None if dtype is None else dtypes.as_dtype(dtype).name
        self.shape = TensorShape(shape)._dims
        self.ndim = ndim if self.shape is None else len(self.shape)
        self.max_ndim, self.min_ndim, self.axes = max_ndim, min_ndim, dict(axes or {})
        self.allow_last_axis_squeeze = allow_last_axis_squeeze
        self.name, self.optional = name, optional

    def _admits(self, x: Any) -> bool:
        if x is None:
            return self.optional
        if self.dtype not in (None, x.dtype.name):
            return False
        if (dims := x.shape._dims) is None:
            return True
        shapes = [dims]
        if self.allow_last_axis_squeeze:
            shapes += [(*dims, 1), dims[:-1] if dims[-1:] == (1,) else dims]
        return any(map(self._fits, shapes))

    def _fits(self, dims: tuple[int | None, ...]) -> bool:
        rank, wanted = len(dims), [*self.axes.items(), *enumerate(self.shape or ())]
        return (
            self.ndim in (None, rank)
            and (self.min_ndim or 0) <= rank <= (self.max_ndim or rank)
            and all(size is None or dims[axis] in (None, size) for axis, size in wanted)
        )

    def __repr__(self) -> str:
        return f"InputSpec({', '.join(f'{key}={x}' for key, x in vars(self).items() if x)})"


def _numbered(stem: str) -> str:
    if not (held := get_default_graph().get_collection_ref(_COUNTS)):
        held.append(Counter())
    held[0][stem] += 1
    return f"{stem}_{held[0][stem]}"


def _members(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | Mapping):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _members(each)
    else:
        yield value


def _distinct(items: Any) -> list[Any]:
    return list({id(each): each for each in items}.values())


def _collect(key: str, item: Any) -> None:
    """What is made inside a branch or a loop has no meaning outside, so it is left out."""
    graph = current_graph()
    if graph is not None and getattr(item, "graph", None) is graph and not is_in_body(item):
        item.graph.add_to_collection(key, item)


class Layer(Module):
    """A subclass makes its variables in `build`, with `add_weight`, and computes in `call`."""

    _scope: Any

    def __init__(
        self, trainable: bool = True, name: Any = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        scope, self._reuse = kwargs.pop("_scope", None), kwargs.pop("_reuse", None)
        self.activity_regularizer = as_regularizer(kwargs.pop("activity_regularizer", None))
        if unknown := kwargs.keys() - _HINTS:
            raise TypeError(f"{type(self).__name__} has no argument {min(unknown)!r}")
        self.trainable, self.built = trainable, False
        self.input_spec: Any = None
        self._dtype = None if dtype is None else dtypes.as_dtype(dtype).name
        stem = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__).lower()
        stem = f"private{stem}" if stem[0] == "_" else stem
        self._base_name = name.name if isinstance(name, VariableScope) else name or stem
        self._name = name if name and isinstance(name, str) else _numbered(stem)
        self._start_afresh()
        if scope:
            with variable_scope(scope) as self._scope:
                pass

    def _start_afresh(self) -> None:
        self._scope = None
        self._trainable_weights: list[Any] = []
        self._non_trainable_weights: list[Any] = []
        self._losses: list[Any] = []
        self._updates: list[Any] = []

    @property
    def dtype(self) -> str | None:
        """The name of its variables' dtype. Unless given, it is that of its first input."""
        return self._dtype

    @property
    def scope_name(self) -> str:
        """The name of its variable scope, which it gets when it is first used."""
        if self._scope is None:
            raise ValueError(f"the layer {self._name!r} has no scope until it is first used")
        return self._scope.name

    @property
    def name_scope(self) -> scopes.name_scope:
        """The scope of the names of its nodes."""
        return scopes.name_scope(self._scope.original_name_scope if self._scope else self._name)

    def _family(self, only_trainable: bool = False) -> list["Layer"]:
        """Itself, and the layers among its attributes at any depth."""
        found: dict[int, Layer] = {}

        def visit(layer: Any) -> None:
            is_layer = isinstance(layer, Layer) and "_losses" in vars(layer)
            if is_layer and id(layer) not in found and (layer.trainable or not only_trainable):
                found[id(layer)] = layer
                for each in _members(vars(layer)):
                    visit(each)

        visit(self)
        return list(found.values())

    def _own_weights(self) -> list[Any]:
        held = (each for each in _members(vars(self)) if isinstance(each, Variable))
        return _distinct([*self._trainable_weights, *self._non_trainable_weights, *held])

    @property
    def trainable_weights(self) -> list[Any]:
        """The variables to train, with those of the layers in it."""
        found = (x for layer in self._family(True) for x in layer._own_weights())
        return _distinct(each for each in found if getattr(each, "trainable", False))

    @property
    def non_trainable_weights(self) -> list[Any]:
        """The other variables."""
        return self.weights[len(self.trainable_weights) :]

    @property
    def weights(self) -> list[Any]:
        """All the variables, the trainable ones first."""
        found = (x for layer in self._family() for x in layer._own_weights())
        return _distinct([*self.trainable_weights, *found])

    variables: Any = weights
    trainable_variables: Any = trainable_weights
    non_trainable_variables: Any = non_trainable_weights

    @property
    def losses(self) -> list[Any]:
        """What the regularizers gave, and what `add_loss` was given."""
        found = [x for layer in self._family() for x in layer._losses]
        return [x for each in found if (x := each() if callable(each) else each) is not None]

    @property
    def updates(self) -> list[Any]:
        """The operations that a training step must also run."""
        return [x for layer in self._family(True) for x in layer._updates]

    def count_params(self) -> int:
        """How many numbers its variables hold."""
        if not self.built:
            raise ValueError(f"the layer {self._name!r} has no variables until it is built")
        return sum(each.shape.num_elements() for each in self.weights)

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Keep tensors, or functions that give one. A graph counts them as regularization."""
        for loss in nest.flatten(losses):
            if current_graph() is not None and callable(loss):
                loss = loss()
            if loss is not None:
                self._losses.append(loss)
                _collect(GraphKeys.REGULARIZATION_LOSSES, loss)

    def add_update(self, updates: Any) -> None:
        """Keep operations, or functions that make one, in the graph's `UPDATE_OPS`."""
        for update in nest.flatten(updates) if self.trainable else ():
            made = update() if callable(update) else update
            if hasattr(made, "graph") and not is_in_body(made):
                self._updates.append(made)
                _collect(GraphKeys.UPDATE_OPS, made)

    def _set_scope(self, scope: Any = None) -> None:
        if self._scope is None:
            # A layer that reuses must find the plain name, and not be numbered past it.
            chosen = self._base_name if scope is None and self._reuse else scope
            with variable_scope(chosen, self._base_name) as self._scope:
                pass

    @contextlib.contextmanager
    def _in_scope(self) -> Iterator[VariableScope]:
        reuse = self.built or self._reuse
        opened = variable_scope(self._scope, reuse=reuse, auxiliary_name_scope=False)
        with opened as scope, self.name_scope:
            yield scope

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        partitioner: Any = None,
        **kwargs: Any,
    ) -> Any:
        """A variable in the layer's scope: a new one or, with reuse, the one there is."""
        if unknown := kwargs.keys() - {"experimental_autocast"}:
            raise TypeError(f"add_weight has no argument {min(unknown)!r}")
        if trainable is None:
            trainable = synchronization is not VariableSynchronization.ON_READ
        graph, regularizer = current_graph(), as_regularizer(regularizer)
        before = graph.get_collection(GraphKeys.GLOBAL_VARIABLES) if graph and regularizer else []
        self._set_scope()
        with self._in_scope():
            variable = get_variable(
                name,
                () if shape is None else shape,
                dtypes.as_dtype(dtype or self._dtype or dtypes.float32),
                as_initializer(initializer),
                trainable=trainable and self.trainable,
                partitioner=partitioner,
                constraint=constraint,
                synchronization=synchronization,
                aggregation=aggregation,
            )
            if regularizer and not any(variable is each for each in before):
                with scopes.init_scope(), scopes.name_scope(f"{name}/Regularizer"):
                    self.add_loss(functools.partial(regularizer, variable))
        (self._trainable_weights if trainable else self._non_trainable_weights).append(variable)
        return variable

    def add_variable(self, *args: Any, **kwargs: Any) -> Any:
        """The same as `add_weight`."""
        return self.add_weight(*args, **kwargs)

    def build(self, input_shape: Any) -> None:
        """Make the variables for inputs of this shape."""
        self.built = True

    def call(self, inputs: Any, **kwargs: Any) -> Any:
        """Compute the outputs."""
        return inputs

    def compute_output_shape(self, input_shape: Any) -> Any:
        """The shape of the output for an input of this shape."""
        raise NotImplementedError(f"{type(self).__name__} does not define compute_output_shape")

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """The same as calling it."""
        return self(inputs, *args, **kwargs)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if "_losses" not in vars(self):
            raise RuntimeError(f"{type(self).__name__}.__init__ must call super().__init__()")
        self._set_scope(kwargs.pop("scope", None))
        parameters = list(inspect.signature(self.call).parameters)
        training = dict(zip(parameters[1:], args, strict=False), **kwargs).get("training")
        if training is None:
            training = _training.get()
            if training is not None and "training" in parameters[1 + len(args) :]:
                kwargs["training"] = training
        with self._in_scope() as scope, contextlib.ExitStack() as stack:
            stack.callback(_training.reset, _training.set(training))
            if "scope" in parameters:
                kwargs["scope"] = scope
            inputs = self._prepared(inputs)
            outputs = self.call(inputs, *args, **kwargs)
            if self.activity_regularizer:
                self._regularize(outputs)
        return outputs

    def _prepared(self, inputs: Any) -> Any:
        """Arrays become tensors, which are checked, and the first ones build the layer."""
        is_plain = np.ndarray | np.generic | float | int
        if any(isinstance(each, is_plain) for each in nest.flatten(inputs)):
            inputs = nest.map_structure(
                lambda x: convert(x) if isinstance(x, is_plain) else x, inputs
            )
        flat = nest.flatten(inputs)
        for spec, x in zip(nest.flatten(self.input_spec), flat, strict=False):
            if spec is not None and not spec._admits(x):
                raise ValueError(f"the layer {self._name!r} needs an {spec}, got {x!r:.100}")
        if not self.built:
            if self._dtype is None and flat and hasattr(flat[0], "dtype"):
                self._dtype = flat[0].dtype.name
            has_shapes = all(hasattr(each, "shape") for each in flat)
            self.build(nest.map_structure(lambda x: x.shape, inputs) if has_shapes else None)
            self.built = True
        return inputs

    def _regularize(self, outputs: Any) -> None:
        if current_graph() is None:  # Those of an earlier call are of no more use.
            self._losses = [each for each in self._losses if not isinstance(each, Tensor)]
        with scopes.name_scope("ActivityRegularizer"):
            for output in nest.flatten(outputs):
                loss = convert(self.activity_regularizer(output))
                self.add_loss(loss / number(size_at(output, 0), loss.dtype))


class Standard(Layer):
    """A layer of ours. It holds no other, so a copy can be tried out in a graph of its own."""

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        """The shape of the output for an input of this shape."""
        trial = copy.copy(self)
        trial._start_afresh()
        trial.built, trial._reuse = False, None
        with Graph().as_default():
            return trial(graphs.placeholder(self._dtype or dtypes.float32, input_shape)).shape


def channels_of(input_shape: Any, axis: int) -> int:
    """The size of the axis that a layer's variables depend on."""
    dims = (shape := TensorShape(input_shape))._dims
    if dims is None or not -len(dims) <= axis < len(dims) or (size := dims[axis]) is None:
        raise ValueError(
            f"the size of the input's axis {axis} must be known, got the shape {shape}"
        )
    return size
