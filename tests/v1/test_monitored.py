"""Monitored sessions and their hooks."""

import numpy as np
import pytest

from tests.api.comparing import assert_same
from tests.v1.comparing import error_of, ours, theirs


def train(tf, folder, steps):
    class Watcher(tf.train.SessionRunHook):
        def before_run(self, run_context):
            return tf.train.SessionRunArgs(loss, {target: 3.0})

        def after_run(self, run_context, run_values):
            losses.append(run_values.results)

    with tf.Graph().as_default() as graph:
        target, losses = tf.placeholder(tf.float32, []), []
        tf.summary.scalar("loss", loss := tf.square(tf.Variable(0.0) - target))
        step = tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss, tf.train.create_global_step())
        hooks = [Watcher(), tf.train.StopAtStepHook(steps), tf.train.NanTensorHook(loss)]
        hooks.append(tf.train.LoggingTensorHook({"loss": loss}, 2))
        paces = {"save_checkpoint_steps": 2, "save_summaries_steps": 2, "log_step_count_steps": 2}
        with tf.train.MonitoredTrainingSession("", True, folder, None, hooks, **paces) as session:
            while not session.should_stop():
                session.run(step)
            found = [losses, error_of(session.run, step), graph.finalized]
    return [*found, graph.finalized]


def test_training_goes_on_from_its_folder(tmp_path):
    def outcome(tf):
        (folder := tmp_path / tf.__name__).mkdir()
        found = [train(tf, str(folder), steps) for steps in (5, 3)]
        tf.summary.FileWriterCache.clear()
        events = (
            x for each in folder.glob("events*") for x in tf.train.summary_iterator(str(each))
        )
        written = sorted(x.step for x in events for y in x.summary.value if y.tag == "loss")
        return found, written, sorted(x.name for x in folder.glob("*") if "events" not in x.name)

    assert_same(outcome(ours), outcome(theirs))


def test_a_block_ends_quietly_only_when_input_runs_out():
    with ours.Graph().as_default():
        scaffold = ours.train.Scaffold(init_fn=lambda _, session: w.load(np.nan, session))
        w, creator = ours.Variable(1.0), ours.train.ChiefSessionCreator(scaffold)
        with ours.train.MonitoredSession(creator) as session:
            next(iter([]))
        assert session.should_stop()
        session = ours.train.MonitoredSession(creator, [ours.train.NanTensorHook(w)])
        with pytest.raises(ours.train.NanLossDuringTrainingError), session:
            session.run([])
