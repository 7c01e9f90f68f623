"""Real worker processes. The tests share one local Ray, so they should run in one process."""

import contextlib
import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace as hr
from headrace import errors
from headrace._src.core import placement
from tests.behaviours.common import HOST, M_SQUARED, PATIENCE, M, plain
from tests.devices import common

pytestmark = pytest.mark.xdist_group("cluster")

JOBS = {"worker": 3}
TASKS = [f"/job:worker/replica:0/task:{index}/device:CPU:0" for index in range(3)]
ops = hr.raw_ops


@pytest.fixture(scope="module")
def shared():
    with hr.cluster.connect(JOBS, name="tests") as cluster:
        yield cluster


@pytest.fixture
def cluster(shared):
    shared.update(JOBS)
    return shared


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def executor(request, cluster):
    with hr.Executor(asynchronous=request.param) as executor:
        yield executor


def on(name, make, *arguments):
    with hr.device(name):
        return make(*arguments)


def square_on(name):
    return on(name, hr.matmul, M, M)


@hr.function
def endless():
    now = hr.timestamp()
    while now > 0:
        now = hr.timestamp()
    return now


def count_tensors(worker):
    worker._channel.settle()
    return worker._channel.ask("count")


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def test_r1_an_op_runs_on_a_worker(executor):
    x = placement.copy_to(hr.constant(M), TASKS[1])
    y = on("/job:worker/task:1", hr.matmul, x, x)
    assert (y.device, y.backing_device, y.shape) == (TASKS[1], TASKS[1], [2, 2])
    assert plain(y) == plain(placement.copy_to(y, HOST)) == M_SQUARED
    assert on("/job:worker", hr.constant, 1).device == TASKS[0]
    assert [each.name for each in hr.config.list_logical_devices("CPU")] == [HOST, *TASKS]


def test_r2_inputs_come_from_other_tasks(executor):
    first, second = on(TASKS[0], hr.ones, [300, 300]), on(TASKS[2], hr.eye, 300)
    for multiply in (hr.matmul, hr.function(lambda x, y: x @ y)):
        product = on(TASKS[1], multiply, first, on(TASKS[2], hr.add, second, second))
        assert product.device == TASKS[1]
        np.testing.assert_array_equal(product, np.full((300, 300), 2))


def test_r5_an_update_with_the_same_jobs_is_harmless(cluster, executor):
    workers, variable = cluster.workers, on(TASKS[2], hr.Variable, 1.0)
    variable.assign_add(1.0)
    cluster.update(JOBS)
    assert (cluster.workers, plain(variable), variable.device) == (workers, 2, TASKS[2])


def test_r6_an_update_with_an_unreachable_worker_fails(cluster, executor):
    with pytest.raises(errors.UnavailableError, match="/job:far/replica:0/task:0"):
        cluster.update(JOBS | {"far": 1}, resources={"far": {"absent": 1}}, timeout=0.2)
    with pytest.raises(errors.InvalidArgumentError, match="no device"):
        square_on("/job:far")
    cluster.update(JOBS)
    assert plain(square_on(TASKS[0])) == M_SQUARED


def test_r3_r4_r13_l12_another_cluster_replaces_this_one_until_it_is_closed(cluster):
    with hr.cluster.connect({"chief": 2}, job_name="chief") as other:
        (worker,) = other.workers
        for asynchronous in (False, True):
            with hr.Executor(asynchronous):
                assert plain(square_on("/job:chief/task:1")) == M_SQUARED
                assert hr.constant(1).device == "/job:chief/replica:0/task:0/device:CPU:0"
                for name in (TASKS[0], HOST):
                    with pytest.raises(errors.InvalidArgumentError, match="no device"):
                        square_on(name)
        with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
            call = pool.submit(on, worker.name, endless)
            wait_until(lambda: worker._device._functions)
            stack.enter_context(pytest.raises(errors.UnavailableError, match="closed"))
            stack.enter_context(hr.Executor(asynchronous=True))
            on(worker.name, endless)
            other.close()
        assert isinstance(call.exception(), errors.UnavailableError)
    assert not worker.is_alive()
    wait_until(lambda: not os.path.exists(f"/proc/{worker.pid}"))
    assert (hr.constant(1).device, plain(square_on(TASKS[0]))) == (HOST, M_SQUARED)


