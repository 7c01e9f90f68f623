"""Variables that are found by name, so that two calls to one function can share them."""

import contextlib
import copy
import enum
import functools
import inspect
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.v1.collecting import GraphKeys
from headrace._src.api.v1.initializers import GlorotUniform, Zeros
from headrace._src.api.v1.variables import VariableV1
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.session.defaults import current_graph
from headrace._src.session.graph import get_default_graph
from headrace._src.state.variable import VariableAggregation, VariableSynchronization

NAMES_ITS_NODES = True
_KEY = ("variable_scopes",)  # No string, so that it is left out of meta graphs.


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE


class VariableScope:
    """A prefix for names, and the defaults for `get_variable` below it."""

    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Any = None,
    ) -> None:
        self.reuse, self.name, self.original_name_scope = reuse, name, name_scope
        self.initializer, self.regularizer, self.dtype = initializer, regularizer, dtype
        self.caching_device, self.partitioner = caching_device, partitioner
        self.custom_getter, self.use_resource = custom_getter, use_resource
        self.constraint = constraint

    def reuse_variables(self) -> None:
        """From now on, find variables and make none."""
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        """Change the default initializer."""
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        """Change the default regularizer."""
        self.regularizer = regularizer

    def set_dtype(self, dtype: Any) -> None:
        """Change the default dtype."""
        self.dtype = dtype

    def set_custom_getter(self, custom_getter: Any) -> None:
        """Change the function that `get_variable` goes through."""
        self.custom_getter = custom_getter

    def set_partitioner(self, partitioner: Any) -> None:
        """Change the default partitioner. Only None can be used."""
        self.partitioner = partitioner

    def set_caching_device(self, caching_device: Any) -> None:
        """Change the default caching device, which is only a hint."""
        self.caching_device = caching_device

    def set_use_resource(self, use_resource: bool | None) -> None:
        """Change the default kind of variable, which is only a hint."""
        self.use_resource = use_resource

    def get_collection(self, name: Any) -> list[Any]:
        """The members of a collection that are named below this scope."""
        return get_default_graph().get_collection(name, f"{self.name}/")

    def global_variables(self) -> list[Any]:
        """The global variables below this scope."""
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Any]:
        """The local variables below this scope."""
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def trainable_variables(self) -> list[Any]:
        """The trainable variables below this scope."""
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def _joined(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


class _Open(threading.local):
    def __init__(self) -> None:
        self.scope = VariableScope(False)
        self.counts: Counter[str] = Counter()  # How often each scope has been opened.


def _state() -> tuple[_Open, dict[str, Any]]:
    """The default graph's open scopes, and its variables by name."""
    held = get_default_graph().get_collection_ref(_KEY)
    if not held:
        held.append((_Open(), {}))
    return held[0]


def get_variable_scope() -> VariableScope:
    """The scope that is open."""
    return _state()[0].scope


class name_scope(scopes.name_scope):
    """Puts a scope before the names of new nodes. With no name at all, it leaves every scope."""

    def __init__(self, name: Any, default_name: str | None = None, values: Any = None) -> None:
        if not isinstance(default_name, str | None):
            raise TypeError(f"default_name must be a string, got {default_name!r:.60}")
        super().__init__((default_name if name is None else name) or "")

    def __exit__(self, *exc_info: Any) -> None:
        super().__exit__(None, None, None)


def _unused(opened: _Open, stem: str) -> str:
    name, number = stem, 0
    while opened.counts[opened.scope._joined(name)]:
        name = f"{stem}_{(number := number + 1)}"
    return name


def _chained(inner: Any, outer: Any) -> Any:
    def getter(plain: Any, *args: Any, **kwargs: Any) -> Any:
        return inner(functools.partial(outer, plain), *args, **kwargs)

    return inner if outer is None else getter


class variable_scope:
    """Opens a scope below the open one, or goes back to one that was opened before.

    reuse: True finds variables, AUTO_REUSE finds or makes them; inner scopes inherit both.
    default_name: the name if there is none, with a number added if it has been used.
    """

    def __init__(
        self,
        name_or_scope: Any,
        default_name: str | None = None,
        values: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        reuse: Any = None,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Any = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        if name_or_scope is None:
            if default_name is None:
                raise TypeError("a variable scope needs a name or a default_name")
            if reuse:
                raise ValueError("reuse needs a name: a default_name always makes a new scope")
        elif not isinstance(name_or_scope, str | VariableScope):
            raise TypeError(f"a scope is a string or a VariableScope, got {name_or_scope!r:.60}")
        self._given, self._default_name = name_or_scope, default_name or ""
        self._getter, self._opens_names = custom_getter, auxiliary_name_scope
        settings = {
            "reuse": reuse or None,
            "initializer": initializer,
            "regularizer": regularizer,
            "partitioner": partitioner,
            "dtype": dtype,
            "constraint": constraint,
        }
        self._settings = {key: value for key, value in settings.items() if value is not None}
        self._blocks: list[contextlib.AbstractContextManager[VariableScope]] = []

    def __enter__(self) -> VariableScope:
        self._blocks.append(self._block())
        return self._blocks[-1].__enter__()

    def __exit__(self, type_arg: Any, value_arg: Any, traceback_arg: Any) -> None:
        self._blocks.pop().__exit__(None, None, None)

    @contextlib.contextmanager
    def _block(self) -> Iterator[VariableScope]:
        opened, given = _state()[0], self._given
        outer, counts = opened.scope, opened.counts.copy()
        if is_again := isinstance(given, VariableScope):
            scope, label = copy.copy(given), given.name.rpartition("/")[2]
        else:
            scope, label = copy.copy(outer), self._default_name if given is None else given
            scope.name = outer._joined(_unused(opened, label) if given is None else label)
        vars(scope).update(self._settings)
        if self._getter:
            scope.custom_getter = _chained(self._getter, scope.custom_getter)
        with scopes.name_scope(label) if label and self._opens_names else contextlib.nullcontext():
            if not is_again:
                prefix = scopes.get_current_name_scope()
                scope.original_name_scope = prefix and f"{prefix}/"
            opened.scope = scope
            opened.counts[scope.name] += 1
            yield scope
        # Default names start afresh each time, so that a reused scope finds the same ones.
        if not is_again:
            kept = opened.counts.items()
            counts = Counter({k: n for k, n in kept if not k.startswith(f"{scope.name}/")})
        opened.scope, opened.counts = outer, counts


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """The variable of this name in the open scope: a new one or, with reuse, the one there is.

    Run eagerly, it always makes a new one.
    """
    scope = get_variable_scope()
    if initializer is not None and not callable(initializer):
        graph = current_graph()  # An array that is given inside a loop must not belong to it.
        with graph._outermost() if graph else contextlib.nullcontext():
            initializer = convert(initializer)
        if dtype is not None and dtypes.as_dtype(dtype) is not initializer.dtype:
            raise ValueError(f"the initializer has dtype {initializer.dtype.name}, not {dtype}")
        dtype = initializer.dtype
    getter = custom_getter or scope.custom_getter
    return (functools.partial(getter, _found_or_made) if getter else _found_or_made)(
        name=scope._joined(name),
        shape=shape,
        dtype=dtype or scope.dtype,
        initializer=scope.initializer if initializer is None else initializer,
        regularizer=regularizer or scope.regularizer,
        reuse=scope.reuse,
        trainable=True if trainable is None and synchronization.name != "ON_READ" else trainable,
        collections=collections,
        caching_device=caching_device,
        partitioner=partitioner or scope.partitioner,
        validate_shape=validate_shape,
        use_resource=use_resource,
        constraint=constraint or scope.constraint,
        synchronization=synchronization,
        aggregation=aggregation,
    )


def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = False,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """As `get_variable`, for a variable that is neither trained nor saved."""
    first = name, shape, dtype, initializer, regularizer
    rest = caching_device, partitioner, validate_shape, use_resource, custom_getter, constraint
    keys = [*(collections or ()), GraphKeys.LOCAL_VARIABLES]
    return get_variable(*first, False, keys, *rest, synchronization, aggregation)


def _found_or_made(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    partitioner: Any = None,
    **options: Any,
) -> Any:
    if partitioner is not None:
        raise unimplemented("a variable cannot be partitioned")
    if shape is not None and initializer is not None and not callable(initializer):
        raise ValueError(f"{name} has a value as its initializer, so it must not be given a shape")
    known = _state()[1] if current_trace() else {}
    shape, dtype = TensorShape(shape), dtypes.as_dtype(dtype)
    if (found := known.get(name)) is not None:
        if not reuse:
            raise ValueError(
                f"Variable {name} already exists; to share it, open its scope with reuse=True or "
                "reuse=AUTO_REUSE"
            )
        if not shape.is_compatible_with(found.shape) or dtype is not found.dtype:
            raise ValueError(f"cannot share {found!r} as {dtype.name} of the shape {shape}")
        return found
    if reuse is True and current_trace():
        raise ValueError(
            f"Variable {name} does not exist, or get_variable did not make it; to make it, open "
            "its scope with reuse=AUTO_REUSE"
        )
    with scopes.name_scope(""):
        first = _first_value(name, initializer, shape, dtype)
        variable = known[name] = VariableV1(first, name=name, dtype=dtype, **options)
    if regularizer and (graph := current_graph()):
        with graph._outermost(), graph.name_scope(f"{name.rstrip('/')}/Regularizer/"):
            if (loss := regularizer(variable)) is not None:
                graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _first_value(name: str, initializer: Any, shape: TensorShape, dtype: dtypes.DType) -> Any:
    if initializer is None:
        if dtype.is_complex:
            raise ValueError(f"{name} is {dtype.name}, so it needs an initializer")
        initializer = GlorotUniform() if dtype.is_floating else Zeros()
    initializer = initializer() if isinstance(initializer, type) else initializer
    if not callable(initializer):
        return initializer
    parameters = inspect.signature(initializer).parameters
    if shape.is_fully_defined():
        extra = {"partition_info": None} if "partition_info" in parameters else {}
        return lambda: initializer(shape.as_list(), dtype=dtype, **extra)
    if any(each.default is each.empty for each in parameters.values()):
        raise ValueError(f"the shape of the new variable {name} must be fully known, got {shape}")
    return initializer


def no_regularizer(_: Any) -> None:
    """A regularizer that adds no loss, to overrule a scope's."""
