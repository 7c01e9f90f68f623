"""Sessions that restore or initialise their variables, and call hooks around each run."""

import abc
from typing import Any, Self

from headrace._src.api import checkpoints, scopes
from headrace._src.api.v1 import assigning
from headrace._src.api.v1 import hooks as watching
from headrace._src.api.v1.checkpoint_state import get_checkpoint_state
from headrace._src.api.v1.collecting import GraphKeys, add_to_collection, get_collection
from headrace._src.api.v1.coordinating import Coordinator
from headrace._src.api.v1.feeding.runners import start_queue_runners
from headrace._src.api.v1.saver import Saver
from headrace._src.api.v1.summaries import merge_all
from headrace._src.base.errors import OutOfRangeError, unimplemented
from headrace._src.session.graph import get_default_graph
from headrace._src.session.session import Session

_USUAL: Any = object()  # None says never, so it cannot stand for the default too.


class Scaffold:
    """The operations that start and save a model. `finalize` makes those that were not given."""

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: Any = None,
        local_init_feed_dict: Any = None,
    ) -> None:
        def chosen(value: Any, name: str) -> Any:
            return getattr(copy_from_scaffold, name, None) if value is None else value

        self.init_op, self.saver = chosen(init_op, "init_op"), chosen(saver, "saver")
        self.init_feed_dict = chosen(init_feed_dict, "init_feed_dict")
        self._init_fn, self.ready_op = chosen(init_fn, "_init_fn"), chosen(ready_op, "ready_op")
        self.ready_for_local_init_op = chosen(ready_for_local_init_op, "ready_for_local_init_op")
        self.local_init_op = chosen(local_init_op, "local_init_op")
        self.local_init_feed_dict = chosen(local_init_feed_dict, "local_init_feed_dict")
        self.summary_op = chosen(summary_op, "summary_op")

    @staticmethod
    def default_local_init_op() -> Any:
        """An operation that initialises the local variables and the tables."""
        return scopes.group(assigning.local_variables_initializer(), assigning.tables_initializer())

    def finalize(self) -> Self:
        """Take what is missing from the graph's collections, or make it, and finalize the graph."""
        graph = get_default_graph()
        makers: dict[str, Any] = {
            "init_op": assigning.global_variables_initializer,
            "ready_op": assigning.report_uninitialized_variables,
            "local_init_op": self.default_local_init_op,
            "summary_op": merge_all,
            "saver": lambda: Saver(allow_empty=True),
        }
        for name, make in makers.items():
            if getattr(self, name) is not None:
                continue
            key = GraphKeys.SAVERS if name == "saver" else name
            if len(found := get_collection(key)) > 1:
                raise RuntimeError(f"the graph has {len(found)} of {key}; give a Scaffold the one")
            setattr(self, name, part := found[0] if found else make())
            if not found and part is not None:
                add_to_collection(key, part)
        graph.finalize()
        return self


class SessionCreator(abc.ABC):
    """What a monitored session gets its session from."""

    @abc.abstractmethod
    def create_session(self) -> Session:
        """A session that is ready to run."""


