"""The ops by which calls wait for one another: queues and mutexes. Also the clock."""

import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from headrace._src.opkit import (
    Array,
    Context,
    DType,
    Shape,
    Spec,
    describe,
    dtypes,
    invalid,
    op,
    philox,
    unbox,
)
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.queues import (
    Element,
    PaddingQueue,
    PriorityQueue,
    Queue,
    ShufflingQueue,
    wait_slice,
)
from headrace._src.opkit.sequences import blank, check_element, is_full, stacked, unstacked
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import ANY
from headrace._src.opkit.variables import kept

_HANDLES = {"": "Ref(string)", "V2": "resource"}
_LIST = ANY.listed()
_READS: dict[str, Any] = {"stateful": True, "removable": True}


def _shared(context: Context, container: str, name: str, made: Queue) -> Queue:
    if not made.dtypes or ((made.shapes or made.pads) and len(made.shapes) != len(made.dtypes)):
        counts = f"{len(made.dtypes)} and {len(made.shapes)}"
        raise invalid(f"a queue must have as many dtypes as shapes, and at least one; got {counts}")
    for shape in made.shapes:
        if shape is None or not (made.pads or is_full(shape)):
            raise invalid(f"a queue must know more of its shapes, got {describe(shape)}")
    queue = context.shared("queue", container, name, lambda: made)
    if any(vars(queue)[each] != vars(made)[each] for each in ("dtypes", "shapes", "capacity")):
        raise invalid(f"the queue {name!r} exists already, with other dtypes, shapes or capacity")
    return queue


def _in_order(kind: type[Queue]) -> Any:
    def make(
        *,
        component_types: tuple[DType, ...],
        shapes: tuple[Shape, ...] = (),
        capacity: int = -1,
        container: str = "",
        shared_name: str = "",
        context: Context,
    ) -> Queue:
        return _shared(context, container, shared_name, kind(component_types, shapes, capacity))

    return make


def _shuffling(
    *,
    component_types: tuple[DType, ...],
    shapes: tuple[Shape, ...] = (),
    capacity: int = -1,
    min_after_dequeue: int = 0,
    seed: int = 0,
    seed2: int = 0,
    container: str = "",
    shared_name: str = "",
    context: Context,
) -> Queue:
    stream = philox.from_parts(seed, 0, seed2) if seed or seed2 else philox.fresh()
    made = ShufflingQueue(component_types, shapes, capacity, least=min_after_dequeue, stream=stream)
    if not 0 <= min_after_dequeue < made.capacity:
        raise invalid(f"min_after_dequeue must be in [0, {made.capacity}), got {min_after_dequeue}")
    return _shared(context, container, shared_name, made)


def _by_priority(
    *,
    component_types: tuple[DType, ...] = (),
    shapes: tuple[Shape, ...],
    capacity: int = -1,
    container: str = "",
    shared_name: str = "",
    context: Context,
) -> Queue:
    made = PriorityQueue((dtypes.int64, *component_types), shapes and ((), *shapes), capacity)
    return _shared(context, container, shared_name, made)


for _name, _kernel in (
    ("FIFOQueue", _in_order(Queue)),
    ("PaddingFIFOQueue", _in_order(PaddingQueue)),
    ("RandomShuffleQueue", _shuffling),
    ("PriorityQueue", _by_priority),
):
    for _version, _handle in _HANDLES.items():
        _define = op(
            f"-> handle: {_handle}", name=_name + _version, component_types=_LIST, **_READS
        )
        _define(_kernel).shape(lambda: ())


def _check_timeout(**attrs: Any) -> None:
    if attrs.get("timeout_ms", -1) != -1:
        raise invalid(f"timeout_ms must be -1, got {attrs['timeout_ms']}")


def _method(name: str, text: str, rule: Any, **options: Any) -> Callable[[Any], Any]:
    """Define both versions of an op from one kernel. They differ in the type of the handle."""

    def define(kernel: Any) -> Any:
        for version, handle in _HANDLES.items():
            signature = f"handle: {handle}{text}"
            made = op(signature, name=f"Queue{name}{version}", stateful=True, **options)(kernel)
            made.shape(rule)
            made.check(_check_timeout)
        return kernel

    return define


def _queue_of(handle: Array, types: tuple[DType, ...]) -> Queue:
    queue = unbox(handle, Queue)
    if queue.dtypes != types:
        raise invalid(f"the queue must hold {list(types)}, got {list(queue.dtypes)}")
    return queue


def _check_shapes(queue: Queue, shapes: list[tuple[int, ...]]) -> None:
    for wanted, shape in zip(queue.shapes, shapes, strict=False):
        check_element(wanted, shape)
    if isinstance(queue, PriorityQueue):
        check_element((), shapes[0])


_WRITES: dict[str, Any] = {"Tcomponents": _LIST, "hints": {"timeout_ms": -1}}
_TAKES: dict[str, Any] = {"component_types": _LIST, "hints": {"timeout_ms": -1}}


