"""A function gives the same results however its nodes are spread over devices."""

import gc
import weakref

from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from tests.behaviours.common import HOST, plain
from tests.devices.common import CUSTOM, logging_device

DEVICES = [None, HOST, CUSTOM, CUSTOM.replace("CUSTOM:0", "CUSTOM:1")]
KINDS = ["add", "scale", "read", "assign", "branch", "loop", "call"]
STEPS = st.tuples(st.sampled_from(KINDS), *[st.integers(0, 3)] * 2, *[st.integers(0, 20)] * 2)


def program(steps, devices):
    variables = []
    for name in devices[1:]:
        with hr.device(name):
            variables.append(hr.Variable(1.0, dtype=hr.float64))

    def step(kind, inner, x, y, variable):
        def there():
            with hr.device(inner):
                return x * 0.5 + variable

        match kind:
            case "add":
                return x + y
            case "scale":
                return x * 3
            case "read":
                return variable + x
            case "assign":
                return variable.assign_add(x) + 0
            case "branch":
                return hr.cond(x > y, there, lambda: y - 1)
            case "loop":
                return hr.while_loop(lambda i, _: i < 2, lambda i, z: (i + 1, z + there()), (0, y))[
                    1
                ]
        return hr.function(there, autograph=False)()

    def run(x):
        values = [x]
        for kind, outer, inner, first, second in steps:
            x, y = values[first % len(values)], values[second % len(values)]
            with hr.device(devices[outer]):
                values.append(step(kind, devices[inner], x, y, variables[second % 3]))
        return [*values, values[-1]]

    return hr.function(run, autograph=False), variables


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(STEPS, min_size=1, max_size=8))
def test_results_and_variables_do_not_depend_on_placement(steps):
    outcomes = []
    with logging_device([], DEVICES[2]), logging_device([], DEVICES[3]):
        for devices in ([None] * 4, DEVICES):
            function, variables = program(steps, devices)
            with hr.device(HOST):
                results = [function(hr.constant(x, hr.float64)) for x in (2.0, -1.0)]
            outcomes.append(plain([results, variables]))
    assert outcomes[0] == outcomes[1]


def test_a_partition_does_not_keep_its_function_alive():
    with logging_device([]):
        function, _ = program([("scale", 2, 0, 0, 0)], DEVICES[:3] + DEVICES[2:3])
        function(x := hr.constant(1.0, hr.float64))
        traced = weakref.ref(function.get_concrete_function(x)._function)
        del function
        gc.collect()
        assert traced() is None
