"""Each program runs on TensorFlow and on Headrace, and TensorBoard's reader reads both folders."""

import gc
import io
import itertools
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from tensorboard.backend.event_processing import event_accumulator, event_file_loader

import headrace as hr
from tests.ops.cases import summaries as rows


def events(folder):
    found = [
        event
        for path in sorted(folder.glob("*tfevents*"))
        for event in event_file_loader.LegacyEventFileLoader(str(path)).Load()
    ]
    assert not found or found[0].file_version == "brain.Event:2"
    return [event for event in found if not event.file_version]


def steps(folder):
    return [event.step for event in events(folder)]


def comparable(event):
    for value in event.summary.value:
        value.tag = value.tag.removeprefix("while/")  # TensorFlow's loops are name scopes.
        if value.metadata.plugin_data.plugin_name == "images":
            files = value.tensor.string_val
            files[2:] = [Image.open(io.BytesIO(each)).tobytes() for each in files[2:]]
    return event.step, event.WhichOneof("what"), rows.plain(event.summary.SerializeToString())


def every_kind(tf, x, step):
    images = tf.reshape(tf.tile(x, [4]), [4, 1, 2, 3])
    with tf.name_scope("outer"):
        tf.summary.scalar("a loss (é)", x[0], step, description="Lower is better.")
    return [
        tf.summary.scalar("whole", 3, step),
        tf.summary.histogram("spread", x, step, buckets=4),
        tf.summary.histogram("flat", tf.ones([2, 2], tf.int32), step),
        tf.summary.histogram("empty", x[:0], step, buckets=2),
        tf.summary.histogram("none", x, step, buckets=0),
        tf.summary.image("floats", images, step),
        tf.summary.image("bytes", tf.cast(abs(images[..., :1]) * 9, tf.uint8), step, 1),
        tf.summary.image("no images", images, step, max_outputs=0),
        tf.summary.text("words", [["a", "**b**"]], step),
        tf.summary.audio("sound", images[:, 0], 8000, step, max_outputs=2),
        tf.summary.write("any", lambda: x * 2, step),
        tf.summary.experimental.write_raw_pb(rows.one("raw"), step),
    ]


X = np.float32([0.5, -1, 0.25, 2, 0.999, 0])


def eagerly(tf, folder):
    with tf.summary.create_file_writer(folder).as_default():
        return every_kind(tf, tf.constant(X), 5)


def traced(tf, folder):
    specs = [tf.TensorSpec([None]), tf.TensorSpec([], tf.int64)]
    function = tf.function(lambda x, step: every_kind(tf, x, step), specs, autograph=False)
    with tf.summary.create_file_writer(folder).as_default():
        return [function(X * step, step) for step in range(1, 4)]


def training(tf, folder):
    writer, weight = tf.summary.create_file_writer(folder), tf.Variable(1.0)
    step = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def train():
        with writer.as_default(step), tf.summary.record_if(lambda: step % 2 == 0):
            for _ in tf.range(3):
                with tf.GradientTape() as tape:
                    loss = weight * weight
                    tf.summary.scalar("loss", loss)
                weight.assign_sub(0.25 * tape.gradient(loss, weight))
                step.assign_add(1)

    train(), train()
    return weight.numpy(), tf.summary.experimental.get_step()


def conditions_and_steps(tf, folder):
    summary, writer = tf.summary, tf.summary.create_file_writer(folder)
    said = [summary.scalar("no writer", 1, 1), summary.should_record_summaries(), summary.flush()]
    summary.experimental.set_step(4)
    writer.set_as_default()
    with summary.create_noop_writer().as_default():
        said.append(summary.scalar("default step", 1))
    with writer.as_default(step=9):
        said.append(summary.scalar("inner step", 1))
    for condition in False, tf.constant(True), lambda: False:
        with summary.record_if(condition):
            said += [summary.scalar("maybe", 1), summary.should_record_summaries()]
    with summary.experimental.summary_scope("a b/c!") as names:
        said.append(names)
    with tf.name_scope("scope"):
        said.append(tf.compat.v1.summary.scalar("an old one", 2, family="f"))
        said.append(tf.compat.v1.summary.text("old text", tf.constant("a")))
    said.append(summary.graph(tf.Graph()))
    writer.close(), writer.close(), writer.flush()
    return said


