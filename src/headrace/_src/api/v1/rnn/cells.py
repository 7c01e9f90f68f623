"""Cells: layers that take an input and a state, and give an output and the next state."""

from typing import Any, NamedTuple

from headrace._src.api import products, scopes
from headrace._src.api.arrays import filling
from headrace._src.api.idioms import joined, known, size_at
from headrace._src.api.maths.clipping import clip_by_value
from headrace._src.api.v1.initializers import Ones, Zeros
from headrace._src.api.v1.layers.arguments import as_activation
from headrace._src.api.v1.layers.base import InputSpec, Layer, channels_of
from headrace._src.api.v1.variable_scopes import get_variable_scope, variable_scope
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.structures import nest

NAMES_ITS_NODES = True


class LSTMStateTuple(NamedTuple):
    """An LSTM's memory, and its output."""

    c: Any
    h: Any

    @property
    def dtype(self) -> Any:
        """The dtype that both have."""
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"the state has two dtypes, {self.c.dtype} and {self.h.dtype}")
        return self.c.dtype


def batch_shape(batch_size: Any, size: Any) -> Any:
    """The shape of a batch of items, whose size is a number, a TensorShape or a tensor."""
    if isinstance(size, Tensor):
        return joined(raw.Reshape(batch_size, [1]), raw.Reshape(size, [-1]))
    shape = size if isinstance(size, TensorShape) else TensorShape([size])
    if not shape.is_fully_defined():
        raise ValueError(f"a cell's sizes must be fully known, got {shape}")
    count = batch_size if isinstance(batch_size, Tensor) else convert(batch_size)
    if isinstance(count := known(count), Tensor):
        return joined(raw.Reshape(count, [1]), shape.as_list())
    return [count, *shape.as_list()]


def check_cell(name: str, cell: Any) -> None:
    members = set(dir(cell))  # Asking for a property would run it.
    has_start = members & {"zero_state", "get_initial_state"}
    if not (callable(cell) and has_start and members >= {"state_size", "output_size"}):
        raise TypeError(
            f"{name} must be callable and have state_size, output_size and zero_state, as an "
            f"RNNCell does, got {cell!r:.80}"
        )


