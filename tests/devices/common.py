"""Checks that hold for local components and for remote ones."""

import numpy as np
import pytest

import headrace as hr
from tests.behaviours.common import plain

CUSTOM = "/job:localhost/replica:0/task:0/device:CUSTOM:0"


def logging_device(log, name=CUSTOM, **callbacks):
    """Keeps plain tensors as its data, and notes each callback."""

    def copy_in(tensor):
        log.append("copy_in")
        return tensor

    def copy_out(data, target):
        log.append(f"copy_out to {target}")
        return data

    def execute(op):
        log.append(op.name)
        return op.run()

    usual = {"copy_in": copy_in, "copy_out": copy_out, "execute": execute}
    return hr.extend.register_device(name, **usual | callbacks)


def reduce_by_key(x, merge="Add", size=2, key=1, **options):
    return hr.raw_ops.CollectiveReduce(
        input=x,
        group_size=size,
        group_key=key,
        instance_key=key,
        merge_op=merge,
        final_op="Id",
        subdiv_offsets=[],
        **options,
    )


def check_variables(components):
    with hr.ParallelDevice(components) as device:
        variable = hr.Variable(0.0)
        variable.assign(device.pack([20.0, 20.0]))
        variable.assign_add(device.pack([3.0, -2.0]))
    assert plain(device.unpack(variable)) == [23, 18]


def check_recovery(components, rounds):
    """Each failed collective gives its root cause, and the next one works."""
    device = hr.ParallelDevice(components)
    for reduce in (hr.collective.all_reduce, reduce_by_key):

        @hr.function
        def checked_sum(condition, x, reduce=reduce):
            hr.debugging.Assert(condition, [x])
            return reduce(x)

        for number in range(rounds // 2):
            with device:
                x = device.pack([1.0, 2.0 + number])
                with pytest.raises(hr.errors.InvalidArgumentError, match="assertion failed"):
                    checked_sum(device.pack([number % 2 == 0, number % 2 == 1]), x * 100)
                total = checked_sum(device.pack([True, True]), x)
            assert plain(device.unpack(total)) == [3 + number] * 2


def check_training(components):
    """Steps on halves of each batch give the weights that steps on the whole do."""
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(5, 8, 3)), random.normal(size=(5, 8, 2))
    start = random.normal(size=(3, 4)), random.normal(size=(4, 2))

    def step(weights, x, y, combine):
        with hr.GradientTape() as tape:
            loss = hr.reduce_mean(hr.square(hr.tanh(x @ weights[0]) @ weights[1] - y))
        for weight, gradient in zip(weights, combine(tape.gradient(loss, weights)), strict=True):
            weight.assign_sub(0.1 * gradient)

    def mean(gradients):
        return hr.collective.all_reduce(gradients, "mean")

    alone = [hr.Variable(each) for each in start]
    for x, y in zip(inputs, targets, strict=True):
        step(alone, hr.constant(x), hr.constant(y), list)
    for run in (step, hr.function(step)):
        with hr.ParallelDevice(components) as device:
            weights = [hr.Variable(each) for each in start]
            for x, y in zip(inputs, targets, strict=True):
                run(weights, device.pack(np.split(x, 2)), device.pack(np.split(y, 2)), mean)
        first, second = device.unpack(weights)
        assert plain(first) == plain(second)
        for found, wanted in zip(first, alone, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-12)


def check_saving(name, folder):
    """A SavedModel keeps a variable of that device as an ordinary one."""
    module = hr.Module()
    with hr.device(name):
        module.weight, module.bias = hr.Variable([1.0, 2.0]), hr.Variable(3.0)
        module.bias.assign_add(7.0)
    module.scale = hr.function(lambda x: x * module.weight + module.bias, [hr.TensorSpec([])])
    hr.saved_model.save(module, folder)
    loaded = hr.saved_model.load(folder)
    assert plain(loaded.scale(2.0)) == [12, 14]
    loaded.weight.assign([0.0, 1.0])
    assert plain(loaded.scale(2.0)) == [10, 12]
    assert plain(list(hr.load(folder)(2.0).values())) == [[12, 14]]
    with hr.device(name):
        placed = hr.saved_model.load(folder)
        placed.bias.assign_add(1.0)
        assert placed.weight.device == placed.scale(2.0).device == module.weight.device
    hr.saved_model.save(placed, folder)
    assert plain(hr.saved_model.load(folder).scale(2.0)) == [13, 15]
