"""What the runtime reports about itself, and its clock."""

import gc
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import headrace as hr
from headrace import monitoring


@pytest.fixture
def growth():
    """Gives how far one of the runtime's counters has grown during the test."""
    names = ["loads", "calls", "traces", "uncompiled_ops"]
    readers = {name: monitoring.CounterReader(f"/headrace/{name}") for name in names}
    return lambda name, *labels: readers[name].read(*labels)


def test_loads_and_calls_of_each_kind_are_counted(growth, tmp_path):
    with hr.Graph().as_default() as graph, hr.compat.v1.Session() as session:
        x = hr.compat.v1.placeholder(hr.float32, [], "x")
        session.run(x + 1, {x: 1})
    hr.io.write_graph(graph, tmp_path, "model.pb", as_text=False)
    model = hr.load(tmp_path / "model.pb")
    before = monitoring.collect()["/headrace/call_seconds"].cells[("model",)]
    start = time.perf_counter()
    for _ in range(300):
        model(1.0)
    taken = time.perf_counter() - start
    after = monitoring.collect()["/headrace/call_seconds"].cells[("model",)]
    assert after.num - before.num == 300 and 0 < after.sum - before.sum < taken
    with pytest.raises(hr.errors.NotFoundError):
        hr.load(tmp_path / "absent.pb")
    function = hr.function(lambda x: model(x))
    for _ in range(2):
        function(hr.constant(1.0))
    assert [growth("calls", kind) for kind in ("session", "model", "function")] == [1, 300, 2]
    assert (growth("loads"), growth("traces")) == (1, 1)
    model.save(tmp_path / "saved")
    hr.saved_model.load(tmp_path / "saved")
    assert growth("loads") == 2


def test_ops_on_numpy_are_counted_even_after_their_function_is_gone(growth):
    @hr.function
    def repeat(text, times):
        for _ in hr.range(times):
            text = hr.strings.upper(hr.strings.lower(hr.strings.upper(text)))
        return text

    repeat(hr.constant("a"), hr.constant(3))
    assert growth("uncompiled_ops", "StringUpper") == growth("uncompiled_ops", "StringUpper") == 6
    repeat(hr.constant("a"), hr.constant(2))
    del repeat
    gc.collect()
    hr.strings.upper("eager")
    assert growth("uncompiled_ops", "StringUpper") == 10
    assert growth("uncompiled_ops", "StringLower") == 5


def test_compiling_and_the_kernel_cache_are_counted(tmp_path):
    script = """
import json, headrace as hr
hr.function(lambda x: hr.tanh(x @ x))(hr.ones([4, 4]))
found = {name: metric.cells for name, metric in hr.monitoring.collect().items()}
cache, ops = found["/headrace/kernel_cache"], found["/headrace/uncompiled_ops"]
compiles = found["/headrace/compile_seconds"][()].num
print(json.dumps([cache["hit",], cache["miss",], compiles, ops.get(("MatMul",), 0)]))
"""
    environment = os.environ | {"HEADRACE_CACHE": str(tmp_path), "HEADRACE_COMPILE": "always"}
    cold, warm = (
        json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))
        for _ in range(2)
    )
    assert cold[1] > 0
    assert (cold, warm) == ([0, cold[1], 1, 0], [cold[1], 0, 1, 0])


def test_v4_the_clock_counts_seconds_since_1970():
    before, now = time.time(), hr.timestamp()
    assert now.dtype == np.float64
    assert 946_684_800 < before - 1 <= now.numpy() <= time.time() + 1
