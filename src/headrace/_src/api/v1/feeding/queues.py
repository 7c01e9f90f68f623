"""Queues of tensors, on which one run can wait for another."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.idioms import listed
from headrace._src.api.random.seeds import seed_attrs
from headrace._src.api.v1.collecting import last_effect
from headrace._src.base import dtypes as kinds
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import static_value
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph.tracing import refine
from headrace._src.session.defaults import current_graph

_serial_numbers = itertools.count()


def check_graph(what: str) -> None:
    if current_graph() is None:
        raise RuntimeError(f"{what} needs a graph and a session, but ops are running eagerly")


def _shapes(shapes: Any) -> list[TensorShape] | None:
    if shapes is None:
        return None
    is_one = isinstance(shapes, TensorShape) or all(isinstance(x, int | None) for x in shapes)
    return list(map(TensorShape, [shapes] if is_one else shapes))


class QueueBase:
    """An element is one tensor, a list of them or, if the queue has names, a dict."""

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Any) -> None:
        self._dtypes = list(map(kinds.as_dtype, listed(dtypes)))
        self._shapes = _shapes(shapes) or [TensorShape(None)] * len(self._dtypes)
        self._names = None if names is None else listed(names)
        if {len(self._shapes), len(self._names or self._dtypes)} != {len(self._dtypes)}:
            raise ValueError("a queue must have as many shapes and names as dtypes")
        self._handle = queue_ref

    def _make(self, op: Any, shared_name: str | None, **attrs: Any) -> None:
        if self._shapes[0].rank is not None:
            if op is not raw.PaddingFIFOQueueV2 and not all(
                x.is_fully_defined() for x in self._shapes
            ):
                raise ValueError(f"a queue's shapes must be fully known, got {self._shapes}")
            attrs["shapes"] = [each._dims for each in self._shapes]
        if (graph := current_graph()) is None or graph.building_function:
            shared_name = shared_name or f"_queue_{next(_serial_numbers)}"
        with scopes.init_scope():
            self._handle = op(component_types=self._dtypes, shared_name=shared_name or "", **attrs)

    @property
    def queue_ref(self) -> Tensor:
        """The tensor by which ops reach the queue."""
        return self._handle

    @property
    def name(self) -> str:
        """The name of the operation that makes it."""
        return self._handle.op.name if hasattr(self._handle, "op") else "queue"

    @property
    def dtypes(self) -> list[kinds.DType]:
        """The dtype of each component."""
        return self._dtypes

    @property
    def shapes(self) -> list[TensorShape]:
        """The shape of each component."""
        return self._shapes

    @property
    def names(self) -> list[str] | None:
        """The name of each component, or None."""
        return self._names

    def _components(self, given: Any, batch: Sequence[None]) -> list[Tensor]:
        if isinstance(given, Mapping) != bool(self._names):
            raise ValueError("a queue takes a dict if it has names, and only then")
        if self._names and set(given) != set(self._names):
            raise ValueError(f"the keys must be {self._names}, got {list(given)}")
        values = [given[name] for name in self._names] if self._names else listed(given)
        if len(values) != len(self._dtypes):
            raise ValueError(f"an element has {len(self._dtypes)} components, got {len(values)}")
        tensors = list(map(convert, values, self._dtypes))
        for tensor, shape in zip(tensors, self._shapes, strict=True):
            tensor.shape.assert_is_compatible_with(TensorShape(batch).concatenate(shape))
        return tensors

    def _element(self, tensors: Sequence[Tensor], batch: Sequence[Any]) -> Any:
        for tensor, shape in zip(tensors, self._shapes, strict=True):
            refine(tensor, TensorShape(batch).concatenate(shape)._dims)
        if self._names:
            return dict(zip(self._names, tensors, strict=True))
        return tensors[0] if len(tensors) == 1 else list(tensors)

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        """Add an element, and wait while the queue is full."""
        raw.QueueEnqueueV2(self._handle, self._components(vals, []))
        return last_effect()

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        """Add an element for each row."""
        raw.QueueEnqueueManyV2(self._handle, self._components(vals, [None]))
        return last_effect()

    def dequeue(self, name: str | None = None) -> Any:
        """Take an element, and wait while there is none. OutOfRangeError once none can come."""
        return self._element(raw.QueueDequeueV2(self._handle, component_types=self._dtypes), [])

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        """Take `n` elements, stacked."""
        count = static_value(n := convert(n, kinds.int32))
        taken = raw.QueueDequeueManyV2(self._handle, n, component_types=self._dtypes)
        return self._element(taken, [None if count is None else int(count)])

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        """Take `n` elements, or what is left in a closed queue."""
        taken = raw.QueueDequeueUpToV2(self._handle, n, component_types=self._dtypes)
        return self._element(taken, [None])

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Any:
        """Refuse further elements."""
        raw.QueueCloseV2(self._handle, cancel_pending_enqueues=cancel_pending_enqueues)
        return last_effect()

    def is_closed(self, name: str | None = None) -> Tensor:
        """Whether `close` has run."""
        return raw.QueueIsClosedV2(self._handle)

    def size(self, name: str | None = None) -> Tensor:
        """How many elements it holds."""
        return raw.QueueSizeV2(self._handle)


class FIFOQueue(QueueBase):
    """Gives elements in the order in which they came."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        super().__init__(dtypes, shapes, names, None)
        self._make(raw.FIFOQueueV2, shared_name, capacity=capacity)


class PaddingFIFOQueue(QueueBase):
    """As FIFOQueue, but sizes may be unknown, and a batch is padded with zeros to its largest."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        super().__init__(dtypes, shapes, names, None)
        self._make(raw.PaddingFIFOQueueV2, shared_name, capacity=capacity)


class RandomShuffleQueue(QueueBase):
    """Gives elements at random, and until it is closed keeps `min_after_dequeue` of them."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        super().__init__(dtypes, shapes, names, None)
        settings = {"capacity": capacity, "min_after_dequeue": min_after_dequeue}
        self._make(raw.RandomShuffleQueueV2, shared_name, **settings, **seed_attrs(seed))