def mistakes(tf, folder):
    summary, writer = tf.summary, tf.summary.create_file_writer(folder)
    attempts = [
        lambda: summary.scalar("no step", 1),
        lambda: summary.scalar("vector", [1], 1),
        lambda: summary.scalar("step", 1, 1.5),
        lambda: summary.image("rank", np.zeros((2, 2, 3)), 1),
        lambda: summary.image("count", np.zeros((1, 2, 2, 3)), 1, max_outputs=-1),
        lambda: summary.text("number", 1, 1),
        lambda: summary.flush("writer"),
        lambda: summary.create_file_writer(None),
        lambda: tf.compat.v1.summary.FileWriter(folder),
        lambda: tf.compat.v1.summary.merge_all(),
        lambda: (writer.close(), writer.as_default().__enter__()),
    ]
    raised = []
    with writer.as_default():
        summary.scalar("fine", 1, 1)
        for attempt in attempts:
            with pytest.raises(Exception) as error:
                attempt()
            raised.append(error.typename)
    return raised


def in_a_graph(tf, folder):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None])
        weights = v1.get_variable("weights", initializer=[1.0, 2.0])
        session.run(weights.initializer)
        assert v1.summary.merge_all() is None
        with v1.name_scope("outer"):
            made = [v1.summary.scalar("a b", x[0], family=each) for each in (None, None, "family")]
        made += [
            v1.summary.histogram("/spread", x),
            v1.summary.histogram("weights", weights),
            v1.summary.image("image", tf.reshape(x, [2, 1, 3, 1])),
            v1.summary.audio("audio", x[None], 8000),
            v1.summary.text("text", tf.constant("hello")),
            v1.summary.tensor_summary("tensor", x, "About.", display_name="Shown"),
            v1.summary.scalar("never run", x, collections=["other"]),
        ]
        made += [v1.summary.merge_all(), v1.summary.merge(made[:2], name="pair")]
        with v1.summary.FileWriter(folder) as writer:
            writer.add_graph(session.graph)
            for step in np.arange(2):
                writer.add_summary(session.run(made[-2], {x: X + step}), step)
            writer.add_summary(v1.Summary(value=[v1.Summary.Value(tag="own", simple_value=1)]), 2)
            writer.add_session_log(v1.SessionLog(status=v1.SessionLog.STOP), 3)
            writer.add_event(v1.Event(step=4, log_message=v1.LogMessage(message="m")))
        with pytest.warns(UserWarning, match="closed"):
            writer.add_summary(rows.one("late"))
    return [(each.name, each.op.type) for each in made]


def new_summaries_in_a_graph(tf, folder):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x, writer = v1.placeholder(tf.float32, []), tf.summary.create_file_writer(folder)
        with writer.as_default(step=2), tf.summary.record_if(x > 0):
            tf.summary.scalar("a b", x)
        session.run(writer.init())
        said = [session.run(v1.summary.all_v2_summary_ops(), {x: each}) for each in (1, -1)]
        session.run(writer.flush())
    return said


def writing_ops(tf, folder):
    writer = tf.raw_ops.SummaryWriter(shared_name=uuid.uuid4().hex)
    tf.raw_ops.CreateSummaryFileWriter(
        writer=writer, logdir=folder, max_queue=99, flush_millis=9999, filename_suffix=""
    )
    rows.writes(tf, writer)
    tf.raw_ops.CloseSummaryWriter(writer=writer)


