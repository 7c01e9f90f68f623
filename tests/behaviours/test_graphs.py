"""Behaviours G, A and I: building graphs, their attributes, and importing GraphDefs."""

import numpy as np
import pytest

import headrace as tf
from headrace._src.session.functions import list_length
from headrace._src.session.importing import import_nodes
from tests.behaviours.building import attr, errors, feed, graph, names, ops, parsed, run

__all__ = ["graph"]


def test_g1_a_node_describes_itself(graph):
    x, three = feed(), tf.constant(3, name="scalar")
    with tf.device("/job:a"), tf.device("/cpu:0"):
        add = tf.add_n([x, three], name="add").op
    assert (add.name, add.type, add.device) == ("add", "AddN", "/job:a/device:CPU:0")
    assert x.op.device == ""
    assert [(each.op, each.value_index) for each in add.inputs] == [(x.op, 0), (three.op, 0)]
    assert [each.dtype for each in (*add.inputs, *add.outputs)] == [tf.int32] * 3


def test_g2_g3_types_and_lengths_come_from_the_inputs(graph):
    x = feed()
    for add in (tf.add_n([x, x]).op, graph.create_op("AddN", [x, x])):
        assert (add.get_attr("T"), add.get_attr("N")) == (tf.int32, 2)
        assert (list_length(add, "inputs"), list_length(add, "sum")) == (2, 1)
    with pytest.raises(errors.InvalidArgumentError, match="other"):
        list_length(add, "other")


def test_g4_consumers_and_control_edges(graph):
    x = feed()
    assert x.consumers() == x.op.control_inputs == []
    first, idle = -x, tf.no_op()
    with tf.control_dependencies([idle]):
        second = x + x
        third = second * second
        with tf.control_dependencies(None):
            free = -x
    assert x.consumers() == [first.op, second.op, second.op, free.op]
    assert second.op.control_inputs == [idle]
    assert third.op.control_inputs == free.op.control_inputs == []


def test_g5_lookup(graph):
    x = feed()
    y = tf.negative(x, name="y")
    assert graph.get_operation_by_name("y") is y.op
    assert graph.get_tensor_by_name("y:0") is y
    assert graph.get_operations() == [x.op, y.op]
    for name, kind in [("z:0", KeyError), ("y:1", KeyError), ("y", ValueError), (y, TypeError)]:
        with pytest.raises(kind):
            graph.get_tensor_by_name(name)


def test_g6_the_export_grows_by_one_node(graph):
    x = feed()
    before = graph.as_graph_def()
    before.node.append(tf.negative(x).op.node_def)
    assert graph.as_graph_def() == before
    assert before.versions.producer == 2474


@pytest.mark.parametrize(
    ("fail", "kind"),
    [
        (lambda g, x, y, z: g.create_op("Neg", [x], name="x/"), ValueError),
        (lambda g, x, y, z: tf.negative(x, name="x/"), ValueError),
        (lambda g, x, y, z: g.create_op("NoSuchOp", [x]), errors.NotFoundError),
        (lambda g, x, y, z: g.create_op("Placeholder", []), ValueError),
        (lambda g, x, y, z: g.create_op("AddV2", [x]), ValueError),
        (lambda g, x, y, z: g.create_op("Neg", [x, x]), ValueError),
        (lambda g, x, y, z: g.create_op("AddV2", [x, z]), ValueError),
        (lambda g, x, y, z: x + z, TypeError),
        (lambda g, x, y, z: g.create_op("AddN", [x, y]), ValueError),
        (lambda g, x, y, z: tf.add_n([x, y]), ValueError),
        (lambda g, x, y, z: g.create_op("Neg", [x], name="a b"), ValueError),
        (lambda g, x, y, z: tf.negative(x, name="a b"), ValueError),
    ],
)
def test_g7_g13_a_failed_node_leaves_no_trace(graph, fail, kind):
    inputs = feed("x", shape=[2]), feed("y", shape=[3]), feed("z", tf.float32)
    before = graph.as_graph_def()
    with pytest.raises(kind):
        fail(graph, *inputs)
    assert graph.as_graph_def() == before
    assert inputs[0].consumers() == []
    assert tf.add_n([inputs[0]] * 2).name == "AddN:0"


