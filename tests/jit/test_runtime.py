"""What a caller may count on: threads, forks, variables, errors and fresh results."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from headrace._src.base import dtypes
from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.engine import specialiser
from headrace._src.engine.program import Program
from headrace._src.engine.specialiser import CompileWarning
from headrace._src.graph.ir import Builder
from headrace._src.jit import native, plan
from tests.jit import harness
from tests.jit.harness import normal

WEIGHTS = normal(0, 200, 300, scale=0.1)


def layer(x):
    return raw.Relu(raw.MatMul(x, WEIGHTS))


def caller(function, mode="always", resources=None):
    resources = resources or Resources()
    program = Program(function, resources, mode)
    return lambda *arrays: program(Context(resources), list(arrays))


def for_any_batch(build, *shape):
    builder = Builder()
    with handled_by(builder):
        result = build(builder.parameter(Spec(dtypes.float32, (None, *shape))))
    return builder.finish("batched", [result])


def test_many_threads_call_one_program():
    call = caller(for_any_batch(layer, 200))

    def work(seed):
        x = normal(seed, 1 + 60 * (seed % 3), 200)
        for _ in range(10):
            harness.assert_close(call(x), [np.maximum(x @ WEIGHTS, 0)])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(24)))


def test_results_and_inputs_are_never_shared():
    call = caller(
        harness.traced(lambda x: [layer(x), raw.Reshape(x, [-1]) * 1.0], normal(1, 4, 200))
    )
    x = normal(1, 4, 200)
    first = call(x)
    kept = [array.copy() for array in first]
    second = call(normal(2, 4, 200))
    np.testing.assert_array_equal(x, normal(1, 4, 200))
    for early, copy, late in zip(first, kept, second, strict=True):
        np.testing.assert_array_equal(early, copy)
        assert not np.shares_memory(early, late)


def test_inputs_need_not_be_contiguous():
    x = normal(1, 200, 8).T[::-2]
    assert harness.check(layer, x)


def test_new_batch_sizes_compile_few_kernels():
    call = caller(for_any_batch(layer, 200))
    for batch in range(1, 50):
        call(normal(batch, batch, 200))
    before = native.compiled.cache_info().currsize
    for batch in range(50, 150, 7):
        call(normal(batch, batch, 200))
    assert native.compiled.cache_info().currsize == before


def test_auto_mode_compiles_shapes_that_recur():
    x = normal(1, 4, 200)
    call, counts = caller(harness.traced(layer, x), "auto"), []
    for _ in range(4):
        with harness.native_runs() as plans:
            harness.assert_close(call(x), [np.maximum(x @ WEIGHTS, 0)])
        counts.append(len(plans))
    assert counts == [0, 0, 1, 1]


def test_more_shapes_than_plans_settle_down(monkeypatch):
    monkeypatch.setattr(specialiser, "_MOST_PLANS", 4)
    call = caller(for_any_batch(layer, 200), "auto")
    with harness.native_runs() as plans:
        for batch in [*range(1, 11)] * 100:
            call(normal(0, batch, 200))
    assert 4 <= len(set(plans)) < 60


def test_plan_sees_assignments():
    def handle():
        return raw.VarHandleOp(dtype=dtypes.float32, shape=None, shared_name="weights")

    def assign(value):
        raw.AssignVariableOp(handle(), value, dtype=dtypes.float32)
        return []

    def infer(x):
        return raw.MatMul(x, raw.ReadVariableOp(handle(), dtype=dtypes.float32)) * 2.0

    resources, x, call = Resources(), normal(1, 3, 200), None
    for weights in (WEIGHTS, normal(2, 200, 300), normal(3, 200, 17), normal(4, 200, 17)):
        caller(harness.traced(assign, weights), "never", resources)(weights)
        call = call or caller(harness.traced(infer, x), "always", resources)
        with harness.native_runs() as plans:
            harness.assert_close(call(x), [x @ weights * 2])
        assert plans[0].variables


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("index", [-1, 300, 2**40])
def test_bad_index_gives_the_kernels_error(axis, index):
    good, bad = np.array([0, 5, 199]), np.array([0, index, 1])
    function = harness.traced(lambda i: raw.GatherV2(WEIGHTS, i, axis) * 2.0, good)
    with pytest.raises(InvalidArgumentError) as theirs:
        caller(function, "never")(bad)
    call = caller(function)
    with pytest.raises(InvalidArgumentError) as ours:
        call(bad)
    assert str(ours.value) == str(theirs.value)
    with harness.native_runs() as plans:
        harness.assert_close(call(good), [WEIGHTS.take(good, axis) * 2])
    assert plans


def test_fault_in_the_compiler_costs_only_speed(monkeypatch):
    monkeypatch.setattr(plan, "lower", None)
    x = normal(1, 4, 200)
    call = caller(harness.traced(layer, x))
    with pytest.warns(CompileWarning, match="could not compile") as caught:
        for _ in range(3):
            harness.assert_close(call(x), [np.maximum(x @ WEIGHTS, 0)])
    assert len(caught) == 1


_SCRIPT = """
import os, sys
import numpy as np
from headrace._src.base import dtypes
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.engine.program import Program
from headrace._src.graph.ir import Builder

builder = Builder()
with handled_by(builder):
    y = raw.MatMul(builder.parameter(Spec(dtypes.float32, (None, 256))), np.ones((256, 256), "f4"))
program = Program(builder.finish("f", [y]), Resources(), "auto")

def is_right(rows):
    return (program(Context(Resources()), [np.ones((rows, 256), "f4")])[0] == 256).all()
"""


def run_script(text):
    done = subprocess.run([sys.executable, "-c", _SCRIPT + text], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stderr.decode()


def test_llvm_is_imported_only_to_compile():
    run_script("""
assert is_right(4) and is_right(4) and "llvmlite" not in sys.modules
assert is_right(4) and "llvmlite" in sys.modules
""")


def test_numpy_takes_over_without_llvm():
    script = "sys.modules['llvmlite'] = None\nassert all(is_right(4) for _ in range(5))"
    assert run_script(script).count("native code cannot start") == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_child_runs_old_and_new_plans():
    run_script("""
assert all(is_right(300) for _ in range(4))
if (child := os.fork()) == 0:
    os._exit(0 if all(is_right(rows) for rows in [300, 1] * 4) else 1)
assert is_right(300) and os.waitpid(child, 0)[1] == 0
""")
