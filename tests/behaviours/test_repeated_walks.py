"""A tape that records the same ops again and again gives what a first walk gives, to the bit."""

import numpy as np
import pytest

import headrace as hr
from headrace._src.autodiff import repeats, tape
from headrace._src.core.registry import raw
from tests.ops import table
from tests.ops.differentiating import problems

ROWS = {
    case.name: case
    for _, case in table.rows(table.Case)
    if case.op.gradient_rules and not case.op.stateful and not case.op.takes_functions
    if not case.gradient.unchecked
}
REFUSED = ("MaxPool3DGradGrad", "PreventGradient", "QuantizeAndDequantizeV4")
LARGEST = 2000  # Elements. A large eager product turns to native code by itself, after some calls.


@pytest.fixture(autouse=True)
def walks(monkeypatch):
    """Counts the ordinary walks. The second of a kind is traced."""
    monkeypatch.setattr(repeats, "WALKS_BEFORE_TRACING", 1)
    monkeypatch.setattr(repeats, "_walks", {})
    monkeypatch.setattr(repeats, "_sightings", {})
    made, walk = [], tape.walk
    monkeypatch.setattr(tape, "walk", lambda *given: made.append(1) or walk(*given))
    return made


def gradients(function, *arrays, watched=None, is_seeded=False):
    """A seed, even of ones, always takes the ordinary walk."""
    tensors = list(map(hr.constant, arrays))
    with hr.GradientTape() as recording:
        recording.watch(tensors if watched is None else tensors[watched])
        target = function(*tensors)
    found = recording.gradient(target, tensors, hr.ones_like(target) if is_seeded else None)
    return [x if x is None else exactly(hr.convert_to_tensor(x)) for x in found]


def exactly(tensor):
    return tensor.dtype, tuple(tensor.shape), np.asarray(tensor).tobytes()


def assert_repeats(function, *arrays, **options):
    wanted = gradients(function, *arrays, **options, is_seeded=True)
    assert [gradients(function, *arrays, **options) for _ in range(3)] == [wanted] * 3


@pytest.mark.parametrize("family", sorted({case.op.kernel.__module__ for case in ROWS.values()}))
def test_each_op(family):
    for case in (each for each in ROWS.values() if each.op.kernel.__module__ == family):
        for problem in problems(case)[:1]:
            if max(each.size for each in (*problem.arrays, *problem.outputs)) > LARGEST:
                continue

            def total(*sources, problem=problem):
                pairs = zip(problem.targets_of(sources), problem.weights, strict=True)
                return sum(hr.cast(hr.reduce_sum(y * weight), hr.float64) for y, weight in pairs)

            try:
                gradients(total, *problem.sources, is_seeded=True)
            except (hr.errors.OpError, LookupError, NotImplementedError, ValueError):
                assert case.op.name in REFUSED
                continue  # The table's own tests judge refusals.
            assert_repeats(total, *problem.sources)


def test_training_is_the_same_from_the_first_step_and_after_it_repeats(walks):
    random = np.random.default_rng(0)
    start = [random.normal(size=shape).astype("f4") for shape in [(4, 8), (8,), (8, 3)]]
    batches = [
        (random.normal(size=(5, 4)).astype("f4"), random.integers(0, 3, 5)) for _ in range(6)
    ]

    def trained(seed):
        weights = list(map(hr.Variable, start))
        for x, labels in batches:
            with hr.GradientTape() as recording:
                logits = hr.nn.relu(x @ weights[0] + weights[1]) @ weights[2]
                loss = hr.reduce_mean(
                    hr.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
                )
            for weight, each in zip(weights, recording.gradient(loss, weights, seed), strict=True):
                weight.assign_sub(0.1 * each)
        return [exactly(each.read_value()) for each in weights]

    repeated = trained(None)
    assert len(walks) == 1
    assert repeated == trained(hr.constant(1.0))


def test_walks_that_differ_only_a_little_are_told_apart():
    random = np.random.default_rng(1)
    functions = [
        lambda x, y: x * y * x,
        lambda x, y: x * y * y,
        *(lambda x, y, axis=axis: hr.reduce_sum(x, axis) * y[0] for axis in (0, 1)),
        *(lambda x, y, at=at: x[at] * y[0] for at in (0, 1)),
        *(lambda x, y, power=power: x**power + y for power in (0.0, 2.0, 3.0)),
        *(lambda x, y, order=order: hr.transpose(x, order) * y for order in ([0, 1], [1, 0])),
        lambda x, y: hr.boolean_mask(x, y > 0),
        lambda x, y: hr.gather(x, hr.argmax(y)),
        lambda x, y: hr.reduce_max(x * y, 1),
    ]
    for size, watched in [(3, None), (3, 0), (3, 1), (2, None)] * 2:
        for function in functions:
            assert_repeats(function, *random.normal(size=(2, size, size)), watched=watched)


def test_a_users_rule_runs_every_time():
    calls = []

    @hr.custom_gradient
    def counted(x):
        return x, lambda grad: calls.append(1) or grad * len(calls)

    found = [gradients(counted, np.float32(1)) for _ in range(4)]
    assert found == [[exactly(hr.constant(each))] for each in (1.0, 2.0, 3.0, 4.0)]


def test_a_kernel_that_fails_in_a_repeat_is_named(walks, monkeypatch):
    assert_repeats(hr.tanh, np.ones(3))
    assert len(walks) == 2

    def fail(*arrays):
        raise MemoryError

    for attrs in raw.TanhGrad.known_attrs.values():
        monkeypatch.setattr(attrs, "kernels", dict.fromkeys(attrs.kernels, fail))
    repeats._walks.clear()
    for _ in range(3):
        with pytest.raises(hr.errors.ResourceExhaustedError, match="TanhGrad"):
            gradients(hr.tanh, np.ones(3))
    assert [each is not None for each in repeats._walks.values()] == [True]
