"""Behaviours T: the tape, the registry of gradients and the checker.

Each test that takes `run` is also U12: it runs eagerly, and traced on each engine.
"""

import numpy as np
import pytest

import headrace as tf
from headrace._src.autodiff.tape import Tape
from tests.behaviours.common import M, plain, stepping_engine

ops, errors = tf.raw_ops, tf.errors
NINE = np.arange(1, 10, dtype=np.float32).reshape(3, 3)


@pytest.fixture(params=["eager", "graphdef", "mlir", "stepping"])
def wrap(request):
    with tf.extend.register_tracing_engine("stepping", stepping_engine):
        yield lambda f: f if request.param == "eager" else tf.function(f, engine=request.param)


@pytest.fixture
def run(wrap):
    return lambda f, *inputs: plain(wrap(f)(*map(tf.constant, inputs)))


def gradient_of(model, seeds=None):
    def gradients(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            targets = model(*inputs)
        return list(tape.gradient(targets, inputs, seeds))

    return gradients


def numeric(model, *inputs):
    """The gradient of the sum of the outputs, by differences."""
    jacobians = tf.test.compute_gradient(model, inputs)[1]
    return [each.sum(0).reshape(np.shape(x)) for each, x in zip(jacobians, inputs, strict=True)]


def assert_agrees(run, model, *inputs):
    for pair in zip(run(gradient_of(model), *inputs), numeric(model, *inputs), strict=True):
        np.testing.assert_allclose(*pair, atol=0.01)


def test_t1_an_op_has_one_gradient(register):
    register("Twice", lambda x: 2 * x)
    with tf.extend.register_gradient("Twice", lambda op, grad: 2 * grad):
        for name in ("Twice", "Exp", "StopGradient", "While"):
            with pytest.raises(errors.AlreadyExistsError, match=name):
                tf.extend.register_gradient(name, lambda op, grad: grad)
    with tf.extend.no_gradient("Twice"), pytest.raises(errors.AlreadyExistsError, match="Twice"):
        tf.extend.no_gradient("Twice")
    for name in ("NoSuchOp", "_Callback"):
        with pytest.raises(errors.NotFoundError, match=name):
            tf.extend.register_gradient(name, lambda op, grad: grad)


def test_t1_a_built_in_op_that_has_no_gradient_can_get_one(run):
    with tf.extend.register_gradient("TruncateMod", lambda op, grad: [grad * op.outputs[0], None]):
        assert run(gradient_of(lambda x: ops.TruncateMod(x=x, y=4.0)), 7.0) == [3]


def test_t2_only_what_depends_on_a_watched_float_is_recorded(run):
    def recorded(x, other, count):
        tape = Tape()
        tape.attach()
        tape.watch(x)
        tape.watch(count)
        results = [-other, -count, -x * other]
        tape.detach()
        return [len(tape._entries), *map(tape.knows, results)]

    assert run(recorded, 1.0, 2.0, 3) == [2, False, False, True]


def test_t2_only_a_persistent_tape_serves_twice(run):
    def twice(x, persistent):
        with tf.GradientTape(persistent) as tape:
            tape.watch(x)
            y = x * x
        return [tape.gradient(y, x), tape.gradient(y, x)]

    assert run(lambda x: twice(x, True), 3.0) == [6, 6]
    with pytest.raises(RuntimeError):
        run(lambda x: twice(x, False), 3.0)


def test_t3_seeds_are_ones_unless_given_and_contributions_add_up(run):
    def model(x):
        return [x * x + x, x]

    assert run(gradient_of(model), 3.0) == [8]
    assert run(gradient_of(model, [10.0, 100.0]), 3.0) == [170]
    assert run(gradient_of(lambda x: x), [3.0, 4.0]) == [[1, 1]]
    with pytest.raises(errors.InvalidArgumentError):
        run(gradient_of(model, [1.0]), 3.0)


def test_t4_a_missing_gradient_is_none():
    model = gradient_of(lambda a, b: ops.IdentityN(input=[a, b])[1])
    for run in (model, tf.function(model), tf.function(model, engine="mlir")):
        assert plain(run(tf.constant(1.0), tf.constant(2.0))) == [None, 1]


def test_t4_a_users_gradient_gets_zeros_for_an_output_that_was_not_used(run, register):
    seen = []

    def gradient(op, first, second, count):
        seen.append(count)
        return first * 2 + second * 3

    spread = register(
        "Spread",
        lambda x: (2 * x, 3 * x, x.size),
        outputs=["first: float", "second: float", "count: int32"],
        shape=lambda x: (x, x, []),
        gradient=gradient,
    )
    assert run(gradient_of(lambda x: spread(x=x).second), [1.0, 1.0]) == [[3, 3]]
    assert seen == [None]


def test_t5_attributes_reach_the_op_and_the_record(run, register):
    def checked(x):
        return ops.CheckNumerics(tensor=x, message="my message")

    with pytest.raises(errors.InvalidArgumentError, match="my message"):
        run(gradient_of(lambda x: checked(x) * x), np.float32("nan"))
    given = {"text": "a", "flags": [True, False], "sizes": [1, 2], "scale": 0.5}
    seen = {}

    def gradient(op, grad):
        seen.update({name: op.get_attr(name) for name in given}, type=op.type)
        return grad * op.get_attr("scale")

    attrs = ["text: string", "flags: list(bool)", "sizes: list(int)", "scale: float"]
    scaled = register(
        "Scaled", lambda x, scale: x * np.float32(scale), attrs=attrs, gradient=gradient
    )
    assert run(gradient_of(lambda x: scaled(x=x, **given)), 1.0) == [0.5]
    assert seen == given | {"type": "Scaled"}


def test_t6_an_op_that_is_not_differentiable_gives_none(run, register):
    opaque = register("Opaque", np.negative)
    with tf.extend.no_gradient("Opaque"):
        assert run(gradient_of(lambda x, y: opaque(x=x) + y), 1.0, 2.0) == [None, 1]


def test_t7_an_op_with_no_gradient_fails_when_it_is_reached(run, register):
    opaque = register("Opaque", np.negative)
    assert run(gradient_of(lambda x: [opaque(x=x), -x][1]), 1.0) == [-1]
    with pytest.raises(errors.InvalidArgumentError, match=r"Opaque.*not differentiable"):
        run(gradient_of(lambda x: opaque(x=x)), 1.0)


def test_t8_a_custom_gradient_replaces_the_ops(run):
    @tf.custom_gradient
    def exp(x):
        return ops.Exp(x=x), lambda grad: grad

    assert run(gradient_of(exp), 1.0) == [1]


@pytest.mark.parametrize("name", ["AddV2", "Sub", "Mul", "DivNoNan"])
def test_t9_binary_ops_agree(run, name):
    assert_agrees(run, lambda x, y: getattr(ops, name)(x=x, y=y), 2.0, 2.0)


@pytest.mark.parametrize("name", ["Neg", "Exp", "Sqrt", "Log1p"])
def test_t9_unary_ops_agree(run, name):
    assert_agrees(run, lambda x: getattr(ops, name)(x=x), 2.0)


def test_t9_dividing_by_zero_has_zero_gradients(run):
    assert run(gradient_of(lambda x, y: ops.DivNoNan(x=x, y=y)), 2.0, 0.0) == [0, 0]


def test_t10_relu_and_bias_add_agree(run):
    def relu(x):
        return ops.Relu(features=x)

    assert_agrees(run, relu, [[1.0, 2, 3], [-5, -4, -3], [2, 10, -1]])
    assert run(gradient_of(relu), 0.0) == [0]
    assert_agrees(run, lambda x, b: ops.BiasAdd(value=x, bias=b, data_format="NHWC"), M, [2.0, 3])


def test_t11_cross_entropy_agrees_and_labels_get_nothing(run):
    def loss(logits, labels):
        return ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels).loss

    logits, labels = [[1.0, 2, 3], [-5, -4, -3], [2, 0, -1]], [1, 0, 1]
    assert_agrees(run, lambda x: loss(x, labels), logits)
    assert run(gradient_of(loss), logits, labels)[1] is None


