"""TF1's first way to start a session from a folder, and the helpers for a cluster of one."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any

from headrace._src.api.summary.file_writer import FileWriter
from headrace._src.api.v1.assigning import get_global_step
from headrace._src.api.v1.coordinating import Coordinator
from headrace._src.api.v1.feeding.runners import start_queue_runners
from headrace._src.api.v1.monitored import ChiefSessionCreator, Scaffold
from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.session.graph import get_default_graph
from headrace._src.session.session import Session

_DEFAULT = 0  # TensorFlow's marker for a part that the supervisor is to find or make.


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str = "/job:ps",
    worker_device: str = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Any = None,
    ps_strategy: Any = None,
) -> None:
    """None, which asks for no device. Parameter servers are refused."""
    if ps_tasks or cluster is not None:
        raise unimplemented("variables cannot be placed on parameter servers")


def _given(part: Any) -> Any:
    return None if isinstance(part, int) and part == _DEFAULT else part


class Supervisor:
    """Gives a session that is restored from `logdir` or initialised, and saves it there."""

    USE_DEFAULT = _DEFAULT

    def __init__(
        self,
        graph: Any = None,
        ready_op: Any = _DEFAULT,
        ready_for_local_init_op: Any = _DEFAULT,
        is_chief: bool = True,
        init_op: Any = _DEFAULT,
        init_feed_dict: Any = None,
        local_init_op: Any = _DEFAULT,
        logdir: Any = None,
        summary_op: Any = _DEFAULT,
        saver: Any = _DEFAULT,
        global_step: Any = _DEFAULT,
        save_summaries_secs: float = 120,
        save_model_secs: float = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: Any = None,
        summary_writer: Any = _DEFAULT,
        init_fn: Any = None,
        local_init_run_options: Any = None,
    ) -> None:
        if not is_chief or session_manager is not None:
            raise unimplemented("a Supervisor must be the chief, and takes no session_manager")
        self._graph, self._folder = graph or get_default_graph(), logdir
        self.coord, self.is_chief, self._grace = Coordinator(), True, stop_grace_secs
        self.save_model_secs, self.save_summaries_secs = save_model_secs, save_summaries_secs
        self.save_path = os.path.join(logdir, checkpoint_basename) if logdir else None
        with self._graph.as_default():
            self.global_step = get_global_step() if global_step is _DEFAULT else global_step
            empty = raw.Identity(convert([], dtypes.string))  # For a step that None turns off.
            self._parts = Scaffold(
                empty if init_op is None else _given(init_op),
                init_feed_dict,
                init_fn and (lambda _, session: init_fn(session)),
                empty if ready_op is None else _given(ready_op),
                _given(ready_for_local_init_op),
                empty if local_init_op is None else _given(local_init_op),
                _given(summary_op),
                _given(saver),
            ).finalize()
        self.saver = None if saver is None else self._parts.saver
        self.summary_op = None if summary_op is None else self._parts.summary_op
        self.summary_writer = _given(summary_writer)
        if summary_writer is _DEFAULT and logdir:
            self.summary_writer = FileWriter(logdir)

    def prepare_or_wait_for_session(
        self,
        master: str = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Session:
        """A session that is ready. Threads save checkpoints and summaries until `stop`."""
        if wait_for_checkpoint:
            raise unimplemented("a Supervisor cannot wait for another process's checkpoint")
        self.coord.clear_stop()
        folder = self._folder if self.saver else None
        with self._graph.as_default():
            session = ChiefSessionCreator(self._parts, master, config, folder).create_session()
        self.start_queue_runners(session)
        if start_standard_services and self._folder:
            if self.saver and self.save_model_secs:
                saving = session, self.save_path, self.global_step
                self.loop(self.save_model_secs, self.saver.save, saving)
            if self.summary_writer and self.save_summaries_secs and self.summary_op is not None:
                self.loop(self.save_summaries_secs, self._summarize, [session])
        return session

    @contextlib.contextmanager
    def managed_session(
        self,
        master: str = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Session]:
        """Such a session, for a block. Running out of input ends the block quietly."""
        session = self.prepare_or_wait_for_session(
            master, config, start_standard_services=start_standard_services
        )
        with contextlib.closing(session):
            try:
                yield session
            except Exception as error:
                self.request_stop(error)
            finally:
                self.stop(close_summary_writer=close_summary_writer)

    def loop(
        self, timer_interval_secs: float, target: Any, args: Any = None, kwargs: Any = None
    ) -> threading.Thread:
        """Call `target` in a thread, now and after each interval, until a stop."""

        def repeat() -> None:
            with self.coord.stop_on_exception():
                while True:
                    target(*(args or ()), **(kwargs or {}))
                    if self.coord.wait_for_stop(timer_interval_secs or 0):
                        return

        self.coord.register_thread(thread := threading.Thread(target=repeat, daemon=True))
        thread.start()
        return thread

    def _summarize(self, session: Session) -> None:
        self.summary_computed(session, session.run(self.summary_op))

    def summary_computed(self, sess: Session, summary: Any, global_step: Any = None) -> None:
        """Write a summary, by default at the graph's global step."""
        if not self.summary_writer:
            raise RuntimeError("a summary needs a logdir or a summary_writer")
        if global_step is None and self.global_step is not None:
            global_step = int(sess.run(self.global_step))
        self.summary_writer.add_summary(summary, global_step)

    def start_queue_runners(self, sess: Session, queue_runners: Any = None) -> list[Any]:
        """The threads of these runners, or of the graph's, that were not running yet."""
        if queue_runners is None:
            return start_queue_runners(sess, self.coord)
        return [
            x for each in queue_runners for x in each.create_threads(sess, self.coord, True, True)
        ]

    def should_stop(self) -> bool:
        """Whether a stop has been asked for."""
        return self.coord.should_stop()

    def request_stop(self, ex: Any = None) -> None:
        """Ask the threads to stop."""
        self.coord.request_stop(ex)

    def stop(
        self,
        threads: Any = None,
        close_summary_writer: bool = True,
        ignore_live_threads: bool = False,
    ) -> None:
        """Stop the threads, and raise what went wrong in one of them."""
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._grace, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer:
                self.summary_writer.close()
