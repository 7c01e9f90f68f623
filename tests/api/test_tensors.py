"""Tensors, conversion, operators, variables, modules and nests, against TensorFlow."""

import collections
import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import headrace
from tests.api.comparing import eager_only, fails, on, table

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
INTEGERS = np.int32([7, -7, 3])
Point = collections.namedtuple("Point", "x y")
VALUES = [1, 2**40, 1.5, True, 1j, "é", b"\0", [], [[], []], [1, 2.5], range(3), np.float64(1)]
VALUES += [[np.int64(1)], [np.float64(1), 2], [np.ones(2), np.ones(2)], np.array(["a", "bc"])]


def updates(tf):
    v = tf.Variable([[1.0, 2.0], [3.0, 4.0]], name="v")
    before = v.read_value()
    v.assign_add(tf.ones([2, 2])).assign_sub([[0, 1], [0, 1]])
    v[0, 1].assign(9)
    v.scatter_add(tf.IndexedSlices([[1.0, 1.0]], [1]))
    v.scatter_nd_update([[1, 0]], [-1.0])
    return before, v.numpy(), v + 1, 2 * v, v[1], v.sparse_read([1]), repr(v), v.trainable


def modules(tf):
    class InnerMLPBlock(tf.Module):
        def __init__(self):
            super().__init__()
            with self.name_scope:
                self.w = tf.Variable(1.0, name="w")

    with tf.name_scope("outer"):
        top = tf.Module("top")
        top.a = {"z": InnerMLPBlock(), "y": [InnerMLPBlock()]}
    top.b, top.again = tf.Variable(2, trainable=False), top.a["z"]
    names = [[v.name for v in found] for found in (top.variables, top.trainable_variables)]
    return names, [module.name for module in top.submodules]


