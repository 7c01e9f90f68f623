"""Device names, placement, copy policies, and functions that span devices."""

import copy
import gc
import runpy
import threading
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace import errors
from headrace._src.core import device_registry, placement
from headrace._src.core.debug_strings import debug_string
from headrace._src.core.handlers import current
from tests.behaviours.common import HOST, M_SQUARED, M, plain
from tests.devices.common import CUSTOM, logging_device, reduce_by_key


def on(name, value):
    with hr.device(name):
        return hr.identity(value)


@pytest.mark.parametrize(
    ("names", "index"),
    [
        (["CPU:1"], 1),
        (["/cpu:2"], 2),
        (["/device:CPU:*"], 0),
        (["/job:localhost/replica:0/task:0/device:CPU:1"], 1),
        (["CPU:1", "/job:localhost"], 1),
        (["CPU:1", "CPU"], 1),
        (["CPU:1", ""], 1),
        (["CPU:1", None], 0),
        (["CPU:1", "CPU:2"], 2),
        (["/CPU:7"], 0),
        (["/GPU:3"], 0),
        (["/device:TPU:0"], 0),
    ],
)
def test_names_are_merged_and_completed_as_in_tensorflow(cpus, names, index):
    with hr.device(names[0]), hr.device(names[-1]):
        found = [hr.constant(1.0), hr.ones([2]), hr.reduce_sum(hr.range(3), 0), hr.Variable(1)]
    assert {each.device for each in found} == {cpus[index]}
    assert current.handler is None


def test_logical_devices_are_listed_and_can_be_asked_for(cpus):
    listed = hr.config.list_logical_devices("CPU")
    assert [each.name for each in listed] == [f"/device:CPU:{index}" for index in range(3)]
    assert [on(each, 1).device for each in listed] == cpus
    (physical,) = hr.config.list_physical_devices("CPU")
    assert len(hr.config.get_logical_device_configuration(physical)) == 3
    for wrong in ([], [hr.config.LogicalDeviceConfiguration(memory_limit=1)]):
        with pytest.raises(ValueError, match="logical"):
            hr.config.set_logical_device_configuration(physical, wrong)


@pytest.mark.parametrize("name", ["/CPU:7", "/device:TPU:0"])
def test_e6_an_absent_device_is_refused_without_soft_placement(cpus, name):
    hr.config.set_soft_device_placement(False)
    with pytest.raises(errors.InvalidArgumentError, match=name[-5:]):
        on(name, 1.0)
    with pytest.raises(errors.InvalidArgumentError, match="no device"):
        hr.function(lambda: on(name, 1.0))()


def test_e3_copies_keep_the_bytes(cpus):
    x = hr.constant(M)
    for name in ("CPU:0", "CPU:1", cpus[2]):
        with pytest.raises(errors.InvalidArgumentError, match="CPU:9"):
            placement.copy_to(x, "CPU:9")
        there = placement.copy_to(placement.copy_to(x, name), name)
        back = placement.copy_to(there, "CPU:0")
        assert there.device.endswith(name)
        assert (plain(back), back.device) == (M, HOST)
        assert np.shares_memory(there, x)


def test_e16_copy_policies(cpus):
    floats, integers = on(cpus[1], M), on(cpus[1], [1, 2])

    def square(x):
        with hr.device(cpus[2]):
            return plain(hr.reduce_sum(x * x * 1, 0))

    assert hr.config.experimental.get_device_policy() == "silent"
    assert square(floats) == [10, 20]
    hr.config.experimental.set_device_policy("warn")
    with pytest.warns(RuntimeWarning, match="CPU:2.*CPU:1"):
        assert square(floats) == [10, 20]
    for policy in ("explicit", "silent_for_int32"):
        hr.config.experimental.set_device_policy(policy)
        with pytest.raises(errors.InvalidArgumentError, match=r"CPU:2.*CPU:1"):
            square(floats)
        assert square(on(cpus[2], floats)) == [10, 20]
    assert square(integers) == 5
    with pytest.raises(ValueError, match="one of"):
        hr.config.experimental.set_device_policy("loud")


def test_e16_a_threads_policy_overrides_that_of_the_process(cpus):
    x, seen = on(cpus[1], 2.0), []

    def other_thread():
        with pytest.raises(errors.InvalidArgumentError) as raised:
            hr.negative(x)
        seen.append(raised)

    placement.set_default_policy("explicit")
    try:
        hr.config.experimental.set_device_policy("silent")
        (thread := threading.Thread(target=other_thread)).start()
        thread.join()
        assert (plain(-x), len(seen)) == (-2, 1)
    finally:
        placement.set_default_policy("silent")


def test_e17_a_tensor_is_where_its_op_ran(cpus):
    x = on(cpus[1], M)
    with hr.device(cpus[2]):
        shape = hr.raw_ops.Shape(input=x)
    assert (shape.device, shape.backing_device) == (cpus[2], cpus[2])
    assert (x @ x).device == HOST
    assert np.shares_memory(np.from_dlpack(x), x)