def rows(*values):
    return [list(values)] * 3


def columns(*values):
    return [[value] * 3 for value in values]


PRODUCTS = pytest.mark.parametrize(
    ("transpose_a", "transpose_b", "wanted"),
    [
        (False, False, [rows(24, 15, 6), columns(12, 15, 18)]),
        (False, True, [rows(18, 15, 12), rows(12, 15, 18)]),
        (True, False, [columns(24, 15, 6), columns(6, 15, 24)]),
        (True, True, [columns(18, 15, 12), rows(6, 15, 24)]),
    ],
)


def product(transpose_a=False, transpose_b=False):
    return lambda a, b: ops.MatMul(a=a, b=b, transpose_a=transpose_a, transpose_b=transpose_b)


@PRODUCTS
def test_t12_matmul_is_exact(run, transpose_a, transpose_b, wanted):
    assert run(gradient_of(product(transpose_a, transpose_b)), NINE, 10 - NINE) == wanted


def test_t13_the_checker_takes_central_differences_one_element_at_a_time():
    seen = []

    def cube(x):
        seen.append(plain(x))
        return x * x * x

    taped, differenced = tf.test.compute_gradient(cube, [np.float64([1, 2])], delta=0.5)
    assert sorted(seen) == [[0.5, 2], [1, 1.5], [1, 2], [1, 2.5], [1.5, 2]]
    assert plain([taped, differenced]) == [([[3, 0], [0, 12]],), ([[3.25, 0], [0, 12.25]],)]