class ChiefSessionCreator(SessionCreator):
    """Makes a session whose variables come from a checkpoint if there is one."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config
        self._folder, self._prefix = checkpoint_dir, checkpoint_filename_with_path

    def create_session(self) -> Session:
        """A session that is ready to run."""
        if self._folder and self._prefix:
            raise ValueError("give a checkpoint_dir or a checkpoint's path, and not both")
        parts, session = self._scaffold.finalize(), Session(self._master, config=self._config)
        if prefix := self._prefix or (self._folder and checkpoints.latest_checkpoint(self._folder)):
            parts.saver.restore(session, prefix)
            if self._folder:  # So that they too go, as newer ones come.
                state = get_checkpoint_state(self._folder)
                parts.saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        else:
            session.run(parts.init_op, parts.init_feed_dict)
            if parts._init_fn:
                parts._init_fn(parts, session)
        _check_ready(session, parts.ready_for_local_init_op)
        session.run(parts.local_init_op, parts.local_init_feed_dict)
        _check_ready(session, parts.ready_op)
        return session


def _check_ready(session: Session, report: Any) -> None:
    if report is not None and len(names := session.run(report)):
        raise RuntimeError(f"these variables have no value: {[x.decode() for x in names]}")


class MonitoredSession:
    """A session with hooks. In a `with`, running out of input ends the block quietly."""

    def __init__(
        self, session_creator: Any = None, hooks: Any = None, stop_grace_period_secs: float = 120
    ) -> None:
        self._hooks, self._grace = list(hooks or ()), stop_grace_period_secs
        self._graph, self._coordinator = get_default_graph(), Coordinator()
        self._was_final = self._graph.finalized
        for hook in self._hooks:
            hook.begin()
        self._session = (session_creator or ChiefSessionCreator()).create_session()
        start_queue_runners(self._session, self._coordinator)
        for hook in self._hooks:
            hook.after_create_session(self._session, self._coordinator)

    @property
    def graph(self) -> Any:
        """The graph, or None once it is closed."""
        return self._session and self._graph

    def should_stop(self) -> bool:
        """Whether it is closed, or a hook has asked to stop."""
        return self._session is None or self._coordinator.should_stop()

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """As `Session.run`, with what the hooks add."""
        if self.should_stop():
            self._coordinator.raise_requested_exception()
            raise RuntimeError("the session has been asked to stop, so it cannot run again")
        context = watching.SessionRunContext(
            watching.SessionRunArgs(fetches, feed_dict), self._session
        )
        feeds, added = dict(feed_dict or {}), {}
        for position, hook in enumerate(self._hooks):
            if (asked := hook.before_run(context)) is None:
                continue
            if twice := feeds.keys() & (asked.feed_dict or {}).keys():
                raise RuntimeError(f"a hook feeds what is fed already: {twice}")
            feeds |= asked.feed_dict or {}
            options = options or asked.options
            if asked.fetches is not None:
                added[position] = asked.fetches
        try:
            results, values = self._session.run([fetches, added], feeds, options, run_metadata)
        except OutOfRangeError:
            self._coordinator.raise_requested_exception()  # What closed the queue is the cause.
            raise
        for position, hook in enumerate(self._hooks):
            hook.after_run(
                context, watching.SessionRunValues(values.get(position), options, run_metadata)
            )
        if context.stop_requested:
            self._coordinator.request_stop()
        return results

    def close(self) -> None:
        """Let the hooks finish, and close the session."""
        self._close(self._hooks)

    def _close(self, hooks: list[Any]) -> None:
        if (session := self._session) is None:
            raise RuntimeError("the session is closed already")
        try:
            for hook in hooks:
                hook.end(session)
        finally:
            self._session = None
            self._graph._is_finalized = self._was_final
            self._coordinator.request_stop()
            session.close()
        self._coordinator.join(stop_grace_period_secs=self._grace, ignore_live_threads=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: Any, exception_value: Any, traceback: Any) -> bool:
        is_normal = exception_type in (None, OutOfRangeError, StopIteration)
        self._close(self._hooks if is_normal else [])
        return is_normal


class SingularMonitoredSession(MonitoredSession):
    """A monitored session that makes its own session, and can hand it out."""

    def __init__(
        self,
        hooks: Any = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        sources = checkpoint_dir, checkpoint_filename_with_path
        creator = ChiefSessionCreator(scaffold, master, config, *sources)
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Any:
        """The session without the hooks."""
        return self._session


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Any = None,
    chief_only_hooks: Any = None,
    save_checkpoint_secs: Any = _USUAL,
    save_summaries_steps: Any = _USUAL,
    save_summaries_secs: Any = _USUAL,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: Any = _USUAL,
    summary_dir: Any = None,
    save_graph_def: bool = True,
) -> MonitoredSession:
    """A monitored session that goes on from the folder's newest checkpoint, and adds to it.

    Unless told otherwise, it saves every 600 seconds and writes summaries every 100 steps.
    """
    if not is_chief:
        raise unimplemented("a monitored session runs in this process, so it must be the chief")
    scaffold, used = scaffold or Scaffold(), list(chief_only_hooks or ())
    if folder := summary_dir or checkpoint_dir:
        if log_step_count_steps:
            used.append(watching.StepCounterHook(log_step_count_steps, None, folder))
        if any(pace := _pace(save_summaries_steps, save_summaries_secs, 100)):
            used.append(watching.SummarySaverHook(pace[0], pace[1], folder, scaffold=scaffold))
    if checkpoint_dir and any(pace := _pace(save_checkpoint_secs, save_checkpoint_steps, 600)):
        options: Any = {"scaffold": scaffold, "save_graph_def": save_graph_def}
        used.append(watching.CheckpointSaverHook(checkpoint_dir, pace[0], pace[1], **options))
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, [*used, *(hooks or ())], stop_grace_period_secs)


def _pace(first: Any, second: Any, usual: int) -> list[Any]:
    if first is _USUAL and second is _USUAL:
        return [usual, None]
    return [None if each is _USUAL else each for each in (first, second)]