def test_asking_for_the_host_leaves_the_fast_paths_on():
    with hr.device("/cpu:0"):
        assert current.handler is None


def test_a_variable_stays_on_its_device(cpus, tmp_path):
    with hr.device(cpus[1]):
        variable = hr.Variable([1.0, 2.0])
    variable.assign_add([1, 1])
    variable[0].assign(7.0)
    with hr.GradientTape() as tape, hr.device(cpus[2]):
        y = hr.function(lambda: variable * variable)()
    assert (variable.device, y.device) == (cpus[1], cpus[2])
    assert plain(tape.gradient(y, variable)) == [14, 6]
    path = hr.train.Checkpoint(v=variable).save(tmp_path / "v")
    variable.assign([0, 0])
    hr.train.Checkpoint(v=variable).restore(path)
    assert plain(variable) == plain(copy.deepcopy(variable)) == [7, 3]
    module = hr.Module()
    module.v, module.f = variable, hr.function(lambda: variable + 1, input_signature=[])
    hr.saved_model.save(module, tmp_path / "model")
    assert plain(hr.saved_model.load(tmp_path / "model").f()) == [8, 4]


def test_an_asynchronous_executor_defers_ops_on_other_cpus(cpus):
    with hr.Executor(asynchronous=True) as executor, hr.device(cpus[1]):
        good = hr.constant(M) @ hr.constant(M)
        assert (plain(good), good.device) == (M_SQUARED, cpus[1])
        hr.gather(good, 5)
        with pytest.raises(errors.InvalidArgumentError):
            executor.wait()


def test_collectives_on_two_cpus_in_one_function(cpus):
    @hr.function
    def both(x):
        with hr.device("CPU:0"):
            doubled = x * 2
            first = reduce_by_key(doubled, timeout_seconds=20)
        with hr.device("CPU:1"):
            assert doubled.device == "/device:CPU:0"
            return first, reduce_by_key(doubled + 1, timeout_seconds=20)

    assert plain(both(hr.constant(3.0))) == (13, 13)


def test_d1_a_name_must_be_full_and_free():
    deleted = []
    with logging_device([], delete=lambda: deleted.append("first")) as first:
        for name, error in [
            ("/device:CUSTOM:0", errors.InvalidArgumentError),
            (CUSTOM, errors.AlreadyExistsError),
            (HOST, errors.AlreadyExistsError),
        ]:
            with pytest.raises(error, match=name):
                logging_device([], name, delete=lambda name=name: deleted.append(name))
    first.undo()
    assert deleted == ["/device:CUSTOM:0", CUSTOM, HOST, "first"]


def test_d2_copies_go_through_the_callbacks(cpus):
    with logging_device(log := []):
        x = placement.copy_to(hr.constant(M), CUSTOM)
        assert x.device == x.backing_device == CUSTOM
        assert plain(placement.copy_to(x, "CPU:1")) == M
    assert log == ["copy_in", f"copy_out to {cpus[1]}"]


@pytest.mark.parametrize("callback", ["copy_in", "copy_out", "execute"])
def test_d2_a_callbacks_error_reaches_the_caller_unchanged(callback):
    error = errors.DataLossError(None, None, "mine")

    def fail(*arguments):
        raise error

    with logging_device([], **{callback: fail}), pytest.raises(errors.DataLossError) as raised:
        on(CUSTOM, 1.0).numpy()
    assert (raised.value, str(error)) == (error, "mine")


def test_d3_d4_placed_and_unplaced_ops_reach_execute(cpus):
    seen = []

    def execute(op):
        seen.append((op.name, op.device, op.attrs["transpose_a"], len(op.inputs)))
        if op.attrs["transpose_b"]:
            raise errors.InternalError(None, None, "refused")
        return op.run(op.inputs, cpus[1])

    with logging_device([], execute=execute):
        ordinary = hr.constant(M)
        with hr.device(CUSTOM):
            x = hr.matmul(ordinary, ordinary)
        y = hr.matmul(ordinary, x, transpose_a=True)
        assert (plain(x), x.device, y.device, y.shape) == (M_SQUARED, CUSTOM, CUSTOM, [2, 2])
        assert hr.matmul(ordinary, ordinary).device == HOST
        assert seen == [("MatMul", CUSTOM, False, 2), ("MatMul", "", True, 2)]
        with pytest.raises(errors.InternalError, match="refused"):
            hr.matmul(x, x, transpose_b=True)


def test_d5_inputs_on_two_custom_devices():
    other = CUSTOM.replace("CUSTOM:0", "CUSTOM:1")
    with logging_device([]), logging_device([], other):
        x, y = on(CUSTOM, 1.0), on(other, 1.0)
        with pytest.raises(errors.InvalidArgumentError, match=f"{CUSTOM} and {other}"):
            x + y


