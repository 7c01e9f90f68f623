"""Behaviours K: ops and kernels that users define."""

import gc
import inspect
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as tf
from headrace._src.api.extension import definitions
from headrace._src.core import registry
from tests.behaviours.common import M, plain, write_graph

ops, errors = tf.raw_ops, tf.errors

both = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])


def traced_shape(op, *shapes):
    function = tf.function(lambda *xs: op(**dict(zip("xz", xs, strict=False))))
    return function.get_concrete_function(*map(tf.TensorSpec, shapes)).output_shapes


def graph_with(tmp_path, op, attrs=""):
    """Two nodes of the op on one input, followed by a built-in op."""
    text = f"""
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} }}
        node {{ name: "a" op: "{op}" input: "x" {attrs} }}
        node {{ name: "b" op: "{op}" input: "x" {attrs} }}
        node {{
          name: "y" op: "AddV2" input: "a" input: "b" attr {{ key: "T" value {{ type: DT_FLOAT }} }}
        }}
    """
    return write_graph(tmp_path / "graph.pb", text)


def test_k1_an_op_is_defined_by_spec_strings(register):
    op = register(
        "Defined",
        lambda x, n, s: [s * int(x)] * n,
        inputs=["x: uint8"],
        outputs=["y: n * string"],
        attrs=["n: int >= 2", 's: string="a"'],
        shape=lambda x, n: [[]] * n,
    )
    assert "Defined" in dir(ops)
    assert str(inspect.signature(op)) == "(*, x, n, s='a', name=None)"
    op_def = registry.find("Defined").op_def
    assert (op_def.input_arg[0].type, op_def.attr[0].minimum) == (tf.uint8.as_datatype_enum, 2)
    assert plain(op(x=3, n=2)) == [b"aaa", b"aaa"]
    with pytest.raises(errors.InvalidArgumentError, match="at least 2"):
        op(x=3, n=1)


def test_k1_a_definition_holds_flags_and_a_deprecation():
    flags = {"is_commutative": True, "is_aggregate": True, "allows_uninitialized_input": True}
    deprecation = {"version": 4, "explanation": "use another"}
    op_def = definitions.op_def_of("Old", [], [], [], deprecation=deprecation, **flags)
    assert all(getattr(op_def, flag) for flag in flags)
    assert (op_def.deprecation.version, op_def.deprecation.explanation) == (4, "use another")


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "attrs"),
    [
        (
            "ConcatV2",
            ["values: N * T", "axis: Tidx"],
            ["output: T"],
            ["N: int >= 2", "T: type", "Tidx: {int32, int64} = DT_INT32"],
        ),
        ("IdentityN", ["input: T"], ["output: T"], ["T: list(type)"]),
        ("Squeeze", ["input: T"], ["output: T"], ["T: type", "squeeze_dims: list(int) >= 0 = []"]),
        (
            "Placeholder",
            [],
            ["output: dtype"],
            ["dtype: type", "shape: shape = {unknown_rank: true}"],
        ),
        (
            "MirrorPad",
            ["input: T", "paddings: Tpaddings"],
            ["output: T"],
            ["T: type", "Tpaddings: {int32, int64} = DT_INT32", "mode: {'REFLECT', 'SYMMETRIC'}"],
        ),
        ("RefIdentity", ["input: Ref(T)"], ["output: Ref(T)"], ["T: type"]),
    ],
)
def test_k1_spec_strings_mean_what_they_do_in_tensorflow(name, inputs, outputs, attrs):
    from tensorflow.python.framework import op_def_registry

    theirs = op_def_registry.get(name)
    flag = theirs.allows_uninitialized_input
    ours = definitions.op_def_of(name, inputs, outputs, attrs, allows_uninitialized_input=flag)
    assert type(theirs).FromString(ours.SerializeToString()) == theirs


@both
def test_k1_lists_and_types_are_inferred(register, wrap):
    op = register(
        "Totals",
        lambda parts, others: (sum(parts), others[::-1][::-1]),
        inputs=["parts: N * T", "others: U"],
        outputs=["total: T", "same: U"],
        attrs=["N: int", "T: {float, double}", "U: list(type)"],
        shape=lambda parts, others: (parts[0], others),
    )
    result = wrap(lambda: op(parts=[np.float64(1), 2.0], others=[1, "a"]))()
    assert (result.total.dtype, plain(result)) == (tf.float64, (3, [1, b"a"]))
    with pytest.raises(errors.InvalidArgumentError, match="int32"):
        op(parts=[tf.constant(1)], others=[1])