def test_g8_g9_shapes_merge(graph):
    x = feed()
    assert (x.shape.rank, tf.constant(1).shape.rank) == (None, 0)
    for shape in ([2, None], [None, 3], None, [None, None]):
        x.set_shape(shape)
    assert x.shape == tf.transpose(x).shape[::-1] == [2, 3]
    for shape in ([2, 5], [2]):
        with pytest.raises(ValueError, match="shape"):
            x.set_shape(shape)


def test_g10_colocation(graph):
    b, a = feed("b"), feed("a")
    with graph.colocate_with(b), graph.colocate_with(a.op):
        node = (a + b).op
    assert node.get_attr("_class") == node.colocation_groups() == [b"loc:@a", b"loc:@b"]
    node._set_attr("_class", attr("list { s: 'loc:@b' }"))
    assert node.get_attr("_class") == [b"loc:@b"]
    node._set_attr("_class", attr("list {}"))
    assert "_class" not in node.node_def.attr


def test_g11_debug_text(graph):
    y = tf.negative(feed(shape=[None]), name="y")
    assert graph.as_text().splitlines()[1] == "y = Neg(feed:0) -> int32[?]"
    assert 'input: "feed"' in str(y.op)


def test_g12_an_input_from_another_graph(graph):
    with tf.Graph().as_default():
        foreign = feed()
    with pytest.raises(ValueError, match="not part of this graph"):
        tf.negative(foreign)
    assert names(graph) == []


def test_scopes_and_names_are_made_unique(graph):
    found = []
    for _ in range(2):
        with tf.name_scope("block") as scope:
            found += [tf.constant(1, name="c").name, tf.constant(1, name="C").name]
    with tf.name_scope(scope):
        found.append(tf.constant(1, name="c").name)
    assert found == ["block/c:0", "block/C_1:0", "block_1/c:0", "block_1/C_1:0", "block_1/c_2:0"]
    with tf.name_scope("outer"), tf.Graph().as_default():
        assert tf.constant(1).name == "Const:0"


def test_collections_and_finalize(graph):
    with tf.name_scope("inner"):
        x = feed()
    graph.add_to_collections(["a", "a", "b"], x)
    graph.add_to_collection("a", 5)
    assert (graph.get_collection("a"), graph.get_collection("a", "inn")) == ([x, 5], [x])
    graph.finalize()
    for change in (lambda: -x, lambda: graph.add_to_collection("a", 1)):
        with pytest.raises(RuntimeError, match="finalized"):
            change()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"s: 'a\000\377'", b"a\0\xff"),
        ("i: -9007199254740993", -9007199254740993),
        ("f: 0.5", 0.5),
        ("b: true", True),
        ("type: DT_HALF", tf.float16),
        ("shape { dim { size: 17 } dim { size: -1 } }", None),
        ("shape { unknown_rank: true }", None),
        ("tensor { dtype: DT_STRING tensor_shape {} string_val: 'x' }", None),
        ("func { name: 'f' }", None),
    ],
)
def test_a1_a4_a6_a7_attributes_round_trip(graph, text, value):
    single, listed = attr(text), attr(f"list {{ {text} {text} }}")
    value = getattr(attr(text), text.split()[0]) if value is None else value
    node = graph.create_op("NoOp", [], attrs={"_one": single, "_two": listed})
    single.Clear()
    assert node.get_attr("_one") == value
    assert node.get_attr("_two") == [value, value]


def test_a1_a3_a4_declared_attributes(graph):
    assert tf.TensorShape(feed(shape=[17, None]).op.get_attr("shape")).as_list() == [17, None]
    assert feed().op.get_attr("shape").unknown_rank
    array = np.array([1, 2])
    constant = tf.constant(array)
    array[0] = 5
    assert tf.make_ndarray(constant.op.get_attr("value")).tolist() == [1, 2]
    squeezed = tf.squeeze(constant).op
    assert squeezed.get_attr("squeeze_dims") == []
    assert {x.name: x.type for x in squeezed.op_def.attr}["squeeze_dims"] == "list(int)"


def test_a5_a_missing_or_ill_kinded_attribute(graph):
    x = feed()
    with pytest.raises(ValueError, match=r"'feed'.*'colour'"):
        x.op.get_attr("colour")
    with pytest.raises(ValueError, match="squeeze_dims"):
        graph.create_op("Squeeze", [x], attrs={"squeeze_dims": attr("s: 'x'")})


