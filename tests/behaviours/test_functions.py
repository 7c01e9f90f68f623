"""Behaviours F: from a part of a graph to a function."""

import pytest

import headrace as tf
from headrace._src.session.functions import add_function, call_function, functions_of, to_function
from tests.behaviours.building import attr, errors, feed, graph, ops, run, v1
from tests.behaviours.common import plain

__all__ = ["graph"]


def results(function, *arguments, **options):
    """The same eagerly, in a trace and in another graph."""
    with tf.Graph().as_default():
        in_graph = run(call_function(function, arguments, **options))
    with v1.wrap_function(lambda: None, []).graph.as_default(), tf.init_scope():
        assert plain(call_function(function, arguments, **options)) == in_graph
        assert (
            plain(tf.function(lambda: call_function(function, arguments, **options))()) == in_graph
        )
    return in_graph


def spelling(function):
    parts = function.signature.input_arg, function.signature.output_arg, function.node_def
    return tuple([each.name for each in part] for part in parts)


def negation(name="func", **options):
    with tf.Graph().as_default() as source:
        x = feed()
        return to_function(source, name, [x], [tf.negative(x, name="neg")], **options)


def test_f1_f5_the_body(graph):
    x = feed()
    a, b, _ = ops.Split(axis=0, value=x, num_split=3, name="split3")
    total = tf.add(a, b, name="add")
    whole = to_function(graph, "whole", [x], [total, b])
    assert list(whole.node_def[2].input) == ["split3_0:output:0", "split3_0:output:1"]
    assert whole.node_def[1].input[1] == "feed"
    assert results(whole, [1, 2, 4]) == [[3], [2]]
    part = to_function(graph, "part", [a, b], [total], [total.op])
    assert spelling(part) == (["split3", "split3_0"], ["add"], ["add_0"])
    part.ret["add"] = "add_0:z"
    assert results(part, 5, 6) == [11]


def test_f2_f3_unusual_functions_and_their_names(graph):
    x, y = feed(), feed("other")
    total, ten = tf.add(x, y, name="add"), tf.constant(10)
    assert spelling(negation()) == (["feed"], ["neg"], ["neg_0"])
    assert spelling(to_function(graph, "f", [x], [x], [])) == (["feed_0"], ["feed"], [])
    twice = to_function(graph, "f", [x, y], [total, total], [total.op])
    assert spelling(twice)[1:] == (["add", "add_0"], ["add_1"])
    assert results(twice, 1, 2) == [3, 3]
    assert results(to_function(graph, "f", [x, y], [y, x], []), 1, 2) == [2, 1]
    assert results(to_function(graph, "f", [], [ten], [ten.op])) == [10]
    assert results(to_function(graph, "f", [x], [], []), 1) == []


def test_f2_f4_a_loop_in_the_body(graph):
    x = feed("Outer/Feed", shape=[])
    (end,) = tf.while_loop(lambda i: i < 10, lambda i: [i + 4], [x], name="Loop")
    function = to_function(graph, "f", [x], [end])
    assert spelling(function)[:2] == (["outer_feed"], ["loop"])
    assert "Loop" in spelling(function)[2]
    assert results(function, 1, callees=functions_of(graph)) == [13]
    assert spelling(negation(output_names=["feed"]))[:2] == (["feed_0"], ["feed"])


def test_f6_control_edges(graph):
    x, idle = feed(), tf.no_op(name="idle")
    with tf.control_dependencies([x, idle]):
        five = tf.constant(5)
    function = to_function(graph, "f", [x], [five], control_outputs={"done": idle})
    assert list(function.node_def[1].input) == ["^feed", "^idle"]
    assert dict(function.control_ret) == {"done": "idle"}
    assert results(function, 1) == [5]
    with pytest.raises(errors.InvalidArgumentError, match="idle"):
        to_function(graph, "f", [x], [five], [five.op])


def test_f7_f8_what_is_refused(graph):
    x, y = feed(), feed("y")
    total, reference = x + y, ops.VariableV2(shape=[], dtype=tf.int32)
    for arguments in [
        ([x, x], [x], []),
        ([x, y], [x, y], [], ["same", "same"]),
        ([(None, 0)], [], []),
        ([x], [total], [total.op]),
        ([x], [y], []),
        ([reference], [], []),
        ([], [reference], [reference.op]),
    ]:
        with pytest.raises(errors.InvalidArgumentError):
            to_function(graph, "f", *arguments)
    with pytest.raises(errors.OutOfRangeError, match="input 1 of the function f"):
        to_function(graph, "f", [x, (y.op, 2)], [])
    with pytest.raises(errors.OutOfRangeError, match="output 0 of the function f"):
        to_function(graph, "f", [x], [(y.op, 1)])