@_method("Enqueue", ", components: Tcomponents ->", lambda handle, components: None, **_WRITES)
def _enqueue(
    handle: Array, components: list[Array], *, Tcomponents: tuple[DType, ...], context: Context
) -> None:
    queue = _queue_of(handle, Tcomponents)
    _check_shapes(queue, [each.shape for each in components])
    queue.put([list(map(kept, components))], context)


def _enqueue_many_shape(handle: Spec, components: list[Spec]) -> None:
    count = None
    for each in components:
        shape = each.at_least(1, "each component") or (None,)
        count = merge(count, shape[0], "the lengths of the components")


@_method("EnqueueMany", ", components: Tcomponents ->", _enqueue_many_shape, **_WRITES)
def _enqueue_many(
    handle: Array, components: list[Array], *, Tcomponents: tuple[DType, ...], context: Context
) -> None:
    queue = _queue_of(handle, Tcomponents)
    _check_shapes(queue, [each.shape[1:] for each in components])
    if elements := list(zip(*(unstacked(kept(each)) for each in components), strict=True)):
        queue.put(elements, context)


def _dequeue_shape(handle: Spec, *count: Spec, component_types: Any) -> list[Shape]:
    for each in count:
        each.dims(0, "n")
    return [None] * len(component_types)


@_method("Dequeue", " -> components: component_types", _dequeue_shape, **_TAKES)
def _dequeue(handle: Array, *, component_types: tuple[DType, ...], context: Context) -> Element:
    return _queue_of(handle, component_types).take(1, context)[0]


def _batch(items: list[Array], declared: Any, dtype: DType) -> Array:
    shapes = {item.shape for item in items}
    if len(shapes) == 1:
        return stacked(items)
    least = [size or 0 for size in declared]
    batch = blank((len(items), *map(max, zip(least, *shapes, strict=True))), dtype)
    for row, item in zip(batch, items, strict=True):
        row[tuple(map(slice, item.shape))] = item
    return batch


def _dequeue_batch(allow_fewer: bool) -> Any:
    def kernel(
        handle: Array, count: Array, *, component_types: tuple[DType, ...], context: Context
    ) -> list[Array]:
        queue = _queue_of(handle, component_types)
        if count < 0:
            raise invalid(f"n must not be negative, got {count}")
        if not queue.shapes:
            raise invalid("a queue must have shapes for its elements to be batched")
        elements = queue.take(int(count), context, allow_fewer) if count else []
        return [
            _batch([element[position] for element in elements], shape, dtype)
            for position, (shape, dtype) in enumerate(zip(queue.shapes, queue.dtypes, strict=True))
        ]

    return kernel


for _name in ("DequeueMany", "DequeueUpTo"):
    _define = _method(_name, ", n: int32 -> components: component_types", _dequeue_shape, **_TAKES)
    _define(_dequeue_batch(allow_fewer=_name == "DequeueUpTo"))


@_method("Close", " ->", lambda handle: None)
def _close(handle: Array, *, cancel_pending_enqueues: bool = False) -> None:
    unbox(handle, Queue).close(cancel_pending_enqueues)


@_method("Size", " -> size: int32", lambda handle: (), removable=True)
def _size(handle: Array) -> int:
    return len(unbox(handle, Queue))


@_method("IsClosed", " -> is_closed: bool", lambda handle: (), removable=True)
def _is_closed(handle: Array) -> bool:
    return unbox(handle, Queue).is_closed


class Mutex:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holder: tuple[int, Callable[[], Any]] | None = None  # Its thread, and how it lets go.


class HeldMutex:
    """Lets the mutex go when it is consumed, or else when it is dropped."""

    def __init__(self, mutex: Mutex) -> None:
        self.release = weakref.finalize(self, mutex.lock.release)
        mutex.holder = threading.get_ident(), self.release


@op("-> resource: resource", **_READS)
def MutexV2(*, container: str = "", shared_name: str = "", context: Context) -> Mutex:
    return context.shared("mutex", container, shared_name, Mutex)


@op("mutex: resource -> mutex_lock: variant", stateful=True)
def MutexLock(handle: Array, *, context: Context) -> HeldMutex:
    mutex = unbox(handle, Mutex)
    # A thread must not wait for itself: the traceback of its failed call may keep the lock alive.
    if (holder := mutex.holder) and holder[0] == threading.get_ident():
        holder[1]()
    while not mutex.lock.acquire(timeout=wait_slice(context)):
        pass
    return HeldMutex(mutex)


@op("mutex_lock: variant ->", stateful=True)
def ConsumeMutexLock(held: Array) -> None:
    unbox(held, HeldMutex).release()


@op("-> ts: float64", **_READS)
def Timestamp() -> float:
    return time.time()


MutexV2.shape(lambda: ())
MutexLock.shape(lambda handle: ())
ConsumeMutexLock.shape(lambda held: None)
Timestamp.shape(lambda: ())


no_gradients(
    "QueueClose QueueDequeue QueueDequeueMany QueueDequeueUpTo QueueEnqueue QueueEnqueueMany "
    "QueueSize Timestamp"
)
