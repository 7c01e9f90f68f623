"""A Supervisor, and the scopes that stand between a program and its variables."""

import pytest

from tests.api.comparing import assert_same
from tests.v1.comparing import alike, ours, theirs


def counted(tf, folder):
    with tf.Graph().as_default():
        with tf.device(tf.train.replica_device_setter(0)):
            step = tf.assign_add(tf.train.get_or_create_global_step(), 1)
        tf.summary.scalar("one", 1.0)
        supervisor = tf.train.Supervisor(
            logdir=str(folder), save_model_secs=0, save_summaries_secs=0
        )
        with supervisor.managed_session() as session:
            count = session.run(step)
            supervisor.saver.save(session, supervisor.save_path)
            found = count, supervisor.should_stop(), session.graph.finalized
        return *found, supervisor.should_stop()


def test_a_supervisor_goes_on_from_its_folder(tmp_path):
    wanted = [counted(theirs, tmp_path / "theirs") for _ in range(2)]
    assert_same([counted(ours, tmp_path / "ours") for _ in range(2)], wanted)


def test_a_supervisor_saves_by_itself_and_passes_an_error_on(tmp_path):
    with ours.Graph().as_default():
        ours.Variable(3.0, name="v")
        with pytest.raises(KeyError), ours.train.Supervisor(logdir=tmp_path).managed_session():
            raise KeyError
    assert ours.train.load_variable(str(tmp_path), "v") == 3


@alike
def test_creators_are_called_from_the_innermost(tf, session):
    def adding(suffix):
        def creator(make, **arguments):
            return make(**arguments | {"name": arguments["name"] + suffix, "trainable": False})

        return tf.variable_creator_scope(creator)

    with adding("_outer"), adding("_inner"), tf.variable_op_scope([], None, "old"):
        made = [tf.get_variable("a", [1]), tf.Variable(1.0, name="b")]
    return [(each.name, each.trainable) for each in [*made, tf.Variable(1.0, name="c")]]


@alike
def test_a_session_comes_from_the_programs_creator_or_from_its_own(tf, session):
    class Existing(tf.train.SessionCreator):
        def create_session(self):
            return tf.Session()

    one, two = tf.constant(1.0), tf.Variable(2.0)
    with tf.train.MonitoredSession(Existing()) as given:
        first = given.run(one)
    with tf.train.SingularMonitoredSession() as own:
        return first, own.run(two), own.raw_session().run(two)


def test_a_class_that_is_left_out_can_be_a_base_and_fails_when_it_is_used():
    for base in (ours.ConditionalAccumulator, ours.train.SessionManager, ours.profiler.Other):
        kind = type(base)("Own", (base,), {})
        with pytest.raises(ours.errors.UnimplementedError, match="not supported"):
            kind()
