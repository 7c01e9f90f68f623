"""Every row of the op table against real TensorFlow, in every mode."""

import pytest
import tensorflow as tf

from headrace._src.base.errors import OpError
from headrace._src.core.spec import Spec
from headrace._src.jit import support
from tests.ops import modes, oracle
from tests.ops.table import Case, Rejects, rows


def each(kind, keep=lambda case: True):
    chosen = [pytest.param(case, id=name) for name, case in rows(kind) if keep(case)]
    return pytest.mark.parametrize("case", chosen)


def blurred(specs):
    """Less and less knowledge: each value, dimension and rank unknown in turn, then all."""
    for position, spec in enumerate(specs):
        shapes = [(*spec.shape[:axis], None, *spec.shape[axis + 1 :]) for axis in range(spec.rank)]
        options = [Spec(spec.dtype, shape) for shape in (spec.shape, *shapes, None)]
        if spec.constant is not None and spec.dtype.is_integer and spec.rank == 1 and spec.size:
            options.append(Spec(spec.dtype, spec.shape, partial=(None, *spec.ints()[1:])))
        for option in options:
            yield [*specs[:position], option, *specs[position + 1 :]]
    yield [Spec(spec.dtype, None) for spec in specs]


@each(Case)
def test_row(case):
    for arrays, want in oracle.recorded(case):
        oracle.assert_matches(modes.by_kernel(case, arrays), want, case.tolerance, case.canonical)
        if (expanded := modes.by_expansion(case, arrays)) is not None:
            oracle.assert_matches(expanded, want, case.tolerance, case.canonical)
    arrays, want = oracle.recorded(case)[0]
    _, node, _ = modes.trace(case, arrays)
    for inputs in (node.inputs, *blurred(node.inputs)):
        for spec, array in zip(node.op.infer(inputs, node.attrs), want, strict=True):
            assert spec.admits(array.shape), f"the shape rule gives {spec} for {inputs}"
            if spec.constant is not None:
                oracle.assert_matches([spec.constant], [array])
            for known, actual in zip(spec.partial or (), array.ravel(), strict=False):
                assert known in (None, actual)


@each(Case, lambda case: support.has_lowering(case.op))
def test_compiled_row(case):
    for arrays, want in oracle.recorded(case):
        if (compiled := modes.by_compiler(case, arrays)) is not None:
            oracle.assert_matches(compiled, want, case.tolerance, case.canonical)


@each(Rejects)
def test_rejection(case):
    arrays = case.arrays(case.dtypes()[0])
    expected = case.error
    if expected is None:
        with pytest.raises(tf.errors.OpError) as theirs:
            oracle.call(case, arrays)
        expected = type(theirs.value).__name__
    with pytest.raises(OpError, match=case.match) as ours:
        modes.by_kernel(case, arrays)
    assert type(ours.value).__name__ == expected
