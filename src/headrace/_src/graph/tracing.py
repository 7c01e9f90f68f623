"""Records the ops that a user's program calls, as a function of the IR."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import OperatorNotAllowedInGraphError
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import Handler, current, handled_by
from headrace._src.core.op import KERNEL_FAULTS, Op
from headrace._src.core.registry import raw
from headrace._src.core.spec import Shape, Spec
from headrace._src.core.tensor import Tensor, new_identity
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph.callers import NODE_NAME, entry_frame, name_given
from headrace._src.graph.ir import Function, Node, Value

_LONGEST_SHAPE = 64  # Elements. Arithmetic on integers up to this size is followed while tracing.
DIFFERENTIABLE = {"float", "complex", "handle"}  # Kinds of dtype.
_NO_STATE = Context(Resources())
_serial_numbers = itertools.count()


class SymbolicTensor(Tensor):
    """Stands for a value that exists only when the traced function runs."""

    __slots__ = ("trace", "value")

    def __init__(self, value: Value, trace: "Trace") -> None:
        self.value = value
        self.trace = trace
        self._dtype = value.dtype
        self._identity = new_identity()

    @property
    def _array(self) -> Array:  # type: ignore[override]
        raise TypeError(
            f"{self!r} is out of scope: it belongs to the trace of {self.trace.name}, and has a "
            "value only while that runs. Return it from there, or keep it in a variable."
        )

    @property
    def _dims(self) -> Shape:
        return self.value.shape

    @property
    def _static_value(self) -> Array | None:
        return None if self.trace._hides_constants else self.value.constant

    @property
    def name(self) -> str:
        """The name of the node that computes it, and the index of the output."""
        node = self.value.node
        return (
            f"{node.name if node else self.trace.names.get(self.value, 'input')}:{self.value.index}"
        )

    @property
    def device(self) -> str:
        """The device that its node asks for, or an empty string."""
        return self.value.node.device if self.value.node else ""

    def set_shape(self, shape: Any) -> None:
        super().set_shape(shape)
        refine(self, TensorShape(shape)._dims)

    @property
    def numpy(self) -> Any:
        raise AttributeError("a traced tensor has no numpy(): its value is not known until it runs")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise NotImplementedError(f"{self!r} is traced, so it cannot become a NumPy array")

    def __bool__(self) -> bool:
        raise OperatorNotAllowedInGraphError(
            f"{self!r} is traced, so Python cannot branch on it here; use tf.cond or tf.where"
        )

    def _only(self) -> Any:
        raise TypeError(f"{self!r} is traced, so it cannot become a number; use tf.cast")

    def __index__(self) -> int:
        raise TypeError(f"{self!r} is traced, so it cannot be a Python index; use tf.gather")

    def __iter__(self) -> Iterator[Any]:
        if not self._dims or self._dims[0] is None:
            raise OperatorNotAllowedInGraphError(f"the length of {self!r} is unknown here")
        return super().__iter__()

    def __format__(self, format_spec: str) -> str:
        return format(str(self), format_spec)

    def __str__(self) -> str:
        shape = "" if self._dims is None else f", shape={self.shape}"
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name})'

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"


def refine(tensor: Tensor, shape: Shape) -> None:
    """Add what `shape` says to what is known of a traced tensor. The engine does not trust it."""
    if isinstance(tensor, SymbolicTensor) and shape is not None:
        known = tensor.value.shape
        if known is None:
            tensor.value.shape = shape
        elif len(known) == len(shape):
            pairs = zip(known, shape, strict=True)
            tensor.value.shape = tuple(new if old is None else old for old, new in pairs)


def is_differentiable(dtype: DType) -> bool:
    return dtype._kind in DIFFERENTIABLE


class Trace(Handler):
    """`outer` is the handler around a branch or a loop's body. A whole function has none.

    A tensor from outside becomes one more parameter, after the declared ones: it is captured.
    """

    is_graph = False  # Whether only its edges order its nodes, as in a Graph that a session runs.
    _body_tensor = SymbolicTensor  # The class of the tensors in its branches and loops.
    _asked_device = ""  # The device that new nodes ask for.

    def __init__(self, name: str, outer: Handler | None = None) -> None:
        self.name = name
        self.trace = self
        self.outer = outer
        self.root: Trace = outer.trace.root if outer and outer.trace else self
        self.is_open = True
        self.parameters: list[SymbolicTensor] = []
        self.nodes: list[Node] = []
        self.names: dict[Value, str] = {}
        self.captured: dict[int, tuple[Tensor, Value]] = {}
        self.variables: dict[int, Any] = {}
        # Told of each variable that is made while the root is traced. It may refuse.
        self.on_new_variable: Callable[[Any], None] | None = None
        self.converts_python = False  # Whether the root makes Python's control flow take tensors.
        self.examples: dict[Value, Tensor] = {}  # The arguments of the call that is being traced.
        self.seeds = itertools.count()  # For random ops that are given no seed of their own.
        # A node's state goes by its name, so no two bodies may have a name in common.
        self._prefix = f"{name}_{next(_serial_numbers)}/" if outer else ""
        self._naming: tuple[Any, Node, str] | None = None  # A call, its node, the default name.
        self._counts: dict[str, int] = {}
        self._copied: dict[int, Value] = {}

    @property
    def _hides_constants(self) -> bool:
        """What is known inside a branch or a loop's step does not hold once that has ended."""
        return not self.is_open and self.outer is not None and not self.root.is_graph

    def parameter(self, dtype: DType, shape: Shape, name: str = "input") -> SymbolicTensor:
        self.parameters.append(self.root._body_tensor(Value(Spec(dtype, shape)), self))
        self.names[self.parameters[-1].value] = name
        return self.parameters[-1]

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with handled_by(self):
            yield

    def value_of(self, tensor: Tensor) -> Value:
        if isinstance(tensor, SymbolicTensor) and tensor.trace is self:
            return tensor.value
        identity, known = tensor._identity, tensor._static_value
        if known is not None and not is_differentiable(tensor.dtype):
            if identity not in self._copied:
                self._copied[identity] = self.constant(known, tensor.dtype).value
            return self._copied[identity]
        if identity not in self.captured:
            spec = Spec(
                tensor.dtype, tensor._dims, None if tensor.dtype._kind == "handle" else known
            )
            spec.partial = tensor.value.partial if isinstance(tensor, SymbolicTensor) else None
            self.captured[identity] = tensor, Value(spec)
        return self.captured[identity][1]

    def apply(self, op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        node = Node(op, list(map(self.value_of, inputs)), attrs, self._unique(op.name))
        if node.fault:
            raise ValueError(node.fault.message)
        node.device = self._asked_device
        self.nodes.append(node)
        self._pass_name_to(node)
        _follow_integers(node)
        return [self.root._body_tensor(value, self) for value in node.outputs]

    def _pass_name_to(self, node: Node) -> None:
        """The `name` of a call to the API goes to the last node that the call has added so far."""
        frame = entry_frame()
        module = frame.f_globals["__name__"]
        is_api = module.startswith("headrace._src.api.") and not module.endswith(".raw_ops")
        if self.is_graph or not is_api or not NODE_NAME.fullmatch(name := name_given(frame) or ""):
            return
        if self._naming and self._naming[0] is frame:
            _, holder, own_name = self._naming
            whole, holder.name = holder.name, own_name
        else:
            whole = self._unique(name.rstrip("/"))
        self._naming, node.name = (frame, node, node.name), whole

    def _unique(self, op_name: str) -> str:
        name = stem = f"{self._prefix}{current.scope}{op_name}"
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 0
        return name

    def name_last(self, op: Op, name: str) -> None:
        """Name the node just traced, unless a tape has put other nodes in the op's place."""
        if self.nodes and self.nodes[-1].op is op:
            self.nodes[-1].name = self._unique(name)

    def constant(self, array: Array, dtype: DType) -> SymbolicTensor:
        return self.apply(raw.Const, (), {"value": array, "dtype": dtype})[0]

    def accessed(self, variable: Any) -> None:
        self.variables[id(variable)] = variable
        if self.outer:
            self.outer.accessed(variable)

    def captures(self, results: Sequence[Tensor] = ()) -> list[Tensor]:
        """The tensors from outside that the nodes use, or that are among these results."""
        for tensor in results:
            self.value_of(tensor)
        return [tensor for tensor, _ in self.captured.values()]

    def finish(self, results: Sequence[Tensor], captures: Sequence[Tensor]) -> Function:
        """The function of the parameters and then `captures`, which may hold more than it uses."""
        self.is_open, self._naming = False, None
        values = list(map(self.value_of, results))
        extra = [
            self.captured[each._identity][1]
            if each._identity in self.captured
            else Value(Spec(each.dtype, each._dims))
            for each in captures
        ]
        declared = [tensor.value for tensor in self.parameters]
        return Function(self.name, [*declared, *extra], self.nodes, values)


def _follow_integers(node: Node) -> None:
    """Work out small integer results, so that shapes computed from shapes are known."""
    if node.op.stateful or node.op.takes_context or not node.inputs:
        return
    arrays: Any = [value.constant for value in node.inputs]
    if any(array is None or np.size(array) > _LONGEST_SHAPE for array in arrays):
        return
    for value in node.outputs:
        is_integral = value.dtype.is_integer or value.dtype.is_bool
        if not is_integral or value.constant is not None or (value.size or 0) > _LONGEST_SHAPE:
            return
    if not all(value.is_static for value in node.outputs):
        return
    try:
        results = node.op.run(arrays, node.attrs, _NO_STATE)
    except KERNEL_FAULTS:
        return  # It fails when it runs, if it ever does.
    for value, array in zip(node.outputs, results, strict=True):
        value.constant = array
