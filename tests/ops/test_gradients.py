"""Every row's gradient against TensorFlow's, eagerly and traced, and against finite differences."""

import functools
import re

import pytest
import tensorflow as tf
from tensorflow.python.framework import ops as their_ops

from headrace._src.autodiff.recording import NoGradientError
from headrace._src.base import dtypes
from headrace._src.base.errors import OpError
from headrace._src.core import registry
from tests.ops import oracle, table
from tests.ops.differentiating import as_arrays, kinds, problems

# A stateful op gives other values on each call; the scenarios and the API's tests cover those.
ROWS = [
    (name, case)
    for name, case in table.rows(table.Case)
    if case.op.gradient_rules and not case.op.stateful and not case.op.takes_functions
    if not case.gradient.unchecked
]
NAMES = sorted(
    name
    for name, family in registry.families().items()
    if family in table.families() or len(table.families()) == len(table.all_families())
)
THEIR_FAULTS = (tf.errors.OpError, LookupError, NotImplementedError, TypeError, ValueError)
OUR_REFUSALS = (OpError, LookupError, NotImplementedError, ValueError)

each_row = pytest.mark.parametrize("case", [pytest.param(case, id=name) for name, case in ROWS])


@functools.cache
def answered(case):
    """(problem, our gradients, TensorFlow's or None). We may refuse only what it refuses."""
    found = []
    for problem in problems(case):
        try:
            theirs = None if case.gradient.unlike_tensorflow else problem.theirs()
        except THEIR_FAULTS:
            theirs = None
        try:
            found.append((problem, problem.gradients_at(problem.sources, problem.weights), theirs))
        except OUR_REFUSALS:
            if theirs is not None or case.gradient.unlike_tensorflow:
                raise
    return found


def assert_same(case, got, want):
    assert kinds(got) == kinds(want)
    oracle.assert_matches(as_arrays(got), as_arrays(want), case.tolerance)


@each_row
def test_gradient_is_tensorflows(case):
    is_unique = case.canonical is None or case.gradient.objective
    for _, ours, theirs in answered(case):
        if theirs is not None and is_unique:
            assert_same(case, ours, theirs)


@each_row
def test_traced_gradient_is_the_eager_one(case):
    for number, (problem, eager, _) in enumerate(answered(case)):
        assert_same(case, problem.traced(lambda shape: shape), eager)
        if number:  # What is known of shapes does not depend on the dtype.
            continue
        # IndexedSlices need a known axis, so here a gather may give the same thing dense.
        eager = densified(eager)
        assert_same(case, densified(problem.traced(lambda shape: [None] * len(shape))), eager)
        try:
            blind = problem.traced(lambda shape: None, reads_are_constant=False)
        except ValueError as error:
            if "must be known" not in str(error):  # How a rule says that it needs more.
                raise
        else:
            assert_same(case, densified(blind), eager)


def densified(gradients):
    return [x.__tf_tensor__() if hasattr(x, "indices") else x for x in gradients]


@functools.cache
def first_order(case):
    """(problem, its slopes) wherever the gradient should be the derivative, and there is one."""
    if case.gradient.not_derivative:
        return []
    chosen = [problem for problem, _, _ in answered(case)]
    if case.gradient.not_complex_derivative:
        chosen = [x for x in chosen if all(each.dtype.kind != "c" for each in x.sources)]
    return [(problem, slopes) for problem in chosen if (slopes := problem.first_order())]


@each_row
def test_gradient_is_the_derivative(case):
    for problem, (by_gradient, by_differences, allowed) in first_order(case):
        assert by_gradient == pytest.approx(by_differences, abs=allowed)
        if case.gradient.not_second_derivative:
            continue
        try:
            slopes = problem.second_order()
        except NoGradientError:  # The last test says which ops may lack one.
            continue
        if slopes:
            assert slopes[0] == pytest.approx(slopes[1], abs=slopes[2]), "in the second order"


def test_every_rule_is_smooth_on_some_row():
    checked = {case.name for _, case in ROWS if case.gradient.not_derivative or first_order(case)}
    assert sorted({case.name for _, case in ROWS if problems(case)} - checked) == []


def may_give_floats(op):
    for output in op.signature.outputs:
        named = op.signature.attributes[output.type] if isinstance(output.type, str) else None
        allowed = (named.allowed or dtypes.ALL_DTYPES) if named else [output.type]
        if any(dtype.is_floating or dtype.is_complex for dtype in allowed):
            return True
    return False


# No tape meets these: TF1's frames become If and While first, and its TensorArrays become lists.
RAISED = re.compile(
    r"(Ref)?(Enter|Exit|Merge|NextIteration|Switch)|_SwitchN|LoopCond|TensorArray.*"
)


def test_ops_have_the_gradients_that_tensorflow_has():
    known = set(their_ops._gradient_registry.list())
    lacking, unmarked = [], []
    for op in [registry.find(name) for name in NAMES if name in known]:
        if op.takes_functions:  # The tape differentiates the functions themselves.
            continue
        if RAISED.fullmatch(op.name):
            continue
        if op.name == "TPUReplicatedInput":  # ParallelDevice.pack gives each use a gradient.
            continue
        if their_ops._gradient_registry.lookup(op.name) is None:
            if op.gradient_rules != [] and may_give_floats(op):
                unmarked.append(op.name)
        elif op.gradient_rules is None:
            lacking.append(op.name)
    assert (" ".join(lacking), " ".join(unmarked)) == ("", "")