def test_k1_an_op_runs_eagerly_on_a_tape_traced_and_in_a_model(register, tmp_path):
    cube = register(
        "Cube",
        lambda x, scale: x**3 * np.float32(scale),
        attrs=["scale: float = 1"],
        gradient=lambda op, grad: grad * 3 * op.get_attr("scale") * op.inputs[0] ** 2,
    )
    x, function = tf.constant(2.0), tf.function(lambda x: cube(x=x + 1) * 2)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = function(x) + cube(x=x)
        slope = inner.gradient(y, x)
    assert plain([y, slope, outer.gradient(slope, x)]) == [62, 66, 48]
    with tf.autodiff.ForwardAccumulator(x, 1.0) as accumulator:
        assert plain(accumulator.jvp(cube(x=x))) == 12
    model = tf.load(graph_with(tmp_path, "Cube", 'attr { key: "scale" value { f: 0.5 } }'))
    for _ in range(5):  # By then the nodes around it are compiled.
        assert plain(model(np.float32(M))) == {"y:0": [[1, 8], [27, 64]]}


def test_k1_undoing_removes_the_op_but_not_from_what_holds_it(tmp_path):
    options = {"inputs": ["x: float"], "outputs": ["y: float"], "shape": lambda x: x}
    with tf.extend.register_op("Brief", kernel=np.negative, **options) as registration:
        function = tf.function(lambda x: ops.Brief(x=x))
        assert plain(function(tf.constant(1.0))) == -1
    assert not hasattr(ops, "Brief")
    assert plain(function(tf.constant(2.0))) == -2
    with pytest.raises(errors.UnimplementedError, match="Brief"):
        tf.load(graph_with(tmp_path, "Brief"))
    with tf.extend.register_op("Brief", kernel=np.square, **options):
        registration.undo()
        assert plain(ops.Brief(x=3.0)) == 9


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": "x: float"},
        {"inputs": ["x float"]},
        {"inputs": ["X: float"]},
        {"inputs": ["x: T"]},
        {"inputs": ["x: N * float"]},
        {"inputs": ["x: Ref(float"]},
        {"inputs": ["y: float"]},
        {"attrs": ["n: integer"]},
        {"attrs": ["n: int >= two"]},
        {"attrs": ["n: int >= 2 = 1"]},
        {"attrs": ["n: int = 'a'"]},
        {"attrs": ["n: float >= 2"]},
        {"attrs": ["n: list(int) >= -1"]},
        {"attrs": ["s: {'a', float}"]},
        {"attrs": ["s: {'a'} = 'b'"]},
        {"attrs": ["T: {flot}"]},
        {"attrs": ["T: {float} = DT_INT32"]},
        {"attrs": ["name: string"]},
        {"gradient": 1},
    ],
    ids=str,
)
def test_k2_a_malformed_definition_is_refused(register, options):
    with pytest.raises(errors.InvalidArgumentError, match="Malformed"):
        register("Malformed", np.negative, **options)
    assert not hasattr(ops, "Malformed")


_PIECES = ["n", "T", ":", " ", "int", "type", "string", "shape", "tensor", "list(", ")", "{", "}"]
_PIECES += ["float", "'a'", r"'\377'", ",", ">=", "=", "2", "-", "[", "]", "DT_FLOAT", "*", "dtype"]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sampled_from(["", "n: ", "n: tensor = ", "n: list(int) = ", "n: type = ", "n: {'a'} = "]),
    st.lists(st.sampled_from(_PIECES), max_size=6).map("".join),
    st.booleans(),
)
def test_k2_any_text_is_a_definition_or_a_clear_refusal(start, rest, is_input):
    specs = [[start + rest], []][:: 1 if is_input else -1]
    try:
        op_def = definitions.op_def_of("Any", specs[0], [], specs[1])
    except (errors.InvalidArgumentError, errors.UnimplementedError) as error:
        assert repr(start + rest) in error.message
    else:
        assert len(op_def.attr) + len(op_def.input_arg) == 1


def test_k2_a_name_must_be_new_and_well_formed(register):
    register("Taken", np.negative)
    for name in ("Taken", "MatMul"):
        with pytest.raises(errors.AlreadyExistsError, match=name):
            register(name, np.negative)
    for name in ("lower", "_Hidden", "Two words", ""):
        with pytest.raises(errors.InvalidArgumentError):
            register(name, np.negative)


