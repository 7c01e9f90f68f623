"""Builds functions from Python, and runs them compiled and on the NumPy kernels."""

import contextlib
import warnings
from unittest import mock

import numpy as np
import pytest

from headrace._src.base import dtypes
from headrace._src.core.context import Context, Resources
from headrace._src.core.handlers import handled_by
from headrace._src.core.spec import Spec
from headrace._src.engine.program import Program
from headrace._src.engine.specialiser import CompileWarning
from headrace._src.graph.ir import Builder, Value
from headrace._src.jit import (
    attention_steps,
    bands,
    grid_steps,
    long_product_steps,
    narrow_steps,
    native,
    product_steps,
    reduction_steps,
    slabs,
    steps,
    winograd_steps,
)
from headrace._src.jit.plan import Plan
from headrace._src.jit.target import Target


def traced(build, *arrays):
    """The function that `build` traces, with a parameter like each array."""
    builder = Builder()
    parameters = [builder.parameter(Spec(dtypes.as_dtype(x.dtype), x.shape)) for x in arrays]
    with handled_by(builder):
        results = build(*parameters)
    return builder.finish("traced", [results] if isinstance(results, Value) else results)


def run(function, arrays, mode):
    resources = Resources()
    return Program(function, resources, mode)(Context(resources), list(map(np.asarray, arrays)))


@contextlib.contextmanager
def native_runs():
    """Collects the plan of each native call that finishes without handing back to NumPy."""
    plans, call = [], Plan.run

    def recording(plan, *arguments):
        results = call(plan, *arguments)
        if results is not None:
            plans.append(plan)
        return results

    with mock.patch.object(Plan, "run", recording), warnings.catch_warnings():
        warnings.simplefilter("error", CompileWarning)
        yield plans


@contextlib.contextmanager
def on_target(name):
    """Compile for a narrower processor than this one."""
    host = native.host()
    needed, dropped = _TARGETS[name]
    if needed and not host.has(needed):
        pytest.skip(f"this processor lacks {needed}")
    if dropped:
        kept = [each for each in host.features.split(",") if not each[1:].startswith(dropped)]
        kind = _NeonShaped if name == "neon-shaped" else Target
        host = kind(host.triple, "x86-64", ",".join(kept))
    with mock.patch.object(native, "host", lambda: host):
        yield


class _NeonShaped(Target):
    """Four lanes and 32 registers, so that NEON's tiles can run here."""

    registers = 32


_WIDEST = ("avx512", "avx10", "evex", "amx")
_TARGETS = {
    "host": (None, ()),
    "avx2": ("avx2", _WIDEST),
    "neon-shaped": (
        "sse4.2",
        ("avx", "evex", "amx", "fma", "f16c", "vaes", "vpclmul", "sha", "sm"),
    ),
}
each_target = pytest.mark.parametrize("target", _TARGETS)


def assert_close(got, want, tolerance=2e-5):
    """NaN and infinity in the same places, and errors small beside the largest finite value."""
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    for ours, theirs in zip(got, want, strict=True):
        if theirs.dtype.kind != "f":
            np.testing.assert_array_equal(ours, theirs)
            continue
        scale = np.abs(theirs[np.abs(theirs) < 1e30]).max(initial=1.0)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale)


def check(build, *arrays, calls=1, tolerance=2e-5):
    """Compare the compiled function with its NumPy kernels. Gives the plans of one call."""
    function, resources = traced(build, *arrays), Resources()
    program, want = Program(function, resources, "always"), run(function, arrays, "never")
    for _ in range(calls):
        with native_runs() as plans:
            assert_close(program(Context(resources), arrays), want, tolerance)
    return plans


def kernels(plans):
    return {kernel for plan in plans for kernel in plan.kernels}


def normal(seed, *shape, scale=1.0):
    return np.asarray(np.random.default_rng(seed).normal(0, scale, shape), np.float32)


@contextlib.contextmanager
def every_path(least_saving=0):
    """Take the paths that are meant for large tensors on small ones too."""
    with (
        mock.patch.multiple(winograd_steps, LEAST_GAIN=0.01, LEAST_CHANNELS=8, _OWN_TILES=3),
        mock.patch.multiple(bands, LARGE_BYTES=0, BAND_BYTES=12_000, SPILL_COST=1000),
        mock.patch.multiple(steps, _SHARED_COST=100, _TASK_COST=50),
        mock.patch.multiple(product_steps, _BLOCK_BYTES=1024, _CACHED_BYTES=2048),
        mock.patch.multiple(narrow_steps, LEAST_SAVING=least_saving),
        mock.patch.multiple(attention_steps, LEAST_SCORES=0, BLOCK_SCORES=100, _FEWEST_ROWS=3),
        mock.patch.multiple(reduction_steps, LEAST_SPLIT=0, _FEWEST_TAPS=2),
        mock.patch.multiple(long_product_steps, SHORTEST_PART=2, LEAST_WORK=0, _PARTS_SHARE=0.2),
        mock.patch.multiple(grid_steps, LEAST_SPREAD=0),
    ):
        yield


def every_slab():
    """Cut any batch of an even size into slabs."""
    limits = {"_FEWEST_ROWS": 1, "_FEWEST_NODES": 1, "_LEAST_WORK": 0, "_SLAB_ELEMENTS": 1}
    return mock.patch.multiple(slabs, _PARTS_SHARE=0, **limits)