class RNNCell(Layer):
    """A subclass has `state_size` and `output_size`, and defines `call` or `__call__`."""

    def __init__(
        self, trainable: bool = True, name: Any = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(trainable, name, dtype, **kwargs)

    @property
    def state_size(self) -> Any:
        """The size of each part of the state, without the batch."""
        raise NotImplementedError(f"{type(self).__name__} must define state_size")

    @property
    def output_size(self) -> Any:
        """The size of each part of the output, without the batch."""
        raise NotImplementedError(f"{type(self).__name__} must define output_size")

    def build(self, input_shape: Any) -> None:
        """Leaves the cell unbuilt for now, so that `call` may still make variables."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        outer = get_variable_scope() if scope is None else scope
        with variable_scope(outer, custom_getter=self._noting) as opened:
            return super().__call__(inputs, state, scope=None if scope is None else opened)

    def _noting(self, getter: Any, *args: Any, **kwargs: Any) -> Any:
        """Counts the variables that `call` gets for itself as the cell's."""
        variable = getter(*args, **kwargs)
        is_trained = getattr(variable, "trainable", False)
        held = self._trainable_weights if is_trained else self._non_trainable_weights
        if not any(variable is each for each in held):
            held.append(variable)
        return variable

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """A state of zeros."""
        with scopes.name_scope(f"{type(self).__name__}ZeroState"):
            return nest.map_structure(
                lambda size: filling.zeros(batch_shape(batch_size, size), dtype), self.state_size
            )

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        """The zero state for inputs like these, or for this batch size and dtype."""
        if inputs is not None:
            inputs = convert(inputs, dtype)
            batch_size, dtype = size_at(inputs, 0), inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError("without inputs, both batch_size and dtype must be given")
        return self.zero_state(batch_size, dtype)


class _Gated(RNNCell):
    """A cell of ours. Subclasses in TF1 programs read its private attributes by these names."""

    def _start(self, units: int, activation: Any, reuse: Any, **kwargs: Any) -> None:
        RNNCell.__init__(self, _reuse=reuse, **kwargs)
        self._num_units, self.input_spec = units, InputSpec(ndim=2)
        self._activation = as_activation(activation or "tanh")

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _affine(self, prefix: str, shape: Any, count: int, kernel: Any, bias: Any) -> Any:
        """The kernel and the bias for `count` gates, which see the input and the last output."""
        if not (self.dtype or "float").startswith(("float", "bfloat", "complex")):
            raise ValueError(f"a cell needs floating-point inputs, got {self.dtype}")
        rows, columns = channels_of(shape, -1) + self.output_size, count * self._num_units
        return (
            self.add_weight(f"{prefix}kernel", [rows, columns], initializer=kernel),
            self.add_weight(f"{prefix}bias", [columns], initializer=bias),
        )

    def __call__(
        self, inputs: Any, state: Any, scope: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        return Layer.__call__(self, inputs, state, *args, scope=scope, **kwargs)


def _mixed(inputs: Any, state: Any, kernel: Any, bias: Any) -> Tensor:
    return raw.BiasAdd(products.matmul(raw.ConcatV2([inputs, state], 1), kernel), bias)


class BasicRNNCell(_Gated):
    """The output, which is also the state, is one dense layer on the input and the last state."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        self._start(num_units, activation, reuse, name=name, dtype=dtype, **kwargs)

    def build(self, input_shape: Any) -> None:
        self._kernel, self._bias = self._affine("", input_shape, 1, None, Zeros())
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        output = self._activation(_mixed(inputs, state, self._kernel, self._bias))
        return output, output


class GRUCell(_Gated):
    """A gated recurrent unit, which resets the state before its product."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        self._start(num_units, activation, reuse, name=name, dtype=dtype, **kwargs)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, input_shape: Any) -> None:
        kernel, bias = self._kernel_initializer, self._bias_initializer
        gates = self._affine("gates/", input_shape, 2, kernel, bias or Ones())
        candidate = self._affine("candidate/", input_shape, 1, kernel, bias or Zeros())
        self._gate_kernel, self._gate_bias = gates
        self._candidate_kernel, self._candidate_bias = candidate
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        gates = raw.Sigmoid(_mixed(inputs, state, self._gate_kernel, self._gate_bias))
        reset, keep = raw.Split(1, gates, num_split=2)
        fresh = _mixed(inputs, reset * state, self._candidate_kernel, self._candidate_bias)
        output = keep * state + (1 - keep) * self._activation(fresh)
        return output, output


class _Memory(_Gated):
    """What the two LSTMs share. The basic one leaves these defaults as they are."""

    _use_peepholes = False
    _cell_clip = _proj_clip = _num_proj = _initializer = None
    _forget_bias: float
    _state_is_tuple: bool

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sizes.c + sizes.h

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    def build(self, input_shape: Any) -> None:
        first, units = self._initializer, self._num_units
        self._kernel, self._bias = self._affine("", input_shape, 4, first, Zeros())
        if self._use_peepholes:
            self._w_f_diag, self._w_i_diag, self._w_o_diag = (
                self.add_weight(f"w_{gate}_diag", [units], initializer=first) for gate in "fio"
            )
        if self._num_proj:
            shape = [units, self._num_proj]
            self._proj_kernel = self.add_weight("projection/kernel", shape, initializer=first)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        units = int(self._num_units)
        memory, last = state if self._state_is_tuple else (state[:, :units], state[:, units:])
        gates = _mixed(inputs, last, self._kernel, self._bias)
        admit, fresh, keep, show = raw.Split(1, gates, num_split=4)
        keep = keep + self._forget_bias
        if self._use_peepholes:
            keep, admit = keep + self._w_f_diag * memory, admit + self._w_i_diag * memory
        memory = memory * raw.Sigmoid(keep) + raw.Sigmoid(admit) * self._activation(fresh)
        memory = _clipped(memory, self._cell_clip)
        if self._use_peepholes:
            show = show + self._w_o_diag * memory
        output = self._activation(memory) * raw.Sigmoid(show)
        if self._num_proj:
            output = _clipped(products.matmul(output, self._proj_kernel), self._proj_clip)
        pair = LSTMStateTuple(memory, output)
        return output, pair if self._state_is_tuple else raw.ConcatV2(list(pair), 1)


def _clipped(x: Tensor, limit: Any) -> Tensor:
    return x if limit is None else clip_by_value(x, -limit, limit)


class BasicLSTMCell(_Memory):
    """A long short-term memory. `forget_bias` is added at each step, and is in no variable."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        self._start(num_units, activation, reuse, name=name, dtype=dtype, **kwargs)
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple


class LSTMCell(_Memory):
    """A long short-term memory that may have peepholes, a projection and clipping."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: Any = None,
        proj_clip: Any = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        if num_unit_shards is not None or num_proj_shards is not None:
            raise unimplemented("a cell's variables cannot be partitioned into shards")
        self._start(num_units, activation, reuse, name=name, dtype=dtype, **kwargs)
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple
        self._use_peepholes, self._initializer = use_peepholes, initializer
        self._cell_clip, self._num_proj, self._proj_clip = cell_clip, num_proj, proj_clip
