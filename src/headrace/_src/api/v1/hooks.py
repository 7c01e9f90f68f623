"""Objects that a monitored session calls around each run: to save, to log, and to stop."""

import os
import time
from typing import Any, NamedTuple

import numpy as np

import headrace
from headrace._src.api import graphs
from headrace._src.api.summary.file_writer import FileWriterCache
from headrace._src.api.v1.assigning import get_global_step, global_step
from headrace._src.api.v1.collecting import GraphKeys, get_collection
from headrace._src.formats import messages
from headrace._src.session.graph import get_default_graph


class _Arguments(NamedTuple):
    fetches: Any
    feed_dict: Any
    options: Any


class SessionRunArgs(_Arguments):
    """What a hook adds to a run."""

    def __new__(cls, fetches: Any, feed_dict: Any = None, options: Any = None) -> "SessionRunArgs":
        return super().__new__(cls, fetches, feed_dict, options)


class SessionRunValues(NamedTuple):
    """What a run gave for a hook's fetches."""

    results: Any
    options: Any
    run_metadata: Any


class SessionRunContext:
    """The run that is under way."""

    def __init__(self, original_args: SessionRunArgs, session: Any) -> None:
        self.original_args, self.session, self.stop_requested = original_args, session, False

    def request_stop(self) -> None:
        """Make this run the last."""
        self.stop_requested = True


class SessionRunHook:
    """A subclass defines the methods that it needs."""

    def begin(self) -> None:
        """Called while nodes can still be added to the graph."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Called once the variables have their values."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """What to add to the coming run, if anything."""
        return None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Called with the values that `before_run` asked for."""

    def end(self, session: Any) -> None:
        """Called before the session closes, unless an error closes it."""


class _Timer:
    """Due at first, and then after so many steps or seconds."""

    def __init__(self, steps: int | None, seconds: float | None) -> None:
        if (steps is None) == (seconds is None):
            raise ValueError("give either a number of steps or one of seconds")
        self._steps, self._seconds, self.time = steps, seconds, 0.0
        self.step: int | None = None

    def is_due(self, step: int) -> bool:
        if self.step is None or step == self.step:
            return self.step is None
        if self._steps is not None:
            return step >= self.step + self._steps
        return time.monotonic() >= self.time + (self._seconds or 0)

    def mark(self, step: int) -> None:
        self.step, self.time = step, time.monotonic()


class _ByGlobalStep(SessionRunHook):
    def begin(self) -> None:
        self._counter = get_global_step()
        if self._counter is None:
            raise RuntimeError(f"a {type(self).__name__} needs the graph to have a global step")

    def _step(self, session: Any) -> int:
        return global_step(session, self._counter)


class StopAtStepHook(_ByGlobalStep):
    """Stops after `num_steps` more global steps, or at `last_step`."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("give either num_steps or last_step")
        self._count, self._last = num_steps or 0, last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._last is None:
            self._last = self._step(session) + self._count

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._step(run_context.session) >= (self._last or 0):
            run_context.request_stop()


class CheckpointSaverListener:
    """Is told of each checkpoint that a CheckpointSaverHook writes."""

    def begin(self) -> None:
        """Called while nodes can still be added to the graph."""

    def before_save(self, session: Any, global_step_value: int) -> None:
        """Called before each checkpoint."""

    def after_save(self, session: Any, global_step_value: int) -> Any:
        """Called after each. A true result stops the training."""

    def end(self, session: Any, global_step_value: int) -> None:
        """Called before the session closes."""


class CheckpointSaverHook(_ByGlobalStep):
    """Writes a checkpoint at the start, at intervals, and at the end."""

    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Any = None,
        save_graph_def: bool = True,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("give a saver or a scaffold, and not both")
        self._folder, self._prefix = (
            checkpoint_dir,
            os.path.join(checkpoint_dir, checkpoint_basename),
        )
        self._timer, self._listeners = _Timer(save_steps, save_secs), listeners or []
        self._saver, self._scaffold, self._writes_graph = saver, scaffold, save_graph_def

    def begin(self) -> None:
        super().begin()
        for each in self._listeners:
            each.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._saver is None:
            found = [self._scaffold.saver] if self._scaffold else get_collection(GraphKeys.SAVERS)
            if len(found) != 1:
                raise RuntimeError(
                    f"the graph has {len(found)} savers; give the hook the one to use"
                )
            self._saver = found[0]
        if self._writes_graph:
            graphs.write_graph(session.graph, self._folder, "graph.pbtxt")
        FileWriterCache.get(self._folder).add_graph(session.graph)
        self._save(session, self._step(session))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step(run_context.session)
        if self._timer.is_due(step) and self._save(run_context.session, step):
            run_context.request_stop()

    def end(self, session: Any) -> None:
        if (step := self._step(session)) != self._timer.step:
            self._save(session, step)
        FileWriterCache.get(self._folder).flush()
        for each in self._listeners:
            each.end(session, step)

    def _save(self, session: Any, step: int) -> bool:
        self._timer.mark(step)
        for each in self._listeners:
            each.before_save(session, step)
        self._saver.save(session, self._prefix, step, write_meta_graph=self._writes_graph)
        stops = [each.after_save(session, step) for each in self._listeners]
        return any(stops)


class SummarySaverHook(_ByGlobalStep):
    """Writes summaries at the first run, and then at intervals."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("give either a scaffold or a summary_op")
        self._timer, self._scaffold, self._op = _Timer(save_steps, save_secs), scaffold, summary_op
        self._writer: Any = summary_writer or (output_dir and FileWriterCache.get(output_dir))
        self._coming = 0

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        wanted = self._scaffold.summary_op if self._scaffold else self._op
        if wanted is None or not self._writer or not self._timer.is_due(self._coming):
            return None
        return SessionRunArgs(wanted if isinstance(wanted, list) else [wanted])

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step(run_context.session)
        self._coming = step + 1
        for summary in run_values.results or ():
            self._timer.mark(step)
            self._writer.add_summary(summary, step)

    def end(self, session: Any = None) -> None:
        if self._writer:
            self._writer.flush()