def in_own_thread(function, *arguments):
    """The default writer and step belong to a thread, so none is left behind."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


@pytest.mark.parametrize(
    "program",
    [
        *(eagerly, traced, training, conditions_and_steps, mistakes),
        *(in_a_graph, new_summaries_in_a_graph, writing_ops),
    ],
)
def test_tensorboard_reads_the_same_as_from_tensorflow(program, tmp_path):
    outcomes = []
    for tf in hr, tensorflow:
        folder = tmp_path / tf.__name__ / "logs"
        said = tf.nest.flatten(in_own_thread(program, tf, str(folder)))
        said = [each.numpy() if hasattr(each, "numpy") else each for each in said]
        outcomes.append((said, sorted(map(comparable, events(folder)), key=repr)))
    assert outcomes[0][1]
    assert outcomes[0] == outcomes[1]


@settings(derandomize=True, max_examples=15, deadline=None)
@given(
    values=st.lists(st.integers(-9, 9) | st.floats(-1e6, 1e6) | st.just(np.nan), max_size=12),
    count=st.integers(1, 7),
)
def test_any_histogram_is_tensorflows(tmp_path_factory, values, count):
    found = []
    for tf in hr, tensorflow:
        folder = tmp_path_factory.mktemp("logs")
        with tf.summary.create_file_writer(str(folder)).as_default():
            tf.summary.histogram("h", np.float32(values), 0, count)
        found.append(tensorflow.make_ndarray(events(folder)[0].summary.value[0].tensor))
    np.testing.assert_array_equal(*found)


def test_tensorboards_dashboards_and_our_iterator_find_the_values(tmp_path):
    in_a_graph(hr, tmp_path)
    found = event_accumulator.EventAccumulator(str(tmp_path)).Reload()
    assert [(each.step, each.value) for each in found.Scalars("outer/a_b")] == [(0, 0.5), (1, 1.5)]
    assert found.Tags()["images"] == ["image/image/0", "image/image/1"]
    assert found.Graph().node[0].op == "Placeholder"
    (path,) = tmp_path.iterdir()
    ours = [each.SerializeToString() for each in hr.compat.v1.train.summary_iterator(path)]
    assert ours == list(event_file_loader.RawEventFileLoader(str(path)).Load())


def test_events_are_written_when_many_wait_when_one_has_waited_and_at_the_end(tmp_path):
    def log(writer, numbers):
        writer.set_as_default()
        for step in numbers:
            hr.summary.scalar("x", 1, step)

    writer = hr.summary.create_file_writer(tmp_path / "many", max_queue=2)
    in_own_thread(log, writer, range(4))
    assert steps(tmp_path / "many") == [0, 1, 2]
    del writer
    gc.collect()
    assert steps(tmp_path / "many") == [0, 1, 2, 3]
    writer = hr.summary.create_file_writer(tmp_path / "slow", flush_millis=20)
    in_own_thread(log, writer, [5])
    deadline = time.monotonic() + 60
    while not steps(tmp_path / "slow") and time.monotonic() < deadline:
        time.sleep(0.02)
    assert steps(tmp_path / "slow") == [5]


def test_nothing_is_lost_or_doubled_by_a_fork_a_new_directory_or_the_exit(tmp_path):
    script = """
import os, sys
import headrace as tf
tf.summary.create_file_writer("logs").set_as_default()
tf.summary.scalar("x", 1, 1)
os.chdir("logs")
if not os.fork():
    sys.exit()
os.wait()
tf.summary.scalar("x", 1, 2)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)
    assert steps(tmp_path / "logs") == [1, 2]


def test_many_threads_share_a_writer_on_any_filesystem(tmp_path):
    folder = f"memory://{uuid.uuid4().hex}"
    writer = hr.summary.create_file_writer(folder)

    def log(start):
        with writer.as_default():
            for step in range(start, 100, 4):
                hr.summary.scalar("x", 1, step)

    threads = [threading.Thread(target=log, args=[start]) for start in range(4)]
    for act, thread in itertools.product([threading.Thread.start, threading.Thread.join], threads):
        act(thread)
    (name,) = hr.io.gfile.listdir(folder)
    hr.io.gfile.copy(f"{folder}/{name}", tmp_path / name)
    hr.io.gfile.rmtree(folder)
    assert sorted(steps(tmp_path)) == list(range(100))


def test_a_loaded_model_writes_summaries_only_if_allowed(tmp_path):
    with tensorflow.Graph().as_default() as graph:
        writer = tensorflow.summary.create_file_writer(str(tmp_path / "logs"))
        x = tensorflow.compat.v1.placeholder("float32", [], "x")
        with tensorflow.control_dependencies([writer.init()]), writer.as_default():
            said = tensorflow.summary.scalar("x", x, 3)
            with tensorflow.control_dependencies([said]):
                done = writer.flush()
        with tensorflow.control_dependencies([done]):
            tensorflow.identity(x, "y")
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with pytest.raises(hr.errors.PermissionDeniedError, match="allow"):
        hr.load(tmp_path / "model.pb", outputs="y")(1.0)
    assert not (tmp_path / "logs").exists()
    hr.load(tmp_path / "model.pb", outputs="y", allow="files")(1.0)
    assert steps(tmp_path / "logs") == [3]
