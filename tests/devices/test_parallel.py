"""The parallel device, and collectives on it."""

import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace import errors
from headrace._src.core import dispatch, placement
from headrace._src.core.debug_strings import debug_string
from headrace._src.core.registry import raw
from headrace._src.devices.crews import Crew
from tests.behaviours.common import HOST, PATIENCE, plain
from tests.devices import common
from tests.devices.common import reduce_by_key

TWO = ["/device:CPU:0", "/device:CPU:1"]
ops = hr.raw_ops


@pytest.fixture
def device():
    return hr.ParallelDevice(TWO)


def test_p1_l15_packing_and_unpacking(device):
    first, second = hr.constant(1.0), hr.constant(2.0)
    with device:
        packed = ops.TPUReplicatedInput(inputs=[first, second])
        parts = ops.TPUReplicatedOutput(input=packed * 3, num_replicas=2)
    assert plain(parts) == [3, 6]
    assert [each.backing_device for each in parts] == list(device.components)
    assert device.components == (HOST, HOST.replace("CPU:0", "CPU:1"))
    nests = [{"a": first, "b": None}, {"a": second, "b": None}]
    assert plain(device.unpack(device.pack(nests))) == plain(nests)


def test_p2_what_cannot_be_packed_or_unpacked(device):
    one = hr.constant(1.0)
    packed = device.pack([one, one])
    for call, text in [
        (lambda: device.pack([one] * 3), "2 tensors.*got 3"),
        (lambda: ops.TPUReplicatedInput(inputs=[one]), "2 tensors.*got 1"),
        (lambda: ops.TPUReplicatedOutput(input=packed, num_replicas=3), "2 tensors.*got 3"),
        (lambda: device.pack([packed, packed]), "already"),
        (lambda: device.unpack(one), "can be unpacked"),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=text), device:
            call()


@pytest.mark.parametrize("components", [TWO, TWO[:1] * 2])
def test_p3_variables(components):
    common.check_variables(components)


def test_p4_nothing_is_implicit(device):
    ordinary, packed = hr.constant(1.0), device.pack([1.0, 2.0])
    with pytest.raises(errors.InvalidArgumentError, match="ordinary tensor"), device:
        packed + ordinary
    with pytest.raises(errors.InvalidArgumentError, match="use pack"):
        placement.copy_to(ordinary, device.name)
    for leave in (packed.numpy, lambda: placement.copy_to(packed, HOST)):
        with pytest.raises(errors.UnimplementedError, match="unpack"):
            leave()
    with pytest.raises(errors.InternalError, match="inside `with`"):
        packed * packed


def test_p5_components_may_differ_in_shape_but_not_in_dtype(device):
    with pytest.raises(errors.InternalError, match="float32 and int32"):
        device.pack([hr.constant(1.0), hr.constant(1)])
    assert device.pack([hr.ones([2, 3]), hr.ones([1, 3])]).shape == [None, 3]
    mixed = device.pack([hr.ones([2, 3]), hr.ones([4])])
    with pytest.raises(errors.UnimplementedError, match="ranks"):
        mixed.shape  # noqa: B018
    with device:
        assert plain(device.unpack([hr.size(mixed), ops.Size(input=mixed)])) == [[6, 6], [4, 4]]


def test_p6_devices_nest(device):
    with hr.ParallelDevice([device.name, "CPU:2"]) as outer:
        tripled = outer.pack([device.pack([1.0, 2.0]), 3.0]) * 3
        gathered = hr.collective.all_gather(tripled)
    for value, wanted in [(tripled, [3, 6, 9]), (gathered, [[3, 6, 9]] * 3)]:
        inner, last = outer.unpack(value)
        assert plain([*device.unpack(inner), last]) == wanted


def test_p7_from_scalars(device):
    for values, dtype in [([1.5, 2.5], hr.float32), ([1, 2], hr.int32), ([True, False], hr.bool)]:
        found = device._device.from_scalars(values)
        assert (plain(device.unpack(found)), found.dtype) == (values, dtype)
    assert (plain(device.unpack(device.device_ids)), device.device_ids.dtype) == ([0, 1], hr.int32)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_p8_collective_reduce(device, asynchronous):
    with hr.Executor(asynchronous), device:
        total = reduce_by_key(device.pack([1.0, 2.0]))
        product = hr.function(lambda x: reduce_by_key(x, "Mul"))(device.pack([7.0, 9.0]))
    assert plain(device.unpack([total, product])) == [[3, 63], [3, 63]]


def test_p9_start_and_join(device):
    inner, x = device._device, device.pack([1.0, 2.0])
    started = inner.start(raw.Neg, [x], dispatch.resolved(raw.Neg, [x], {}))
    (result,) = inner.join(started, [()])
    assert (result._shape, plain(device.unpack(result))) == ((), [-1, -2])
    lonely = {"group_size": 3, "group_key": 5, "instance_key": 5, "merge_op": "Add"}
    attrs = dispatch.resolved(
        raw.CollectiveReduce, [x], lonely | {"final_op": "Id", "subdiv_offsets": []}
    )
    with hr.CancellationManager() as manager:
        started = inner.start(raw.CollectiveReduce, [x], attrs)
    manager.start_cancel()
    with pytest.raises(errors.CancelledError):
        inner.join(started)
    with pytest.raises(errors.InternalError, match="as many outputs"):
        inner.join(Crew([lambda: [x], list]))


