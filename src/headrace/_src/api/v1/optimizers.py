"""TF1's optimisers. Their variables have TensorFlow's names, as checkpoints go by those."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from headrace._src.api import graph_gradients, scopes
from headrace._src.api.arrays import filling
from headrace._src.api.idioms import number
from headrace._src.api.tapes import GradientTape
from headrace._src.api.v1.collecting import last_effect, trainable_variables
from headrace._src.api.v1.optimizer_hooks import Hooks, summed
from headrace._src.api.v1.switches import Asked
from headrace._src.api.v1.variable_scopes import get_variable_scope, variable_scope
from headrace._src.api.v1.variables import GraphVariable
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.session.operation import is_in_body
from headrace._src.state.variable import Variable
from headrace._src.structures import nest

NAMES_ITS_NODES = True


def is_reference(variable: Any) -> bool:
    return isinstance(variable, GraphVariable) and not variable._is_resource


@contextlib.contextmanager
def graph_of(item: Any) -> Iterator[None]:
    graph: Any = None if is_in_body(item) else getattr(item, "graph", None)
    is_away = graph is not None and not scopes.inside_function()
    with graph.as_default() if is_away else contextlib.nullcontext():
        yield


def slot_for(primary: Any, label: str, first: Any) -> Any:
    """A variable that belongs to another, and is named after it. `first` makes its value."""
    stem = f"{primary.name.removesuffix(':0')}/{label}"
    with scopes.init_scope(), variable_scope(None, stem, auxiliary_name_scope=False):
        name = get_variable_scope().name
        with scopes.name_scope(""):
            if (
                not hasattr(primary, "graph")
                or is_in_body(primary)
                or primary.graph.building_function
            ):
                return Variable(first, False, name=name)
            is_free = name not in primary.graph._by_name
            name = f"{name}/" if is_free else name
            return GraphVariable(first, False, name=name, is_resource=not is_reference(primary))


class Optimizer(Hooks):
    """Turns a loss into an operation that changes variables so as to lower it."""

    GATE_NONE, GATE_OP, GATE_GRAPH = 0, 1, 2

    def __init__(
        self, use_locking: bool, name: str, use_own_namescope_for_non_slot_vars: bool = False
    ) -> None:
        if use_own_namescope_for_non_slot_vars:
            raise unimplemented("an optimiser cannot put its variables in a scope of its own")
        if not name:
            raise ValueError("an optimiser needs a name")
        self._name, self._use_locking = name, use_locking
        self._slots: dict[str, dict[int, tuple[Any, Any]]] = {}
        self._others: dict[tuple[str, Any], Any] = {}

    def get_name(self) -> str:
        """The name, which its slots and its operation get."""
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Any:
        """`compute_gradients` and then `apply_gradients`."""
        pairs = self.compute_gradients(loss, var_list=var_list, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Any]]:
        """A (gradient or None, variable) for each variable. Run eagerly, `loss` is a function."""
        if callable(loss):
            with GradientTape() as tape:
                tape.watch([] if var_list is None else var_list)
                value = loss()
            variables = nest.flatten(tape.watched_variables() if var_list is None else var_list)
            return list(zip(tape.gradient(value, variables, grad_loss), variables, strict=True))
        if scopes.executing_eagerly() and not hasattr(loss, "graph"):
            raise RuntimeError("when ops run eagerly, the loss must be a function that computes it")
        with graph_of(loss):
            if not (
                variables := trainable_variables() if var_list is None else nest.flatten(var_list)
            ):
                raise ValueError("there are no variables to train")
            return list(
                zip(graph_gradients.gradients(loss, variables, grad_loss), variables, strict=True)
            )

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        global_step: Any = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Any:
        """One step for each variable that has a gradient, and then one more on `global_step`."""
        given = list(grads_and_vars)
        if not (pairs := [pair for pair in given if pair[0] is not None]):
            names = [variable.name for _, variable in given]
            raise ValueError(f"No gradients provided for any variable: {names}")
        variables = [variable for _, variable in pairs]
        with graph_of(variables[0]):
            with scopes.init_scope():
                self._create_slots(variables)
            with scopes.name_scope(name or self._name) as scope:
                self._prepare()
                steps = [self._step(each, variable) for each, variable in self._converted(pairs)]
                with scopes.control_dependencies(steps):
                    steps += self._after(variables)
                done = self._finish(steps, scope if global_step is None else "update")
                if global_step is not None:
                    with scopes.control_dependencies([done]):
                        done = scopes.group(global_step.assign_add(1, read_value=False), name=scope)
            if hasattr(done, "outputs"):
                done.graph.add_to_collection("train_op", done)
            return done

    @staticmethod
    def _converted(pairs: Sequence[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        return [(x if isinstance(x, IndexedSlices) else convert(x, v.dtype), v) for x, v in pairs]

    def _step(self, gradient: Any, variable: Any) -> Any:
        is_sparse = isinstance(gradient, IndexedSlices)
        if is_sparse and variable.constraint is not None:
            raise RuntimeError("a variable with a sparse gradient cannot have a constraint")
        with scopes.name_scope(f"update_{variable.name.removesuffix(':0')}"):
            is_old = is_reference(variable) or Asked.references
            if (done := self._hooked_step(gradient, variable, is_old)) is NotImplemented:
                done = (self._sparse if is_sparse else self._dense)(gradient, variable)
            if variable.constraint is None:
                return done
            with scopes.control_dependencies([done]):
                return variable.assign(variable.constraint(variable), read_value=False)

    def _dense(self, gradient: Tensor, variable: Any) -> Any:
        raise NotImplementedError(
            f"{type(self).__name__} defines no step for this kind of gradient"
        )

    def _sparse(self, gradient: IndexedSlices, variable: Any) -> Any:
        return self._dense(summed(gradient), variable)  # type: ignore[arg-type]

    def _after(self, variables: Sequence[Any]) -> list[Any]:
        return []

    def _add_slot(self, variable: Any, slot: str, value: Any = 0) -> None:
        def first() -> Tensor:
            known = variable.shape.is_fully_defined()
            shape = variable.shape if known else raw.Shape(variable.initial_value)
            return filling.fill(shape, convert(value, variable.dtype))

        self._slot(variable, slot, self._name, first)

    def _slot(self, variable: Any, slot: str, label: str, first: Any) -> Any:
        if id(variable) not in (slots := self._slots.setdefault(slot, {})):
            slots[id(variable)] = variable, slot_for(variable, label, first)
        return slots[id(variable)][1]

    def get_slot(self, var: Any, name: str) -> Any:
        """The variable that it keeps for `var` under this name, or None."""
        return self._slots.get(name, {}).get(id(var), (None, None))[1]

    def get_slot_names(self) -> list[str]:
        """The names of the variables that it keeps for each one that it trains."""
        return sorted(self._slots)

    def variables(self) -> list[Any]:
        """The variables that it has made, by name."""
        slots = [slot for each in self._slots.values() for _, slot in each.values()]
        return sorted([*slots, *self._others.values()], key=lambda each: each.name)

    def _apply(
        self, kind: str, variable: Any, slots: str, inputs: Sequence[Any], **attrs: Any
    ) -> Any:
        """Run an Apply op. The inputs are settings, and the gradient, which may be sparse."""
        held = [variable, *(self.get_slot(variable, name) for name in slots.split())]
        flat, form = list[Any](), "Apply"
        for each in inputs:
            if isinstance(each, IndexedSlices):
                flat, form = [*flat, each.values, each.indices], "SparseApply"
            else:
                flat.append(number(each() if callable(each) else each, variable.dtype))
        handles = [each.handle for each in held]
        if is_reference(variable):
            tensors = map(variable.graph._tensor_for, flat)
            return variable._by_reference(form + kind, [*handles, *tensors], **attrs)
        getattr(raw, f"Resource{form}{kind}")(*handles, *flat, **attrs)
        return last_effect()


class GradientDescentOptimizer(Optimizer):
    """Steps against the gradient."""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _dense(self, gradient: Tensor, variable: Any) -> Any:
        return self._apply("GradientDescent", variable, "", [self._learning_rate, gradient])

    def _sparse(self, gradient: IndexedSlices, variable: Any) -> Any:
        rate = self._learning_rate() if callable(self._learning_rate) else self._learning_rate
        change = gradient.values * number(rate, variable.dtype)
        if is_reference(variable):
            return variable._by_reference("ScatterSub", [variable.handle, gradient.indices, change])
        raw.ResourceScatterSub(variable.handle, gradient.indices, change)
        return last_effect()


class MomentumOptimizer(Optimizer):
    """Steps against a fading sum of the gradients. A sparse gradient changes only its rows."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._momentum = learning_rate, momentum
        self._use_nesterov = use_nesterov

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        for variable in var_list:
            self._add_slot(variable, "momentum")

    def _dense(self, gradient: Tensor, variable: Any) -> Any:
        inputs = [self._learning_rate, gradient, self._momentum]
        return self._apply(
            "Momentum", variable, "momentum", inputs, use_nesterov=self._use_nesterov
        )