def test_d6_an_op_on_a_physical_device_does_not_reach_execute():
    with logging_device(log := []):
        x = on(CUSTOM, 3.0)
        log.clear()
        with hr.device("CPU:0"):
            assert plain(-x) == -3
        assert log == [f"copy_out to {HOST}"]

    def refuse(data, target):
        raise errors.InternalError(None, None, "stays here")

    with logging_device([], copy_out=refuse):
        x = on(CUSTOM, 3.0)
        with pytest.raises(errors.InternalError, match="stays here"), hr.device("CPU:0"):
            hr.negative(x)


def test_d7_variables_work_through_it():
    with logging_device(log := []):
        with hr.device(CUSTOM):
            variable = hr.Variable(0.0)
        variable.assign(111.0)
        value = variable.read_value()
        assert (plain(value), value.device, variable.device) == (111, CUSTOM, CUSTOM)
        with hr.GradientTape() as tape:
            y = hr.function(lambda x: x * variable)(hr.constant(2.0))
        assert plain(tape.gradient(y, variable)) == 2
        hr.raw_ops.DestroyResourceOp(resource=variable.handle)
        assert {"VarHandleOp", "StatefulPartitionedCall", "DestroyResourceOp"} <= set(log)
        with pytest.raises(errors.FailedPreconditionError):
            variable.read_value()


def test_d8_packing_and_release():
    with logging_device([]) as device:
        assert device_registry.is_custom(CUSTOM)
        assert not device_registry.is_custom(HOST)
        with pytest.raises(errors.UnimplementedError):
            device.pack([1.0, 2.0])
    assert not device_registry.is_custom(CUSTOM)
    released = []
    callbacks = {"pack": hr.add_n, "release": lambda data: released.append(float(data))}
    with logging_device(
        [], execute=lambda op: [*op.inputs, hr.constant(9.0)], **callbacks
    ) as device:
        x = device.pack([1.0, 2.0])
        assert (plain(x), x.device) == (3, CUSTOM)
        with pytest.raises(errors.InvalidArgumentError, match="1 results"):
            hr.negative(x)
        gc.collect()
        assert released == [9]
        del x
        assert released == [9, 3]


def test_h5_a_custom_device_may_supply_the_value_text():
    with logging_device([], summary=lambda data: "hidden"):
        x = on(CUSTOM, 1.0)
        assert debug_string(x).startswith("TensorHandle(hidden, shape=[]")
        assert "hidden" in str(x)


def test_l14_a_function_may_place_ops_on_a_custom_device():
    @hr.function
    def f(x):
        for _ in hr.range(3):
            with hr.device(CUSTOM):
                doubled = x * 2
            x = doubled + 1 if doubled > 0 else doubled
        return x

    with logging_device(log := []):
        x = hr.constant(1.0)
        assert plain([f(x), f(-x)]) == [15, -8]
        assert log.count("StatefulPartitionedCall") == 6
        with hr.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        assert plain(tape.gradient(y, x)) == 8


def test_the_logging_device_of_the_examples(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "logging_device.py")
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["copy in: (2, 2)", "MatMul: (2, 2), (2, 2)"]
    assert lines[-2:] == [f"copy out: () to {HOST}", "total: 54.0"]


def test_a_device_spec_is_a_name_by_its_parts(cpus):
    spec = hr.DeviceSpec.from_string("/job:localhost/gpu:3")
    assert (spec.job, spec.task, spec.device_type, spec.device_index) == (
        "localhost",
        None,
        "GPU",
        3,
    )
    merged = spec.make_merged_spec(hr.DeviceSpec(device_type="cpu")).replace(device_index=1)
    assert merged == hr.DeviceSpec.from_string("/job:localhost/device:CPU:1")
    assert on(merged, 1).device == cpus[1]


def test_tf1s_device_spec_can_be_changed(cpus):
    spec = hr.compat.v1.DeviceSpec(job="other")
    spec.task, spec.device_type = "2", "gpu"
    spec.merge_from(hr.compat.v1.DeviceSpec(device_index=1))
    spec.job = None
    assert (spec.task, spec.to_string()) == (2, "/task:2/device:GPU:1")
    assert spec.parse_from_string("/cpu:2") is spec and on(spec, 1).device == cpus[2]
    with pytest.raises(AttributeError):
        hr.DeviceSpec().task = 1


def test_a_functions_graph_shows_the_devices_that_its_nodes_ask_for():
    @hr.function
    def placed(x):
        with hr.device("CPU:2"):
            y = -x
        return hr.square(y)

    nodes = placed.get_concrete_function(hr.TensorSpec([])).graph.as_graph_def().node
    assert {node.op: node.device for node in nodes if node.device} == {"Neg": "/device:CPU:2"}


def test_what_a_removed_device_kept_can_still_be_printed():
    with logging_device([]), hr.device(CUSTOM):
        kept = [hr.constant(1.0) + 1, hr.Variable(1.0)]
    assert repr(kept).count("<lost with its device>") == 2
