"""The op table on the `mlir` engine: MLIR verifies each module, and XLA gives TensorFlow's numbers.

Compiling is slow, so a family's rows share modules, and a seeded choice is made: each row is
verified in one dtype, one row of each op runs, and so does an eighth of the scenarios. With
WHOLE_TABLE=1, everything does.
"""

import collections
import itertools
import os
import zlib

import numpy as np
import pytest
import tensorflow as tf

from headrace._src.base import dtypes
from headrace._src.base.errors import OpError
from tests import graphs
from tests.ops import modes, oracle
from tests.ops.table import Case, Rejects, Scenario, families, rows

IS_WHOLE = bool(os.environ.get("WHOLE_TABLE"))
ROWS_IN_A_MODULE = 40
WITH_STATE = {"basic", "control_flow", "optimisers", "random_generator", "random_seeded"}
WITH_STATE |= {"tensor_arrays", "tensor_lists", "variables"}
# These must have a lowering for every row in float32.
COVERED = {"activations", "arithmetic", "convolution", "convolution_gradients", "elementary"}
COVERED |= {"joining", "logic", "matmul", "reductions", "scans", "slicing", "softmax"}


def rotated(choices, name):
    first = zlib.crc32(name.encode()) % len(choices)
    return choices[first:] + choices[:first]


def in_any_order(case):
    """XLA sorts what the op may leave unsorted."""
    if case.name.startswith("TopK") and not case.attrs.get("sorted", True):
        return lambda values, positions: [np.sort(values), np.sort(positions)]
    return case.canonical


@pytest.mark.parametrize("family", families())
def test_family(family):
    by_op, wrong = collections.defaultdict(list), []
    for name, case in rows(Case):
        if name.startswith(f"{family}-") and modes.may_lower(case):
            kinds = rotated(case.dtypes(), name)
            for dtype in kinds if IS_WHOLE else kinds[:1]:
                if modes.lowers(case, case.arrays(dtype)):
                    by_op[case.name].append((name, case, dtype))
                elif family in COVERED and dtype is dtypes.float32:
                    wrong.append(f"{name} has no lowering")
    lowered = []
    for op, choices in by_op.items():
        runs = (
            (name, case, *run)
            for name, case, dtype in rotated(choices, op)
            for run in oracle.runs(case, [dtype])
        )
        lowered += itertools.islice(runs, None if IS_WHOLE else 1)
    for start in range(0, len(lowered), ROWS_IN_A_MODULE):
        batch = lowered[start : start + ROWS_IN_A_MODULE]
        results = modes.by_xla([(case, arrays) for _, case, arrays, _ in batch])
        for (name, case, _, want), got in zip(batch, results, strict=True):
            try:
                oracle.assert_matches(got, want, case.tolerance, in_any_order(case))
            except AssertionError as error:
                wrong.append(f"{name}: {error}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(row, id=name)
        for name, row in rows(Scenario)
        if name.partition("-")[0] in WITH_STATE and (IS_WHOLE or zlib.crc32(name.encode()) % 8 == 0)
    ],
)
def test_scenario(row):
    with tf.Graph().as_default() as graph:
        steps = row.build(tf)
    graphs.compare_steps(graph, steps, "xla")


def test_what_the_kernels_reject_is_never_a_number():
    checked = 0
    for name, case in rows(Rejects):
        arrays = case.arrays(case.dtypes()[0])
        try:
            if not modes.may_lower(case) or not modes.lowers(case, arrays):
                continue
        except OpError:  # Shapes or attributes show the fault.
            continue
        with pytest.raises(OpError, match=case.match):
            modes.by_xla([(case, arrays)], may_fail=True)
            pytest.fail(f"{name} gave a result")
        checked += 1
    assert checked or os.environ.get("FAMILIES")