def test_r7_r13_a_killed_worker_is_named_and_replaced_while_others_keep_their_state(cluster):
    def shared_variable():
        with hr.device(TASKS[1]):
            return ops.VarHandleOp(dtype=hr.float64, shape=[], shared_name="r7")

    with hr.cluster.connect({"worker": [1]}, cluster.address, name="tests") as first:
        assert [each.pid for each in first.workers] == [cluster.workers[1].pid]
        ops.AssignVariableOp(resource=shared_variable(), value=np.float64(1.2))
    device, victim = hr.ParallelDevice(TASKS[1:]), cluster.workers[2]
    lost, weight = on(TASKS[2], hr.ones, [2000]), on(TASKS[2], hr.Variable, 1.0)
    with device:
        x = device.pack([1.0, 2.0])
    os.kill(victim.pid, signal.SIGKILL)
    with pytest.raises(errors.UnavailableError, match=victim.name), device:
        hr.collective.all_reduce(x, timeout=PATIENCE)
    for use in (lost.numpy, lambda: on(TASKS[0], hr.negative, lost).numpy()):
        with pytest.raises(errors.UnavailableError, match=victim.name):
            use()
    assert [each.is_alive() for each in cluster.workers] == [True, True, False]
    assert "lost with its worker" in repr(lost) and "lost with its worker" in repr(weight)
    assert cluster.replace(victim).pid != victim.pid
    with pytest.raises(errors.UnavailableError, match=victim.name):
        on(TASKS[2], hr.negative, lost)
    assert plain(ops.ReadVariableOp(resource=shared_variable(), dtype=hr.float64)) == 1.2
    with device:
        assert plain(device.unpack(hr.collective.all_reduce(device.pack([1, 2])))) == [3, 3]


def test_p12_what_a_killed_worker_brought_is_no_part_of_the_next_collective(cluster):
    def reduce_on(task, value):
        return on(task, common.reduce_by_key, value, "Add", 2, 12)

    victim = cluster.workers[2]
    with ThreadPoolExecutor(2) as pool:
        waiting = pool.submit(reduce_on, TASKS[2], 1000.0)
        wait_until(lambda: cluster.workers[0]._device.board._call("count"))
        os.kill(victim.pid, signal.SIGKILL)
        assert isinstance(waiting.exception(PATIENCE), errors.UnavailableError)
        assert plain(list(pool.map(reduce_on, TASKS[:2], [1.0, 2.0]))) == [3, 3]
    cluster.update(JOBS)  # The dead worker has not given up its name.
    assert plain(square_on(TASKS[2])) == M_SQUARED


def test_a_saved_model_keeps_a_workers_variables(cluster, tmp_path):
    common.check_saving(TASKS[1], tmp_path)


def test_workers_are_removed_and_added(cluster):
    kept, removed = on(TASKS[0], hr.Variable, 5), cluster.workers[1]
    cluster.update({"worker": [0, 2]})
    with pytest.raises(errors.InvalidArgumentError, match="no device"):
        square_on(TASKS[1])
    cluster.update(JOBS)
    assert (removed.is_alive(), plain(on(TASKS[1], hr.negative, kept))) == (False, -5)


@pytest.mark.parametrize("caller", [HOST, TASKS[1]])
def test_r8_packed_handles(cluster, caller):
    tasks = [HOST, *TASKS[1:]]
    variables = [on(task, hr.Variable, index + 1.0) for index, task in enumerate(tasks)]
    handle, packed = hr.cluster.pack([x.handle for x in variables]), hr.cluster.pack(variables)
    assert (handle.dtype, handle.shape) == (hr.resource, [])
    assert handle.device == HOST.replace("CPU", "COMPOSITE")

    @hr.function
    def total(handle):
        read = lambda: ops.ReadVariableOp(resource=handle, dtype=hr.float32)  # noqa: E731
        return hr.add_n([on(task, read) for task in tasks])

    assert plain(on(caller, total, handle)) == 6
    assert plain([on(task, packed.read_value) for task in tasks]) == [1, 2, 3]
    with pytest.raises(errors.InvalidArgumentError, match="no packed handle"):
        on(TASKS[0], packed.read_value)


def spanning():
    variable = on(TASKS[2], hr.Variable, 2.0)

    @hr.function
    def doubled():
        value = on("/job:worker/task:2", variable.read_value)
        value = on("/job:worker/task:1/device:CPU:0", hr.multiply, value, 2.0)
        return on("/job:localhost/task:0", hr.identity, value), value

    return doubled, variable


def test_r9_r10_r11_a_function_spans_tasks_and_passes_run_once(cluster):
    seen = []

    def note(stage):
        def function(graph):
            seen.append(
                (stage, {x.device for x in graph.node if x.op in ("Mul", "ReadVariableOp")})
            )

        return hr.extend.register_pass(function, stage)

    doubled, variable = spanning()
    with note("post_partitioning"), note("pre_placement"), note("post_placement"):
        here, there = doubled()
        assert (plain([here, there]), here.device, there.device) == ([4, 4], HOST, TASKS[1])
        variable.assign(3.0)
        assert plain(doubled()) == (6, 6)
    assert seen == [
        ("pre_placement", {"/job:worker/task:2", "/job:worker/task:1/device:CPU:0"}),
        ("post_placement", set(TASKS[1:])),
        ("post_partitioning", set(TASKS[1:])),
    ]
    with hr.GradientTape() as tape:
        y = doubled()[0]
    assert plain(tape.gradient(y, variable)) == 2