def test_t14_the_checkers_values(wrap):
    found = numeric(wrap(product()), M, [[0.5, -1], [1, 1]])[0]
    np.testing.assert_allclose(found, [[-0.5, 2], [-0.5, 2]], atol=0.01)
    assert numeric(wrap(lambda x, y: ops.Mul(x=x, y=y)), 2.0, 7.0)[0] == pytest.approx(7, abs=0.01)


@PRODUCTS
def test_t15_the_checker_passes_on_matmul(wrap, transpose_a, transpose_b, wanted):
    model = wrap(product(transpose_a, transpose_b))
    np.testing.assert_allclose(*tf.test.compute_gradient(model, [NINE, 10 - NINE]), atol=0.01)
    np.testing.assert_allclose(numeric(model, NINE, 10 - NINE), wanted, atol=0.01)


@pytest.mark.parametrize("name", ["AddV2", "Sub", "Mul", "DivNoNan"])
def test_t16_gradients_undo_broadcasting(run, name):
    assert_agrees(run, lambda x, y: getattr(ops, name)(x=x, y=y), [[1.0], [2.0]], [3.0, 4.0, 5.0])


def test_t16_the_checker_takes_float64_and_several_outputs(wrap):
    model = wrap(lambda x: {"a": x * x, "b": ops.Sum(input=x, axis=0)})
    for (jacobian,) in tf.test.compute_gradient(model, [np.float64([0.1, 0.2])]):
        assert jacobian.dtype == np.float64
        np.testing.assert_allclose(jacobian, [[0.2, 0], [0, 0.4], [1, 1]], atol=1e-12)


def test_t16_a_new_tensor_at_an_old_address_is_not_watched():
    addresses, fresh = set(), []
    with tf.GradientTape() as tape:
        for _ in range(200):
            tape.watch(watched := tf.constant(1.0))
            addresses.add(id(watched))
            del watched
            fresh.append(tf.constant(1.0))
        total = ops.AddN(inputs=fresh)
    assert not addresses.isdisjoint(map(id, fresh))
    assert tape.gradient(total, fresh) == [None] * 200