class AdamOptimizer(Optimizer):
    """Adam. A sparse gradient counts as zero in the other rows, which therefore still move."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-08,
        use_locking: bool = False,
        name: str = "Adam",
        use_own_namescope_for_non_slot_vars: bool = False,
    ) -> None:
        super().__init__(use_locking, name, use_own_namescope_for_non_slot_vars)
        self._lr, self._beta1, self._beta2, self._epsilon = learning_rate, beta1, beta2, epsilon

    def _powers(self, variable: Any) -> Iterator[tuple[Any, Any]]:
        """Each decay, and the variable with its power."""
        for name, beta in (("beta1_power", self._beta1), ("beta2_power", self._beta2)):
            value = self._call_if_callable(beta)
            yield value, self._create_non_slot_variable(value, name, variable)

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        list(self._powers(var_list[0]))
        for variable in var_list:
            self._add_slot(variable, "m")
            self._add_slot(variable, "v")

    def _dense(self, gradient: Tensor, variable: Any) -> Any:
        betas, powers = zip(*self._powers(variable), strict=True)
        inputs = [*powers, self._lr, *betas, self._epsilon, gradient]
        return self._apply("Adam", variable, "m v", inputs)

    def _sparse(self, gradient: IndexedSlices, variable: Any) -> Any:
        rows = variable.shape[0] or raw.Shape(variable)[0]
        return self._dense(
            raw.UnsortedSegmentSum(gradient.values, gradient.indices, rows), variable
        )

    def _after(self, variables: Sequence[Any]) -> list[Any]:
        pairs = self._powers(variables[0])
        return [x.assign(x * number(beta, x.dtype), read_value=False) for beta, x in pairs]


class AdagradOptimizer(Optimizer):
    """Divides each step by the root of the sum of the squared gradients."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(f"the accumulator must start above 0, got {initial_accumulator_value}")
        super().__init__(use_locking, name)
        self._learning_rate, self._start = learning_rate, initial_accumulator_value

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        for variable in var_list:
            self._add_slot(variable, "accumulator", self._start)

    def _dense(self, gradient: Tensor, variable: Any) -> Any:
        return self._apply("Adagrad", variable, "accumulator", [self._learning_rate, gradient])


class AdadeltaOptimizer(Optimizer):
    """Scales each step by the ratio of recent steps to recent gradients."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-08,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._settings = learning_rate, rho, epsilon

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        for variable in var_list:
            self._add_slot(variable, "accum")
            self._add_slot(variable, "accum_update")

    def _dense(self, gradient: Tensor, variable: Any) -> Any:
        return self._apply("Adadelta", variable, "accum accum_update", [*self._settings, gradient])


class RMSPropOptimizer(Optimizer):
    """Divides each step by the root of a moving mean of squares, which starts at 1."""

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._settings, self._centered = (learning_rate, decay, momentum, epsilon), centered

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        for variable in var_list:
            self._add_slot(variable, "rms", 1)
            if self._centered:
                self._add_slot(variable, "mg")
            self._add_slot(variable, "momentum")

    def _dense(self, gradient: Tensor, variable: Any) -> Any:
        kind, slots = ("CenteredRMSProp", "mg ") if self._centered else ("RMSProp", "")
        return self._apply(kind, variable, f"{slots}rms momentum", [*self._settings, gradient])
