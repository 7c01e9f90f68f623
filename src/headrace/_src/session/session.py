"""Runs parts of a graph, and holds its variables, tables and queues between runs."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from headrace._src.base import forks, runtime_metrics, settings
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core import cancellation, device_registry
from headrace._src.core.cancellation import CancellationManager
from headrace._src.core.context import Context, Resources
from headrace._src.core.device_names import name_of, parts_of
from headrace._src.core.handlers import current_trace, handled_by
from headrace._src.core.tensor import HOST
from headrace._src.engine.program import Program
from headrace._src.graph.ir import SWITCHES, has_effect
from headrace._src.session.cutting import cut, needed
from headrace._src.session.defaults import entered
from headrace._src.session.fetching import Fetches, element_of, fed_array, fed_arrays
from headrace._src.session.graph import Graph, get_default_graph
from headrace._src.session.operation import GraphTensor, Operation

_MOST_PROGRAMS = 256


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str
    memory_limit_bytes: int = 0
    incarnation: int = 0


@dataclasses.dataclass
class _PartialRun:
    feeds: set[GraphTensor]  # These three hold what is declared and still to come.
    fetches: set[GraphTensor]
    targets: set[Operation]
    known: dict[GraphTensor, Array] = dataclasses.field(default_factory=dict)
    done: set[Operation] = dataclasses.field(default_factory=set)


class Session:
    """Runs a graph. Each set of feeds and fetches is compiled once."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if target:
            raise unimplemented(f"a session runs in this process, so it cannot reach {target!r}")
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"graph must be a Graph, got {graph!r:.60}")
        if config is not None and not hasattr(config, "operation_timeout_in_ms"):
            raise TypeError(f"config must be a ConfigProto, got {config!r:.60}")
        self._graph = graph or get_default_graph()
        self._timeout_ms = config.operation_timeout_in_ms if config else 0
        self._is_soft = config.allow_soft_placement if config else current_trace() is None
        self._cpu_count = config.device_count.get("CPU", 1) if config else 1
        if config and config.intra_op_parallelism_threads > 0:
            # As in TensorFlow, sessions share one pool, so a later one's number is only a hint.
            settings.cap_threads(config.intra_op_parallelism_threads)
        self._resources = Resources()
        self._programs: dict[Any, tuple[Program, bool]] = {}
        self._edits, self._placed = self._graph._edits, 0
        self._partial_runs: dict[str, _PartialRun] = {}
        self._serial_numbers = itertools.count()
        self._closing = CancellationManager()
        self._lock = forks.reentrant_lock()
        self._blocks: list[contextlib.ExitStack] = []

    @property
    def graph(self) -> Graph:
        """The graph that it runs."""
        return self._graph

    @property
    def graph_def(self) -> Any:
        """A GraphDef of that graph."""
        return self._graph.as_graph_def()

    @property
    def sess_str(self) -> str:
        """The target, which is empty for this process."""
        return ""

    @property
    def _closed(self) -> bool:
        return self._closing.is_cancelled

    def list_devices(self) -> list[DeviceAttributes]:
        """The devices that it runs on."""
        count = max(self._cpu_count, device_registry.state.cpu_count)
        return [DeviceAttributes(f"{HOST[:-1]}{index}", "CPU") for index in range(count)]

    def close(self) -> None:
        """Let go of all state. Runs that wait in other threads raise CancelledError."""
        self._closing.start_cancel()
        self._programs, self._partial_runs, self._resources = {}, {}, Resources()

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Self]:
        """Make `Tensor.eval` and `Operation.run` use it in this thread. It stays open."""
        entered.sessions.append(self)
        try:
            yield self
        finally:
            _leave(entered.sessions, self)

    def __enter__(self) -> Self:
        self._blocks.append(block := contextlib.ExitStack())
        block.enter_context(self._graph.as_default())
        return block.enter_context(self.as_default())

    def __exit__(self, exec_type: Any, exec_value: Any, exec_tb: Any) -> None:
        self._blocks.pop().close()
        self.close()

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """The values of the tensors in a nested structure, with None for each operation.

        feed_dict: values that take the place of tensors, by tensor or by name.
        options: a RunOptions, of which `timeout_in_ms` counts. No `run_metadata` is collected.
        """
        self._check_usable()
        feeds, wanted = fed_arrays(self._graph, feed_dict), Fetches(self._graph, fetches)
        timeout_ms = options.timeout_in_ms if options else 0
        return wanted.structured(self._run(feeds, wanted.tensors, wanted.targets, timeout_ms))

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function that runs `fetches`, and takes a value for each entry of `feed_list`."""
        if feed_list is not None and not isinstance(feed_list, list | tuple):
            raise TypeError(f"feed_list must be a list or a tuple, got {feed_list!r:.60}")
        tensors = [element_of(self._graph, each, "feed") for each in feed_list or ()]
        wanted = Fetches(self._graph, fetches)

        def call(*values: Any, options: Any = None, run_metadata: Any = None) -> Any:
            self._check_usable()
            if len(values) != len(tensors):
                raise TypeError(f"the callable takes {len(tensors)} values, got {len(values)}")
            feeds = dict(zip(tensors, map(fed_array, tensors, values), strict=True))
            timeout_ms = options.timeout_in_ms if options else 0
            return wanted.structured(self._run(feeds, wanted.tensors, wanted.targets, timeout_ms))

        return call

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> str:
        """The handle of a run that takes these feeds and gives these fetches over several calls."""
        self._check_usable()
        listed = feeds if isinstance(feeds, list | tuple) else [] if feeds is None else [feeds]
        wanted = Fetches(self._graph, fetches)
        tensors = {element_of(self._graph, each, "feed") for each in listed}
        if not wanted.tensors and not wanted.targets:
            raise invalid("a partial run needs at least one fetch")
        handle = f"partial_run_{next(self._serial_numbers)}"
        self._partial_runs[handle] = _PartialRun(tensors, set(wanted.tensors), set(wanted.targets))
        return handle

    def partial_run(self, handle: str, fetches: Any, feed_dict: Any = None) -> Any:
        """Go on with a partial run. No node runs twice, and nothing is fed or fetched twice."""
        self._check_usable()
        feeds, wanted = fed_arrays(self._graph, feed_dict), Fetches(self._graph, fetches)
        return wanted.structured(self._go_on(handle, feeds, wanted))

    def _go_on(self, handle: str, feeds: dict[GraphTensor, Array], wanted: Fetches) -> list[Array]:
        if (state := self._partial_runs.get(handle)) is None:
            raise invalid(f"{handle!r} is not the handle of a partial run that is still under way")
        for verb, given, declared in (
            ("fed", feeds, state.feeds),
            ("fetched", wanted.tensors, state.fetches),
            ("run", wanted.targets, state.targets),
        ):
            for each in given:
                if each not in declared:
                    raise invalid(f"{each.name!r} was not declared, or has been {verb} already")
        known, unfed = state.known | feeds, state.feeds.difference(feeds)
        roots = [each.op for each in wanted.tensors if each not in known] + list(wanted.targets)
        operations = needed([*known, *unfed], roots, state.done)
        for tensor in (*wanted.tensors, *(x for each in operations for x in each._inputs)):
            if tensor in unfed:
                raise invalid(f"these fetches need {tensor.name!r}, which has not been fed yet")
        state.feeds = unfed
        state.fetches.difference_update(wanted.tensors)
        state.targets.difference_update(wanted.targets)
        # Whatever later calls need of these nodes is kept, so that none of them runs again.
        coming = set(needed([*known, *unfed], [*(x.op for x in state.fetches), *state.targets]))
        coming.difference_update(operations)
        kept = [
            tensor
            for tensor in (x for each in operations for x in each._outputs)
            if (tensor in state.fetches or not coming.isdisjoint(tensor._consumers))
            and not (tensor._is_reference or tensor in known or tensor in unfed)
        ]
        outputs = (*wanted.tensors, *kept)
        arrays = self._run(known, outputs, wanted.targets, done=frozenset(state.done))
        state.known = {x: array.copy() for x, array in known.items()}
        state.known.update(zip(outputs, arrays, strict=False))
        state.done.update(operations)
        if not (state.feeds or state.fetches or state.targets):
            del self._partial_runs[handle]
        return arrays

    def _check_usable(self) -> None:
        if self._closed:
            raise RuntimeError("the session is closed")
        if not self._graph.version:
            raise RuntimeError("the session's graph is empty: add operations to it before a run")

    def _run(
        self,
        feeds: Mapping[GraphTensor, Array],
        fetches: tuple[GraphTensor, ...],
        targets: tuple[Operation, ...],
        timeout_ms: int = 0,
        done: Collection[Operation] = (),
    ) -> list[Array]:
        if not fetches and not targets:
            return []
        start, timeout_ms = time.perf_counter(), timeout_ms or self._timeout_ms
        never = cancellation.endless_deadline()
        with handled_by(None), self._closing:
            program, keeps_feeds = self._program((tuple(feeds), fetches, targets, done, True))
            arrays = [x.copy() for x in feeds.values()] if keeps_feeds else list(feeds.values())
            deadline = time.monotonic() + timeout_ms / 1000 if timeout_ms > 0 else never
            results = program(Context(self._resources, deadline), arrays)
        runtime_metrics.session_called(time.perf_counter() - start)
        return results

    def _program(self, key: Any) -> tuple[Program, bool]:
        """With whether it may keep a feed. The key is that of `_compile`."""
        if self._edits != self._graph._edits or self._placed != self._graph.version:
            self._catch_up()
        return self._programs.get(key) or self._compile(key)

    def _has_device(self, name: str) -> bool:
        """The CPUs that only its config asks for are the host under other names."""
        if device_registry.is_present(name):
            return True
        try:
            parts = parts_of(name)
        except ValueError:
            return False
        is_counted = int(parts.get("index", 0)) < self._cpu_count
        return is_counted and device_registry.is_present(name_of(parts | {"index": "0"}))

    def _catch_up(self) -> None:
        """New nodes leave the programs as they are. Changed ones do not."""
        with self._lock:
            if self._edits != self._graph._edits:
                self._programs, self._edits, self._placed = {}, self._graph._edits, 0
            added = self._graph._operations[self._placed :]
            for each in () if self._is_soft else added:
                if each.device and not self._has_device(each.device):
                    raise invalid(
                        f"{each.name!r} asks for the device {each.device}, which is absent. "
                        f"To run it on {HOST}, set allow_soft_placement in the ConfigProto."
                    )
            self._placed += len(added)

    def _compile(self, key: Any) -> tuple[Program, bool]:
        feeds, fetches, targets, done, trusts_shapes = key
        with self._lock:
            fed = set(feeds)
            roots = [*(each.op for each in fetches if each not in fed), *targets]
            operations = needed(fed, roots, done)
            if not any(each.type in SWITCHES for each in operations):
                # A target that only computes must still fail where its inputs are wrong.
                chosen = set(operations).intersection(targets)
                fetches += tuple(x for each in chosen for x in each._outputs if not x._is_reference)
            function = cut(feeds, fetches, operations, trusts_shapes)
            if len(self._programs) >= _MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
            entry = Program(function, self._resources), any(map(has_effect, function.nodes))
            return self._programs.setdefault(key, entry)


def _leave(stack: list[Any], item: Any) -> None:
    """Interactive sessions end in any order."""
    positions = [position for position, each in enumerate(stack) if each is item]
    if positions:
        del stack[positions[-1]]


class InteractiveSession(Session):
    """A session that is the default, and makes a graph that it is given so, until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._defaults = contextlib.ExitStack()
        self._defaults.enter_context(self.as_default())
        if graph is not None:
            self._defaults.enter_context(graph.as_default())

    def close(self) -> None:
        """Let go of all state, and stop being the default."""
        super().close()
        self._defaults.close()