def test_p10_ops_work_after_a_component_has_failed(device):
    with device:
        handle = ops.VarHandleOp(dtype=hr.float32, shape=[], shared_name="test_p10")
    ops.AssignVariableOp(resource=device.unpack(handle)[0], value=1.0)
    with device:
        with pytest.raises(errors.FailedPreconditionError):
            ops.ReadVariableOp(resource=handle, dtype=hr.float32)
        ops.AssignVariableOp(resource=handle, value=device.pack([3.0, 4.0]))
        assert plain(device.unpack(ops.ReadVariableOp(resource=handle, dtype=hr.float32))) == [3, 4]
        ops.DestroyResourceOp(resource=handle)


def test_p11_p12_l1_fifty_failed_collectives_each_followed_by_a_good_one():
    common.check_recovery(TWO, 50)


def test_h5_a_parallel_tensor_shows_each_component(device):
    packed = device.pack([1.0, 2.0])
    assert debug_string(packed).startswith('TensorHandle({"CPU:0": 1, "CPU:1": 2}, shape=[]')
    assert '{"CPU:0": 1, "CPU:1": 2}' in repr(packed)


def test_components_run_at_once_on_threads_of_their_own(device):
    barrier = threading.Barrier(2, timeout=PATIENCE)
    with device:
        places = hr.numpy_function(lambda: np.int64(barrier.wait()), [], hr.int64)
    assert sorted(plain(device.unpack(places))) == [0, 1]


def test_data_parallel_training_gives_the_weights_of_one_device():
    common.check_training(TWO)


def test_the_librarys_own_constants_and_a_functions_are_no_ordinary_tensors(device):
    scale = hr.constant([2.0, 3.0])

    @hr.function
    def scaled(x):
        hr.debugging.assert_greater(2, 1)
        return x * scale

    with device, hr.GradientTape() as tape:
        tape.watch(x := device.pack([[1.0, 2.0], [3.0, 4.0]]))
        hr.debugging.assert_positive(x)
        gradient = tape.gradient(hr.reduce_mean(scaled(x) + hr.zeros([3, 1])), x)
        with pytest.raises(errors.InvalidArgumentError, match="x < y"):
            hr.debugging.assert_less(x, 3.5)
    np.testing.assert_allclose(device.unpack(gradient), [[1, 1.5]] * 2)


def test_seeded_random_ops_give_every_component_the_same(device):
    draw = hr.function(lambda: hr.random.normal([3], seed=1))
    with device:
        first, second = device.unpack([hr.random.normal([3], seed=1), draw(), draw()])
    assert plain(first) == plain(second)
    assert plain(first[1]) != plain(first[2])


def test_gradients_go_through_pack_and_unpack(device):
    first, second, seed = hr.Variable(2.0), hr.constant(5.0), hr.constant(1.0)
    with hr.GradientTape() as tape:
        tape.watch(second)
        with device:
            _, squared = device.unpack(
                hr.square(hr.collective.all_reduce(device.pack([first, second])))
            )
    with device:
        assert plain(tape.gradient(squared, [first, second], seed)) == [14, 14]


def test_a_parallel_variable_is_saved_once_and_restored_to_all(device, tmp_path):
    parts = [hr.Variable(1.0), hr.Variable(1.0)]
    checkpoint = hr.train.Checkpoint(v=device.pack(parts))
    path = checkpoint.save(tmp_path / "v")
    parts[1].assign(2.0)
    with pytest.raises(errors.FailedPreconditionError, match="agree"):
        checkpoint.save(tmp_path / "v")
    checkpoint.restore(path)
    assert plain(parts) == [1, 1]


COLLECTIVES = {
    "sum": (lambda x: hr.collective.all_reduce(x), lambda xs: hr.reduce_sum(xs, 0)),
    "mean": (lambda x: hr.collective.all_reduce(x, "mean"), lambda xs: hr.reduce_mean(xs, 0)),
    "prod": (lambda x: hr.collective.all_reduce(x, "prod"), lambda xs: hr.reduce_prod(xs, 0)),
    "min": (lambda x: hr.collective.all_reduce(x, "min"), lambda xs: hr.reduce_min(xs, 0)),
    "max": (lambda x: hr.collective.all_reduce(x, "max"), lambda xs: hr.reduce_max(xs, 0)),
    "gather": (lambda x: hr.collective.all_gather(x, -1), lambda xs: hr.concat(hr.unstack(xs), -1)),
    "broadcast": (lambda x: hr.collective.broadcast(x, 1), lambda xs: xs[1]),
}


