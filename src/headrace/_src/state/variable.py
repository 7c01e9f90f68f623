"""A tensor that can be changed: a resource handle, and the ops that read and write through it."""

import enum
import importlib
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import unimplemented
from headrace._src.core import eager
from headrace._src.core.context import box
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current, current_trace, handled_by
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape
from headrace._src.core.subscripts import slice_arguments, subscript
from headrace._src.core.tensor import Tensor, local_task, value_text
from headrace._src.core.tensor_operators import TensorOperators
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.core.trackable import VARIABLE_VALUE, Trackable, deferred
from headrace._src.core.variable import VariableState
from headrace._src.graph.tracing import SymbolicTensor, refine
from headrace._src.state.lifting import evaluated, set_in_first_call


class VariableSynchronization(enum.Enum):
    """When copies of a variable on several devices are brought together. Only kept."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How updates from several devices are combined. Only kept."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


def _in_place(symbol: str) -> Callable[[Any, Any], NoReturn]:
    def refuse(self: Any, other: Any) -> NoReturn:
        raise RuntimeError(
            f"`variable {symbol}= value` would not change the variable; use assign, assign_add or "
            f"assign_sub, or write `variable = variable {symbol} value` for a tensor"
        )

    return refuse


def _scatter(op_name: str, verb: str) -> Callable[..., "Variable"]:
    def method(
        self: "Variable", sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> "Variable":
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"sparse_delta must be IndexedSlices, got {sparse_delta!r:.80}")
        values = convert(sparse_delta.values, self._dtype)
        getattr(raw, op_name)(self.handle, sparse_delta.indices, values)
        return self._outcome(True)

    method.__doc__ = f"{verb} the rows that `sparse_delta` names."
    return method


def _scatter_nd(op_name: str, verb: str) -> Callable[..., "Variable"]:
    def method(self: "Variable", indices: Any, updates: Any, name: str | None = None) -> "Variable":
        getattr(raw, op_name)(self.handle, indices, convert(updates, self._dtype))
        return self._outcome(True)

    method.__doc__ = f"{verb} the elements or slices at `indices`."
    return method


class Variable(TensorOperators, Trackable):
    """State that ops can change, that tapes watch and that traced functions share."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        root = getattr(current_trace(), "root", None)
        is_in_graph = root and root.is_graph and not root.building_function
        if cls is Variable and (args or kwargs) and is_in_graph:
            # By name, since a graph's variables are written with this class.
            cls = importlib.import_module("headrace._src.api.v1.variables").GraphVariable
        return object.__new__(cls)

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        if variable_def is not None or import_scope is not None:
            raise unimplemented("a variable cannot be made from a variable_def")
        if initial_value is None:
            raise ValueError("a variable needs an initial_value")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"the constraint must be callable, got {constraint!r}")
        if (trace := current_trace()) and trace.root.on_new_variable:
            trace.root.on_new_variable(self)
        initial = convert(initial_value() if callable(initial_value) else initial_value, dtype)
        value = evaluated(initial)
        self._dtype = value.dtype
        self._shape = value.shape if shape is None else TensorShape(shape)
        if not self._shape.is_compatible_with(value.shape):
            raise ValueError(f"the initial value has the shape {value.shape}, not {self._shape}")
        self._name = f"{current.scope}{name or 'Variable'}:0"
        is_read_late = synchronization is VariableSynchronization.ON_READ
        self._trainable = not is_read_late if trainable is None else trainable
        self._constraint = constraint
        self._synchronization, self._aggregation = synchronization, aggregation
        if current.idle is None and type(value) is Tensor:
            self._hold(value._array.copy())
        else:
            self._place(value)
        set_in_first_call(self, initial)

    def _place(self, value: Tensor | None) -> None:
        """Take new storage on the device that is asked for. Devices are a layer above."""
        importlib.import_module("headrace._src.devices.variables").place(self, value)

    @classmethod
    def _around(
        cls, state: VariableState, trainable: bool, shape: TensorShape | None = None
    ) -> "Variable":
        """The variable for storage that a loaded graph already has."""
        variable = cls.__new__(cls)
        variable._dtype = state.dtype
        variable._shape = TensorShape(state.read().shape) if shape is None else shape
        variable._name, variable._trainable = f"{state.name}:0", trainable
        variable._constraint = None
        variable._synchronization = VariableSynchronization.AUTO
        variable._aggregation = VariableAggregation.NONE
        variable._state, variable._handle = state, Tensor(box(state), dtypes.resource)
        return variable

    def _hold(self, array: Array) -> None:
        self._state = VariableState(self._name.removesuffix(":0"), self._dtype)
        self._state.write(array)
        self._handle = Tensor(box(self._state), dtypes.resource)

    def __copy__(self) -> "Variable":
        """Another object for the same storage. Only a deep copy has storage of its own."""
        same = object.__new__(type(self))
        vars(same).update(vars(self))
        return same

    def __getstate__(self) -> dict[str, Any]:
        with handled_by(None):  # An executor may still have writes to make.
            return vars(self) | {"_state": self.read_value()._array, "_handle": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._hold(state["_state"])

    def _checkpoint_tensors(self) -> Mapping[str, Tensor]:
        return {VARIABLE_VALUE: self.read_value()}

    def _restore_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        self.assign(tensors[VARIABLE_VALUE])

    @property
    def _dims(self) -> Shape:
        return self._shape._dims

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        """The shape that every value must fit."""
        return self._shape

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self._shape

    def set_shape(self, shape: Any) -> None:
        """State more of the shape. It must agree with what is known."""
        self._shape = self._shape.merge_with(shape)

    @property
    def initializer(self) -> Any:
        """None: outside a Graph, a variable has its value from the start."""
        return None

    @property
    def name(self) -> str:
        """The name, with the scope that it was made in."""
        return self._name

    @property
    def trainable(self) -> bool:
        """Whether tapes watch it without being told to."""
        return self._trainable

    @property
    def constraint(self) -> Callable[[Tensor], Tensor] | None:
        """What an optimiser should apply after each update, or None."""
        return self._constraint

    @property
    def synchronization(self) -> VariableSynchronization:
        """As given when it was made."""
        return self._synchronization

    @property
    def aggregation(self) -> VariableAggregation:
        """As given when it was made."""
        return self._aggregation

    @property
    def device(self) -> str:
        """Where the value is kept."""
        return local_task.cpu

    @property
    def handle(self) -> Tensor:
        """The resource tensor that raw ops take."""
        if deferred.on_use:
            deferred.on_use()
        return self._handle

    def _accessed(self) -> Tensor:
        if deferred.on_use:
            deferred.on_use()
        if (handler := current.handler) is not None:
            handler.accessed(self)
        return self._handle

    def read_value(self) -> Tensor:
        """The value now, as a tensor that later assignments leave alone."""
        if deferred.on_use:
            deferred.on_use()
        if (value := (current.handler or eager.HOST)._value_of(self)) is not None:
            return value
        value = raw.ReadVariableOp(self._accessed(), dtype=self._dtype)
        refine(value, self._shape._dims)
        return value

    value = read_value

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self.read_value()

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """The rows at `indices`. The variable's gradient is then IndexedSlices."""
        indices = convert(indices)
        rows = raw.ResourceGather(self._accessed(), indices, dtype=self._dtype)
        if self._dims and indices._dims is not None:
            refine(rows, indices._dims + self._dims[1:])
        return rows

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        """The elements or slices at `indices`."""
        return raw.GatherNd(self.read_value(), indices)

    def _outcome(self, read_value: bool) -> Any:
        """What an update returns. In a Graph it runs only if a run needs that."""
        graph = current_trace()
        if graph is None or not graph.is_graph or type(self._handle) is not Tensor:
            return self if read_value else None
        with graph.control_dependencies([update := graph.last_operation()]):
            return self.read_value() if read_value else update

    def assign(
        self,
        value: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Replace the value. Gives the variable, or None without `read_value`."""
        value = convert(value, self._dtype)
        if value._dims != self._dims:
            if not self._shape.is_compatible_with(value.shape):
                raise ValueError(
                    f"the variable {self._name!r} of shape {self._shape} cannot take a value of "
                    f"shape {value.shape}"
                )
            if current_trace() and self._dims is not None:
                value = raw.EnsureShape(value, shape=self._shape)
        raw.AssignVariableOp(self.handle, value)
        return self if read_value and current.handler is None else self._outcome(read_value)

    def _moved_at_once(self, move: np.ufunc, delta: Any) -> bool:
        """The everyday step of eager training, without the op. False if it is not that."""
        if type(delta) is not Tensor or type(self.handle) is not Tensor:
            return False
        state, amount = self._state, delta._array
        with state.lock:
            old = state.array
            is_alike = old is not None and old.shape == amount.shape and old.ndim > 0
            if not is_alike or not delta._dtype is self._dtype is dtypes.float32:
                return False
            (new := eager.thread.quietly(move, old, amount)).setflags(write=False)
            state.write_locked(new)
        return True

    def assign_add(
        self,
        delta: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Add a tensor of the same shape."""
        if current.handler is not None or not self._moved_at_once(np.add, delta):
            raw.AssignAddVariableOp(self.handle, convert(delta, self._dtype))
        return self if read_value and current.handler is None else self._outcome(read_value)

    def assign_sub(
        self,
        delta: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Subtract a tensor of the same shape."""
        if current.handler is not None or not self._moved_at_once(np.subtract, delta):
            raw.AssignSubVariableOp(self.handle, convert(delta, self._dtype))
        return self if read_value and current.handler is None else self._outcome(read_value)

    scatter_update = _scatter("ResourceScatterUpdate", "Replace")
    scatter_add = _scatter("ResourceScatterAdd", "Add to")
    scatter_sub = _scatter("ResourceScatterSub", "Subtract from")
    scatter_mul = _scatter("ResourceScatterMul", "Multiply")
    scatter_div = _scatter("ResourceScatterDiv", "Divide")
    scatter_min = _scatter("ResourceScatterMin", "Lower, to the given values,")
    scatter_max = _scatter("ResourceScatterMax", "Raise, to the given values,")
    scatter_nd_update = _scatter_nd("ResourceScatterNdUpdate", "Replace")
    scatter_nd_add = _scatter_nd("ResourceScatterNdAdd", "Add to")
    scatter_nd_sub = _scatter_nd("ResourceScatterNdSub", "Subtract from")
    scatter_nd_min = _scatter_nd("ResourceScatterNdMin", "Lower, to the given values,")
    scatter_nd_max = _scatter_nd("ResourceScatterNdMax", "Raise, to the given values,")

    def batch_scatter_update(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> "Variable":
        """As `scatter_update`, for each position along all but the last axis of the indices."""
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"sparse_delta must be IndexedSlices, got {sparse_delta!r:.80}")
        indices, values = raw.Cast(sparse_delta.indices, DstT=dtypes.int64), sparse_delta.values
        batch = raw.Where(indices == indices)[:, :-1]
        places = raw.ConcatV2([batch, raw.Reshape(indices, [-1, 1])], 1)
        shape = raw.ConcatV2([raw.Shape(indices), raw.Shape(places)[1:]], 0)
        return self.scatter_nd_update(raw.Reshape(places, shape), values)

    __iadd__, __isub__, __imul__, __itruediv__, __ipow__ = map(
        _in_place, ["+", "-", "*", "/", "**"]
    )

    def __getitem__(self, key: Any) -> Any:
        def assign(val: Any, name: str | None = None) -> "Variable":
            bounds, masks = slice_arguments(key)
            raw.ResourceStridedSliceAssign(
                self._handle, *bounds, convert(val, self._dtype), **masks
            )
            return self

        part = subscript(self.read_value(), key)
        same = self._part_like(part)
        same._identity, same.assign = part._identity, assign
        return same

    def _part_like(self, part: Tensor) -> Any:
        if isinstance(part, SymbolicTensor):
            return _TracedPart(part.value, part.trace)
        return _Part(part._array, part.dtype)

    def __iter__(self) -> Any:
        return iter(self.read_value())

    def numpy(self) -> Any:
        """A copy of the value as a NumPy array."""
        if current_trace():
            raise NotImplementedError("a variable has no numpy() while a function is traced")
        return self.read_value().numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.read_value().__array__(dtype, copy)

    def __bool__(self) -> bool:
        return bool(self.read_value())

    def __int__(self) -> int:
        return int(self.read_value())

    def __float__(self) -> float:
        return float(self.read_value())

    def __complex__(self) -> complex:
        return complex(self.read_value())

    def __repr__(self) -> str:
        head = f"<tf.Variable {self._name!r} shape={self._shape} dtype={self._dtype.name}"
        if current_trace():
            return f"{head}>"
        with handled_by(None):
            return f"{head}, numpy={value_text(self.read_value()._array, repr)}>"


class _Part(Tensor):
    """A slice of a variable, which can also be assigned to."""

    __slots__ = ("assign",)


class _TracedPart(SymbolicTensor):
    __slots__ = ("assign",)
