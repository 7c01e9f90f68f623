"""Behaviours U: one way to build ops, eagerly and traced, and the engines that run traces."""

import gc
import weakref

import numpy as np
import pytest

import headrace as tf
from headrace._src.graph.tracing import Trace
from tests.behaviours.common import M, plain, stepping_engine

ops, errors = tf.raw_ops, tf.errors


@pytest.fixture(params=["graphdef", "mlir", "stepping"])
def engine(request):
    with tf.extend.register_tracing_engine("stepping", stepping_engine):
        yield request.param


@pytest.fixture(params=["graphdef", "mlir"])
def built_in(request):
    return request.param


def node_names(function, *specs, engine=None):
    concrete = tf.function(function, engine=engine).get_concrete_function(*specs)
    return [node.name for node in concrete._function.nodes]


class Counting:
    """An engine that counts calls, and leaves the work to the built-in one."""

    def __init__(self):
        self.functions, self.calls = [], 0

    def __call__(self, function):
        self.functions.append(function)

        def run(*inputs):
            self.calls += 1
            return function(*inputs)

        return run


def test_u1_engines_are_registered_by_name_and_one_is_the_default():
    counting, x = Counting(), tf.constant(2.0)
    with tf.extend.register_tracing_engine("counting", counting):
        assert plain(tf.function(lambda x: -x)(x)) == -2
        assert counting.calls == 0
        assert plain(tf.function(lambda x: -x, engine="counting")(x)) == -2
        with tf.extend.set_default_tracing_engine("counting"):
            tf.function(lambda x: -x)(x)
            tf.function(lambda x: -x, engine="graphdef")(x)
        tf.function(lambda x: -x)(x)
        assert counting.calls == 2
        for name in ("counting", "graphdef", "mlir"):
            with pytest.raises(errors.AlreadyExistsError, match=name):
                tf.extend.register_tracing_engine(name, counting)


def test_u1_graphdef_is_the_default_and_mlir_can_be_made_it():
    def text():
        return tf.function(lambda x: x + x).get_concrete_function(tf.TensorSpec([2])).as_text()

    with tf.extend.set_default_tracing_engine("mlir"):
        assert "stablehlo.add" in text()
    assert "AddV2" in text()
    assert "stablehlo" not in text()


def test_u1_an_engine_runs_its_function_under_an_executor_and_a_manager():
    counting, variable, manager = Counting(), tf.Variable(1.0), tf.CancellationManager()
    with tf.extend.register_tracing_engine("counting", counting):
        step = tf.function(lambda x: variable.assign_add(x) * 2, engine="counting")
        with tf.Executor(asynchronous=True):
            results = [step(tf.constant(1.0)), step(tf.constant(2.0))]
        manager.start_cancel()
        with manager, pytest.raises(errors.CancelledError):
            step(tf.constant(1.0))
    assert (plain(results), counting.calls) == ([4, 8], 2)


def test_u1_an_engine_gets_a_description_that_it_cannot_change():
    counting, table = Counting(), np.float32([1, 2])

    def model(x):
        return tf.cond(x[0] > 0, lambda: x + table, lambda: x)

    with tf.extend.register_tracing_engine("counting", counting):
        concrete = tf.function(model, engine="counting").get_concrete_function(tf.TensorSpec([2]))
    (function,) = counting.functions
    assert function.name == "model"
    assert function.inputs == (tf.TensorSpec([2], tf.float32, "input_0"),)
    branch = function.nodes[-1]
    assert (branch.op, function.outputs) == ("If", branch.outputs)
    constant, add = branch.attrs["then_branch"].nodes
    assert (add.op, add.inputs) == ("AddV2", ("input_0", constant.outputs[0].name))
    constant.attrs["value"][:] = 0
    with pytest.raises(TypeError):
        add.attrs["T"] = tf.int32
    with pytest.raises(AttributeError):
        function.nodes = ()
    assert plain(concrete(tf.constant([1.0, 1.0]))) == [2, 3]
    assert "AddV2" in concrete.as_text()


def test_u1_an_engine_may_have_a_text_form_of_its_own():
    class Listing:
        def __init__(self, function):
            self.function = function

        def __call__(self, *inputs):
            return [np.asarray(x) for x in self.function(*inputs)]

        def as_text(self):
            return " ".join(node.op for node in self.function.nodes)

    with tf.extend.register_tracing_engine("listing", Listing):
        function = tf.function(lambda x: ops.Exp(x=-x), engine="listing")
        assert function.get_concrete_function(tf.TensorSpec([])).as_text() == "Neg Exp"
        assert plain(function(tf.constant(0.0))) == 1


@pytest.mark.parametrize(
    "results", [[], None, [np.float64(1)], [np.float32([1])], [None], np.float32([1])], ids=repr
)
def test_u1_wrong_results_from_an_engine_are_refused(results):
    with (
        tf.extend.register_tracing_engine("wrong", lambda function: lambda x: results),
        pytest.raises(errors.InvalidArgumentError, match="'wrong' must give"),
    ):
        tf.function(lambda x: -x, engine="wrong")(tf.constant(1.0))