@pytest.fixture
def small():
    with tf.Graph().as_default() as source:
        tf.negative(tf.constant(3, name="scalar"), name="neg")
        with tf.control_dependencies([feed()]):
            tf.no_op(name="after")
    return source.as_graph_def()


def test_i1_prefixes(graph, small):
    for name in ("p", "q", None, None):
        tf.import_graph_def(small, name=name)
    assert names(graph)[1::4] == ["p/neg", "q/neg", "import/neg", "import_1/neg"]
    assert graph.get_operation_by_name("q/neg").inputs[0].name == "q/scalar:0"
    assert run(graph.get_tensor_by_name("p/neg:0") + 1) == -2


def test_i2_i3_mapping_and_returning(graph, small):
    seven = tf.constant(7)
    wanted = ["neg:0", "scalar:0", "scalar"]
    neg, mapped, node = tf.import_graph_def(small, {"scalar": seven}, wanted)
    assert (run(neg), mapped, node.name) == (-7, seven, "import/scalar")
    with pytest.raises(ValueError, match="neg:1"):
        tf.import_graph_def(small, return_elements=["neg:1"])


def test_i4_a_mapping_of_nothing(graph, small):
    mapping = {"absent:0": tf.constant(1)}
    assert import_nodes(graph, small, "p/", mapping).unused_keys == ["absent:0"]
    with pytest.raises(ValueError, match="absent:0"):  # Python's own function is stricter.
        tf.import_graph_def(small, mapping)


def test_i5_control_dependencies(graph, small):
    first, second = tf.no_op(), tf.no_op()
    made = import_nodes(graph, small, "p/", controls=[second, first]).operations
    assert made["scalar"].control_inputs == [second, first]
    assert (made["neg"].control_inputs, made["after"].control_inputs) == ([], [made["feed"]])
    (after,) = tf.import_graph_def(small, {"^feed": first}, ["after"])
    assert after.control_inputs == [first]


def test_i6_name_clashes(graph, small):
    tf.import_graph_def(small, name="")
    with pytest.raises(errors.InvalidArgumentError, match="scalar"):
        import_nodes(graph, small)
    (neg,) = tf.import_graph_def(small, return_elements=["neg"], name="")
    assert (neg.name, neg.inputs[0].name) == ("neg_1", "scalar_1:0")
    assert import_nodes(graph, small, "neg/").operations["neg"].name == "neg/neg"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("node { name: 'b' op: 'NoOp' input: '^absent' }", ValueError),
        ("node { name: 'b' op: 'NoOp' input: '^b' }", ValueError),
        ("node { name: 'a b' op: 'NoOp' }", ValueError),
        ("node { name: 'a' op: 'NoOp' }", ValueError),
        ("versions { min_consumer: 99999 }", ValueError),
        ("node { name: 'b' op: 'NoSuchOp' }", errors.NotFoundError),
    ],
)
def test_i7_i8_a_failed_import_changes_nothing(graph, text, kind):
    feed()
    before = graph.as_graph_def()
    good = "node { name: 'a' op: 'NoOp' } library { function { signature { name: 'f' } } }"
    with pytest.raises(kind):
        tf.import_graph_def(parsed(f"{good} {text}"))
    assert graph.as_graph_def() == before
    assert tf.import_graph_def(parsed(good), return_elements=["a"])[0].name == "import/a"


def test_an_op_that_we_lack_fails_only_the_runs_that_need_it(graph):
    floats = "attr { key: 'T' value { type: DT_FLOAT } }"
    source = parsed(
        f"""node {{ name: 'lacking' op: 'XlaRecv' }}
        node {{ name: 'neg' op: 'Neg' input: 'lacking' {floats} }}"""
    )
    tf.import_graph_def(source, name="")
    assert run("neg:0", {"lacking:0": 2.0}) == -2.0
    with pytest.raises(errors.UnimplementedError, match="XlaRecv"):
        run("neg:0")


@pytest.mark.parametrize("as_text", [True, False])
def test_write_graph(graph, tmp_path, as_text):
    ops.Neg(x=feed(shape=[1]), name="y")
    path = tf.io.write_graph(graph, tmp_path / "né", "g.pb", as_text=as_text)
    assert run(tf.load(path)([4])) == {"y:0": [-4]}