def test_f9_an_input_from_a_node_with_several_outputs(graph):
    pair = graph.create_op("IdentityN", [tf.constant(1)] * 2)
    negated = -pair.outputs[1]
    assert results(to_function(graph, "f", [pair.outputs[1]], [negated]), 4) == [-4]
    with pytest.raises(errors.InvalidArgumentError, match="IdentityN:1"):
        to_function(graph, "f", [pair.outputs[0]], [negated])


def test_f10_name_and_description():
    signature = negation("base", description="Return something").signature
    assert (signature.name, signature.description) == ("base", "Return something")
    hashed = [negation("base", description=x, appends_hash=True).signature.name for x in "aab"]
    assert hashed[0] == hashed[1] != hashed[2]
    assert hashed[0].startswith("base_")


def test_f11_statefulness(graph):
    random = to_function(graph, "random", [], [tf.random.uniform([])])
    called = [call_function(random, [])[0].op, call_function(negation(), [1])[0].op]
    assert [each.op_def.is_stateful for each in called] == [True, False]


def test_f12_a7_open_attributes(graph):
    x = graph.create_op(
        "Placeholder", [], attrs={"dtype": attr("type: DT_INT32"), "_a": attr("i: 4")}
    )
    opened = {"out_type": attr("placeholder: 'kind'")}
    shapes = [graph.create_op("Shape", x.outputs, attrs=opened).outputs[0] for _ in range(2)]
    function = to_function(graph, "f", x.outputs, [])
    assert [(each.name, each.type) for each in function.signature.attr] == [("kind", "type")]
    assert function.arg_attr[0].attr["_a"].i == 4
    function.signature.output_arg.add(name="shape", type_attr="kind")
    function.ret["shape"] = f"{shapes[0].op.name}:output:0"
    assert results(function, [1, 2], attrs={"kind": attr("type: DT_INT64")}) == [[2]]


def test_f13_serialization():
    function = negation()
    function.attr["_note"].s = b"kept"
    again = type(function).FromString(function.SerializeToString())
    assert (again.attr["_note"].s, results(again, 3)) == (b"kept", [-3])


def test_f14_f16_adding_functions(graph):
    function, other = negation(), negation(output_names=["other"])
    for _ in range(2):
        add_function(graph, function)
    function.signature.description = functions_of(graph)[0].signature.description = "changed"
    for refused in (None, other, negation("Neg")):
        with pytest.raises(errors.InvalidArgumentError):
            add_function(graph, refused)
    assert functions_of(graph) == [negation()]


def test_f15_gradient_functions(graph):
    with tf.Graph().as_default() as source:
        x, seed = feed("x", tf.float32), feed("seed", tf.float32)
        first, second = (to_function(source, name, [x], [x], []) for name in ("first", "second"))
        gradient = to_function(source, "gradient", [x, seed], [seed * x])
    for pair in [(first,), (first, gradient), (second, gradient), (first,)]:
        add_function(graph, *pair)
    with pytest.raises(errors.InvalidArgumentError, match="gradient"):
        add_function(graph, first, negation())
    assert len(functions_of(graph)) == 3
    x = tf.constant(6.0)
    assert (
        run([tf.gradients(call_function(each, [x]), x) for each in (first, second)]) == [[6.0]] * 2
    )


def test_f17_a_function_as_an_attribute(graph):
    add_function(graph, negation())
    attrs = dict.fromkeys(("then_branch", "else_branch"), attr("func { name: 'func' }"))
    attrs["Tout"] = attr("list { type: DT_INT32 }")
    node = graph.create_op("StatelessIf", [tf.constant(True), tf.constant(17)], attrs=attrs)
    assert run(node.outputs) == [-17]


def test_wrap_function_and_prune():
    outside = tf.Variable(2.0)

    def build(x, factor):
        own = tf.Variable(10.0, name="own")
        return {"y": tf.identity(x * outside, name="middle") * factor + own}

    wrapped = v1.wrap_function(build, [tf.TensorSpec([None]), 3.0])
    x = tf.constant([1.0])
    with tf.GradientTape() as tape:
        y = wrapped(x)["y"]
    assert plain([y, tape.gradient(y, outside)]) == [[16.0], 3.0]
    assert [each.name for each in wrapped.variables] == ["own:0", "Variable:0"]
    tail = wrapped.prune("middle:0", [wrapped.outputs[0], "middle"])
    assert plain(tail(x)) == plain(tf.function(tail)(x)) == [[13.0], None]
    assert plain(wrapped.prune(["x:0"], "middle:0")(x=x)) == [2.0]
    with pytest.raises(ValueError, match="x"):
        wrapped.prune([], "middle:0")


def test_a_wrapped_function_has_the_side_effects_that_its_results_need():
    count = tf.Variable(0)

    def build():
        count.assign_add(100)
        with tf.control_dependencies([count.assign_add(1)]):
            return count.read_value(), count.assign_add(10)

    wrapped = v1.wrap_function(build, [])
    assert plain([wrapped(), wrapped(), count]) == [(1, 11), (12, 22), 22]