test_rows = table(
    lambda tf: [tf.constant(value) for value in VALUES],
    lambda tf: [
        tf.constant(x, t) for x, t in [(1, tf.float16), (np.ones(1), tf.int8), (True, tf.int32)]
    ],
    lambda tf: (tf.constant(2, shape=[2, 1]), tf.constant([1, 2], shape=[1, 2])),
    lambda tf: tf.convert_to_tensor([[tf.ones([], tf.float64), 2], [3, 4]]),
    lambda tf: [
        tf.convert_to_tensor(x, dtype_hint=tf.int64) for x in (1, 1.5, tf.TensorShape([2]))
    ],
    on(INTEGERS)(
        lambda tf, x: [x + 1, 1 - x, x * x, x / 2, 2 / x, x // 2, x % 3, 9 % x, x**2, -x, abs(x)]
    ),
    on(INTEGERS)(lambda tf, x: [x < 3, x <= 3, x < 3, x >= x, x == 3, x != INTEGERS, INTEGERS + x]),
    on(INTEGERS)(
        lambda tf, x: [
            (x > 0) & (x < 5),
            (x > 5) | False,
            (x > 0) ^ (x > 5),
            ~(x > 0),
            x & 3,
            x | 1,
            ~x,
        ]
    ),
    on(CUBE)(
        lambda tf, x: [x[0] @ CUBE[0].T, x @ CUBE[0].T, CUBE[0].T @ x[0], 2**x, x * np.float64(2)]
    ),
    on(CUBE)(
        lambda tf, x: [
            x[1],
            x[-1, ::-2, None],
            x[..., 1:3],
            x[:, tf.size(x) - 23],
            x[x > 20],
            x[()],
        ]
    ),
    on(CUBE)(lambda tf, x: x[tf.constant(1, tf.int64) :, np.int64(0)]),
    lambda tf: tf.constant(["a"]) + "b",
    lambda tf: tf.cast(INTEGERS, tf.uint8) / tf.constant(2, tf.uint8),
    eager_only(
        lambda tf: [
            f(tf.constant(x)) for x in (1.5, [1, 2], CUBE, "s", ["s"], True) for f in (str, repr)
        ]
    ),
    eager_only(
        lambda tf: [
            len(tf.ones([2])),
            list(tf.range(2)),
            int(tf.constant(2.5)),
            f"{tf.ones([]):.2f}",
        ]
    ),
    eager_only(
        lambda tf: [[1, 2][tf.constant(1)], tf.ones([2]) == tf.ones([3]), tf.ones([]) in [None]]
    ),
    eager_only(lambda tf: [np.sum(tf.ones([2])), np.sqrt(tf.ones([2]))]),
    eager_only(updates),
    eager_only(modules),
    eager_only(lambda tf: tf.Variable([1], shape=[None]).assign([1, 2]).numpy()),
    eager_only(lambda tf: tf.nest.flatten({"b": (1, [2]), "a": Point(3, None), "c": "text"})),
    eager_only(
        lambda tf: tf.nest.pack_sequence_as({"b": (0, [0]), "a": Point(0, 0)}, [1, 2, 3, 4])
    ),
    eager_only(lambda tf: tf.nest.map_structure(lambda a, b: a + b, [1, {"k": 2}], [3, {"k": 4}])),
    eager_only(
        lambda tf: list(
            map(tf.nest.is_nested, ["s", [], {}, {1}, np.ones(2), {1: 2}.keys(), range(2)])
        )
    ),
    eager_only(lambda tf: tf.nest.flatten(tf.ragged.constant([[1], []]), expand_composites=True)),
    fails(lambda tf: tf.nest.assert_same_structure([1], (1,))),
    fails(lambda tf: tf.nest.assert_same_structure([1, [2]], [1, 2])),
    fails(lambda tf: tf.nest.assert_same_structure({"a": 1}, {"b": 1})),
    fails(lambda tf: tf.nest.pack_sequence_as([0, 0], [1])),
    fails(lambda tf: tf.constant(1.5, tf.int32)),
    fails(lambda tf: tf.constant([[1], [2, 3]])),
    fails(lambda tf: tf.constant([1, "a"])),
    fails(lambda tf: tf.constant(None)),
    fails(lambda tf: tf.constant([1, 2, 3], shape=[2])),
    fails(lambda tf: tf.convert_to_tensor(tf.ones([]), tf.int32)),
    fails(lambda tf: tf.ones([]) + tf.ones([], tf.int32)),
    fails(lambda tf: tf.ones([], tf.int32) * 1.5),
    fails(lambda tf: tf.ones([2]) + tf.ones([3])),
    fails(lambda tf: tf.ones([2])[2]),
    fails(lambda tf: tf.ones([2])[tf.constant([0, 1])]),
    fails(lambda tf: tf.ones([2])[0.5]),
    fails(lambda tf: hash(tf.ones([]))),
    fails(lambda tf: len(tf.ones([]))),
    fails(lambda tf: bool(tf.ones([2]))),
    fails(lambda tf: tf.Variable([1.0]).assign([1.0, 2.0])),
    fails(lambda tf: tf.Variable([1.0]).assign_add(1.0)),
    fails(lambda tf: tf.Variable(1.0).assign(tf.ones([], tf.int32))),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(basic_indices(CUBE.shape, allow_newaxis=True))
def test_subscripts_are_numpys(key):
    np.testing.assert_array_equal(headrace.constant(CUBE)[key].numpy(), CUBE[key], strict=True)


NESTS = st.recursive(
    st.integers(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.text(max_size=1), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(NESTS)
def test_a_nest_survives_flattening(structure):
    packed = headrace.nest.pack_sequence_as(structure, headrace.nest.flatten(structure))
    assert repr(packed) == repr(structure)


@pytest.mark.parametrize("make", [headrace.constant, headrace.convert_to_tensor, headrace.Variable])
def test_a_tensor_never_changes_under_its_user(make):
    array = np.ones(3)
    tensor = make(array)
    array[0] = tensor.numpy()[1] = 5
    assert not np.asarray(tensor).flags.writeable
    assert tensor.numpy().tolist() == [1, 1, 1]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_variable_has_its_own_value(duplicate):
    first = headrace.Variable([1, 2], name="v")
    second = duplicate(first).assign_add([1, 1])
    assert (first.numpy().tolist(), second.numpy().tolist(), second.name) == ([1, 2], [2, 3], "v:0")