class StepCounterHook(_ByGlobalStep):
    """Logs the global steps per second, and writes that as a summary."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
    ) -> None:
        self._timer = _Timer(every_n_steps, every_n_secs)
        self._writer = summary_writer or (FileWriterCache.get(output_dir) if output_dir else None)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if not self._timer.is_due(step := self._step(run_context.session)):
            return
        if self._timer.step is not None:
            rate = (step - self._timer.step) / max(time.monotonic() - self._timer.time, 1e-9)
            headrace.get_logger().info("%s: %g", tag := f"{self._counter.op.name}/sec", rate)
            if self._writer:
                summary = messages.Summary(value=[{"tag": tag, "simple_value": rate}])
                self._writer.add_summary(summary, step)
        self._timer.mark(step)


class LoggingTensorHook(SessionRunHook):
    """Logs the values of tensors at the first run and at intervals, or at the end."""

    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Any = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter < 1:
            raise ValueError(f"every_n_iter must be positive, got {every_n_iter}")
        is_timed = not at_end or (every_n_iter, every_n_secs) != (None, None)
        self._timer = _Timer(every_n_iter, every_n_secs) if is_timed else None
        pairs = sorted(tensors.items()) if isinstance(tensors, dict) else [(x, x) for x in tensors]
        self._given, self._at_end, self._formatter = dict(pairs), at_end, formatter

    def begin(self) -> None:
        def found(item: Any) -> Any:
            is_bare = isinstance(item, str) and ":" not in item
            return get_default_graph().as_graph_element(f"{item}:0" if is_bare else item)

        self._runs, self._tensors = 0, list(map(found, self._given.values()))

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        is_due = self._timer and self._timer.is_due(self._runs)
        return SessionRunArgs(self._tensors) if is_due else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer and run_values.results is not None:
            self._timer.mark(self._runs)
            self._log(run_values.results)
        self._runs += 1

    def end(self, session: Any) -> None:
        if self._at_end:
            self._log(session.run(self._tensors))

    def _log(self, results: list[Any]) -> None:
        values = dict(zip(self._given, results, strict=True))
        plain = ", ".join(f"{tag} = {value}" for tag, value in values.items())
        headrace.get_logger().info(self._formatter(values) if self._formatter else plain)


class NanLossDuringTrainingError(RuntimeError):
    """What a NanTensorHook raises."""


class NanTensorHook(SessionRunHook):
    """Raises an error, or only stops, when the loss is NaN."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss, self._fails = loss_tensor, fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            if self._fails:
                raise NanLossDuringTrainingError("the loss has become NaN")
            headrace.get_logger().warning("the loss has become NaN, so training stops")
            run_context.request_stop()


class FeedFnHook(SessionRunHook):
    """Adds what a function returns to the feeds of each run."""

    def __init__(self, feed_fn: Any) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: Any) -> SessionRunArgs:
        """The feeds for the next run."""
        return SessionRunArgs(None, self.feed_fn())


class FinalOpsHook(SessionRunHook):
    """Runs fetches once, as the session ends."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._fetches, self._feeds, self._values = final_ops, final_ops_feed_dict, None

    @property
    def final_ops_values(self) -> Any:
        """Their values, or None before the end."""
        return self._values

    def end(self, session: Any) -> None:
        """Run them."""
        if self._fetches is not None:
            self._values = session.run(self._fetches, self._feeds)
