"""Queues that go through the rows of a tensor, epoch after epoch."""

from collections.abc import Sequence
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.random.seeded import shuffle as shuffled
from headrace._src.api.v1.collecting import GraphKeys, last_effect
from headrace._src.api.v1.feeding.queues import FIFOQueue, check_graph
from headrace._src.api.v1.feeding.runners import QueueRunner, add_queue_runner
from headrace._src.api.v1.summaries import scalar
from headrace._src.api.v1.variables import VariableV1
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

NAMES_ITS_NODES = True


def _local(value: Any, name: str | None, **options: Any) -> Any:
    return VariableV1(value, False, [GraphKeys.LOCAL_VARIABLES], name=name, **options)


def match_filenames_once(pattern: Any, name: str | None = None) -> Any:
    """A local variable with the paths that match when it is initialised."""
    with scopes.name_scope(name or "matching_filenames") as scope:
        return _local(raw.MatchingFiles(pattern), scope, validate_shape=False)


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """The tensor for this many runs, which a local variable counts, and then OutOfRangeError."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be positive, got {num_epochs}")
    with scopes.name_scope(name or "limit_epochs"):
        epochs = _local(convert(0, dtypes.int64), "epochs")
        with scopes.control_dependencies([epochs.count_up_to(num_epochs)]):
            return raw.Identity(tensor)


def summarize_fullness(name: str, queue: Any, capacity: int, least: int = 0) -> None:
    spare = raw.Cast(raw.Maximum(queue.size() - least, 0), DstT=dtypes.float32)
    scalar(name, spare * (1 / (capacity - least)))


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of the tensor's rows, with a runner that fills it."""
    check_graph("an input producer")
    with scopes.name_scope(name or "input_producer") as scope:
        rows = convert(input_tensor)
        if not (shape := rows.shape[1:].merge_with(element_shape)).is_fully_defined():
            raise ValueError(f"the shape of a row must be fully known, got {shape}")
        rows = limit_epochs(shuffled(rows, seed) if shuffle else rows, num_epochs)
        queue = FIFOQueue(capacity, [rows.dtype], [shape], shared_name=shared_name, name=scope)
        add_queue_runner(QueueRunner(queue, [queue.enqueue_many([rows])], cancel_op=cancel_op))
        if summary_name is not None:
            summarize_fullness(summary_name, queue, capacity)
        return queue


def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of these strings, such as the paths for a reader."""
    problem = "string_input_producer needs at least one string"
    if isinstance(string_tensor, list | tuple) and not string_tensor:
        raise ValueError(problem)
    with scopes.name_scope(name or "input_producer") as scope:
        strings = _checked(convert(string_tensor, dtypes.string), problem)
        options = num_epochs, shuffle, seed, capacity, shared_name
        return input_producer(
            strings, [], *options, f"fraction_of_{capacity}_full", scope, cancel_op
        )


def _checked(strings: Tensor, problem: str) -> Tensor:
    raw.Assert(raw.Size(strings) > 0, [problem])
    with scopes.control_dependencies([last_effect()]):
        return raw.Identity(strings)


def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """A queue of the integers from 0 up to `limit`."""
    with scopes.name_scope(name or "input_producer") as scope:
        limit = convert(limit)
        numbers = raw.Range(convert(0, limit.dtype), limit, convert(1, limit.dtype))
        options = num_epochs, shuffle, seed, capacity, shared_name
        return input_producer(numbers, [], *options, f"fraction_of_{capacity}_full", scope)


def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """One row of each tensor, and the next in each run."""
    with scopes.name_scope(name or "input_producer"):
        if not (tensors := list(map(convert, tensor_list))):
            raise ValueError("slice_input_producer needs at least one tensor")
        options = num_epochs, shuffle, seed, capacity, shared_name
        row = range_input_producer(raw.Shape(tensors[0])[0], *options).dequeue()
        return [raw.GatherV2(each, row, 0) for each in tensors]