def test_u2_an_unknown_engine_is_refused_with_the_known_ones():
    register = tf.extend.register_tracing_engine
    with register("zeta", stepping_engine), register("alpha", stepping_engine):
        for choose in (tf.extend.set_default_tracing_engine, lambda x: tf.function(engine=x)):
            with pytest.raises(
                errors.InvalidArgumentError, match=r"'nope'.*alpha, graphdef, mlir, zeta$"
            ):
                choose("nope")


def test_u2_a_function_needs_an_engine():
    registration = tf.extend.register_tracing_engine("brief", stepping_engine)
    with tf.extend.set_default_tracing_engine("brief"):
        registration.undo()
        with pytest.raises(errors.InvalidArgumentError, match="'brief'"):
            tf.function(lambda: 1)
    assert plain(tf.function(lambda: 1)()) == 1


def test_u3_ops_compute_eagerly():
    assert plain(ops.Add(x=2.0, y=2.0)) == 4


def test_u4_a_trace_is_called_like_an_op(engine):
    anything = tf.TensorSpec(None)
    double = tf.function(lambda x: ops.Add(x=x, y=x), engine=engine).get_concrete_function(anything)
    assert plain(double(2.0)) == 4
    assert plain(ops.PartitionedCall(args=[2.0], Tout=[tf.float32], f=double)) == [4]
    both = tf.function(lambda a, b: (a + b, b + b), [anything] * 2, engine=engine)
    assert plain(both(2.0, 3.0)) == (5, 6)


def test_u5_finishing_closes_the_trace_and_keeps_none_of_its_tensors():
    trace = Trace("f")
    with trace.active():
        result = -trace.parameter(tf.float32, ())
    function, held = trace.finish([result], ()), weakref.ref(result)
    assert not trace.is_open
    del result
    gc.collect()
    assert held() is None
    assert [node.op.name for node in function.nodes] == ["Neg"]


def test_u7_traced_names_are_made_unique(engine):
    def model(x):
        for name in ("my_add", "my_add_1", "my_add", "my_add"):
            x = ops.AddV2(x=x, y=x, name=name)
        return x

    names = node_names(model, tf.TensorSpec([]), engine=engine)
    assert names[0] == "my_add"
    assert len(set(names)) == 4


def test_u8_a_traced_tensor_has_no_eager_value(engine):
    (traced,) = (
        tf.function(lambda x: x, engine=engine).get_concrete_function(tf.TensorSpec([])).inputs
    )
    with pytest.raises(AttributeError):
        traced.numpy()
    with pytest.raises(TypeError, match="out of scope"):
        ops.Neg(x=traced)


def test_u9_a_name_reaches_a_traced_op_through_tapes_and_does_nothing_eagerly(engine):
    def model(x):
        with tf.GradientTape() as outer, tf.GradientTape() as inner:
            outer.watch(x)
            inner.watch(x)
            return ops.Neg(x=x, name="chosen")

    assert node_names(model, tf.TensorSpec([]), engine=engine) == ["chosen"]
    assert plain(model(tf.constant(1.0))) == -1


@pytest.mark.parametrize("shape", [[], [2, 4], [2, None], None], ids=str)
def test_u10_traced_tensors_report_their_shapes(engine, shape):
    concrete = tf.function(lambda x: -x, engine=engine).get_concrete_function(tf.TensorSpec(shape))
    assert concrete.inputs[0].shape == concrete.outputs[0].shape == tf.TensorShape(shape)


def test_u11_null_outputs_are_left_out_of_the_function_and_put_back(engine):
    function = tf.function(lambda x: [None, -x, None, x + x], engine=engine)
    x = tf.constant([1.0, 2.0])
    assert plain(function(x)) == [None, [-1, -2], None, [2, 4]]
    traced = function.get_concrete_function(x)._function
    assert ([each.shape for each in traced.parameters], len(traced.results)) == ([(2,)], 2)
    held = weakref.ref(traced)
    del function, traced
    gc.collect()
    assert held() is None


def test_u12_a_tape_around_a_call_gives_the_same_gradient(engine):
    """The tapes inside traces are those of test_tape.py, each of which runs on every engine."""
    variable = tf.Variable(M)
    with tf.GradientTape() as tape:
        y = tf.function(lambda: variable * variable, engine=engine)()
    assert plain(tape.gradient(y, variable)) == [[2, 4], [6, 8]]


def test_u13_traces_take_tensors_and_functions_as_attributes(built_in):
    def model(index, x):
        scalar = tf.TensorSpec([])
        branches = [tf.function(f).get_concrete_function(scalar) for f in (tf.square, tf.negative)]
        x += ops.Const(value=np.float32(1), dtype=tf.float32)
        (y,) = ops.Case(branch_index=index, input=[x], Tout=[tf.float32], branches=branches)
        return ops.PartitionedCall(args=[y], Tout=[tf.float32], f=branches[1])[0]

    for run in (model, tf.function(model, engine=built_in)):
        assert [plain(run(tf.constant(i), tf.constant(2.0))) for i in (0, 1)] == [-9, 3]


@pytest.mark.parametrize("device", ["CPU:0", "XLA_CPU:0"])
def test_u13_a_trace_honours_a_request_for_a_device(built_in, device):
    def model(x):
        with tf.device(f"/device:{device}"):
            return x + x

    result = tf.function(model, engine=built_in)(tf.constant(2.0))
    assert (plain(result), result.device.rpartition("/device:")[2]) == (4, device)