@pytest.mark.parametrize("name", COLLECTIVES)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(2, 4), st.lists(st.integers(0, 3), min_size=1, max_size=2), st.booleans())
def test_values_and_gradients_are_those_of_one_device(name, count, shape, is_traced):
    collective, reference = COLLECTIVES[name]
    random = np.random.default_rng(count)
    xs = hr.constant(random.integers(-1, 3, (count, *shape)).astype(float))  # With ties and zeros.
    with hr.GradientTape() as tape:
        tape.watch(xs)
        wanted = reference(xs)
    seeds = random.normal(size=(count, *wanted.shape))
    slopes = tape.gradient(wanted, xs, hr.constant(seeds.sum(0)))
    with hr.ParallelDevice([f"CPU:{index}" for index in range(count)]) as device:
        x = device.pack(list(xs.numpy()))
        with hr.GradientTape() as tape:
            tape.watch(x)
            y = (hr.function(collective) if is_traced else collective)(x)
        gradient = tape.gradient(y, x, device.pack(list(seeds)))
    for found in device.unpack(y):
        np.testing.assert_allclose(found, wanted, atol=1e-12)
    np.testing.assert_allclose(np.stack(device.unpack(gradient)), slopes, atol=1e-12)


def test_a_gather_of_unequal_sizes_and_its_gradient(device):
    with device, hr.GradientTape() as tape:
        tape.watch(x := device.pack([[1.0], [2.0, 3.0]]))
        y = hr.collective.all_gather(x) * [1.0, 10.0, 100.0]
        gradient = tape.gradient(y, x)
    assert plain(device.unpack([y, gradient])) == [[[1, 20, 300], [2]], [[1, 20, 300], [20, 200]]]


def test_a_large_nest_of_mixed_dtypes_among_three():
    large = np.arange(300_001, dtype=np.float32)
    with hr.ParallelDevice(["CPU:0", "CPU:1", "CPU:2"]) as device:
        nest = device.pack(
            [[large * n, np.array(-n * n), np.ones(2, np.float16)] for n in range(3)]
        )
        means = hr.collective.all_reduce(nest, "mean")
    for first, second, third in device.unpack(means):
        np.testing.assert_array_equal(first, large)
        assert (plain(second), plain(third), third.dtype) == (-1, [1, 1], hr.float16)


def test_participants_must_agree_and_be_on_a_parallel_device(device):
    with (
        pytest.raises(errors.InvalidArgumentError, match=r"float32\[1\] and .*float32\[2\]"),
        device,
    ):
        hr.collective.all_reduce(device.pack([[1.0], [2.0, 3.0]]))
    with pytest.raises(errors.FailedPreconditionError, match="ParallelDevice"):
        hr.collective.all_reduce(1.0)


def test_a_participant_that_never_arrives_ends_in_a_timeout(device):
    @hr.function
    def sum_if(condition, x):
        return hr.collective.all_reduce(x, timeout=0.1) if condition else x

    with pytest.raises(errors.DeadlineExceededError, match="1 of 2"):
        reduce_by_key(1.0, timeout_seconds=0.05)
    with device:
        x = device.pack([1.0, 2.0])
        with pytest.raises(errors.DeadlineExceededError, match="1 of 2"):
            sum_if(device.pack([True, False]), x)
        assert plain(device.unpack(hr.collective.all_reduce(x))) == [3, 3]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32])
def test_a_mean_of_integers_does_not_overflow(device, dtype):
    limits = np.iinfo(dtype)
    with device:
        x = device.pack([np.array([limits.max - k, limits.min + k], dtype) for k in (0, 2)])
        first, _ = device.unpack(hr.collective.all_reduce(x, "mean"))
    assert (first.dtype, plain(first)) == (dtype, [limits.max - 1, limits.min + 1])


@pytest.mark.parametrize("wrap", [lambda f: f, hr.function], ids=["eager", "traced"])
def test_collective_permute_and_its_gradient(wrap):
    def permuted(x, pairs):
        return ops.CollectivePermute(input=x, source_target_pairs=pairs)

    with hr.ParallelDevice([*TWO, "/device:CPU:2"]) as device:
        x = device.pack([1.0, 2.0, 3.0])
        with hr.GradientTape() as tape:
            tape.watch(x)
            y = wrap(permuted)(x, [[0, 1], [1, 2]]) * device.pack([1.0, 10.0, 100.0])
        assert plain(device.unpack(y)) == [0, 10, 200]
        assert plain(device.unpack(tape.gradient(y, x))) == [10, 100, 0]
        for pairs in ([[0, 1], [2, 1]], [[0, 1], [0, 2]], [[0, 3]], [[-1, 0]]):
            with pytest.raises(errors.InvalidArgumentError, match="pairs"):
                wrap(permuted)(x, pairs)


def test_a_saved_model_keeps_variables_that_are_not_in_the_hosts_memory(device, tmp_path):
    common.check_saving(device.name, tmp_path / "parallel")
    with common.logging_device([]):
        common.check_saving(common.CUSTOM, tmp_path / "custom")