@pytest.mark.parametrize(
    "options",
    [{"inputs": ["x: resource"]}, {"inputs": ["x: Ref(float)"]}, {"attrs": ["f: func"]}],
    ids=str,
)
def test_k2_what_an_array_cannot_hold_is_refused(register, options):
    with pytest.raises(errors.UnimplementedError):
        register("Handles", np.negative, **options)


def test_k3_a_shape_rule_sets_the_traced_shapes(register):
    assert traced_shape(register("Same", np.negative), [4, None]) == [4, None]
    assert traced_shape(register("Unknown", np.negative, shape=lambda x: None), [4]).rank is None
    sizes = register("Sizes", lambda x: np.float32(x.shape), shape=lambda x: [x.rank])
    assert traced_shape(sizes, [4, 5, 9]) == [3]
    with pytest.raises(errors.InvalidArgumentError, match="shape must be a function"):
        register("Shapeless", np.negative, shape=None)


@pytest.mark.parametrize(
    ("check", "rank", "passes"),
    [
        ("with_rank", 3, True),
        ("with_rank_at_most", 3, True),
        ("with_rank_at_least", 3, True),
        ("with_rank", 4, False),
        ("with_rank_at_most", 1, False),
        ("with_rank_at_least", 6, False),
    ],
)
def test_k4_rank_checks(register, check, rank, passes):
    op = register("Ranked", np.negative, shape=lambda x: getattr(x, check)(rank))
    assert traced_shape(op, None).rank == (rank if check == "with_rank" else None)
    if passes:
        assert traced_shape(op, [10, 20, 30]) == [10, 20, 30]
        return
    with pytest.raises(ValueError, match="Ranked"):
        traced_shape(op, [10, 20, 30])
    with pytest.raises(errors.InvalidArgumentError, match="Ranked"):
        op(x=np.zeros((10, 20, 30), np.float32))


def test_k5_shape_arithmetic(register):
    op = register(
        "Shapes",
        lambda x, z: None,
        inputs=["x: float", "z: float"],
        outputs=["joined: float", "inner: float", "scalar: float", "vector: float"],
        shape=lambda x, z: (x.concatenate(z), x[1:-1], [], [1 if z[0] is None else 2]),
    )
    assert traced_shape(op, [1, 2], [3, 4]) == ([1, 2, 3, 4], [], [], [2])
    assert traced_shape(op, [10, 20, 30, 40, 50], [None])[1:] == ([20, 30, 40], [], [1])


class Counter:
    def __init__(self, start):
        self.count = start


def count_up(x, state):
    state.count += 1
    return x * state.count


def test_k6_each_node_has_a_state_that_ends_with_its_model(register, tmp_path):
    made = weakref.WeakSet()

    def create(start):
        made.add(state := Counter(start))
        return state

    register("Count", count_up, attrs=["start: int = 10"], state=create)
    first, second = (tf.load(graph_with(tmp_path, "Count")) for _ in range(2))
    assert [plain(model(1.0))["y:0"] for model in (first, first, second)] == [22, 24, 22]
    assert len(made) == 4
    del first, second
    gc.collect()
    assert not made


def test_k6_a_new_registration_starts_with_new_state():
    options = {"inputs": ["x: float"], "outputs": ["y: float"], "shape": lambda x: x}
    for _ in range(2):
        with tf.extend.register_op("Count", kernel=count_up, state=lambda: Counter(0), **options):
            assert [plain(ops.Count(x=1.0)) for _ in range(2)] == [1, 2]


def test_k6_an_op_with_side_effects_runs_once_for_each_call(register):
    seen = []
    log = register(
        "Note", lambda x: seen.append(float(x)), outputs=[], shape=lambda x: None, stateful=True
    )

    @tf.function
    def function():
        log(x=1.0)
        log(x=2.0)
        log(x=1.0)

    function()
    function()
    assert seen == [1, 2, 1] * 2