def test_r12_l13_a_piece_that_fails_ends_the_call(cluster):
    def refuse(graph):
        if any(node.device == TASKS[2] for node in graph.node):
            raise errors.InternalError(None, None, "injected")

    doubled, _ = spanning()
    with (
        hr.extend.register_pass(refuse, "post_partitioning"),
        pytest.raises(errors.InternalError, match="injected"),
    ):
        doubled()
    assert plain(doubled()) == (4, 4)

    @hr.function
    def total(condition):
        first = on(TASKS[0], common.reduce_by_key, 1.0)
        on(TASKS[1], hr.debugging.Assert, condition, [0])
        return first + on(TASKS[1], common.reduce_by_key, 2.0)

    with pytest.raises(errors.InvalidArgumentError, match="assertion failed"):
        total(hr.constant(False))
    assert plain(total(hr.constant(True))) == 6


def test_a_large_value_leaves_a_worker_that_goes_on_to_a_collective(cluster):
    @hr.function
    def total(x):
        with hr.device(TASKS[0]):
            doubled = x * 2
            first = common.reduce_by_key(doubled, timeout_seconds=PATIENCE)
        with hr.device(TASKS[1]):
            return first, common.reduce_by_key(doubled + x, timeout_seconds=PATIENCE)

    for found in total(on(TASKS[0], hr.ones, [5000])):
        np.testing.assert_array_equal(found, np.full(5000, 5))


def test_a_failure_ends_the_collectives_that_an_executor_has_queued(cluster):
    with pytest.raises(errors.InvalidArgumentError, match="Gather"), hr.Executor(asynchronous=True):
        on(TASKS[0], common.reduce_by_key, 1.0)
        wrong = on(TASKS[1], hr.gather, [1.0], 3)
        on(TASKS[1], common.reduce_by_key, wrong)
    with hr.Executor(asynchronous=True):
        totals = [on(task, common.reduce_by_key, 2.0) for task in TASKS[:2]]
    assert plain(totals) == [4, 4]


def test_a_loop_spans_tasks_and_calls_back_to_python(cluster):
    first, second = on(TASKS[0], hr.Variable, 0.0), on(TASKS[1], hr.Variable, 1.0)

    @hr.function
    def run(count):
        for _ in hr.range(count):
            first.assign_add(second)
            second.assign(second * 2)
        return hr.numpy_function(lambda x: x + os.getpid(), [hr.cast(first, hr.int64)], hr.int64)

    assert plain(on(TASKS[2], run, hr.constant(3))) == 7 + os.getpid()


def test_p3_p13_a_parallel_device_over_workers(cluster):
    common.check_variables(TASKS[:2])
    with hr.ParallelDevice(TASKS[:2]) as device:
        for _ in range(100):
            parts = device.unpack(hr.square(device.pack([3.0, -2.0])))
            assert plain(parts) == [9, 4]
    assert [each.device for each in parts] == TASKS[:2]


def test_p11_p12_fifty_failed_collectives_across_workers(cluster):
    common.check_recovery(TASKS[:2], 50)


def test_data_parallel_training_on_workers_gives_the_weights_of_one_device(cluster):
    common.check_training(TASKS[:2])


@pytest.mark.parametrize("components", [TASKS[:2], [HOST, *TASKS[1:]]])
def test_large_collectives(cluster, components):
    parts = [np.arange(400_000.0) * (index + 1) for index in range(len(components))]
    with hr.ParallelDevice(components) as device:
        x = device.pack(parts)
        results = [
            hr.collective.all_reduce(x),
            hr.collective.all_gather(x),
            hr.collective.broadcast(x, 1),
        ]
    for found in device.unpack(results):
        for each, wanted in zip(found, [sum(parts), np.concatenate(parts), parts[1]], strict=True):
            np.testing.assert_array_equal(each, wanted)


def test_a_worker_that_never_arrives_ends_in_a_timeout(cluster):
    with pytest.raises(errors.DeadlineExceededError, match="1 of 2"), hr.device(TASKS[1]):
        common.reduce_by_key(1.0, timeout_seconds=0.1)
    with hr.Executor(asynchronous=True):
        totals = [on(task, common.reduce_by_key, 1.5) for task in TASKS[:2]]
    assert plain(totals) == [3, 3]


