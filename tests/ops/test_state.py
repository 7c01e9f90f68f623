"""What scenarios cannot show about state: threads, deadlines, aliasing and the file policy."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace import errors
from headrace._src.base import dtypes
from headrace._src.core.context import Context, Resources, box
from headrace._src.core.registry import raw
from headrace._src.fs.policy import FilePolicy
from headrace._src.opkit.tables import Table
from headrace._src.opkit.variants import TensorList
from tests import graphs
from tests.ops.cases.variables import both

INT = dtypes.int64


class Model:
    """Runs single ops on one set of resources."""

    def __init__(self, folder=None):
        self.resources = Resources(FilePolicy(folder))

    def __call__(self, name, *inputs, timeout=20, **attrs):
        op = getattr(raw, name)
        arrays = [box(x.encode()) if isinstance(x, str) else np.asarray(x) for x in inputs]
        context = Context(self.resources, time.monotonic() + timeout, name)
        results = op.run(arrays, op.complete(attrs), context)
        return results[0] if results else None


def test_updates_from_many_threads_all_count():
    run = Model()
    handle = run("VarHandleOp", dtype=INT, shape=None)
    run("AssignVariableOp", handle, np.zeros(5000, np.int64), dtype=INT)
    ones = np.ones(5000, np.int64)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run("AssignAddVariableOp", handle, ones, dtype=INT), range(400)))
    assert (run("ReadVariableOp", handle, dtype=INT) == 400).all()


def test_state_does_not_follow_a_feed_that_its_owner_reuses():
    run, feed = Model(), np.array([1, 2], np.int64)
    view = feed[:]
    view.flags.writeable = False
    variable = run("VarHandleOp", dtype=INT, shape=None)
    table = run("HashTableV2", key_dtype=INT, value_dtype=INT)
    queue = run("FIFOQueueV2", component_types=[INT])
    run("AssignVariableOp", variable, view, dtype=INT)
    run("LookupTableImportV2", table, view, view, Tin=INT, Tout=INT)
    run("QueueEnqueueV2", queue, view, Tcomponents=[INT])
    feed[:] = 0
    read = run("ReadVariableOp", variable, dtype=INT)
    assert read.tolist() == [1, 2] and not read.flags.writeable
    assert run("LookupTableFindV2", table, [1, 2], 0, Tin=INT, Tout=INT).tolist() == [1, 2]
    assert run("QueueDequeueV2", queue, component_types=[INT]).tolist() == [1, 2]


def test_a_batch_larger_than_the_queue_passes_between_threads():
    run = Model()
    queue = run("FIFOQueueV2", component_types=[INT], shapes=[()], capacity=2)
    with ThreadPoolExecutor(2) as pool:
        for start in (0, 50):
            batch = np.arange(start, start + 50)
            pool.submit(run, "QueueEnqueueManyV2", queue, batch, Tcomponents=[INT])
        taken = run("QueueDequeueManyV2", queue, 100, component_types=[INT]).tolist()
    assert taken in (list(range(100)), [*range(50, 100), *range(50)])


@pytest.mark.parametrize("cancel", [False, True])
def test_closing_a_queue_with_a_waiting_writer(cancel):
    run = Model()
    queue = run("FIFOQueueV2", component_types=[INT], shapes=[()], capacity=2)
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(run, "QueueEnqueueManyV2", queue, np.arange(5), Tcomponents=[INT])
        while run("QueueSizeV2", queue) < 2:
            time.sleep(0.001)
        run("QueueCloseV2", queue, cancel_pending_enqueues=cancel)
        taken = run("QueueDequeueUpToV2", queue, 9, component_types=[INT])
    assert taken.tolist() == list(range(2 if cancel else 5))
    assert isinstance(writer.exception(), errors.CancelledError) == cancel


def test_a_reader_that_times_out_loses_nothing():
    run = Model()
    queue = run("FIFOQueueV2", component_types=[INT], shapes=[()])
    run("QueueEnqueueManyV2", queue, np.arange(2), Tcomponents=[INT])
    with pytest.raises(errors.DeadlineExceededError):
        run("QueueDequeueManyV2", queue, 3, component_types=[INT], timeout=0.01)
    assert run("QueueDequeueManyV2", queue, 2, component_types=[INT]).tolist() == [0, 1]


def test_a_mutex_keeps_other_threads_out_until_it_is_consumed_or_dropped():
    run = Model()
    mutex = run("MutexV2")
    held = run("MutexLock", mutex)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(run, "MutexLock", mutex, timeout=0.01)
        assert isinstance(waiter.exception(), errors.DeadlineExceededError)
        run("ConsumeMutexLock", held)
        assert pool.submit(lambda: run("MutexLock", mutex).shape).result() == ()
    assert run("MutexLock", mutex).shape == ()


def test_the_first_dense_table_has_no_deleted_key():
    run = Model()
    table = run("MutableDenseHashTable", -1, key_dtype=INT, value_dtype=INT)
    run("LookupTableInsert", table, [0, -2], [5, 6], Tin=INT, Tout=INT)
    assert run("LookupTableFind", table, [-2, 1, 0], 9, Tin=INT, Tout=INT).tolist() == [6, 9, 5]


def restore(run, prefix):
    names, slices = np.array([b"w"], object), np.array([b""], object)
    return run("RestoreV2", str(prefix), names, slices, dtypes=[dtypes.int32]).tolist()


def save(prefix, value, is_old=False):
    common = {"tensor_names": ["w"]}
    if is_old:
        tf.raw_ops.Save(filename=str(prefix), data=[value], **common)
    else:
        tf.raw_ops.SaveV2(prefix=str(prefix), shape_and_slices=[""], tensors=[value], **common)


@pytest.mark.parametrize("is_old", [False, True])
def test_restore_sees_a_checkpoint_that_was_rewritten(tmp_path, is_old):
    run = Model()
    for value in ([1, 2], [3, 4], [5]):
        save(tmp_path / "model", value, is_old)
        assert restore(run, tmp_path / "model") == value


def test_a_model_stays_inside_its_folder(tmp_path):
    inside, outside = tmp_path / "model", tmp_path / "other"
    for folder in (inside, outside):
        save(folder / "weights", [1])
        (folder / "words.txt").write_text("a\n")
    for path in outside.iterdir():
        (inside / f"linked-{path.name}").symlink_to(path)
    run = Model(str(inside))
    table = run("HashTableV2", key_dtype=dtypes.string, value_dtype=INT)
    columns = {"key_index": -2, "value_index": -1}
    assert restore(run, inside / "weights") == [1]
    assert run("ReadFile", f"{inside}/words.txt").item() == b"a\n"
    assert run("MatchingFiles", f"{inside}/w*.txt").tolist() == [bytes(inside / "words.txt")]
    for attempt in (
        lambda: restore(run, outside / "weights"),
        lambda: restore(run, inside / "linked-weights"),
        lambda: run("ReadFile", f"{inside}/linked-words.txt"),
        lambda: run("WriteFile", f"{inside}/new.txt", "text"),
        lambda: run("MatchingFiles", f"{outside}/*.absent"),
        lambda: run("MatchingFiles", f"{inside}/linked-*"),
        lambda: run("InitializeTableFromTextFileV2", table, f"{outside}/words.txt", **columns),
    ):
        with pytest.raises(errors.PermissionDeniedError):
            attempt()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1, 255, 256, 257, 512, 700]))))
def test_every_version_of_a_list_stays_as_it_was(changes):
    versions = [(TensorList(INT, None), [])]
    for number, (resizes, place) in enumerate(changes):
        ours, plain = versions[-1]
        if resizes or place >= len(plain):
            versions.append((ours.resized(place), (plain + [None] * place)[:place]))
        else:
            versions.append(
                (ours.with_item(place, number), [*plain[:place], number, *plain[place + 1 :]])
            )
    for ours, plain in versions:
        assert ours.items() == ours.with_items(plain).items() == plain


def test_a_changed_list_shares_nearly_all_of_the_original():
    original = TensorList(INT, None).with_items([0] * 100_000)
    tracemalloc.start()
    changed = [original.with_item(5, 1), original.resized(100_001), original.resized(99_999)]
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert used < 10_000 * len(changed)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from([1, 2**56]),
    st.lists(st.tuples(st.booleans(), st.lists(st.integers(-40, 40), max_size=20)), max_size=10),
)
def test_a_table_agrees_with_a_dictionary(spacing, changes):
    table, plain, asked = Table(INT, INT), {}, np.arange(-50, 50) * spacing
    for number, (inserts, listed) in enumerate(changes):
        keys, values = np.array(listed, np.int64) * spacing, np.arange(len(listed)) + 100 * number
        if inserts:
            table.insert(keys, values)
            plain |= zip(keys.tolist(), values.tolist(), strict=True)
        else:
            table.remove(keys)
            plain = {key: plain[key] for key in plain if key not in keys}
        assert table.find(asked, np.array(-1)).tolist() == [plain.get(key, -1) for key in asked]
    assert dict(zip(*table.export(), strict=True)) == plain


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float64, tf.complex64])
def test_optimisers_in_other_dtypes(dtype):
    with tf.Graph().as_default() as graph:
        (_, var, set_var, read_var), (_, accum, set_accum, read_accum) = (
            both(tf, np.array([1, 2, 3], dtype.as_numpy_dtype)) for _ in range(2)
        )
        common = {"var": var, "accum": accum, "lr": tf.cast(0.5, dtype)}
        grad = tf.cast([0.5, -1.0, 2.0], dtype)
        dense = tf.raw_ops.ResourceApplyAdagrad(grad=grad, **common)
        sparse = tf.raw_ops.ResourceSparseApplyAdagrad(grad=grad, indices=[2, 2, 0], **common)
    steps = [set_var + set_accum, [dense], [sparse], read_var + read_accum]
    graphs.compare_steps(graph, steps, "never")