@both
def test_k7_state_is_made_from_attributes_of_every_kind(register, wrap):
    values = {"string": "a", "int": 3, "float": 0.5, "bool": True, "type": tf.int8}
    values |= {"shape": tf.TensorShape([2, None]), "tensor": np.int32([1, 2])}
    attrs = [f"one_{kind}: {kind}" for kind in values]
    attrs += [f"many_{kind}: list({kind})" for kind in values]
    wanted = {f"one_{kind}": value for kind, value in values.items()}
    wanted |= {f"many_{kind}": [value, value] for kind, value in values.items()}
    seen = {}
    op = register("Every", lambda x, state: x, attrs=attrs, state=lambda **got: seen.update(got))
    wrap(lambda: op(x=1.0, **wanted))()
    assert {key: repr(value) for key, value in seen.items()} == {
        key: repr(value) for key, value in wanted.items()
    }


@both
def test_k8_a_kernel_gets_its_inputs_and_its_outputs_dtypes(register, wrap):
    op = register(
        "Convert",
        lambda parts, out_type: [part.astype(out_type.as_numpy_dtype) for part in parts],
        inputs=["parts: N * float"],
        outputs=["converted: N * out_type"],
        attrs=["N: int", "out_type: numbertype"],
        shape=lambda parts: parts,
    )
    found = wrap(lambda: op(parts=[1.5, [2.5]], out_type=tf.int64))()
    assert (plain(found), found[1].dtype) == ([1, [2]], tf.int64)


@both
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x: x.astype(np.float64), "dtype float32, got float64"),
        (lambda x: x[:1], r"shape \[1\], but the shape rule gives \[2\]"),
        (lambda x: (x, x), "shape"),
        (lambda x: None, "array of float32"),
        (lambda x: "a", "array of float32"),
    ],
)
def test_k8_a_wrong_result_is_refused(register, wrap, kernel, message):
    op = register("Wrong", kernel)
    with pytest.raises(errors.InvalidArgumentError, match=f"Wrong: .*{message}"):
        wrap(lambda x: op(x=x) + 1)(tf.constant([1.0, 2.0]))


def test_k8_a_wrong_number_of_outputs_is_refused(register):
    options = {"outputs": ["y: float", "z: float"], "shape": lambda x: (x, x)}
    for name, kernel in (("Few", lambda x: x), ("Many", lambda x: (x, x, x))):
        with pytest.raises(errors.InvalidArgumentError, match="must return 2 outputs"):
            register(name, kernel, **options)(x=[1.0, 2.0])


def test_k8_a_shape_that_the_rule_guessed_is_not_trusted(register):
    op = register("Guess", np.negative, shape=lambda x: [x[0] or 1])
    size = tf.function(lambda x: (y := op(x=x)) * y.shape[0], [tf.TensorSpec([None])])
    assert plain(size([1.0])) == [-1]
    with pytest.raises(errors.InvalidArgumentError, match=r"gives \[1\] for \[\?\]"):
        size([1.0, 2.0])


@pytest.mark.parametrize(
    "gradient",
    [
        lambda op, grad: grad[:1],
        lambda op, grad: [grad, grad],
        lambda op, grad: tf.constant([1, 1]),
    ],
)
def test_k8_a_wrong_gradient_is_refused(register, gradient):
    op = register("Slope", np.negative, gradient=gradient)
    with pytest.raises(ValueError, match="gradient of Slope"):
        tf.test.compute_gradient(lambda x: op(x=x), [[1.0, 2.0]])


@both
@pytest.mark.parametrize("shape", [[1], [0], [2, 3]], ids=str)
def test_k9_a_kernel_may_return_a_buffer_that_it_reuses(register, wrap, shape):
    buffer = np.zeros(shape, np.float32)
    op = register(
        "Reuse", lambda x: np.add(buffer, x, out=buffer), shape=lambda x: shape, stateful=True
    )
    first, second = wrap(lambda: [op(x=1.0), op(x=1.0)])()
    assert plain([first, second]) == [np.full(shape, value).tolist() for value in (1, 2)]


@both
def test_k9_a_kernel_may_write_to_its_input(register, wrap):
    op = register("InPlace", lambda x: np.negative(x, out=x))
    x, variable = tf.constant([1.0]), tf.Variable([2.0])
    function = wrap(lambda x: [op(x=x), op(x=variable), op(x=tf.constant([3.0])), x + variable])
    for _ in range(2):
        assert plain(function(x)) == [[-1], [-2], [-3], [3]]


@both
def test_k9_a_kernel_may_call_ops(register, wrap):
    op = register("Nested", lambda x: tf.constant(x) * 2 + 1)
    assert plain(wrap(lambda: op(x=1.0))()) == 3