def test_tensors_are_freed_when_they_are_dropped(cluster):
    worker = cluster.workers[0]
    gc.collect()
    before = count_tensors(worker)
    with hr.device(worker.name):
        kept = [hr.ones([10]) * index for index in range(20)]
    assert count_tensors(worker) == before + 20
    del kept
    assert count_tensors(worker) == before


def test_errors_come_at_once_or_stick_to_an_asynchronous_executor(cluster):
    with hr.device(TASKS[0]):
        x = hr.constant([1, 2])
        for wrong in (lambda: hr.gather(x, 5), lambda: x // 0, lambda: x + [1, 2, 3]):  # noqa: RUF005
            with pytest.raises(errors.InvalidArgumentError, match="task:0"):
                wrong()
        variable = hr.Variable(0)
        with hr.Executor(asynchronous=True) as executor:
            bad = hr.gather(x, 5)
            with contextlib.suppress(errors.InvalidArgumentError):  # It may be known already.
                variable.assign(1)
            for use in (executor.wait, bad.numpy, lambda: x + x):
                with pytest.raises(errors.InvalidArgumentError, match="Gather"):
                    use()
            executor.clear_error()
            assert plain([x + x, variable]) == [[2, 4], 0]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_call_on_a_worker_can_be_cancelled(cluster, asynchronous):
    endless.get_concrete_function()
    with pytest.raises(errors.CancelledError), hr.Executor(asynchronous):  # noqa: SIM117
        with hr.CancellationManager() as manager:
            threading.Timer(0.1, manager.start_cancel).start()
            on(TASKS[0], endless)
    assert plain(square_on(TASKS[0])) == M_SQUARED


def test_strings_lists_and_seeds_on_a_worker(cluster):
    def draw():
        hr.random.set_seed(3)
        return [hr.random.uniform([2]), hr.random.uniform([2])]

    words = on(TASKS[0], hr.strings.upper, ["a", "bc"])
    assert plain(on(TASKS[1], hr.strings.join, [words, words])) == [b"AA", b"BCBC"]
    stacked = on(TASKS[0], lambda: ops.TensorListFromTensor(tensor=M, element_shape=[2]))
    assert plain(on(TASKS[1], lambda: ops.TensorListLength(input_handle=stacked))) == 2
    assert plain(on(TASKS[0], draw)) == plain(on(TASKS[0], draw)) == plain(draw())


def test_a_loaded_model_runs_on_a_worker_and_follows_its_variables(cluster, tmp_path):
    module = hr.Module()
    module.weight = hr.Variable(M)
    keys = hr.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 2.0])
    module.table = hr.lookup.StaticHashTable(keys, 0.0)

    @hr.function(input_signature=[hr.TensorSpec([None, 2]), hr.TensorSpec([], hr.string)])
    def serve(x, word):
        return {"y": x @ module.weight * module.table.lookup(word)}

    hr.saved_model.save(module, tmp_path, signatures=serve)
    model = hr.load(tmp_path)
    for call in (model, hr.function(lambda **feeds: model(**feeds))):
        with hr.device(TASKS[1]):
            y = call(x=hr.constant(M, hr.float64), word=hr.constant("b"))["y"]
        assert (plain(y / 2), y.device) == (M_SQUARED, TASKS[1])
    model.variables[0].assign(np.eye(2))
    with hr.device(TASKS[1]):
        assert plain(model(x=M, word="a")["y"]) == M


def test_a_model_on_a_worker_sees_an_update_that_is_still_queued(cluster, tmp_path):
    module = hr.Module()
    module.weight = hr.Variable(2.0)
    module.scale = hr.function(lambda x: {"y": x * module.weight}, [hr.TensorSpec([])])
    hr.saved_model.save(module, tmp_path)
    model = hr.load(tmp_path)
    on(TASKS[0], model, 1.0)
    with hr.Executor(asynchronous=True):
        late = hr.numpy_function(lambda: time.sleep(0.2) or np.float32(5), [], hr.float32)
        model.variables[0].assign(hr.reshape(late, []))
        result = on(TASKS[0], model, 1.0)
    assert plain(result) == {"y": 5}


def test_a_callback_uses_a_workers_variable_in_the_programs_order(cluster):
    variable = on(TASKS[0], hr.Variable, 1.0)

    @hr.function
    def run():
        variable.assign_add(1.0)
        hr.py_function(lambda: hr.identity(variable.assign(variable * 10)), [], hr.float32)
        return variable + 0

    assert plain(run()) == 20


@pytest.mark.parametrize("jobs", [["worker"], {"a b": 1}, {"worker": -1}, {"worker": 10**9}])
def test_wrong_jobs_are_refused_before_anything_starts(jobs):
    with pytest.raises(errors.InvalidArgumentError):
        hr.cluster.connect(jobs)
