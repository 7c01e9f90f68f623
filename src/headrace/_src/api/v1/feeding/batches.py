"""Batches that threads put together in a queue."""

from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.v1.feeding import queues
from headrace._src.api.v1.feeding.producers import summarize_fullness
from headrace._src.api.v1.feeding.runners import QueueRunner, add_queue_runner
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.structures.sparse import SparseTensor

NAMES_ITS_NODES = True


def _members(element: Any) -> list[Any]:
    is_named = isinstance(element, Mapping)
    return [element[key] for key in sorted(element, key=str)] if is_named else list(element)


def _stored(member: Any, is_many: bool) -> Tensor:
    """A sparse tensor goes through the queue as three strings."""
    if not isinstance(member, SparseTensor):
        return convert(member)
    serialize = raw.SerializeManySparse if is_many else raw.SerializeSparse
    return serialize(member.indices, member.values, member.dense_shape)


def _restored(taken: Tensor, like: Any, is_many: bool) -> Any:
    if not isinstance(like, SparseTensor):
        return taken
    indices, values, shape = raw.DeserializeManySparse(taken, dtype=like.dtype)
    if like.shape.rank is not None:
        indices.set_shape([None, rank := like.shape.rank + (not is_many)])
        shape.set_shape([rank])
    return SparseTensor(indices, values, shape)


def _shapes(sources: list[list[Tensor]], is_many: bool) -> list[TensorShape]:
    shapes = [TensorShape(None)] * len(sources[0])
    for source in sources:
        own = [x.shape.with_rank_at_least(1)[1:] if is_many else x.shape for x in source]
        shapes = [a.merge_with(b) for a, b in zip(shapes, own, strict=True)]
    return shapes


def _batched(
    elements: Sequence[Any],
    *,
    batch_size: Any,
    capacity: int,
    enqueue_many: bool,
    shapes: Any,
    allow_smaller_final_batch: bool,
    shared_name: str | None,
    num_threads: int = 1,
    dynamic_pad: bool = False,
    min_after_dequeue: int | None = None,
    seed: int | None = None,
    **_: Any,
) -> Any:
    """Each of `elements` is put in the queue by threads of its own."""
    queues.check_graph("a batch")
    if not elements or not (members := _members(elements[0])):
        raise ValueError("a batch needs at least one tensor")
    if len({frozenset(x) if isinstance(x, Mapping) else len(x) for x in elements}) > 1:
        raise ValueError("the sources of a batch must have the same keys, or the same length")
    sources = [[_stored(x, enqueue_many) for x in _members(each)] for each in elements]
    dtypes = [each.dtype for each in sources[0]]
    shapes = list(map(TensorShape, shapes)) if shapes else _shapes(sources, enqueue_many)
    if any(x.rank is None or not (dynamic_pad or x.is_fully_defined()) for x in shapes):
        raise ValueError(f"a batch must know more of its tensors' shapes, got {shapes}")
    queue: queues.QueueBase
    if (least := min_after_dequeue) is None:
        kind = queues.PaddingFIFOQueue if dynamic_pad else queues.FIFOQueue
        queue, label = kind(capacity, dtypes, shapes, None, shared_name), f"of_{capacity}"
    elif least < capacity:
        queue = queues.RandomShuffleQueue(capacity, least, dtypes, shapes, None, seed, shared_name)
        label = f"over_{least}_of_{capacity - least}"
    else:
        raise ValueError(f"the capacity must exceed min_after_dequeue, got {capacity} and {least}")
    put = queue.enqueue_many if enqueue_many else queue.enqueue
    add_queue_runner(QueueRunner(queue, [put(each) for each in sources] * num_threads))
    summarize_fullness(f"fraction_{label}_full", queue, capacity, least or 0)
    take = queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many
    taken = take(batch_size, name=f"{scopes.get_current_name_scope()}/")
    pairs = zip(taken if isinstance(taken, list) else [taken], members, strict=True)
    found = [_restored(*pair, enqueue_many) for pair in pairs]
    if isinstance(elements[0], Mapping):
        return dict(zip(sorted(elements[0], key=str), found, strict=True))
    return found if len(found) > 1 else found[0]


def batch(
    tensors: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """For a list or a dict of tensors, their values in `batch_size` runs, stacked."""
    with scopes.name_scope(name or "batch"):
        return _batched([tensors], **locals())


def batch_join(
    tensors_list: Any,
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `batch`, from several sources that each have a thread."""
    with scopes.name_scope(name or "batch_join"):
        return _batched(tensors_list, **locals())


def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `batch`, drawn at random from more than `min_after_dequeue` elements."""
    with scopes.name_scope(name or "shuffle_batch"):
        return _batched([tensors], **locals())


def shuffle_batch_join(
    tensors_list: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `shuffle_batch`, from several sources that each have a thread."""
    with scopes.name_scope(name or "shuffle_batch_join"):
        return _batched(tensors_list, **locals())
