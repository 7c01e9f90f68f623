"""Input pipelines: readers, producers, batches, and the threads that fill their queues."""

import contextlib

import numpy as np
import pytest

from tests.api.comparing import assert_same
from tests.v1.comparing import alike, error_of, in_graph, numbers, ours, theirs


@contextlib.contextmanager
def running(tf, session):
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    coordinator = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(session, coordinator)
    try:
        yield
    finally:
        coordinator.request_stop()
        coordinator.join(threads, stop_grace_period_secs=10)


def drained(tf, session, fetches):
    found = []
    with running(tf, session), contextlib.suppress(tf.errors.OutOfRangeError):
        while True:
            found.append(session.run(fetches))
    return found


def rows(tf, *tensors):
    return tf.train.slice_input_producer(tensors, num_epochs=1, shuffle=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    for name, text in {"a": b"x,y\r\n1,2\n\n3,\r4", "b": b"", "c": b"head\n5,6\n"}.items():
        (folder / f"{name}.text").write_bytes(text)
        for kind in ("", "GZIP"):
            with theirs.io.TFRecordWriter(str(folder / f"{name}.records{kind}"), kind) as writer:
                for line in text.splitlines():
                    writer.write(line)
    return folder


@pytest.mark.parametrize(
    ("ending", "reader_of"),
    [
        ("text", lambda tf: tf.IdentityReader()),
        ("text", lambda tf: tf.WholeFileReader()),
        ("text", lambda tf: tf.TextLineReader()),
        ("text", lambda tf: tf.TextLineReader(skip_header_lines=1)),
        ("text", lambda tf: tf.FixedLengthRecordReader(4)),
        ("records", lambda tf: tf.FixedLengthRecordReader(5, None, 2, 3)),
        ("records", lambda tf: tf.TFRecordReader()),
        ("recordsGZIP", lambda tf: tf.TFRecordReader(options=tf.io.TFRecordOptions("GZIP"))),
    ],
)
@pytest.mark.parametrize("most", [None, 3])
def test_readers_give_the_same_keys_and_records(folder, ending, reader_of, most):
    def program(tf, session):
        paths = [str(folder / f"{name}.{ending}") for name in "abc"]
        queue, reader = tf.train.string_input_producer(paths, 2, False), reader_of(tf)
        read = reader.read_up_to(queue, most) if most else reader.read(queue)
        counts = [reader.num_records_produced(), reader.num_work_units_completed()]
        found = drained(tf, session, list(read)), session.run(counts)
        session.run(reader.reset())
        return found, session.run(counts), read._fields

    assert_same(in_graph(ours, program), in_graph(theirs, program))


@alike
def test_producers_go_through_their_epochs_in_the_order_of_the_seed(tf, session):
    queues = [
        tf.train.range_input_producer(5, 2, seed=3),
        tf.train.string_input_producer(list("abcde"), 2, seed=4),
        tf.train.input_producer(numbers(5, 2), num_epochs=2, shuffle=False),
    ]
    row = tf.train.slice_input_producer([numbers(5, 3), list("vwxyz")], 2, seed=5)
    names = [each.name for each in tf.local_variables()]
    return drained(tf, session, [row, [each.dequeue() for each in queues]]), names


@pytest.mark.parametrize("is_smaller_kept", [False, True])
def test_batches(is_smaller_kept):
    def program(tf, session):
        x, count = rows(tf, numbers(7, 2), np.arange(7))
        sparse = tf.SparseTensor([[0], [count + 1]], [count, count * 2], [9])
        batch = tf.train.batch(
            {"x": x, "steps": tf.range(count), "sparse": sparse},
            3,
            dynamic_pad=True,
            allow_smaller_final_batch=is_smaller_kept,
        )
        shapes = [batch[key].shape.as_list() for key in ("x", "steps")]
        batch["sparse"] = tf.sparse_tensor_to_dense(batch["sparse"])
        return drained(tf, session, batch), shapes

    assert_same(in_graph(ours, program), in_graph(theirs, program))


@alike
def test_batches_from_many_threads_hold_each_element_once(tf, session):
    def source(start):
        return [tf.train.limit_epochs(tf.range(start, start + 4), 3)]

    batches = [
        tf.train.shuffle_batch(source(0) * 2, 4, 9, 5, num_threads=3, enqueue_many=True),
        tf.train.batch_join([source(0), source(4)], 8, enqueue_many=True),
        tf.train.shuffle_batch_join([source(0), source(4)], 8, 9, 1, enqueue_many=True),
    ]
    names = [each.name for each in tf.nest.flatten(batches)]
    pairs, *others = zip(*drained(tf, session, batches), strict=True)
    assert all((first == second).all() for first, second in pairs)
    return [np.sort(each, None) for each in (pairs, *others)], names


@alike
def test_a_failure_in_a_thread_reaches_the_program(tf, session):
    _, text = tf.WholeFileReader().read(tf.train.string_input_producer(["/no/such/file"]))
    batch = tf.train.batch([text], 2)

    def monitored():
        with tf.train.MonitoredSession() as own:
            own.run(batch)

    return error_of(drained, tf, session, batch), error_of(monitored)


@alike
def test_monitored_and_supervised_sessions_start_and_stop_the_runners(tf, session):
    batch, found = tf.train.batch(rows(tf, np.arange(6)), 2), []
    with tf.train.MonitoredSession() as own:
        while not own.should_stop():
            found.append(own.run(batch))
    with tf.train.Supervisor().managed_session() as own:
        return found, own.run(batch)


@alike
def test_mistakes_are_refused(tf, session):
    loose = tf.placeholder(tf.float32, [None])
    return [
        error_of(tf.train.batch, [loose], 2),
        error_of(tf.train.batch, [], 2),
        error_of(tf.train.string_input_producer, []),
        error_of(tf.train.range_input_producer, 3, num_epochs=0),
        error_of(tf.train.shuffle_batch, [1.0], 2, 3, 3),
        error_of(tf.train.QueueRunner, tf.FIFOQueue(1, tf.int32), []),
    ]


def test_a_pipeline_needs_a_graph():
    for tf in (ours, theirs):
        with pytest.raises(RuntimeError, match=r"(?i)eager"):
            tf.train.string_input_producer(["a"])


@pytest.mark.parametrize(("writer", "reader"), [(ours, theirs), (theirs, ours)])
@pytest.mark.parametrize("scope", [None, "inner"])
def test_runners_go_through_a_meta_graph(folder, tmp_path, writer, reader, scope):
    def write(tf, session):
        names = tf.train.match_filenames_once(str(folder / "c.t*"))
        _, line = tf.TextLineReader().read(tf.train.string_input_producer(tf.identity(names), 2))
        tf.add_to_collection("lines", tf.train.batch([line], 2))
        tf.train.export_meta_graph(str(tmp_path / "meta"))

    def read(tf, session):
        tf.train.import_meta_graph(str(tmp_path / "meta"), import_scope=scope)
        return drained(tf, session, tf.get_collection("lines")[0])

    in_graph(writer, write)
    assert np.array(in_graph(reader, read)).tolist() == [[b"head", b"5,6"]] * 2
